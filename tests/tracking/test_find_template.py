import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import fastransac as fr

IMAGE = data.astronaut()
TEMPLATE = IMAGE[80:150, 180:270]
BOX = np.array([180, 80, 270, 150])


def test_find_template_recovers_subpixel_translation():
    image = ndimage.shift(IMAGE[:, :, 1] / 255, (0.3, -0.4))
    (match,) = fr.find_template(image, TEMPLATE[:, :, 1], scales=1)
    np.testing.assert_allclose(match.box, BOX + np.tile([-0.4, 0.3], 2), atol=0.05)
    assert match.scale == 1


@pytest.mark.parametrize("scale", [0.4, 0.77, 1, 1.31, 2.6])
def test_find_template_recovers_unknown_scale(scale):
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    image = cv2.resize(IMAGE[:300, :400], None, fx=scale, fy=scale, interpolation=interpolation)
    (match,) = fr.find_template(image, TEMPLATE)
    np.testing.assert_allclose(match.box, BOX * scale, atol=0.3)
    assert match.scale == pytest.approx(scale, rel=0.005)
    assert match.score > 0.97


def test_find_template_returns_each_copy_best_first_for_any_thread_count():
    image, random = data.coffee() / 255, np.random.default_rng(0)
    corners = [(0, 0), (90, 0), (510, 330), (200, 170)]
    for index, (left, top) in enumerate(corners):
        copy = random.normal(TEMPLATE / 255, 0.02 * index).clip(0, 1)
        image[top : top + 70, left : left + 90] = copy
    matches = fr.find_template(image, TEMPLATE, threads=2)
    np.testing.assert_allclose([match.box[:2] for match in matches], corners, atol=0.3)
    assert fr.find_template(image, TEMPLATE, max_matches=2, threads=1) == matches[:2]


def test_find_template_ignores_pixels_outside_mask():
    mask = np.hypot(*np.mgrid[-35:35, -45:45]) < 30
    (match,) = fr.find_template(IMAGE, TEMPLATE * mask[:, :, None], mask, (0.8, 1.3))
    np.testing.assert_allclose(match.box, BOX, atol=0.1)


def test_find_template_returns_nothing_if_template_is_absent():
    for image in (data.coffee(), data.camera(), np.zeros((99, 99)), np.eye(3), np.zeros((0, 5))):
        assert fr.find_template(image, TEMPLATE) == []
    assert fr.find_template(IMAGE, TEMPLATE, scales=[2, 3]) == []
    for template in (np.zeros((20, 20)), np.ones((1, 1))):
        assert fr.find_template(IMAGE, template) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("scales", []), ("scales", [0, 1]), ("scales", np.inf), ("min_score", 2), ("max_matches", 0)],
)
def test_find_template_error_names_invalid_option(name, value):
    with pytest.raises(ValueError, match=name):
        fr.find_template(IMAGE, TEMPLATE, **{name: value})
