"""Adds three images to a recognizer, and detects them under perspective, warp and occlusion."""

import numpy as np
from skimage import data, transform

import fastransac as fr
from fastransac.plot.recognition import detections

objects = {"astronaut": data.astronaut(), "cat": data.chelsea(), "cameraman": data.camera()}
recognizer = fr.Recognizer()
for name, image in objects.items():
    recognizer.add(name, image)


def paste_image(scene, image, inverse_map):
    """Draws `image` where `inverse_map` maps the scene's (x, y) into it."""
    warped = transform.warp(image, inverse_map, output_shape=scene.shape[:2])
    opacity = transform.warp(np.ones(image.shape[:2]), inverse_map, output_shape=scene.shape[:2])
    return warped + (1 - opacity[..., None]) * scene


homography = transform.ProjectiveTransform([[0.42, 0.08, 30], [-0.03, 0.5, 50], [2e-4, 2e-4, 1]])
scene = paste_image(data.coffee() / 255, objects["astronaut"], homography.inverse)
scene = paste_image(
    scene, objects["cat"], lambda p: 1.7 * (p - [310, 190]) + 16 * np.sin(p[:, ::-1] / 35)
)
scene[190:290, 20:130] = data.rocket()[200:300, 270:380] / 255

results = recognizer.find(scene)
print(*results, sep="\n")
detections(scene, results).figure.savefig("find_objects.png")
