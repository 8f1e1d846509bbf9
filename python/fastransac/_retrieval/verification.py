"""Spatial verification (Philbin et al. 2007): re-ranking hits by their RANSAC inlier counts."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arguments import Floats, Indices, Mask
from .._batches import map_batch
from .._core import retrieval as core
from .._estimators.batch import fit_batch
from .._estimators.maps import fit_homography
from .._estimators.rejection import reject_fit
from .._estimators.result import Fit
from .._matching.features import Features
from .coverage import is_single_word, is_small_crop, measure_coverage
from .hit import Hit
from .names import decode_name
from .query_matcher import Correspondences, QueryMatcher
from .segments import Segment, read_image
from .vocabulary import Vocabulary

Estimator = Callable[..., Fit]

# Below this count, threading overhead exceeds the time of the fits.
_MIN_PARALLEL_FITS = 100
# PROSAC starts with the inliers of the best similarity, so a correct model takes few iterations.
_ITERATIONS, _RETRY_ITERATIONS = 500, 5000
# A hit's contrast is its score over that of the hit this many ranks after the verified ones.
BACKGROUND_HIT_COUNT = 12
_MAX_CONTRAST = 2
# If the first hit has a model, so may any hit with this fraction of its score.
_MIN_PEER_SCORE_RATIO = 0.8
# A retry by guided matching takes about half the time of the search.
_MAX_RETRIES = 2
# The limits of evidence and priority were chosen on the landmarks and the "varied" archive of the
# `archives` benchmark, and on pages of text. Shared corners and words have an evidence of under 9.
_MIN_EVIDENCE = 9
_MIN_GUIDED_MATCHES = 5
# Fewer inliers suffice if they are this fraction of an image's features.
_MIN_INLIER_FRACTION = 0.25
_DETAIL_REASON = "The inliers span only a few details of both images, such as words or corners."


class _RetryLimits(NamedTuple):
    min_priority: float
    min_evidence: int


# The highest priority among a query's unrelated hits has a median of 14. Once a hit is verified,
# a weak one is less likely to be correct, and less is lost without it.
_LIMITS, _LIMITS_BESIDE_VERIFIED = _RetryLimits(15, 10), _RetryLimits(50, 11)


class RawHit(NamedTuple):
    """`details` has a flat row of feature, x, y and score for each correspondence, and the area."""

    key: bytes
    score: float
    details: tuple[Floats, float] | None


class RawResult(NamedTuple):
    """The core's result for one query. `is_masked` marks its features on overlays."""

    hits: list[RawHit]
    is_masked: Mask
    residual_norm: float


class _Candidate(NamedTuple):
    """A hit to verify.

    `seeds` are the rows of `matches` that the best similarity explains. `priority` is the support
    of that similarity in bits, times the hit's contrast.
    """

    key: bytes
    area: float
    matches: Correspondences
    seeds: Indices
    priority: float
    is_prominent: bool


