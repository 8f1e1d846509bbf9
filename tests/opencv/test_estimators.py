"""Each call is made to the real cv2 too, and the results are compared."""

import cv2
import numpy as np
import pytest

from fastransac import opencv

from .calls import RVEC, TVEC, K, make_usac_params

DISTORTION = np.array([-0.1, 0.02, 0.001, 0, 0])
RNG = np.random.default_rng(0)
WORLD = RNG.uniform([-2, -1.5, 4], [2, 1.5, 8], (200, 3))
IS_INLIER = np.arange(200) < 150


def project_points(points=WORLD, rvec=RVEC, tvec=TVEC, distortion=None):
    return cv2.projectPoints(points, rvec, tvec, K, distortion)[0].reshape(-1, 2)


def add_noise_and_outliers(points, noise=0.1):
    outliers = RNG.permutation(points[~IS_INLIER]) * 0.9
    return np.vstack([points[IS_INLIER], outliers]) + RNG.normal(0, noise, points.shape)


X1 = project_points(rvec=np.zeros(3), tvec=np.zeros(3))
X2, TRANSFORMED = (
    add_noise_and_outliers(project_points()),
    add_noise_and_outliers(X1 @ [[0.9, 0.2], [-0.2, 0.9]] + 15),
)
TRANSFORMED_3D = add_noise_and_outliers(1.2 * WORLD @ cv2.Rodrigues(RVEC)[0].T + TVEC, 0.001)
E = cv2.findEssentialMat(X1, project_points(), K)[0]
INPUT_MASK = (np.arange(200) % 3 > 0).astype(np.uint8)[:, None]
METHODS = [cv2.RANSAC, cv2.LMEDS, cv2.USAC_DEFAULT, cv2.USAC_MAGSAC, cv2.USAC_PROSAC]


def call_both(name, *arguments, **kwargs):
    ours = getattr(opencv, name)(*arguments, **kwargs)
    # cv2 writes into the arrays that it is given.
    copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    kwargs = {key: a.copy() if isinstance(a, np.ndarray) else a for key, a in kwargs.items()}
    theirs = getattr(cv2, name)(*copies, **kwargs)
    assert [describe_type(value) for value in ours] == [describe_type(value) for value in theirs]
    return ours, theirs


def describe_type(value):
    return (value.shape, value.dtype) if isinstance(value, np.ndarray) else type(value)


def assert_matches_ground_truth(mask):
    assert mask.max() == 1
    assert (mask[:, 0] == IS_INLIER).mean() > 0.96


def test_flags_have_opencvs_values():
    names = [name for name in dir(opencv) if name.isupper()]
    assert len(names) > 15
    assert all(getattr(opencv, name) == getattr(cv2, name) for name in names)


@pytest.mark.parametrize("method", [*METHODS, cv2.RHO, make_usac_params(1.0)])
def test_find_homography_matches_cv2(method):
    (H, mask), (expected, _) = call_both(
        "findHomography", X1[:, None].astype("f4"), TRANSFORMED, method
    )
    np.testing.assert_allclose(H, expected, atol=0.5)
    assert_matches_ground_truth(mask)


def test_find_homography_defaults_to_least_squares_and_allows_reflection():
    (H, mask), (expected, _) = call_both("findHomography", X1[IS_INLIER], TRANSFORMED[IS_INLIER])
    np.testing.assert_allclose(H, expected, atol=0.01)
    assert mask.all()
    assert_matches_ground_truth(opencv.findHomography(X1, TRANSFORMED * [-1, 1], cv2.RANSAC)[1])


@pytest.mark.parametrize("method", [*METHODS, make_usac_params(1.0)])
def test_find_fundamental_mat_selects_true_inliers(method):
    (F, mask), _ = call_both("findFundamentalMat", X1, X2, method)
    assert F[2, 2] == 1
    assert_matches_ground_truth(mask)


