import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import fastransac as fr
from benches.geometry.curved_shapes import (
    compute_cylinder_distances,
    compute_ellipse_distances,
    compute_ellipse_points,
)
from benches.scenarios import evaluate_cell
from fastransac import plot
from fastransac.cli import main

ELLIPSE = np.array([20, -10, 100, 55, 0.6])
FRAME = Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix()


def sample_ellipse(rng, count=200, degrees=360, noise=0.3, model=ELLIPSE):
    anomalies = np.radians(rng.uniform(0, degrees, count))
    return rng.normal(compute_ellipse_points(model, anomalies), noise)


def sample_cylinder(rng, count=500, degrees=180, noise=0.005, radius=1.0, length=3):
    """Points around the axis `FRAME[2]` through the origin, and their normals."""
    angles = np.radians(rng.uniform(0, degrees, count))
    normals = np.column_stack([np.cos(angles), np.sin(angles)]) @ FRAME[:2]
    points = radius * normals + rng.uniform(0, length, (count, 1)) * FRAME[2]
    return rng.normal(points, noise), normals


def sample_plane(rng, count, axes=FRAME[:2], origin=0, noise=0.005):
    return rng.normal(origin + rng.uniform(-6, 6, (count, 2)) @ axes, noise)


def sample_segment(rng, start, end, count=300):
    return rng.normal(start + rng.random((count, 1)) * np.subtract(end, start), 0.3)


def assert_true_cylinder(fit, radius=1.0, tolerance=0.01):
    assert fit, fit.reason
    assert fit.model[6] == pytest.approx(radius, abs=tolerance)
    assert_allclose(fit.model[3:6], FRAME[2], atol=tolerance)
    assert np.linalg.norm(np.cross(fit.model[:3], FRAME[2])) < 2 * tolerance


@pytest.mark.parametrize("minor", [100, 55, 10])
def test_fit_ellipse_residuals_are_geometric_distances(minor):
    rng = np.random.default_rng(0)
    inliers = sample_ellipse(rng, model=[20, -10, 100, minor, 0.6])
    points = np.vstack([inliers, rng.uniform(-150, 150, (150, 2)), [[20, -10]]])
    fit = fr.fit_ellipse(points)
    assert_allclose(fit.model[:4], [20, -10, 100, minor], atol=0.3)
    assert_allclose(fit.residuals, compute_ellipse_distances(fit.model, points), atol=1e-3)


@pytest.mark.parametrize("degrees", [360, 120])
def test_fit_ellipse_without_outliers_minimizes_geometric_error(degrees):
    points = sample_ellipse(np.random.default_rng(1), degrees=degrees)
    optimum = least_squares(compute_ellipse_distances, ELLIPSE, args=(points,))
    assert np.square(fr.fit_ellipse(points).residuals).sum() < 1.01 * 2 * optimum.cost


@pytest.mark.parametrize("seed", range(5))
def test_fit_ellipse_recovers_half_arc_among_outliers_far_from_origin(seed):
    rng, origin = np.random.default_rng(seed), np.array([4e5, 5e6])
    points = np.vstack([sample_ellipse(rng, degrees=180), rng.uniform(-150, 150, (200, 2))])
    model = fr.fit_ellipse(points + origin).model - [*origin, 0, 0, 0]
    assert_allclose(model[:4], ELLIPSE[:4], atol=2)
    assert model[4] == pytest.approx(ELLIPSE[4], abs=0.02)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("line_count", [250, 2000])
def test_fit_ellipse_ignores_larger_line(seed, line_count):
    rng = np.random.default_rng(seed)
    line = sample_segment(rng, [-200, 80], [200, 100], line_count)
    assert_allclose(fr.fit_ellipse(np.vstack([sample_ellipse(rng), line])).model, ELLIPSE, atol=0.3)


@pytest.mark.parametrize(
    "segments",
    [
        [([0, 0], [200, 90])],
        [([0, 0], [200, 0]), ([0, 30], [200, 30])],
        [([0, 0], [200, 0]), ([0, 0], [150, 120])],
        [([0, 0], [200, 0]), ([200, 0], [200, 90]), ([200, 90], [0, 90]), ([0, 90], [0, 0])],
    ],
    ids=["line", "parallel", "wedge", "rectangle"],
)
def test_fit_ellipse_on_lines_is_degenerate(segments):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        points = np.vstack([sample_segment(rng, *segment) for segment in segments])
        assert fr.fit_ellipse(points).status == "degenerate"


