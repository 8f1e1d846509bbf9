import numpy as np
import pytest

import fastransac as fr
from benches.geometry.accuracy import transform_points
from benches.geometry.problems import K, generate_camera_problem

from .synthetic import TRANSFORMS, get_estimator, sample_transform


def generate_unmatched_sets(
    name, dimension, counts=(100, 100), shared_count=50, noise=0.05, seed=0
):
    """Returns two point sets in unrelated orders, their transform, and the true pairs."""
    rng = np.random.default_rng(seed)
    model = sample_transform(name, dimension, rng)
    x1, x2 = (rng.uniform(0, 100, (count, dimension)) for count in counts)
    indices1, indices2 = (rng.permutation(count)[:shared_count] for count in counts)
    x2[indices2] = x1[indices1]
    return (
        x1,
        rng.normal(transform_points(model, x2), noise),
        model,
        set(zip(indices1, indices2, strict=True)),
    )


def assert_pairs_recovered(fit, x1, x2, true_pairs):
    assert fit, fit.reason
    inlier_pairs = set(map(tuple, fit.pairs[fit.inliers]))
    assert len(inlier_pairs & true_pairs) >= 0.95 * len(true_pairs)
    assert len(inlier_pairs - true_pairs) <= 0.06 * len(true_pairs)
    indices1, indices2 = fit.pairs.T
    assert len(set(indices1)) == len(set(indices2)) == len(fit.pairs)
    errors = np.linalg.norm(fit.transform(x1[indices1]) - x2[indices2], axis=1)
    np.testing.assert_allclose(fit.residuals, errors, atol=1e-8)


@pytest.mark.parametrize(("name", "dimension"), [*TRANSFORMS, ("homography", 2)])
def test_matches_all_recovers_transform_and_pairs(name, dimension):
    x1, x2, _, true_pairs = generate_unmatched_sets(
        name, dimension, shared_count=80 if (name, dimension) == ("affine", 3) else 50
    )
    assert_pairs_recovered(get_estimator(name)(x1, x2, matches="all"), x1, x2, true_pairs)


@pytest.mark.parametrize(
    ("counts", "shared_count", "noise"),
    [
        ((10, 10), 10, 0.05),
        ((40, 300), 35, 0.02),
        ((300, 40), 35, 0.02),
        ((2000, 2000), 1000, 0.01),
    ],
)
def test_matches_all_supports_small_large_and_unequal_sets(counts, shared_count, noise):
    x1, x2, _, true_pairs = generate_unmatched_sets("similarity", 2, counts, shared_count, noise)
    assert_pairs_recovered(fr.fit_similarity(x1, x2, matches="all"), x1, x2, true_pairs)


def test_matches_all_locates_patch_with_duplicate_and_non_finite_points():
    field = np.random.default_rng(0).uniform(0, 1000, (2000, 2))
    patch_indices = np.flatnonzero((np.abs(field - 300) < 60).all(1))
    patch = np.vstack([3 * field[patch_indices] @ [[0, 1], [-1, 0]], [[np.nan, 0]]])
    fit = fr.fit_similarity(np.vstack([patch, patch]), field, matches="all")
    assert fit.pairs[fit.inliers].tolist() == list(map(list, enumerate(patch_indices)))


def test_matches_all_is_independent_of_thread_count_and_supports_initial():
    x1, x2, model, true_pairs = generate_unmatched_sets("affine", 2, (120, 100))
    single_threaded, multi_threaded = (
        fr.fit_affine(x1, x2, matches="all", threads=threads) for threads in (1, 2)
    )
    assert np.array_equal(single_threaded.model, multi_threaded.model)
    assert_pairs_recovered(
        fr.fit_affine(x1, x2, matches="all", initial=model, max_iterations=0), x1, x2, true_pairs
    )


