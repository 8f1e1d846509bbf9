"""Synthetic inputs of any size."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

import fastransac as fr

from ..geometry.problems import generate_camera_problem
from .case import Sizes

POINT_COUNTS = Sizes("points", 50, 2000)
PIXELS = Sizes("pixels", 80 * 60, 640 * 480)
# `small` is the minimum size at which an object is recognized.
OBJECT_PIXELS = Sizes("pixels", 160 * 120, 640 * 480)
DESCRIPTORS = Sizes("descriptors", 60, 4000)
SHIFT_PIXELS = 3


def make_rng():
    return np.random.default_rng(0)


@cache
def make_problem(task, count, inlier_ratio=0.6):
    return generate_camera_problem(task, count, inlier_ratio, 0.5 * (inlier_ratio < 1))


def add_outliers(points, noise=0.5):
    """Adds Gaussian noise, and replaces 40% of the points by uniform outliers."""
    rng = make_rng()
    is_outlier = rng.random((len(points), 1)) < 0.4
    outliers = rng.uniform(points.min(), points.max(), points.shape)
    return np.where(is_outlier, outliers, points + rng.normal(0, noise, points.shape))


def make_cloud(count, dimensions):
    return np.random.default_rng(1).uniform(0, 500, (count, dimensions))


def sample_shape(shape, count):
    if shape in ("line", "plane"):
        free_coordinates = make_cloud(count, 1 if shape == "line" else 2)
        return np.column_stack([free_coordinates, 0.3 * free_coordinates.sum(axis=1) + 100])
    if shape == "ellipse":
        return sample_shape("circle", count) @ [[1, 0], [0.2, 0.6]]
    if shape == "cylinder":
        return np.column_stack([sample_shape("circle", count), np.linspace(0, 500, count)])
    directions = make_cloud(count, 2 if shape == "circle" else 3) - 250
    return 250 + 200 * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def apply_rigid_transform(points):
    transformed = points + 20
    transformed[:, :2] = transformed[:, :2] @ [[0.8, 0.6], [-0.6, 0.8]]
    return transformed


@cache
def make_image(pixels, seed=0, left=0):
    """Overlapping discs and boxes of all sizes, which have the statistics of a photograph."""
    height = round((pixels * 3 / 4) ** 0.5)
    width = pixels // height
    rng = np.random.default_rng(seed)
    count = pixels // 40
    sides = np.sort(3 / rng.random((count, 2)) ** 0.5, axis=0)[::-1].clip(max=200)
    corners = rng.uniform(-20, [width + 20, height + 20], (count, 2))
    boxes = (2 * np.hstack([corners - sides / 2, corners + sides / 2]) - [2 * left, 0] * 2).round()
    canvas = Image.new("L", (2 * width, 2 * height), 128)
    draw = ImageDraw.Draw(canvas)
    for index, (box, intensity) in enumerate(zip(boxes.tolist(), rng.random(count), strict=True)):
        (draw.ellipse if index % 2 else draw.rectangle)(box, int(255 * intensity))
    return np.array(canvas.reduce(2))


def make_image_pair(pixels):
    return make_image(pixels), make_image(pixels, left=SHIFT_PIXELS)


def sample_image_points(image, count):
    """Uniformly distributed points in an image."""
    return make_rng().uniform(10, np.array(image.shape[::-1]) - 10, (count, 2))


@cache
def make_descriptors(count, seed=0):
    """Unit descriptors of 128 values with an intrinsic dimension near 12, like real ones."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((count, 12), "f4") @ make_rng().standard_normal((12, 128), "f4")
    values = np.abs(values + rng.standard_normal(values.shape, "f4"))
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def make_features(count, seed=0, shift=0):
    points = np.random.default_rng(seed).uniform(0, 500, (count, 2))
    frames = np.tile(8 * np.eye(2), (count, 1, 1))
    return fr.Features(
        points + shift, make_descriptors(count, seed), frames, np.linspace(1, 0.1, count)
    )


def make_outline(points, seed=0):
    """A closed curve with a few concavities."""
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, 3)
    radii = 100 + 18 * np.sin(np.outer(angles, [2, 3, 5]) + phases).sum(axis=1)
    return 160 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
