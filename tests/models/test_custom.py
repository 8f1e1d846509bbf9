import math
import pickle

import numpy as np
import pytest
from skimage import measure, transform

import fastransac as fr
from benches.geometry.primitives import Parabola, compute_rms_error, generate_primitive_problem
from benches.geometry.problems import generate_camera_problem
from fastransac._core import estimators as core
from fastransac._estimators.custom.adapter import Adapter

from .synthetic import compute_residuals, generate_problem


class LinearModel:
    min_samples = 2

    def __init__(self, slope=None, intercept=None):
        self.slope, self.intercept = slope, intercept

    @classmethod
    def from_estimate(cls, x, y):
        if x.min() == x.max():
            return None
        dx = x - x.mean()
        slope = dx @ (y - y.mean()) / (dx @ dx)
        return cls(slope, y.mean() - slope * x.mean())

    def residuals(self, x, y):
        return self.slope * x + self.intercept - y


class LegacyLinearModel:
    residuals = LinearModel.residuals

    def estimate(self, x, y):
        model = LinearModel.from_estimate(x, y)
        vars(self).update(vars(model) if model else {})
        return model is not None


def make_counting_model(calls):
    class CountingModel(LinearModel):
        @classmethod
        def from_estimate(cls, x, y):
            calls.append(len(x))
            return super().from_estimate(x, y)

    return CountingModel


def generate_samples(slope=0.5, noise=0.1, inlier_count=150):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 100, (2, 300))
    y[:inlier_count] = slope * x[:inlier_count] + 20 + rng.normal(0, noise, inlier_count)
    return x, y


@pytest.mark.parametrize("slope", [0, 0.5])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e6, 1), (1, 1e6), (1e-6, 1e-6)])
def test_fit_custom_estimates_threshold_in_any_unit(slope, x_unit, y_unit):
    x, y = generate_samples(slope)
    x, y = x * x_unit, y * y_unit
    fit = fr.fit_custom(LinearModel, x, y)
    assert fit.model.intercept / y_unit == pytest.approx(20, abs=0.05)
    assert fit.inliers[:150].all()
    assert fit.inliers[150:].sum() < 6
    expected = np.abs(fit.model.slope * x + fit.model.intercept - y)
    assert np.array_equal(fit.residuals, expected)
    assert np.array_equal(fit.inliers, expected <= fit.threshold)


def test_fit_custom_supports_estimate_method_protocol():
    current_fit, legacy_fit = (
        fr.fit_custom(LinearModel, *generate_samples()),
        fr.fit_custom(LegacyLinearModel, *generate_samples(), min_samples=2),
    )
    assert isinstance(legacy_fit.model, LegacyLinearModel)
    assert np.array_equal(legacy_fit.residuals, current_fit.residuals)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("slope", [0, 0.5])
def test_fit_custom_keeps_all_outlier_free_points(slope, noise):
    assert fr.fit_custom(LinearModel, *generate_samples(slope, noise, 300)).inliers.mean() > 0.99


@pytest.mark.parametrize(
    ("model_class", "name", "dimension"),
    [
        (measure.CircleModel, "circle", 2),
        (transform.EuclideanTransform, "rigid", 3),
        (transform.SimilarityTransform, "similarity", 2),
        (transform.AffineTransform, "affine", 2),
        (transform.ProjectiveTransform, "homography", 2),
    ],
)
def test_fit_custom_accepts_scikit_image_circle_and_transforms(model_class, name, dimension):
    point_sets, true_model = generate_problem(name, dimension, 120, 120, 0.1)
    fit = fr.fit_custom(model_class, *point_sets)
    assert isinstance(fit.model, model_class)
    assert fit.inliers[:120].mean() > 0.98
    assert compute_residuals(name, true_model, *point_sets)[fit.inliers].max() < 1
    if len(point_sets) == 2:
        np.testing.assert_allclose(
            fit.transform(point_sets[0][:120]), point_sets[1][:120], atol=0.6
        )


def test_fit_custom_accepts_scikit_image_line_and_fundamental_matrix():
    line = np.column_stack([np.full(50, 3), np.arange(50)])
    assert fr.fit_custom(measure.LineModelND, line).inliers.all()
    two_view = generate_camera_problem("fundamental", 200, 0.7, 0.3)
    fit = fr.fit_custom(transform.FundamentalMatrixTransform, two_view["x1"], two_view["x2"])
    assert (fit.inliers != two_view["inliers"]).mean() < 0.03