def test_find_fundamental_mat_thresholds_epipolar_line_distance():
    x2 = add_noise_and_outliers(project_points(), 1.0)
    F, mask = opencv.findFundamentalMat(X1, x2, cv2.FM_RANSAC, 1.0, 0.99, None)
    distances = [
        np.abs(
            (cv2.computeCorrespondEpilines(a, side, F).reshape(-1, 3) * np.c_[b, [1] * 200]).sum(1)
        )
        for a, side, b in ((X1, 1, x2), (x2, 2, X1))
    ]
    np.testing.assert_array_equal(mask[:, 0], np.maximum(*distances) <= 1)
    ours, theirs = call_both("findFundamentalMat", X1[IS_INLIER], X2[IS_INLIER], cv2.FM_8POINT)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=0.02)


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        *(((K, method), {}) for method in METHODS),
        ((), {"cameraMatrix": K, "threshold": 0.8, "prob": 0.99}),
        ((500.0, (320, 240), cv2.RANSAC, 0.999, 1.0), {}),
        ((), {"focal": 500, "pp": (320, 240)}),
        ((K, np.zeros(5), K, np.zeros(5)), {}),
        ((K, K, np.zeros(5), np.zeros(5), make_usac_params(1.0)), {}),
    ],
)
def test_find_essential_mat_recovers_ground_truth_in_each_overload(args, kwargs):
    (actual, mask), _ = call_both("findEssentialMat", X1, X2, *args, **kwargs)
    assert abs((actual * E).sum()) == pytest.approx(1, abs=1e-3)
    assert_matches_ground_truth(mask)


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((K,), {}),
        ((K,), {"mask": INPUT_MASK}),
        ((K,), {"mask": np.empty(0)}),
        ((K, 7), {}),
        ((), {"focal": 500.0, "pp": (320, 240)}),
        ((), {"cameraMatrix": K, "distanceThresh": 7.0}),
    ],
)
def test_recover_pose_matches_cv2_in_each_overload(args, kwargs):
    ours, theirs = call_both("recoverPose", E, X1, project_points(), *args, **kwargs)
    for actual, expected in zip(ours[:4], theirs[:4], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-9)
    for actual, expected in zip(ours[4:], theirs[4:], strict=True):
        np.testing.assert_allclose(actual, expected / expected[3], atol=1e-4)


def test_recover_pose_from_distorted_points_recovers_ground_truth():
    (count, _, R, t, mask), _ = call_both(
        "recoverPose",
        X1,
        add_noise_and_outliers(project_points(distortion=DISTORTION)),
        K,
        None,
        K,
        DISTORTION,
    )
    np.testing.assert_allclose(R, cv2.Rodrigues(RVEC)[0], atol=3e-3)
    np.testing.assert_allclose(t[:, 0], TVEC / np.linalg.norm(TVEC), atol=0.01)
    assert count == mask.sum()


@pytest.mark.parametrize(
    "rvec", [RVEC, np.zeros(3), np.array([0, 0, 3.13]), np.array([-3, 0.3, 0])]
)
def test_solve_pnp_ransac_recovers_ground_truth(rvec):
    world, tvec = WORLD - [0, 0, 6], np.array([0.1, 0.2, 7])
    pixels = add_noise_and_outliers(project_points(world, rvec, tvec, DISTORTION))
    ours, theirs = call_both("solvePnPRansac", world, pixels, K, DISTORTION, reprojectionError=2)
    np.testing.assert_allclose(np.hstack(ours[1:3]).T, [rvec, tvec], atol=5e-3)
    np.testing.assert_array_equal(ours[3], theirs[3])


def test_solve_pnp_ransac_with_params_returns_the_camera():
    ours, _ = call_both("solvePnPRansac", WORLD, X2, K, None, params=make_usac_params(1.0))
    np.testing.assert_array_equal(ours[1], K)
    np.testing.assert_allclose(np.hstack(ours[2:4]).T, [RVEC, TVEC], atol=0.01)


