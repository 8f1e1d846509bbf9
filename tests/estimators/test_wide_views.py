"""Two views through lenses that have no pinhole equivalent."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import fastransac as fr
from benches.geometry.accuracy import compute_rotation_error
from benches.geometry.cameras import COLMAP_CAMERAS, generate_rays
from benches.geometry.problems import K

T = np.array([0.6, 0.0, 0.8])
SMALL_ROTATION = Rotation.from_rotvec([0.05, -0.15, 0.1]).as_matrix()
HALF_TURN = Rotation.from_rotvec([0.1, 3.0, 0.2]).as_matrix()
RAYS = fr.Camera(np.eye(3), model="rays")
SPHERE, FISHEYE, RADIAL = (
    fr.Camera.from_colmap(name, COLMAP_CAMERAS[name][0])
    for name in ("EQUIRECTANGULAR", "OPENCV_FISHEYE", "RADIAL")
)
# The camera, its rotation, the scene's angle from the z axis in degrees, and that axis's sign.
VIEWS = {
    "sphere": (SPHERE, HALF_TURN, 180, 1),
    "sphere, scene behind": (SPHERE, SMALL_ROTATION, 60, -1),
    "fisheye": (FISHEYE, SMALL_ROTATION, 105, 1),
    "radial": (RADIAL, SMALL_ROTATION, 40, 1),
    "rays": (RAYS, HALF_TURN, 180, 1),
    "rays, scene behind": (RAYS, SMALL_ROTATION, 20, -1),
}
parametrize_views = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def generate_pair(view, configuration, count=300):
    """The noisy points of both views, and the scene."""
    (camera, R, max_degrees, sign), rng = view, np.random.default_rng(0)
    rays = sign * generate_rays(rng, 4 * count, max_degrees)
    if configuration == "planar":
        cosines = rays @ ([0, 1, 0] if max_degrees > 90 else [0.3, 0.2, sign])
        X = (4 * rays / cosines[:, None])[cosines > 0.2][:count]
    else:
        X = rays[:count] * rng.uniform(4, 10, (count, 1))
    moved, noise = X @ R.T + T * (configuration != "rotation"), 5e-4 if camera == RAYS else 0.3
    return *(rng.normal(camera.project(points), noise) for points in (X, moved)), X


@parametrize_views
@pytest.mark.parametrize("configuration", ["general", "planar", "rotation"])
def test_fit_two_view_selects_configuration_with_inliers_in_all_directions(view, configuration):
    (camera, R, *_), (x1, x2, _) = view, generate_pair(view, configuration)
    x2[:100] = x2[100:200]
    fit = fr.fit_two_view(x1, x2, camera, camera)
    assert fit.kind == fr.fit_essential(x1, x2, camera, camera).configuration == configuration
    assert fit.inliers[100:].mean() > 0.97
    expected_t = T * (configuration != "rotation")
    assert any(
        compute_rotation_error(pose[0], R) < 0.3 and np.abs(pose[1] - expected_t).max() < 0.05
        for pose in fit.poses
    )
    if configuration != "general":
        offsets = fit.transform(x1) - (x2 if camera != RAYS else camera.unproject(x2))
        if camera == SPHERE:
            offsets[:, 0] = (offsets[:, 0] + 1000) % 2000 - 1000
        errors = np.linalg.norm(offsets, axis=1)
        np.testing.assert_allclose(fit.residuals[fit.inliers], errors[fit.inliers], rtol=0.05)


@pytest.mark.parametrize("name", ["sphere", "fisheye", "rays"])
def test_fit_f_relates_the_undistorted_pixels_of_wide_cameras(name):
    camera, X = VIEWS[name][0], generate_pair(VIEWS[name], "general")[2]
    x1, x2 = camera.project(X), camera.project(X @ SMALL_ROTATION.T + T)
    F = fr.fit_essential(x1, x2, camera, camera).F
    first, second = (np.column_stack([camera.undistort(x), np.ones(len(x))]) for x in (x1, x2))
    cosines = np.einsum("ni,ij,nj->n", second, F, first) / np.linalg.norm(first @ F.T, axis=1)
    assert np.nanmax(np.abs(cosines) / np.linalg.norm(second, axis=1)) < 1e-6


@pytest.mark.parametrize(
    "view", [*VIEWS.values(), (fr.Camera(K), SMALL_ROTATION, 30, 1)], ids=[*VIEWS, "pinhole"]
)
def test_triangulate_with_fit_minimizes_the_error_in_the_lens_pixels(view):
    camera, (x1, x2, X) = view[0], generate_pair(view, "general")
    fit = fr.fit_essential(x1, x2, camera, camera)
    points = fr.triangulate(x1, x2, fit)
    np.testing.assert_array_equal(points, fr.triangulate(x1, x2, fit=fit))
    assert np.median(np.linalg.norm(points - X, axis=1)) < 0.3

    def compute_errors(point, observed):
        return (camera.project([point, fit.R @ point + fit.t]) - observed).ravel()

    for index in range(5):
        observed = np.array([x1[index], x2[index]])
        optimum = least_squares(compute_errors, X[index], args=(observed,), gtol=1e-14)
        cost = np.square(compute_errors(points[index], observed)).sum() / 2
        assert cost == pytest.approx(optimum.cost, rel=0.01)


def test_triangulate_raises_for_a_fit_without_depths():
    x1, x2, _ = generate_pair(VIEWS["radial"], "rotation")
    for fit, message in [
        (fr.fit_essential(x1, x2, RADIAL, RADIAL), "rotation with a zero t"),
        (fr.fit_fundamental(x1, x2), "must be a relative pose with its cameras"),
        (fr.fit_essential(x1[:3], x2[:3], RADIAL, RADIAL), "fit has no model"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.triangulate(x1, x2, fit)
    for arguments in [(np.eye(3, 4),), (fit, np.eye(3, 4)), ()]:
        with pytest.raises(TypeError, match="either both P1 and P2, or a fit"):
            fr.triangulate(x1, x2, *arguments)


@pytest.mark.parametrize("name", ["sphere", "fisheye", "radial"])
def test_match_guided_with_relative_pose_equals_match_masked_by_its_residuals(name):
    camera, (x1, x2, _) = VIEWS[name][0], generate_pair(VIEWS[name], "general", 150)
    fit, rng = fr.fit_essential(x1, x2, camera, camera), np.random.default_rng(1)
    pairs = np.indices((150, 150)).reshape(2, -1).T
    options = {"initial": fit, "keep_initial": True, "max_false_alarms": np.inf, "threshold": 0.05}
    all_pairs = fr.fit_essential(x1[pairs[:, 0]], x2[pairs[:, 1]], camera, camera, **options)
    a, b = (fr.Features(x, rng.normal(size=(150, 8))) for x in (x1, x2))
    expected = fr.match(a, b, mask=all_pairs.residuals.reshape(150, 150) <= 6).pairs
    assert len(expected) > 40
    np.testing.assert_array_equal(
        fr.match_guided(a, b, fit, threshold=6, max_distance=None).pairs, expected
    )


def test_match_guided_with_rotation_finds_pairs_across_the_seam():
    x1, x2, _ = generate_pair(VIEWS["sphere"], "rotation")
    fit = fr.fit_two_view(x1, x2, SPHERE, SPHERE)
    x1[0], x2[0] = SPHERE.project(SPHERE.unproject([[-0.3, 400]]) @ fit.R)[0], [1999.3, 400]
    a, b = (fr.Features(x, np.eye(300)) for x in (x1, x2))
    assert cdist(fit.transform(x1[:1]), x2[:1]) > 1999
    assert [0, 0] in fr.match_guided(a, b, fit).pairs.tolist()


def test_calls_on_images_raise_for_a_fit_of_rays():
    fit = fr.fit_two_view(*generate_pair(VIEWS["rays"], "rotation")[:2], "rays", "rays")
    features = fr.Features(np.zeros((3, 2)), np.eye(3))
    with pytest.raises(ValueError, match="not 'rays'"):
        fr.match_guided(features, features, fit)
    with pytest.raises(ValueError, match="has the camera 'rays'"):
        fr.warp_image(np.zeros((9, 9)), fit, (9, 9))
