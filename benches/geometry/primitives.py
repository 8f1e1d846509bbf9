"""Synthetic curves and 2-D transforms with ground truth, among uniform outliers in an image."""

import numpy as np

from .problems import IMAGE_SIZE, make_rotation


def generate_primitive_problem(name, point_count, inlier_ratio, seed):
    """Returns the point sets with 1 px of noise, and the noise-free inliers."""
    rng, inlier_count = np.random.default_rng(seed), round(point_count * inlier_ratio)
    point_sets = [rng.uniform(0, IMAGE_SIZE, (point_count, 2))]
    if name == "line":
        noise_free = IMAGE_SIZE / 2 + np.outer(
            rng.uniform(-380, 380, inlier_count), make_rotation([0, 0, seed + 1])[0, :2]
        )
    elif name == "parabola":
        x = rng.uniform(0, IMAGE_SIZE[0], inlier_count)
        noise_free = np.column_stack([x, 50 + (x - rng.uniform(400, 600)) ** 2 / 600])
    elif name == "circle":
        angles = rng.uniform(0, 2 * np.pi, inlier_count)
        noise_free = IMAGE_SIZE / 2 + rng.uniform(100, 350) * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
    else:
        linear = make_rotation([0, 0, seed + 1])[:2, :2] * rng.uniform(
            0.7, 1.4, 1 + (name == "affine")
        )
        point_sets.append(rng.permutation(point_sets[0]) @ linear)
        noise_free = point_sets[0][:inlier_count] @ linear
    point_sets[-1][:inlier_count] = rng.normal(noise_free, [name != "parabola", 1])
    order = rng.permutation(point_count)
    return [points[order] for points in point_sets], (point_sets[0][:inlier_count], noise_free)


def compute_rms_error(name, model, source, noise_free):
    """The RMS distance of the noise-free inliers from the model."""
    if name == "line":
        residuals = (noise_free - model[0]) @ [-model[1][1], model[1][0]]
    elif name == "parabola":
        residuals = np.polyval(model, noise_free[:, 0]) - noise_free[:, 1]
    elif name == "circle":
        residuals = np.linalg.norm(noise_free - model[:2], axis=1) - model[2]
    else:
        residuals = np.linalg.norm(source @ model[:2, :2].T + model[:2, 2] - noise_free, axis=1)
    return np.sqrt(np.mean(residuals**2))


class Parabola:
    """A user-defined model for `fit_custom`."""

    def __init__(self, coefficients):
        self.coefficients = coefficients

    @classmethod
    def from_estimate(cls, points):
        return cls(np.polyfit(*points.T, 2))

    def residuals(self, points):
        return np.abs(np.polyval(self.coefficients, points[:, 0]) - points[:, 1])
