import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation
from skimage import data

import fastransac as fr

from .scenes import (
    ASTRONAUT,
    CAMERA,
    COFFEE,
    K,
    add_noise,
    compute_transfer_error,
    make_translation,
    warp_homography,
)

SHIFT = make_translation(31, -17)
SHIFTED = warp_homography(ASTRONAUT, SHIFT)
# Foreshortening by a factor of 4 along a diagonal, about the image's center.
TILT = K @ np.array([[0.625, 0.375, 0], [0.375, 0.625, 0], [0, 0, 1]]) @ np.linalg.inv(K)
TILTED = warp_homography(ASTRONAUT, TILT)


def assert_has_no_model(result):
    assert not result
    assert result.fit.model is None
    assert result.reason == result.fit.reason != ""
    assert result.points1.shape == result.points2.shape == (len(result.fit.inliers), 2)
    assert not result.fit.inliers.any()


def test_match_images_recovers_pose_of_stereo_pair():
    left, right, _ = data.stereo_motorcycle()
    K1 = np.array([[994.978, 0, 311.193], [0, 994.978, 254.877], [0, 0, 1]])
    result = fr.match_images(left, right, K1, make_translation(31.086, 0) @ K1)
    assert result.fit.kind == "general"
    np.testing.assert_allclose(result.fit.R, np.eye(3), atol=0.003)
    np.testing.assert_allclose(result.fit.t, [-1, 0, 0], atol=0.03)


@pytest.mark.parametrize("model", ["two_view", "homography", "affine", "similarity", "rigid"])
@pytest.mark.parametrize("max_features", [100, 4000], ids=["escalated", "first pass"])
def test_match_images_returns_rows_of_fit_for_each_map(model, max_features):
    result = fr.match_images(ASTRONAUT, SHIFTED, model=model, max_features=max_features)
    assert compute_transfer_error(result, SHIFT) < 0.1
    assert np.count_nonzero(result.fit.inliers) > 150
    errors = np.linalg.norm(result.fit.transform(result.points1) - result.points2, axis=1)
    np.testing.assert_allclose(errors, result.fit.residuals, atol=1e-3)


@pytest.mark.parametrize("model", ["two_view", "essential", "rotation"])
@pytest.mark.parametrize("max_features", [100, 4000], ids=["escalated", "first pass"])
def test_match_images_recovers_pure_rotation(model, max_features):
    R = Rotation.from_rotvec([0.05, 0.2, 0.1]).as_matrix()
    rotated = warp_homography(ASTRONAUT, K @ R @ np.linalg.inv(K))
    fit = fr.match_images(ASTRONAUT, rotated, K, K, model, max_features=max_features).fit
    np.testing.assert_allclose(fit.R, R, atol=0.003)
    assert not fit.t.any()


@pytest.mark.parametrize("model", ["two_view", "essential"])
@pytest.mark.parametrize("angle", [-0.6, 0.4, 0.7])
def test_match_images_selects_true_pose_of_plane(model, angle):
    R = Rotation.from_rotvec([0, angle, 0]).as_matrix()
    t = np.array([0, 0, 1.2]) - R[:, 2]
    second = warp_homography(ASTRONAUT, K @ (R + np.outer(t, [0, 0, 1])) @ np.linalg.inv(K))
    fit = fr.match_images(ASTRONAUT, second, K, K, model).fit
    np.testing.assert_allclose(fit.R, R, atol=0.02)
    np.testing.assert_allclose(fit.t, t / np.linalg.norm(t), atol=0.02)


@pytest.mark.parametrize("max_features", [100, 4000], ids=["escalated", "first pass"])
def test_match_images_estimates_focal_length_of_rotation(max_features):
    R = Rotation.from_rotvec([0.05, 0.2, 0.1]).as_matrix()
    rotated = warp_homography(ASTRONAUT, K @ R @ np.linalg.inv(K))
    fit = fr.match_images(ASTRONAUT, rotated, model="rotation", max_features=max_features).fit
    np.testing.assert_allclose(fit.camera.K, K, rtol=0.02)


def test_match_images_matches_strong_tilt_where_sift_fails():
    assert not fr.match_images(ASTRONAUT, TILTED, model="homography", method="sift")
    assert (
        compute_transfer_error(fr.match_images(ASTRONAUT, TILTED, model="homography"), TILT) < 0.5
    )


def test_match_images_matches_inverted_contrast():
    result = fr.match_images(ASTRONAUT, 255 - SHIFTED, model="homography")
    assert compute_transfer_error(result, SHIFT) < 0.5


def test_match_images_prefers_distinctive_object_to_larger_overlap_of_wallpaper():
    wall = np.tile(data.gravel()[:100, :110], (3, 6))
    wall[100:170, 260:330] = ASTRONAUT[80:150, 190:260]
    first, second = add_noise(wall[:, :400], 3, 0), add_noise(wall[:, 230:630], 3, 1)
    result = fr.match_images(first, second, model="homography", max_features=600)
    assert compute_transfer_error(result, make_translation(-230, 0)) < 0.5


