"""Planar shape retrieval by Fourier descriptors of whitened outlines, verified by ICP."""

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, as_choice, as_flag, as_integer, as_positive, as_threads
from .._core import recognition as core
from .._estimators import Fit
from .._images import ImageLike
from .._polygons import compute_signed_area
from .._retrieval.hit import Hit, Name
from .._retrieval.names import NameLike, decode_name, encode_name
from ._outlines import as_outline, sample_affine_invariant, whiten_outline

_SAMPLE_COUNT = 256
# The shortlist compares this many harmonics of each outline, at this many starting points.
_HARMONICS = np.r_[1:17, -16:0]
_START_COUNT = 128
_START_PHASES = np.exp(
    2j * np.pi * np.outer(_HARMONICS, np.arange(_START_COUNT)) / _START_COUNT
).astype(np.complex64)
# Candidate perspective terms of a homography in the whitened frame: a hexagonal grid.
_PERSPECTIVE_GRID = [
    0.075 * np.array([i + j / 2, j * 0.866])
    for i in range(-2, 3)
    for j in range(-2, 3)
    if abs(i + j) <= 2
]
# A symmetric shape also fits its reflection; this factor favors the unreflected map.
_REFLECTION_PENALTY = 1.15


@dataclass(frozen=True)
class _SampledOutline:
    """An outline at `_SAMPLE_COUNT` points with affine-invariant spacing."""

    points: Floats
    spectrum: NDArray[np.complex64]  # Fourier descriptor of the whitened points; unit norm.

    @staticmethod
    def from_outline(outline: Floats | None) -> _SampledOutline | None:
        points = None if outline is None else sample_affine_invariant(outline, _SAMPLE_COUNT)
        whitened = None if points is None else whiten_outline(points)
        if points is None or whitened is None:
            return None
        spectrum = np.fft.fft(whitened[:, 0] + 1j * whitened[:, 1])[_HARMONICS]
        return _SampledOutline(points, (spectrum / np.linalg.norm(spectrum)).astype(np.complex64))

    def reflect(self) -> _SampledOutline:
        """The same points in reverse, which is how a mirror image would be sampled."""
        return _SampledOutline(np.roll(self.points[::-1], 1, axis=0), self.spectrum.conj())


@dataclass(frozen=True)
class _Normalization:
    """The similarity that centers an outline and scales it to unit area."""

    center: Floats
    scale: float

    @staticmethod
    def from_outline(outline: Floats) -> _Normalization:
        return _Normalization(outline.mean(axis=0), abs(compute_signed_area(outline)) ** 0.5)

    def apply(self, points: Floats) -> Floats:
        return (points - self.center) / self.scale

    def to_matrix(self) -> Floats:
        x, y = -self.center
        return np.array([[1, 0, x], [0, 1, y], [0, 0, self.scale]]) / self.scale


# The map from the stored shape to the query, each query point's closest point on the shape, and the
# RMS error.
_Alignment = tuple[list[list[float]], Floats, float]


