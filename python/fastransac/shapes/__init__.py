"""Planar shapes by their outlines, under affine and projective maps."""

from ._frames import CanonicalFrame, canonical_frames
from ._invariants import (
    affine_coordinates,
    cross_ratio,
    outline_signature,
    projective_invariants,
)
from ._library import ShapeLibrary
from ._outlines import trace_outline

__all__ = [
    "CanonicalFrame",
    "ShapeLibrary",
    "affine_coordinates",
    "canonical_frames",
    "cross_ratio",
    "outline_signature",
    "projective_invariants",
    "trace_outline",
]
