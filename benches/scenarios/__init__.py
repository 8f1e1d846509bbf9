"""Synthetic estimation problems with ground truth, over the conditions that real data has.

>>> problem = generate_problem("homography/outliers=windowed", seed=0)
>>> problem.inliers.shape
(200,)
>>> outcome = classify_fit(problem, problem.estimate())  # "right", "refused" or "wrong"
"""

from .cells import Cell, list_cells, parse_cell
from .evaluation import CellResult, classify_fit, evaluate_cell, get_seeds
from .problems import Problem, generate_problem

__all__ = [
    "Cell",
    "CellResult",
    "Problem",
    "classify_fit",
    "evaluate_cell",
    "generate_problem",
    "get_seeds",
    "list_cells",
    "parse_cell",
]