@dataclass(frozen=True)
class Verifier:
    vocabulary: Vocabulary
    segments: Sequence[Segment]
    estimator: Estimator
    seed: int

    def rerank_batch(
        self, queries: Sequence[Features], results: Sequence[RawResult], threads: int | None
    ) -> Iterable[list[Hit]]:
        pairs = list(zip(queries, results, strict=True))
        if len(pairs) == 1:  # Its errors name no position in a batch.
            return [self._rerank_hits(*pairs[0], threads)]
        return map_batch(
            lambda pair, count: self._rerank_hits(*pair, count), pairs, "queries", threads
        )

    def _rerank_hits(self, query: Features, result: RawResult, threads: int | None) -> list[Hit]:
        """The hits of one query, verified ones first by inlier count."""
        matcher = QueryMatcher(self.vocabulary, query, result.is_masked, result.residual_norm)
        candidates = _list_candidates(matcher, result.hits)
        fits = self._fit_candidates(matcher, candidates, threads)
        if fits and fits[0]:
            # Among many copies, the hit that measures the contrast is a copy too.
            min_score = _MIN_PEER_SCORE_RATIO * result.hits[0].score
            for rank, candidate in enumerate(candidates):
                if not self._is_fitted(candidate) and result.hits[rank].score >= min_score:
                    promoted = candidate._replace(is_prominent=True)
                    [fits[rank]] = self._fit_candidates(matcher, [promoted], threads)
        hits = make_unverified_hits(result)

        def set_fit(rank: int, matches: Correspondences, fit: Fit) -> None:
            hit, x1, x2 = hits[rank], query.points.take(matches.features, 0), matches.stored_points
            score, coverage = hit.score, None
            if fit:
                inliers = x1[fit.inliers], x2[fit.inliers]
                coverage = measure_coverage(query, *inliers, candidates[rank].area)
                if is_single_word(*inliers, coverage):
                    fit, coverage = reject_fit(fit, "degenerate", _DETAIL_REASON), None
                else:
                    score = result.hits[0].score + len(inliers[0])
            hits[rank] = Hit(hit.name, score, fit, x1, x2, coverage, hit.similarity)

        def get_limits() -> _RetryLimits:
            return _LIMITS_BESIDE_VERIFIED if any(hit.fit for hit in hits) else _LIMITS

        for rank, (candidate, fit) in enumerate(zip(candidates, fits, strict=True)):
            if fit:
                set_fit(rank, *self._confirm_fit(matcher, candidate, fit, get_limits()))
            else:
                set_fit(rank, candidate.matches, fit)
        failed_ranks = [rank for rank, fit in enumerate(fits) if not fit]
        failed_ranks.sort(key=lambda rank: -candidates[rank].priority)
        for rank in failed_ranks[:_MAX_RETRIES]:
            candidate, limits = candidates[rank], get_limits()
            if candidate.priority >= limits.min_priority and (
                retried := self._retry_guided(matcher, candidate, limits)
            ):
                set_fit(rank, *retried)
        return sorted(hits, key=lambda hit: -hit.score)

    def _is_fitted(self, candidate: _Candidate) -> bool:
        """A homography is locally near a similarity, so most hits fail without a fit."""
        return candidate.is_prominent or self.estimator is not fit_homography

    def _fit_candidates(
        self, matcher: QueryMatcher, candidates: Sequence[_Candidate], threads: int | None
    ) -> list[Fit]:
        problems = {
            rank: matcher.build_fit_arguments(candidate.matches)
            for rank, candidate in enumerate(candidates)
            if self._is_fitted(candidate)
        }
        fits = fit_batch(
            self.estimator,
            problems.values(),
            threads=1 if len(problems) < _MIN_PARALLEL_FITS else threads,
            max_iterations=_ITERATIONS,
            seed=self.seed,
        )
        fits_by_rank = dict(zip(problems, fits, strict=True))
        return [
            fits_by_rank[rank] if rank in problems else _make_skipped_fit(len(each.matches.scores))
            for rank, each in enumerate(candidates)
        ]

    def _confirm_fit(
        self, matcher: QueryMatcher, candidate: _Candidate, fit: Fit, limits: _RetryLimits
    ) -> tuple[Correspondences, Fit]:
        """Extends a significant fit with little evidence by guided matching, or else rejects it."""
        inliers = candidate.matches.select_rows(fit.inliers)
        if len(inliers.features) >= _MIN_INLIER_FRACTION * len(
            matcher.query
        ) or matcher.has_evidence(inliers, candidate.area, _MIN_EVIDENCE):
            return candidate.matches, fit
        # A small crop has no room for many independent inliers.
        x1, x2 = matcher.query.points[inliers.features], inliers.stored_points
        coverage = measure_coverage(matcher.query, x1, x2, candidate.area)
        if len(x1) >= _MIN_EVIDENCE and is_small_crop(coverage):
            return candidate.matches, fit
        # The similarity's inliers are spread wider, but may be of another structure.
        if np.count_nonzero(fit.inliers[candidate.seeds]) < 3:
            candidate = candidate._replace(seeds=np.flatnonzero(fit.inliers))
        retried = self._retry_guided(matcher, candidate, limits)
        return retried or (candidate.matches, reject_fit(fit, "degenerate", _DETAIL_REASON))

    def _retry_guided(
        self, matcher: QueryMatcher, candidate: _Candidate, limits: _RetryLimits
    ) -> tuple[Correspondences, Fit] | None:
        """A fit with enough evidence after guided matching from the candidate's seeds, or None."""
        stored = read_image(self.segments, candidate.key)
        guided = matcher.match_guided(candidate.matches.select_rows(candidate.seeds), stored)
        if len(guided.features) < _MIN_GUIDED_MATCHES:
            return None
        matches = guided.merge_rows(candidate.matches)
        arguments = matcher.build_fit_arguments(matches)
        fit = self.estimator(
            **arguments, max_iterations=_RETRY_ITERATIONS, seed=self.seed, threads=1
        )
        if not fit:
            return None
        if np.count_nonzero(fit.inliers) >= _MIN_INLIER_FRACTION * len(stored.words):
            return matches, fit
        # Guided matches count even beyond the fit's threshold, where parallax puts many.
        counted = guided.merge_rows(matches.select_rows(fit.inliers))
        has_evidence = matcher.has_evidence(counted, candidate.area, limits.min_evidence)
        return (matches, fit) if has_evidence else None


def make_unverified_hits(result: RawResult) -> list[Hit]:
    return [Hit(decode_name(key), score, similarity=score) for key, score, _ in result.hits]


def _list_candidates(matcher: QueryMatcher, hits: Sequence[RawHit]) -> list[_Candidate]:
    """One for each of the first hits, which have details."""
    details = [hit.details for hit in hits if hit.details]
    tables = [flat_rows.reshape(-1, 4) for flat_rows, _ in details]
    hypotheses = core.find_similarities(matcher.points, tables)
    background = hits[: len(details) + BACKGROUND_HIT_COUNT]
    candidates: list[_Candidate] = []
    for hit, (_, area), rows, (support, inliers) in zip(
        hits, details, tables, hypotheses, strict=False
    ):
        x2, scores, seeds = rows[:, 1:3].copy(), rows[:, 3].copy(), np.array(inliers, np.intp)
        if len(x2) and math.isnan(x2[0, 0]) and np.isnan(x2).all():
            name = decode_name(hit.key)
            raise ValueError(f"verify needs keypoints, but {name!r} was added without them")
        scores[seeds] += 1
        matches = Correspondences(rows[:, 0].astype(np.intp), x2, scores)
        contrast: float = _MAX_CONTRAST
        if len(background) >= BACKGROUND_HIT_COUNT:
            contrast = min(hit.score / background[-1].score, contrast)
        is_prominent = (
            not candidates
            or support * contrast >= _LIMITS.min_priority
            or contrast == _MAX_CONTRAST
        )
        candidates.append(
            _Candidate(hit.key, area, matches, seeds, support * contrast, is_prominent)
        )
    return candidates


def _make_skipped_fit(row_count: int) -> Fit:
    return Fit(
        kind="homography",
        status="no_consensus",
        model=None,
        residuals=np.full(row_count, np.inf),
        inliers=np.zeros(row_count, bool),
        threshold=0.0,
        iterations=0,
        confidence=0.0,
        log10_false_alarms=math.inf,
        reason="No group of nearby correspondences agrees on a rotation and a scale.",
    )
