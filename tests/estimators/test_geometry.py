import pickle

import cv2
import numpy as np
import pytest
from scipy.optimize import least_squares

import fastransac as fr
from benches.geometry.accuracy import compute_rotation_error
from benches.geometry.problems import K, project_points, unproject_pixels

from .synthetic import compute_sampson_distances, generate_problem

CAMERA_MODELS = {
    "radial": ([-0.25, 0.08, 1e-3, -2e-3, -0.01], "pinhole"),
    "prism": ([0.3, 0.1, 1e-3, 1e-3, 0.01, 0.5, 0.1, 0.02, 1e-3, -1e-3, 2e-3, 1e-3], "pinhole"),
    "fisheye": ([0.03, -0.01, 2e-3, -1e-4], "fisheye"),
}
parametrize_camera_models = pytest.mark.parametrize(
    "camera_model", CAMERA_MODELS.values(), ids=CAMERA_MODELS
)


@parametrize_camera_models
def test_camera_project_matches_opencv_and_unproject_inverts_it(camera_model):
    camera = pickle.loads(pickle.dumps(fr.Camera(K, *camera_model)))
    points = np.random.default_rng(0).uniform([-3, -3, 4], [3, 3, 8], (200, 3))
    library = cv2.fisheye if camera_model[1] == "fisheye" else cv2
    pixels = library.projectPoints(
        points[:, None], np.zeros(3), np.zeros(3), K, np.array(camera_model[0])
    )
    np.testing.assert_allclose(camera.project(points), pixels[0].reshape(-1, 2), atol=1e-8)
    unit_rays = points / np.linalg.norm(points, axis=1, keepdims=True)
    np.testing.assert_allclose(camera.unproject(camera.project(points)), unit_rays, atol=1e-10)


def test_camera_returns_nan_outside_field_of_view():
    assert np.isnan(fr.Camera(K).project([[0, 0, -1]])).all()
    assert np.isnan(fr.Camera(K, [-0.5, 0, 0, 0]).unproject([[5000, 0]])).all()


@parametrize_camera_models
def test_pose_estimators_recover_pose_with_lens_distortion(camera_model):
    camera, problem = fr.Camera(K, *camera_model), generate_problem("absolute_pose", 300)
    rng, R, t = np.random.default_rng(0), problem["R"], problem["t"]
    # A fisheye's field of view exceeds 180°, so some points get z <= 0.
    X = problem["X"] - [0, 0, 6 * (camera_model[1] == "fisheye")]
    x1, x2 = (camera.project(Y) + rng.normal(0, 0.3, (300, 2)) for Y in (X, X @ R.T + t))
    x2[:100] = x2[100:200]
    relative = fr.fit_essential(x1, x2, camera, camera)
    absolute = fr.fit_absolute_pose(x2, X, camera)
    for fit in (relative, absolute):
        assert compute_rotation_error(fit.R, R) < 0.1
        np.testing.assert_allclose(fit.t, t, atol=0.01)
        assert fit.inliers[100:].mean() > 0.98
        assert 0.9 < fit.threshold < 1.8
    errors = np.linalg.norm(absolute.transform(X) - x2, axis=1)
    np.testing.assert_allclose(absolute.residuals[100:], errors[100:], atol=1e-8)


def test_triangulate_minimizes_reprojection_error():
    problem = generate_problem("essential", 10, 1, 2)
    R, t, x1, x2 = (problem[name] for name in ("R", "t", "x1", "x2"))
    points = fr.triangulate(x1, x2, K @ np.eye(3, 4), K @ np.column_stack([R, t]))

    def compute_reprojection_errors(X, a, b):
        return (project_points(np.array([X, R @ X + t])) - [a, b]).ravel()

    for point, a, b in zip(points, x1, x2, strict=True):
        optimum = least_squares(
            compute_reprojection_errors, [0, 0, 8], args=(a, b), xtol=1e-14, ftol=1e-14, gtol=1e-14
        )
        np.testing.assert_allclose(point, optimum.x, atol=1e-5)


def compute_distance_up_to_sign(actual, expected):
    actual, expected = actual / np.linalg.norm(actual), expected / np.linalg.norm(expected)
    return min(np.abs(actual - expected).max(), np.abs(actual + expected).max())


def test_minimal_solvers_return_ground_truth_among_solutions():
    errors = []
    for seed in range(300):
        two_view, planar = (
            generate_problem("essential", 7, seed=seed),
            generate_problem("homography", 4, seed=seed),
        )
        absolute = generate_problem("absolute_pose", 3, seed=seed)
        E = np.cross(np.eye(3), two_view["t"]) @ two_view["R"]
        x1, x2, inverse_K = two_view["x1"], two_view["x2"], np.linalg.inv(K)
        cases = [
            (fr.solvers.homography_4point(planar["x1"], planar["x2"]), planar["H"]),
            (fr.solvers.fundamental_7point(x1, x2), inverse_K.T @ E @ inverse_K),
            (fr.solvers.essential_5point(unproject_pixels(x1[:5]), unproject_pixels(x2[:5])), E),
            (
                fr.solvers.p3p(unproject_pixels(absolute["x"]), absolute["X"]),
                np.column_stack([absolute["R"], absolute["t"]]),
            ),
        ]
        errors.append(
            [
                min(
                    [
                        1,
                        *(
                            compute_distance_up_to_sign(solution, expected)
                            for solution in solutions
                        ),
                    ]
                )
                for solutions, expected in cases
            ]
        )
    assert ((np.array(errors) < 1e-6).mean(0) >= [1, 1, 0.97, 1]).all()


def test_least_squares_solvers_match_opencv_and_ground_truth():
    two_view, planar = generate_problem("essential", 60, 1, 0.5), generate_problem("homography", 60)
    x1, x2 = two_view["x1"], two_view["x2"]
    opencv_F = cv2.findFundamentalMat(x1, x2, cv2.FM_8POINT)[0]
    estimated_F = fr.solvers.fundamental_8point(x1, x2)
    np.testing.assert_allclose(
        compute_sampson_distances(estimated_F, x1, x2),
        compute_sampson_distances(opencv_F, x1, x2),
        atol=0.02,
    )
    np.testing.assert_allclose(
        fr.solvers.homography_dlt(planar["x1"], planar["x2"]), planar["H"], atol=1e-8
    )
    a, b = unproject_pixels(x1)[:, :2], unproject_pixels(x2)[:, :2]
    R, t = fr.solvers.pose_from_essential(fr.solvers.essential_8point(a, b), a, b)
    assert compute_rotation_error(R, two_view["R"]) < 0.5
    assert t @ two_view["t"] > 0.999


def test_solvers_return_no_solution_for_degenerate_points():
    collinear = np.arange(8.0)[:, None] * [1, 2]
    assert fr.solvers.homography_4point(collinear[:4], collinear[:4]) == []
    assert fr.solvers.fundamental_7point(collinear[:7], collinear[:7]) == []
    assert fr.solvers.fundamental_8point(collinear, collinear) is None
    assert fr.solvers.homography_dlt(collinear * np.nan, collinear) is None
