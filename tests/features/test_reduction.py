import numpy as np
import pytest
from PIL import Image

from fastransac._features.reduction import ResolutionLimit, read_reduced_image


@pytest.mark.parametrize("factor", [1, 2, 4, 16])
@pytest.mark.parametrize("shape", [(531, 768), (531, 768, 3), (16, 1024, 3)])
def test_read_reduced_image_of_bytes_equals_pillow(factor, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    limit = ResolutionLimit("sift", shape[1] // factor, 0)
    box = 0, 0, shape[1], shape[0] // factor * factor
    expected = Image.fromarray(pixels).convert("L").reduce(factor, box)
    assert np.array_equal(read_reduced_image(pixels, limit, False, threads=None).pixels, expected)


def test_read_reduced_image_drops_partial_boxes():
    pixels = np.full((35, 67, 3), 255, np.uint8)
    pixels[32:] = pixels[:, 64:] = 0
    reduced = read_reduced_image(pixels, ResolutionLimit("sift", 16, 0), False)
    assert reduced.size == (15, 8)
    assert (reduced.pixels == 255).all()
