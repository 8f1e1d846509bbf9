"""Images and masks whose shape is in an alpha channel or a palette."""

import numpy as np
import pytest
from PIL import Image

import fastransac as fr
from fastransac._images import as_gray, as_image, as_mask, to_float
from fastransac.appearance._normalize import extract_normalized_patch

from .test_extract import GRAY, are_identical

IMAGE = GRAY[:120, :160]
SHAPE = np.zeros(IMAGE.shape, bool)
SHAPE[20:100, :70] = SHAPE[50:80, 70:130] = True
ALPHA = SHAPE * np.uint8(255)


def make_rgba(color, alpha=ALPHA):
    return np.dstack([np.broadcast_to(np.uint8(color), (*alpha.shape, 3)), alpha])


def make_palette_image(indices, palette, **info):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    image.info |= info
    return image


def make_color_key_image(dtype):
    image = Image.fromarray(np.where(SHAPE, 0, 200).astype(dtype))
    image.info["transparency"] = 200
    return image


MASKS = {
    "white": Image.fromarray(make_rgba(255)),
    "black": Image.fromarray(make_rgba(0)),
    "gray with alpha": Image.fromarray(make_rgba(255)[:, :, 2:]),
    "opaque": Image.fromarray(ALPHA).convert("RGBA"),
    "color key": make_color_key_image("u1"),
    "16-bit color key": make_color_key_image("u2"),
    "labels": make_palette_image(SHAPE, [68, 1, 84, 253, 231, 36]),
    "labels on white": make_palette_image(SHAPE, [255, 255, 255, 200, 0, 0]),
    "labels of equal luma": make_palette_image(SHAPE, [255, 0, 0, 0, 130, 0]),
    "quantized": make_palette_image(~SHAPE, [255, 255, 255, 0, 0, 0]),
    "transparent index": make_palette_image(~SHAPE, [0, 0, 0, 9, 9, 9], transparency=1),
}


@pytest.mark.parametrize("name", MASKS)
def test_as_mask_and_trace_outline_find_shape_in_alpha_or_palette(name, tmp_path):
    MASKS[name].save(tmp_path / "mask.png")
    arrays = [np.asarray(MASKS[name])] if MASKS[name].mode in ("RGBA", "LA") else []
    for mask in (MASKS[name], tmp_path / "mask.png", *arrays, *(array / 255 for array in arrays)):
        assert np.array_equal(as_mask("mask", mask), SHAPE)
        np.testing.assert_allclose(fr.shapes.trace_outline(mask), fr.shapes.trace_outline(SHAPE))


def test_as_mask_handles_uniform_masks():
    assert not as_mask("mask", make_rgba(255, 0 * ALPHA)).any()
    assert not as_mask("mask", make_palette_image(0 * ALPHA, [68, 1, 84])).any()
    assert as_mask("mask", make_palette_image(0 * ALPHA, [255, 255, 255])).all()


MASKED_CALLS = {
    "extract": lambda mask: fr.extract(IMAGE, mask=mask).points,
    "extract_batch": lambda mask: fr.extract_batch([IMAGE], mask=mask)[0].points,
    "find_corners": lambda mask: fr.find_corners(IMAGE, mask=mask)[0],
    "Tracker.update": lambda mask: fr.Tracker().update(IMAGE, mask=mask).points,
}


@pytest.mark.parametrize("name", ["white", "labels"])
@pytest.mark.parametrize("call", MASKED_CALLS)
def test_detection_with_alpha_or_palette_mask_equals_boolean_mask(call, name):
    expected = MASKED_CALLS[call](SHAPE)
    assert 0 < len(expected) < len(MASKED_CALLS[call](None))
    assert np.array_equal(MASKED_CALLS[call](MASKS[name]), expected)


def test_as_image_equals_pillow_composite_over_white(tmp_path):
    rgba = np.random.default_rng(0).integers(256, size=(30, 40, 4), dtype=np.uint8)
    Image.fromarray(rgba).save(tmp_path / "image.png")
    expected = Image.alpha_composite(Image.new("RGBA", (40, 30), "white"), Image.fromarray(rgba))
    expected = np.asarray(expected)[:, :, :3] / 255
    for image in (rgba, rgba / 255, rgba * np.uint16(257), tmp_path / "image.png"):
        np.testing.assert_allclose(to_float(as_image("image", image)), expected, atol=1 / 255)
    premultiplied = Image.fromarray(rgba).convert("RGBa")
    np.testing.assert_allclose(to_float(as_image("image", premultiplied)), expected, atol=2 / 255)


@pytest.mark.parametrize(("color", "background"), [(0, 255), (128, 255), (255, 0)])
def test_as_gray_shows_uniformly_colored_shape(color, background):
    rgba = make_rgba(color)
    for image in (rgba, rgba[:, :, 2:], Image.fromarray(rgba), make_rgba(color, SHAPE.view("u1"))):
        assert np.array_equal(as_gray("image", image), np.where(SHAPE, color, background))


def test_extract_ignores_color_of_transparent_pixels(tmp_path):
    rgba = make_rgba(IMAGE[:, :, None])
    Image.fromarray(rgba).save(tmp_path / "image.png")
    expected = fr.extract(np.where(SHAPE, IMAGE, np.uint8(255)))
    images = [rgba, Image.fromarray(rgba), tmp_path / "image.png"]
    for features in (*map(fr.extract, images), *fr.extract_batch(images)):
        assert are_identical(features, expected)


@pytest.mark.parametrize("convert", [as_image, as_mask])
def test_conversion_rejects_nan_in_alpha(convert):
    with pytest.raises(ValueError, match="query must have a finite alpha"):
        convert("query", np.dstack([np.ones((4, 4)), np.full((4, 4), np.nan)]))


def test_extract_normalized_patch_is_equal_for_black_and_white_shapes_in_alpha():
    black, white = (extract_normalized_patch("image", make_rgba(c), None, 16) for c in (0, 255))
    assert np.array_equal(black, white)
    assert np.linalg.norm(black) == pytest.approx(1)
