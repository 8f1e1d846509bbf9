import matplotlib.pyplot as plt
import numpy as np
import pytest
from skimage import data

import fastransac as fr
from fastransac import plot

LEFT, RIGHT, _ = data.stereo_motorcycle()
BLANK = np.zeros((20, 30))


@pytest.fixture(scope="module")
def pair():
    a, b = fr.extract(LEFT, max_features=400), fr.extract(RIGHT, max_features=400)
    return a, b, fr.fit_fundamental(a.points, b.points, matches=fr.match(a, b))


def test_matches_draws_lines_between_inlier_points(pair):
    a, b, fit = pair
    ax = plt.subplots()[1]
    assert plot.matches(LEFT, RIGHT, a, b, fit=fit, limit=None, ax=ax) is ax
    lines = np.array(ax.collections[2].get_segments())
    first, second = fit.pairs[fit.inliers].T
    shift = ax.images[1].get_extent()[0] + 0.5
    np.testing.assert_allclose(lines[:, 0], a.points[first])
    np.testing.assert_allclose(lines[:, 1] - [shift, 0], b.points[second])


def test_epipolar_lines_pass_through_their_points(pair):
    ax = plot.epipolar_lines(LEFT, RIGHT, *pair)
    for lines, dots in (ax.collections[:2], ax.collections[2:]):
        start, end = np.array(lines.get_segments()).transpose(1, 0, 2)
        normals = (end - start)[:, ::-1] * [1, -1] / np.hypot(*(end - start).T)[:, None]
        assert np.abs(((dots.get_offsets() - start) * normals).sum(1)).max() < 2 * pair[2].threshold


@pytest.mark.parametrize(
    ("focal_length", "distortion", "model"),
    [
        (400, [-0.3, 0.05, 0.002, 0], "pinhole"),
        (700, [-0.35, 0, 0, 0], "pinhole"),
        (130, None, "fisheye"),
    ],
)
def test_epipolar_lines_with_distortion_pass_through_their_points(focal_length, distortion, model):
    K = np.array([[focal_length, 0, 320], [0, focal_length, 240], [0, 0, 1]])
    camera1, camera2 = (
        fr.Camera(K, distortion, model),
        fr.Camera(K * [[1.1], [1.1], [1]], None, model),
    )
    rng = np.random.default_rng(0)
    world = camera1.unproject(rng.uniform(40, [600, 440], (60, 2))) * rng.uniform(4, 9, (60, 1))
    x1, x2 = camera1.project(world), camera2.project(np.add(world, [1, 0.2, 0.1]))
    image = np.zeros((480, 640))
    ax = plot.epipolar_lines(image, image, x1, x2, fr.fit_essential(x1, x2, camera1, camera2))
    for curves, dots in (ax.collections[:2], ax.collections[2:]):
        assert len(dots.get_offsets()) == 12
        for curve, dot in zip(curves.get_paths(), dots.get_offsets(), strict=True):
            start, step = curve.vertices[:-1], np.diff(curve.vertices, axis=0)
            fraction = (((dot - start) * step).sum(1) / (step**2).sum(1)).clip(0, 1)
            assert np.nanmin(np.hypot(*(start + fraction[:, None] * step - dot).T)) < 0.1


def test_overlay_is_gray_only_for_the_true_transform():
    image = data.camera()[:200, :200]
    rotation = np.array([[0, 1, 0], [-1, 0, 199], [0, 0, 1]])
    aligned, misaligned = (plot.overlay(image, np.rot90(image), H) for H in (rotation, np.eye(3)))
    assert np.ptp(aligned.images[0].get_array(), axis=2).max() < 1e-5
    assert np.ptp(misaligned.images[0].get_array(), axis=2).max() > 0.5


def test_overlay_with_lens_distortion_aligns_the_images():
    K = np.array([[150, 0, 100], [0, 150, 75], [0, 0, 1]])
    cameras = fr.Camera(K, model="fisheye"), fr.Camera(K, [-0.2, 0.05, 0, 0])
    rotation = np.array([[0.96, 0, 0.28], [0, 1, 0], [-0.28, 0, 0.96]])
    pixels = np.indices((150, 200))[::-1].reshape(2, -1).T
    rays = cameras[0].unproject(pixels), cameras[1].unproject(pixels) @ rotation
    images = [(0.5 + 0.5 * np.sin(12 * each[:, :2].sum(1))).reshape(150, 200) for each in rays]
    x2 = pixels[::307]
    fit = fr.fit_two_view(cameras[0].project(rays[1][::307]), x2, *cameras)
    differences = [
        np.ptp(plot.overlay(*images, model).images[0].get_array(), axis=2).max()
        for model in (fit, fit.model)
    ]
    assert differences[0] < 0.06
    assert differences[1] > 0.3


def test_keypoints_draws_ellipses_of_affine_frames():
    features = fr.Features([[10, 8]], [[1.0]], [[[0, -2], [5, 0]]])
    [outline] = plot.keypoints(BLANK, features).collections[0].get_segments()
    np.testing.assert_allclose([outline[1], outline.min(0)], [[10, 13], [8, 3]], atol=1e-9)


def test_tracks_draws_trajectories_of_active_points_only():
    tracker, scene = fr.Tracker(max_points=30), data.gravel()
    history = [tracker.update(scene[:99, left : left + 99]) for left in (0, 6, 12)]
    ax = plot.tracks(scene[:99, 12:111], history)
    assert len(ax.collections[0].get_segments()) == history[-1].ages.sum()


def test_line_draws_vertical_line():
    points = [[4, y] for y in range(30)] + [[20, 3]]
    endpoints = plot.line(points, fr.fit_line(points)).lines[0].get_xydata()
    np.testing.assert_allclose(np.sort(endpoints, axis=0), [[4, 0], [4, 29]], atol=1e-6)


def test_plots_accept_empty_results():
    no_features = fr.extract(BLANK)
    fit = fr.fit_homography(
        no_features.points, no_features.points, matches=fr.match(no_features, no_features)
    )
    axes = [
        plot.keypoints(BLANK, no_features),
        plot.matches(BLANK, BLANK, no_features, no_features, fit=fit),
        plot.tracks(BLANK, fr.track(BLANK, BLANK, [])),
        plot.line([], fr.fit_line([])),
    ]
    for ax in axes:
        ax.figure.canvas.draw()
    assert axes[1].get_title() == "no model for 0 matches"
    with pytest.raises(ValueError, match="no model"):
        plot.overlay(BLANK, BLANK, fit)


def test_plots_reject_incompatible_fit(pair):
    with pytest.raises(ValueError, match="does not map"):
        plot.overlay(LEFT, RIGHT, pair[2])
    with pytest.raises(ValueError, match="rows"):
        plot.matches(LEFT, RIGHT, *pair[:2], [[0, 0]], pair[2])
