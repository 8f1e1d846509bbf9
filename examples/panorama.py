"""Stitches a 360° panorama from photos with an unknown focal length and lens distortion.

python panorama.py photos/*.jpg    # in their order around the turn; without any, rendered ones
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation
from skimage import data, io, transform, util

import fastransac as fr


def make_camera(focal, k1, size):
    K = [[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]]
    return fr.Camera(K, [k1, 0, 0, 0])


def sample_image(image, x, y):
    channels = util.img_as_float(image).transpose(2, 0, 1)
    return np.dstack([transform.warp(plane, np.array([y, x]), mode="wrap") for plane in channels])


def render_photos(count=12, size=(320, 240)):
    """Views from inside a cylinder of sample images, at a focal length of 300 pixels."""
    tiles = data.coffee(), data.astronaut(), data.chelsea(), data.immunohistochemistry()
    wall = np.hstack([transform.resize(tile, (400, 470)) for tile in tiles])
    rays = make_camera(300, -0.1, size).unproject(np.indices(size).T.reshape(-1, 2))
    for turn in np.linspace(0, 360, count, endpoint=False):
        rotation = Rotation.from_euler("zxy", [np.sin(turn), 4, turn], degrees=True)
        x, y, z = rotation.apply(rays).T.reshape(3, *size[::-1])
        yield sample_image(wall, np.arctan2(x, z) / np.pi * 940, 200 + 300 * y / np.hypot(x, z))


photos = [io.imread(path) for path in sys.argv[1:]] or list(render_photos())
count, size = len(photos), photos[0].shape[1::-1]
features = fr.extract_batch(photos)
pairs = [(index, (index + 1) % count) for index in range(count)]
problems = [
    {"x1": features[i].points, "x2": features[j].points, "matches": matches}
    for (i, j), matches in zip(pairs, fr.match_batch(features, pairs), strict=True)
]

# Each pair estimates the camera, and the median is robust to those with little overlap.
fits = fr.fit_batch(fr.fit_rotation, problems, camera1=None, camera2=None, image_size=size)
cameras = [fit.camera for fit in fits if fit]
focal, k1 = np.median([(camera.K[0, 0], camera.distortion[0]) for camera in cameras], axis=0)
print(f"{len(cameras)} of {count} pairs: focal length {focal:.0f} px, k1 {k1:.2f}")

# Angles are inversely proportional to the focal length, so the full turn corrects it.
for _ in range(3):
    camera = make_camera(focal, k1, size)
    fits = fr.fit_batch(fr.fit_rotation, problems, camera1=camera, camera2=camera)
    steps = Rotation.from_matrix([fit.R for fit in fits])
    turn = steps.as_rotvec().sum(axis=0)
    ratio = np.linalg.norm(turn) / (2 * np.pi)
    focal, k1 = focal * ratio, k1 * ratio**2

# Chains the rotations, and spreads the remaining gap over all of them.
chain = [Rotation.identity()]
for step in steps:
    chain.append(step * chain[-1])
gap = chain.pop().as_rotvec()
print(f"the turn closes within {np.degrees(np.linalg.norm(gap)):.2f}° at {focal:.0f} px")
level = Rotation.align_vectors([turn * np.sign(turn[1])], [[0, 1, 0]])[0]
views = [R * Rotation.from_rotvec(-gap * i / count) * level for i, R in enumerate(chain)]

# Blends on a cylinder about the axis of the turn, with weights that fall to each photo's edge.
angle, height = np.meshgrid(np.arange(-np.pi, np.pi, 1 / focal), np.arange(size[1]) - size[1] / 2)
height += focal * np.mean([view.inv().apply([0, 0, 1])[1] for view in views])
directions = np.dstack([np.sin(angle), height / focal, np.cos(angle)])
total = np.zeros((*angle.shape, 4))
for photo, view in zip(photos, views, strict=True):
    rays = directions @ view.as_matrix().T
    columns = rays[size[1] // 2, :, 2] > np.cos(np.arctan(0.7 * size[0] / focal))
    pixels = camera.project(rays[:, columns].reshape(-1, 3)).reshape(size[1], -1, 2)
    weight = (1 - abs(2 * pixels / np.subtract(size, 1) - 1)).clip(0).prod(axis=2)[..., None] ** 3
    total[:, columns] += weight * np.dstack([sample_image(photo, *pixels.T.mT), weight > 0])
plt.imsave("panorama.png", (total[..., :3] / total[..., 3:].clip(1e-30)).clip(0, 1))
