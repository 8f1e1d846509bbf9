"""The factors of the benchmark, and the combinations of their levels (cells) that it runs."""

import math
import random
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import combinations

from .estimators import ESTIMATORS
from .noise import NOISE_MODELS

SPLITS = ("tuning", "validation")
BACKGROUNDS = (
    "uniform",
    "windowed",
    "one_sided",
    "one_cluster",
    "clustered",
    "lattice",
    "sentinel",
)
WINDOW_RADIUS = 40  # Of windowed outliers; also the mean distance of one-sided ones.
NO_MODEL_SIZES = (5, 8, 20, 50, 200, 2000)
# In the size sweep, small problems have fewer outliers, so that enough inliers remain.
SMALL_SIZE_INLIER_RATIOS = {5: 1.0, 8: 1.0, 12: 1.0, 20: 0.8}
COMBINATIONS_PER_SPLIT = 24
MAX_COMBINATION_SIZE = 10_000
# Below this probability of an all-inlier sample, a failure measures only the iteration limit.
MIN_CLEAN_SAMPLE_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Cell:
    """One level per factor. The defaults are the base scenario; `inlier_ratio=0` is no model."""

    estimator: str
    size: int = 200
    inlier_ratio: float = 0.5
    noise: str = "gaussian_1"
    outliers: str = "uniform"
    scores: str = "none"
    geometry: str = "general"

    @property
    def spec(self):
        return ESTIMATORS[self.estimator]

    @property
    def inlier_count(self):
        return round(self.size * self.inlier_ratio)

    @property
    def has_model(self):
        return self.inlier_ratio > 0

    @property
    def changed_levels(self):
        """`factor=level` for each factor that differs from the base scenario."""
        return [
            f"{field.name}={level:g}" if field.type is float else f"{field.name}={level}"
            for field in fields(self)[1:]
            if (level := getattr(self, field.name)) != field.default
        ]

    @property
    def name(self):
        return f"{self.estimator}/{','.join(self.changed_levels) or 'base'}"


def get_levels(estimator):
    """The levels of each factor that apply to `estimator`."""
    spec = ESTIMATORS[estimator]
    return {
        "size": (*SMALL_SIZE_INLIER_RATIOS, 50, 200, 1000, 10_000, 100_000),
        "inlier_ratio": (0.1, 0.2, 0.35, 0.5, 0.8, 1.0),
        "noise": tuple(NOISE_MODELS),
        "outliers": (*BACKGROUNDS, "second_structure"),
        "scores": ("none", "honest", "misleading"),
        "geometry": ("general", *spec.geometries),
    }


def parse_cell(name):
    """The inverse of `Cell.name`. Any size and inlier ratio is valid, listed or not."""
    estimator, _, assignments = name.partition("/")
    if estimator not in ESTIMATORS:
        raise ValueError(f"estimator must be one of {', '.join(ESTIMATORS)}; got {estimator!r}")
    levels, values = get_levels(estimator), {}
    for assignment in [] if assignments in ("", "base") else assignments.split(","):
        factor, _, text = assignment.partition("=")
        if factor not in levels:
            raise ValueError(f"factor must be one of {', '.join(levels)}; got {factor!r}")
        level_type = type(levels[factor][0])
        if level_type is str and text not in levels[factor]:
            raise ValueError(f"{factor} must be one of {', '.join(levels[factor])}; got {text!r}")
        values[factor] = level_type(text)
    return Cell(estimator, **values)


def _estimate_nearby_outlier_count(cell):
    """How many windowed or one-sided outliers a model through their densest region collects."""
    if cell.outliers not in ("windowed", "one_sided"):
        return 0
    codimension = cell.spec.codimension
    radius = 3.5 * NOISE_MODELS[cell.noise].compute_total_std_dev(1)
    ball_volume = (2, math.pi, 4 / 3 * math.pi)[codimension - 1] * radius**codimension
    window_volume = (2 * WINDOW_RADIUS) ** codimension / (2 if cell.outliers == "one_sided" else 1)
    return (cell.size - cell.inlier_count) * ball_volume / window_volume


def is_solvable(cell):
    """Whether the inliers overdetermine the model, form the largest consensus and get sampled."""
    sample_size = cell.spec.sample_size
    if cell.inlier_ratio == 1:
        return cell.size > sample_size and cell.outliers == "uniform"
    return (
        cell.inlier_count >= 2 * sample_size + 2
        and cell.inlier_count >= 2 * _estimate_nearby_outlier_count(cell)
        and cell.inlier_ratio**sample_size >= MIN_CLEAN_SAMPLE_PROBABILITY
    )


def _list_single_factor_cells(estimator):
    cells = [Cell(estimator)]
    for factor, levels in get_levels(estimator).items():
        for level in levels:
            cell = Cell(estimator, **{factor: level})
            inlier_ratio = SMALL_SIZE_INLIER_RATIOS.get(cell.size, cell.inlier_ratio)
            cells.append(replace(cell, inlier_ratio=inlier_ratio))
    cells.append(Cell(estimator, outliers="second_structure", scores="misleading"))
    return [cell for cell in dict.fromkeys(cells) if is_solvable(cell)]


def _list_no_model_cells(estimator):
    return [
        Cell(estimator, size, 0.0, outliers=background)
        for background in BACKGROUNDS
        for size in NO_MODEL_SIZES
        if size > ESTIMATORS[estimator].sample_size
    ]


@cache
def _select_combinations(estimator):
    """Disjoint cells per split, each chosen to cover the most level pairs that its split lacks.

    This is the greedy covering-array construction of AETG (Cohen et al. 1997), stopped early.
    """
    rng, levels = random.Random(estimator), get_levels(estimator)
    excluded = set(_list_single_factor_cells(estimator))
    candidates = {}
    while len(candidates) < 12 * COMBINATIONS_PER_SPLIT:
        values = {factor: rng.choice(options) for factor, options in levels.items()}
        cell = Cell(estimator, **values)
        if cell.size <= MAX_COMBINATION_SIZE and is_solvable(cell) and cell not in excluded:
            candidates[cell] = set(combinations(values.items(), 2))
    selected = {split: [] for split in SPLITS}
    covered = {split: set() for split in SPLITS}
    for split in SPLITS * COMBINATIONS_PER_SPLIT:
        gains = [len(pairs - covered[split]) for pairs in candidates.values()]
        cell = list(candidates)[gains.index(max(gains))]
        covered[split] |= candidates.pop(cell)
        selected[split].append(cell)
    return selected


def list_cells(split="tuning", estimators=ESTIMATORS):
    """The cells of a split. Single-factor and no-model cells are in both, with disjoint seeds."""
    return [
        cell
        for estimator in estimators
        for cell in (
            *_list_single_factor_cells(estimator),
            *_select_combinations(estimator)[split],
            *_list_no_model_cells(estimator),
        )
    ]
