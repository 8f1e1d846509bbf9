import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree

import fastransac as fr
from fastransac._features.extraction import DESCRIPTORS, METHODS

RGB = np.ascontiguousarray(skimage.data.astronaut()[:321, 60:460])
GRAY = np.asarray(Image.fromarray(RGB).convert("L"))
for_each_method = pytest.mark.parametrize("method", METHODS)


def are_identical(a, b):
    fields = ("points", "descriptors", "frames", "responses")
    return all(np.array_equal(getattr(a, field), getattr(b, field)) for field in fields)


def warp_affine(image, degrees, stretch):
    linear = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] @ np.diag(stretch)
    size = np.array(image.shape[1::-1])
    affine = np.c_[linear, (size - linear @ size) / 2]
    return cv2.warpAffine(image, affine, size), affine


def find_correct_matches(a, b, affine):
    rows, columns = fr.match(a, b).pairs.T
    errors = np.linalg.norm(
        a.points[rows] @ affine[:, :2].T + affine[:, 2] - b.points[columns], axis=1
    )
    return a[rows[errors < 2]], b[columns[errors < 2]], np.mean(errors < 2)


@for_each_method
@pytest.mark.parametrize("descriptor", DESCRIPTORS)
def test_extract_matches_rotated_view_with_covariant_frames(method, descriptor):
    view, affine = warp_affine(RGB, 50, [0.95, 0.9])
    a, b = (
        fr.extract(image, method, descriptor=descriptor, max_features=600) for image in (RGB, view)
    )
    a, b, precision = find_correct_matches(a, b, affine)
    assert len(a) > 40
    assert precision > 0.55
    residuals = np.linalg.inv(b.frames) @ affine[:, :2] @ a.frames - np.eye(2)
    assert np.median(np.abs(residuals).max(axis=(1, 2))) < 0.2


@pytest.mark.parametrize("method", ["sift", "orb", "hessian_affine"])
def test_extract_matches_view_at_half_scale(method):
    view, affine = warp_affine(cv2.GaussianBlur(GRAY, None, 0.8), 20, [0.5, 0.5])
    a, _, precision = find_correct_matches(
        *(fr.extract(image, method, max_features=800) for image in (GRAY, view)), affine
    )
    assert len(a) > 100
    assert precision > 0.7


@pytest.mark.parametrize("method", ["hessian_affine", "mser", "edge_regions", "intensity_regions"])
def test_extract_affine_methods_match_view_tilted_by_60_degrees(method):
    view, affine = warp_affine(GRAY, 20, [0.5, 1])
    a, _, precision = find_correct_matches(
        *(fr.extract(image, method, max_features=1000) for image in (GRAY, view)), affine
    )
    assert len(a) > 40
    assert precision > 0.4


@for_each_method
@pytest.mark.parametrize("image", [GRAY, GRAY[1:, 1:]], ids=["odd rows", "odd columns"])
def test_extract_points_are_unbiased_under_180_degree_rotation(method, image):
    a, b = (fr.extract(view, method, max_features=300) for view in (image, image[::-1, ::-1]))
    unrotated = np.array(image.shape[::-1]) - 1 - b.points
    distances, _ = KDTree(unrotated).query(a.points)
    assert np.mean(distances < 0.02) > 0.85


@pytest.mark.parametrize("method", ["sift", "orb", "harris", "hessian_affine"])
def test_extract_points_recover_subpixel_translation(method):
    large = cv2.GaussianBlur(cv2.resize(GRAY / 255, None, fx=3, fy=3), None, 1.5)
    a, b = (fr.extract(large[::3, start::3], method, max_features=300) for start in (0, 1))
    distances, nearest = KDTree(b.points).query(a.points)
    shifts = (a.points - b.points[nearest])[distances < 1]
    assert np.median(np.linalg.norm(shifts - [1 / 3, 0], axis=1)) < 0.1


@for_each_method
def test_extract_is_well_formed_and_deterministic_across_threads(method):
    result = fr.extract(GRAY, method, max_features=150, threads=1)
    assert len(result) == 150
    assert result.image_size == (400, 321)
    assert ((result.points >= 0) & (result.points < np.array(result.image_size) - 0.5)).all()
    assert (np.linalg.det(result.frames) > 0).all()
    assert (np.diff(result.responses) <= 0).all()
    assert are_identical(result, pickle.loads(pickle.dumps(result)))
    # Pooled buffers now contain another image's values, which must not affect the result.
    fr.extract(np.random.default_rng(0).random((321, 440)), method)
    with ThreadPoolExecutor(3) as pool:
        repeats = pool.map(
            lambda threads: fr.extract(GRAY, method, max_features=150, threads=threads),
            (1, 2, None),
        )
    assert all(are_identical(result, other) for other in repeats)


def test_extract_sift_descriptors_are_nonnegative_with_unit_norm():
    descriptors = fr.extract(GRAY, max_features=100).descriptors
    assert (descriptors.dtype, descriptors.shape) == (np.float32, (100, 128))
    assert descriptors.min() >= 0
    assert np.allclose((descriptors**2).sum(axis=1), 1, atol=1e-5)


