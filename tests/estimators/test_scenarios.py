"""A seeded slice of the scenario benchmark, pooled per estimator and held to its goals."""

import pytest

from benches.scenarios.cells import Cell, list_cells
from benches.scenarios.estimators import ESTIMATORS
from benches.scenarios.evaluation import SEEDS_PER_SPLIT, CellResult, evaluate_cell

# The first seeds of the validation split, which the defaults are not tuned on.
SEEDS = range(SEEDS_PER_SPLIT, SEEDS_PER_SPLIT + 4)
MAX_SIZE = 200


def evaluate_pooled_cells(cells: list[Cell]) -> CellResult:
    pooled = CellResult(cells[0])
    for cell in cells:
        result = evaluate_cell(cell, SEEDS)
        pooled.default += result.default
        pooled.reference += result.reference
        pooled.coverage += result.coverage
    return pooled


def assert_no_significant_miss(result: CellResult) -> None:
    missed_goals = [name for name, significant in result.find_missed_goals().items() if significant]
    assert not missed_goals, result


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_defaults_meet_goals_on_single_factor_scenarios(estimator):
    cells = [
        cell
        for cell in list_cells("validation", [estimator])
        if cell.has_model and cell.size <= MAX_SIZE and len(cell.changed_levels) <= 1
    ]
    result = evaluate_pooled_cells(cells)
    assert result.default["right"] >= 0.9 * result.default.total()
    assert_no_significant_miss(result)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_defaults_meet_false_acceptance_goal_without_model(estimator):
    # Windowed and one-sided backgrounds are excluded: they contain a model at the window's scale.
    cells = [
        Cell(estimator, size, inlier_ratio=0, outliers=background)
        for background in ("uniform", "one_cluster", "clustered", "lattice", "sentinel")
        for size in (20, MAX_SIZE)
    ]
    assert_no_significant_miss(evaluate_pooled_cells(cells))


@pytest.mark.parametrize(
    ("cell", "seed_count", "min_right_count"),
    [
        # A subsample holds all top-ranked rows, which must not decide between two structures.
        ("rotation/size=10000,inlier_ratio=0.2,outliers=second_structure,scores=misleading", 8, 8),
        (
            "affine_3d/size=10000,inlier_ratio=0.35,outliers=second_structure,scores=misleading",
            8,
            8,
        ),
        # Data that is thin as a whole is no evidence for a shape through one cluster in it.
        ("line_2d/inlier_ratio=0.1,outliers=one_cluster,geometry=long_axes", 30, 15),
        # Outliers on their epipolar lines are no parallax.
        (
            "two_view_uncalibrated/size=1000,inlier_ratio=0.35,outliers=windowed,geometry=rotation",
            20,
            16,
        ),
        # A plane's second motion is listed even if it is close to the first.
        ("two_view/size=1000,inlier_ratio=0.8,geometry=planar", 150, 150),
        # A significant peak is a model, although the outliers around it are dense.
        ("similarity_2d/size=1000,inlier_ratio=0.2,noise=gaussian_4,outliers=windowed", 20, 20),
    ],
)
def test_defaults_recover_model_in_combined_scenario(cell, seed_count, min_right_count):
    assert evaluate_cell(cell, range(seed_count)).default["right"] >= min_right_count
