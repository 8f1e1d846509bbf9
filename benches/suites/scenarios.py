"""Right, refused and wrong results of every estimator on synthetic scenarios.

`--only` takes terms separated by spaces, and runs the cells whose name contains all of them. The
term `validation` selects that split instead of `tuning`.
"""

import time
from collections import defaultdict

import numpy as np

from ..harness import print_table
from ..scenarios import evaluate_cell, get_seeds, list_cells
from ..scenarios.cells import SPLITS
from ..scenarios.evaluation import OUTCOMES

OUTCOME_HEADER = [
    *(f"% {outcome}" for outcome in OUTCOMES),
    *(f"% {outcome}, true threshold" for outcome in OUTCOMES),
    "% covered",
]


def format_mean_rate(counters, key):
    """The mean over cells of the percentage of `key`, so that every cell has the same weight."""
    rates = [counter[key] / counter.total() for counter in counters if counter.total()]
    return f"{100 * np.mean(rates):.1f}" if rates else ""


def format_outcome_rates(results):
    return [
        *(format_mean_rate([result.default for result in results], key) for key in OUTCOMES),
        *(format_mean_rate([result.reference for result in results], key) for key in OUTCOMES),
        format_mean_rate([result.coverage for result in results], True),
    ]


def format_missed_goals(result):
    return " ".join(
        f"{'FAIL' if is_significant else 'miss'}:{goal}"
        for goal, is_significant in result.find_missed_goals().items()
    )


def print_cells(title, header, results, format_rates):
    rows = [
        [
            result.cell.name,
            result.default.total(),
            *format_rates([result]),
            1e3 * result.seconds / result.default.total(),
            format_missed_goals(result),
        ]
        for result in results
    ]
    print_table(title, ["cell", "seeds", *header, "ms", "missed goals"], rows)


def print_summary(title, header, results, format_rates):
    """One row per estimator, per level that differs from the base scenario, and for all cells."""
    by_estimator, by_level = defaultdict(list), defaultdict(list)
    for result in results:
        by_estimator[result.cell.estimator].append(result)
        for level in result.cell.changed_levels:
            by_level[level].append(result)
    rows = []
    for name, group in [*by_estimator.items(), *sorted(by_level.items()), ("all", results)]:
        missed = [result.find_missed_goals() for result in group]
        counts = sum(map(bool, missed)), sum(any(goals.values()) for goals in missed)
        rows.append([name, len(group), *counts, *format_rates(group)])
    print_table(f"Summary: {title}", ["group", "cells", "missed", "failed", *header], rows)


def format_acceptance_rate(results):
    return [format_mean_rate([result.default for result in results], "wrong")]


def run(settings):
    start, terms = time.process_time(), settings.only.split()
    split = "validation" if "validation" in terms else "tuning"
    results = [
        evaluate_cell(cell, get_seeds(cell, split, settings.quick))
        for cell in list_cells(split)
        if all(term in cell.name or term in SPLITS for term in terms)
    ]
    sections = [
        (f"{split}, {title}", header, selected, format_rates)
        for title, header, has_model, format_rates in (
            ("with a model", OUTCOME_HEADER, True, format_outcome_rates),
            ("no model", ["% accepted"], False, format_acceptance_rate),
        )
        if (selected := [result for result in results if result.cell.has_model == has_model])
    ]
    for print_section in (print_cells, print_summary):
        for section in sections:
            print_section(*section)
    if results:
        print(f"\n{len(results)} cells in {time.process_time() - start:.1f} CPU seconds")
