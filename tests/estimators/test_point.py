import numpy as np
import pycolmap
import pytest
from scipy.optimize import least_squares

import fastransac as fr
from benches.geometry.cameras import (
    COLMAP_CAMERAS,
    generate_track,
    make_pycolmap_camera,
    transform_to_views,
)
from benches.geometry.problems import IMAGE_SIZE, K

CAMERA = fr.Camera(K)


def generate_observations(seed, view_count, outlier_count=0, noise=0.5, baseline=1.0):
    """Pixels, of which the first are outliers, their poses, and the point."""
    rng = np.random.default_rng(seed)
    poses, point = generate_track(rng, view_count, baseline)
    x = rng.normal(CAMERA.project(transform_to_views(poses, point)), noise)
    x[:outlier_count] = rng.random((outlier_count, 2)) * IMAGE_SIZE
    return x, poses, point


@pytest.mark.parametrize(
    ("view_count", "outlier_count"), [(2, 0), (3, 0), (3, 1), (4, 1), (5, 2), (12, 6), (200, 160)]
)
def test_fit_point_finds_inliers_and_its_covariance_covers_the_point(view_count, outlier_count):
    is_right, is_covered = [], []
    for seed in range(200):
        x, poses, point = generate_observations(seed, view_count, outlier_count)
        if fit := fr.fit_point(x, poses, K, covariance=True):
            error = fit.model - point
            is_right.append(fit.inliers[outlier_count:].mean() > 0.9 and np.abs(error).max() < 2)
            is_covered.append(error @ np.linalg.solve(fit.covariance, error) < 7.81)
    assert sum(is_right) >= 190
    assert np.mean(is_right) >= 0.98
    assert 0.9 <= np.mean(is_covered) <= 0.985


@pytest.mark.parametrize("view_count", [2, 3, 10])
def test_fit_point_recovers_exact_point_far_from_the_origin(view_count):
    x, poses, point = generate_observations(0, view_count, noise=0)
    origin = np.array([400_000.0, 5_700_000.0, 300.0])
    poses[:, :, 3] -= poses[:, :, :3] @ origin
    fit = fr.fit_point(x, poses, K)
    assert fit.inliers.all()
    np.testing.assert_allclose(fit.model, point + origin, rtol=0, atol=1e-6)


def test_fit_point_of_two_views_equals_triangulate():
    x, poses, _ = generate_observations(1, 2)
    expected = fr.triangulate(x[:1], x[1:], *(K @ poses))[0]
    np.testing.assert_allclose(fr.fit_point(x, poses, K).model, expected, atol=1e-3)


def test_fit_point_is_near_least_squares_and_reports_reprojection_errors():
    x, poses, point = generate_observations(0, 30, 10)
    fit = fr.fit_point(x, poses, K, covariance=True)

    def compute_errors(position):
        return CAMERA.project(transform_to_views(poses, position)) - x

    offset = fit.model - least_squares(lambda X: compute_errors(X)[10:].ravel(), point).x
    assert offset @ np.linalg.solve(fit.covariance, offset) < 1
    np.testing.assert_allclose(fit.residuals, np.linalg.norm(compute_errors(fit.model), axis=1))


def test_fit_point_accepts_the_same_pixel_in_every_view_of_a_turntable():
    angles = np.linspace(0, 6, 12)
    poses = [
        ([[c, 0, s], [0, 1, 0], [-s, 0, c]], [0, 0, 5])
        for c, s in zip(np.cos(angles), np.sin(angles), strict=True)
    ]
    fit = fr.fit_point(np.tile(K[:2, 2], (12, 1)), poses, K)
    assert fit.inliers.all()
    np.testing.assert_allclose(fit.model, 0, atol=1e-6)


@pytest.mark.parametrize("view_count", [2, 3, 4, 5, 8, 50])
def test_fit_point_rejects_random_observations(view_count):
    problems = [
        (*generate_observations(seed, view_count, view_count)[:2], K) for seed in range(1000)
    ]
    assert sum(map(bool, fr.fit_batch(fr.fit_point, problems))) <= 10


@pytest.mark.parametrize("baseline", [0, 1e-4])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("view_count", [2, 3, 20])
def test_fit_point_is_degenerate_without_parallax(view_count, noise, baseline):
    for seed in range(30):
        x, poses, _ = generate_observations(seed, view_count, 0, noise, baseline)
        fit = fr.fit_point(x, poses, K)
        assert fit.status == "degenerate" or (view_count == 2 and noise and not fit)
    assert "too little parallax" in fit.reason


