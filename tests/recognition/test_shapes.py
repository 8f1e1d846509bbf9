import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure

import fastransac as fr
from fastransac import shapes

seeds = st.integers(0, 10**6)


def make_blob(seed, count=400):
    rng, angles = np.random.default_rng(seed), np.arange(count) * 2 * np.pi / count
    waves = [rng.uniform(0.04, 0.16) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 7)]
    return 50 * (1 + sum(waves))[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def sample_homography(seed, perspective=0.0):
    rng = np.random.default_rng(seed)
    first, second = (np.linalg.qr(rng.normal(size=(2, 2)))[0] for _ in range(2))
    linear = first @ np.diag(rng.uniform(0.8, 1.8, 2)) @ second
    H = np.block([[linear, np.zeros((2, 1))], [rng.uniform(-perspective, perspective, 2), 1]])
    return np.array([[1, 0, 220], [0, 1, 220], [0, 0, 1]]) @ H


def apply_homography(H, points):
    return cv2.perspectiveTransform(np.asarray(points, float)[None], H)[0]


def rasterize_outline(outline):
    return cv2.fillPoly(np.zeros((440, 440), np.uint8), [np.int32(outline * 16)], 255, shift=4)


@pytest.fixture(scope="module")
def library():
    library = shapes.ShapeLibrary()
    for seed in range(40):
        library.add(f"blob {seed}", make_blob(seed))
    return library


@given(seeds)
def test_trace_outline_matches_marching_squares(seed):
    field = np.pad(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 40)), 2), 1)
    mask = field > 0.03
    contours = measure.find_contours(mask, 0.5, fully_connected="high")
    largest = max(contours, key=lambda each: cv2.contourArea(np.float32(each)))
    assert set(map(tuple, shapes.trace_outline(mask))) == set(map(tuple, largest[:, ::-1]))


