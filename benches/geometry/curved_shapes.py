"""Points on ellipses and cylinders, and distances from them. No code here calls fastransac."""

import numpy as np


def compute_ellipse_points(model, anomalies):
    """The points of `(*center, semi_major, semi_minor, radians)` at some eccentric anomalies."""
    x, y, major, minor, radians = model
    points = (major * np.cos(anomalies) + 1j * minor * np.sin(anomalies)) * np.exp(1j * radians)
    return np.column_stack([x + points.real, y + points.imag])


def compute_ellipse_distances(model, points):
    """By bisection on the anomaly: the distance has one minimum in the point's own quadrant."""
    x, y, major, minor, radians = model
    local = (points[:, 0] - x + 1j * (points[:, 1] - y)) * np.exp(-1j * radians)
    u, v = np.abs(local.real), np.abs(local.imag)
    anomalies = np.full(len(points), np.pi / 4)
    for step in np.pi / 8 * 0.5 ** np.arange(45):
        cos, sin = np.cos(anomalies), np.sin(anomalies)
        slope = (u - major * cos) * major * sin - (v - minor * sin) * minor * cos
        anomalies -= np.copysign(step, slope)
    return np.hypot(u - major * np.cos(anomalies), v - minor * np.sin(anomalies))


def compute_cylinder_distances(model, points):
    """From `(*point_on_axis, *unit_direction, radius)`."""
    return np.abs(np.linalg.norm(np.cross(points - model[:3], model[3:6]), axis=1) - model[6])
