"""A corrupt image gives features, or a one-line error that names the file."""

import io
from functools import cache

import pytest
from hypothesis import given, settings
from PIL import Image

import fastransac as fr
from benches.catalogue.inputs import make_image

from .mutations import corrupt_bytes

FORMATS_AND_MODES = [
    *(("bmp", "RGB"), ("gif", "P"), ("jpeg", "CMYK"), ("jpeg", "RGB"), ("png", "I;16")),
    *(("png", "P"), ("ppm", "L"), ("tiff", "LAB"), ("tiff", "RGBA"), ("webp", "RGB")),
]


@cache
def encode_image(image_format, mode):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    gray = Image.fromarray(make_image(32 * 24))
    image = Image.merge(mode, [gray] * 3) if mode == "LAB" else gray.convert(mode)
    image.save(file, image_format, exif=exif)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize(("image_format", "mode"), FORMATS_AND_MODES)
def test_find_corners_reads_corrupt_image_or_names_the_file(image_format, mode, tmp_path):
    path, original = tmp_path / f"corrupt.{image_format}", encode_image(image_format, mode)

    @settings(max_examples=100)
    @given(corrupt_bytes(original, 250))
    def check(corrupt):
        path.write_bytes(corrupt)
        try:
            fr.find_corners(path)
        except (TypeError, ValueError) as error:
            message = str(error)
        else:
            return
        assert message.startswith(str(path))
        assert "\n" not in message
        assert corrupt != original

    check()
