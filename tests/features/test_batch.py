import numpy as np
import pytest
from PIL import Image

import fastransac as fr

from .test_extract import GRAY, are_identical

IMAGES = [GRAY[start : start + 100, :150] for start in range(0, 200, 17)]
OPTIONS = {"method": "orb", "max_features": 80, "mask": np.tri(100, 150)}


def yield_via_reused_buffer():
    buffer = np.empty_like(IMAGES[0])
    for image in IMAGES:
        buffer[:] = image
        yield buffer


@pytest.mark.parametrize("threads", [1, 2])
def test_extract_batch_equals_extract_per_image(threads, tmp_path):
    for index, image in enumerate(IMAGES):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    expected = [fr.extract(image, **OPTIONS) for image in IMAGES]
    for images in (IMAGES, np.stack(IMAGES), yield_via_reused_buffer(), tmp_path):
        result = fr.extract_batch(images, threads=threads, **OPTIONS)
        assert all(are_identical(a, b) for a, b in zip(result, expected, strict=True))


@pytest.mark.parametrize("threads", [1, 2])
def test_extract_batch_error_names_first_invalid_image(threads, tmp_path):
    (tmp_path / "bad.jpg").write_text("text")
    with pytest.raises(ValueError, match=r"images\[1\].*bad\.jpg"):
        fr.extract_batch([GRAY, tmp_path / "bad.jpg", GRAY], threads=threads)
    with pytest.raises(TypeError, match=r"images\[2\].*int64"):
        fr.extract_batch([GRAY, GRAY, GRAY.astype(np.int64)], threads=threads)


def test_extract_batch_rejects_single_color_image():
    with pytest.raises(ValueError, match="one image"):
        fr.extract_batch(np.dstack([GRAY] * 3))


def test_extract_batch_with_progress_prints_count(capsys):
    assert fr.extract_batch([]) == []
    fr.extract_batch(IMAGES[:3], "orb", progress=True)
    assert "3/3" in capsys.readouterr().err
