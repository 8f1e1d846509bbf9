"""Objects, appearance, shapes and wireframes."""

import copy
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import fastransac as fr

from .. import polyhedra
from .case import Call, Sizes, case, cv2, decomposition
from .inputs import (
    OBJECT_PIXELS,
    PIXELS,
    POINT_COUNTS,
    SHIFT_PIXELS,
    add_outliers,
    make_cloud,
    make_image,
    make_image_pair,
    make_outline,
    make_rng,
    sample_image_points,
)
from .search import make_open_call, make_save_call

SINGLE_CALL = Sizes("call", 1)
OBJECTS = Sizes("objects", 1, 5)
SAMPLES = Sizes("samples", 12, 200)
VERTICES = Sizes("vertices", 40, 500)


@cache
def make_recognizer(objects):
    instance = fr.Recognizer()
    for index in range(objects):
        instance.add(f"object {index}", make_image(OBJECT_PIXELS.small, index))
    return instance


def make_scene(pixels):
    image = make_image(pixels, seed=1000).copy()
    image[:120, :160] = make_image(OBJECT_PIXELS.small, left=SHIFT_PIXELS)
    return image


case("Recognizer", SINGLE_CALL)(lambda _: Call(fr.Recognizer, {}))
case("Recognizer.save", OBJECTS)(lambda objects: make_save_call(make_recognizer(objects)))
case("Recognizer.open", OBJECTS)(lambda objects: make_open_call(make_recognizer(objects)))


@case("Recognizer.add", OBJECT_PIXELS)
def _(pixels):
    image = make_image(pixels)
    return Call("add", {"name": "new", "image": image}, None, {"mask": image > 9}, fr.Recognizer)


# Over 10 objects, so that both sizes have an index to remove the views from.
@case("Recognizer.remove", Sizes("objects", 1, 12))
def _(objects):
    return Call(
        "remove", {"name": "object 0"}, setup=lambda: copy.deepcopy(make_recognizer(objects))
    )


@case("Recognizer.find", OBJECT_PIXELS)
def _(pixels):
    return Call(make_recognizer(2).find, {"image": make_scene(pixels)})


@case("topological_filter", POINT_COUNTS)
def _(count):
    x1 = make_cloud(count, 2)
    return Call(
        fr.topological_filter, {"x1": x1, "x2": add_outliers(x1 + 8 * np.sin(x1[:, ::-1] / 90))}
    )


@case("expand_matches", PIXELS)
def _(pixels):
    first, second = make_image_pair(pixels)
    x1 = sample_image_points(first, 10)
    arguments = {"image1": first, "image2": second, "x1": x1, "x2": x1 - [SHIFT_PIXELS, 0]}
    return Call(fr.expand_matches, arguments, optional={"mask": first > 9})


def render_rotating_disc(count):
    """Views of a rotating shaded disc, and their angles in degrees."""
    degrees = np.linspace(0, 360, count, endpoint=False)
    y, x = np.mgrid[-16:16, -16:16] + 0.5
    angles = np.arctan2(y, x) - np.radians(degrees)[:, None, None]
    shading = 0.6 + 0.2 * np.cos(angles) + 0.1 * np.sin(3 * angles)
    return (np.hypot(x, y) < 13) * (shading + make_rng().normal(0, 0.01, shading.shape)), degrees


@cache
def make_eigenspace(samples):
    return fr.appearance.Eigenspace.fit(render_rotating_disc(samples)[0])


