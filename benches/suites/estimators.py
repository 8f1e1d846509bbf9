"""Homography, fundamental, essential and absolute pose, beside OpenCV, PoseLib, pycolmap and
SupeRANSAC. Parts: accuracy/TASK, unrelated, thresholds, noise, video, fisheye, curves."""

from collections import Counter, defaultdict
from functools import partial
from itertools import combinations

import numpy as np

import fastransac as fr

from ..geometry import peers
from ..geometry.accuracy import AUC_LIMITS, arccos_degrees, compute_auc_term, compute_error
from ..geometry.problems import generate_camera_problem, get_arguments, get_problems, load_problems
from ..harness import print_table, time_call

BEST_THRESHOLDS = {"homography": 6, "fundamental": 0.6, "essential": 0.6, "absolute_pose": 6}
TASKS = list(AUC_LIMITS)
PROBLEMS_PER_ROUND = 60


def measure_estimator(task, estimator, problems):
    """Each problem's AUC term, and the mean milliseconds per call."""
    calls = [estimator(problem) for problem in problems]
    calls[0][0]()
    runs = [time_call(call) for call, _ in calls]
    auc_terms = [
        compute_auc_term(task, parse_result(result)[0], problem)
        for problem, (_, parse_result), (result, _) in zip(problems, calls, runs, strict=True)
    ]
    return np.array(auc_terms), 1e3 * np.mean([seconds for _, seconds in runs])


def measure_fastransac(settings, task, use_scores, problems, **options):
    seeds = range(1 if settings.quick else 5)
    estimators = (
        peers.wrap_fastransac(task, use_scores, seed=seed, threads=settings.threads, **options)
        for seed in seeds
    )
    auc_terms, times = zip(
        *(measure_estimator(task, estimator, problems) for estimator in estimators), strict=True
    )
    return np.mean(auc_terms, axis=0), float(np.median(times))


def measure_in_rounds(settings, task, use_scores, peer_estimators, problems):
    """Interleaves the estimators on a few problems at a time, to equalize the system load."""
    rounds = []
    for start in range(0, len(problems), PROBLEMS_PER_ROUND):
        part = problems[start : start + PROBLEMS_PER_ROUND]
        round_results = {"fastransac": measure_fastransac(settings, task, use_scores, part)}
        rounds.append(
            round_results
            | {name: measure_estimator(task, peer, part) for name, peer in peer_estimators.items()}
        )
    results = {}
    for name in rounds[0]:
        auc_terms, times = zip(*(round_results[name] for round_results in rounds), strict=True)
        results[name] = np.concatenate(auc_terms), np.average(times, weights=[*map(len, auc_terms)])
    return results


def report_accuracy(settings, task, problems):
    scenes = np.array([problem["name"].split("/")[0] for problem in problems])
    scene_names, rows = list(dict.fromkeys(scenes)), []
    for use_scores in (False, True):
        peer_estimators = {"OpenCV USAC_MAGSAC": peers.wrap_magsac(task)} | peers.get_best_peers(
            task, use_scores
        )
        results = measure_in_rounds(
            settings, task, use_scores, peers.select_installed(peer_estimators), problems
        )
        for name, (auc_terms, time) in results.items():
            by_scene = [f"{auc_terms[scenes == scene].mean():.3f}" for scene in scene_names]
            ratio = time / results["fastransac"][1]
            rows.append(
                ["yes" if use_scores else "no", name, auc_terms.mean(), time, ratio, *by_scene]
            )
    print_table(task, ["scores", "estimator", "AUC", "ms", "time ratio", *scene_names], rows)


