from functools import partial

import numpy as np
import pytest

import fastransac as fr
from benches.geometry.accuracy import transform_points
from benches.geometry.instances import (
    MANY_INSTANCE_ESTIMATORS,
    compute_misclassification_rate,
    count_recovered_structures,
    generate_homographies,
    generate_lines,
    generate_many_instances,
    generate_motions,
    generate_room,
)

from ..estimators.synthetic import compute_reference_residuals
from .synthetic import compute_residuals, generate_problem


def assert_valid_instances(fits, point_sets, labels):
    """The fits are sorted by size, have disjoint inliers, and agree with residuals from NumPy."""
    inlier_counts = [fit.inliers.sum() for fit in fits]
    assert inlier_counts == sorted(inlier_counts, reverse=True)
    membership_counts = np.sum([fit.inliers for fit in fits], axis=0)
    assert membership_counts.max() == 1
    problem = {"points": point_sets[0], "x1": point_sets[0], "x2": point_sets[-1]}
    for fit in fits:
        assert fit
        if fit.kind == "plane":
            expected = compute_residuals("plane", fit.model, *point_sets)
        else:
            expected = compute_reference_residuals(fit.kind, fit, problem)
        is_in_other_instance = (membership_counts == 1) & ~fit.inliers
        is_within_threshold = expected <= fit.threshold
        assert is_within_threshold[fit.inliers].all()
        # The spatial smoothness term may leave an outlier unassigned within the threshold.
        assert (membership_counts[is_within_threshold & (labels > 0)] == 1).all()
        np.testing.assert_allclose(fit.residuals[fit.inliers], expected[fit.inliers], atol=1e-8)
        assert np.isinf(fit.residuals[is_in_other_instance]).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("estimator", "generate_scene", "max_misclassified"),
    [
        (fr.fit_line, generate_lines, 0.1),
        (fr.fit_plane, generate_room, 0.03),
        (fr.fit_homography, generate_homographies, 0.03),
        (fr.fit_fundamental, generate_motions, 0.05),
    ],
)
def test_fit_instances_recovers_instance_count_and_labels(
    estimator, generate_scene, max_misclassified, seed
):
    point_sets, labels = generate_scene(seed)
    fits = fr.fit_instances(estimator, *point_sets)
    assert len(fits) == labels.max()
    assert compute_misclassification_rate(fits, labels) < max_misclassified
    assert_valid_instances(fits, point_sets, labels)


def test_fit_instances_separates_close_parallel_lines():
    rng = np.random.default_rng(0)
    x, is_upper = rng.uniform(0, 100, 400), np.arange(400) < 150
    points = np.column_stack([x, 0.3 * x + 0.6 * is_upper + rng.normal(0, 0.05, 400)])
    assert (
        compute_misclassification_rate(fr.fit_instances(fr.fit_line, points), 1 + is_upper) < 0.01
    )
    assert len(fr.fit_instances(fr.fit_line, points, threshold=3)) == 1


def test_fit_instances_separates_lines_six_std_devs_apart_among_outliers():
    labels = np.repeat([1, 2, 0], [200, 200, 100])
    for seed in range(8):
        rng = np.random.default_rng(seed)
        points = rng.uniform(-50, 50, (500, 2))
        points[:400, 1] = rng.normal(1.2 * labels[:400], 0.2)
        assert compute_misclassification_rate(fr.fit_instances(fr.fit_line, points), labels) < 0.03


@pytest.mark.parametrize(("slope", "noise"), [(0.1, 0.3), (2, 2)])
def test_fit_instances_separates_lines_with_small_angle_or_large_noise(slope, noise):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        points, labels = rng.uniform(-50, 50, (250, 2)), np.repeat([1, 2, 0], [100, 100, 50])
        points[:200, 0] /= max(1, slope)
        points[:200, 1] = slope * points[:200, 0] * np.repeat([1, -1], 100)
        fits = fr.fit_instances(fr.fit_line, rng.normal(points, noise))
        assert len(fits) == 2
        assert compute_misclassification_rate(fits, labels) < 0.16


def test_fit_instances_does_not_split_slightly_curved_plane():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (20_000, 3))
    points[:, 2] = 0.004 * points[:, 0] ** 2 + rng.normal(0, 0.001, len(points))
    [fit] = fr.fit_instances(fr.fit_plane, points)
    assert fit.inliers.mean() > 0.99


@pytest.mark.parametrize(("name", "dimension"), [("circle", 2), ("sphere", 3), ("rigid", 3)])
def test_fit_instances_supports_circles_spheres_and_rigid_transforms(name, dimension):
    scenes = [generate_problem(name, dimension, 200, 50, 0.05, seed)[0] for seed in range(3)]
    point_sets = map(np.vstack, zip(*scenes, strict=True))
    labels = np.concatenate([label * (np.arange(250) < 200) for label in (1, 2, 3)])
    assert (
        compute_misclassification_rate(
            fr.fit_instances(getattr(fr, f"fit_{name}"), *point_sets), labels
        )
        < 0.03
    )