@pytest.mark.parametrize("name", ["estimateAffine2D", "estimateAffinePartial2D"])
@pytest.mark.parametrize("method", [cv2.RANSAC, cv2.LMEDS])
def test_estimate_affine_2d_matches_cv2(name, method):
    (A, mask), (expected, _) = call_both(name, X1, TRANSFORMED, method=method)
    np.testing.assert_allclose(A, expected, atol=0.05)
    assert_matches_ground_truth(mask)


def test_estimate_affine_3d_matches_cv2():
    ours, theirs = call_both("estimateAffine3D", WORLD, TRANSFORMED_3D, ransacThreshold=0.02)
    np.testing.assert_allclose(ours[1], theirs[1], atol=0.02)
    assert_matches_ground_truth(ours[2])
    for force in (True, False):
        ours, theirs = call_both("estimateAffine3D", WORLD, -TRANSFORMED_3D, force_rotation=force)
        np.testing.assert_allclose(ours[0], theirs[0], atol=1e-9)
        assert ours[1] == pytest.approx(theirs[1])


@pytest.mark.parametrize("point_count", range(2, 10))
def test_few_points_give_opencvs_shapes(point_count):
    x1, x2, transformed, world = (
        X1[:point_count],
        project_points()[:point_count],
        TRANSFORMED[:point_count],
        WORLD[:point_count],
    )
    call_both("findFundamentalMat", x1, x2)
    call_both("findEssentialMat", x1, x2, K)
    call_both("estimateAffine2D", x1, transformed)
    call_both("estimateAffinePartial2D", x1, transformed)
    if point_count >= 3:
        call_both("estimateAffine3D", world, TRANSFORMED_3D[:point_count])
    if point_count >= 4:
        call_both("findHomography", x1, transformed, cv2.RANSAC)
        ours, _ = call_both("solvePnPRansac", world, x2, K, None)
        np.testing.assert_allclose(ours[1][:, 0], RVEC, atol=1e-4)


def test_no_model_gives_opencvs_shapes():
    coincident = np.zeros((30, 2))
    assert call_both("findHomography", coincident, coincident, cv2.RANSAC)[0][0] is None
    assert call_both("findFundamentalMat", coincident, coincident)[0][0] is None
    assert call_both("estimateAffine2D", coincident, coincident)[0][0] is None
    assert not call_both("solvePnPRansac", np.zeros((30, 3)), coincident, K, None)[0][0]


def test_errors_name_the_invalid_argument():
    with pytest.raises(ValueError, match="at least 4"):
        opencv.findHomography(X1[:3], X2[:3])
    with pytest.raises(ValueError, match="srcPoints and dstPoints"):
        opencv.findHomography(X1, X2[:9])
    with pytest.raises(ValueError, match="method"):
        opencv.findHomography(X1, X2, 99)


def test_unmatched_keywords_raise_an_error_that_lists_the_overloads():
    with pytest.raises(TypeError, match=r"\(pts1, pts2, params, \[inliers\]\).*'threshold'"):
        opencv.estimateAffine2D(X1, X2, threshold=2)


def test_transposed_or_misshapen_camera_matrix_raises():
    with pytest.raises(ValueError, match=r"cameraMatrix.*transposed"):
        opencv.solvePnPRansac(WORLD, X2, K.T, None)
    for matrix in (K[:2], 500, None):
        with pytest.raises(ValueError, match="cameraMatrix must have shape"):
            opencv.recoverPose(E, X1, X2, matrix)
    with pytest.raises(ValueError, match="cameraMatrix must have shape"):
        opencv.findEssentialMat(X1, X2, None)


def test_none_selects_the_default_of_each_number():
    actual = opencv.findHomography(X1, TRANSFORMED, cv2.RANSAC, None, None, None, None)
    np.testing.assert_equal(actual, opencv.findHomography(X1, TRANSFORMED, cv2.RANSAC))