@pytest.mark.parametrize("kind", ["uniform", "integer", "clustered"])
@pytest.mark.parametrize("name", ["similarity", "homography"])
def test_matches_all_rejects_unrelated_sets(name, kind):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 40, (2, 100, 2))
    if kind == "clustered":
        points = rng.normal(points[:, rng.integers(0, 8, 100)], 0.5)
    x1, x2 = points.round() if kind == "integer" else points
    fit = get_estimator(name)(x1, x2, matches="all", max_iterations=500_000)
    assert (fit.status, fit.pairs.shape) == ("no_consensus", (0, 2))


def test_matches_all_recovers_poses_from_small_sets():
    scene = generate_camera_problem("absolute_pose", 20, 0.7, 0.2)
    fit = fr.fit_absolute_pose(scene["x"], scene["X"][::-1], K, matches="all")
    np.testing.assert_allclose(fit.R, scene["R"], atol=0.005)
    assert np.array_equal(fit.pairs[fit.inliers, 0], np.flatnonzero(scene["inliers"]))
    scene = generate_camera_problem("essential", 11)
    fit = fr.fit_essential(scene["x1"], scene["x2"][::-1], K, K, matches="all")
    np.testing.assert_allclose(fit.t, scene["t"], atol=1e-6)


def test_matches_all_refuses_infeasible_problem_without_sampling():
    scene = generate_camera_problem("fundamental", 100)
    fit = fr.fit_fundamental(scene["x1"], scene["x2"], matches="all")
    assert (fit.status, fit.iterations) == ("no_consensus", 0)
    required_iterations = np.log(1000) * np.prod(np.arange(94.0, 101))
    assert f"{required_iterations:.2g}" in fit.reason


def test_matches_all_rejects_too_few_collinear_and_invalid_input():
    x = np.random.default_rng(0).uniform(0, 1, (30, 2))
    assert fr.fit_rigid(x[:0], x, matches="all").status == "too_few"
    assert fr.fit_rigid(0 * x, x, matches="all").status == "too_few"
    assert not fr.fit_affine(x * [1, 0], x * [1, 0], matches="all")
    with pytest.raises(ValueError, match="'every'"):
        fr.fit_rigid(x, x, matches="every")
    with pytest.raises(TypeError, match="scores"):
        fr.fit_rigid(x, x, matches="all", scores=x[:, 0])
    with pytest.raises(TypeError, match="matches"):
        fr.fit_line(x, matches="all")
    with pytest.raises(ValueError, match=r"50[,_]?000"):
        fr.fit_rigid(np.zeros((50_001, 2)), x, matches="all")


@pytest.mark.parametrize("name", ["rigid", "similarity", "affine"])
def test_matches_all_prefers_more_pairs_to_smaller_exact_structure(name):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        moving, static = rng.uniform(0, 100, (40, 2)), rng.uniform(0, 100, (25, 2))
        expected = transform_points(sample_transform("rigid", 2, rng), moving - 50) + 50
        x2 = np.vstack([rng.normal(expected, 0.1), static])
        fit = get_estimator(name)(np.vstack([moving, static]), x2, matches="all")
        np.testing.assert_allclose(fit.transform(moving), expected, atol=0.3)


@pytest.mark.parametrize("size", [3, 5, 12])
def test_matches_all_rejects_ambiguous_exact_lattice(size):
    lattice = np.indices((size, size)).reshape(2, -1).T * 2.5
    fit = fr.fit_rigid(
        lattice, lattice + np.array([0.3, 7.1]), matches="all", max_iterations=50_000
    )
    assert fit.status == "no_consensus"


def test_matches_all_rejects_unrelated_sets_of_small_clusters():
    accepted_count = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x1, x2 = rng.normal(rng.uniform(0, 40, (2, 8, 2))[:, rng.integers(0, 8, 20)], 0.5)
        accepted_count += bool(fr.fit_similarity(x1, x2, matches="all", max_iterations=50_000))
    assert accepted_count <= 1
