"""`fit_essential` with an unknown focal length."""

import json
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fastransac as fr
from benches.geometry.accuracy import compute_relative_pose_error, compute_sampson_residuals
from fastransac.cli import main

from .test_rotation import IMAGE_SIZE, make_camera

CAMERA = make_camera()
CENTER = np.array([0, 0, 8])
ORBIT = Rotation.from_rotvec([5, 20, 3], degrees=True).as_matrix()
ROLL = Rotation.from_rotvec([0, 0, 20], degrees=True).as_matrix()
GENERAL = {"R": Rotation.from_rotvec([12, 8, 3], degrees=True).as_matrix(), "t": [-2, 0.3, 0.4]}
FORWARD = {"R": ROLL, "t": [0, 0, -1]}


def make_matches(
    R, t, cameras=(CAMERA, CAMERA), *, is_planar=False, noise=0.3, inlier_count=200, seed=0
):
    """300 correspondences, inliers first."""
    rng = np.random.default_rng(seed)
    X = rng.uniform([-4, -3, 4], [4, 3, 12], (20_000, 3))
    if is_planar:
        X[:, 2] = 8 + 0.4 * X[:, 0]
    pixels = np.hstack([cameras[0].project(X), cameras[1].project(X @ R.T + t)])
    pixels = pixels[((pixels >= 0) & (pixels < IMAGE_SIZE * 2)).all(axis=1)][:300]
    pixels[inlier_count:, 2:] = rng.random((300 - inlier_count, 2)) * IMAGE_SIZE
    return np.hsplit(rng.normal(pixels, noise), 2)


def fit_shared(x1, x2, **options):
    return fr.fit_essential(x1, x2, None, None, image_size=IMAGE_SIZE, **options)


@pytest.mark.parametrize("focal", [300, 700, 2000])
def test_fit_essential_estimates_shared_focal_length(focal):
    camera = make_camera(focal)
    x1, x2 = make_matches(**GENERAL, cameras=(camera, camera))
    fit, calibrated = fit_shared(x1, x2), fr.fit_essential(x1, x2, camera, camera)
    np.testing.assert_allclose(fit.cameras[1].K, camera.K, rtol=0.03)
    assert fit.camera is fit.cameras[0]
    assert fit.reason is None
    assert compute_relative_pose_error((fit.R, fit.t), GENERAL) < 1
    assert fit.configuration == "general"
    assert len(fit.poses) == 1
    assert fit.parallax_degrees == pytest.approx(calibrated.parallax_degrees, rel=0.05)
    expected = np.abs(compute_sampson_residuals(fit.F, x1, x2))
    np.testing.assert_allclose(fit.residuals[:200], expected[:200], atol=1e-6)


def test_fit_essential_recovers_exact_focal_length_from_few_exact_points():
    for seed in range(5):
        x1, x2 = make_matches(**GENERAL, noise=0, seed=seed)
        assert fit_shared(x1[:9], x2[:9]).camera.K[0, 0] == pytest.approx(700, rel=1e-6)


@pytest.mark.parametrize("known_view", [0, 1])
@pytest.mark.parametrize(
    "known",
    [make_camera(500), make_camera(600, [-0.1, 0, 0, 0]), make_camera(300, [0] * 4, "fisheye")],
)
def test_fit_essential_estimates_one_focal_length(known, known_view):
    cameras, arguments = [CAMERA, CAMERA], [None, None]
    cameras[known_view] = arguments[known_view] = known
    x1, x2 = make_matches(**GENERAL, cameras=cameras)
    fit = fr.fit_essential(x1, x2, *arguments, image_size=IMAGE_SIZE)
    assert fit.cameras[known_view] is known
    assert fit.camera is None
    np.testing.assert_allclose(fit.cameras[1 - known_view].K, CAMERA.K, rtol=0.03)
    assert compute_relative_pose_error((fit.R, fit.t), GENERAL) < 1
    kept = fr.fit_essential(x1, x2, *arguments, image_size=IMAGE_SIZE, initial=fit, keep_initial=1)
    np.testing.assert_allclose(kept.F, fit.F, atol=1e-7)


@pytest.mark.parametrize(("noise", "inlier_count"), [(0, 300), (0.5, 200)])
@pytest.mark.parametrize(
    ("scene", "configuration"),
    [
        ({"R": ORBIT, "t": CENTER - ORBIT @ CENTER}, "general"),
        ({"R": np.eye(3), "t": [1, 0, 0]}, "general"),
        ({"R": ROLL, "t": [1, 0.3, 0.5]}, "general"),
        ({**GENERAL, "is_planar": True}, "planar"),
        ({"R": ORBIT, "t": [0, 0, 0]}, "rotation"),
        ({"R": np.eye(3), "t": [0, 0, 0]}, "rotation"),
    ],
    ids=["orbit", "translation", "parallel_axes", "plane", "rotation", "no_motion"],
)
def test_fit_essential_reports_undetermined_focal_length(scene, configuration, noise, inlier_count):
    fits = [
        fit_shared(*make_matches(**scene, noise=noise, inlier_count=inlier_count, seed=seed))
        for seed in range(6)
    ]
    for fit in fits:
        assert fit.status == "degenerate"
        assert "focal length" in fit.reason
        assert fit.cameras is None
    assert sum(fit.configuration == configuration for fit in fits) >= 5


