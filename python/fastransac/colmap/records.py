"""The rows of a COLMAP database, in its conventions."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from .._arguments import Floats, Indices
from .._estimators import Camera
from .._estimators.colmap_models import convert_colmap_params
from .dependency import import_pycolmap

type ImagePair = tuple[int, int]
type Vector3 = tuple[float, float, float]


class CameraRecord(NamedTuple):
    model_id: int
    size: tuple[int, int]  # (width, height)
    params: tuple[float, ...]
    has_prior_focal_length: bool

    def to_camera(self) -> Camera:
        """For keypoints in COLMAP's pixels."""
        model_name = import_pycolmap().CameraModelId(self.model_id).name
        return Camera(*convert_colmap_params(model_name, self.params, 0.0))


class ImageRecord(NamedTuple):
    image_id: int
    camera_id: int


class PosePrior(NamedTuple):
    """NaN where unknown."""

    position: Vector3  # WGS 84 latitude and longitude in degrees, and altitude in metres.
    gravity: Vector3  # A unit vector in the camera's frame.


class DescriptorFormat(NamedTuple):
    type_id: int  # COLMAP's `FeatureExtractorType`.
    byte_count: int


SIFT_FORMAT = DescriptorFormat(0, 128)


class Configuration(IntEnum):
    """The values of `two_view_geometries.config` that COLMAP's verification stores by default."""

    DEGENERATE = 1
    CALIBRATED = 2
    UNCALIBRATED = 3
    PLANAR_OR_PANORAMIC = 6
    WATERMARK = 7


@dataclass(frozen=True)
class TwoViewGeometry:
    configuration: Configuration
    inlier_matches: Indices  # (N, 2) keypoint indices.
    F: Floats | None = None
    E: Floats | None = None
    H: Floats | None = None
