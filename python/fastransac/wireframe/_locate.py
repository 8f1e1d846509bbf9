"""Model-based recognition of polyhedra in one image."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_number, as_threads
from .._core import recognition as core
from .._estimators.camera import CameraLike, as_image_camera
from .._images import ImageLike, as_gray
from .._pixels import as_bytes
from ._model import Model
from ._obj import read_obj
from ._scene import detect_segments, prepare_scene

type PathLike = str | os.PathLike[str]
type ModelLike = Model | PathLike | tuple[ArrayLike, Iterable[ArrayLike]]


@dataclass(frozen=True, eq=False)
class Located:
    """One object in the image.

    Attributes:
        name: its model's.
        R, t: `(3, 3)` and `(3,)`; a model's point `X` is at `R @ X + t` in the camera's frame.
            A symmetric model has several such poses, and this is one.
        coverage: the fraction of its visible edge length that is matched to line segments.
        error: the root-mean-square distance between those and the model's, in pixels.
        edges: `(N, 2, 2)` ends, in pixels, of the edges not occluded by it or by better objects.
    """

    name: str
    R: Floats = field(repr=False)
    t: Floats
    coverage: float
    error: float
    edges: Floats = field(repr=False)

    @property
    def pose(self) -> Floats:
        """`(3, 4)`: `[R | t]`, from the model to the camera."""
        return np.column_stack([self.R, self.t])


def line_segments(image: ImageLike, *, threads: int | None = None) -> Floats:
    """The straight edges that `locate` works from: `(N, 2, 2)` ends in pixels, longest first.

    >>> image = np.zeros((40, 60), bool)
    >>> image[:, 25:] = True
    >>> line_segments(image).round(1).tolist()
    [[[24.5, 1.5], [24.5, 37.5]]]
    """
    pixels = as_bytes("image", as_gray("image", image))
    return detect_segments(pixels, as_threads(threads))[0][:, :2].copy()


def locate(
    models: Mapping[str, ModelLike] | Iterable[PathLike] | PathLike,
    image: ImageLike,
    camera: CameraLike,
    *,
    min_coverage: float = 0.35,
    threads: int | None = None,
) -> list[Located]:
    """Every instance of the polyhedral `models` in `image`, with its pose; best first, or empty.

    Two faces of an object must be in view, with a vertex and parts of four edges at least.

    Args:
        models: names with a `Model`, a `(vertices, faces)` pair or an OBJ file each; or OBJ files,
            named by their stems.
        image: a path, a Pillow image or an array.
        camera: a 3×3 `K`, a `Camera`, or a camera of pycolmap or PoseLib.
        min_coverage: the minimum `coverage` of a result.
        threads: the maximum number of threads. The result does not depend on it.

    >>> from PIL import Image, ImageDraw
    >>> vertices = [[0, 0, 0], [3, 0, 1], [0, 2, 1], [-2, -2, 1]]
    >>> faces = [[0, 1, 2], [0, 2, 3], [0, 3, 1], [1, 2, 3]]
    >>> K = np.array([[400, 0, 160], [0, 400, 120], [0, 0, 1]])
    >>> seen = (np.array(vertices) + [0, 0, 10]) @ K.T
    >>> image = Image.new("L", (320, 240))
    >>> for face, shade in zip(faces, [90, 160, 230]):
    ...     corners = seen[face, :2] / seen[face, 2:]
    ...     ImageDraw.Draw(image).polygon(corners.round().ravel().tolist(), shade)
    >>> [(found.name, round(found.t[2])) for found in locate({"tent": (vertices, faces)}, image, K)]
    [('tent', 10)]
    """
    named_models, camera = _as_models(models), as_image_camera("camera", camera)
    min_coverage, threads = as_number("min_coverage", min_coverage, 0, 1), as_threads(threads)
    scene = prepare_scene(as_bytes("image", as_gray("image", image)), camera, threads)
    if scene is None or not named_models:
        return []
    core_models = [model._core_model for _, model in named_models]
    detections = core.locate_polyhedra(scene.core_scene, core_models, min_coverage, threads)
    results = []
    for index, rotation, translation, coverage, error, visible_parts in detections:
        name, model = named_models[index]
        R, t = model._denormalize_pose(rotation, translation)
        edges = camera.project(np.reshape(visible_parts, (-1, 3))).reshape(-1, 2, 2)
        results.append(Located(name, R, t, coverage, error * scene.pixel_size, edges))
    return results


def _as_models(models: Any) -> list[tuple[str, Model]]:
    if isinstance(models, Mapping):
        return [(name, _as_model(name, model)) for name, model in models.items()]
    paths = [models] if isinstance(models, str | os.PathLike) else models
    paths = list(paths) if isinstance(paths, Iterable) else [paths]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError("models must be OBJ files, or a dict such as {'box': (vertices, faces)}")
    return [(Path(path).stem, read_obj(path)) for path in paths]


def _as_model(name: str, model: Any) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return read_obj(model)
    if not isinstance(model, tuple | list) or len(model) != 2:
        raise TypeError(f"models[{name!r}] must be a Model, (vertices, faces) or an OBJ file")
    try:
        return Model(*model)
    except (TypeError, ValueError) as error:
        raise type(error)(f"models[{name!r}]: {error}") from None
