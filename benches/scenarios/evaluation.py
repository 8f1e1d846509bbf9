"""Classifies results as right, refused or wrong, and compares a cell's counts with its goals."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import bdtrc, chdtri

from .cells import SPLITS, Cell, parse_cell
from .problems import generate_problem
from .scenes import get_tangent_basis

OUTCOMES = ("right", "refused", "wrong")
# Tolerances allow the 99.9% quantile of a least-squares fit's squared error, times this factor for
# the lower statistical efficiency of a robust estimator.
VARIANCE_FACTOR = 2
TOLERANCE_TAIL_PROBABILITY = 1e-3
MIN_DIRECTION_TOLERANCE = math.radians(10)
# Windowed and one-sided points do lie near a model, at the window's scale. A fit with at least this
# inlier ratio describes that model, and is not a false acceptance.
MIN_COARSE_MODEL_INLIER_RATIO = 0.75

MAX_RIGHT_DEFICIT = 0.05
MAX_WRONG_RATE = 0.02
# Detects the cells that the true threshold does not solve either, where the deficit is zero.
MAX_REFUSAL_RATE = 0.5
MAX_FALSE_ACCEPTANCE_RATE = 0.01
COVERAGE_RANGE = (0.90, 0.98)
SIGNIFICANCE_LEVEL = 0.01
SEEDS_PER_SPLIT = 1_000_000


def compute_error_ratio(problem, fit):
    """The RMS distance of the noise-free inliers from the model, over its tolerance.

    Least squares on n inliers with p parameters leaves a mean squared distance of σ² χ²(p) / n.
    The tolerance adds σ², so that a bias below the noise is right at any n.
    """
    cell = problem.cell
    quantile = chdtri(cell.spec.parameter_count, TOLERANCE_TAIL_PROBABILITY)
    variance_ratio = 1 + VARIANCE_FACTOR * quantile / cell.inlier_count
    with np.errstate(all="ignore"):
        residuals = problem.scene.compute_residuals(fit, *problem.noise_free_inliers)
        return math.sqrt(np.square(residuals).mean() / variance_ratio) / problem.noise_std_dev


def _has_true_motion(problem, fit):
    """Tests what residuals cannot: a plane's second pose, and parallax that does not exist."""
    cell, scene = problem.cell, problem.scene
    if fit.kind == "general" and cell.geometry in ("planar", "rotation"):
        return False
    if not cell.spec.is_calibrated:
        return True
    directions = [t / np.linalg.norm(t) for _, t in fit.poses if t.any()]
    if not fit.poses or not fit.t.any():
        return bool(fit.poses)
    if cell.geometry == "rotation":
        return False
    angle = math.acos(np.clip(max(direction @ scene.t for direction in directions), -1, 1))
    if angle <= MIN_DIRECTION_TOLERANCE:
        return True
    std_dev = problem.noise_std_dev * scene.compute_direction_std_dev(*problem.noise_free_inliers)
    return angle <= std_dev * math.sqrt(VARIANCE_FACTOR * chdtri(2, TOLERANCE_TAIL_PROBABILITY))


def classify_fit(problem, fit):
    """Returns "right", "refused" or "wrong". Without a model, "wrong" is a false acceptance."""
    cell = problem.cell
    if not fit:
        return "refused"
    if not cell.has_model:
        has_coarse_model = cell.outliers in ("windowed", "one_sided")
        is_right = has_coarse_model and fit.inliers.mean() >= MIN_COARSE_MODEL_INLIER_RATIO
    else:
        is_right = compute_error_ratio(problem, fit) <= 1 and (
            cell.spec.family != "relative_pose" or _has_true_motion(problem, fit)
        )
    return "right" if is_right else "wrong"


def has_testable_covariance(cell):
    """A covariance assumes independent noise and a unique pose."""
    if cell.spec.model == "essential" and cell.geometry in ("planar", "rotation"):
        return False
    return (
        cell.has_model
        and cell.spec.model
        in ("essential", "absolute_pose", "point", "rig_absolute_pose", "rig_relative_pose")
        and cell.noise not in ("none", "correlated")
    )


