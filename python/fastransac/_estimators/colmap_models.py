"""COLMAP's camera models, as the arguments of `Camera`."""

import math
from typing import NamedTuple

from numpy.typing import ArrayLike

from .._arguments import as_choice, as_matrix, as_real_array


class ColmapModel(NamedTuple):
    lens_model: str  # `Camera.model`.
    parameter_names: str


COLMAP_MODELS = {
    "SIMPLE_PINHOLE": ColmapModel("pinhole", "f cx cy"),
    "PINHOLE": ColmapModel("pinhole", "fx fy cx cy"),
    "SIMPLE_RADIAL": ColmapModel("pinhole", "f cx cy k"),
    "RADIAL": ColmapModel("pinhole", "f cx cy k1 k2"),
    "OPENCV": ColmapModel("pinhole", "fx fy cx cy k1 k2 p1 p2"),
    "FULL_OPENCV": ColmapModel("pinhole", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    "SIMPLE_FISHEYE": ColmapModel("fisheye", "f cx cy"),
    "FISHEYE": ColmapModel("fisheye", "fx fy cx cy"),
    "SIMPLE_RADIAL_FISHEYE": ColmapModel("fisheye", "f cx cy k"),
    "RADIAL_FISHEYE": ColmapModel("fisheye", "f cx cy k1 k2"),
    "OPENCV_FISHEYE": ColmapModel("fisheye", "fx fy cx cy k1 k2 k3 k4"),
    "THIN_PRISM_FISHEYE": ColmapModel(
        "thin_prism_fisheye", "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1"
    ),
    "RAD_TAN_THIN_PRISM_FISHEYE": ColmapModel(
        "rad_tan_thin_prism_fisheye", "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3"
    ),
    "SIMPLE_DIVISION": ColmapModel("division", "f cx cy k"),
    "DIVISION": ColmapModel("division", "fx fy cx cy k"),
    "FOV": ColmapModel("fov", "fx fy cx cy omega"),
    "EUCM": ColmapModel("eucm", "fx fy cx cy alpha beta"),
    "EQUIRECTANGULAR": ColmapModel("equirectangular", "w h"),
}


def convert_colmap_params(
    model_name: str, params: ArrayLike, offset: float
) -> tuple[list[list[float]], list[float], str]:
    """`K`, `distortion` and `model`, with `offset` pixels added to the principal point."""
    model = COLMAP_MODELS[as_choice("model_name", model_name, COLMAP_MODELS)]
    names, label = model.parameter_names.split(), f"params of {model_name}"
    array = as_real_array(label, params)
    if array.shape != (len(names),):
        actual = len(array) if array.ndim == 1 else f"an array of shape {array.shape}"
        raise ValueError(f"{label} must be {len(names)} values ({', '.join(names)}), not {actual}")
    values = as_matrix(label, array, array.shape).tolist()
    for name, value in zip(names, values, strict=True):
        if name in ("f", "fx", "fy", "w", "h") and value <= 0:
            raise ValueError(f"{label} must have a positive {name}, not {value:g}")
    if model.lens_model == "equirectangular":
        width, height = values
        values = [width / math.tau, height / math.pi, width / 2, height / 2]
    fx, fy, cx, cy, *distortion = [values[0], *values] if names[0] == "f" else values
    if distortion and model.lens_model in ("pinhole", "fisheye"):
        distortion += [0.0] * (4 - len(distortion))
    return [[fx, 0, cx + offset], [0, fy, cy + offset], [0, 0, 1]], distortion, model.lens_model
