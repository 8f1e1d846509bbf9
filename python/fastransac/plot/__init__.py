"""Plots of results. Each draws on the matplotlib axis `ax`, or a new one, and returns it."""

from .contact_sheet import contact_sheet
from .pairs import epipolar_lines, matches, overlay
from .points import cylinder, ellipse, keypoints, line, tracks
from .recognition import detections, manifolds, modes, shape_match, wireframes

__all__ = [
    "contact_sheet",
    "cylinder",
    "detections",
    "ellipse",
    "epipolar_lines",
    "keypoints",
    "line",
    "manifolds",
    "matches",
    "modes",
    "overlay",
    "shape_match",
    "tracks",
    "wireframes",
]
