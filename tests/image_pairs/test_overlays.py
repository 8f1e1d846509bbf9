import numpy as np
import pytest
from PIL import Image
from skimage import data

import fastransac as fr

from .scenes import (
    ASTRONAUT,
    CAMERA,
    COFFEE,
    add_noise,
    compute_transfer_error,
    draw_text,
    make_translation,
    warp_homography,
)

TIMESTAMP = "2019-07-24 18:35:46"


@pytest.mark.parametrize("method", ["auto", "sift", "orb"])
@pytest.mark.parametrize(
    ("second", "text", "position"),
    [
        (COFFEE, TIMESTAMP, (20, -40)),
        (COFFEE, "2024-09-17 46:18:35", (20, -40)),
        (COFFEE, TIMESTAMP, (70, 130)),
        (data.coffee()[:260, :470, 1], TIMESTAMP, (-280, -40)),
    ],
    ids=["same text", "other digits", "center", "other size"],
)
def test_match_images_rejects_unrelated_images_with_overlay(second, text, position, method):
    first, second = draw_text(CAMERA, TIMESTAMP, position), draw_text(second, text, position)
    result = fr.match_images(first, second, method=method, max_features=1500)
    assert not result
    assert method == "orb" or "overlay" in result.reason


def test_match_images_rejects_overlay_that_scales_with_image():
    first, second = (draw_text(image, TIMESTAMP, (20, 10), 34) for image in (CAMERA, COFFEE))
    assert not fr.match_images(first, Image.fromarray(second).resize((560, 420)), max_features=1500)


def test_match_images_ignores_overlay_that_has_more_matches_than_scene():
    H = make_translation(300, 20)
    images = ASTRONAUT, np.where(np.arange(400) < 300, COFFEE, warp_homography(ASTRONAUT, H))
    for position in ((10, 5), (10, -35)):
        images = [draw_text(image, f"{TIMESTAMP} CAM 0815", position) for image in images]
    assert compute_transfer_error(fr.match_images(*images, model="homography"), H) < 0.3


@pytest.mark.parametrize("case", ["identical", "noise", "occlusion", "plain wall"])
def test_match_images_accepts_static_camera_with_timestamp(case):
    first = second = ASTRONAUT
    if case == "plain wall":
        first = second = np.vstack([ASTRONAUT[100:150], np.full((250, 400), 128, np.uint8)])
    if case == "occlusion":
        second = np.hstack([ASTRONAUT[:, :160], COFFEE[:, 160:]])
    if case != "identical":
        first, second = add_noise(first, 4, 0), add_noise(0.7 * second, 4, 1)
    images = (draw_text(image, TIMESTAMP, (20, -40)) for image in (first, second))
    result = fr.match_images(*images, model="homography")
    assert compute_transfer_error(result, np.eye(3)) < 0.2
    assert np.count_nonzero(result.points1[result.fit.inliers, 1] < 250) > 30


def test_match_images_rejects_screenshots_of_different_photos():
    def make_screenshot(photo):
        screenshot = np.full((900, 500), 255, np.uint8)
        screenshot[150:500, 15:485] = Image.fromarray(photo).convert("L").resize((470, 350))
        for y, text in ((20, "9:41 Messages"), (70, "Shared album"), (780, "Like Comment Share")):
            screenshot = draw_text(screenshot, text, (20, y), 34)
        return screenshot

    assert not fr.match_images(make_screenshot(ASTRONAUT), make_screenshot(COFFEE))
    assert fr.match_images(make_screenshot(COFFEE), make_screenshot(COFFEE))


def test_match_images_rejects_rigid_model_of_enlarged_image():
    enlarged = Image.fromarray(CAMERA).resize(tuple(3 * side // 2 for side in CAMERA.shape[::-1]))
    assert not fr.match_images(CAMERA, enlarged, model="rigid")
    assert fr.match_images(CAMERA, enlarged, model="similarity")
