import cv2
import numpy as np
from skimage import data

import fastransac as fr
from fastransac import opencv

IMAGE = data.camera()


def test_to_keypoints_inverts_from_keypoints():
    keypoints, descriptors = cv2.ORB_create(100).detectAndCompute(IMAGE, None)
    restored, restored_descriptors = opencv.to_keypoints(
        opencv.from_keypoints(keypoints, descriptors, "hamming")
    )
    fields = [
        [(*k.pt, k.size, k.angle, k.response) for k in each] for each in (keypoints, restored)
    ]
    np.testing.assert_allclose(*fields, atol=1e-4)
    np.testing.assert_array_equal(descriptors, restored_descriptors)


def test_from_keypoints_gives_frames_of_extract_for_sift():
    ours = fr.extract(IMAGE)
    theirs = opencv.from_keypoints(
        *cv2.SIFT_create().detectAndCompute(IMAGE, None), magnification=7
    )
    distances = np.linalg.norm(ours.points[:, None] - theirs.points, axis=2)
    our_indices, their_indices = np.nonzero(distances < 0.6)
    relative = np.linalg.solve(ours.frames[our_indices], theirs.frames[their_indices])
    np.testing.assert_allclose(np.median(relative, axis=0), np.eye(2), atol=0.15)


def test_from_dmatches_agrees_with_match():
    a, b = fr.extract(IMAGE, max_features=200), fr.extract(IMAGE[9:, 5:], max_features=200)
    descriptors = [opencv.to_keypoints(each)[1] for each in (a, b)]
    theirs = opencv.from_dmatches(cv2.BFMatcher().knnMatch(*descriptors, k=2))
    ours = fr.match(a, b, ratio=None, mutual=False)
    np.testing.assert_array_equal(theirs.pairs, ours.pairs)
    np.testing.assert_allclose(theirs.scores, ours.scores, atol=1e-4)
    np.testing.assert_array_equal(opencv.from_dmatches(opencv.to_dmatches(ours)).pairs, ours.pairs)


def test_conversions_accept_empty_input():
    empty = opencv.from_keypoints(*cv2.SIFT_create().detectAndCompute(IMAGE * 0, None))
    assert len(empty) == len(opencv.from_dmatches([[], []])) == 0
    assert opencv.to_keypoints(empty)[0] == []
