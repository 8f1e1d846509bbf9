"""Counts the RANSAC iterations for two views, as more is known about the correspondences."""

import numpy as np

import fastransac as fr

POINT_COUNT, SHARED_COUNT, SEEDS = 400, 240, range(5)
camera = fr.Camera([[800, 0, 512], [0, 800, 384], [0, 0, 1]])
rng = np.random.default_rng(0)

# Point `i` of one view is point `i` of the other only for the first SHARED_COUNT.
scene = rng.uniform([-3, -2, 5], [3, 2, 10], (2, POINT_COUNT, 3))
scene[1, :SHARED_COUNT] = scene[0, :SHARED_COUNT]
x1 = rng.normal(camera.project(scene[0]), 0.3)
x2 = rng.normal(camera.project(scene[1] + [-0.8, 0.1, 0.3]), 0.3)

# Descriptor similarities: true pairs score higher, but only on average.
similarities = rng.normal(size=(POINT_COUNT, POINT_COUNT))
similarities[range(SHARED_COUNT), range(SHARED_COUNT)] += 3
matches = fr.match_scores(similarities, keep="row", high=3.3)
is_true = (matches.pairs[:, 0] == matches.pairs[:, 1]) & (matches.pairs[:, 0] < SHARED_COUNT)


def print_row(step, inlier_ratio, sample_size, iterations):
    uniform_iterations = fr.iterations_needed(inlier_ratio, sample_size)
    print(f"{step:<24}{inlier_ratio:>8.2%}{uniform_iterations:>12.4g}{iterations:>10}")


def measure_step(step, sampled, sample_size, estimator, *cameras, **options):
    fits = [estimator(x1, x2, *cameras, seed=seed, **options) for seed in SEEDS]
    assert all(fit.inliers[is_true].mean() > 0.9 for fit in fits)
    print_row(
        step, is_true[sampled].mean(), sample_size, int(np.median([fit.iterations for fit in fits]))
    )


print(f"{'':<24}{'true':>8}{'uniform':>12}{'drawn':>10}")
all_pairs_fit = fr.fit_fundamental(x1, x2, matches="all")
print_row("all pairs", SHARED_COUNT / POINT_COUNT**2, 7, "refused")

# The classic method has no guidance of its own, so each row isolates one option.
classic_options = {"matches": matches.pairs, "method": "classic", "threshold": 1.2}
all_matches, confident = slice(None), matches.confident
measure_step(
    "matching matrix", all_matches, 7, fr.fit_fundamental, **classic_options, max_iterations=10**6
)
classic_options["sample_from"] = confident
measure_step("D0 and D1", confident, 7, fr.fit_fundamental, **classic_options)
classic_options["scores"] = matches.scores
measure_step("PROSAC", confident, 7, fr.fit_fundamental, **classic_options)
measure_step("E in place of F", confident, 5, fr.fit_essential, camera, camera, **classic_options)
print(all_pairs_fit.reason)
