"""The stored geometries, compared with the ground truth and with COLMAP's verification."""

import numpy as np
import pycolmap
import pytest
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation
from skimage import data

from fastransac.colmap import build_database

from .helpers import open_with_pycolmap

Configuration = pycolmap.TwoViewGeometryConfiguration
SIZE = (1600, 1200)
INLIER_COUNT, OUTLIER_COUNT = 500, 100
ROTATION = Rotation.from_rotvec([0.15, -0.3, 0.1])
TRANSLATION = np.array([1.5, 0.8, 0.6])
FISHEYE_MODELS = [name for name in pycolmap.CameraModelId.__members__ if "FISHEYE" in name]


def make_camera(model="PINHOLE", focal_length=800, has_prior=True, distortion=0):
    camera = pycolmap.Camera.create_from_model_name(1, model, focal_length, *SIZE)
    camera.has_prior_focal_length = has_prior
    if distortion:
        camera.params[camera.extra_params_idxs()[0]] = distortion
    return camera


def make_matches(camera, planar_ratio=0, translation=TRANSLATION, noise=0.3):
    """Two `(N, 2)` point sets, with the inliers first."""
    random = np.random.default_rng(0)
    points1 = random.uniform(0, SIZE, (20 * INLIER_COUNT, 2))
    rays = camera.cam_ray_from_img(points1)
    is_planar = random.random(len(rays)) < planar_ratio
    distances = np.where(is_planar, 5 / rays[:, 2], random.uniform(2, 10, len(rays)))
    moved = ROTATION.apply(rays * distances[:, None]) + translation
    points2 = camera.img_from_cam(moved)
    is_visible = ((points2 > 0) & (points2 < SIZE)).all(axis=1)
    is_visible &= np.linalg.norm(points1 - np.divide(SIZE, 2), axis=1) < 1.4 * camera.params[0]
    inliers = np.stack([points1, points2])[:, is_visible][:, :INLIER_COUNT]
    inliers += random.normal(0, noise, inliers.shape)
    return np.hstack([inliers, random.uniform(0, SIZE, (2, OUTLIER_COUNT, 2))])


def verify_with_both(path, camera, points):
    """Our geometry and COLMAP's. Each image has its own copy of `camera`."""
    matches = np.tile(np.arange(points.shape[1], dtype=np.uint32), (2, 1)).T
    with open_with_pycolmap(path) as database:
        for name, image_points in zip("ab", points, strict=True):
            image = pycolmap.Image(name=name, camera_id=database.write_camera(camera))
            database.write_keypoints(database.write_image(image), np.float32(image_points))
        database.write_matches(1, 2, matches)
        camera1, camera2 = database.read_all_cameras()
    build_database(path)
    options = pycolmap.TwoViewGeometryOptions()
    options.ransac.random_seed = 0
    expected = pycolmap.estimate_two_view_geometry(
        camera1, points[0], camera2, points[1], matches, options
    )
    with open_with_pycolmap(path) as database:
        return database.read_two_view_geometry(1, 2), expected


def assert_has_true_inliers(geometry, min_ratio=0.99):
    is_true = geometry.inlier_matches[:, 0] < INLIER_COUNT
    assert is_true.sum() >= min_ratio * INLIER_COUNT
    assert (~is_true).sum() <= 5


def assert_has_true_pose(geometry, camera, points):
    """COLMAP decomposes the matrix that the configuration selects."""
    assert pycolmap.estimate_two_view_geometry_pose(camera, points[0], camera, points[1], geometry)
    pose = geometry.cam2_from_cam1
    assert np.degrees((Rotation.from_quat(pose.rotation.quat) * ROTATION.inv()).magnitude()) < 0.2
    direction = pose.translation / np.linalg.norm(pose.translation)
    assert direction @ TRANSLATION / np.linalg.norm(TRANSLATION) > np.cos(np.radians(0.5))


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        *((model, 0) for model in FISHEYE_MODELS),
        ("OPENCV_FISHEYE", 0.03),
        ("PINHOLE", 0),
        ("SIMPLE_RADIAL", 0.1),
        ("FOV", 0.6),
        ("DIVISION", -0.1),
        ("EUCM", 0.5),
    ],
)
def test_known_camera_gives_colmap_inliers_and_true_pose(path, model, distortion):
    camera = make_camera(model, 600, distortion=distortion)
    points = make_matches(camera)
    geometry, expected = verify_with_both(path, camera, points)
    assert geometry.config == expected.config == Configuration.CALIBRATED
    assert_has_true_inliers(geometry)
    assert_has_true_pose(geometry, camera, points)