def test_fit_custom_accepts_scikit_image_ellipse(monkeypatch):
    # `EllipseModel.from_estimate` of scikit-image 0.26 raises on any input under NumPy 2.6: it
    # expects real arrays from `np.linalg.eig`, which now returns complex ones for any matrix.
    eig = np.linalg.eig
    monkeypatch.setattr(np.linalg, "eig", lambda matrix: tuple(map(np.real_if_close, eig(matrix))))
    ellipse = measure.EllipseModel((50, 50), (40, 20), 0.5).predict_xy(np.arange(30))
    points = np.vstack([ellipse, np.random.default_rng(0).uniform(0, 100, (8, 2))])
    model = fr.fit_custom(measure.EllipseModel, points).model
    np.testing.assert_allclose([*model.center, *model.axis_lengths], [50, 50, 40, 20])


def test_fit_custom_accepts_scikit_image_and_opencv_data_layouts():
    x1, x2 = (x.round() for x in generate_problem("affine", 2, 60, 40, 0.1)[0])
    expected = fr.fit_custom(transform.AffineTransform, x1, x2)
    for data in ([(x1, x2)], [x1[:, None], x2[:, None]], [x1.astype(">i2"), x2.tolist()]):
        fit = fr.fit_custom(transform.AffineTransform, *data)
        np.testing.assert_allclose(fit.residuals, expected.residuals, atol=1e-9)


@pytest.mark.parametrize("inlier_count", [240, 150, 60])
def test_fit_custom_needs_fewer_calls_than_uniform_sampling(inlier_count):
    calls = []
    fit = fr.fit_custom(make_counting_model(calls), *generate_samples(inlier_count=inlier_count))
    assert fit.inliers[:inlier_count].all()
    assert fit.iterations <= fr.iterations_needed(inlier_count / 300, 2)
    assert len(calls) <= 1.2 * fit.iterations + 10


def test_fit_custom_limits_refit_size_for_quadratic_memory_class():
    class SizeCheckedTransform(transform.AffineTransform):
        @classmethod
        def from_estimate(cls, x1, x2):
            assert len(x1) <= 2000
            return cls(fr.solvers.affine_least_squares(x1, x2))

    point_sets, true_model = generate_problem("affine", 2, 20_000, 10_000, 0.1)
    np.testing.assert_allclose(
        fr.fit_custom(SizeCheckedTransform, *point_sets).model.params, true_model, atol=0.03
    )


def test_fit_custom_recovers_model_with_dense_outlier_cluster():
    x, y = generate_samples()
    x[240:], y[240:] = np.random.default_rng(0).normal([[70], [10]], 0.5, (2, 60))
    for seed in range(20):
        assert fr.fit_custom(LinearModel, x, y, seed=seed).inliers[:150].all()


def test_fit_custom_rejects_random_too_few_and_identical_points():
    x1, x2 = np.random.default_rng(0).uniform(0, 100, (2, 200, 2))
    for arguments in (
        (LinearModel, *x1.T),
        (measure.CircleModel, x1),
        (transform.AffineTransform, x1, x2),
    ):
        assert fr.fit_custom(*arguments, max_iterations=300).status == "no_consensus"
    for point_count in (0, 1, 2):
        assert fr.fit_custom(LinearModel, *x1[:point_count].T).status == "too_few"
    assert fr.fit_custom(LinearModel, np.ones(9), np.ones(9), max_iterations=50).model is None


def test_fit_custom_applies_options_and_ignores_non_finite_points():
    x, y = generate_samples()
    y[3] = np.nan
    fit = pickle.loads(pickle.dumps(fr.fit_custom(LinearModel, x, y, threshold=0.2)))
    assert (fit.threshold, fit.residuals[3]) == (0.2, math.inf)
    assert fit.model.slope == pytest.approx(0.5, abs=0.002)
    for options in ({"initial": fit, "max_iterations": 0}, {"method": "classic", "threshold": 0.4}):
        assert fr.fit_custom(LinearModel, x, y, **options).inliers[:150].mean() > 0.97
    negative_slope_options = {
        "is_model_valid": lambda model, *_: model.slope < 0,
        "max_iterations": 200,
    }
    assert not fr.fit_custom(LinearModel, x, y, **negative_slope_options)
    assert not fr.fit_custom(LinearModel, x, y, is_data_valid=lambda *_: False, max_iterations=50)


def test_fit_custom_recomputes_evicted_models_in_long_search():
    fit = fr.fit_custom(LinearModel, *generate_samples(), method="preemptive", max_iterations=5000)
    assert fit.model.slope == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize("error", [ZeroDivisionError("from the model class"), KeyboardInterrupt()])
