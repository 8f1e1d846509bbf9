"""Ellipses and cylinders: circles that are compressed, or extruded."""

import numpy as np

from ..geometry.curved_shapes import compute_cylinder_distances, compute_ellipse_distances
from .scenes import EXTENT, PrimitiveScene


class CurvedScene(PrimitiveScene):
    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        aspect_ratio = rng.uniform(0.4, 1) if spec.model == "ellipse" else 1
        self.semi_axes = self.radius * np.array([1, aspect_ratio])

    def sample_inliers(self, rng, count):
        # A camera sees half of a cylinder.
        span = np.pi if self.geometry == "partial" else 2 * np.pi
        angles = rng.uniform(0, span, count) + 0.7
        offsets = (self.semi_axes * np.column_stack([np.cos(angles), np.sin(angles)])) @ self.axes[
            :2
        ]
        if self.spec.model == "cylinder":
            offsets += EXTENT * rng.uniform(-0.3, 0.3, (count, 1)) * self.axes[2]
        return [self.center + offsets + self.origin]

    def get_offset_axis(self, rng, targets):
        local = (targets - self.origin - self.center) @ self.axes[:2].T
        normals = (local / self.semi_axes**2) @ self.axes[:2]
        return normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def compute_residuals(self, fit, points):
        if self.spec.model == "ellipse":
            return compute_ellipse_distances(fit.model, points)
        return compute_cylinder_distances(fit.model, points)
