"""`fit_two_view` distinguishes general motion, a planar scene and a pure rotation."""

import numpy as np
import pytest

import fastransac as fr
from benches.geometry.accuracy import compute_rotation_error
from benches.geometry.problems import K, make_rotation, project_points, unproject_pixels

from .synthetic import compute_fit_error, compute_reference_residuals, fit_problem, generate_problem


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_fit_two_view_classifies_general_planar_and_rotation(calibrated, noise):
    cameras = (K, K) if calibrated else ()
    for seed in range(8):
        for planar_fraction in (0, 0.9):
            general = generate_problem(
                "essential", 400, 0.7, noise, seed, planar_fraction=planar_fraction
            )
            fit = fr.fit_two_view(general["x1"], general["x2"], *cameras)
            assert fit.kind == "general"
            assert compute_fit_error("essential" if calibrated else "fundamental", fit, general) < 3

        planar = generate_problem("essential", 300, 0.7, noise, seed, planar_fraction=1)
        fit = fr.fit_two_view(planar["x1"], planar["x2"], *cameras)
        assert fit.kind == "planar"
        assert fit.inliers[planar["inliers"]].mean() > 0.98
        if calibrated:
            assert 1 <= len(fit.poses) <= 2
            assert any(
                compute_rotation_error(R, planar["R"]) < 0.5 and t @ planar["t"] > 0.995
                for R, t in fit.poses
            )

        rng = np.random.default_rng(seed)
        R, x1 = make_rotation(rng.normal(0, 0.1, 3)), planar["x1"]
        x2 = np.where(
            planar["inliers"][:, None], project_points(unproject_pixels(x1) @ R.T), planar["x2"]
        )
        x2 += rng.normal(0, noise, x2.shape)
        fit = fr.fit_two_view(x1, x2, *cameras)
        assert fit.kind == "rotation"
        expected = compute_reference_residuals("homography", fit, {"x1": x1, "x2": x2})
        np.testing.assert_allclose(fit.residuals, expected, atol=1e-7)
        np.testing.assert_array_equal(fit.inliers, expected <= fit.threshold)
        if calibrated:
            assert compute_rotation_error(fit.R, R) < 0.05
            assert not fit.t.any()


def test_fit_two_view_pose_on_nearly_planar_scene_is_as_accurate_as_essential():
    problem = generate_problem("essential", 500, 0.8, 0.5, depths=(5, 7), planar_fraction=0.97)
    fit = fr.fit_two_view(problem["x1"], problem["x2"], K, K)
    assert fit.kind == "planar"
    assert compute_fit_error("essential", fit, problem) <= compute_fit_error(
        "essential", fit_problem("essential", problem), problem
    )


def test_fit_two_view_applies_options():
    problem = generate_problem("essential", 300, 0.7, 0.5, planar_fraction=1)
    views = problem["x1"], problem["x2"]
    with pytest.raises(ValueError, match="matches"):
        fr.fit_two_view(*views, matches="all")
    fit = fr.fit_two_view(*views, K, K, sample_from=np.arange(300) < 60, time_limit=60)
    assert fit.kind == "planar"
    assert fit.inliers[problem["inliers"]].mean() > 0.98


def test_fit_two_view_detects_rotation_with_wide_fisheye():
    camera = fr.Camera(
        np.diag([0.4, 0.4, 1]) @ K + [[0, 0, 307], [0, 0, 230], [0, 0, 0]], None, "fisheye"
    )
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x1, R = rng.uniform(0, [1024, 768], (300, 2)), make_rotation(rng.normal(0, 0.08, 3))
        x2 = camera.project(camera.unproject(x1) @ R.T) + rng.normal(0, 0.5, x1.shape)
        fit = fr.fit_two_view(x1, x2, camera, camera)
        assert fit.kind == "rotation"
        assert compute_rotation_error(fit.R, R) < 0.1


def test_fit_two_view_rejects_random_matches():
    problem = generate_problem("essential", 300, 0)
    assert fr.fit_two_view(problem["x1"], problem["x2"], K, K).status == "no_consensus"