@pytest.mark.parametrize("calls", [0, 10])
def test_fit_custom_propagates_exceptions_from_model_class(error, calls):
    countdown = iter(range(calls))

    class RaisingModel(LinearModel):
        def residuals(self, x, y):
            if next(countdown, None) is None:
                raise error
            return super().residuals(x, y)

    with pytest.raises(type(error)) as raised:
        fr.fit_custom(RaisingModel, *generate_samples())
    assert raised.value is error


def test_fit_custom_errors_name_invalid_argument():
    class ScalarResidualModel(LinearModel):
        def residuals(self, x, y):
            return super().residuals(x, y).sum()

    x, y = generate_samples()
    with pytest.raises(ValueError, match="residuals"):
        fr.fit_custom(ScalarResidualModel, x, y)
    with pytest.raises(TypeError, match="min_samples"):
        fr.fit_custom(LegacyLinearModel, x, y)
    with pytest.raises(TypeError, match="class"):
        fr.fit_custom(LinearModel(), x, y)
    with pytest.raises(ValueError, match=r"data\[1\].*299"):
        fr.fit_custom(LinearModel, x, y[1:], x)
    with pytest.raises(TypeError, match=r"data\[0\]"):
        fr.fit_custom(LinearModel, [[1, 2], [3]], y)


def test_fit_custom_passes_exact_indices_beyond_single_precision():
    offset, (x, y) = 2**24, generate_samples()
    padded = np.pad([x, y], ((0, 0), (offset, 0)), constant_values=np.nan)
    fit = fr.fit_custom(LinearModel, *padded)
    assert np.array_equal(fit.residuals[offset:], np.abs(fit.model.residuals(x, y)))
    assert fit.inliers[offset:][:150].mean() > 0.97


def test_fit_custom_converts_bfloat16_tensors():
    class Tensor:
        def __init__(self, values):
            self.values, self.dtype = values, "torch.bfloat16"

        def detach(self):
            return self

        def float(self):
            return self.values

    x, y = generate_samples()
    fit = fr.fit_custom(LinearModel, Tensor(x), Tensor(y))
    assert np.array_equal(fit.residuals, fr.fit_custom(LinearModel, x, y).residuals)


class Cylinder:
    """Solved from points and their normals; a residual depends only on the point."""

    min_samples = 2

    def __init__(self, basis, center, radius):
        self.basis, self.center, self.radius = basis, center, radius

    @classmethod
    def from_estimate(cls, points, normals):
        basis = np.linalg.eigh(normals.T @ normals)[1][:, 1:]
        projected, tangents = points @ basis, normals @ basis @ [[0, 1], [-1, 0]]
        center = np.linalg.lstsq(tangents, (tangents * projected).sum(1))[0]
        return cls(basis, center, np.linalg.norm(projected - center, axis=1).mean())

    def residuals(self, points, normals):
        return np.linalg.norm(points @ self.basis - self.center, axis=1) - self.radius


class StackedCylinder(Cylinder):
    """Takes one array of points and normals."""

    @classmethod
    def from_estimate(cls, rows):
        return super().from_estimate(*np.hsplit(rows, 2))

    def residuals(self, rows):
        return super().residuals(*np.hsplit(rows, 2))