def report_unrelated(settings):
    if settings.data:
        pairs = load_problems(settings.data / "unrelated.npz")
    else:
        pairs = [
            generate_camera_problem("essential", 100 + 10 * seed, 0, seed=seed)
            for seed in range(96)
        ]
    rows = []
    for task, peer_settings in zip(TASKS, [(3, 1000), (1, 10_000), (1, 1000)], strict=False):
        estimators = {
            "fastransac": (peers.wrap_fastransac(task, False, threads=settings.threads), 1),
            "fastransac with scores": (
                peers.wrap_fastransac(task, True, threads=settings.threads),
                1,
            ),
            "OpenCV USAC_MAGSAC, 15 inliers": (
                peers.wrap_opencv(task, "USAC_MAGSAC", *peer_settings),
                15,
            ),
        }
        for name, (estimator, min_inliers) in estimators.items():
            if estimator is None:
                continue
            calls = [estimator(pair) for pair in pairs]
            runs = [(parse_result, *time_call(call)) for call, parse_result in calls]
            accepted = sum(
                parse_result(result)[1] >= min_inliers for parse_result, result, _ in runs
            )
            rows.append([task, name, accepted, 1e3 * np.mean([run[2] for run in runs])])
    print_table(f"{len(pairs)} unrelated pairs", ["task", "estimator", "accepted", "ms"], rows)


def report_thresholds(settings):
    rows, factors = [], (0.5, 1, 2, 4)
    for task, best_threshold in BEST_THRESHOLDS.items():
        problems = get_problems(task, settings.data)
        for use_scores in (False, True):
            aucs = [
                measure_fastransac(
                    settings, task, use_scores, problems, threshold=best_threshold * factor
                )[0].mean()
                for factor in factors
            ]
            rows.append([task, "yes" if use_scores else "no", best_threshold, *aucs])
    header = ["task", "scores", "px", *(f"× {factor}" for factor in factors)]
    print_table("AUC with a given threshold", header, rows)


def report_noise(settings):
    """fastransac gets no threshold; PoseLib gets three times the true noise."""
    rows, noise_levels = [], (0.1, 0.5, 2, 5)
    seeds = range(10 if settings.quick else 40)
    for task in TASKS:
        medians = defaultdict(list)
        for noise in noise_levels:
            problems = [generate_camera_problem(task, 500, 0.5, noise, seed) for seed in seeds]
            estimators = {
                "fastransac": peers.wrap_fastransac(task, False),
                "PoseLib": peers.wrap_poselib(task, False, 3 * noise, 1000),
            }
            for name, estimator in peers.select_installed(estimators).items():
                errors = [
                    compute_error(task, parse_result(call())[0], problem)
                    for problem in problems
                    for call, parse_result in [estimator(problem)]
                ]
                medians[name].append(np.median(errors))
        rows += [[task, name, *values] for name, values in medians.items()]
    header = ["task", "estimator", *(f"{noise} px" for noise in noise_levels)]
    print_table("Median error under Gaussian noise", header, rows)


def compute_direction_error(t, true_t):
    return arccos_degrees(t @ true_t / np.linalg.norm(t) / np.linalg.norm(true_t))


def classify_translations(translations, true_t):
    """Right: the first is within 20°. Wrong: all are over 60° off. A zero `t` is neither."""
    if not translations:
        return "refused"
    if not translations[0].any():
        return "zero t"
    errors = [compute_direction_error(t, true_t) for t in translations if t.any()]
    return "right" if errors[0] <= 20 else "wrong" if min(errors) > 60 else "other"


def report_video(settings):
    """Consecutive steps of a hand-held camera, with baselines of about 1 cm."""
    if settings.data is None:
        return
    problems = load_problems(settings.data / "video.npz")[:: 8 if settings.quick else 1]
    for problem in problems:
        K = problem["K"]
        size = 2 * K[:2, 2] + 1
        problem |= {"K1": K, "K2": K, "size1": size, "size2": size}

    def wrap(estimator):
        def prepare(problem):
            arguments = get_arguments("essential", problem)
            return partial(estimator, *arguments, threads=settings.threads), None

        return prepare

    estimators = {
        "fit_essential": wrap(fr.fit_essential),
        "fit_two_view": wrap(fr.fit_two_view),
        "PoseLib (0.6, 10,000)": peers.wrap_poselib("essential", False, 0.6, 10_000),
    }
    rows, outcomes = [], ("right", "wrong", "zero t", "refused", "other")
    for name, estimator in peers.select_installed(estimators).items():
        counts, total_seconds = Counter(), 0
        for problem in problems:
            call, parse_result = estimator(problem)
            result, seconds = time_call(call)
            poses = [parse_result(result)[0]] if parse_result else result.poses
            counts[classify_translations([t for _, t in poses], problem["t"])] += 1
            total_seconds += seconds
        rows.append([name, *(counts[key] for key in outcomes), 1e3 * total_seconds / len(problems)])
    print_table(
        f"Translations of {len(problems)} video steps", ["estimator", *outcomes, "ms"], rows
    )


