from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import fastransac as fr

K = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
CAMERAS = [fr.Camera(K), fr.Camera(K, [-0.1, 0.01, 0, 0])]


def make_random_features(seed, count=600):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 300, (count, 2))
    points[:2] = [[np.nan, 1], [1e7, -1e7]]
    return fr.Features(points, rng.normal(size=(count, 8)))


def assert_equals_masked_match(a, b, fit, residuals):
    guided = fr.match_guided(a, b, fit, max_distance=None)
    assert len(guided) > 50
    assert np.array_equal(guided.pairs, fr.match(a, b, mask=residuals <= fit.threshold).pairs)


def test_match_guided_with_affine_fit_equals_match_masked_by_transfer_error():
    a, b = make_random_features(0), make_random_features(1)
    fit = SimpleNamespace(kind="affine", model=np.eye(3), threshold=12.0, transform=lambda x: x + 9)
    assert_equals_masked_match(a, b, fit, cdist(a.points + 9, b.points))


@pytest.mark.parametrize(
    "epipole", [(1, 0, 0), (0, 1, 0), (1, 1e-9, 0), (150, 120, 1), (900, -500, 1)]
)
def test_match_guided_with_fundamental_fit_equals_match_masked_by_sampson_distance(epipole):
    a, b = make_random_features(0), make_random_features(1)
    F = np.cross(np.eye(3), epipole) @ np.diag([2, 2, 1.0])
    x1, x2 = (np.column_stack([side.points, np.ones(len(side))]) for side in (a, b))
    gradients = np.square(x1 @ F.T)[:, :2].sum(1)[:, None] + np.square(x2 @ F)[:, :2].sum(1)
    fit = SimpleNamespace(kind="fundamental", F=F, cameras=None, threshold=1.5)
    assert_equals_masked_match(a, b, fit, np.abs(x1 @ F.T @ x2.T) / np.sqrt(gradients))


def test_match_guided_rejects_single_candidate_with_distant_descriptor():
    a = make_random_features(0)[2:]
    descriptors = np.vstack([a.descriptors[:300] + 0.05, make_random_features(1, 298).descriptors])
    fit = SimpleNamespace(kind="rigid", model=np.eye(3), threshold=0.1, transform=lambda x: x)
    rows = fr.match_guided(a, fr.Features(a.points, descriptors), fit).pairs[:, 0]
    assert (rows < 300).sum() == 300
    assert (rows >= 300).sum() < 20
    assert len(fr.match_guided(a, a[:0], fit)) == 0


def make_two_views(translation, camera):
    """Features of 400 points in two views, with equal descriptors, and their essential fit."""
    rng = np.random.default_rng(0)
    X, descriptors = rng.uniform([-3, -2, 4], [3, 2, 9], (400, 3)), rng.normal(size=(400, 16))
    moved = Rotation.from_rotvec([0.02, 0.1, 0.03]).apply(X) + translation
    x1, x2 = (rng.normal(camera.project(points), 0.3) for points in (X, moved))
    fit = fr.fit_essential(x1, x2, camera, camera)
    return fr.Features(x1, descriptors), fr.Features(x2, descriptors), fit


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("translation", [(1, 0, 0), (0.2, 0, 1)])
def test_match_guided_with_essential_fit_returns_only_pairs_in_front(translation, camera):
    a, b, fit = make_two_views(translation, camera)
    pairs = fr.match_guided(a, b, fit).pairs
    assert (pairs[:, 0] == pairs[:, 1]).sum() > 385
    unrelated = fr.Features(b.points, np.random.default_rng(1).normal(size=(400, 16)))
    pairs = fr.match_guided(a, unrelated, fit, max_distance=None).pairs
    assert len(pairs) > 100
    rays1, rays2 = camera.unproject(a.points) @ fit.R.T, camera.unproject(b.points)
    for i, j in pairs:
        depths = np.linalg.lstsq(np.column_stack([-rays1[i], rays2[j]]), fit.t)[0]
        assert depths.min() > 0


@pytest.mark.parametrize("camera", CAMERAS)
def test_match_guided_with_zero_translation_maps_points_by_rotation(camera):
    a, b, fit = make_two_views((0, 0, 0), camera)
    assert fit.configuration == "rotation"
    # With equal descriptors, the ratio test passes only a point's single candidate.
    a, b = (fr.Features(side.points, np.ones((400, 4))) for side in (a, b))
    pairs = fr.match_guided(a, b, fit, max_distance=None).pairs
    assert (pairs[:, 0] == pairs[:, 1]).sum() == len(pairs) > 380