def generate_oriented_points(seed, inlier_count, outlier_count):
    """Half a cylinder of radius 0.04 among uniform points with random normals."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-0.06, 0.06, (inlier_count + outlier_count, 3))
    normals, angles = rng.normal(size=points.shape), rng.uniform(0, np.pi, inlier_count)
    radial = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(inlier_count)])
    points[:inlier_count, :2] = rng.normal(0.04 * radial[:, :2], 0.0005)
    normals[:inlier_count] = rng.normal(radial, 0.02)
    return points, normals / np.linalg.norm(normals, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_fit_custom_finds_dense_cylinder_from_points_and_normals(seed):
    fit = fr.fit_custom(Cylinder, *generate_oriented_points(seed, 12_000, 4000))
    assert fit.model.radius == pytest.approx(0.04, abs=0.001)
    assert fit.inliers[:12_000].mean() > 0.95


@pytest.mark.parametrize("point_count", [20, 200, 2000])
def test_fit_custom_rejects_random_points_with_normals(point_count):
    for seed in range(5):
        data = generate_oriented_points(seed, 0, point_count)
        assert not fr.fit_custom(Cylinder, *data, max_iterations=300)
        assert not fr.fit_custom(StackedCylinder, np.hstack(data), max_iterations=300)


def test_fit_custom_rejects_random_points_for_model_with_steep_samples():
    accepted_count = 0
    for seed in range(100):
        points = np.random.default_rng([seed, 0]).uniform(0, 500, (20, 2))
        accepted_count += bool(fr.fit_custom(Parabola, points, min_samples=3, max_iterations=100))
    assert accepted_count <= 1


def test_fit_custom_skips_samples_within_majority_inliers():
    calls, data = [], generate_samples(inlier_count=290)
    fit = fr.fit_custom(make_counting_model(calls), *data, confidence=1, max_iterations=200)
    assert fit.iterations == 200
    assert fit.model.slope == pytest.approx(0.5, abs=0.002)
    assert len(calls) < 40


@pytest.mark.parametrize("method", ["classic", "preemptive"])
def test_fit_custom_with_published_method_solves_every_sample(method):
    calls, data = [], generate_samples(inlier_count=290)
    options = {"method": method, "threshold": 0.5, "confidence": 1, "max_iterations": 200}
    fr.fit_custom(make_counting_model(calls), *data, **options)
    assert calls.count(2) >= 200


@pytest.mark.parametrize("seed", range(10))
def test_fit_custom_keeps_accuracy_with_sentinel_values(seed):
    x, y = generate_samples(inlier_count=240)
    y[-30:] = 1e6 * np.random.default_rng(seed).normal(size=30)
    fit = fr.fit_custom(LinearModel, x, y, seed=seed)
    assert fit.model.slope == pytest.approx(0.5, abs=0.002)
    assert fit.threshold < 1


@pytest.mark.parametrize("dimension", [2, 3])
def test_fit_model_of_affine_transform_equals_fit_to_all_points(dimension):
    point_sets, _ = generate_problem("affine", dimension, 200, 150, 0.1)
    adapter = Adapter(transform.AffineTransform, tuple(point_sets), dimension + 1, None, None)
    expected = transform.AffineTransform.from_estimate(*point_sets).params
    np.testing.assert_allclose(adapter.fit_model(np.arange(350)).params, expected, 1e-8, 1e-8)


@pytest.mark.parametrize("bound", [1, 7, 96])
def test_draw_indices_repeats_none_until_all_are_drawn(bound):
    permutations = core.Generator(0).draw_indices(bound, 300 * bound).reshape(300, bound)
    assert (np.sort(permutations) == np.arange(bound)).all()
    assert permutations[:, 0].mean() == pytest.approx((bound - 1) / 2, abs=0.06 * bound)


def test_fit_custom_separates_parallel_lines_eight_std_devs_apart():
    merged_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.uniform(500, 1500, 200)
        y = rng.normal(0.5 * x + 8 * (np.arange(200) < 70))
        merged_count += fr.fit_custom(measure.LineModelND, np.c_[x, y]).inliers[:70].mean() > 0.5
    assert merged_count <= 3


@pytest.mark.parametrize("point_count", [1000, 10_000])
def test_fit_custom_makes_few_calls_at_eighty_percent_inliers(point_count, monkeypatch):
    calls, call_counts = [], []
    for name in ("fit_model", "evaluate_model"):
        method = getattr(Adapter, name)
        monkeypatch.setattr(Adapter, name, lambda *args, m=method: calls.append(m) or m(*args))
    for seed in range(21):
        point_sets, ground_truth = generate_primitive_problem("line", point_count, 0.8, seed)
        calls.clear()
        line = fr.fit_custom(measure.LineModelND, *point_sets).model
        assert compute_rms_error("line", (line.origin, line.direction), *ground_truth) < 0.15
        call_counts.append(len(calls))
    # Uniform sampling makes 15. A large input is evaluated in parts.
    assert np.median(call_counts) <= (9 if point_count == 1000 else 16)


def test_fit_custom_rejects_whole_data_when_least_squares_model_is_invalid():
    x, y = generate_samples()
    options = {"is_model_valid": lambda model, *_: model.slope < 0, "max_iterations": 50}
    assert not any(fr.fit_custom(LinearModel, x, y, seed=seed, **options) for seed in range(40))


def test_sample_background_shuffles_columns_and_fills_cube_of_used_ones():
    points = np.random.default_rng(0).uniform(0, [1, 10, 1000], (96, 3))
    is_used = np.array([True, True, False])
    background, has_gross_outliers = core.Generator(0).sample_background(points, is_used)
    shuffled, unchanged, uniform = background.reshape(3, 96, 3)
    np.testing.assert_array_equal(np.sort(shuffled, 0), np.sort(points, 0))
    np.testing.assert_array_equal(unchanged, points)
    assert (shuffled == points).mean() < 0.1
    assert np.ptp(uniform, 0) == pytest.approx([10] * 3, abs=1)
    assert not has_gross_outliers
    points[0, 1] = 1000
    assert core.Generator(0).sample_background(points, is_used)[1]
