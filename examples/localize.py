"""Finds where a photo was taken, in a map of RGB-D frames with known poses."""

import numpy as np
from scipy.spatial.transform import Rotation
from skimage import color, data, transform

import fastransac as fr

SIZE, ROOM_RADIUS = 320, 3
camera = fr.Camera([[260, 0, 159.5], [0, 260, 159.5], [0, 0, 1]])
photos = [data.camera(), color.rgb2gray(data.astronaut()), data.gravel(), data.grass()]
wallpaper = np.hstack([transform.resize(photo, (512, 512)) for photo in photos])


def render_frame(R, center):
    """The image and the depths of a camera in a round room. Use your own frames instead."""
    rays = camera.unproject(np.indices((SIZE, SIZE)).T.reshape(-1, 2))
    directions = rays / rays[:, 2:] @ R
    horizontal, start = directions[:, ::2], center[::2]
    a, b, c = np.square(horizontal).sum(1), horizontal @ start, start @ start - ROOM_RADIUS**2
    depths = (np.sqrt(b * b - a * c) - b) / a
    x, y, z = (center + depths[:, None] * directions).T
    texels = np.array([y / ROOM_RADIUS + np.pi / 4, np.arctan2(x, z) + np.pi]) * 1024 / np.pi
    return transform.warp(wallpaper, texels.reshape(2, SIZE, SIZE)), depths.reshape(SIZE, SIZE)


# The map: each frame's features, and their points in the world. R takes the world to the camera.
features, world_points = [], []
for yaw in range(0, 360, 45):
    R = Rotation.from_euler("y", yaw, degrees=True).as_matrix()
    center = 0.5 * R[2]
    image, depths = render_frame(R, center)
    features.append(fr.extract(image))
    rays, (u, v) = camera.unproject(features[-1].points), features[-1].points.round().astype(int).T
    world_points.append(center + rays / rays[:, 2:] * depths[v, u, None] @ R)
index = fr.Index(fr.Vocabulary.train(features))
for frame_index, frame in enumerate(features):
    index.add(frame_index, frame)

# The photo has no depths. Its matches in the most similar frames are 2-D to 3-D correspondences.
true_R = Rotation.from_euler("yxz", [70, 5, 20], degrees=True).as_matrix()
true_center = np.array([0.3, 0.1, -0.4])
query = fr.extract(render_frame(true_R, true_center)[0])
frames = [hit.name for hit in index.search(query, k=3)]
pairs = {frame: fr.match(query, features[frame]).pairs for frame in frames}
x = np.vstack([query.points[pairs[frame][:, 0]] for frame in frames])
X = np.vstack([world_points[frame][pairs[frame][:, 1]] for frame in frames])
fit = fr.fit_absolute_pose(x, X, camera)

distance = np.linalg.norm(-fit.R.T @ fit.t - true_center)
degrees = np.degrees(Rotation.from_matrix(fit.R @ true_R.T).magnitude())
print(f"frames {frames} give {fit.inliers.sum()} inliers")
print(f"the pose is off by {1000 * distance:.0f} mm and {degrees:.2f} degrees")