@case("appearance.Eigenspace.fit", SAMPLES, "scikit-learn")
def _(samples):
    images = render_rotating_disc(samples)[0]
    return Call(
        fr.appearance.Eigenspace.fit,
        {"images": images},
        lambda: decomposition.PCA(min(20, samples)).fit(images.reshape(samples, -1)),
        {"labels": np.arange(samples) // 2},
    )


@case("appearance.Eigenspace.complete", SAMPLES, method="complete")
@case("appearance.Eigenspace.identify", SAMPLES, method="identify")
@case("appearance.Eigenspace.morph", SAMPLES, method="morph")
@case("appearance.Eigenspace.reconstruct", SAMPLES, method="reconstruct")
@case("appearance.Eigenspace.project", SAMPLES, method="project")
def _(samples, method):
    space, images = make_eigenspace(samples), render_rotating_disc(samples)[0]
    arguments = {
        "project": {"images": images},
        "reconstruct": {"coefficients": space.coefficients},
        "morph": {"first": images[0], "second": images[1]},
        "identify": {"image": images[0]},
        "complete": {"sample": images[0], "known": np.tri(32, dtype=bool)},
    }
    return Call(getattr(space, method), arguments[method])


@case("appearance.Manifolds.fit", SAMPLES)
def _(samples):
    images, degrees = render_rotating_disc(samples)
    arguments = {
        "images": images,
        "labels": np.arange(samples) % (samples // 12),
        "degrees": degrees,
    }
    return Call(fr.appearance.Manifolds.fit, arguments, optional={"masks": images > 0})


@cache
def make_manifolds(samples):
    images, degrees = render_rotating_disc(samples)
    return fr.appearance.Manifolds.fit(images, np.arange(samples) % (samples // 12), degrees)


@case("appearance.Manifolds.poses", SAMPLES, method="poses")
@case("appearance.Manifolds.trace", SAMPLES, method="trace")
@case("appearance.Manifolds.recognize", SAMPLES, method="recognize")
def _(samples, method):
    images, degrees = render_rotating_disc(samples)
    arguments = {
        "recognize": {"image": images[1]},
        "trace": {"label": 0, "degrees": degrees},
        "poses": {"label": 0},
    }
    optional = {"mask": images[1] > 0} if method == "recognize" else {}
    return Call(getattr(make_manifolds(samples), method), arguments[method], optional=optional)


@cache
def make_shape_library(shapes):
    instance = fr.shapes.ShapeLibrary()
    for index in range(shapes):
        instance.add(f"shape {index}", make_outline(100, index))
    return instance


case("shapes.ShapeLibrary", SINGLE_CALL)(lambda _: Call(fr.shapes.ShapeLibrary, {}))


@case("shapes.ShapeLibrary.add", VERTICES)
def _(points):
    return Call(
        "add",
        {"name": "new", "mask_or_outline": make_outline(points)},
        setup=fr.shapes.ShapeLibrary,
    )


@case("shapes.ShapeLibrary.outline", SINGLE_CALL, method="outline")
@case("shapes.ShapeLibrary.remove", SINGLE_CALL, method="remove")
def _(_, method):
    return Call(method, {"name": "shape 0"}, setup=lambda: copy.deepcopy(make_shape_library(2)))


@case("shapes.ShapeLibrary.search", Sizes("shapes", 2, 100))
def _(shapes):
    return Call(
        make_shape_library(shapes).search,
        {"mask_or_outline": make_outline(100) @ [[1, 0.4], [0, 2]]},
    )


@case("shapes.canonical_frames", VERTICES, name="canonical_frames")
@case("shapes.outline_signature", VERTICES, name="outline_signature")
def _(points, name):
    return Call(getattr(fr.shapes, name), {"shape": make_outline(points)})


@case("shapes.trace_outline", PIXELS, "OpenCV, whole pixels")
def _(pixels):
    canvas = Image.new("L", make_image(pixels).shape[::-1])
    ImageDraw.Draw(canvas).polygon((make_outline(100) * canvas.height / 320).ravel().tolist(), 255)
    mask = np.array(canvas)
    return Call(
        fr.shapes.trace_outline,
        {"mask": mask},
        lambda: cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE),
    )


@case("shapes.affine_coordinates", POINT_COUNTS)
def _(count):
    return Call(
        fr.shapes.affine_coordinates, {"points": make_cloud(count, 2), "basis": make_cloud(3, 2)}
    )


case("shapes.cross_ratio", Sizes("points", 4))(
    lambda count: Call(fr.shapes.cross_ratio, {"points": make_cloud(count, 1) * [1, 2]})
)
case("shapes.projective_invariants", Sizes("points", 5))(
    lambda count: Call(fr.shapes.projective_invariants, {"points": make_cloud(count, 2)})
)

CORNERS = Sizes("corners", 4, 12)


def make_prism(corners):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return polyhedra.make_prism(np.column_stack([np.cos(angles), np.sin(angles)]), 1)


@case("wireframe.Model", CORNERS)
def _(corners):
    vertices, faces = make_prism(corners)
    return Call(fr.wireframe.Model, {"vertices": vertices, "faces": faces})


@case("wireframe.read_obj", CORNERS)
def _(corners):
    vertices, faces = make_prism(corners)
    lines = [["v", *vertex] for vertex in vertices] + [["f", *np.add(face, 1)] for face in faces]
    Path("column.obj").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    return Call(fr.wireframe.read_obj, {"path": "column.obj"})


@case("wireframe.line_segments", PIXELS, "OpenCV")
def _(pixels):
    image = make_image(pixels)
    return Call(
        fr.wireframe.line_segments,
        {"image": image},
        lambda: cv2.createLineSegmentDetector().detect(image),
    )


@cache
def make_locate_arguments(pixels):
    """The arguments of `locate` for an image of a box."""
    size = make_image(pixels).shape[::-1]
    rendered = Image.fromarray(polyhedra.render_scene(["box"], 0, 0, line_count=0)[0])
    image = np.array(rendered.resize(size, Image.Resampling.BILINEAR))
    camera = np.diag([size[0] / rendered.width, size[1] / rendered.height, 1]) @ polyhedra.K
    models = {"box": fr.wireframe.Model(*polyhedra.MODELS["box"])}
    return {"models": models, "image": image, "camera": camera}


case("wireframe.locate", OBJECT_PIXELS)(
    lambda pixels: Call(fr.wireframe.locate, make_locate_arguments(pixels))
)