def test_fit_ellipse_on_parabola_is_degenerate():
    x = np.linspace(-100, 100, 200)
    points = np.random.default_rng(0).normal(np.column_stack([x, x * x / 100]), 0.3)
    assert fr.fit_ellipse(points).status == "degenerate"


def test_fit_ellipse_with_equal_limits_matches_fit_circle():
    points = sample_ellipse(np.random.default_rng(0), degrees=90, model=[5, 6, 50, 50, 0])
    circle = fr.fit_circle(points, min_radius=50, max_radius=50).model
    ellipse = fr.fit_ellipse(points, min_radius=50, max_radius=50).model
    assert_allclose(ellipse[:4], [*circle, 50], atol=0.02)


def test_fit_ellipse_accepts_initial_model_with_swapped_axes():
    points = sample_ellipse(np.random.default_rng(0))
    initial = [20, -10, 55, 100, 0.6 + np.pi / 2]
    assert_allclose(fr.fit_ellipse(points, initial=initial, keep_initial=True).model, ELLIPSE)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("degrees", [360, 180, 90])
@pytest.mark.parametrize("has_normals", [False, True])
def test_fit_cylinder_recovers_arc_among_outliers(seed, degrees, has_normals):
    rng = np.random.default_rng(seed)
    points, normals = sample_cylinder(rng, degrees=degrees)
    points = np.vstack([points, rng.uniform(-3, 3, (500, 3))])
    normals = rng.normal(np.vstack([normals, rng.normal(size=(500, 3))]), 0.05)
    fit = fr.fit_cylinder(points, normals if has_normals else None)
    assert_true_cylinder(fit, tolerance=0.015)
    assert_allclose(fit.residuals, compute_cylinder_distances(fit.model, points), atol=1e-9)


def test_fit_cylinder_with_unoriented_and_missing_normals_finds_five_percent():
    rng = np.random.default_rng(0)
    points, normals = sample_cylinder(rng, 200)
    normals *= rng.choice([-3, 0.1], (200, 1))
    normals[:20], normals[20:30] = np.nan, 0
    points = np.vstack([points, rng.uniform(-3, 3, (3800, 3))])
    fit = fr.fit_cylinder(points, np.vstack([normals, rng.normal(size=(3800, 3))]))
    assert_true_cylinder(fit)
    assert fit.inliers[:30].mean() > 0.9


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("options", [{}, {"max_radius": 3}, {"threshold": 0.02}])
def test_fit_cylinder_ignores_larger_floor_and_wall(seed, options):
    rng = np.random.default_rng(seed)
    planes = [sample_plane(rng, 4000), sample_plane(rng, 2000, FRAME[1:], 4 * FRAME[0])]
    fit = fr.fit_cylinder(np.vstack([sample_cylinder(rng)[0], *planes]), seed=seed, **options)
    assert_true_cylinder(fit)
    assert fit.inliers[:500].mean() > 0.98


@pytest.mark.parametrize("name", ["plane", "bent", "parallel", "corner", "line", "ring"])
def test_fit_cylinder_on_flats_is_degenerate(name):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        plane = sample_plane(rng, 1000)
        points = {
            "plane": plane,
            "bent": sample_cylinder(rng, 1000, degrees=4, radius=100)[0],
            "parallel": np.vstack([plane, sample_plane(rng, 1000, origin=FRAME[2])]),
            "corner": np.vstack([plane, sample_plane(rng, 1000, FRAME[1:], 6 * FRAME[0])]),
            "line": sample_plane(rng, 300, FRAME[[0, 0]]),
            "ring": sample_cylinder(rng, length=0)[0],
        }[name]
        assert fr.fit_cylinder(points).status == "degenerate"


