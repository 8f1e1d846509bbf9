"""Fits several models to aligned patches, and selects the one with the most evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._arguments import Floats, Mask
from .._estimators import Camera, Fit
from .estimator import PairEstimator
from .patches import PatchMatches
from .tentative import LocalMatches

type Pose = tuple[Floats, Floats]

# Sampson distances in pixels of the working image: the threshold of the search, the cutoff of the
# score, and the distance within which a hypothesis explains a match.
_SEARCH_THRESHOLD, _SCORE_CUTOFF, _EXPLAINED_DISTANCE = 1.25, 1.75, 3.0
_SEQUENTIAL_FIT_COUNT = 3
# The product of the cosines of a patch's two viewing angles, from which it has its full weight.
# Right poses have a median of 0.3 to 0.8, and a plane's second pose mostly under 0.1.
_FULL_VISIBILITY = 0.5
# In pixels of the working image: the side of the cells in which two hypotheses can conflict.
_CONFLICT_CELL_SIDE = 16
# On an exactly periodic pattern, the ranks of equally good matches differ by up to this.
_MIN_UNIQUE_RANK_MARGIN = 0.5
# Matches with a larger margin give half of the evidence or more on facades and real wallpaper.
_MIN_UNIQUE_RATIO = 0.25
# Two poses are the same if their rotations and translations are within about 10 degrees.
_MIN_SAME_POSE_COSINE_SUM = 1.97


@dataclass(frozen=True, eq=False)
class Hypothesis:
    pose: Pose | None
    evidence: Floats  # Per match.
    is_explained: Mask

    @property
    def score(self) -> float:
        return float(self.evidence.sum())


@dataclass(frozen=True, eq=False)
class Selection:
    """The best hypothesis, the matches that it explains, and its strongest competitors."""

    matches: LocalMatches
    pose: Pose | None = None
    score: float = 0.0
    # The highest evidence of another hypothesis among the unexplained matches, and among those of
    # them that reuse a position of an explained match, as on a repeated pattern.
    competitor_score: float = 0.0
    conflict_score: float = 0.0
    is_periodic: bool = False  # Only the matches without a close competitor were scored.

    @property
    def margin(self) -> float:
        """The evidence above the competitor's, which also measures what chance gives."""
        return self.score - self.competitor_score


