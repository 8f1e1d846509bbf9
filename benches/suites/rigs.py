"""Poses of rigs beside PoseLib, and poses with a known vertical beside those without.
Parts: rig/absolute, rig/relative, gravity/accuracy, gravity/few_inliers."""

import numpy as np

import fastransac as fr

from ..geometry import rigs
from ..geometry.accuracy import AUC_LIMITS, compute_error, extract_estimate
from ..geometry.peers import CONFIDENCE
from ..geometry.problems import generate_camera_problem, get_arguments, get_problems
from ..harness import import_peer, print_table, time_call

POSE_TASKS = ("absolute_pose", "essential")
# A pose that is off by more degrees than this is wrong, rather than inaccurate.
WRONG_DEGREES = 10


def measure_calls(calls_by_name):
    """Runs each problem's calls in turn. Returns each name's results and mean milliseconds."""
    runs = [
        [time_call(call) for call in calls] for calls in zip(*calls_by_name.values(), strict=True)
    ]
    return {
        name: ([result for result, _ in column], 1e3 * np.mean([seconds for _, seconds in column]))
        for name, column in zip(calls_by_name, zip(*runs, strict=True), strict=True)
    }


def compute_auc(task, errors):
    return float(np.fmax(0, 1 - np.array(errors) / AUC_LIMITS[task]).mean())


def prepare_fastransac_rig(task, problem, **options):
    indices = problem["indices"]
    if task == "absolute_pose":
        rig = fr.Rig(problem["K"], problem["extrinsics"][:, :3])
        return lambda: fr.fit_rig_absolute_pose(problem["x"], problem["X"], indices, rig, **options)
    rig1, rig2 = (fr.Rig(problem[f"K{v}"], problem[f"extrinsics{v}"][:, :3]) for v in (1, 2))
    arguments = problem["x1"], problem["x2"], indices, indices, rig1, rig2
    return lambda: fr.fit_rig_relative_pose(*arguments, **options)


def prepare_poselib_rig(poselib, task, problem):
    def make_rig(view):
        poses = [poselib.CameraPose() for _ in problem[f"K{view}"]]
        for pose, matrix in zip(poses, problem[f"extrinsics{view}"], strict=True):
            pose.Rt = matrix[:3]
        parameters = [[K[0, 0], K[1, 1], K[0, 2], K[1, 2]] for K in problem[f"K{view}"]]
        return poses, [poselib.Camera("PINHOLE", values, 0, 0) for values in parameters]

    def split_rows(name):
        return np.split(problem[name], np.flatnonzero(np.diff(problem["indices"])) + 1)

    options = {"max_iterations": 10_000, "min_iterations": 1000, "success_prob": CONFIDENCE}
    options |= {"max_reproj_error": 6, "max_epipolar_error": 0.6}
    if task == "absolute_pose":
        arguments = split_rows("x"), split_rows("X"), *make_rig("")
        return lambda: poselib.estimate_generalized_absolute_pose(*arguments, options)[0]
    matches = []
    for index, (x1, x2) in enumerate(zip(split_rows("x1"), split_rows("x2"), strict=True)):
        matches.append(pair := poselib.PairwiseMatches())
        pair.cam_id1, pair.cam_id2, pair.x1, pair.x2 = index, index, x1, x2
    arguments = matches, *make_rig(1), *make_rig(2)
    return lambda: poselib.estimate_generalized_relative_pose(*arguments, options)[0]


def compose_rig_problems(task, problems, camera_count):
    groups, rng = rigs.group_consecutive_problems(problems, camera_count), np.random.default_rng(0)
    if task == "absolute_pose":
        return [rigs.compose_absolute_problem(group) for group in groups]
    return [rigs.compose_relative_problem(group, rng) for group in groups]


