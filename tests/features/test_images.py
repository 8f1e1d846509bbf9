import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from fastransac._images import as_color, as_gray, as_image, as_mask, to_float

RGB = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)
GRAY = np.asarray(Image.fromarray(RGB).convert("L"))
OPAQUE = np.full_like(GRAY, 255)


def save_with_exif_rotation(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(path, exif=exif)


FILES = {
    "plain.png": lambda path: Image.fromarray(RGB).save(path),
    "16_bit.png": lambda path: Image.fromarray(GRAY * np.uint16(257)).save(path),
    "16_bit.pgm": lambda path: Image.fromarray(GRAY * np.uint16(257)).save(path),
    "16_bit.tif": lambda path: Image.fromarray(GRAY * np.uint16(257)).save(path),
    "palette.png": lambda path: Image.fromarray(GRAY).convert("P").save(path, transparency=b"\xff"),
    "alpha.png": lambda path: Image.fromarray(np.dstack([RGB, OPAQUE])).save(path),
    "gray_alpha.png": lambda path: Image.fromarray(GRAY).convert("LA").save(path),
    "cmyk.tif": lambda path: Image.fromarray(RGB).convert("CMYK").save(path),
    "rotated.png": save_with_exif_rotation,
    "rotated.tif": save_with_exif_rotation,
    "été 写真.PNG": lambda path: Image.fromarray(RGB).save(path),
}


@pytest.mark.parametrize("name", FILES)
def test_as_gray_is_identical_for_every_file_format(name, tmp_path):
    FILES[name](tmp_path / name)
    with Image.open(tmp_path / name) as opened:
        for image in (tmp_path / name, str(tmp_path / name), opened):
            assert np.array_equal(to_float(as_gray("image", image)), to_float(GRAY))


@pytest.mark.parametrize("orientation", range(10))
def test_as_gray_exif_orientation_matches_pillow(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GRAY).save(tmp_path / "rotated.png", exif=exif)
    with Image.open(tmp_path / "rotated.png") as opened:
        assert np.array_equal(as_gray("image", opened), ImageOps.exif_transpose(opened))


@pytest.mark.parametrize(
    "array",
    [
        RGB,
        np.dstack([RGB, OPAQUE]),
        np.dstack([RGB, 0 * OPAQUE]),
        GRAY[:, :, None],
        np.asfortranarray(GRAY),
        (GRAY * np.uint16(257)).astype(">u2"),
        GRAY / 255,
    ],
)
def test_as_gray_is_identical_for_every_array_layout(array):
    gray = as_gray("image", array)
    assert gray.flags.c_contiguous
    assert np.array_equal(to_float(gray), to_float(GRAY))


def test_color_conversions_preserve_rgb_and_replicate_gray():
    assert np.array_equal(as_image("image", Image.fromarray(RGB)), RGB)
    assert np.array_equal(as_color("image", GRAY), np.dstack([GRAY] * 3))
    assert np.abs(as_gray("image", RGB / 255) - GRAY / 255).max() < 0.51 / 255


@pytest.mark.parametrize(
    ("array", "error", "message"),
    [
        (GRAY.astype(np.int32), TypeError, "int32"),
        (GRAY.astype(float), ValueError, "0 to 1"),
        (np.full((4, 4), np.nan), ValueError, "finite"),
        (RGB.transpose(2, 0, 1), ValueError, "shape"),
        (None, TypeError, "path"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), ValueError, "175 megapixels"),
    ],
)
def test_as_gray_error_names_argument_and_cause(array, error, message):
    with pytest.raises(error, match=f"^query.*{message}"):
        as_gray("query", array)


@pytest.mark.parametrize(
    "name", ["truncated.jpg", "truncated.png", "truncated.tif", "truncated.webp"]
)
@pytest.mark.parametrize("fraction", [0, 0.02, 0.6])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_as_gray_error_names_truncated_file(name, fraction, tmp_path):
    path = tmp_path / name
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match=name):
        as_gray("image", path)


@pytest.mark.parametrize("side", [13_300, 60_000])
def test_as_gray_rejects_oversized_file_from_header(side, tmp_path):
    path = tmp_path / "huge.png"
    Image.fromarray(GRAY).save(path)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(ValueError, match=r"huge\.png.*175 megapixels"):
        as_gray("image", path)


def test_as_mask_is_true_where_nonzero():
    inside = GRAY > 128
    for mask in (inside, inside.astype(int), inside * 255.0, Image.fromarray(inside)):
        assert np.array_equal(as_mask("mask", mask, RGB.shape), inside)
    with pytest.raises(ValueError, match="mask must have the image's shape"):
        as_mask("mask", inside.T, RGB.shape)