def select_hypothesis(patches: PatchMatches, estimator: PairEstimator, step: float) -> Selection:
    """`step` is the working images' pixel spacing."""
    unit = step * estimator.residual_scale
    hypotheses = [
        hypothesis
        for fit in _generate_fits(patches, estimator, unit)
        for hypothesis in _evaluate_fit(fit, patches, estimator, unit)
    ]
    if not hypotheses:
        return Selection(patches.matches[:0])
    best = max(hypotheses, key=lambda hypothesis: hypothesis.score)
    is_unique = patches.rank_margins > _MIN_UNIQUE_RANK_MARGIN
    if best.evidence[is_unique].sum() < _MIN_UNIQUE_RATIO * best.score:
        # The largest overlap of a periodic pattern is no evidence; only other objects are.
        return replace(select_hypothesis(patches[is_unique], estimator, step), is_periodic=True)
    is_conflicting = np.zeros(len(patches.weights), bool)
    for points in (patches.matches.points1, patches.matches.points2):
        cells = (points // (_CONFLICT_CELL_SIDE * step)).astype(np.int64) @ [1, 1 << 16]
        is_conflicting |= np.isin(cells, cells[best.evidence > 0])
    unexplained = np.array([hypothesis.evidence for hypothesis in hypotheses]) * ~best.is_explained
    return Selection(
        patches.matches[best.is_explained],
        best.pose,
        best.score,
        unexplained.sum(axis=1).max(),
        unexplained[:, is_conflicting].sum(axis=1).max(),
    )


def _generate_fits(patches: PatchMatches, estimator: PairEstimator, unit: float) -> Iterator[Fit]:
    """Fits to all matches, to the best, and to the unexplained ones with a positive margin."""
    matches = patches.matches

    def fit_subset(subset: LocalMatches) -> Fit:
        return estimator.fit_hypothesis(
            subset.points1, subset.points2, scores=subset.scores, threshold=_SEARCH_THRESHOLD * unit
        )

    remaining = matches[patches.rank_margins > 0]
    if len(remaining):
        yield fit_subset(remaining[remaining.scores >= np.median(remaining.scores)])
    for _ in range(_SEQUENTIAL_FIT_COUNT):
        yield (fit := fit_subset(remaining))
        if not fit:
            break
        remaining = remaining[fit.residuals > 2 * _SEARCH_THRESHOLD * unit]
    yield (fit := fit_subset(matches))
    # On an exactly periodic pattern, the competing models have no match with a positive margin.
    if fit:
        yield fit_subset(matches[fit.residuals > _EXPLAINED_DISTANCE * unit])


def _evaluate_fit(
    fit: Fit, patches: PatchMatches, estimator: PairEstimator, unit: float
) -> Iterator[Hypothesis]:
    """One hypothesis for each pose that `fit` allows, or for its model."""
    if not fit:
        return
    matches, threshold = patches.matches, _EXPLAINED_DISTANCE * unit
    points = matches.points1, matches.points2
    has_baseline = fit.kind == "essential" and fit.configuration != "rotation"
    for pose in fit.poses if has_baseline else [None]:
        if pose is None:
            initial = fit.model if fit.kind == "fundamental" else fit
            residuals = estimator.fit_hypothesis(
                *points, initial=initial, keep_initial=True, threshold=threshold
            ).residuals
        else:
            residuals = estimator.evaluate_pose(*points, pose, threshold).residuals
        # MSAC's score (Torr and Zisserman 2000), weighted.
        evidence = patches.weights * (1 - np.minimum(residuals / (_SCORE_CUTOFF * unit), 1) ** 2)
        if pose is not None and fit.cameras:
            is_inlier = evidence > 0
            visibility = compute_visibility(matches[is_inlier], pose, *fit.cameras)
            evidence[is_inlier] *= np.sqrt(np.minimum(visibility / _FULL_VISIBILITY, 1))
        yield Hypothesis(pose, evidence, residuals <= threshold)


def compute_visibility(
    matches: LocalMatches, pose: Pose, camera1: Camera, camera2: Camera
) -> Floats:
    """The product of the cosines of the angles at which the two cameras see each patch.

    A pose and a local affine map determine the surface normal. Patches at a grazing angle rarely
    match, so a pose that implies many of them is improbable.
    """
    R, t = pose
    # Each match with its neighbors one pixel to the right and one pixel down, as (3, N, 2).
    points1 = matches.points1 + np.eye(3, 2, -1)[:, None]
    points2 = matches.points2 + np.einsum("nij,kj->kni", matches.jacobians, np.eye(3, 2, -1))
    rays1 = (camera1.unproject(points1.reshape(-1, 2), threads=1) @ R.T).reshape(3, -1, 3)
    rays2 = camera2.unproject(points2.reshape(-1, 2), threads=1).reshape(3, -1, 3)
    # The plane `n · X = 1`, with `X` from the first camera's center, has `n · ray = 1 / depth`.
    normals = np.cross(t, rays2)
    with np.errstate(all="ignore"):
        inverse_depths = -(np.cross(rays1, rays2) * normals).sum(axis=2) / (normals**2).sum(axis=2)
        cofactors = np.cross(np.roll(rays1, -1, axis=0), np.roll(rays1, -2, axis=0))
        planes = (inverse_depths[..., None] * cofactors).sum(axis=0)
        planes /= np.linalg.norm(planes, axis=1, keepdims=True)
    cosines = (planes * rays1[0]).sum(axis=1) * (planes * rays2[0]).sum(axis=1)
    return np.nan_to_num(cosines).clip(0, 1)


def fit_selection(selection: Selection, estimator: PairEstimator) -> Fit:
    """Fits the requested model to the selected matches, with the selected pose first."""
    matches, pose = selection.matches, selection.pose
    fit = estimator.fit_model(matches.points1, matches.points2, scores=matches.scores)
    if not fit or pose is None or fit.configuration == "rotation":
        return fit
    # The residuals barely tell a plane's two poses apart, so the estimator's order is arbitrary.
    cosines = [(np.trace(R.T @ pose[0]) - 1) / 2 + t @ pose[1] for R, t in fit.poses]
    index = int(np.argmax(cosines))
    if cosines[index] > _MIN_SAME_POSE_COSINE_SUM:
        if index == 0:
            return fit
        pose, others = fit.poses[index], fit.poses[:index] + fit.poses[index + 1 :]
    else:
        others = fit.poses
    selected = estimator.evaluate_pose(matches.points1, matches.points2, pose, fit.threshold)
    if not selected:
        return fit
    fit = replace(fit, poses=(pose, *others), parallax_degrees=selected.parallax_degrees)
    if fit.kind == "planar":
        return fit
    return replace(
        fit, model=selected.model, residuals=selected.residuals, inliers=selected.inliers
    )
