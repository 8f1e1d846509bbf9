"""Estimates a pose from a learned matcher's output: a score matrix or a list of matches.

A dual softmax over SIFT descriptors stands in for the network, so nothing is downloaded. Arrays
and CPU tensors from SuperGlue, LightGlue or LoFTR are passed in the same way.
"""

import numpy as np
from scipy.special import softmax
from skimage import data

import fastransac as fr

left, right, _ = data.stereo_motorcycle()
K1 = np.array([[995, 0, 311.2], [0, 995, 254.9], [0, 0, 1]])
K2 = np.array([[995, 0, 342.3], [0, 995, 254.9], [0, 0, 1]])

features1, features2 = fr.extract(left, max_features=1500), fr.extract(right, max_features=1500)
logits = features1.descriptors @ features2.descriptors.T / 0.02
keypoints0, keypoints1, assignment = (
    features1.points,
    features2.points,
    softmax(logits, 0) * softmax(logits, 1),
)


def print_pose_error(label, fit):
    # The camera moved straight to the right, so the scene moved to the left.
    degrees = np.degrees(np.arccos(-fit.t[0]))
    print(f"{label}: {fit.inliers.sum()} inliers, direction of travel off by {degrees:.1f} degrees")


# From the matrix, keep competing matches too: confident entries are sampled, and all are scored.
matches = fr.match_scores(assignment, keep="all", low=0.01, high=0.5)
fit = fr.fit_essential(keypoints0, keypoints1, K1, K2, matches=matches)
print_pose_error("score matrix", fit)

# From a match index for each keypoint, -1 where there is none, and its confidence.
confidence = assignment.max(axis=1)
matches0 = np.where(confidence > 0.2, assignment.argmax(axis=1), -1)
matched_indices = np.flatnonzero(matches0 >= 0)
match_list = fr.Matches(
    np.column_stack([matched_indices, matches0[matched_indices]]),
    scores=confidence[matched_indices],
)
print_pose_error("match list", fr.fit_essential(keypoints0, keypoints1, K1, K2, matches=match_list))

# From a detector-free matcher, which returns corresponding points.
x1, x2 = keypoints0[matched_indices], keypoints1[matches0[matched_indices]]
print_pose_error(
    "paired points", fr.fit_essential(x1, x2, K1, K2, scores=confidence[matched_indices])
)

fr.plot.matches(left, right, features1, features2, matches, fit).figure.savefig(
    "learned_matcher.png"
)
