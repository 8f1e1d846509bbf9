import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

import fastransac as fr

from .test_extract import GRAY


def test_find_corners_locates_chessboard_intersections():
    y, x = np.mgrid[:100, :140]
    board = np.tanh(8 * np.sin((x - 10.3) * np.pi / 20)) * np.tanh(
        8 * np.sin((y - 9.6) * np.pi / 20)
    )
    points, _ = fr.find_corners(0.5 + board / 2, max_corners=35)
    intersections = np.mgrid[10.3:140:20, 9.6:100:20].reshape(2, -1).T
    assert KDTree(points).query(intersections)[0].max() < 0.25


@pytest.mark.parametrize("distance", [0, 3, 12.5, 1e9])
def test_find_corners_min_distance_matches_greedy_suppression(distance):
    candidates, _ = fr.find_corners(GRAY, max_corners=10**9, min_distance=0)
    kept = candidates[:1]
    for point in candidates[1:]:
        if len(kept) < 300 and np.linalg.norm(kept - point, axis=1).min() >= distance:
            kept = np.vstack([kept, point])
    assert np.array_equal(fr.find_corners(GRAY, max_corners=300, min_distance=distance)[0], kept)


def test_find_corners_strongest_match_opencv():
    points, _ = fr.find_corners(GRAY, max_corners=100)
    opencv_points = cv2.goodFeaturesToTrack(cv2.GaussianBlur(GRAY, None, 0.9), 300, 0.01, 2)[:, 0]
    assert np.mean(KDTree(opencv_points).query(points)[0] < 2) > 0.85


def test_find_corners_respects_mask_and_is_empty_for_degenerate_images():
    points, _ = fr.find_corners(GRAY, mask=np.tri(*GRAY.shape))
    assert len(points) > 100
    assert (points[:, 0] <= points[:, 1] + 1).all()
    for image in (np.zeros((30, 30)), GRAY[:1], GRAY[:, :1], GRAY[:0], np.tile(GRAY[0], (50, 1))):
        assert fr.find_corners(image)[0].shape == (0, 2)