@for_each_method
def test_extract_applies_mask_before_max_features(method):
    mask = np.zeros(GRAY.shape, bool)
    mask[150:, :200] = True
    result = fr.extract(GRAY, method, max_features=30, mask=mask)
    assert len(result) == 30
    assert mask[tuple(result.points.round().astype(int).T[::-1])].all()
    assert len(fr.extract(GRAY, method, mask=np.zeros_like(mask))) == 0


@pytest.mark.parametrize("method", ["sift", "orb", "harris", "hessian_affine"])
def test_extract_reaches_max_features_on_dim_and_blurred_images(method):
    for image in (GRAY // 16, GRAY.astype(np.uint16), cv2.GaussianBlur(GRAY, None, 3)):
        assert len(fr.extract(image, method, max_features=500)) == 500


@pytest.mark.parametrize("method", ["sift", "orb", "harris"])
def test_extract_keeps_features_in_low_contrast_half(method):
    image = cv2.GaussianBlur(np.random.default_rng(0).random((400, 400)), None, 1.5)
    image[:, 200:] = 0.5 + 0.05 * (image[:, 200:] - 0.5)
    points = fr.extract(image, method, max_features=512).points
    assert (points[:, 0] > 220).sum() >= 45


@for_each_method
@pytest.mark.parametrize("descriptor", DESCRIPTORS)
def test_extract_is_empty_for_constant_and_tiny_images(method, descriptor):
    reference = fr.extract(RGB[:60, :60], method, descriptor=descriptor).descriptors
    for image in (np.full((50, 50, 3), 0.3), GRAY[:1, :1], GRAY[:1], GRAY[:0], RGB[:, :0]):
        result = fr.extract(image, method, descriptor=descriptor)
        assert result.descriptors.shape == (0, reference.shape[1])
        assert result.descriptors.dtype == reference.dtype
        assert result.frames.shape == (0, 2, 2)


@for_each_method
@given(
    st.tuples(st.integers(2, 70), st.integers(2, 140)),
    st.sampled_from([1, 3, 16]),
    st.sampled_from(list(DESCRIPTORS)),
    st.sampled_from([0, 1, 7, 2**63 - 1]),
)
def test_extract_is_finite_on_random_binary_images(method, shape, block, descriptor, max_features):
    blocks = np.random.default_rng(shape).random(shape) < 0.5
    image = blocks.repeat(block, axis=0).repeat(block, axis=1)[: shape[0], : shape[1]]
    result = fr.extract(image, method, descriptor=descriptor, max_features=max_features)
    assert len(result) <= max_features
    assert all(
        np.isfinite(part).all() for part in (result.descriptors, result.frames, result.responses)
    )


@pytest.mark.parametrize("method", ["sift", "orb", "mser"])
def test_extract_is_identical_for_every_input_type(method, tmp_path):
    Image.fromarray(RGB).save(tmp_path / "image.png")
    expected = fr.extract(GRAY, method, max_features=200)
    for image in (
        tmp_path / "image.png",
        RGB,
        Image.fromarray(RGB),
        GRAY / 255,
        GRAY * np.uint16(257),
    ):
        assert are_identical(fr.extract(image, method, max_features=200), expected)


def test_color_moments_are_invariant_to_channel_gain_and_offset():
    tinted = RGB / 255 * [0.5, 0.9, 0.3] + [0.3, 0.0, 0.2]
    a, b = (
        fr.extract(image, descriptor="color_moments", max_features=400) for image in (RGB, tinted)
    )
    distances, nearest = KDTree(np.c_[b.points, b.frames[:, 0]]).query(
        np.c_[a.points, a.frames[:, 0]]
    )
    close = distances < 0.3
    assert close.sum() > 50
    assert np.median(np.linalg.norm(a.descriptors - b.descriptors[nearest], axis=1)[close]) < 0.05


def test_color_moments_distinguish_images_of_equal_luma():
    a, b = (
        fr.extract(image, "harris", descriptor="color_moments", max_features=200)
        for image in (RGB, GRAY)
    )
    assert np.array_equal(a.points, b.points)
    assert np.median(np.linalg.norm(a.descriptors - b.descriptors, axis=1)) > 0.08


def test_differential_descriptor_matches_derivatives_of_synthetic_cubic():
    y, x = (np.mgrid[:201, :201] - 100) / 100
    along, across = 0.6 * x + 0.8 * y, 0.6 * y - 0.8 * x
    dot = np.exp(-(x**2 + y**2) * 100**2 / 8)
    image = 0.5 + 0.25 * along + 0.005 * dot + 0.1 * across**3
    result = fr.extract(image, descriptor="differential", mask=np.hypot(x, y) < 0.01)
    jet = result.descriptors[0, :9]
    # The gradient defines the first axis, and the only third derivative is perpendicular to it.
    assert jet[0] > 0.5
    assert np.abs(jet[[1, 3, 5, 6, 7]]).max() < 0.2 * jet[8]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "surf"}, ValueError, "method must be one of 'sift'"),
        ({"descriptor": "mser"}, ValueError, "descriptor must be one of"),
        ({"max_features": -1}, ValueError, "max_features"),
        ({"max_features": 10.5}, TypeError, "max_features"),
        ({"threads": 0}, ValueError, "threads"),
        ({"mask": np.ones((3, 3))}, ValueError, "mask must have the image's shape"),
    ],
)
def test_extract_error_names_invalid_option(options, error, message):
    with pytest.raises(error, match=message):
        fr.extract(GRAY, **options)
