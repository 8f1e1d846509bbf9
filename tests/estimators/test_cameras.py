import pickle

import cv2
import numpy as np
import pycolmap
import pytest
from scipy.spatial.transform import Rotation

import fastransac as fr
from benches.geometry.accuracy import compute_rotation_error
from benches.geometry.cameras import COLMAP_CAMERAS, generate_rays, make_pycolmap_camera
from benches.geometry.problems import K

R = Rotation.from_rotvec([0.05, -0.15, 0.1]).as_matrix()
T = np.array([0.6, 0.0, 0.8])
parametrize_models = pytest.mark.parametrize("model_name", COLMAP_CAMERAS)


def make_camera(model_name):
    return fr.Camera.from_colmap(model_name, COLMAP_CAMERAS[model_name][0])


def generate_scene(rng, max_degrees, count=300):
    return generate_rays(rng, count, max_degrees) * rng.uniform(4, 10, (count, 1))


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_colmap_cameras_list_every_pycolmap_model():
    assert {*COLMAP_CAMERAS, "INVALID"} == set(pycolmap.CameraModelId.__members__)


@pytest.mark.parametrize(
    ("model_name", "params"),
    [
        *((name, params) for name, (params, _) in COLMAP_CAMERAS.items()),
        *(("FOV", [300, 310, 640, 480, omega]) for omega in (0, 0.005, 0.01, -0.9)),
        ("DIVISION", [300, 310, 640, 480, 0.005]),
        ("EUCM", [300, 310, 640, 480, 0.0, 1.0]),
        ("EUCM", [300, 310, 640, 480, 1.0, 0.8]),
    ],
)
def test_from_colmap_projection_and_unprojection_match_pycolmap(model_name, params):
    camera, peer = (
        fr.Camera.from_colmap(model_name, params),
        make_pycolmap_camera(model_name, params),
    )
    rng, max_degrees = np.random.default_rng(0), COLMAP_CAMERAS[model_name][1]
    # pycolmap's fisheyes end at 90°.
    max_degrees = 80 if max_degrees == 110 else max_degrees
    rays = np.vstack([generate_rays(rng, 500, max_degrees), generate_rays(rng, 50, 1), [0, 0, 1]])
    pixels = peer.img_from_cam(3 * rays)
    np.testing.assert_allclose(camera.project(3 * rays) + 0.5, pixels, rtol=0, atol=1e-9)
    expected_rays = peer.cam_ray_from_img(pixels)
    np.testing.assert_allclose(camera.unproject(pixels - 0.5), expected_rays, rtol=0, atol=1e-9)


@parametrize_models
def test_unproject_inverts_project_over_the_whole_field_of_view(model_name):
    camera = make_camera(model_name)
    rays = generate_rays(np.random.default_rng(0), 1001, COLMAP_CAMERAS[model_name][1])
    np.testing.assert_allclose(camera.unproject(camera.project(rays)), rays, rtol=0, atol=1e-10)


@parametrize_models
def test_camera_returns_nan_for_invalid_points(model_name):
    camera = make_camera(model_name)
    assert np.isnan(camera.project([[0, 0, 0], [np.nan, 0, 1], [0, 1, np.nan]])).any(axis=1).all()
    assert np.isnan(camera.unproject([[np.nan, 0], [0, np.inf]])).any(axis=1).all()


@parametrize_models
def test_camera_pickle_and_repr_give_an_equal_camera(model_name):
    camera, points = make_camera(model_name), [[0.3, -0.2, 1]]
    for copy in (pickle.loads(pickle.dumps(camera)), eval(repr(camera), {"Camera": fr.Camera})):
        assert copy == camera
        assert hash(copy) == hash(camera)
        np.testing.assert_array_equal(copy.project(points), camera.project(points))
    assert camera != fr.Camera(K)