def report_fisheye(settings):
    """Fisheye pairs with baselines from 1 to 13 cm, over several seeds."""
    if settings.data is None:
        return
    rows, seeds = [], range(3 if settings.quick else 10)
    for problem in load_problems(settings.data / "fisheye.npz"):
        cameras = [fr.Camera(problem[f"K{view}"], problem[f"D{view}"], "fisheye") for view in "12"]
        arguments, true_t = (problem["x1"], problem["x2"], *cameras), problem["t"]
        options = {"scores": problem["scores"], "threads": settings.threads}
        for estimator in (fr.fit_essential, fr.fit_two_view):
            fits = [fit for seed in seeds if (fit := estimator(*arguments, seed=seed, **options))]
            translations = [fit.t for fit in fits if fit.t.any()]
            errors = [compute_direction_error(t, true_t) for t in translations]
            spreads = [compute_direction_error(*pair) for pair in combinations(translations, 2)]
            counts = len(seeds) - len(fits), len(fits) - len(translations)
            angles = max(errors, default=""), max(spreads, default="")
            baseline = 100 * np.linalg.norm(true_t)
            rows.append([problem["name"], baseline, estimator.__name__, *counts, *angles])
    header = ["pair", "baseline, cm", "estimator", "refused", "zero t", "max error, °"]
    print_table(f"Fisheye pairs, {len(seeds)} seeds", [*header, "max between seeds, °"], rows)


def report_curves(settings):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 4, figsize=(13, 3.4), layout="constrained")
    for task, axis in zip(TASKS, axes, strict=True):
        problems, best_threshold = get_problems(task, settings.data), BEST_THRESHOLDS[task]
        magsac_threshold = peers.MAGSAC_THRESHOLDS[task]
        families = {
            "fastransac": [
                peers.wrap_fastransac(task, True, threads=1, max_iterations=max_iterations)
                for max_iterations in (16, 128, None)
            ],
            "OpenCV USAC_MAGSAC": [
                peers.wrap_opencv(task, "USAC_MAGSAC", magsac_threshold, max_iterations)
                for max_iterations in (100, 1000)
            ],
            "PoseLib": [
                peers.wrap_poselib(task, True, best_threshold, max_iterations)
                for max_iterations in (100, 1000, 10_000)
            ],
        }
        if task in TASKS[:2]:
            families["SupeRANSAC"] = [
                peers.wrap_superansac(task, True, best_threshold, max_iterations)
                for max_iterations in (100, 1000)
            ]
        for name, estimators in families.items():
            if None in estimators:
                continue
            auc_terms, times = zip(
                *(measure_estimator(task, estimator, problems) for estimator in estimators),
                strict=True,
            )
            axis.plot(times, np.mean(auc_terms, axis=1), "o-", label=name)
        axis.set(title=task.replace("_", " "), xscale="log", xlabel="ms per call")
        axis.tick_params(axis="x", which="minor", labelbottom=False)
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("accuracy (AUC)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    settings.output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(settings.output_directory / "estimators.png", dpi=110)
    print(f"\nSaved {settings.output_directory / 'estimators.png'}")


def run(settings):
    for task in TASKS:
        if settings.is_selected(f"accuracy/{task}"):
            problems = get_problems(task, settings.data)
            report_accuracy(settings, task, problems[:: 8 if settings.quick else 1])
    for part in (
        report_unrelated,
        report_thresholds,
        report_noise,
        report_video,
        report_fisheye,
        report_curves,
    ):
        if settings.is_selected(part.__name__.removeprefix("report_")):
            part(settings)
