"""Runs one cell on many seeds and lists its failures: python -m benches.scenarios CELL."""

import argparse

from .cells import parse_cell
from .evaluation import classify_fit, compute_error_ratio
from .problems import generate_problem


def main():
    parser = argparse.ArgumentParser(prog="python -m benches.scenarios", description=__doc__)
    parser.add_argument("cell", help="such as homography/size=50,outliers=windowed")
    parser.add_argument("--seeds", type=int, default=100, help="the number of seeds")
    arguments = parser.parse_args()
    try:
        cell = parse_cell(arguments.cell)
    except ValueError as error:
        parser.error(str(error))
    failure_count = 0
    for seed in range(arguments.seeds):
        problem = generate_problem(cell, seed)
        fit = problem.estimate()
        outcome = classify_fit(problem, fit)
        if outcome == "wrong" or (outcome == "refused" and cell.has_model):
            failure_count += 1
            print(f"seed {seed}: {outcome}, {fit}", end="")
            if fit and cell.has_model:
                print(f", error / tolerance {compute_error_ratio(problem, fit):.3g}", end="")
            print(f", true threshold {problem.true_threshold:.3g}" if cell.has_model else "")
    print(f"{cell.name}: {failure_count} failures in {arguments.seeds} seeds")


if __name__ == "__main__":
    main()
