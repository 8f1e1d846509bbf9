"""`Rig`, `fit_rig_absolute_pose` and `fit_rig_relative_pose`, on synthetic ground truth."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import chdtri

import fastransac as fr
from benches.geometry.accuracy import compute_rotation_error
from benches.geometry.problems import IMAGE_SIZE, K, generate_camera_problem
from benches.geometry.rigs import (
    apply_poses,
    make_pose,
    make_ring_extrinsics,
    project_rig_points,
    sample_pose,
    sample_rig_points,
)

RING = make_ring_extrinsics(4, 1.0)
CONCENTRIC = make_ring_extrinsics(4, 0.0)
STEREO = np.array([np.eye(4), make_pose(np.eye(3), [-0.5, 0, 0])])
CYCLE = np.arange(240) % 4
SEEDS = range(10)


@dataclass
class Scene:
    """Points that one rig sees at two times. `motion` is also its second pose in the world."""

    rig: fr.Rig
    motion: np.ndarray
    X: np.ndarray
    x1: np.ndarray
    x2: np.ndarray
    indices1: np.ndarray
    indices2: np.ndarray
    inliers: np.ndarray

    def fit_absolute(self, **options):
        return fr.fit_rig_absolute_pose(self.x2, self.X, self.indices2, self.rig, **options)

    def fit_relative(self, **options):
        arguments = self.x1, self.x2, self.indices1, self.indices2, self.rig, self.rig
        return fr.fit_rig_relative_pose(*arguments, **options)

    def is_accurate(self, fit, max_degrees, max_distance):
        return (
            bool(fit)
            and compute_rotation_error(fit.R, self.motion[:3, :3]) < max_degrees
            and np.linalg.norm(fit.t - self.motion[:3, 3]) < max_distance
        )


def make_scene(
    seed=0,
    extrinsics=RING,
    indices1=CYCLE,
    indices2=None,
    *,
    rotation=0.2,
    distance=1.0,
    noise=0.3,
    inlier_ratio=0.7,
):
    """`inlier_ratio` may have an entry per point."""
    rng, indices2 = np.random.default_rng(seed), indices1 if indices2 is None else indices2
    motion = sample_pose(rng, max(rotation, 1e-30), distance)
    x1, X = sample_rig_points(rng, extrinsics, indices1)
    x2 = project_rig_points(extrinsics, indices2, apply_poses(motion, X))
    inliers = rng.random(len(X)) < inlier_ratio
    x2[~inliers] = rng.random((np.count_nonzero(~inliers), 2)) * IMAGE_SIZE
    rig = fr.Rig([K] * len(extrinsics), extrinsics[:, :3])
    return Scene(rig, motion, X, *rng.normal([x1, x2], noise), indices1, indices2, inliers)


@pytest.mark.parametrize("method", [Scene.fit_absolute, Scene.fit_relative])
@pytest.mark.parametrize("origin", [0, 1e4])
def test_rig_pose_is_exact_without_noise_wherever_the_rig_origin_is(method, origin):
    scene = make_scene(0, RING @ make_pose(np.eye(3), [origin] * 3), noise=0)
    if origin:  # Turns about the cameras, rather than about the distant origin.
        shift = make_pose(np.eye(3), [origin] * 3)
        near = make_scene(noise=0)
        scene.motion = np.linalg.inv(shift) @ near.motion @ shift
        scene.x2 = near.x2
    fit = method(scene)
    assert scene.is_accurate(fit, 1e-5, 1e-6 * (1 + origin))
    assert (fit.inliers == scene.inliers).all()
    np.testing.assert_array_equal(fit.model, np.column_stack([fit.R, fit.t]))


def test_fit_rig_absolute_pose_residuals_are_reprojection_errors():
    scene = make_scene()
    fit = scene.fit_absolute()
    projected = project_rig_points(RING, CYCLE, scene.X @ fit.R.T + fit.t)
    expected = np.linalg.norm(projected - scene.x2, axis=1)
    np.testing.assert_allclose(fit.residuals[scene.inliers], expected[scene.inliers], atol=1e-8)


def test_fit_rig_absolute_pose_succeeds_with_one_point_per_camera():
    for seed in SEEDS:
        scene = make_scene(seed, make_ring_extrinsics(12, 3), np.arange(12), inlier_ratio=0.8)
        assert scene.is_accurate(scene.fit_absolute(), 0.2, 0.03)


def test_fit_rig_absolute_pose_lists_both_poses_of_a_distant_planar_target():
    rng, indices = np.random.default_rng(0), np.zeros(30, int)
    X = np.column_stack([rng.uniform(-0.1, 0.1, (30, 2)), np.zeros(30)])
    camera_from_world = make_pose(Rotation.from_rotvec([0.5, 0, 0]).as_matrix(), [0, 0, 8])
    extrinsics = np.array([make_pose(np.eye(3), [9, 0, 0])])
    x = project_rig_points(camera_from_world[None], indices, X) + rng.normal(0, 0.3, (30, 2))
    fit = fr.fit_rig_absolute_pose(x, X, indices, fr.Rig([K], extrinsics[:, :3]))
    errors = sorted(compute_rotation_error(R, camera_from_world[:3, :3]) for R, _ in fit.poses)
    assert len(errors) == 2
    assert errors[0] < 5 < 45 < errors[1]


@pytest.mark.parametrize(("camera_count", "point_count"), [(8, 32), (30, 30)])
def test_fit_rig_relative_pose_succeeds_with_under_five_matches_per_pair(camera_count, point_count):
    extrinsics, indices = (
        make_ring_extrinsics(camera_count, 2),
        np.arange(point_count) % camera_count,
    )
    for seed in SEEDS:
        scene = make_scene(seed, extrinsics, indices, noise=0.1, inlier_ratio=0.85)
        fit = scene.fit_relative()
        assert fit.has_metric_scale
        assert scene.is_accurate(fit, 0.2, 0.1)


def test_fit_rig_relative_pose_finds_scale_in_a_few_matches_of_a_second_pair():
    indices = np.repeat([0, 2], [1000, 15])
    scenes = [make_scene(seed, RING, indices, rotation=0.3, inlier_ratio=0.9) for seed in SEEDS]
    fits = [scene.fit_relative() for scene in scenes]
    # A random motion may leave the two baselines nearly parallel.
    assert sum(fit.has_metric_scale for fit in fits) >= 8
    assert all(scene.is_accurate(fit, 0.1, 0.05) for scene, fit in zip(scenes, fits, strict=True))


def test_fit_rig_relative_pose_finds_scale_of_a_translation_in_matches_across_cameras():
    for seed in SEEDS:
        scene = make_scene(seed, STEREO, CYCLE % 2, CYCLE // 2, rotation=0)
        fit = scene.fit_relative()
        assert fit.has_metric_scale
        assert scene.is_accurate(fit, 0.1, 0.05)


UNOBSERVABLE_SCALES = {
    "one center": {"extrinsics": CONCENTRIC},
    "translation": {"rotation": 0},
    "exact translation": {"rotation": 0, "noise": 0},
    "outliers across cameras": {
        "extrinsics": STEREO,
        "indices1": CYCLE % 2,
        "indices2": CYCLE // 2,
        "rotation": 0,
        "inlier_ratio": 0.9 * (CYCLE % 2 == CYCLE // 2),
    },
    "tiny rig": {"extrinsics": make_ring_extrinsics(4, 1e-3)},
}


@pytest.mark.parametrize("name", UNOBSERVABLE_SCALES)
def test_fit_rig_relative_pose_returns_unit_direction_when_scale_is_unobservable(name):
    for seed in SEEDS:
        scene = make_scene(seed, distance=0.6, **UNOBSERVABLE_SCALES[name])
        fit = scene.fit_relative(covariance=True)
        assert fit.has_metric_scale is False
        assert "no metric scale" in repr(fit)
        np.testing.assert_allclose(np.linalg.norm(fit.t), 1)
        np.testing.assert_allclose(fit.t, scene.motion[:3, 3] / 0.6, atol=0.03)
        assert np.isfinite(fit.covariance[:3, :3]).all()
        assert np.isinf(fit.covariance.diagonal()[3:]).all()


def test_fit_rig_relative_pose_takes_no_scale_from_the_outliers_of_other_cameras():
    indices, centers = np.arange(800) % 4, np.linalg.inv(RING)[:, :3, 3]
    for seed in SEEDS:
        scene = make_scene(seed, RING, indices, inlier_ratio=0.9 * (indices == 1))
        fit = scene.fit_relative()
        baseline = apply_poses(scene.motion, centers[1]) - centers[1]
        assert fit.has_metric_scale is False
        np.testing.assert_allclose(fit.t, baseline / np.linalg.norm(baseline), atol=0.05)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(("extrinsics", "rotation"), [(RING, 0), (CONCENTRIC, 0.2)])
def test_fit_rig_relative_pose_returns_zero_translation_if_no_camera_moved(
    extrinsics, rotation, noise
):
    scene = make_scene(0, extrinsics, rotation=rotation, distance=0, noise=noise, inlier_ratio=1)
    fit = scene.fit_relative()
    assert (fit.configuration, fit.has_metric_scale) == ("rotation", False)
    assert scene.is_accurate(fit, 0.05, 1e-300)


def test_fit_rig_relative_pose_is_degenerate_for_a_stereo_rig_that_moves_along_its_baseline():
    scene = make_scene(1, STEREO, CYCLE % 2, 1 - CYCLE % 2, inlier_ratio=1)
    moved = project_rig_points(STEREO, scene.indices2, np.add(scene.X, [0.1, 0, 0]))
    scene.x2 = np.random.default_rng(0).normal(moved, 0.3)
    fits = [scene.fit_relative(seed=seed) for seed in SEEDS]
    refusals = [fit for fit in fits if fit.status == "degenerate"]
    assert len(refusals) >= 7
    assert "neither the length nor the direction" in refusals[0].reason


def test_fit_rig_relative_pose_lists_both_motions_of_a_plane_in_one_camera():
    problem = generate_camera_problem("essential", 200, 0.8, 0.3, 1, planar_fraction=1)
    x1, x2, indices = problem["x1"], problem["x2"], np.zeros(200, int)
    rig = fr.Rig([K], [np.eye(3, 4)])
    fit = fr.fit_rig_relative_pose(x1, x2, indices, indices, rig, rig)
    assert (fit.configuration, fit.has_metric_scale) == ("planar", False)
    assert len(fit.poses) == len(fr.fit_essential(x1, x2, K, K).poses)
    assert max(t @ problem["t"] for _, t in fit.poses) > 0.999


def is_covered(fit, motion):
    """Whether the 95% ellipsoid of `fit` contains `motion`."""
    change = motion @ np.linalg.inv(make_pose(fit.R, fit.t))
    error = np.append(Rotation.from_matrix(change[:3, :3]).as_rotvec(), change[:3, 3])
    return error @ np.linalg.solve(fit.covariance, error) < chdtri(6, 0.05)


@pytest.mark.parametrize("method", [Scene.fit_absolute, Scene.fit_relative])
def test_rig_covariance_covers_the_true_pose(method):
    covered_count = 0
    for seed in range(100):
        scene = make_scene(seed, STEREO, CYCLE % 2, CYCLE // 2)
        covered_count += is_covered(method(scene, covariance=True), scene.motion)
    assert 87 <= covered_count < 100


@pytest.mark.parametrize("method", [Scene.fit_absolute, Scene.fit_relative])
def test_rig_pose_refuses_random_matches(method):
    assert not any(method(make_scene(seed, inlier_ratio=0)) for seed in range(3))


@pytest.mark.parametrize("method", [Scene.fit_absolute, Scene.fit_relative])
@pytest.mark.parametrize("point_count", [0, 3])
def test_rig_pose_reports_too_few_points(method, point_count):
    assert method(make_scene(indices1=CYCLE[:point_count])).status == "too_few"


@pytest.mark.parametrize("method", [Scene.fit_absolute, Scene.fit_relative])
@pytest.mark.parametrize("cameras", ["mixed lenses", "rays"])
def test_rig_pose_is_recovered_through_other_cameras(method, cameras):
    scene, pinhole = make_scene(noise=0), fr.Camera(K)
    lenses = [fr.Camera(np.eye(3), model="rays")] * 4
    if cameras == "mixed lenses":
        lenses = [
            fr.Camera(K, [0.05, -0.01, 0, 0], "fisheye"),
            fr.Camera.from_colmap("EQUIRECTANGULAR", [4000, 2000]),
            fr.Camera.from_colmap("SIMPLE_DIVISION", [500, 320, 240, -0.1]),
            pinhole,
        ]
    scene.rig = fr.Rig(lenses, RING[:, :3])
    scene.x1, scene.x2 = (
        np.array([lens.project(pinhole.unproject(x)) for lens in lenses])[CYCLE, range(len(x))]
        for x in (scene.x1, scene.x2)
    )
    assert scene.is_accurate(method(scene), 1e-4, 1e-5)


@pytest.mark.parametrize("method", [Scene.fit_absolute, Scene.fit_relative])
@pytest.mark.parametrize("rotation", [0, 0.2])
def test_rig_pose_keeps_the_inliers_of_an_initial_fit(method, rotation):
    scene = make_scene(rotation=rotation, distance=0.4)
    fit = method(scene)
    kept = method(scene, initial=fit, keep_initial=True, threshold=fit.threshold)
    assert kept.has_metric_scale == fit.has_metric_scale
    np.testing.assert_allclose(kept.model, fit.model, atol=1e-3)
    assert np.mean(kept.inliers == fit.inliers) > 0.97


def test_fit_rig_relative_pose_takes_matches_between_unequal_point_sets():
    scene, order = make_scene(), np.random.default_rng(0).permutation(240)
    x2, indices2 = np.vstack([scene.x2[order], [np.nan, 0]]), np.append(CYCLE[order], 0)
    matches = np.vstack([np.column_stack([order, range(240)]), [0, 240]])
    arguments = scene.x1, x2, CYCLE, indices2, scene.rig, scene.rig
    fit = fr.fit_rig_relative_pose(*arguments, matches=matches)
    assert scene.is_accurate(fit, 0.1, 0.1)
    assert np.mean(fit.inliers[:-1] == scene.inliers[order]) > 0.97


def test_fit_batch_of_a_pickled_rig_equals_the_single_call():
    scene = make_scene()
    rig = pickle.loads(pickle.dumps(scene.rig))
    problems = [(scene.x1, scene.x2, CYCLE, CYCLE, rig, rig)] * 2
    for fit in fr.fit_batch(fr.fit_rig_relative_pose, problems, threads=2):
        np.testing.assert_array_equal(fit.model, scene.fit_relative(threads=1).model)


def test_fit_rig_absolute_pose_accepts_a_rig_whose_rotations_were_rounded():
    scene = make_scene(noise=0)
    scene.rig = fr.Rig(scene.rig.cameras, RING[:, :3].round(4))
    assert scene.is_accurate(scene.fit_absolute(), 0.01, 1e-3)


def test_rig_accepts_every_form_of_a_pose():
    pycolmap, poselib = pytest.importorskip("pycolmap"), pytest.importorskip("poselib")
    matrices, poselib_poses = RING[:, :3], [poselib.CameraPose() for _ in RING]
    for pose, matrix in zip(poselib_poses, matrices, strict=True):
        pose.Rt = matrix
    pairs = [(matrix[:, :3], matrix[:, 3]) for matrix in matrices]
    for poses in (RING, list(RING), pairs, map(pycolmap.Rigid3d, matrices), poselib_poses):
        np.testing.assert_allclose(fr.Rig([K] * 4, poses).cameras_from_rig, matrices, atol=1e-12)


@pytest.mark.parametrize(
    ("cameras", "poses", "message"),
    [
        ([], [], "cameras must have at least one"),
        ([K, K], [np.eye(3, 4)], "cameras_from_rig has 1 matrices for 2 cameras"),
        ([K, K], [np.eye(3, 4), 1.1 * np.eye(3, 4)], r"cameras_from_rig\[1\].*rotation"),
        ([K], [-np.eye(3, 4)], r"cameras_from_rig\[0\].*reflection"),
        ([K], [np.eye(3)], r"cameras_from_rig must have shape \(N, 3, 4\)"),
        ([K], [np.full((3, 4), np.nan)], r"cameras_from_rig\[0\].*not finite"),
        ([K, K.T], [np.eye(3, 4)] * 2, r"cameras\[1\]"),
        ([K, "rays"], [np.eye(3, 4)] * 2, "cameras must not mix 'rays'"),
    ],
)
def test_rig_names_the_invalid_argument(cameras, poses, message):
    with pytest.raises(ValueError, match=message):
        fr.Rig(cameras, poses)


@pytest.mark.parametrize("index", [-1, 4, 0.5, np.nan])
def test_rig_pose_names_an_invalid_camera_index(index):
    scene = make_scene()
    scene.indices2 = np.where(np.arange(240) == 7, index, CYCLE)
    with pytest.raises(ValueError, match=rf"0 to 3.*camera_indices\[7\] is {index}"):
        scene.fit_absolute()
    with pytest.raises(ValueError, match=rf"0 to 3.*camera_indices2\[7\] is {index}"):
        scene.fit_relative()


def test_rig_pose_with_matches_allows_a_point_one_inlier_per_camera():
    rng, camera, count = np.random.default_rng(0), fr.Camera(K), 100
    X, motion = rng.uniform([-2, -2, 4], [2, 2, 8], (count, 3)), sample_pose(rng, 0.1, 0.5)
    rig, indices = fr.Rig([K, K], STEREO), np.repeat([0, 1], count)
    x1, x2 = (
        camera.project(apply_poses(STEREO[indices], np.vstack([points, points])))
        for points in (X, apply_poses(motion, X))
    )
    # Each match is listed twice, and only one copy may be an inlier.
    rows = np.tile(np.arange(2 * count), 2)
    matches = np.column_stack([rows, rows % count])
    fit = fr.fit_rig_absolute_pose(x2, X, indices, rig, matches=matches, threshold=1)
    assert fit.inliers.sum() == 2 * count
    np.testing.assert_array_equal(fit.pairs, matches)
    matches = np.vstack([matches, matches + np.array([0, count])])
    fit = fr.fit_rig_relative_pose(x1, x2, indices, indices, rig, rig, matches=matches, threshold=1)
    assert fit.inliers.sum() == 4 * count


def fit_stereo_motions(seed_count, distance, slope=None, crosses_cameras=False):
    """The metric fits of a stereo rig with 30% outliers, each with its true motion. With `slope`,
    the scene is a plane."""
    camera = fr.Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    rig, indices1 = fr.Rig([camera] * 2, STEREO), np.arange(200) % 2
    indices2 = np.arange(200) // 100 if crosses_cameras else indices1
    for seed in range(seed_count):
        rng = np.random.default_rng(seed)
        X = rng.uniform([-2, -2, 4], [2, 2, 8], (200, 3))
        if slope is not None:
            X[:, 2] = 6 + slope * X[:, 0]
        R = Rotation.from_rotvec(rng.normal(0, 0.14, 3)).as_matrix()
        motion = make_pose(R, rng.normal(0, distance, 3))
        x1, x2 = (
            rng.normal(camera.project(apply_poses(STEREO[indices], points)), 0.5)
            for indices, points in ((indices1, X), (indices2, apply_poses(motion, X)))
        )
        x2[rng.permutation(200)[:60]] = rng.uniform(0, [640, 480], (60, 2))
        fit = fr.fit_rig_relative_pose(x1, x2, indices1, indices2, rig, rig, covariance=True)
        if fit.has_metric_scale:
            yield fit, motion


def test_fit_rig_relative_pose_lists_true_motion_of_planar_scene():
    outcomes = [
        min(np.linalg.norm(t - motion[:3, 3]) for _, t in fit.poses)
        < 0.5 * np.linalg.norm(motion[:3, 3])
        for fit, motion in fit_stereo_motions(120, 0.4, slope=0.4)
    ]
    assert len(outcomes) >= 50
    assert np.mean(outcomes) >= 0.97


@pytest.mark.parametrize(("distance", "slope"), [(0.05, None), (0.4, 0.4)], ids=["short", "planar"])
def test_rig_relative_covariance_covers_weakly_determined_motion(distance, slope):
    results = fit_stereo_motions(100, distance, slope, crosses_cameras=True)
    outcomes = [is_covered(fit, motion) for fit, motion in results]
    assert len(outcomes) >= 70
    assert np.mean(outcomes) >= 0.88


def test_fit_rig_relative_pose_confidence_allows_for_mixed_samples_that_do_not_converge():
    # With 36 pairs of cameras, no pair has enough matches for a sample.
    rng, confidences, outcomes = np.random.default_rng(0), [], []
    extrinsics = np.array([make_pose(np.eye(3), rng.normal(0, 0.5, 3)) for _ in range(6)])
    indices1, indices2 = np.arange(72) % 6, np.arange(72) // 12
    for seed in range(100):
        scene = make_scene(seed, extrinsics, indices1, indices2, noise=0, inlier_ratio=0.7)
        fit = scene.fit_relative(method="classic", threshold=0.1, max_iterations=48)
        outcomes.append(bool(scene.is_accurate(fit, 0.1, 0.01)))
        confidences += [fit.confidence] * outcomes[-1]
    assert np.mean(outcomes) > np.mean(confidences) - 0.15


@pytest.mark.parametrize(("count", "outlier_count"), [(7, 1), (8, 2)])
def test_fit_rig_relative_pose_rarely_bends_few_inliers_to_an_outlier(count, outlier_count):
    inlier_ratios, wrong_count = np.arange(count) >= outlier_count, 0
    for seed in range(200):
        scene = make_scene(
            seed, STEREO, CYCLE[:count] % 2, distance=0.3, noise=0.05, inlier_ratio=inlier_ratios
        )
        fit = scene.fit_relative(max_iterations=500)
        wrong_count += bool(fit) and not scene.is_accurate(fit, 3, np.inf)
    assert wrong_count <= 2


def test_fit_rig_relative_pose_accepts_eight_exact_correspondences():
    scenes = [make_scene(seed, STEREO, CYCLE[:8] % 2, noise=0, inlier_ratio=1) for seed in SEEDS]
    assert sum(scene.is_accurate(scene.fit_relative(), 1e-3, np.inf) for scene in scenes) >= 9


def test_fit_rig_relative_pose_without_scale_returns_baseline_of_pair_with_most_inliers():
    indices, center = np.repeat([0, 1, 2], [3, 6, 3]), np.linalg.inv(RING)[1, :3, 3]
    errors = []
    for seed in range(40):
        scene = make_scene(seed, RING, indices, rotation=0.4, noise=1, inlier_ratio=1)
        fit, baseline = scene.fit_relative(), apply_poses(scene.motion, center) - center
        if fit.has_metric_scale is False:
            errors.append(np.linalg.norm(fit.t - baseline / np.linalg.norm(baseline)))
    assert len(errors) >= 10
    assert np.median(errors) < 0.06
