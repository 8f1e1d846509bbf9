"""Files whose samples Pillow alone would misread."""

import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

import fastransac as fr
from fastransac._images import as_gray, as_image, as_mask

from .test_extract import GRAY, are_identical

RGB = np.dstack([GRAY[:90, :120], GRAY[20:110, :120], GRAY[:90, 30:150]])
RGB_12_BIT = RGB * np.uint16(16) + np.random.default_rng(0).integers(16, size=RGB.shape, dtype="u2")


def write_png(path, array):
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(array)))


def write_tiff(path, array, **options):
    tifffile.imwrite(path, array, **{"photometric": "rgb", **options})


def write_heif(path, array, **options):
    pillow_heif.from_pillow(Image.fromarray(array)).save(path, quality=-1, chroma=444, **options)


WRITERS_16_BIT = {
    "rgb.png": write_png,
    "rgba.png": lambda path, rgb: write_png(path, np.insert(rgb, 3, 65535, axis=2)),
    "rgb.tif": write_tiff,
    "big_endian.tif": lambda path, rgb: write_tiff(path, rgb, byteorder=">"),
    "lzw.tif": lambda path, rgb: write_tiff(path, rgb, compression="lzw", predictor=True),
    "tiled.tif": lambda path, rgb: write_tiff(path, rgb, tile=(32, 32)),
    "planar.tif": lambda path, rgb: write_tiff(path, rgb.transpose(2, 0, 1), planarconfig=2),
    "extra_band.tif": lambda path, rgb: write_tiff(path, rgb[:, :, [0, 1, 2, 0]], extrasamples=[0]),
    "rgb.jp2": lambda path, rgb: path.write_bytes(imagecodecs.jpeg2k_encode(rgb, level=0)),
    "rgb.ppm": lambda path, rgb: path.write_bytes(
        b"P6 120 90 65535\n" + rgb.astype(">u2").tobytes()
    ),
}


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("name", WRITERS_16_BIT)
def test_extract_from_16_bit_color_file_equals_extract_from_array(name, bits, tmp_path):
    array, path = RGB_12_BIT >> (12 - bits), tmp_path / name
    WRITERS_16_BIT[name](path, array)
    expected = fr.extract(array)
    assert len(expected) > 20
    with Image.open(path) as opened:
        for image in (path, opened, opened):
            assert np.array_equal(as_image("image", image), as_image("image", array))
            assert are_identical(fr.extract(image), expected)
        assert all(are_identical(result, expected) for result in fr.extract_batch([path, opened]))


@pytest.mark.parametrize("codec_format", ["jp2", "j2k"])
def test_as_image_scales_jpeg_2000_by_its_bit_depth(codec_format, tmp_path):
    data = imagecodecs.jpeg2k_encode(RGB_12_BIT, 0, bitspersample=12, codecformat=codec_format)
    (tmp_path / "image").write_bytes(data)
    np.testing.assert_allclose(as_image("image", tmp_path / "image"), RGB_12_BIT / 4095, atol=1e-6)


def test_as_image_converts_16_bit_cmyk_tiff_as_pillow_does_at_full_depth(tmp_path):
    cmyk = np.dstack([RGB_12_BIT, RGB_12_BIT[::-1, :, 0]]) * np.uint16(16)
    cmyk[:45, :, 3] = 0
    write_tiff(tmp_path / "image.tif", cmyk, photometric="separated")
    pixels = as_image("image", tmp_path / "image.tif")
    np.testing.assert_allclose(pixels[:45], 1 - cmyk[:45, :, :3] / 65535, atol=1e-6)
    with Image.open(tmp_path / "image.tif") as image:
        np.testing.assert_allclose(255 * pixels, image.convert("RGB"), atol=2.5)


def test_as_image_reads_16_bit_gray_with_alpha_png(tmp_path):
    array = np.dstack([RGB_12_BIT[:, :, 0], np.tri(90, 120, dtype="u2") * 65535])
    write_png(tmp_path / "image.png", array)
    assert np.array_equal(as_image("image", tmp_path / "image.png"), as_image("image", array))


def test_as_mask_keeps_low_byte_of_16_bit_color_file(tmp_path):
    write_png(tmp_path / "mask.png", np.dstack([np.tri(9, dtype="u2")] * 3))
    assert np.array_equal(as_mask("mask", tmp_path / "mask.png"), np.tri(9))