def test_fit_point_takes_the_depth_from_a_few_views_after_many_at_rest():
    x, poses, point = generate_observations(0, 6, noise=0)
    views = [0] * 1000 + [1, 2, 3, 4, 5]
    fit = fr.fit_point(np.random.default_rng(0).normal(x[views], 0.5), poses[views], K)
    np.testing.assert_allclose(fit.model, point, atol=0.05)


def test_fit_point_rejects_chance_intersections_of_cameras_at_rest():
    views, accepted_count = np.repeat(np.arange(8), 10), 0
    for seed in range(100):
        x, poses, _ = generate_observations(seed, 8, 8)
        noisy = np.random.default_rng(seed).normal(x[views], 3)
        accepted_count += bool(fr.fit_point(noisy, poses[views], K))
    assert accepted_count <= 2


def test_fit_point_refuses_a_point_behind_the_cameras():
    _, poses, point = generate_observations(0, 6)
    assert not fr.fit_point(CAMERA.project(-transform_to_views(poses, -point)), poses, K)


def test_fit_point_takes_a_different_camera_in_each_view():
    cameras = [make_pycolmap_camera(name) for name in COLMAP_CAMERAS]
    poses, point = generate_track(np.random.default_rng(0), len(cameras))
    poses[-1] *= [[-1], [1], [-1]]  # The sphere faces away.
    pairs = zip(cameras, transform_to_views(poses, point), strict=True)
    x = np.array([camera.img_from_cam(in_camera) for camera, in_camera in pairs])
    x[[2, 7]] += [[30, 40], [np.nan, 0]]
    fit = fr.fit_point(x, [pycolmap.Rigid3d(pose) for pose in poses], cameras)
    np.testing.assert_allclose(fit.model, point, atol=1e-6)
    np.testing.assert_allclose(fit.residuals[~fit.inliers], [50, np.inf])


def test_fit_point_takes_rays_and_each_form_of_pose():
    x, poses, point = generate_observations(0, 6, 2, noise=0)
    square = np.concatenate([poses, np.tile([0, 0, 0, 1], (6, 1, 1))], axis=1)
    for arguments in [
        (CAMERA.unproject(x), poses, "rays"),
        (-CAMERA.unproject(x) * [1, -1, 1], poses * [[-1], [1], [-1]], ["rays"] * 6),
        (x, square, K.tolist()),
        (x, poses.tolist(), np.array([K] * 6)),
        (x, ((pose[:, :3], pose[:, 3]) for pose in poses), [K.tolist()] * 6),
    ]:
        np.testing.assert_allclose(fr.fit_point(*arguments).model, point, atol=1e-6)


@pytest.mark.parametrize("view_count", [2, 8])
def test_fit_point_follows_the_common_options(view_count):
    x, poses, point = generate_observations(0, view_count)
    assert fr.fit_point(x, poses, K, threshold=3).threshold == 3
    assert not fr.fit_point(x, poses, K, threshold=1e-3)
    assert not fr.fit_point(x, poses, K, min_inliers=view_count + 1)
    kept = fr.fit_point(x, poses, K, initial=point, keep_initial=True)
    np.testing.assert_allclose(kept.model, point)
    assert not fr.fit_point(x, poses, K, initial=point + 1, keep_initial=True)
    # A second candidate in the first view.
    matches = [*([view, view] for view in range(view_count)), [view_count, 0]]
    fit = fr.fit_point([*x, x[0] + [90, -170]], poses, K, matches=matches)
    assert fit.inliers.tolist() == [True] * view_count + [False]


@pytest.mark.parametrize("view_count", [0, 1])
def test_fit_point_needs_two_observations(view_count):
    fit = fr.fit_point(np.zeros((view_count, 2)), [np.eye(3, 4)] * view_count, K)
    assert (fit.status, fit.reason) == ("too_few", "point needs at least 2 finite observations.")


@pytest.mark.parametrize(
    ("second_pose", "cameras", "message"),
    [
        (2 * np.eye(3, 4), K, r"poses\[1\] must be .* not orthonormal"),
        (-np.eye(3, 4), K, r"poses\[1\] must be .* a reflection"),
        (np.full((3, 4), np.nan), K, r"poses\[1\] must be .* not finite"),
        ((np.eye(3), [1, 2]), K, r"t of poses\[1\] must have shape"),
        (np.eye(3, 4), [K] * 3, "one for each of 2 poses, not a list of 3"),
        (np.eye(3, 4), [K, K.T], r"cameras\[1\] must be"),
        (np.eye(3, 4), [K, "rays"], "cameras must not mix 'rays'"),
    ],
)
def test_fit_point_raises_for_invalid_pose_or_camera(second_pose, cameras, message):
    with pytest.raises(ValueError, match=message):
        fr.fit_point(np.zeros((2, 2)), [np.eye(3, 4), second_pose], cameras)