def test_fit_instances_residuals_match_numpy_on_any_thread_count():
    (points,), _ = generate_room(0, 30_000)
    points[5] = np.nan
    fits = fr.fit_instances(fr.fit_plane, points, threshold=0.03, threads=1)
    threaded_fits = fr.fit_instances(fr.fit_plane, points, threshold=0.03, threads=2)
    distances = np.abs([points @ fit.model[:3] + fit.model[3] for fit in fits])
    for fit, threaded_fit, expected in zip(fits, threaded_fits, distances, strict=True):
        assert np.array_equal(fit.residuals, threaded_fit.residuals)
        finite = np.isfinite(fit.residuals)
        np.testing.assert_allclose(fit.residuals[finite], expected[finite], atol=1e-9)
    assert np.array_equal(np.any([fit.inliers for fit in fits], 0), (distances <= 0.03).any(0))


def test_fit_instances_forwards_options_and_applies_max_instances():
    (points,), labels = generate_room(0)
    horizontal_fits = fr.fit_instances(fr.fit_plane, points, normal=[0, 0, 1], min_inliers=300)
    assert sorted(round(-fit.model[3], 1) for fit in horizontal_fits) == [0, 0.8]
    [largest] = fr.fit_instances(fr.fit_plane, points, max_instances=1)
    assert largest.inliers[labels == 1].mean() > 0.95


def test_fit_instances_lets_instances_share_source_points():
    rng = np.random.default_rng(0)
    x1 = rng.uniform(0, 100, (40, 2))
    x2 = np.vstack([x1 + 200, 2 * x1, x1[:1] + 200.01]) + rng.normal(0, 0.1, (81, 2))
    pairs = np.column_stack([np.arange(81) % 40, np.arange(81)])
    fits = fr.fit_instances(fr.fit_similarity, x1, x2, matches=pairs)
    assert [fit.inliers.sum() for fit in fits] == [40, 40]
    for fit in fits:
        indices1, indices2 = fit.pairs[fit.inliers].T
        assert np.abs(transform_points(fit.model, x1[indices1]) - x2[indices2]).max() < 0.5


@pytest.mark.parametrize("point_count", [0, 2, 5, 300, 3000])
def test_fit_instances_returns_empty_list_for_random_points(point_count):
    a, b = np.random.default_rng(0).uniform(0, 500, (2, point_count, 3))
    assert fr.fit_instances(fr.fit_plane, a) == []
    assert fr.fit_instances(fr.fit_line, a[:, :2]) == []
    assert fr.fit_instances(fr.fit_homography, a[:, :2], b[:, :2]) == []
    assert fr.fit_instances(fr.fit_line, 0 * a) == []


def test_fit_instances_errors_name_invalid_argument():
    x = np.zeros((10, 2))
    with pytest.raises(TypeError, match="fit_two_view"):
        fr.fit_instances(fr.fit_two_view, x, x)
    with pytest.raises(TypeError, match="initial"):
        fr.fit_instances(fr.fit_affine, x, x, initial=np.eye(3))
    with pytest.raises(ValueError, match="matches"):
        fr.fit_instances(fr.fit_affine, x, x, matches="all")


