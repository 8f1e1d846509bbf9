import cv2
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin
from scipy.spatial import KDTree

import fastransac as fr
from fastransac._features.extraction import METHODS
from fastransac._features.reduction import ResolutionLimit
from fastransac.cli import image_index, main

from .test_extract import GRAY, RGB, are_identical

FULL_SIZE = 10_000


def make_texture(seed, size=(2600, 1700)):
    """Noise with structure at every scale."""
    rng = np.random.default_rng(seed)
    texture = np.zeros((2, 3), np.float32)
    for divisor in (64, 32, 16, 8, 4, 2):
        shape = size[1] // divisor, size[0] // divisor
        texture = cv2.resize(texture, shape[::-1], interpolation=cv2.INTER_CUBIC)
        texture += rng.standard_normal(shape, np.float32)
    texture = cv2.resize(texture, size, interpolation=cv2.INTER_CUBIC)
    return (128 + 20 * texture).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def large_image():
    return make_texture(0)


def render_blobs(width, height):
    """An image of Gaussian blobs, and their centers."""
    grid = np.mgrid[70 : width - 60 : 100, 70 : height - 60 : 100].reshape(2, -1).T
    centers = grid + np.random.default_rng(0).uniform(-8, 8, grid.shape)
    x, y = (
        np.exp(-0.5 * ((np.arange(side) - positions[:, None]) / 10) ** 2)
        for side, positions in zip((width, height), centers.T, strict=True)
    )
    return np.rint(20 + 200 * y.T @ x).astype(np.uint8), centers


@pytest.mark.parametrize("max_side", [500, 300, 180, 150])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_extract_locates_blobs_in_reduced_jpeg_with_orientation(tmp_path, orientation, max_side):
    image, centers = render_blobs(603, 405)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = {
        1: image, 2: image[:, ::-1], 3: image[::-1, ::-1], 4: image[::-1],
        5: image.T, 6: np.rot90(image), 7: image[::-1, ::-1].T, 8: np.rot90(image, -1),
    }[orientation]  # fmt: skip
    Image.fromarray(stored).convert("RGB").save(tmp_path / "image.jpg", quality=98, exif=exif)
    for source in (tmp_path / "image.jpg", image):
        features = fr.extract(source, max_side=max_side)
        assert features.image_size == (603, 405)
        distances, indices = KDTree(features.points).query(centers)
        assert distances.mean() < 0.15
        # A blob of σ = 10 is detected at about 0.9 σ, and has a radius of 7 times that.
        radii = np.sqrt(np.linalg.det(features.frames[indices]))
        assert radii.max() == pytest.approx(63, rel=0.05)


def test_extract_of_large_jpeg_decodes_half_size_and_agrees_with_array(
    tmp_path, large_image, monkeypatch
):
    path, decoded_sizes = tmp_path / "image.jpg", set()
    Image.fromarray(large_image).save(path, quality=95)
    from_array = fr.extract(np.asarray(Image.open(path)))
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile, "load_end", lambda image: decoded_sizes.add(image.size)
    )
    distances, _ = KDTree(fr.extract(path).points).query(from_array.points)
    assert decoded_sizes == {(1300, 850)}
    assert np.mean(distances < 0.5) > 0.85


def test_extract_of_large_image_repeats_under_fine_noise_with_subpixel_precision(large_image):
    affine = cv2.getRotationMatrix2D((1300, 850), 20, 1)
    rotated = cv2.warpAffine(large_image, affine, (2600, 1700), flags=cv2.INTER_CUBIC)
    # Texture that differs between the views, like that of grass.
    noise = np.random.default_rng(1).normal(0, 45, (2, 566, 866)).astype(np.float32)
    views = [
        (image + cv2.resize(grain, (2600, 1700))).clip(0, 255).astype(np.uint8)
        for image, grain in zip((large_image, rotated), noise, strict=True)
    ]
    fits = []
    for max_side in (None, FULL_SIZE):
        a, b = fr.extract_batch(views, max_side=max_side)
        fits.append(fr.fit_affine(a.points, b.points, matches=fr.match(a, b), threshold=3))
    assert fits[0].inliers.sum() > 1.25 * fits[1].inliers.sum()
    # The corners of a rectangle that both views show.
    corners = np.array([[400, 400], [2200, 400], [400, 1300], [2200, 1300]])
    expected = corners @ affine[:, :2].T + affine[:, 2]
    assert np.abs(fits[0].transform(corners) - expected).max() < 0.5


@pytest.mark.parametrize(
    ("size", "max_features", "expected"),
    [
        ((2048, 2048), 4000, 1),
        ((10_000, 400), 4000, 1),
        ((4000, 2250), 4000, 2),
        ((6000, 4000), 4000, 4),
        ((6000, 4000), 12_000, 2),
        ((4000, 2250), 50_000, 1),
    ],
)
def test_compute_step_depends_on_pixel_count_and_quota(size, max_features, expected):
    assert ResolutionLimit("sift", None, max_features).compute_step(size) == expected


def test_extract_with_small_mask_keeps_full_resolution(large_image):
    mask = np.zeros(large_image.shape, bool)
    mask[100:400, 100:400] = True
    a, b = (fr.extract(large_image, "orb", mask=mask, max_side=n) for n in (None, FULL_SIZE))
    assert are_identical(a, b)


@pytest.mark.parametrize("method", METHODS)
def test_extract_with_max_side_keeps_points_in_mask(method):
    mask = np.indices(GRAY.shape).sum(axis=0) // 7 % 2 == 0
    features = fr.extract(RGB / 255, method, descriptor="color_moments", max_side=170, mask=mask)
    columns, rows = np.rint(features.points).astype(int).T
    assert len(features) > 5
    assert mask[rows, columns].all()


def test_extract_with_max_side_of_longer_side_equals_default():
    assert are_identical(fr.extract(GRAY), fr.extract(GRAY, max_side=max(GRAY.shape)))


@pytest.mark.parametrize("shape", [(1, 500), (500, 3), (0, 500)])
def test_extract_with_max_side_returns_no_features_of_thin_image(shape):
    assert len(fr.extract(np.random.default_rng(0).random(shape), max_side=16)) == 0


@pytest.mark.parametrize("max_side", [0, 15, 100.5, "100"])
def test_extract_names_invalid_max_side(max_side):
    with pytest.raises((TypeError, ValueError), match="max_side"):
        fr.extract(GRAY, max_side=max_side)


@pytest.mark.parametrize("method", ["sift", "orb", "harris"])
def test_index_of_full_size_features_answers_default_query(large_image, method):
    images = {"same": large_image, "other": make_texture(1)}
    features = {
        name: fr.extract(image, method, max_features=2000, max_side=FULL_SIZE)
        for name, image in images.items()
    }
    index = fr.Index(fr.Vocabulary.train(list(features.values())))
    index.add_batch(features)
    hit = index.search(fr.extract(np.rot90(large_image), method, max_features=2000), verify=2)[0]
    assert hit.name == "same"
    assert hit.fit.inliers.sum() > 50


def test_index_command_records_max_side_and_reads_its_absence_as_full_size(tmp_path):
    Image.fromarray(GRAY).save(tmp_path / "image.png")
    assert main(["index", str(tmp_path), "--max-side", "200"]) == 0
    index = fr.Index.open(image_index.resolve_index_path(tmp_path))
    assert image_index.get_extraction_settings(index)["max_side"] == 200
    del index.metadata["extract"]["max_side"]
    assert image_index.get_extraction_settings(index)["max_side"] > FULL_SIZE
