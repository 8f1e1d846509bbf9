import pickle

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import cKDTree
from skimage import data

import fastransac as fr

SCENE = data.gravel()
GRID = np.mgrid[60:460:25, 60:460:25].reshape(2, -1).T + 0.3


def translate_image(shift, image=SCENE):
    return ndimage.shift(image / 255, shift[::-1], mode="reflect").clip(0, 1)


@pytest.mark.parametrize("shift", [(0, 0), (0.4, -0.7), (-17.3, 12.6)])
@pytest.mark.parametrize("window", [11, 31])
def test_track_recovers_translation_under_intensity_offset(shift, window):
    tracks = fr.track(SCENE, translate_image(shift) + 0.1, GRID, window=window)
    assert tracks.found.mean() > 0.97
    assert np.abs(tracks.points - GRID - shift)[tracks.found].mean() < 0.04


def test_track_has_more_correct_tracks_than_opencv_on_stereo_pair():
    *images, disparity = data.stereo_motorcycle()
    left, right = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images)
    points = cv2.goodFeaturesToTrack(left, 500, 0.01, 7)[:, 0]
    truth = points.copy()
    truth[:, 0] -= disparity[tuple(points.astype(int).T[::-1])]
    opencv_points = cv2.calcOpticalFlowPyrLK(left, right, points, None)[0]
    tracked_points = fr.track(left, right, points).points
    assert (np.hypot(*(tracked_points - truth).T) < 0.5).sum() > (
        np.hypot(*(opencv_points - truth).T) < 0.5
    ).sum()


def test_track_reports_few_wrong_points_near_motion_boundary():
    foreground = np.tile(np.arange(512) < 256, (512, 1))
    first = np.where(foreground, data.grass(), SCENE)
    second = np.where(foreground, np.roll(data.grass(), 2, axis=0), SCENE)
    points = np.mgrid[250:263, 20:490:3].reshape(2, -1).T
    truth = points + np.outer(points[:, 0] < 256, [0, 2])
    errors = np.hypot(*(fr.track(first, second, points).points - truth).T)
    assert (errors < 0.5).mean() > 0.78
    assert (errors > 1).mean() < 0.05


def test_track_loses_points_outside_the_image():
    points = [[3, 200], [12, 200], [-5, 9], [1e300, 0], [np.nan, 5], [np.inf, -np.inf], [511, 511]]
    tracks = fr.track(SCENE[:, :-8], SCENE[:, 8:], points)
    assert tracks.found.tolist() == [False, True, False, False, False, False, False]
    np.testing.assert_allclose(tracks.points[1], [4, 200], atol=0.05)
    assert np.isnan(tracks.points[~tracks.found]).all()
    assert not tracks.scores[~tracks.found].any()


def test_track_loses_points_on_textureless_or_unrelated_images():
    edge = np.tile(np.arange(512) > 260, (512, 1))
    for image in (edge, np.zeros((512, 512)), np.zeros((1, 1)), np.zeros((0, 4))):
        assert not fr.track(image, image, [*GRID, (0, 0)]).found.any()
    assert fr.track(SCENE, data.grass(), GRID).found.mean() < 0.03
    assert len(fr.track(SCENE, SCENE, [])) == 0


def test_track_with_guesses_recovers_displacement_beyond_pyramid_range():
    second = translate_image((40, 0))
    assert fr.track(SCENE, second, GRID, levels=1).found.mean() < 0.1
    assert fr.track(SCENE, second, GRID, levels=1, guesses=np.add(GRID, [39, 1])).found.mean() > 0.9
    assert not fr.track(SCENE, second, GRID, guesses=GRID * 1e30).found.any()


def test_track_recovers_translation_of_low_contrast_uint16_pair():
    dim = SCENE.astype(np.uint16) * 4 + 30000
    tracks = fr.track(dim[:, 3:], dim[:, :-3], GRID)
    np.testing.assert_allclose(tracks.points, np.add(GRID, [3, 0]), atol=0.05)


