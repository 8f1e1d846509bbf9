from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import fastransac as fr

WIDTH, HEIGHT = SIZE = 150, 100
HOMOGRAPHY = np.array([[1.1, 0.2, -10.3], [-0.15, 1.05, 12.4], [4e-4, -3e-4, 1]])
K = np.array([[120, 0, 74.5], [0, 120, 49.5], [0, 0, 1]])
GRID = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)
POINTS = np.random.default_rng(0).uniform(0, SIZE, (200, 2))


def apply_matrix(matrix, points):
    return cv2.perspectiveTransform(np.reshape(points, (-1, 1, 2)).astype(float), matrix)[:, 0]


def measure_position_errors(fit, map_points):
    """Warps an image of its own coordinates, and maps the interior ones to their output pixels."""
    warped = fr.warp_image(GRID, fit, SIZE, fill=np.nan)
    is_interior = ((warped > 2) & (warped < np.subtract(SIZE, 3))).all(axis=2)
    assert is_interior.mean() > 0.2
    return np.linalg.norm(map_points(warped[is_interior]) - GRID[is_interior], axis=1)


@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
@pytest.mark.parametrize(
    ("dtype", "max_value", "tolerance"),
    [("u1", 255, 0.55), ("u2", 65535, 3), (">u2", 65535, 3), ("f4", 1, 1e-4), ("f8", 1e3, 0.1)],
)
def test_warp_image_matches_scipy_and_keeps_dtype(channels, dtype, max_value, tolerance):
    image = np.random.default_rng(0).uniform(0, max_value, (80, 120, *channels)).astype(dtype)
    warped = fr.warp_image(image[::-1], HOMOGRAPHY, SIZE, fill=1)
    assert (warped.shape, warped.dtype) == ((HEIGHT, WIDTH, *channels), image.dtype)
    x, y = apply_matrix(np.linalg.inv(HOMOGRAPHY), GRID).T
    is_inside = (np.abs(x - 59.5) <= 60) & (np.abs(y - 39.5) <= 40)
    for channel, actual in zip(np.atleast_3d(image[::-1]).T, np.atleast_3d(warped).T, strict=True):
        expected = ndimage.map_coordinates(channel.astype(float), [x, y], order=1, mode="nearest")
        assert np.abs(actual.T.ravel() - np.where(is_inside, expected, 1)).max() <= tolerance


def test_warp_image_with_identity_returns_bool_array_and_rgba_file_unchanged(tmp_path):
    rgba = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
    Image.fromarray(rgba).save(tmp_path / "image.png")
    for image, expected in ((tmp_path / "image.png", rgba), (rgba[..., 0] > 99, rgba[..., 0] > 99)):
        warped = fr.warp_image(image, -np.eye(3), SIZE)
        np.testing.assert_array_equal(warped, expected, strict=True)


@pytest.mark.parametrize("factors", [(2, 2), (5, 1), (3, 8)])
def test_warp_image_averages_blocks_when_shrinking(factors):
    fx, fy = factors
    image = np.random.default_rng(0).random((30 * fy, 70 * fx))
    matrix = np.linalg.inv([[fx, 0, (fx - 1) / 2], [0, fy, (fy - 1) / 2], [0, 0, 1]])
    expected = image.reshape(30, fy, 70, fx).mean(axis=(1, 3))
    np.testing.assert_allclose(fr.warp_image(image, matrix, (70, 30)), expected, atol=1e-4)


def test_warp_image_removes_checkerboard_under_rotation_and_perspective():
    checkerboard = np.indices((900, 900)).sum(axis=0) % 2.0
    inverse = np.array([[3.3, -1.2, 200], [1.2, 3.3, 50], [1e-3, 0, 1]])
    assert np.abs(fr.warp_image(checkerboard, np.linalg.inv(inverse), SIZE) - 0.5).max() < 0.1


@pytest.mark.parametrize(
    "estimator", [fr.fit_homography, fr.fit_affine, fr.fit_similarity, fr.fit_rigid]
)
def test_warp_image_follows_fit(estimator):
    matrix = np.array([[0.96, -0.28, 20], [0.28, 0.96, -15], [0, 0, 1]])
    fit = estimator(POINTS, apply_matrix(matrix, POINTS))
    assert measure_position_errors(fit, lambda points: apply_matrix(matrix, points)).max() < 0.01


