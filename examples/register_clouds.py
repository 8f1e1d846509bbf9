"""Aligns two partly overlapping 3-D scans with no initial guess: describe, match, fit, refine."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

import fastransac as fr

rng = np.random.default_rng(0)
waves, phases = rng.normal(0, 1.3, (2, 30)), rng.uniform(0, 2 * np.pi, 30)


def simulate_scan(left):
    """Independent noisy samples of a smooth terrain. Use your own scans instead."""
    ground = np.mgrid[left : left + 10 : 0.12, 0:8:0.12].reshape(2, -1).T
    ground += rng.uniform(-0.02, 0.02, ground.shape)
    heights = 0.1 * np.sin(ground @ waves + phases).sum(axis=1)
    return np.column_stack([ground, heights + rng.normal(0, 0.003, len(ground))])


def compute_descriptors(points):
    """Rotation-invariant: the mean and RMS height above each tangent plane, in concentric rings.

    Any descriptor will do here, such as Open3D's FPFH.
    """
    neighbors, distances = fr.nearest(points, points, k=200)
    offsets = points[neighbors] - points[:, None]
    local_offsets = offsets[:, :30] - offsets[:, :30].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(local_offsets.transpose(0, 2, 1) @ local_offsets)[1][:, :, :1]
    heights = (offsets @ normals)[:, :, 0]
    heights *= np.sign(heights.sum(axis=1, keepdims=True))
    rings = [
        np.exp(-(((distances - radius) / 0.1) ** 2)) for radius in (0.25, 0.4, 0.55, 0.7, 0.85)
    ]
    means = [
        np.average(heights**power, 1, ring) ** (1 / power) for ring in rings for power in (1, 2)
    ]
    return np.column_stack(means)


rotation, translation = Rotation.from_rotvec([0.4, -0.3, 1.9]), [3, -2, 5]
source, target = simulate_scan(0), rotation.apply(simulate_scan(3)) + translation

matches = fr.match(compute_descriptors(source), compute_descriptors(target), ratio=None)
fit = fr.fit_rigid(source, target, matches=matches, threshold=0.15)
print(f"{fit.inliers.sum()} of {len(matches)} matches agree")

# Iterative closest point (ICP): match each transformed point to its nearest neighbor.
for _ in range(5):
    nearest_matches = fr.match(fit.transform(source), target, ratio=None, max_distance=0.15)
    fit = fr.fit_rigid(source, target, matches=nearest_matches, threshold=0.15, initial=fit)

degrees = np.degrees((Rotation.from_matrix(fit.R) * rotation.inv()).magnitude())
print(f"off by {degrees:.2f} degrees and {np.linalg.norm(fit.t - translation):.2f} units")

figure = plt.figure(figsize=(10, 5))
for index, (points, title) in enumerate(
    [(source, "as scanned"), (fit.transform(source), "aligned")]
):
    ax = figure.add_subplot(1, 2, index + 1, projection="3d", title=title)
    ax.scatter(*points.T, s=1)
    ax.scatter(*target.T, s=1)
figure.savefig("register_clouds.png")
