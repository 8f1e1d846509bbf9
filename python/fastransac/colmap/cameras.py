"""The cameras of new images: their intrinsics, and which images share one."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._arguments import as_choice
from .._estimators import Camera
from .._estimators.colmap_models import COLMAP_MODELS
from .dependency import import_pycolmap
from .metadata import Metadata, read_metadata
from .records import CameraRecord
from .store import Database

CAMERA_MODEL = "SIMPLE_RADIAL"
_MAX_CAMERA_PARAMETER = 1e9
# COLMAP's guess for an unknown focal length, relative to the longer side.
_DEFAULT_FOCAL_LENGTH_FACTOR = 1.2
# A principal point indicates swapped sides if it is this many times closer to the center of the
# transposed image. Below the aspect ratio, the two centers are within calibration tolerances.
_TRANSPOSED_CENTRE_RATIO = 3
_MIN_TRANSPOSED_ASPECT_RATIO = 1.1


def list_supported_models() -> dict[int, str]:
    """The name of each camera model that both pycolmap and `Camera` have, by id."""
    models = import_pycolmap().CameraModelId.__members__
    return {int(model): name for name, model in models.items() if name in COLMAP_MODELS}


def find_params_error(model_id: int, params: tuple[float, ...]) -> str | None:
    """Why `params` are invalid for a supported model, or None."""
    model_name = list_supported_models()[model_id]
    try:
        Camera.from_colmap(model_name, params)
    except ValueError as error:
        return str(error)
    if any(abs(value) > _MAX_CAMERA_PARAMETER for value in params):
        return (
            f"params of {model_name} must be at most {_MAX_CAMERA_PARAMETER:g}, not {list(params)}"
        )
    return None


def _create_camera(model_id: int, focal_length: float, size: tuple[int, int]) -> Any:
    pycolmap = import_pycolmap()
    model = pycolmap.CameraModelId(model_id)
    return pycolmap.Camera.create_from_model_id(1, model, focal_length, *size)


def _is_transposed_center(point: tuple[float, float], width: int, height: int) -> bool:
    if max(width, height) < _MIN_TRANSPOSED_ASPECT_RATIO * min(width, height):
        return False
    transposed_distance = math.dist(point, (height / 2, width / 2))
    return _TRANSPOSED_CENTRE_RATIO * transposed_distance < math.dist(
        point, (width / 2, height / 2)
    )


@dataclass(frozen=True)
class CameraOptions:
    """The arguments `camera_model`, `camera_params` and `single_camera`."""

    model: str
    model_id: int
    params: tuple[float, ...] | None
    single: bool

    @classmethod
    def parse(cls, model: str, params: tuple[float, ...] | None, single: bool) -> CameraOptions:
        model_ids = {name: model_id for model_id, name in list_supported_models().items()}
        model_id = model_ids[as_choice("camera_model", model, list(model_ids))]
        if params is not None and (error := find_params_error(model_id, params)):
            raise ValueError(f"camera_params: {error}")
        return cls(model, model_id, params, single)

    def make_camera(self, metadata: Metadata) -> CameraRecord:
        if self.params is not None:
            return CameraRecord(self.model_id, metadata.size, self.params, True)
        focal_length = metadata.focal_length or _DEFAULT_FOCAL_LENGTH_FACTOR * max(metadata.size)
        params = tuple(_create_camera(self.model_id, focal_length, metadata.size).params.tolist())
        return CameraRecord(self.model_id, metadata.size, params, metadata.focal_length is not None)

    def describes(self, camera: CameraRecord) -> bool:
        """Whether `camera` has this model and, if they are given, these parameters."""
        return camera.model_id == self.model_id and (
            self.params is None or (camera.params == self.params and camera.has_prior_focal_length)
        )

    def check_image_sizes(
        self, names_by_size: Mapping[tuple[int, int], str], stored_sizes: set[tuple[int, int]]
    ) -> None:
        """Raises unless `params` fit the new images, of which `names_by_size` has one per size.

        `stored_sizes` are those of the database's cameras that have these parameters.
        """
        for size, name in names_by_size.items():
            self._check_image_size(size, name)
        sizes = stored_sizes or set(list(names_by_size)[:1])
        for (width, height), name in names_by_size.items():
            if (width, height) not in sizes:
                raise ValueError(
                    "camera_params applies to images of one size, {} x {}, ".format(*min(sizes))
                    + f"but {name} is {width} x {height}; add each size in a separate run"
                )

    def _check_image_size(self, size: tuple[int, int], name: str) -> None:
        assert self.params is not None
        (width, height), example = size, _create_camera(self.model_id, 1, (1, 1))
        image = f"{name}, which is {width} x {height} without its EXIF orientation"
        if example.is_spherical():
            if self.params != size:
                raise ValueError(f"camera_params {list(self.params)} is not the size of {image}")
            return
        x, y = (self.params[index] for index in example.principal_point_idxs())
        principal_point = f"camera_params has the principal point ({x:g}, {y:g})"
        if _is_transposed_center((x, y), width, height):
            raise ValueError(
                f"{principal_point}, the center of a {height} x {width} image, not of {image}"
            )
        if not (0 <= x <= width and 0 <= y <= height):
            raise ValueError(f"{principal_point}, outside {image}")


class CameraRegistry:
    """Assigns a camera id to each new image.

    As in COLMAP, images share a camera if EXIF gives them the same make, model, focal length and
    size. Unlike in COLMAP, this includes the images of earlier runs, and `camera_params` alone
    is enough for images without EXIF data.
    """

    def __init__(self, database: Database, directory: Path, options: CameraOptions) -> None:
        self._database, self._directory, self._options = database, directory, options
        self._camera_ids: dict[tuple[CameraRecord, bytes | None], int] = {}
        # The database has no make or model, so they are read on demand from a camera's first image.
        self._unidentified: defaultdict[CameraRecord, list[tuple[int, str]]] = defaultdict(list)
        images = reversed(database.read_images().items())
        first_names = {image.camera_id: name for name, image in images}
        for camera_id, camera in database.read_cameras().items():
            if options.single:
                self._camera_ids[self._make_key(camera, None)] = camera_id
            elif camera_id in first_names:
                self._unidentified[camera].append((camera_id, first_names[camera_id]))

    def get_or_write_camera(self, metadata: Metadata) -> int:
        camera = self._options.make_camera(metadata)
        if not (metadata.device or self._options.single or self._options.params):
            return self._database.write_camera(camera)
        for camera_id, name in self._unidentified.pop(camera, ()):
            # A camera whose image was deleted has an unknown device, and is not shared.
            with suppress(ValueError):
                device = read_metadata(self._directory / name).device
                self._camera_ids[self._make_key(camera, device)] = camera_id
        key = self._make_key(camera, metadata.device)
        if key not in self._camera_ids:
            self._camera_ids[key] = self._database.write_camera(camera)
        return self._camera_ids[key]

    def _make_key(
        self, camera: CameraRecord, device: bytes | None
    ) -> tuple[CameraRecord, bytes | None]:
        if not self._options.single:
            return camera, device
        if self._options.params is None:
            camera = camera._replace(params=(), has_prior_focal_length=False)
        return camera, None