def generate_profile(compute_height, seed, dimension=3, noise=0.002, point_count=6000):
    """Points over a square of side 4, at a height that is a function of their first coordinate."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-2, 2, (point_count, dimension))
    points[:, -1] = rng.normal(compute_height(points[:, 0]), noise)
    return points


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("estimator", "dimension"), [(fr.fit_line, 2), (fr.fit_plane, 3)])
@pytest.mark.parametrize(
    "compute_height", [lambda x: 0.02 * np.abs(x), lambda x: 0.008 * x**2], ids=["crease", "sag"]
)
def test_fit_instances_merges_pieces_of_bent_surface(compute_height, estimator, dimension, seed):
    points = generate_profile(compute_height, seed, dimension, noise=0.004)
    [fit] = fr.fit_instances(estimator, points, seed=seed)
    assert fit.inliers.mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("compute_height", "expected_count"),
    [
        (lambda x: 0.15 * np.floor(x), 4),
        (lambda x: 0.016 * np.floor(x / 2), 2),
        (lambda x: 0.1 * np.abs(x), 2),
        (lambda x: 0.01 * x * (-1) ** np.arange(len(x)), 2),
    ],
    ids=["stairs", "step of 8 std devs", "roof", "shallow cross"],
)
def test_fit_instances_keeps_distinct_adjacent_planes_apart(compute_height, expected_count, seed):
    fits = fr.fit_instances(fr.fit_plane, generate_profile(compute_height, seed), seed=seed)
    assert len(fits) == expected_count
    assert all(np.median(fit.residuals[fit.inliers]) < 0.002 for fit in fits)


def test_fit_instances_with_partial_equals_call_with_its_arguments():
    (points,), _ = generate_room(0)
    options = {"normal": [0, 0, 1], "min_inliers": 300}
    expected = [fit.model for fit in fr.fit_instances(fr.fit_plane, points, **options)]
    assert len(expected) == 2
    for fits in (
        fr.fit_instances(partial(fr.fit_plane, **options), points),
        fr.fit_instances(partial(fr.fit_plane, points, normal=[1, 0, 0]), **options),
    ):
        np.testing.assert_array_equal([fit.model for fit in fits], expected)


@pytest.mark.parametrize("threshold", [None, 1.5])
@pytest.mark.parametrize("outlier_ratio", [0, 0.3])
@pytest.mark.parametrize("kind", MANY_INSTANCE_ESTIMATORS)
def test_fit_instances_recovers_forty_structures(kind, outlier_ratio, threshold):
    point_sets, labels = generate_many_instances(kind, 40, outlier_ratio, 0)
    estimator = getattr(fr, MANY_INSTANCE_ESTIMATORS[kind])
    fits = fr.fit_instances(estimator, *point_sets, threshold=threshold)
    assert len(fits) <= 41
    assert count_recovered_structures(fits, labels) >= 38


def test_fit_instances_recovers_hundred_lines_that_are_sparse_in_a_subsample():
    point_sets, labels = generate_many_instances("crossing lines", 100, 0.3, 0)
    assert count_recovered_structures(fr.fit_instances(fr.fit_line, *point_sets), labels) >= 92


@pytest.mark.parametrize(("estimator", "dimension"), [(fr.fit_line, 2), (fr.fit_plane, 3)])
def test_fit_instances_rarely_accepts_neighborhoods_of_random_points(estimator, dimension):
    clouds = np.random.default_rng(0).uniform(0, 1000, (20, 2000, dimension))
    assert sum(len(fr.fit_instances(estimator, cloud)) for cloud in clouds) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_fit_instances_with_threshold_under_noise_returns_each_plane_once(seed):
    (points,), labels = generate_room(seed)
    fits = fr.fit_instances(fr.fit_plane, points, threshold=0.001)
    assert sorted(np.bincount(labels[fit.inliers]).argmax() for fit in fits) == [1, 2, 3, 4]
    assert all(fit.threshold == 0.001 for fit in fits)
    assert np.abs(points[labels == 1] @ fits[0].model[:3] + fits[0].model[3]).mean() < 0.006


def generate_boxes(boxes, noise, seed):
    """Uniform points in each (low corner, high corner, point count), and the index of their box."""
    rng = np.random.default_rng(seed)
    parts = [rng.uniform(low, high, (count, 3)) for low, high, count in boxes]
    labels = np.repeat(np.arange(len(boxes)), [len(part) for part in parts])
    return rng.normal(np.vstack(parts), noise), labels


@pytest.mark.parametrize("seed", range(3))
def test_fit_instances_keeps_small_planes_beside_a_large_one(seed):
    boxes = [
        ([0, 0, 0], [5, 4, 3], 200),
        ([0, 0, 0], [5, 4, 0], 3000),
        ([1, 1, 0.8], [3, 3, 0.8], 80),
        ([0, 0, 0], [0, 4, 3], 80),
    ]
    points, labels = generate_boxes(boxes, 0.02, seed)
    fits = fr.fit_instances(fr.fit_plane, points)
    assert len(fits) == count_recovered_structures(fits, labels) == 3


@pytest.mark.parametrize("seed", range(3))
def test_fit_instances_rejects_sparse_layer_of_clutter_between_floor_and_ceiling(seed):
    boxes = [
        ([0, 0, 0.9], [5, 4, 1.3], 500),
        ([0, 0, 0], [5, 4, 0], 2400),
        ([0, 0, 0], [0, 4, 3], 400),
        ([0, 0, 0], [5, 0, 3], 400),
        ([0, 0, 3], [5, 4, 3], 800),
    ]
    points, labels = generate_boxes(boxes, 0.01, seed)
    fits = fr.fit_instances(fr.fit_plane, points)
    assert len(fits) == count_recovered_structures(fits, labels) == 4


def test_fit_instances_keeps_compact_plane_with_heavy_tailed_noise():
    recovered_count = 0
    for seed in range(12):
        rng, ((room,), _) = np.random.default_rng(seed), generate_room(seed, 2000)
        radii, angles = rng.uniform(0, 0.08, 600), rng.uniform(0, 6.283, 600)
        heights = 0.012 * rng.standard_t(2, 600)
        disk = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
        fits = fr.fit_instances(fr.fit_plane, np.vstack([room, np.add(disk, [1, 1, 1.5])]))
        recovered_count += any(
            fit.inliers[2000:].mean() > 0.8 and abs(fit.model[2]) > 0.95 for fit in fits
        )
    assert recovered_count >= 7


@pytest.mark.parametrize("seed", range(3))
def test_fit_instances_merges_small_precise_piece_of_bent_surface(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-2, 2, (4000, 3))
    x = points[:, 0]
    points[:, 2] = rng.normal(0.02 * np.abs(x), np.where(x > 0, 0.0012, 0.004))
    [fit] = fr.fit_instances(fr.fit_plane, points[(x < 0) | (rng.random(4000) < 0.3)])
    assert fit.inliers.mean() > 0.95