@pytest.mark.parametrize("kind", ["rotation", "planar"])
@pytest.mark.parametrize(
    "lens", [(None,), ([-0.2, 0.05, 0.002, 0],), ([0.02, 0, 0, 0], "fisheye")], ids=str
)
def test_warp_image_follows_two_view_fit_through_cameras(kind, lens):
    camera1, camera2 = fr.Camera(K, *lens), fr.Camera(K, [0.1, 0, 0, 0] if lens[0] else None)
    R = Rotation.from_euler("yz", [10, 5], degrees=True).as_matrix()
    t = np.array([0.3, 0.1, 0]) * (kind == "planar")

    def map_points(points):
        rays = camera1.unproject(points)
        return camera2.project(2 * rays / rays[:, 2:] @ R.T + t)

    fit = fr.fit_two_view(POINTS, map_points(POINTS), camera1, camera2)
    assert fit.kind == kind
    assert measure_position_errors(fit, map_points).max() < 0.05


def test_warp_image_omits_rays_that_distortion_folds_into_the_image():
    cameras = (
        fr.Camera(K, [-0.15, 0, 0, 0]),
        fr.Camera(K / [[6], [6], [1]] + [[0, 0, 62], [0, 0, 41], [0, 0, 0]]),
    )
    fit = fr.fit_two_view(POINTS, cameras[1].project(cameras[0].unproject(POINTS)), *cameras)
    warped = fr.warp_image(np.ones((HEIGHT, WIDTH)), fit, SIZE)
    radii = np.linalg.norm(GRID - (74.5, 49.5), axis=2)
    assert warped[radii < 7].all()
    assert not warped[radii > 20].any()


@pytest.mark.parametrize("scale", [1, -1])
@pytest.mark.parametrize("degrees", [-100, 100])
def test_warp_image_leaves_nothing_from_behind_the_horizon(scale, degrees):
    wide_K = np.array([[25, 0, 74.5], [0, 25, 49.5], [0, 0, 1]])
    R = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
    matrix = wide_K @ R @ np.linalg.inv(wide_K)
    u, v, depth = (np.dstack([GRID, np.ones((HEIGHT, WIDTH))]) @ np.linalg.inv(matrix).T).T
    is_inside = (np.abs(u / depth - 74.5) <= 75) & (np.abs(v / depth - 49.5) <= 50)
    assert (is_inside & (depth < 0)).any()
    warped = fr.warp_image(np.ones((HEIGHT, WIDTH), bool), scale * matrix, SIZE)
    np.testing.assert_array_equal(warped.T, is_inside & (depth > 0))


@pytest.mark.parametrize("perspective", [0, -0.008])
def test_warp_image_keeps_the_inliers_of_a_mirroring_fit(perspective):
    matrix = np.array([[1, 0, 0], [0, -1, 99], [perspective, 0, 1]])
    fit = replace(fr.fit_homography(POINTS, POINTS), model=matrix)
    assert measure_position_errors(fit, lambda points: apply_matrix(matrix, points)).max() < 0.05


def test_warp_image_does_not_depend_on_threads():
    one, two = (fr.warp_image(GRID, HOMOGRAPHY, SIZE, threads=count) for count in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_warp_image_names_the_cause_for_fits_that_do_not_map_pixels():
    world = np.random.default_rng(0).uniform((-1, -1, 3), (1, 1, 6), (100, 3))
    views = [fr.Camera(K).project(np.add(world, (x, 0, 0))) for x in (0, 1)]
    for fit, message in (
        (fr.fit_fundamental(*views), "epipolar lines"),
        (fr.fit_rigid(world, world + 1), "3-D rigid"),
        (fr.fit_absolute_pose(views[0], world, K), "absolute_pose model"),
        (fr.fit_homography(POINTS[:2], POINTS[:2]), "no model"),
        (np.zeros((3, 3)), "invertible"),
    ):
        with pytest.raises(ValueError, match=message):
            fr.warp_image(GRID, fit, SIZE)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("image", np.zeros((1, 9))),
        ("image", np.zeros((9, 9, 5))),
        ("image", np.zeros((9, 9), np.int64)),
        ("output_size", (0, 5)),
        ("output_size", (5, 5, 3)),
        ("output_size", (10**6, 10**6)),
        ("fill", 256),
        ("fill", np.nan),
    ],
)
def test_warp_image_names_invalid_argument(name, value):
    arguments = {"image": np.zeros((9, 9), np.uint8), "fit": np.eye(3), "output_size": SIZE}
    with pytest.raises((TypeError, ValueError), match=name):
        fr.warp_image(**arguments | {name: value})