@parametrize_models
def test_pose_estimators_recover_pose_through_each_model(model_name):
    camera, rng = make_camera(model_name), np.random.default_rng(0)
    X = generate_scene(rng, COLMAP_CAMERAS[model_name][1] - 5)
    x1, x2 = (rng.normal(camera.project(Y), 0.3) for Y in (X, X @ R.T + T))
    x2[:100] = x2[100:200]
    relative = fr.fit_essential(x1, x2, camera, camera)
    absolute = fr.fit_absolute_pose(x2, X, camera)
    for fit in (relative, absolute):
        assert compute_rotation_error(fit.R, R) < 0.1
        np.testing.assert_allclose(fit.t, T, atol=0.02)
        assert fit.inliers[100:].mean() > 0.97
        assert 0.7 < fit.threshold < 2
    assert relative.configuration == "general"
    errors = np.linalg.norm(absolute.transform(X) - x2, axis=1)
    np.testing.assert_allclose(absolute.residuals[100:], errors[100:], atol=1e-8)


def test_residuals_wrap_around_the_seam_of_a_sphere():
    camera, rng = make_camera("EQUIRECTANGULAR"), np.random.default_rng(0)
    pixels = camera.project(generate_rays(rng, 200, 180))
    pixels[:10, 0] = [-0.5, *[1999.3] * 9]
    X = camera.unproject(pixels) * rng.uniform(4, 10, (200, 1))
    pixels[1:10, 0] = -0.3
    fit = fr.fit_absolute_pose(
        pixels, X, camera, threshold=1, initial=np.eye(3, 4), keep_initial=True
    )
    np.testing.assert_allclose(fit.residuals[:11], [0, *[0.4] * 9, 0], atol=1e-6)
    assert fr.fit_essential(
        pixels, camera.project(X + T), camera, camera, threshold=1
    ).inliers.all()


def test_camera_with_sensor_tilt_matches_opencv():
    distortion = [-0.1, 0.02, 1e-3, 2e-3, 0, 0.01, 0, 0, 1e-3, 0, 2e-3, 0, 0.06, -0.09]
    camera = pickle.loads(pickle.dumps(fr.Camera(K, distortion)))
    X = generate_scene(np.random.default_rng(0), 35)
    pixels = cv2.projectPoints(X, np.zeros(3), np.zeros(3), K, np.array(distortion))[0][:, 0]
    np.testing.assert_allclose(camera.project(X), pixels, rtol=0, atol=1e-9)
    np.testing.assert_allclose(camera.unproject(pixels), normalize_rows(X), rtol=0, atol=1e-10)
    np.testing.assert_allclose(fr.fit_absolute_pose(pixels, X - T, camera).t, T, atol=1e-6)


@pytest.mark.parametrize("model_name", ["SIMPLE_RADIAL", "OPENCV_FISHEYE", "EQUIRECTANGULAR"])
def test_fit_absolute_pose_takes_pycolmap_camera_with_its_own_pixels(model_name):
    peer, X = make_pycolmap_camera(model_name), generate_scene(np.random.default_rng(0), 45)
    pixels = peer.img_from_cam(X)
    for camera in (peer, peer.todict()):
        fit = fr.fit_absolute_pose(pixels, (X - T) @ R, camera)
        np.testing.assert_allclose(fit.model, np.column_stack([R, T]), atol=1e-7)
        np.testing.assert_allclose(fit.camera.project(X), pixels, rtol=0, atol=1e-9)


@pytest.mark.parametrize("model_name", [*list(COLMAP_CAMERAS)[:6], "OPENCV_FISHEYE"])
def test_fit_absolute_pose_takes_poselib_camera_with_its_own_pixels(model_name):
    peer = pytest.importorskip("poselib").Camera(
        model_name, COLMAP_CAMERAS[model_name][0], 1280, 960
    )
    X = generate_scene(np.random.default_rng(0), 45)
    fit = fr.fit_absolute_pose(peer.project(X[:, :2] / X[:, 2:]), (X - T) @ R, peer)
    np.testing.assert_allclose(fit.model, np.column_stack([R, T]), atol=1e-7)


