"""`fit_rotation`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import chdtri

import fastransac as fr

IMAGE_SIZE = (800, 600)


def make_camera(focal=700.0, distortion=None, model="pinhole"):
    return fr.Camera([[focal, 0, 399.5], [0, focal, 299.5], [0, 0, 1]], distortion, model)


def make_matches(camera1, camera2, degrees=(4, 18, 3), noise=0.5, inlier_count=120, seed=0):
    """300 correspondences, inliers first, and the true rotation."""
    rng = np.random.default_rng(seed)
    R = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    x1 = rng.random((5000, 2)) * IMAGE_SIZE
    x2 = camera2.project(camera1.unproject(x1) @ R.T)
    is_visible = ((x2 >= 0) & (x2 < IMAGE_SIZE)).all(axis=1)
    x1, x2 = (x[is_visible][:300] + rng.normal(0, noise, (300, 2)) for x in (x1, x2))
    x2[inlier_count:] = rng.random((300 - inlier_count, 2)) * IMAGE_SIZE
    return x1, x2, R


def compute_degrees(R, expected):
    return np.degrees(Rotation.from_matrix(R @ expected.T).magnitude())


@pytest.mark.parametrize(
    "camera2",
    [make_camera(), make_camera(900, [-0.2, 0.05, 0, 0]), make_camera(400, [0] * 4, "fisheye")],
)
def test_fit_rotation_recovers_rotation_between_calibrated_cameras(camera2):
    x1, x2, R = make_matches(make_camera(), camera2)
    fit = fr.fit_rotation(x1, x2, make_camera(), camera2)
    assert fit.kind == "rotation"
    assert not fit.t.any()
    assert compute_degrees(fit.R, R) < 0.05
    assert fit.inliers[:120].mean() > 0.95
    assert fit.inliers[120:].sum() <= 1
    distances = np.linalg.norm(fit.transform(x1) - x2, axis=1)
    np.testing.assert_allclose(fit.residuals[:120], distances[:120], atol=0.01)


def test_fit_rotation_keeps_initial_fit_or_model():
    camera = make_camera()
    x1, x2, _ = make_matches(camera, camera)
    fit = fr.fit_rotation(x1, x2, camera, camera)
    for initial in (fit, fit.model, -3 * fit.model):
        kept = fr.fit_rotation(x1, x2, camera, camera, initial=initial, keep_initial=True)
        np.testing.assert_allclose(kept.R, fit.R, atol=1e-6)


@pytest.mark.parametrize("camera", ["rays", make_camera(250, [0] * 4, "fisheye")])
def test_fit_rotation_recovers_rotation_of_rays_beyond_90_degrees(camera):
    rays = Rotation.random(100, rng=0).apply([0, 0, 1])
    R = Rotation.from_rotvec([1, 2, -0.5]).as_matrix()
    x1, x2 = (x if camera == "rays" else camera.project(x) for x in (rays, rays @ R.T))
    fit = fr.fit_rotation(x1, np.vstack([x2[:70], x2[:30]]), camera, camera)
    assert compute_degrees(fit.R, R) < 1e-4
    assert fit.inliers.sum() == 70


@pytest.mark.parametrize(
    ("focal", "k1", "degrees"),
    [(700, 0, (4, 18, 3)), (700, -0.25, (3, 25, 2)), (700, 0.2, (20, 5, 80)), (300, 0, (0, 60, 0))],
)
def test_fit_rotation_estimates_focal_length_and_distortion(focal, k1, degrees):
    camera = make_camera(focal, [k1, 0, 0, 0])
    x1, x2, R = make_matches(camera, camera, degrees, noise=0.3)
    fit = fr.fit_rotation(x1, x2, None, None, image_size=IMAGE_SIZE)
    np.testing.assert_allclose(fit.camera.K, camera.K, rtol=0.02)
    np.testing.assert_allclose(fit.camera.distortion, camera.distortion, atol=0.02)
    assert compute_degrees(fit.R, R) < 0.5
    assert fit.cameras == (fit.camera, fit.camera)
    distances = np.linalg.norm(fit.transform(x1) - x2, axis=1)
    np.testing.assert_allclose(fit.residuals[fit.inliers], distances[fit.inliers], atol=1e-4)
    assert fit.inliers[:120].mean() > 0.9


def test_fit_rotation_recovers_exact_camera_from_exact_data():
    camera = make_camera(900, [-0.12, 0, 0, 0])
    x1, x2, _ = make_matches(camera, camera, noise=0)
    fit = fr.fit_rotation(x1, x2, None, None, image_size=IMAGE_SIZE)
    np.testing.assert_allclose([fit.camera.K[0, 0], fit.camera.distortion[0]], [900, -0.12], 1e-6)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 0, 25)])
@pytest.mark.parametrize(("noise", "inlier_count"), [(0, 300), (0.5, 120)])
def test_fit_rotation_without_tilt_reports_undetermined_focal_length(degrees, noise, inlier_count):
    for seed in range(10):
        x1, x2, _ = make_matches(make_camera(), make_camera(), degrees, noise, inlier_count, seed)
        fit = fr.fit_rotation(x1, x2, None, None, image_size=IMAGE_SIZE)
        assert fit.status == "degenerate"
        assert "focal length" in fit.reason
        assert fit.cameras is None


def test_fit_rotation_keeps_initial_camera_or_finds_it_from_homography():
    for k1, get_initial in ((-0.1, lambda fit: fit), (0, lambda fit: fit.model)):
        camera = make_camera(700, [k1, 0, 0, 0])
        arguments = (*make_matches(camera, camera, noise=0)[:2], None, None)
        initial = get_initial(fr.fit_rotation(*arguments, image_size=IMAGE_SIZE))
        kept = fr.fit_rotation(
            *arguments, image_size=IMAGE_SIZE, initial=initial, keep_initial=True, threshold=0.1
        )
        assert kept.camera.K[0, 0] == pytest.approx(700, rel=1e-5)
        assert kept.inliers.sum() == 120


def test_fit_rotation_with_one_camera_raises():
    x = np.zeros((5, 2))
    with pytest.raises(TypeError, match="both or neither"):
        fr.fit_rotation(x, x, make_camera(), None, image_size=IMAGE_SIZE)


def test_fit_rotation_rejects_random_correspondences():
    camera = make_camera()
    for seed in range(5):
        x1, x2, _ = make_matches(camera, camera, inlier_count=0, seed=seed)
        assert fr.fit_rotation(x1, x2, camera, camera).status == "no_consensus"
        assert not fr.fit_rotation(x1, x2, None, None, image_size=IMAGE_SIZE)


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_fit_rotation_covariance_covers_true_rotation(is_calibrated):
    camera, covered_count = make_camera(), 0
    cameras, size = ((camera, camera), None) if is_calibrated else ((None, None), IMAGE_SIZE)
    for seed in range(200):
        x1, x2, R = make_matches(camera, camera, seed=seed)
        fit = fr.fit_rotation(x1, x2, *cameras, image_size=size, covariance=True)
        error = Rotation.from_matrix(R @ fit.R.T).as_rotvec()
        covered_count += error @ np.linalg.solve(fit.covariance[:3, :3], error) < chdtri(3, 0.05)
    assert np.isinf(fit.covariance.diagonal()[3:]).all()
    assert 176 <= covered_count < 200


def test_fit_rotation_with_equal_matrices_has_one_camera():
    camera, other = make_camera(), make_camera(710)
    x1, x2, _ = make_matches(camera, camera)
    assert fr.fit_rotation(x1, x2, camera.K, camera.K).camera == camera
    assert fr.fit_rotation(x1, x2, camera.K, other.K).camera is None


def test_fit_rotation_on_orbit_around_plane_returns_no_focal_length_at_its_limit():
    camera, R = make_camera(), Rotation.from_rotvec([0, 15, 0], degrees=True).as_matrix()
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-2, 2, (150, 3))
        X[:, 2] = 0.1 * X[:, 0]
        x1, x2 = rng.normal([camera.project(Y + np.array([0, 0, 6])) for Y in (X, X @ R.T)], 0.5)
        assert fr.fit_rotation(x1, x2, None, None, image_size=IMAGE_SIZE).status == "degenerate"
