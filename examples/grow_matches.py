"""Matches an image to a non-rigid warp of it: topological filtering, then match expansion."""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import fastransac as fr


def inverse_warp(points):
    return 1.15 * points - 40 + 18 * np.sin(points[:, ::-1] / 60)


original = data.astronaut()
warped = transform.warp(original, inverse_warp)
features1, features2 = fr.extract(original, max_features=150), fr.extract(warped, max_features=150)
pairs = fr.match(features1, features2).pairs
x1, x2 = features1.points[pairs[:, 0]], features2.points[pairs[:, 1]]

kept = fr.topological_filter(x1, x2)
expanded1, expanded2 = fr.expand_matches(original, warped, x1[kept], x2[kept])
error = np.median(np.linalg.norm(inverse_warp(expanded2) - expanded1, axis=1))
print(
    f"{len(x1)} matches, {kept.sum()} kept, grown to {len(expanded1)}; median error {error:.1f} px"
)

figure, axes = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
for ax, image, seeds, expanded in zip(
    axes, (original, warped), (x1, x2), (expanded1, expanded2), strict=True
):
    ax.imshow(image)
    ax.scatter(*expanded.T, s=4, c="yellow")
    ax.scatter(*seeds.T, s=20, c=np.where(kept, "lime", "red"))
    ax.set_axis_off()
figure.savefig("grow_matches.png")