def sample_furnished_room(rng):
    """The faces of a box of 8 × 5 × 3, and of 25 small boxes of any orientation in it."""

    def sample_box(count, half_size):
        points = rng.uniform(-1, 1, (count, 3))
        points[np.arange(count), rng.integers(0, 3, count)] = rng.choice([-1, 1], count)
        return points * half_size

    boxes = [sample_box(5000, [4, 2.5, 1.5])]
    for R in Rotation.from_quat(rng.normal(size=(25, 4))).as_matrix():
        center = rng.uniform(-1, 1, 3) * [3.5, 2, 1]
        boxes.append(sample_box(300, rng.uniform(0.1, 0.4, 3)) @ R + center)
    return rng.normal(np.vstack(boxes), 0.005)


def test_fit_cylinder_rarely_accepts_a_shape_through_furnished_room():
    rooms = [sample_furnished_room(np.random.default_rng(seed)) for seed in range(10)]
    assert sum(bool(fr.fit_cylinder(room)) for room in rooms) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_fit_cylinder_finds_column_in_furnished_room(seed):
    rng = np.random.default_rng(seed)
    column = sample_cylinder(rng, 4000, radius=0.4, length=1.4)[0]
    fit = fr.fit_cylinder(np.vstack([sample_furnished_room(rng), column]), seed=seed)
    assert_true_cylinder(fit, 0.4)


def test_fit_cylinder_does_not_take_uneven_arc_for_polygon():
    for seed in range(40):
        points, normals = sample_cylinder(np.random.default_rng(seed), 2000, 170, 0.01)
        waves = np.sin(4 * points[:, :1] + seed) * np.cos(3 * points[:, 2:])
        assert_true_cylinder(fr.fit_cylinder(points + 0.05 * waves * normals), tolerance=0.03)


@pytest.mark.parametrize("name", ["cylinder", "ellipse"])
@pytest.mark.parametrize("outliers", ["clustered", "windowed", "one_sided"])
def test_curved_shapes_rarely_accept_structured_outliers(name, outliers):
    result = evaluate_cell(f"{name}/size=50,inlier_ratio=0,outliers={outliers}", range(100))
    assert result.default["wrong"] <= 4


@pytest.mark.parametrize("ring_count", [2, 4, 20])
def test_fit_cylinder_recovers_exact_rings_along_coordinate_axis(ring_count):
    angles, heights = np.mgrid[0:6:40j, 0:ring_count].reshape(2, -1)
    fit = fr.fit_cylinder(np.column_stack([heights, 2 * np.cos(angles), 2 * np.sin(angles)]))
    assert_allclose(fit.model[1:], [0, 0, 1, 0, 0, 2], atol=1e-6)


def test_fit_cylinder_radius_limits_select_and_constrain_radius():
    rng = np.random.default_rng(0)
    points = np.vstack([sample_cylinder(rng, 400, radius=2)[0], sample_cylinder(rng, 300)[0]])
    assert_true_cylinder(fr.fit_cylinder(points), 2)
    assert_true_cylinder(fr.fit_cylinder(points, max_radius=1.5), 1)
    known = fr.fit_cylinder(points, min_radius=1.002, max_radius=1.002)
    assert_true_cylinder(known)
    assert known.model[6] == 1.002


def test_fit_instances_finds_each_cylinder_on_a_floor():
    rng = np.random.default_rng(0)
    second = sample_cylinder(rng, 400, radius=0.5)[0] + 3 * FRAME[0]
    points = np.vstack([sample_cylinder(rng, 800)[0], second, sample_plane(rng, 2500)])
    fits = fr.fit_instances(fr.fit_cylinder, points)
    assert_allclose([fit.model[6] for fit in fits], [1, 0.5], atol=0.01)


def test_fit_instances_finds_each_ellipse_beside_a_line():
    rng, second = np.random.default_rng(0), [60, 40, 50, 30, -1]
    shapes = [sample_ellipse(rng, 300), sample_ellipse(rng, model=second)]
    points = np.vstack([*shapes, sample_segment(rng, [-150, 120], [150, 130])])
    fits = fr.fit_instances(fr.fit_ellipse, points)
    assert_allclose([fit.model for fit in fits], [ELLIPSE, second], atol=0.3)


def test_fit_batch_of_cylinders_equals_single_calls_and_ignores_nan():
    rng = np.random.default_rng(0)
    points, normals = sample_cylinder(rng)
    scene = np.vstack([points, sample_plane(rng, 9000)])
    fits = fr.fit_batch(fr.fit_cylinder, [(scene,), (points, normals)])
    assert_array_equal(fits[0].model, fr.fit_cylinder([[np.nan] * 3, *scene], threads=2).model)
    assert_array_equal(fits[1].model, fr.fit_cylinder(points, normals).model)