def test_fit_essential_on_axial_motion_returns_pose_and_no_camera():
    x1, x2 = make_matches(**FORWARD)
    fit = fit_shared(x1, x2, covariance=True)
    assert compute_relative_pose_error((fit.R, fit.t), FORWARD) < 0.5
    assert (fit.cameras, fit.F, fit.parallax_degrees) == (None, None, None)
    assert "not the focal length" in fit.reason
    assert np.isfinite(fit.covariance).all()


@pytest.mark.parametrize("focal", [160, 250, 700])
def test_fit_essential_on_nearly_axial_motion_returns_no_guessed_pose(focal):
    camera, errors = make_camera(focal), []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = camera.unproject(rng.random((150, 2)) * IMAGE_SIZE)
        X *= rng.uniform(4, 12, (150, 1)) / X[:, 2:]
        # Both epipoles are about 10 px from the principal point.
        R = Rotation.from_rotvec(rng.normal(0, 9 / focal, 3)).as_matrix()
        t = np.append(rng.normal(0, 10 / focal, 2), -1)
        fit = fit_shared(*rng.normal([camera.project(X), camera.project(X @ R.T + t)], 0.5))
        if fit and fit.cameras is None:
            errors.append(compute_relative_pose_error((fit.R, fit.t), {"R": R, "t": t}))
    assert max(errors) < 4


def test_fit_essential_with_unknown_focal_length_counts_half_of_its_samples():
    x1, x2 = make_matches(**GENERAL, noise=0, inlier_count=210)
    fit = fit_shared(x1, x2, method="classic", threshold=0.2, max_iterations=32)
    assert fit.confidence == pytest.approx(1 - (1 - 0.5 * 0.7**6) ** 32, abs=0.03)


def test_fit_essential_on_axial_motion_with_one_camera_is_degenerate():
    # A zoom of the unknown camera can reverse the direction of this motion.
    fit = fr.fit_essential(*make_matches(**FORWARD), CAMERA, None, image_size=IMAGE_SIZE)
    assert fit.status == "degenerate"


def test_fit_essential_covariance_is_wider_with_unknown_focal_length():
    x1, x2 = make_matches(**GENERAL)
    calibrated = fr.fit_essential(x1, x2, CAMERA, CAMERA, covariance=True).covariance
    covariance = fit_shared(x1, x2, covariance=True).covariance
    assert np.linalg.matrix_rank(covariance, 1e-13) == 5
    # A tilt's angle is inversely proportional to the focal length.
    assert covariance[0, 0] > 3 * calibrated[0, 0]


@pytest.mark.parametrize("method", ["auto", "classic", "preemptive"])
def test_fit_batch_with_unknown_focal_length_equals_single_call(method):
    x1, x2 = make_matches(**GENERAL)
    options = {"method": method, "threshold": 1.0}
    [fit] = fr.fit_batch(fr.fit_essential, [(x1, x2, None, None)], image_size=IMAGE_SIZE, **options)
    fit = pickle.loads(pickle.dumps(fit))
    np.testing.assert_array_equal(fit.residuals, fit_shared(x1, x2, **options).residuals)
    assert fit.camera.K[0, 0] == pytest.approx(700, rel=0.05)


def test_fit_instances_omits_motion_with_undetermined_focal_length():
    parts = [make_matches(**scene, inlier_count=300) for scene in (GENERAL, FORWARD)]
    x1, x2 = map(np.vstack, zip(*parts, strict=True))
    [fit] = fr.fit_instances(fr.fit_essential, x1, x2, None, None, image_size=IMAGE_SIZE)
    assert fit.camera.K[0, 0] == pytest.approx(700, rel=0.05)
    assert fit.inliers[:300].mean() > 0.9


@pytest.mark.parametrize(
    ("cameras", "image_size", "error", "message"),
    [
        ((CAMERA, None), None, TypeError, "camera2 is None, which needs image_size"),
        ((CAMERA, CAMERA), IMAGE_SIZE, TypeError, "image_size is only for"),
        ((None, None), (800, 0), ValueError, "image_size must be positive"),
        (("rays", None), IMAGE_SIZE, ValueError, "must not be 'rays' and None"),
    ],
)
def test_fit_essential_with_inconsistent_cameras_raises(cameras, image_size, error, message):
    with pytest.raises(error, match=message):
        fr.fit_essential(*make_matches(**GENERAL), *cameras, image_size=image_size)


@pytest.mark.parametrize(
    ("model", "t", "options", "key"),
    [
        ("essential", GENERAL["t"], [], "K"),
        ("essential", GENERAL["t"], ["--camera", "700,399.5,299.5"], "K2"),
        ("rotation", 0, [], "K"),
    ],
)
def test_fit_command_prints_estimated_focal_length(model, t, options, key, tmp_path, capsys):
    path = tmp_path / "matches.npy"
    np.save(path, np.hstack(make_matches(GENERAL["R"], t)))
    main(["fit", model, str(path), "--image-size", "800", "600", "--json", *options])
    assert json.loads(capsys.readouterr().out)[key][0][0] == pytest.approx(700, rel=0.03)
