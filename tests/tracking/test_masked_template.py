import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from skimage import data

import fastransac as fr

DISK = np.hypot(*np.mgrid[-20:20, -24:24]) < 19


@pytest.mark.parametrize("shape", [(50, 70, 1), (41, 33, 3)])
@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255])
def test_match_template_with_mask_matches_scalar_reference(shape, scale):
    random = np.random.default_rng(0)
    image = random.integers(256, size=shape, dtype=np.uint8) * scale
    template, mask = image[5:14, 7:20], random.random((9, 13)) < 0.6
    windows = sliding_window_view(image, mask.shape, (0, 1))[..., mask].astype(float)
    values = template[mask].T.astype(float)
    expected = ((windows - values) ** 2).sum(axis=(2, 3))
    ssd = fr.match_template(image, template, "ssd", mask=mask)
    np.testing.assert_allclose(ssd, expected, atol=1e-5 * expected.max())
    windows -= windows.mean(axis=3, keepdims=True)
    values -= values.mean(axis=1, keepdims=True)
    norms = np.sqrt((windows**2).sum(axis=(2, 3)) * (values**2).sum())
    expected = (windows * values).sum(axis=(2, 3)) / norms
    np.testing.assert_allclose(fr.match_template(image, template, mask=mask), expected, atol=1e-4)


@pytest.mark.parametrize("level", [0, 120, 255])
def test_match_template_with_mask_is_zero_on_constant_regions(level):
    image = data.camera().copy()
    image[300:420, 250:480] = level
    one, two = (
        fr.match_template(image, image[100:140, 200:248], mask=DISK, threads=n) for n in (1, 2)
    )
    assert not one[300:381, 250:433].any()
    np.testing.assert_array_equal(one, two)


def test_match_template_mask_defaults_to_alpha(tmp_path):
    image = data.astronaut()
    rgba = np.dstack([image[90:130, 200:248] * DISK[:, :, None], DISK * np.uint8(255)])
    Image.fromarray(rgba).save(tmp_path / "template.png")
    expected = fr.match_template(image, image[90:130, 200:248], mask=DISK)
    for template in (rgba, tmp_path / "template.png"):
        np.testing.assert_array_equal(fr.match_template(image, template), expected)


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (20, 90, 250)])
@pytest.mark.parametrize(("opacity", "noise"), [(1, 0), (0.7, 0), (1, 2)])
def test_template_of_one_color_is_found_by_its_silhouette(color, opacity, noise):
    alpha = np.zeros((48, 64), np.uint8)
    cv2.putText(alpha, "R4", (6, 36), cv2.FONT_HERSHEY_DUPLEX, 1.2, 255 * opacity, 2, cv2.LINE_AA)
    colors = np.random.default_rng(0).normal(color, noise, (48, 64, 3)).clip(0, 255)
    template = np.dstack([colors.astype(np.uint8), alpha])
    image = data.chelsea() / 255
    assert fr.find_template(image, template) == []
    region = image[200:248, 310:374]
    region += alpha[:, :, None] / 255 * (colors / 255 - region)
    scores = fr.match_template(image, template)
    assert divmod(scores.argmax(), scores.shape[1]) == (200, 310)
    (match,) = fr.find_template(image, template)
    np.testing.assert_allclose(match.box, (310, 200, 374, 248), atol=0.7)


@pytest.mark.parametrize("mask", [np.ones((3, 4)), np.zeros((4, 4)), np.full((4, 4), np.nan)])
@pytest.mark.parametrize("function", [fr.match_template, fr.find_template])
def test_template_error_names_invalid_mask(function, mask):
    with pytest.raises(ValueError, match="mask"):
        function(np.zeros((8, 8)), np.eye(4), mask=mask)