@pytest.mark.parametrize(("max_degrees", "sign"), [(180, 1), (30, 1), (30, -1), (2, -1)])
def test_pose_estimators_take_rays_and_give_residuals_in_radians(max_degrees, sign):
    rng, noise = np.random.default_rng(0), 1e-5 * max_degrees
    X = sign * generate_scene(rng, max_degrees)
    rays1, rays2 = (rng.normal(normalize_rows(Y), noise) for Y in (X, X @ R.T + T))
    rays2[:100] = rays2[100:200]
    rays2[:2] = [[0, 0, 0], [np.nan, 0, 1]]
    absolute = fr.fit_absolute_pose(rays2, X, "rays")
    for fit in (fr.fit_essential(rays1, rays2, "rays", "rays"), absolute):
        assert compute_rotation_error(fit.R, R) < 0.5
        np.testing.assert_allclose(fit.t, T, atol=0.05)
        assert fit.inliers[100:].mean() > 0.97
        assert 2 * noise < fit.threshold < 6 * noise
    chords = np.linalg.norm(absolute.transform(X)[2:] - normalize_rows(rays2[2:]), axis=1)
    np.testing.assert_allclose(absolute.residuals[2:], 2 * np.arcsin(chords / 2), atol=1e-9)
    assert np.isinf(absolute.residuals[:2]).all()


@pytest.mark.parametrize("model_name", ["EQUIRECTANGULAR", "EUCM", "rays"])
def test_pose_estimators_reject_random_data_of_wide_cameras(model_name):
    camera = fr.Camera(np.eye(3), model="rays") if model_name == "rays" else make_camera(model_name)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, *others = (generate_scene(rng, 180, 10 + 30 * seed) for _ in range(3))
        x1, x2 = map(camera.project, others)
        assert not fr.fit_absolute_pose(x1, X, camera, max_iterations=1000)
        assert not fr.fit_essential(x1, x2, camera, camera, max_iterations=1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("RADIAL2", [1, 2, 3]), "model_name must be one of .* not 'RADIAL2'"),
        (("RADIAL", [1, 2, 3]), r"params of RADIAL must be 5 values \(f, cx, cy, k1, k2\), not 3"),
        (("PINHOLE", [1, -1, 3, 3]), "params of PINHOLE must have a positive fy, not -1"),
        (("PINHOLE", [1, 1, np.nan, 3]), "params of PINHOLE must be finite"),
        (("EQUIRECTANGULAR", [0, 3]), "must have a positive w"),
        (("EUCM", [1, 1, 0, 0, 0.5, 0]), "beta .* must be positive"),
        (("FOV", [1, 1, 0, 0, 52]), "omega .* must be under π radians, not 52"),
    ],
)
def test_from_colmap_raises_for_invalid_model_or_params(arguments, message):
    with pytest.raises(ValueError, match=message):
        fr.Camera.from_colmap(*arguments)


@pytest.mark.parametrize(
    ("columns", "cameras", "message"),
    [
        ((2, 2), ("rays", "rays"), r"x1 must have shape \(N, 3\)"),
        ((3, 2), ("rays", K), "camera1 and camera2 must not mix 'rays'"),
        ((2, 2), (K, "sphere"), "camera2 must be a camera"),
        ((2, 2), (K, pycolmap.Camera()), "camera2: model_name must be one of"),
        ((2, 2), ({"model": "PINHOLE", "params": [1]}, K), "camera1: params of PINHOLE must be 4"),
        ((2, 2), ({"model": "PINHOLE"}, K), "camera1 must have the keys"),
    ],
)
def test_fit_essential_raises_for_invalid_camera(columns, cameras, message):
    with pytest.raises(ValueError, match=message):
        fr.fit_essential(*(np.ones((9, count)) for count in columns), *cameras)