def test_umat_arguments_give_the_values_of_arrays():
    H, mask = opencv.findHomography(cv2.UMat(X1), cv2.UMat(TRANSFORMED), cv2.RANSAC)
    np.testing.assert_equal((H, mask.get()), opencv.findHomography(X1, TRANSFORMED, cv2.RANSAC))


def test_find_fundamental_mat_ignores_solver_bits_and_replaces_invalid_confidence():
    actual = opencv.findFundamentalMat(X1, X2, cv2.FM_8POINT + cv2.FM_RANSAC, 3, 99)
    np.testing.assert_equal(actual, opencv.findFundamentalMat(X1, X2))


@pytest.mark.parametrize("method", [cv2.FM_7POINT, 0])
def test_find_fundamental_mat_takes_other_methods_for_lmeds(method):
    for _, mask in call_both("findFundamentalMat", X1, X2, method):
        assert_matches_ground_truth(mask)


@pytest.mark.parametrize("threshold", [3.0, 10.0])
def test_find_homography_least_squares_has_the_model_and_mask_of_cv2(threshold):
    target = cv2.perspectiveTransform(X1[None], np.array([[1, 0, 5], [0, 1, 9], [1e-3, 0, 1]]))[0]
    target += np.random.default_rng(0).normal(0, 2, X1.shape)
    target[:10] += 40
    ours, theirs = call_both("findHomography", X1, target, 0, threshold)
    transferred = [cv2.perspectiveTransform(X1[None], H) for H, _ in (ours, theirs)]
    np.testing.assert_allclose(*transferred, atol=0.01)
    np.testing.assert_array_equal(ours[1], theirs[1])
    assert 0 < ours[1].sum() <= 190


def test_find_homography_least_squares_takes_nan_for_an_outlier():
    target = X1 + 5
    target[0] = np.nan
    H, mask = opencv.findHomography(X1, target)
    np.testing.assert_allclose(H, [[1, 0, 5], [0, 1, 5], [0, 0, 1]], atol=1e-9)
    assert np.flatnonzero(mask == 0).tolist() == [0]


@pytest.mark.parametrize("name", ["findHomography", "estimateAffine2D", "estimateAffinePartial2D"])
def test_infinite_threshold_gives_the_least_squares_fit_of_cv2(name):
    target = TRANSFORMED.copy()
    target[~IS_INLIER] = X1[~IS_INLIER] @ [[0.9, 0.2], [-0.2, 0.9]] + 40
    ours, theirs = call_both(name, X1, target, method=cv2.RANSAC, ransacReprojThreshold=np.inf)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-3, atol=1e-4)
    assert ours[1].all()


def test_estimate_affine_3d_takes_a_positional_flag_for_out():
    ours, theirs = call_both("estimateAffine3D", WORLD, 2 * WORLD, True)
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)


@pytest.mark.parametrize(
    ("source", "linear"), [(WORLD * [1, 1, 0] + [0, 0, 5], np.eye(3)), (WORLD, np.diag([1, 1, 0]))]
)
def test_estimate_affine_3d_on_coplanar_points_matches_cv2(source, linear):
    target = source @ (cv2.Rodrigues(RVEC)[0] @ linear).T + TVEC
    target[~IS_INLIER] = np.random.default_rng(0).uniform(-9, 9, (50, 3))
    ours, theirs = call_both("estimateAffine3D", source, target, ransacThreshold=0.01)
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)
    np.testing.assert_array_equal(ours[2][:, 0], IS_INLIER)


SKEWED_K = np.array([[500.0, 40, 320], [0, 500, 240], [0, 0, 1]])
TILT = np.array([-0.1, 0.02, 0.001, 0.002, 0, 0.01, 0, 0, 0.001, 0, 0.002, 0, 0.06, -0.09])


