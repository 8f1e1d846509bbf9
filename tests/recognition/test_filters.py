import numpy as np
import pytest

import fastransac as fr

from .scenes import deform_into_scene, invert_deformation, load_background, load_image


def make_deformed_matches(inlier_count, outlier_count, seed=0):
    rng = np.random.default_rng(seed)
    x1 = rng.uniform(0, 600, (inlier_count + outlier_count, 2))
    x2 = x1 @ [[0.8, 0.5], [-0.4, 0.9]] + 14 * np.sin(x1[:, ::-1] / 70)
    x2[inlier_count:] = rng.permutation(x2[inlier_count:])
    return x1, x2


@pytest.mark.parametrize(
    ("inlier_count", "outlier_count"), [(12, 0), (30, 20), (150, 350), (2000, 2000)]
)
def test_topological_filter_keeps_inliers_of_deformed_surface(inlier_count, outlier_count):
    inliers = fr.topological_filter(*make_deformed_matches(inlier_count, outlier_count))
    assert inliers[:inlier_count].mean() > 0.9
    assert inliers[inlier_count:].sum() <= 0.05 * outlier_count + 1


@pytest.mark.parametrize("count", [0, 2, 10, 30, 100, 1000, 5000])
def test_topological_filter_rejects_random_matches(count):
    for seed in range(5):
        assert not fr.topological_filter(*make_deformed_matches(0, count, seed)).any()


def test_topological_filter_rejects_many_to_one_matches():
    x1, x2 = make_deformed_matches(20, 40)
    x2[20:] = x2[20]
    assert fr.topological_filter(x1, x2)[20:].sum() <= 1


def test_topological_filter_drops_nan_and_is_invariant_to_threads_and_translation():
    x1, x2 = make_deformed_matches(1500, 1000)
    x1[3] = np.nan
    inliers = fr.topological_filter(x1, x2, threads=1)
    assert not inliers[3]
    assert np.array_equal(inliers, fr.topological_filter(x1, x2, threads=2))
    assert (inliers == fr.topological_filter(x1 + 5e6, x2 + 4e5)).mean() > 0.99
    with pytest.raises(ValueError, match="x1 has 2500 rows but x2 has 5"):
        fr.topological_filter(x1, x2[:5])


def test_expand_matches_covers_deformed_surface_and_stops_at_occlusion():
    scene = deform_into_scene(load_background(), load_image("astronaut"))
    scene[220:, 300:] = load_background()[220:, 300:]
    x2 = np.array([[240.0, 110], [280, 120], [250, 150]])
    points1, points2 = fr.expand_matches(load_image("astronaut"), scene, invert_deformation(x2), x2)
    errors = np.linalg.norm(invert_deformation(points2) - points1, axis=1)
    assert len(points1) > 550
    assert np.median(errors) < 0.8
    assert (errors > 4).mean() < 0.03
    assert ((points2 > [310, 230]).all(axis=1)).mean() < 0.01


def test_expand_matches_returns_empty_for_degenerate_input():
    seeds, image = np.array([[60.0, 40], [90, 50], [70, 80]]), load_image("astronaut")
    for expanded in (
        fr.expand_matches(image, image, seeds[:2], seeds[:2]),
        fr.expand_matches(image, image, seeds[[0, 0, 0]], seeds),
        fr.expand_matches(image, image, seeds, seeds, mask=np.zeros((256, 256))),
        fr.expand_matches(image, np.zeros((300, 300)), seeds, seeds),
        fr.expand_matches(image, image, seeds, seeds * 1e4),
    ):
        assert expanded[0].shape == expanded[1].shape == (0, 2)