def test_trace_outline_is_equal_for_every_mask_format(tmp_path):
    mask = rasterize_outline(make_blob(0) + 100)
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    forms = [mask > 0, mask // 255, mask / 255, 255 - mask, np.dstack([mask] * 3), mask.astype(int)]
    black_rgba = np.dstack([0 * mask] * 3 + [mask])
    cv2.imwrite(str(tmp_path / "logo.png"), black_rgba)
    forms += [black_rgba, mask * 1e300, np.asfortranarray(mask)]
    for form in [*forms, tmp_path / "mask.png", tmp_path / "logo.png"]:
        assert np.array_equal(shapes.trace_outline(form), shapes.trace_outline(mask))


@given(seeds)
def test_point_invariants_are_preserved_by_random_maps(seed):
    points = np.random.default_rng(seed).uniform(-50, 50, (5, 2))
    A, H = sample_homography(seed), sample_homography(seed, 0.004)
    weights = np.array([[0.3, -2.0]])
    inside = points[0] + weights @ (points[1:3] - points[0])
    assert np.allclose(
        shapes.affine_coordinates(apply_homography(A, inside), apply_homography(A, points[:3])),
        weights,
    )
    invariants = shapes.projective_invariants(points)
    assert np.allclose(shapes.projective_invariants(apply_homography(H, points)), invariants)
    line = points[0] + np.outer([0, 0.2, 0.5, 1], points[1] - points[0])
    assert shapes.cross_ratio(apply_homography(H, line)) == pytest.approx(0.5 * 0.8 / 0.3)


def test_point_invariants_are_nan_for_collinear_points():
    line = [[0, 0], [1, 1], [2, 2], [3, 3], [5, 5]]
    assert np.isnan(shapes.affine_coordinates([[1, 2]], line[:3])).all()
    assert np.isnan(shapes.projective_invariants(line)).all()
    with pytest.raises(ValueError, match="only on a line"):
        shapes.projective_invariants([[0, 0], [1, 0], [1, 1], [0, 1]])


def test_outline_signature_of_ellipse_equals_segment_area():
    angles = np.linspace(0, 2 * np.pi, 700, endpoint=False)
    ellipse = np.column_stack([9 * np.cos(angles), 2 * np.sin(angles) + np.cos(angles)])
    assert np.allclose(shapes.outline_signature(ellipse, span=0.25), 0.25 - 0.5 / np.pi, atol=1e-3)


def test_outline_signature_is_stable_under_affine_map_and_rasterization():
    def measure_distance(first, second):
        a, b = shapes.outline_signature(first, 256), shapes.outline_signature(second, 256)
        return min(np.abs(np.roll(a, shift) - b).mean() for shift in range(256))

    warped = rasterize_outline(make_blob(1) @ [[2.4, 0.9], [-0.3, 1.5]] + 220)
    assert measure_distance(make_blob(1), warped) < 0.25 * measure_distance(make_blob(2), warped)


def test_canonical_frames_are_invariant_to_homography():
    H = np.array([[1.2, 0.4, 9], [-0.2, 0.9, 4], [0.003, -0.002, 1]])
    outline = make_blob(3, 4000)
    frames, warped = (
        shapes.canonical_frames(outline),
        shapes.canonical_frames(apply_homography(H, outline)),
    )
    assert frames
    square = apply_homography(frames[0].homography, frames[0].points)
    assert np.allclose(square, [[0, 0], [0, 1], [1, 1], [1, 0]])
    assert min(np.abs(frames[0].curve - each.curve).max() for each in warped) < 1e-6
    assert shapes.canonical_frames([[0, 0], [1, 0], [1, 1], [0, 1]]) == []


@pytest.mark.parametrize(("transform", "perspective"), [("affine", 0), ("projective", 0.004)])
@pytest.mark.parametrize("seed", range(6))
def test_search_recovers_shape_and_transform(library, transform, perspective, seed):
    H = sample_homography(seed, perspective)
    outline = apply_homography(H, make_blob(seed))
    for query, max_error in (
        (np.roll(outline, 37 * seed, axis=0)[::-1], 0.1),
        (rasterize_outline(outline), 1),
    ):
        best, second = library.search(query, 2, transform=transform)
        assert isinstance(best, fr.Hit)
        assert (best.name, bool(best.fit)) == (f"blob {seed}", True)
        assert best.score > second.score + 0.2
        assert np.abs(best.fit.transform(outline) - make_blob(seed)).max() < max_error
        assert best.fit.inliers.all()


@pytest.mark.parametrize("transform", ["affine", "projective"])
def test_search_aligns_ellipses_although_the_map_is_underdetermined(transform):
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    circle = 50 * np.column_stack([np.cos(angles), np.sin(angles)])
    library = shapes.ShapeLibrary()
    library.add("circle", circle)
    ellipse = apply_homography(sample_homography(0), circle)
    (hit,) = library.search(rasterize_outline(ellipse), transform=transform)
    assert np.abs(np.linalg.norm(hit.fit.transform(ellipse), axis=1) - 50).max() < 1


def test_search_rejects_reflection_if_mirrored_is_false(library):
    assert library.search(make_blob(5) * [-1, 1])[0].fit
    assert not library.search(make_blob(5) * [-1, 1], mirrored=False)[0].fit


def test_library_rejects_empty_unknown_and_duplicate_shapes(library):
    for empty in (np.zeros((20, 20)), [], [[0, 0], [1, 1], [2, 2]]):
        assert library.search(empty) == []
        assert shapes.outline_signature(empty).shape == (0,)
    assert shapes.ShapeLibrary().search(make_blob(0)) == []
    assert not any(hit.fit for hit in library.search(make_blob(99)))
    with pytest.raises(ValueError, match="encloses no area"):
        library.add("blank", np.zeros((9, 9)))
    with pytest.raises(ValueError, match="already"):
        library.add("blob 0", make_blob(0))


def test_unpickled_library_supports_large_coordinates_and_removal(library):
    copy = pickle.loads(pickle.dumps(library))
    assert copy.search(np.add(make_blob(7), [4e5, 5.7e6]), threads=1)[0].score > 0.95
    assert copy.search(make_blob(7), threads=1) == library.search(make_blob(7), threads=2)
    copy.remove("blob 7")
    assert "blob 7" not in [hit.name for hit in copy.search(make_blob(7), 100)]


def test_shape_library_keeps_integer_and_string_names_distinct():
    library = shapes.ShapeLibrary()
    for name, seed in ((np.int64(7), 0), ("7", 0), (8, 1)):
        library.add(name, make_blob(seed))
    assert {hit.name for hit in library.search(make_blob(0), 2)} == {7, "7"}
    with pytest.raises(ValueError, match="already has a shape named 7"):
        library.add(7, make_blob(2))
    library.remove(7)
    assert (7 in library, "7" in library, library.outline(8).shape) == (False, True, (256, 2))
    with pytest.raises(TypeError, match="name must be"):
        library.add(1.5, make_blob(2))