def is_pose_covered(problem, fit):
    """Whether the 95% ellipsoid of `fit.covariance` contains the true pose."""
    if not np.isfinite(fit.covariance).all():
        return True
    scene, basis = problem.scene, np.eye(6)
    if fit.kind == "point":
        error = fit.model - scene.point
        return bool(error @ np.linalg.solve(fit.covariance, error) <= chdtri(3, 0.05))
    correction = scene.R @ fit.R.T
    error = np.append(Rotation.from_matrix(correction).as_rotvec(), scene.t - correction @ fit.t)
    if problem.cell.spec.model == "essential":
        if fit.t @ scene.t <= 0:  # The tangent plane cannot represent a reversed translation.
            return False
        basis = basis[:5]
        basis[3:, 3:] = get_tangent_basis(fit.t)
    error = basis @ error
    mahalanobis_squared = error @ np.linalg.solve(basis @ fit.covariance @ basis.T, error)
    return bool(mahalanobis_squared <= chdtri(len(error), 0.05))


@dataclass
class CellResult:
    cell: Cell
    default: Counter = field(default_factory=Counter)  # Outcomes on default options.
    reference: Counter = field(default_factory=Counter)  # Outcomes given the true threshold.
    coverage: Counter = field(default_factory=Counter)  # Results of `is_pose_covered`.
    seconds: float = 0  # CPU time of the calls on default options.

    def find_missed_goals(self):
        """Maps each missed goal to whether the miss is significant in a one-sided binomial test."""
        seed_count, coverage_count = self.default.total(), self.coverage.total()
        if self.cell.has_model:
            deficit = self.reference["right"] - self.default["right"]
            goals = [
                ("deficit", deficit, seed_count, MAX_RIGHT_DEFICIT),
                ("wrong", self.default["wrong"], seed_count, MAX_WRONG_RATE),
                ("refused", self.default["refused"], seed_count, MAX_REFUSAL_RATE),
                ("undercoverage", self.coverage[False], coverage_count, 1 - COVERAGE_RANGE[0]),
                ("overcoverage", self.coverage[True], coverage_count, COVERAGE_RANGE[1]),
            ]
        else:
            goals = [("accepted", self.default["wrong"], seed_count, MAX_FALSE_ACCEPTANCE_RATE)]
        return {
            name: bool(bdtrc(count - 1, total, max_rate) < SIGNIFICANCE_LEVEL)
            for name, count, total, max_rate in goals
            # Even a calibrated covariance often covers all of a few seeds.
            if count > max_rate * total + 1e-9 and (name != "overcoverage" or total >= 100)
        }


def get_seeds(cell, split="tuning", quick=False):
    """The seeds of a cell: fewer for large sizes and slow estimators, and disjoint by split."""
    cost = cell.spec.relative_cost * (1 + cell.size / 1000)
    count = math.ceil((10 if quick else 120) / cost)
    first = SPLITS.index(split) * SEEDS_PER_SPLIT
    return range(first, first + max(count, 1 if quick else 3))


def evaluate_cell(cell, seeds):
    """Runs `cell`, a `Cell` or its name, on default options and with the true threshold."""
    cell = parse_cell(cell) if isinstance(cell, str) else cell
    result = CellResult(cell)
    options = {"covariance": True} if has_testable_covariance(cell) else {}
    for seed in seeds:
        problem = generate_problem(cell, seed)
        start = time.process_time()
        fit = problem.estimate(**options)
        result.seconds += time.process_time() - start
        result.default[classify_fit(problem, fit)] += 1
        if options and fit and (fit.t is None or fit.t.any()) and fit.has_metric_scale is not False:
            result.coverage[is_pose_covered(problem, fit)] += 1
        if cell.has_model:
            reference_fit = problem.estimate(threshold=problem.true_threshold)
            result.reference[classify_fit(problem, reference_fit)] += 1
    return result
