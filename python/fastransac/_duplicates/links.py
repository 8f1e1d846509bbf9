"""Finds the pairs of images that are copies of one picture."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arguments import Floats, Indices
from .._estimators.maps import fit_affine
from .candidates import Candidates
from .comparison import Comparison, compare_images
from .geometry import is_edit
from .thumbnails import Thumbnail

# Returns None for a file that cannot be read.
type ThumbnailReader = Callable[[int], Thumbnail | None]

_MIN_MATCHES = 6
_MAX_ITERATIONS = 200
# An image's candidates are tried until this many were copies, were not, or had no model.
_MAX_LINKS, _MAX_REJECTIONS, _MAX_FAILED_FITS = 4, 5, 2
_MIN_OVERLAP = 0.4
# A smaller part, such as a logo, is no copy of the images that contain it.
_MIN_AREA_RATIO = 0.08
# At full overlap, and at the minimum: a partial overlap may be two pages of one layout, shifted.
_MIN_AGREEMENT, _MIN_PARTIAL_AGREEMENT = 0.65, 0.9
# Images that agree this much in each measure of `Comparison` have the same other copies.
_MIN_EQUIVALENCE = 0.85


class Link(NamedTuple):
    """Two copies, by position in the index, and the `(3, 3)` affine map between them."""

    first: int
    second: int
    first_to_second: Floats
    comparison: Comparison

    @property
    def strength(self) -> float:
        return min(self.comparison)

    @property
    def is_equivalence(self) -> bool:
        return self.strength >= _MIN_EQUIVALENCE


def find_links(
    position: int, candidates: Candidates, labels: Indices, read: ThumbnailReader, seed: int
) -> list[Link]:
    """Links an image to some of its candidates, with at most one of each class in `labels`."""
    links: list[Link] = []
    rejection_count = failure_count = 0
    while (
        len(links) < _MAX_LINKS
        and rejection_count < _MAX_REJECTIONS
        and failure_count < _MAX_FAILED_FITS
        and (best := candidates.select_best(_MIN_MATCHES))
    ):
        other, indices = best
        x1, x2, weights = candidates.get_correspondences(indices)
        fit = fit_affine(
            x1, x2, scores=weights, max_iterations=_MAX_ITERATIONS, seed=seed, threads=1
        )
        if not (fit and is_edit(fit, x1, x2)):
            candidates.discard_matches(indices)
            rejection_count += bool(fit)
            failure_count += not fit
            continue
        if (first := read(position)) and (second := read(other)):
            comparison = compare_images(first, second, fit.model)
            if _is_copy(comparison):
                links.append(Link(position, other, fit.model, comparison))
                candidates.discard_class(labels, labels[other])
                continue
        # The inliers may be an overlay, and the candidate's other matches a copy.
        candidates.demote_features(indices[fit.inliers])
        candidates.discard_matches(indices[fit.inliers])
        rejection_count += 1
    return links


def _is_copy(comparison: Comparison) -> bool:
    overlap, area_ratio, agreement = comparison
    min_agreement = np.interp(overlap, (_MIN_OVERLAP, 1), (_MIN_PARTIAL_AGREEMENT, _MIN_AGREEMENT))
    return (
        overlap >= _MIN_OVERLAP
        and area_ratio >= _MIN_AREA_RATIO
        and agreement >= float(min_agreement)
    )
