"""Chooses the values of src/ransac/config.rs: python -m benches.tune_estimators [NAME[=V,V] ...].

It needs a build with `--features python,tuning`, in which FASTRANSAC_<NAME> overrides a value. Each
value is varied in turn, by default by a factor of 1.5 each way, and the changes of the metrics are
printed. `--ablate` shows the gain of each heuristic. `A=1+B=2` varies two at once.
Choose on the default split, and confirm on the other scenes and seeds of
`--split validation`.
"""

import argparse
import multiprocessing
import os
import re
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import fastransac as fr

from .ablations import ABLATIONS
from .geometry.accuracy import AUC_LIMITS, compute_auc_term, extract_estimate
from .geometry.problems import get_arguments, get_problems
from .scenarios import classify_fit, generate_problem, list_cells
from .scenarios.cells import SPLITS
from .scenarios.evaluation import SEEDS_PER_SPLIT

CONFIG_PATH = Path(__file__).parents[1] / "src/ransac/config.rs"
MAX_SCENARIO_SIZE = 2000
FACTOR = 1.5


def read_config():
    text = CONFIG_PATH.read_text("utf-8")
    fields = re.findall(r"^    (\w+): (\w+) = (\S+),$", text, re.MULTILINE)
    return {name: (float if kind[0] == "f" else int)(value) for name, kind, value in fields}


def list_variations(config, arguments):
    """Each as a dict of overrides."""
    for argument in arguments or config:
        if "+" in argument:
            yield dict(part.split("=") for part in argument.split("+"))
            continue
        name, _, values = argument.partition("=")
        default = config[name]
        scaled = (default / FACTOR, default * FACTOR)
        if isinstance(default, int):
            scaled = (max(1, int(scaled[0])), max(default + 1, round(scaled[1])))
        for value in values.split(",") if values else scaled:
            yield {
                name: value
                if values
                else f"{value:.3g}"
                if isinstance(value, float)
                else str(value)
            }


def generate_scenario_problems(split, seed_count, cell_pattern):
    first_seed = SPLITS.index(split) * SEEDS_PER_SPLIT
    for index, cell in enumerate(list_cells(split)):
        if cell.size <= MAX_SCENARIO_SIZE and re.search(cell_pattern, cell.name):
            # A search that finds no model runs to its limit, so it costs several times as much.
            cost = cell.spec.relative_cost * (1 + cell.size / 500) * (1 if cell.has_model else 3)
            count = int(seed_count / cost + index * 0.618 % 1)
            yield from (generate_problem(cell, first_seed + seed) for seed in range(count))


def select_real_problems(split, data, task_pattern):
    """The splits take alternate scenes."""
    selected = {}
    for task in filter(re.compile(task_pattern).search, AUC_LIMITS if data else ()):
        problems = get_problems(task, data)
        scenes = [problem["name"].split("/")[0] for problem in problems]
        chosen = sorted(set(scenes))[SPLITS.index(split) :: 2]
        selected[task] = [p for p, scene in zip(problems, scenes, strict=True) if scene in chosen]
    return selected


def measure_metrics(overrides, scenario_problems, real_problems, real_seed_count):
    """Rates and AUCs in percent, and mean times in ms."""
    os.environ.update({f"FASTRANSAC_{name.upper()}": value for name, value in overrides.items()})
    samples = defaultdict(list)
    for problem in scenario_problems:
        start = time.process_time()
        fit = problem.estimate()
        seconds, outcome = time.process_time() - start, classify_fit(problem, fit)
        if problem.cell.has_model:
            samples["wrong"].append(100 * (outcome == "wrong"))
            samples["refused"].append(100 * (outcome == "refused"))
            samples["ms"].append(1e3 * seconds)
        else:
            samples["accepted"].append(100 * (outcome == "wrong"))
    for task, problems in real_problems.items():
        estimator = getattr(fr, f"fit_{task}")
        for seed in range(real_seed_count):
            for problem in problems:
                options = {"seed": seed, "scores": problem["scores"] if seed % 2 else None}
                start = time.process_time()
                fit = estimator(*get_arguments(task, problem), threads=1, **options)
                samples["real_ms"].append(1e3 * (time.process_time() - start))
                term = compute_auc_term(task, extract_estimate(task, fit), problem)
                samples[task[:3]].append(100 * term)
    return {name: float(np.mean(values)) for name, values in samples.items()}


def measure_in_child(*arguments):
    """The core reads its overrides once, so each variation needs a process that has not fitted."""
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=lambda: queue.put(measure_metrics(*arguments)))
    child.start()
    child.join()
    return {} if queue.empty() else queue.get()


def compare_variations(arguments, cell_pattern, variations):
    problems = (
        list(generate_scenario_problems(arguments.split, arguments.seeds, cell_pattern)),
        select_real_problems(arguments.split, arguments.data, arguments.tasks),
        arguments.real_seeds,
    )
    baseline = measure_in_child({}, *problems)
    print("baseline:", *(f"{name} {value:.3g}" for name, value in baseline.items()), flush=True)
    for overrides in list_variations(read_config(), variations):
        metrics = measure_in_child(overrides, *problems)
        changes = (f"{name} {value - baseline[name]:+.2f}" for name, value in metrics.items())
        print(*(f"{name}={value}" for name, value in overrides.items()), "|", *changes, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benches.tune_estimators", description=__doc__)
    parser.add_argument("variations", nargs="*", help="every value by default")
    parser.add_argument("--ablate", action="store_true", help="switch each heuristic off in turn")
    parser.add_argument("--data", type=Path, help="the real data")
    parser.add_argument("--split", choices=SPLITS, default=SPLITS[0])
    parser.add_argument("--seeds", type=float, default=8, help="per cheap scenario cell")
    parser.add_argument("--real-seeds", type=int, default=2, help="odd ones use the scores")
    parser.add_argument("--cells", default="", help="a regular expression for scenario cells")
    parser.add_argument("--tasks", default="", help="a regular expression for the real tasks")
    arguments = parser.parse_args()
    if arguments.ablate:
        for cell_pattern, variations in ABLATIONS.items():
            print(cell_pattern)
            compare_variations(arguments, cell_pattern, variations)
    else:
        compare_variations(arguments, arguments.cells, arguments.variations)


if __name__ == "__main__":
    main()