def test_track_is_independent_of_thread_count_and_point_order():
    second = translate_image((2.2, 3.3))
    one = fr.track(SCENE, second, GRID, threads=1)
    two = fr.track(SCENE, second, GRID[::-1], threads=2)
    np.testing.assert_array_equal(one.points, two.points[::-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"window": 10}, "odd"), ({"levels": 0}, "levels"), ({"guesses": [[1, 2]]}, "guesses")],
)
def test_track_error_names_invalid_option(options, message):
    with pytest.raises(ValueError, match=message):
        fr.track(SCENE, SCENE, GRID, **options)


def make_panning_frame(step):
    return SCENE[100 + step : 300 + step, 5 * step : 260 + 5 * step]


def test_tracker_keeps_ids_and_replaces_lost_tracks():
    tracker, scene_positions, buffer = fr.Tracker(max_points=150), {}, make_panning_frame(0).copy()
    for step in range(20):
        buffer[:] = make_panning_frame(step)
        tracks = tracker.update(buffer)
        assert len(tracks) == 150
        in_scene = tracks.points + np.array([5, 1]) * step
        for track_id, position in zip(tracks.ids, in_scene, strict=True):
            np.testing.assert_allclose(
                position, scene_positions.setdefault(track_id, position), atol=0.3
            )
        assert cKDTree(tracks.points).query(tracks.points, 2)[0][:, 1].min() > 6.5
    assert 180 < len(scene_positions) < 300
    assert tracks.ages.max() == 19


def test_tracker_retrack_drops_drifting_tracks():
    random = np.random.default_rng(0)
    frames = [
        (make_panning_frame(0) / 255 + random.normal(0, 0.05, (200, 260))).clip(0, 1)
        for _ in range(8)
    ]

    def get_surviving_ids(retrack):
        tracker = fr.Tracker(retrack=retrack, max_error=0.2)
        last = [tracker.update(frame) for frame in frames][-1]
        return set(last.ids[last.ages == 7])

    assert set() < get_surviving_ids(6) < get_surviving_ids(1)


def test_tracker_state_is_valid_after_pickling_and_invalid_or_blank_frames():
    tracker = fr.Tracker(max_points=60)
    for step in range(3):
        tracker.update(make_panning_frame(step))
    restored = pickle.loads(pickle.dumps(tracker))
    with pytest.raises(ValueError, match="shape"):
        tracker.update(SCENE)
    last = tracker.update(make_panning_frame(3))
    np.testing.assert_array_equal(last.points, restored.update(make_panning_frame(3)).points)
    assert len(tracker.update(np.zeros((200, 260)))) == 0
    assert tracker.update(make_panning_frame(4)).ids.min() > last.ids.max()


def test_tracker_adds_corners_only_inside_mask():
    mask = np.tile(np.arange(260) > 130, (200, 1))
    assert fr.Tracker().update(make_panning_frame(0), mask).points[:, 0].min() > 130


@pytest.mark.parametrize(
    "motion",
    [[-90, 0], [[1, 0, -91], [0, 1, 1]], -2 * np.array([[1, 0, -89], [0, 1, 0], [0, 0, 1]]), None],
)
def test_tracker_with_prediction_recovers_displacement_beyond_pyramid_range(motion):
    tracker = fr.Tracker(max_points=100, levels=2)
    first = tracker.update(SCENE[:200, :400])
    guesses = first.points - [90, 0] if motion is None else None
    tracks = tracker.update(SCENE[:200, 90:490], motion=motion, guesses=guesses)
    assert tracks.ages.sum() >= (first.points[:, 0] > 95).sum()
    displacements = (tracks.points - tracks.previous)[tracks.ages > 0]
    assert np.abs(displacements - [-90, 0]).max() < 0.25


@pytest.mark.parametrize(
    "options", [{"motion": [1, 2, 3]}, {"motion": [np.nan, 0]}, {"guesses": [[1, 2]]}]
)
def test_tracker_update_error_names_invalid_prediction(options):
    tracker = fr.Tracker()
    tracker.update(SCENE, motion=np.eye(3))
    with pytest.raises(ValueError, match=next(iter(options))):
        tracker.update(SCENE, **options)