@pytest.mark.parametrize(
    ("matrix", "distortion"),
    [
        (K, TILT),
        (K, 0.1),
        (K * [1, -1, 1], TILT),
        (K / 2, None),
        (SKEWED_K, DISTORTION),
    ],
    ids=["tilt", "number", "negative focal length", "scaled", "skew"],
)
def test_intrinsics_are_read_as_project_points_reads_them(matrix, distortion):
    x1, x2 = (
        cv2.projectPoints(WORLD, scale * RVEC, scale * TVEC, matrix, distortion)[0]
        for scale in (0, 1)
    )
    for result in call_both("solvePnPRansac", WORLD, x2, matrix, distortion, reprojectionError=0.1):
        np.testing.assert_allclose(np.hstack(result[1:3]).T, [RVEC, TVEC], atol=1e-4)
        assert len(result[3]) == len(WORLD)
    R = opencv.recoverPose(x1, x2, matrix, distortion, matrix, distortion)[2]
    np.testing.assert_allclose(R, cv2.Rodrigues(RVEC)[0], atol=1e-6)


@pytest.mark.parametrize("method", [cv2.RANSAC, cv2.USAC_DEFAULT])
def test_skew_is_used_only_by_usac(method):
    matrix = SKEWED_K
    shear = [[1, 0], [0.08 * (method != cv2.RANSAC), 1]]
    x1, x2 = ((x - K[:2, 2]) @ shear + K[:2, 2] for x in (X1, project_points()))
    for actual, _ in call_both("findEssentialMat", x1, x2, matrix, method):
        assert abs((actual * E).sum()) == pytest.approx(np.linalg.norm(actual), rel=1e-5)
    flags = cv2.SOLVEPNP_ITERATIVE if method == cv2.RANSAC else method
    for result in call_both("solvePnPRansac", WORLD, x2, matrix, None, flags=flags):
        np.testing.assert_allclose(result[2][:, 0], TVEC, atol=1e-3)


def test_solve_pnp_ransac_with_usac_estimates_a_missing_camera_matrix():
    ours, _ = call_both("solvePnPRansac", WORLD, X2, None, None, params=make_usac_params(1.0))
    np.testing.assert_allclose(ours[1], K, atol=2)
    np.testing.assert_allclose(np.hstack(ours[2:4]).T, [RVEC, TVEC], atol=0.02)
    np.testing.assert_array_equal(ours[4][:, 0], np.flatnonzero(IS_INLIER))


@pytest.mark.parametrize(("inlier_count", "point_count"), [(5, 6), (6, 10), (8, 30), (20, 60)])
def test_solve_pnp_ransac_accepts_few_inliers(inlier_count, point_count):
    rng = np.random.default_rng(0)
    pixels = project_points()[:point_count] + rng.normal(0, 1, (point_count, 2))
    pixels[inlier_count:] = rng.uniform(0, 480, (point_count - inlier_count, 2))
    inliers = opencv.solvePnPRansac(WORLD[:point_count], pixels, K, None, iterationsCount=1000)[3]
    assert inliers[:, 0].tolist() == list(range(inlier_count))


def test_recover_pose_finds_the_sign_of_a_short_translation():
    """All inliers are beyond 50 baselines, so only outliers pass OpenCV's cheirality test."""
    step = np.array([0, 0, -0.05])
    essential = np.cross(np.eye(3), step)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x2 = project_points(rvec=np.zeros(3), tvec=step) + rng.normal(0, 0.2, X1.shape)
        x2[:20] += rng.uniform(-30, 30, (20, 2))
        np.testing.assert_allclose(opencv.recoverPose(essential, X1, x2, K)[2][:, 0], [0, 0, -1])


def test_recover_pose_follows_near_points_when_most_are_at_infinity():
    world = WORLD * np.where(np.arange(200) < 15, 1, 1e6)[:, None]
    for seed in range(20):
        x2 = project_points(world) + np.random.default_rng(seed).normal(0, 0.3, X1.shape)
        ours, theirs = call_both("recoverPose", E, X1, x2, K)
        assert ours[0] == theirs[0]
        np.testing.assert_allclose(ours[2], theirs[2], atol=1e-9)