def report_rigs(settings, task):
    rows, single_problems = [], get_problems(task, settings.data)
    for camera_count in (2, 4):
        problems = compose_rig_problems(task, single_problems, camera_count)
        problems = problems[:: 8 if settings.quick else 1]
        calls = {
            "fastransac": [
                prepare_fastransac_rig(task, problem, threads=settings.threads)
                for problem in problems
            ]
        }
        if poselib := import_peer("poselib"):
            calls["PoseLib"] = [prepare_poselib_rig(poselib, task, problem) for problem in problems]
        results = measure_calls(calls)
        for name, (fits, milliseconds) in results.items():
            solved = [(fit, problem) for fit, problem in zip(fits, problems, strict=True) if fit]
            errors = [compute_error(task, (fit.R, fit.t), problem) for fit, problem in solved]
            row = [
                camera_count,
                len(problems),
                name,
                compute_auc(task, errors) * len(solved) / len(problems),
            ]
            if task == "essential":
                errors = [
                    rigs.compute_metric_pose_error((fit.R, fit.t), problem)
                    for fit, problem in solved
                    if getattr(fit, "has_metric_scale", True)
                ]
                wrong_count = sum(error > np.degrees(0.3) for error in errors)
                row += [
                    compute_auc(task, errors) * len(errors) / len(problems),
                    len(errors),
                    wrong_count,
                ]
            rows.append([*row, milliseconds, milliseconds / results["fastransac"][1]])
    metric = ["metric AUC", "metric", "wrong metric"] if task == "essential" else []
    header = ["cameras", "problems", "estimator", "AUC", *metric, "ms", "time ratio"]
    print_table(f"rig, {'relative' if metric else 'absolute'} pose", header, rows)


def measure_gravity(settings, task, problems, levels):
    """For no gravity, then for each error in `levels`: its name, the pose errors and the time."""
    estimator, rng = getattr(fr, f"fit_{task}"), np.random.default_rng(0)

    def prepare(seed, problem, degrees):
        gravity = degrees and rigs.sample_gravity(rng, problem["R"], degrees)
        options = {"gravity": gravity, "seed": seed, "threads": settings.threads}
        return lambda: estimator(*get_arguments(task, problem), **options)

    calls = {
        degrees or "none": [
            prepare(seed, problem, degrees) for seed, problem in enumerate(problems)
        ]
        for degrees in (None, *levels)
    }
    for name, (fits, milliseconds) in measure_calls(calls).items():
        pairs = zip(fits, problems, strict=True)
        errors = [
            compute_error(task, extract_estimate(task, fit), problem) for fit, problem in pairs
        ]
        counts = sum(map(bool, fits)), sum(WRONG_DEGREES < error < np.inf for error in errors)
        yield [str(name), f"{compute_auc(task, errors):.3f}", *counts, milliseconds]


GRAVITY_HEADER = ["problems", "gravity error, degrees", "AUC", "returned", "wrong", "ms"]


def report_gravity_accuracy(settings):
    rows = []
    for task in POSE_TASKS:
        problems = get_problems(task, settings.data) * (1 if settings.quick else 3)
        results = measure_gravity(settings, task, problems, (0.5, 2, 10, 90))
        rows += [[task, len(problems), *row] for row in results]
    print_table("gravity, all problems", ["task", *GRAVITY_HEADER], rows)


def report_gravity_with_few_inliers(settings):
    rows, repeat_count = [], 1 if settings.quick else 3
    for task, max_ratio, ratio in zip(POSE_TASKS, (0.1, 0.25), (0.03, 0.15), strict=True):
        seeds = range(20 * repeat_count)
        sets = {
            f"synthetic, {ratio:.0%} inliers": [
                generate_camera_problem(task, 1000, ratio, 0.5, seed) for seed in seeds
            ]
        }
        if settings.data:
            real = [
                problem
                for problem in get_problems(task, settings.data)
                if problem["inlier_ratio"] < max_ratio
            ]
            sets[f"real, under {max_ratio:.0%} inliers"] = real * repeat_count
        for name, problems in sets.items():
            results = measure_gravity(settings, task, problems, (0.5,))
            rows += [[task, name, len(problems), *row] for row in results]
    print_table("gravity, few inliers", ["task", "set", *GRAVITY_HEADER], rows)


def run(settings):
    for name, task in zip(("rig/absolute", "rig/relative"), POSE_TASKS, strict=True):
        if settings.is_selected(name):
            report_rigs(settings, task)
    if settings.is_selected("gravity/accuracy"):
        report_gravity_accuracy(settings)
    if settings.is_selected("gravity/few_inliers"):
        report_gravity_with_few_inliers(settings)
