"""Tracks a downward camera around a loop, detects the loop closure, and corrects the drift."""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import fastransac as fr

FRAME_COUNT, KEYFRAME_INTERVAL, FRAME_SIZE = 126, 5, 128
FRAME_CENTER = [FRAME_SIZE / 2, FRAME_SIZE / 2, 1]

# The flight: a little over one circle above gravel, rotating along it. Use your own frames instead.
rng, ground = np.random.default_rng(0), data.gravel()
angles = np.arange(FRAME_COUNT) * 2 * np.pi / 121
ground_from_frame = [
    transform.EuclideanTransform(rotation=angle, translation=(256, 256)).params
    @ [[1, 0, 150 - FRAME_SIZE / 2], [0, 1, -FRAME_SIZE / 2], [0, 0, 1]]
    for angle in angles
]
frames = [
    transform.warp(ground, pose, output_shape=(FRAME_SIZE, FRAME_SIZE))
    for pose in ground_from_frame
]
frames = [(frame + rng.normal(0, 0.04, frame.shape)).clip(0, 1) for frame in frames]

# Odometry: chain the motion of the tracked corners. A pose maps its frame to the first one.
tracker, poses = fr.Tracker(max_points=150), [np.eye(3)]
tracker.update(frames[0])
for frame in frames[1:]:
    tracks = tracker.update(frame)
    is_tracked = tracks.ages > 0
    step = fr.fit_rigid(
        tracks.points[is_tracked], tracks.previous[is_tracked], scores=tracks.scores[is_tracked]
    )
    poses.append(poses[-1] @ step.model)

# Loop closure: query the earlier keyframes with each keyframe, except the most recent.
keyframes = fr.extract_batch(frames[::KEYFRAME_INTERVAL], max_features=300)
index, loop = fr.Index(fr.Vocabulary.train(keyframes)), None
for frame_index, features in zip(range(0, FRAME_COUNT, KEYFRAME_INTERVAL), keyframes, strict=True):
    recent = index.names[-8:]
    for hit in index.search(features, k=1, verify=3, exclude=recent, estimator=fr.fit_rigid):
        if hit.fit and (loop is None or hit.fit.inliers.sum() > loop[2].inliers.sum()):
            loop = hit.name, frame_index, hit.fit
    index.add(frame_index, features)

# Distribute the error linearly along the loop. A real system would optimize a pose graph.
start, end, fit = loop
loop_error = transform.EuclideanTransform(poses[start] @ fit.model @ np.linalg.inv(poses[end]))
corrected_poses = [
    transform.EuclideanTransform(
        rotation=fraction * loop_error.rotation, translation=fraction * loop_error.translation
    ).params
    @ pose
    for fraction, pose in zip(
        np.interp(range(FRAME_COUNT), [start, end], [0, 1]), poses, strict=True
    )
]

truth, before, after = (
    (np.array(trajectory) @ FRAME_CENTER)[:, :2]
    for trajectory in (
        np.linalg.inv(ground_from_frame[0]) @ ground_from_frame,
        poses,
        corrected_poses,
    )
)
open_loop, closed_loop = (np.linalg.norm(path - truth, axis=1) for path in (before, after))
print(f"frame {end} sees frame {start} again")
print(f"mean drift {open_loop.mean():.1f} px; with the loop closed, {closed_loop.mean():.1f} px")

figure, (route, drift) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
route.imshow(ground, cmap="gray")
route.plot(*transform.matrix_transform(after, ground_from_frame[0]).T, color="C1")
drift.plot(open_loop, label="odometry")
drift.plot(closed_loop, label="loop closed")
drift.set(xlabel="frame", ylabel="pixels from the truth")
drift.legend()
figure.savefig("visual_odometry.png")
