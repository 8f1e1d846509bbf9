"""Image pairs with ground truth, made from scikit-image's samples."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data, transform

CAMERA = data.camera()[40:340, 100:500]
ASTRONAUT = data.astronaut()[:300, :400, 1]
COFFEE = data.coffee()[50:350, 100:500, 1]
K = np.array([[400, 0, 199.5], [0, 400, 149.5], [0, 0, 1]])


def warp_homography(image, H, shape=(300, 400)):
    warped = transform.warp(image, np.linalg.inv(H), output_shape=shape, preserve_range=True)
    return warped.round().astype(np.uint8)


def apply_homography(H, points):
    return transform.ProjectiveTransform(H)(points)


def compute_transfer_error(result, H):
    """The median distance between the estimated and the true image of the inliers."""
    points = result.points1[result.fit.inliers]
    errors = result.fit.transform(points) - apply_homography(H, points)
    return np.median(np.linalg.norm(errors, axis=1))


def make_translation(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def draw_text(pixels, text, position, size=26):
    """A negative coordinate of `position` counts from the right or bottom edge."""
    image = Image.fromarray(pixels).copy()
    origin = tuple(np.mod(position, image.size).tolist())
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text(origin, text, 255, font, stroke_width=2, stroke_fill=0)
    return np.asarray(image)


def add_noise(image, std_dev, seed):
    noise = np.random.default_rng(seed).normal(0, std_dev, image.shape)
    return (image + noise).clip(0, 255).astype(np.uint8)