def test_match_images_rejects_ambiguous_periodic_pattern():
    wall = np.tile(data.gravel()[:60, :60], (6, 8))
    first, second = add_noise(wall[:300, :400], 3, 0), add_noise(wall[30:330, 30:430], 3, 1)
    assert_has_no_model(fr.match_images(first, second, model="homography"))


def test_match_images_returns_original_pixels_for_reduced_jpeg(tmp_path):
    large = Image.fromarray(data.astronaut()).resize((1600, 1600))
    large.crop((0, 0, 1400, 1200)).save(tmp_path / "1.jpg", quality=95)
    large.crop((150, 90, 1600, 1500)).save(tmp_path / "2.jpg", quality=95)
    paths = tmp_path / "1.jpg", tmp_path / "2.jpg"
    for method in ("auto", fr.extract):
        result = fr.match_images(
            *paths, model="affine", method=method, max_side=350, max_features=150
        )
        assert compute_transfer_error(result, make_translation(-150, -90)) < 0.5


def test_match_images_is_independent_of_thread_count():
    first, second = (fr.match_images(ASTRONAUT, TILTED, threads=count) for count in (1, 4))
    assert first
    np.testing.assert_array_equal(first.points2, second.points2)
    np.testing.assert_array_equal(first.fit.model, second.fit.model)


@pytest.mark.parametrize("cameras", [(), (K, K)], ids=["uncalibrated", "calibrated"])
def test_match_images_rejects_unrelated_images(cameras):
    assert_has_no_model(fr.match_images(CAMERA, COFFEE, *cameras))


@pytest.mark.parametrize(
    "shape", [(0, 0), (1, 1), (8, 300), (12, 12), (17, 17), (16, 900), (40, 40)]
)
def test_match_images_rejects_tiny_image(shape):
    tiny = np.random.default_rng(0).random(shape)
    assert_has_no_model(fr.match_images(tiny, CAMERA[:100, :100]))
    assert_has_no_model(fr.match_images(CAMERA[:100, :100], tiny, K, K))


def test_match_images_names_blank_image():
    result = fr.match_images(CAMERA, np.zeros((200, 300)))
    assert_has_no_model(result)
    assert result.reason == "image2 (300 x 200 pixels) has no features."


def test_match_images_pools_callable_with_named_method():
    shapes = []

    def extract_without_frames(image):
        shapes.append(image.shape)
        features = fr.extract(image, "orb")
        return fr.Features(features.points, features.descriptors, metric="hamming")

    color = np.dstack([ASTRONAUT] * 3)
    results = [
        fr.match_images(color, SHIFTED, model="affine", method=method)
        for method in ("sift", extract_without_frames, ["auto", extract_without_frames, "sift"])
    ]
    assert shapes == [(300, 400, 3), (300, 400)] * 2
    assert len(results[2].points1) == len(results[0].points1) + len(results[1].points1)
    assert all(compute_transfer_error(result, SHIFT) < 0.2 for result in results)


def test_match_images_accepts_matches_of_callable_that_pixels_do_not_confirm():
    random = np.random.default_rng(0)
    points, descriptors = random.uniform(50, 250, (40, 2)), random.random((40, 16))
    outputs = iter(fr.Features(part, descriptors) for part in (points, np.add(points, [31, -17])))
    result = fr.match_images(
        CAMERA, COFFEE, model="affine", method=["auto", lambda _: next(outputs)]
    )
    assert compute_transfer_error(result, SHIFT) < 0.1


def test_match_images_propagates_exception_of_callable():
    def raise_key_error(image):
        raise KeyError("weights")

    with pytest.raises(KeyError, match="weights"):
        fr.match_images(CAMERA, CAMERA, method=["sift", raise_key_error])


def extract_width_dependent(image):
    return fr.Features(np.zeros((3, 2)), np.ones((3, image.shape[1])))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": np.shape}, TypeError, "method shape must return Features.*tuple for image1"),
        ({"method": extract_width_dependent}, ValueError, "one kind of descriptor"),
        ({"method": []}, ValueError, "method must not be an empty list"),
        ({"method": ["sift", 3]}, TypeError, "method must be a name"),
        ({"method": "surf"}, ValueError, "method"),
        ({"model": "plane"}, ValueError, "model"),
        ({"model": "affine", "camera1": K}, ValueError, "does not use camera1"),
        ({"model": "rotation"}, ValueError, "assumes one camera"),
        ({"camera2": K}, TypeError, "camera1"),
        ({"threshold": -1}, ValueError, "threshold"),
        ({"image2": np.zeros(5)}, ValueError, "image2"),
    ],
)
def test_match_images_names_invalid_argument(options, error, message):
    with pytest.raises(error, match=message):
        fr.match_images(**{"image1": CAMERA, "image2": CAMERA[:, :99], **options})