@pytest.mark.parametrize(
    ("planar_ratio", "translation", "configuration"),
    [
        (0, TRANSLATION, Configuration.CALIBRATED),
        (1, TRANSLATION, Configuration.PLANAR_OR_PANORAMIC),
        (0, 0, Configuration.PLANAR_OR_PANORAMIC),
    ],
)
def test_spherical_camera_gives_colmap_configuration_and_true_pose(
    path, planar_ratio, translation, configuration
):
    camera, random = make_camera("EQUIRECTANGULAR", has_prior=False), np.random.default_rng(0)
    X = random.normal(0, 5, (INLIER_COUNT, 3))
    X[: planar_ratio * INLIER_COUNT, 1] = 3
    inliers = [camera.img_from_cam(Y) for Y in (X, ROTATION.apply(X) + translation)]
    outliers = random.uniform(0, SIZE, (2, OUTLIER_COUNT, 2))
    points = np.hstack([random.normal(inliers, 0.3), outliers])
    geometry, expected = verify_with_both(path, camera, points)
    assert geometry.config == expected.config == configuration
    assert geometry.F is expected.F is None
    assert_has_true_inliers(geometry)
    if np.any(translation):
        assert_has_true_pose(geometry, camera, points)
    else:
        H = geometry.H / np.cbrt(abs(np.linalg.det(geometry.H)))
        np.testing.assert_allclose(H, ROTATION.as_matrix(), atol=1e-3)


@pytest.mark.parametrize("factor", [0.3, 0.7, 0.92, 1.08, 1.3, 1.7])
def test_wrong_focal_length_keeps_all_inliers_as_uncalibrated(path, factor):
    points = make_matches(make_camera())
    camera = make_camera(focal_length=800 * factor)
    geometry, expected = verify_with_both(path, camera, points)
    assert geometry.config == Configuration.UNCALIBRATED
    # An error of 8% is within COLMAP's threshold, which is twice ours.
    assert geometry.config == expected.config or abs(factor - 1) < 0.1
    assert_has_true_inliers(geometry)
    assert_has_true_pose(geometry, make_camera(), points)


@pytest.mark.parametrize("has_prior", [True, False])
@pytest.mark.parametrize(
    ("options", "is_planar"),
    [
        ({"planar_ratio": 0.6}, False),
        ({"planar_ratio": 0.9}, True),
        ({"planar_ratio": 1}, True),
        ({"planar_ratio": 1, "noise": 0.9}, True),
        ({"translation": 0}, True),
    ],
    ids=str,
)
def test_plane_or_rotation_has_colmap_configuration_and_all_inliers(
    path, has_prior, options, is_planar
):
    camera = make_camera(has_prior=has_prior)
    geometry, expected = verify_with_both(path, camera, make_matches(camera, **options))
    assert geometry.config == expected.config
    assert (geometry.config == Configuration.PLANAR_OR_PANORAMIC) == is_planar
    assert_has_true_inliers(geometry, 0.95)
    for name in "FEH":
        assert (getattr(geometry, name) is None) == (getattr(expected, name) is None)


@pytest.mark.parametrize("model", ["PINHOLE", "OPENCV_FISHEYE"])
def test_homography_of_plane_decomposes_to_true_pose(path, model):
    camera = make_camera(model)
    points = make_matches(camera, planar_ratio=1)
    # COLMAP fits its homography to distorted pixels, so it detects no plane through a fisheye.
    geometry, _ = verify_with_both(path, camera, points)
    assert geometry.config == Configuration.PLANAR_OR_PANORAMIC
    assert_has_true_inliers(geometry)
    assert_has_true_pose(geometry, camera, points)


@pytest.mark.parametrize("has_prior", [True, False])
@pytest.mark.parametrize(
    ("top", "scale", "configuration"),
    [
        (1100, 1, Configuration.WATERMARK),
        (500, 1, Configuration.PLANAR_OR_PANORAMIC),
        (1100, 0.93, Configuration.PLANAR_OR_PANORAMIC),
    ],
)
def test_only_translation_in_border_is_watermark(path, has_prior, top, scale, configuration):
    random = np.random.default_rng(0)
    text = random.uniform((1000, top), (1400, top + 60), (60, 2))
    inliers = np.stack([text, scale * text + 9]) + random.normal(0, 0.2, (2, 60, 2))
    points = np.hstack([inliers, random.uniform(0, SIZE, (2, 30, 2))])
    geometry, expected = verify_with_both(path, make_camera(has_prior=has_prior), points)
    assert geometry.config == expected.config == configuration


@pytest.mark.parametrize("count", [14, 80])
def test_random_matches_are_degenerate(path, count):
    points = np.random.default_rng(0).uniform(0, SIZE, (2, count, 2))
    geometry, expected = verify_with_both(path, make_camera(), points)
    assert geometry.config == expected.config == Configuration.DEGENERATE
    assert len(geometry.inlier_matches) == 0


@pytest.mark.parametrize("timestamp", ["2019-07-24 18:35:46", "2024-09-17 46:18:35"])
def test_unrelated_images_with_timestamps_are_not_verified(tmp_path, path, timestamp):
    for name, pixels, text in (
        ("a.png", data.camera(), "2019-07-24 18:35:46"),
        ("b.png", data.grass(), timestamp),
    ):
        image = Image.fromarray(pixels)
        draw = ImageDraw.Draw(image)
        draw.rectangle((150, 455, 511, 511), fill=0)
        draw.text((165, 465), text, fill=255, font_size=34)
        image.save(tmp_path / name)
    summary = build_database(path, tmp_path, max_features=2000)
    assert (summary.pairs, summary.verified_pairs, summary.inliers) == (1, 0, 0)
    with open_with_pycolmap(path) as database:
        assert database.read_two_view_geometry(1, 2).config == Configuration.WATERMARK
        cache = pycolmap.DatabaseCache.create(database, pycolmap.DatabaseCacheOptions())
    assert cache.correspondence_graph.num_image_pairs() == 0
