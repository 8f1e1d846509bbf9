"""What COLMAP reads from an image file besides its pixels."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from .dependency import import_pycolmap
from .records import PosePrior, Vector3

_UNKNOWN: Vector3 = (math.nan, math.nan, math.nan)
# COLMAP assumes that the displayed image is upright. A mirrored orientation gives no gravity.
_GRAVITY_BY_ORIENTATION: dict[int, Vector3] = {
    1: (0, 1, 0),
    3: (0, -1, 0),
    6: (1, 0, 0),
    8: (-1, 0, 0),
}


class Metadata(NamedTuple):
    size: tuple[int, int]  # (width, height)
    focal_length: float | None  # In pixels.
    device: bytes | None  # The make, model, focal length and size, if EXIF has them all.
    pose_prior: PosePrior


def read_bitmap(path: Path) -> Any:
    """A grayscale `pycolmap.Bitmap`."""
    bitmap = import_pycolmap().Bitmap.read(path, as_rgb=False)
    if bitmap is None:
        raise ValueError(f"{path}: COLMAP cannot read it; save it as JPEG or PNG")
    return bitmap


def read_metadata(path: Path) -> Metadata:
    bitmap = read_bitmap(path)
    focal_length = bitmap.exif_focal_length()
    if focal_length is not None and not 0 < focal_length < math.inf:
        focal_length = None
    try:
        description = bitmap.exif_camera_model()
        device = description and description.encode()
    except UnicodeDecodeError as error:
        device = error.object
    position = bitmap.exif_latitude(), bitmap.exif_longitude(), bitmap.exif_altitude()
    has_position = all(value is not None and math.isfinite(value) for value in position)
    gravity = _GRAVITY_BY_ORIENTATION.get(bitmap.exif_orientation(), _UNKNOWN)
    prior = PosePrior(position if has_position else _UNKNOWN, gravity)
    return Metadata((bitmap.width, bitmap.height), focal_length, device, prior)
