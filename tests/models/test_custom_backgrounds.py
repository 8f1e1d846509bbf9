"""`fit_custom` on duplicates, clusters and lattices, with and without a model among them."""

import numpy as np
import pytest
from skimage import measure, transform

import fastransac as fr
from benches.scenarios import generate_problem

MODEL_CLASSES = {
    "line_2d": measure.LineModelND,
    "circle": measure.CircleModel,
    "affine_2d": transform.AffineTransform,
}
BACKGROUNDS = ["uniform", "one_cluster", "clustered", "lattice", "sentinel"]


class Regression:
    """Linear in the columns of `x`."""

    def __init__(self, coefficients):
        self.coefficients = coefficients

    @classmethod
    def from_estimate(cls, x, y, *_):
        return cls(np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0])

    def residuals(self, x, y, *_):
        return np.c_[x, np.ones(len(x))] @ self.coefficients - y


def make_location_class(units):
    class Location:
        def __init__(self, center):
            self.center = center

        @classmethod
        def from_estimate(cls, points):
            return cls(np.median(points, 0))

        def residuals(self, points):
            return np.linalg.norm((points - self.center) / units, axis=1)

    return Location


@pytest.mark.parametrize("size", [20, 200])
@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize("name", MODEL_CLASSES)
def test_fit_custom_rejects_background_without_model(name, background, size):
    problem = generate_problem(f"{name}/size={size},inlier_ratio=0,outliers={background}", 0)
    fit = fr.fit_custom(MODEL_CLASSES[name], *problem.arguments, max_iterations=100)
    assert fit.status in ("no_consensus", "degenerate")


@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize("name", MODEL_CLASSES)
def test_fit_custom_finds_model_among_background(name, background):
    problem = generate_problem(f"{name}/outliers={background}", 0)
    fit = fr.fit_custom(MODEL_CLASSES[name], *problem.arguments)
    assert fit.inliers[problem.inliers].mean() > 0.95
    assert fit.threshold < 3 * problem.true_threshold


@pytest.mark.parametrize("name", MODEL_CLASSES)
def test_fit_custom_finds_model_with_fewer_inliers_than_sentinels(name):
    problem = generate_problem(f"{name}/inlier_ratio=0.24,outliers=sentinel", 0)
    fit = fr.fit_custom(MODEL_CLASSES[name], *problem.arguments)
    assert fit.inliers[problem.inliers].mean() > 0.9
    assert fit.inliers[~problem.inliers].mean() < 0.1


@pytest.mark.parametrize("min_samples", [2, 5])
@pytest.mark.parametrize("y_unit", [1, 1e4])
@pytest.mark.parametrize("cluster_size", [0, 70])
def test_fit_custom_rejects_regression_on_random_points(cluster_size, y_unit, min_samples):
    rng = np.random.default_rng(0)
    x, y = points = rng.uniform(0, 100, (2, 200))
    points[:, :cluster_size] = rng.normal([[30], [60]], 1, (2, cluster_size))
    assert not fr.fit_custom(Regression, x, y * y_unit, min_samples=min_samples, max_iterations=100)


@pytest.mark.parametrize("sentinel", [-1, -9999, 1e100])
@pytest.mark.parametrize("dimension", [3, 6])
def test_fit_custom_rejects_sentinels_in_more_than_two_columns(dimension, sentinel):
    points = np.random.default_rng(0).uniform(0, 100, (200, dimension))
    points[:70] = sentinel
    assert not fr.fit_custom(measure.LineModelND, points, max_iterations=100)


@pytest.mark.parametrize("std_dev", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_fit_custom_rejects_majority_in_one_cluster(std_dev, seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 100, (1000, 2))
    points[:700] = rng.normal([30, 60], std_dev, (700, 2))
    assert not fr.fit_custom(measure.LineModelND, points, max_iterations=100)


@pytest.mark.parametrize("seed", range(3))
def test_fit_custom_finds_short_horizontal_line_among_far_outliers(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform([[0], [-1000]], [[1], [1000]], (2, 200))
    y[:120] = rng.normal(5, 1, 120)
    assert fr.fit_custom(Regression, x, y, min_samples=2).inliers[:120].mean() > 0.95


@pytest.mark.parametrize("level_count", [2, 5])
@pytest.mark.parametrize("labels", [(), (np.array(["a", "b"] * 100),)], ids=["numeric", "strings"])
def test_fit_custom_counts_replicates_of_discrete_column_as_independent(level_count, labels):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, level_count, 200).astype(float), rng.uniform(0, 100, 200)
    y[:120] = rng.normal(10 * x[:120] + 20, 0.5)
    fit = fr.fit_custom(Regression, x, y, *labels, min_samples=2)
    assert fit.model.coefficients == pytest.approx([10, 20], abs=0.3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize(("dimension", "noise"), [(1, 1), (2, 0.6), (3, 0.6), (2, 0)])
def test_fit_custom_measures_noise_of_location_on_integer_grid(dimension, noise, dtype, seed):
    rng = np.random.default_rng(seed)
    points, center = rng.uniform(0, 200, (200, dimension)), rng.uniform(60, 140, dimension)
    points[:140] = rng.normal(center, noise, (140, dimension))

    class Mean(make_location_class(1)):
        @classmethod
        def from_estimate(cls, points):
            return cls(points.mean(0))

    fit = fr.fit_custom(Mean, points.round().astype(dtype), min_samples=1)
    assert fit.inliers[:140].mean() > 0.95
    assert fit.threshold < 12 * noise + 0.5
    assert fit.model.center == pytest.approx(center, abs=0.5)


@pytest.mark.parametrize("min_samples", [1, 3])
@pytest.mark.parametrize("units", [[1], [1, 1], [1, 1000], [1] * 6])
def test_fit_custom_accepts_one_cluster_as_location(units, min_samples):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 100, (200, len(units)))
    points[:120] = rng.normal(30, 1, (120, len(units)))
    fit = fr.fit_custom(make_location_class(units), points * units, min_samples=min_samples)
    assert fit.model.center / units == pytest.approx(30, abs=0.5)
