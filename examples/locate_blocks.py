"""Draws a box and a wedge, occludes part of each, and recovers their types and poses."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

import fastransac as fr
from fastransac.plot.recognition import wireframes

models = {
    "box": (
        [[x, y, z] for x in (0, 3) for y in (0, 2) for z in (0, 1.5)],
        [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]],
    ),
    "wedge": (
        [[x, y, z] for z in (0, 2) for x, y in ((0, 0), (3, 0), (0, 2))],
        [[0, 2, 1], [3, 4, 5], [0, 1, 4, 3], [1, 2, 5, 4], [2, 0, 3, 5]],
    ),
}
poses = {"box": ([30, 35, 10], [-4.5, -0.5, 14]), "wedge": ([-35, 30, -20], [1, 0, 13])}
K = np.array([[700, 0, 320], [0, 700, 240], [0, 0, 1]])

image = Image.new("L", (640, 480), 40)
draw = ImageDraw.Draw(image)
for name, (vertices, faces) in models.items():
    points = (
        Rotation.from_euler("xyz", poses[name][0], degrees=True).apply(vertices) + poses[name][1]
    )
    for corners in (points[face] for face in faces):
        normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
        if normal @ corners[0] < 0:
            shade = 150 + 90 * normal @ [0.6, -0.7, -0.3] / np.linalg.norm(normal)
            pixels = (corners @ K.T)[:, :2] / corners[:, 2:]
            draw.polygon(pixels.round().ravel().tolist(), int(shade))
draw.ellipse([220, 170, 410, 300], 90)

results = fr.wireframe.locate(models, image, K)
print(*results, sep="\n")
wireframes(image, results).figure.savefig("locate_blocks.png")
