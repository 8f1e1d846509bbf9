"""The OpenCV calls, the COLMAP database and the plots."""

import inspect
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import fastransac as fr

from ..geometry.problems import K
from . import recognition
from .case import Call, Sizes, case, cv2
from .geometry import make_correspondences
from .inputs import (
    DESCRIPTORS,
    OBJECT_PIXELS,
    PIXELS,
    POINT_COUNTS,
    SHIFT_PIXELS,
    add_outliers,
    apply_rigid_transform,
    make_cloud,
    make_features,
    make_image,
    make_image_pair,
    make_outline,
    make_problem,
    sample_image_points,
    sample_shape,
)


def make_opencv_arguments(name, count):
    x1, x2 = make_correspondences("essential", count).values()
    points = make_cloud(count, 3 if name.endswith("3D") else 2)
    scene = make_problem("absolute_pose", count)
    return {
        "findHomography": (*make_correspondences("homography", count).values(), fr.opencv.RANSAC),
        "findFundamentalMat": (x1, x2),
        "findEssentialMat": (x1, x2, K),
        "recoverPose": (np.cross(np.eye(3), scene["t"]) @ scene["R"], x1, x2, K),
        "solvePnPRansac": (scene["X"], scene["x"], K, np.zeros(4)),
    }.get(name, (points, add_outliers(apply_rigid_transform(points))))


@case("opencv.estimateAffine3D", POINT_COUNTS, "OpenCV", name="estimateAffine3D")
@case("opencv.estimateAffinePartial2D", POINT_COUNTS, "OpenCV", name="estimateAffinePartial2D")
@case("opencv.estimateAffine2D", POINT_COUNTS, "OpenCV", name="estimateAffine2D")
@case("opencv.solvePnPRansac", POINT_COUNTS, "OpenCV", name="solvePnPRansac")
@case("opencv.recoverPose", POINT_COUNTS, "OpenCV", name="recoverPose")
@case("opencv.findEssentialMat", POINT_COUNTS, "OpenCV", name="findEssentialMat")
@case("opencv.findFundamentalMat", POINT_COUNTS, "OpenCV", name="findFundamentalMat")
@case("opencv.findHomography", POINT_COUNTS, "OpenCV", name="findHomography")
def _(count, name):
    function, values = getattr(fr.opencv, name), make_opencv_arguments(name, count)
    names = inspect.signature(function).parameters
    return Call(
        function, dict(zip(names, values, strict=False)), partial(getattr(cv2, name), *values)
    )


@case("opencv.to_keypoints", DESCRIPTORS)
def _(count):
    return Call(fr.opencv.to_keypoints, {"features": make_features(count)})


@case("opencv.from_keypoints", DESCRIPTORS)
def _(count):
    keypoints, descriptors = fr.opencv.to_keypoints(make_features(count))
    return Call(fr.opencv.from_keypoints, {"keypoints": keypoints, "descriptors": descriptors})


def make_matches(count):
    return fr.Matches(np.arange(count).repeat(2).reshape(-1, 2), np.ones(count))


@case("opencv.to_dmatches", POINT_COUNTS)
def _(count):
    return Call(fr.opencv.to_dmatches, {"matches": make_matches(count)})


@case("opencv.from_dmatches", POINT_COUNTS)
def _(count):
    return Call(fr.opencv.from_dmatches, {"matches": fr.opencv.to_dmatches(make_matches(count))})


def write_frames(count, pixels):
    """Frames of a camera that moves sideways."""
    path = Path(f"{count} of {pixels}")
    path.mkdir(exist_ok=True)
    for index in range(count):
        Image.fromarray(make_image(pixels, left=SHIFT_PIXELS * index)).save(
            path / f"{index}.jpg", quality=95
        )
    return path


def make_file_removal_setup(path, setup):
    """A `setup` that deletes `path`, for calls that would otherwise reuse their output."""

    def remove_file():
        Path(path).unlink(missing_ok=True)
        return setup

    return remove_file


@case("colmap.build_database", Sizes("images", 2, 5))
def _(count):
    images = write_frames(count, OBJECT_PIXELS.small)
    arguments = {"database": "new.db", "images": images, "pairs": "sequential", "neighbours": 1}
    optional = {"camera_params": np.array([200, 80, 60, 0.0])}
    return Call(
        "build_database", arguments, None, optional, make_file_removal_setup("new.db", fr.colmap)
    )


def make_plot_call(function, **arguments):
    """Reuses one axis, since creating it takes longer than drawing."""
    from matplotlib.figure import Figure

    draw = partial(function, ax=Figure().add_subplot())
    return Call(None, arguments, setup=lambda: draw)


@case("plot.cylinder", POINT_COUNTS, shape="cylinder")
@case("plot.ellipse", POINT_COUNTS, shape="ellipse")
@case("plot.line", POINT_COUNTS, shape="line")
def _(count, shape):
    points = add_outliers(sample_shape(shape, count))
    fit = getattr(fr, f"fit_{shape}")(points)
    return make_plot_call(getattr(fr.plot, shape), points=points, fit=fit)


@case("plot.keypoints", PIXELS)
def _(pixels):
    return make_plot_call(
        fr.plot.keypoints, image=make_image(pixels), features=fr.extract(make_image(pixels))
    )


@case("plot.tracks", PIXELS)
def _(pixels):
    first, second = make_image_pair(pixels)
    tracks = fr.track(first, second, sample_image_points(first, pixels // 300))
    return make_plot_call(fr.plot.tracks, image=second, tracks=tracks)


@case("plot.epipolar_lines", POINT_COUNTS, function=fr.plot.epipolar_lines)
@case("plot.matches", POINT_COUNTS, function=fr.plot.matches)
def _(count, function):
    (a, b), image = make_correspondences("fundamental", count).values(), make_image(PIXELS.small)
    return make_plot_call(
        function, image1=image, image2=image, a=a, b=b, fit=fr.fit_fundamental(a, b)
    )


@case("plot.overlay", PIXELS)
def _(pixels):
    first, second = make_image_pair(pixels)
    return make_plot_call(fr.plot.overlay, image1=first, image2=second, fit=np.eye(3))


@case("plot.contact_sheet", Sizes("hits", 1, 5))
def _(count):
    image = make_image(PIXELS.small)
    hits = [fr.Hit(index, 0.5) for index in range(count)]
    return make_plot_call(fr.plot.contact_sheet, query=image, hits=hits, images=[image] * count)


@case("plot.detections", OBJECT_PIXELS)
def _(pixels):
    image = recognition.make_scene(pixels)
    return make_plot_call(
        fr.plot.detections, image=image, found=recognition.make_recognizer(2).find(image)
    )


@case("plot.wireframes", OBJECT_PIXELS)
def _(pixels):
    scene = recognition.make_locate_arguments(pixels)
    return make_plot_call(
        fr.plot.wireframes, image=scene["image"], found=fr.wireframe.locate(**scene)
    )


@case("plot.shape_match", recognition.SINGLE_CALL)
def _(_):
    return make_plot_call(
        fr.plot.shape_match, hit=recognition.make_shape_library(2).search(make_outline(100))[0]
    )


@case("plot.modes", recognition.SAMPLES)
def _(samples):
    return make_plot_call(fr.plot.modes, space=recognition.make_eigenspace(samples))


@case("plot.manifolds", recognition.SAMPLES)
def _(samples):
    return make_plot_call(fr.plot.manifolds, learnt=recognition.make_manifolds(samples))
