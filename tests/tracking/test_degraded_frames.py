import pickle

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import fastransac as fr
from fastransac._tracking import blur

SHIFT = np.array([3.4, -2.3])
BLURS = {
    "horizontal": np.ones((1, 7)) / 7,
    "vertical": np.ones((11, 1)) / 11,
    "diagonal": np.eye(7) / 7,
    "antidiagonal": np.eye(7)[::-1] / 7,
    "defocus": (np.hypot(*np.mgrid[-4:5, -4:5]) <= 4) / 49,
}


def make_frame(step, kernel=None, gain=1.0):
    frame = ndimage.shift(data.astronaut()[:300, 60:420, 1] / 255, step * SHIFT[::-1])
    if kernel is not None:
        frame = ndimage.convolve(frame, kernel)
    noise = np.random.default_rng(step).normal(0, 1 / 255, frame.shape)
    return (gain * frame + noise)[30:-30, 30:-30].astype(np.float32)


def assert_tracked(first, second, min_fraction):
    points = cv2.goodFeaturesToTrack(first, 150, 0.01, 7)[:, 0]
    tracks = fr.track(first, second, points)
    errors = np.hypot(*(tracks.points - points - SHIFT).T)
    assert (errors < 1).mean() >= min_fraction
    assert not (errors >= 1).any()


@pytest.mark.parametrize("gains", [(1, 1), (1, 0.5), (0.4, 1)])
def test_track_recovers_translation_under_gain_change(gains):
    assert_tracked(make_frame(0, gain=gains[0]), make_frame(1, gain=gains[1]), 0.92)


@pytest.mark.parametrize("name", BLURS)
def test_track_recovers_translation_if_either_frame_is_blurred(name):
    assert_tracked(make_frame(0), make_frame(1, BLURS[name], gain=0.7), 0.8)
    assert_tracked(make_frame(0, BLURS[name]), make_frame(1), 0.8)


def test_track_skips_blur_estimation_for_unrelated_frames(monkeypatch):
    monkeypatch.delattr(blur, "estimate_relative_blur")
    first = make_frame(0)
    points = cv2.goodFeaturesToTrack(first, 150, 0.01, 7)[:, 0]
    assert fr.track(first, data.grass()[:240, :300], points).found.mean() < 0.02


def test_track_on_blurred_frame_is_independent_of_thread_count_and_point_order():
    first, second = make_frame(0), make_frame(1, BLURS["diagonal"])
    points = np.mgrid[10:290:8, 10:230:8].reshape(2, -1).T
    one = fr.track(first, second, points, threads=1)
    two = fr.track(first, second, points[::-1], threads=2)
    np.testing.assert_array_equal(one.points, two.points[::-1])


def test_tracker_keeps_tracks_through_blurred_frames_and_pickling():
    tracker = fr.Tracker(max_points=100)
    initial = tracker.update(make_frame(0))
    for step, kernel in enumerate([BLURS["horizontal"], None, BLURS["defocus"], None], 1):
        tracker = pickle.loads(pickle.dumps(tracker))
        tracks = tracker.update(make_frame(step, kernel))
    is_initial = tracks.ages == 4
    assert is_initial.sum() >= 70
    expected = initial.points[tracks.ids[is_initial]] + 4 * SHIFT
    np.testing.assert_allclose(tracks.points[is_initial], expected, atol=1)


def make_dot_grid(pitch, shift):
    y, x = np.mgrid[:480, :640]
    radii = pitch * np.hypot((x - shift[0]) / pitch % 1 - 0.5, (y - shift[1]) / pitch % 1 - 0.5)
    noise = np.random.default_rng(int(abs(shift[0]))).normal(0, 0.005, radii.shape)
    centers = np.mgrid[1.5 * pitch : 560 : pitch, 1.5 * pitch : 440 : pitch].reshape(2, -1).T
    return 0.5 + 0.25 * np.tanh(radii - pitch / 6) + noise, centers


@pytest.mark.parametrize("pitch", [12.3, 16, 21.7, 27.1, 32, 38.4])
def test_track_on_dot_grid_finds_nearest_period(pitch):
    first, points = make_dot_grid(pitch, (0, 0))
    tracks = fr.track(first, make_dot_grid(pitch, (2.1, -1.2))[0], points)
    assert tracks.found.mean() > 0.95
    assert np.abs(tracks.points - points - (2.1, -1.2))[tracks.found].max() < 0.5