@pytest.mark.parametrize(("estimator", "dimensions"), [(fr.fit_ellipse, 2), (fr.fit_cylinder, 3)])
def test_curved_shapes_report_too_few_and_random_points(estimator, dimensions):
    points = np.random.default_rng(0).uniform(0, 1, (300, dimensions))
    assert estimator(points).status == "no_consensus"
    assert estimator(points, max_iterations=100).iterations <= 100
    assert [estimator(points[:count]).status for count in (0, 5)] == ["too_few"] * 2
    assert estimator(0 * points).status == "degenerate"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"normals": np.ones((9, 3))}, ValueError, "normals has 9 rows"),
        ({"normals": np.ones((10, 2))}, ValueError, "normals must have shape"),
        ({"normals": np.ones((10, 3)), "matches": [[0, 0]]}, TypeError, "matches"),
        ({"min_radius": 2, "max_radius": 1}, ValueError, "max_radius"),
    ],
)
def test_fit_cylinder_error_names_invalid_argument(options, error, message):
    with pytest.raises(error, match=message):
        fr.fit_cylinder(np.ones((10, 3)), **options)


def test_plots_draw_fitted_ellipse_and_cross_section():
    rng = np.random.default_rng(0)
    points = sample_ellipse(rng)
    curve = plot.ellipse(points, fr.fit_ellipse(points)).lines[0].get_xydata()
    assert compute_ellipse_distances(ELLIPSE, curve).max() < 0.3
    points = sample_cylinder(rng)[0]
    inliers = plot.cylinder(points, fr.fit_cylinder(points)).collections[1].get_offsets()
    assert_allclose(np.hypot(*inliers.T), 1, atol=0.03)
    assert plot.cylinder([], fr.fit_cylinder([])).get_title() == "no cylinder"


@pytest.mark.parametrize("name", ["ellipse", "cylinder"])
def test_fit_command_prints_and_plots_curved_shape(name, tmp_path, capsys):
    rng, path, figure = np.random.default_rng(0), tmp_path / "points.npy", tmp_path / "fit.png"
    points = sample_ellipse(rng) if name == "ellipse" else sample_cylinder(rng)[0]
    np.save(path, points)
    assert main(["fit", name, str(path), "--json", "--plot", str(figure)]) == 0
    expected = getattr(fr, f"fit_{name}")(points).model
    assert_allclose(json.loads(capsys.readouterr().out)["model"], expected)
    assert figure.stat().st_size > 5000


@pytest.mark.parametrize(("level_count", "point_count"), [(3, 12), (5, 12), (5, 20), (6, 30)])
@pytest.mark.parametrize(("estimator", "dimension"), [(fr.fit_cylinder, 3), (fr.fit_ellipse, 2)])
def test_curved_shapes_reject_random_points_of_small_lattice(
    estimator, dimension, level_count, point_count
):
    clouds = np.random.default_rng(0).integers(0, level_count, (20, point_count, dimension))
    assert sum(bool(estimator(cloud, max_iterations=2000)) for cloud in clouds) <= 1


@pytest.mark.parametrize("frame", [np.eye(3), FRAME])
def test_fit_cylinder_rejects_exact_fit_to_columns_of_rounded_points(frame):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        points = np.column_stack([rng.normal(0, 2, (1500, 2)).round(), rng.uniform(0, 100, 1500)])
        fit = fr.fit_cylinder(points @ frame, seed=seed)
        assert not fit or fit.threshold > 0.25


@pytest.mark.parametrize("outlier_count", [0, 40])
def test_fit_cylinder_accepts_exact_vertices_of_mesh(outlier_count):
    angles, heights = np.mgrid[:16, :5].reshape(2, -1) * [[np.pi / 8], [0.6]]
    vertices = np.column_stack([np.cos(angles), np.sin(angles), heights])
    outliers = np.random.default_rng(0).uniform(-3, 3, (outlier_count, 3))
    assert_true_cylinder(fr.fit_cylinder(np.vstack([vertices, outliers]) @ FRAME))