class ShapeLibrary:
    """Named planar shapes, for retrieval under an affine or a projective map.

    A shape is a mask (see `trace_outline`) or a closed outline `(N, 2)`, which may start anywhere
    and run either way.

    >>> library = ShapeLibrary()
    >>> flag = np.array([[0, 0], [9, 0], [6, 2], [9, 5], [1, 5], [1, 12], [0, 12]])
    >>> library.add("flag", flag @ [[2, 1], [0, 3]] + 40)
    >>> library.add("tile", [[0, 0], [1, 0], [1, 1], [0, 1]])
    >>> hit = library.search(flag)[0]
    >>> hit.name, hit.fit.model.round().astype(int).tolist()
    ('flag', [[2, 0, 40], [1, 3, 40], [0, 0, 1]])
    """

    def __init__(self) -> None:
        self._shapes: dict[Name, _SampledOutline] = {}  # Each normalized.
        self._normalizations: dict[Name, _Normalization] = {}
        self._spectra: NDArray[np.complex64] | None = None

    def add(self, name: NameLike, mask_or_outline: ImageLike) -> None:
        """Stores a shape under a new name: a string, an integer or a path, as in `Index`."""
        name = _as_name(name)
        if name in self._shapes:
            raise ValueError(f"the library already has a shape named {name!r}; remove it first")
        sampled = _SampledOutline.from_outline(as_outline("mask_or_outline", mask_or_outline))
        if sampled is None:
            raise ValueError(
                f"mask_or_outline of {name!r} encloses no area: it is blank, collinear or "
                "self-intersecting"
            )
        normalization = self._normalizations[name] = _Normalization.from_outline(sampled.points)
        self._shapes[name] = _SampledOutline(normalization.apply(sampled.points), sampled.spectrum)
        self._spectra = None

    def remove(self, name: NameLike) -> None:
        """Removes a shape; a KeyError if there is none of that name."""
        name = self._as_known_name(name)
        del self._shapes[name], self._normalizations[name]
        self._spectra = None

    def outline(self, name: NameLike) -> Floats:
        """`(256, 2)` points on a stored shape."""
        name = self._as_known_name(name)
        return (
            self._shapes[name].points * self._normalizations[name].scale
            + self._normalizations[name].center
        )

    def search(
        self,
        mask_or_outline: ImageLike,
        k: int = 5,
        *,
        transform: str = "affine",
        mirrored: bool = True,
        tolerance: float = 0.015,
        threads: int | None = None,
    ) -> list[Hit]:
        """The `k` stored shapes that fit best, best first; none for an empty shape or library.

        Args:
            mask_or_outline: the shape to look for.
            k: the maximum number of hits.
            transform: `"affine"` or `"projective"`.
            mirrored: whether a shape may be reflected.
            tolerance: the maximum error of a match. The error is the root-mean-square
                distance between the aligned outlines, over the square root of the query's area.
            threads: the maximum number of threads.

        Returns:
            Hits with `score = tolerance / (tolerance + error)`. From 0.5 up, `fit` is true and
            `fit.model` is the 3×3 map from the query to the stored shape. Below that the shape is
            merely the nearest, and `fit` is false.
        """
        k, threads = as_integer("k", k, 1), as_threads(threads)
        projective = as_choice("transform", transform, ("affine", "projective")) == "projective"
        tolerance = as_positive("tolerance", tolerance)
        outline = as_outline("mask_or_outline", mask_or_outline)
        variants = _sample_rectifications(outline, projective) if outline is not None else []
        if outline is None or not variants or not self._shapes:
            return []
        unreflected_count = len(variants)
        if as_flag("mirrored", mirrored):
            variants += [variant.reflect() for variant in variants]
        candidates = self._shortlist_candidates(variants, k + 11, 4 if projective else 2)

        query_normalization = _Normalization.from_outline(outline)
        queries = [
            np.roll(variants[variant].points, -start, axis=0) for _, variant, start in candidates
        ]
        pairs = [
            (self._shapes[name].points, query_normalization.apply(query))
            for (name, _, _), query in zip(candidates, queries, strict=True)
        ]
        best: dict[Name, tuple[float, Floats, _Alignment]] = {}
        alignments = core.align_outlines(pairs, projective, threads)
        for (name, variant, _), query, alignment in zip(
            candidates, queries, alignments, strict=True
        ):
            if alignment is not None:
                cost = alignment[2] * (1 if variant < unreflected_count else _REFLECTION_PENALTY)
                if name not in best or cost < best[name][0]:
                    best[name] = cost, query, alignment
        names = sorted(best, key=lambda name: (best[name][2][2], encode_name(name)))[:k]
        kind = "homography" if projective else "affine"
        return [
            self._make_hit(name, kind, query_normalization, *best[name][1:], tolerance)
            for name in names
        ]

    def _as_known_name(self, name: NameLike) -> Name:
        if (key := _as_name(name)) not in self._shapes:
            raise KeyError(f"the library has no shape named {name!r}")
        return key

    def _make_hit(
        self,
        name: Name,
        kind: str,
        query_normalization: _Normalization,
        x1: Floats,
        alignment: _Alignment,
        tolerance: float,
    ) -> Hit:
        query_from_shape, closest_points, error = alignment
        normalization = self._normalizations[name]
        x2 = closest_points * normalization.scale + normalization.center
        threshold = 3 * tolerance * normalization.scale
        residuals = np.full(len(x1), np.inf)
        fit = Fit(kind, "no_consensus", None, residuals, residuals < 0, threshold, 0, 1.0, np.nan)
        if error <= tolerance:
            model = np.linalg.solve(
                query_from_shape @ normalization.to_matrix(), query_normalization.to_matrix()
            )
            fit.status, fit.model = "ok", model / (model[2, 2] or 1)
            fit.residuals = np.linalg.norm(fit.transform(x1) - x2, axis=1)
            fit.inliers = fit.residuals <= threshold
        else:
            fit.reason = f"The outlines differ by {error:.3f}, over the tolerance of {tolerance:g}."
        return Hit(name, tolerance / (tolerance + error), fit, x1, x2)

    def _shortlist_candidates(
        self, variants: list[_SampledOutline], shape_count: int, start_count: int
    ) -> list[tuple[Name, int, int]]:
        """The best `(name, variant, starting sample)`, by circular cross-correlation."""
        if self._spectra is None:
            self._spectra = np.array([each.spectrum for each in self._shapes.values()]).conj()
        peaks = np.empty((len(self._spectra), len(variants)), np.float32)
        for index, variant in enumerate(variants):
            peaks[:, index] = np.abs((self._spectra * variant.spectrum) @ _START_PHASES).max(axis=1)
        chosen = np.argsort(-peaks.max(axis=1), kind="stable")[:shape_count]
        products = self._spectra[chosen, None] * np.array(
            [variant.spectrum for variant in variants]
        )
        correlations = np.abs(products @ _START_PHASES)
        # Keeps every local maximum: only alignment resolves the starts of a near-symmetric shape.
        correlations[
            (correlations < np.roll(correlations, 1, axis=2))
            | (correlations < np.roll(correlations, -1, axis=2))
        ] = 0
        names, candidates = list(self._shapes), []
        for shape, correlation in zip(chosen, correlations.reshape(len(chosen), -1), strict=True):
            peak_indices = np.flatnonzero(correlation >= 0.98 * correlation.max())
            order = np.argsort(-correlation[peak_indices], kind="stable")[: 2 * start_count]
            for peak_index in peak_indices[order].tolist():
                variant, start = divmod(peak_index, _START_COUNT)
                candidates.append((names[shape], variant, start * _SAMPLE_COUNT // _START_COUNT))
        return candidates

    def __len__(self) -> int:
        return len(self._shapes)

    def __contains__(self, name: object) -> bool:
        return (os.fspath(name) if isinstance(name, os.PathLike) else name) in self._shapes

    def __repr__(self) -> str:
        return f"ShapeLibrary({len(self)} shapes)"


def _as_name(name: object) -> Name:
    return decode_name(encode_name(name))


def _sample_rectifications(outline: Floats, projective: bool) -> list[_SampledOutline]:
    """The sampled outline; if `projective`, once per rectification in `_PERSPECTIVE_GRID`."""
    if not projective:
        return [variant] if (variant := _SampledOutline.from_outline(outline)) else []
    whitened = whiten_outline(outline)
    if whitened is None:
        return []
    homogeneous = np.column_stack([whitened, np.ones(len(whitened))])
    from_whitened = np.linalg.lstsq(homogeneous, outline, rcond=None)[0]
    variants = []
    for perspective in _PERSPECTIVE_GRID:
        depths = 1 + whitened @ perspective
        if depths.min() > 0.2 and (
            variant := _SampledOutline.from_outline(whitened / depths[:, None])
        ):
            unrectified = variant.points / (1 - variant.points @ perspective)[:, None]
            variants.append(
                _SampledOutline(
                    unrectified @ from_whitened[:2] + from_whitened[2], variant.spectrum
                )
            )
    return variants