def test_as_image_reads_current_page_of_16_bit_tiff(tmp_path):
    write_tiff(tmp_path / "pages.tif", np.stack([RGB_12_BIT // 2, RGB_12_BIT]))
    with Image.open(tmp_path / "pages.tif") as opened:
        opened.seek(1)
        assert np.array_equal(as_image("image", opened), as_image("image", RGB_12_BIT))


def test_as_image_composites_premultiplied_16_bit_tiff(tmp_path):
    straight = np.dstack([RGB_12_BIT * 8, np.linspace(0, 65535, 120)[None].repeat(90, 0)])
    premultiplied = np.dstack([straight[:, :, :3] * straight[:, :, 3:] / 65535, straight[:, :, 3]])
    write_tiff(tmp_path / "image.tif", np.rint(premultiplied).astype("u2"), extrasamples=[1])
    expected = (premultiplied[:, :, :3] + 65535 - premultiplied[:, :, 3:]) / 65535
    np.testing.assert_allclose(as_image("image", tmp_path / "image.tif"), expected, atol=1e-4)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_as_image_orients_16_bit_color_as_pillow_orients_8_bit(orientation, tmp_path):
    write_tiff(tmp_path / "a.tif", RGB * np.uint16(257), extratags=[(274, "H", 1, orientation)])
    reference = Image.fromarray(RGB)
    reference.getexif()[274] = orientation
    expected = ImageOps.exif_transpose(reference)
    assert np.array_equal(np.rint(as_image("image", tmp_path / "a.tif") * 255), expected)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("dtype", "white"), [("u1", 255), ("<u2", 65535), (">u2", 65535), ("f4", 1)]
)
def test_as_gray_inverts_min_is_white_tiff(dtype, white, compression, tmp_path):
    stored = (white - GRAY * (white / 255)).astype(dtype)
    write_tiff(tmp_path / "a.tif", stored, photometric="miniswhite", compression=compression)
    with Image.open(tmp_path / "a.tif") as opened:
        for image in (tmp_path / "a.tif", opened, opened):
            gray = as_gray("image", image)
            np.testing.assert_allclose(gray if dtype == "u1" else gray * 255, GRAY, atol=1e-3)


def test_as_gray_rejects_int8_tiff_and_names_dtype(tmp_path):
    write_tiff(tmp_path / "signed.tif", (GRAY - 128).view("i1"), photometric="minisblack")
    with Image.open(tmp_path / "signed.tif") as opened:
        for image in (tmp_path / "signed.tif", opened):
            with pytest.raises(TypeError, match="not int8"):
                as_gray("image", image)


@pytest.mark.parametrize(
    ("name", "has_dng_tag"), [("a.dng", True), ("a.tif", True), ("a.NEF", False)]
)
def test_as_gray_rejects_preview_of_raw_file(name, has_dng_tag, tmp_path):
    with tifffile.TiffWriter(tmp_path / name) as writer:
        tags = [(50706, "B", 4, (1, 4, 0, 0))] * has_dng_tag
        writer.write(RGB[::4, ::4], subfiletype=1, subifds=1, extratags=tags)
        writer.write(RGB_12_BIT[:, :, 0])
    with Image.open(tmp_path / name) as opened:
        for image in (tmp_path / name, opened):
            with pytest.raises(ValueError, match=f"{name}: a camera raw file"):
                as_gray("image", image)


@pytest.fixture
def no_heif_plugin(monkeypatch):
    """Unregisters the plugin, which imageio registers when scikit-image loads a sample."""
    Image.init()
    monkeypatch.setattr(Image, "ID", [name for name in Image.ID if name != "HEIF"])
    monkeypatch.delitem(Image.EXTENSION, ".heic", raising=False)


@pytest.mark.usefixtures("no_heif_plugin")
@pytest.mark.parametrize("name", ["image.heic", "renamed.jpg"])
def test_as_image_reads_heif_upright(name, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    write_heif(tmp_path / name, np.rot90(RGB), exif=exif.tobytes())
    np.testing.assert_allclose(as_image("image", tmp_path / name).astype(int), RGB, atol=3)
    assert "HEIF" not in Image.ID


@pytest.mark.usefixtures("no_heif_plugin")
@pytest.mark.parametrize(
    ("name", "write", "array", "module", "requirement"),
    [
        ("a.png", write_png, RGB_12_BIT, "imagecodecs", "imagecodecs"),
        ("a.tif", write_tiff, RGB_12_BIT, "imagecodecs", "imagecodecs"),
        ("a.ppm", WRITERS_16_BIT["rgb.ppm"], RGB_12_BIT, "netpbmfile", "netpbmfile"),
        ("a.heic", write_heif, RGB, "pillow_heif", "pillow-heif"),
    ],
)
def test_as_gray_error_names_file_if_decoder_is_missing_or_file_is_truncated(
    name, write, array, module, requirement, tmp_path, monkeypatch
):
    path = tmp_path / name
    write(path, array)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, None)
        with pytest.raises(ImportError, match=f"{name}: .*pip install {requirement}$"):
            as_gray("image", path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{name}: .*corrupt"):
        as_gray("image", path)
