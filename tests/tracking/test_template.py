import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from skimage import data

import fastransac as fr


@pytest.mark.parametrize("image", [data.gravel(), data.chelsea()], ids=["gray", "color"])
@pytest.mark.parametrize(("height", "width"), [(16, 16), (31, 130), (200, 280)])
def test_match_template_matches_opencv(image, height, width):
    template = image[40 : 40 + height, 70 : 70 + width]
    ncc, ssd = (fr.match_template(image, template, method) for method in ("ncc", "ssd"))
    expected = cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED)
    np.testing.assert_allclose(ncc, expected, atol=5e-3)
    expected = cv2.matchTemplate(image, template, cv2.TM_SQDIFF)
    np.testing.assert_allclose(ssd, expected, atol=1e-5 * expected.max())
    assert ncc.argmax() == ssd.argmin() == 40 * ncc.shape[1] + 70


@given(*[st.integers(1, 40)] * 4)
def test_match_template_ssd_matches_reference_for_any_size(height, width, rows, columns):
    random = np.random.default_rng(height)
    image = random.random((height + rows - 1, width + columns - 1))
    template = random.random((height, width))
    expected = ((sliding_window_view(image, template.shape) - template) ** 2).sum(axis=(2, 3))
    result = fr.match_template(image, template, "ssd")
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), 1 / 255])
def test_match_template_ncc_is_zero_on_constant_regions(scale):
    image = data.camera().copy()
    image[300:420, 250:480] = 201
    image = image * scale
    scores = fr.match_template(image, image[100:130, 200:230])
    assert not scores[300:391, 250:451].any()
    assert np.abs(scores).max() == pytest.approx(1, abs=1e-5)
    assert not fr.match_template(image, image[300:310, 300:310]).any()


def test_match_template_finds_low_contrast_pattern_in_bright_image():
    image = data.camera().copy()
    image[:60, :60] = 254 + np.random.default_rng(0).integers(0, 2, (60, 60))
    assert fr.match_template(image, image[20:30, 20:30])[20, 20] == pytest.approx(1, abs=1e-3)


def test_match_template_accepts_mixed_types_and_ignores_thread_count():
    image = data.astronaut()
    scores = fr.match_template(image, image[90:120, 200:240].mean(axis=2) / 255, threads=1)
    assert scores.argmax() == 90 * scores.shape[1] + 200
    one, two = (fr.match_template(image, image[:9, :9], threads=count) for count in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(
    ("shape", "method", "message"),
    [((9, 3), "ncc", "must fit inside"), ((0, 3), "ncc", "empty"), ((2, 2), "sad", "method")],
)
def test_match_template_error_names_invalid_argument(shape, method, message):
    with pytest.raises(ValueError, match=message):
        fr.match_template(np.zeros((8, 8)), np.zeros(shape), method)
