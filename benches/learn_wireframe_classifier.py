"""Fits the classifier that verifies the poses of `wireframe.locate`.

    python -m benches.learn_wireframe_classifier

The pose candidates of rendered scenes are labeled by the ground truth. The locator takes the best
candidate if its log-odds are positive, so the model is a conditional logistic regression (McFadden
1974): a softmax over a group of competing candidates and a rejection with log-odds 0. The whole
locator is then evaluated on other scenes. Copy the printed weights and bias to
`Classifier::TRAINED` in src/recognition/wireframe/classifier.rs.
"""

from itertools import chain
from types import SimpleNamespace

import numpy as np
import skimage.data
from scipy.optimize import minimize

import fastransac as fr
from fastransac._core import recognition as core
from fastransac.wireframe._scene import prepare_scene

from . import polyhedra
from .harness import print_table

# Disjoint from each other, and from the seeds of the benchmark and the tests.
TRAINING_SEEDS, VALIDATION_SEEDS = range(10_000, 10_200), range(20_000, 20_040)
MIN_COVERAGE = 0.35  # The default of `locate`.
# Candidates with an error between these angles, in degrees, are neither positives nor negatives.
MAX_POSITIVE_ERROR, MIN_NEGATIVE_ERROR = 2.0, 5.0
# A candidate competes with an object if their centers project within this many object radii.
COMPETITION_RADIUS = 1.5
# Added to the fitted bias, this sets the operating point: the locator accepts a pose at a
# probability of 27%. On the training scenes, recall saturates there and false positives rise fast.
BIAS_OFFSET = 1.0
BACKGROUNDS = ("brick", "camera", "coins", "grass", "page", "text")
MESHES = polyhedra.MODELS | {
    "bar": polyhedra.make_prism([(0, 0), (2.0, 0), (2.0, 0.6), (0, 0.6)], 0.5),
    "ramp": polyhedra.make_prism([(0, 0), (1.8, 0), (1.0, 0.9), (0, 0.9)], 0.9),
    "house": polyhedra.make_prism([(0, 0), (1.2, 0), (1.2, 0.8), (0.6, 1.3), (0, 0.8)], 1.3),
    "roof": polyhedra.make_prism([(0, 0), (1.3, 0), (0.65, 0.8)], 1.7),
    "spire": polyhedra.make_pyramid(1.3, 0.9, 1.8),
}
MODELS = {name: fr.wireframe.Model(*mesh) for name, mesh in MESHES.items()}
SYMMETRIES = {name: polyhedra.find_symmetries(vertices) for name, (vertices, _) in MESHES.items()}


def sample_scene(seed):
    """Three model names, a scene with all or none of them, and its ground truth."""
    rng = np.random.default_rng([seed, 1])
    names = rng.choice(list(MESHES), 3, replace=False).tolist()
    style = rng.choice(["shaded", "photograph", "drawing"], p=[0.7, 0.2, 0.1])
    background = getattr(skimage.data, rng.choice(BACKGROUNDS))() if style == "photograph" else None
    image, ground_truth = polyhedra.render_scene(
        names if rng.random() < 0.9 else [],
        seed,
        occlusion=rng.uniform(0.15, 0.4),
        noise=rng.uniform(0.01, 0.03),
        line_count=rng.integers(10, 40),
        square_occluders=rng.random() < 0.5,
        models=MESHES,
        background=background,
        line_drawing=style == "drawing",
    )
    return names, prepare_scene(image, fr.Camera(polyhedra.K), 1).core_scene, ground_truth


def collect_groups(names, scene, ground_truth):
    """A scene's groups of competing candidates, each as a list of `(features, is_correct)`.

    Each object that has a correct candidate gives a group. So does each candidate that remains once
    those objects are accepted, since it must be rejected.
    """
    true_poses, core_models = {name: pose for name, *pose in ground_truth}, get_core_models(names)

    def measure_error(candidate):
        name = names[candidate[0]]
        if name not in true_poses:
            return np.inf
        pose = MODELS[name]._denormalize_pose(*candidate[1:3])
        return polyhedra.measure_pose_error(*pose, *true_poses[name], SYMMETRIES[name])

    candidates = remove_duplicates(core.generate_pose_candidates(scene, core_models, 1))
    labeled = [(measure_error(candidate), candidate) for candidate in candidates]
    negatives = [candidate for error, candidate in labeled if error > MIN_NEGATIVE_ERROR]
    groups, accepted = [], []
    for index in range(len(names)):
        positives = sorted(
            (error, candidate)
            for error, candidate in labeled
            if candidate[0] == index and error < MAX_POSITIVE_ERROR
        )
        if positives:
            accepted.append(positives[0][1])
            competitors = [each for each in negatives if is_competitor(each[2], accepted[-1][2])]
            groups.append(
                [(each[4], True) for _, each in positives]
                + [(each[4], False) for each in competitors]
            )
    remaining = core.reverify_pose_candidates(scene, core_models, negatives, accepted, 1)
    return groups + [[(each[4], False)] for each in remove_duplicates(remaining)]


def remove_duplicates(candidates):
    """Keeps one of the candidates that converged to a pose, if it has enough coverage."""
    eligible = (each for each in candidates if each[3] >= MIN_COVERAGE)
    return list({(each[0], *np.round(each[4], 1)): each for each in eligible}.values())


def is_competitor(translation, object_translation):
    """Translations are those of models with unit radius."""
    x, y, z = translation
    object_x, object_y, depth = object_translation
    return np.hypot(x * depth / z - object_x, y * depth / z - object_y) < COMPETITION_RADIUS


def fit_classifier(groups):
    """The maximum-likelihood weights, and the bias plus `BIAS_OFFSET`, rounded to two decimals."""
    features, is_correct = map(np.array, zip(*chain(*groups), strict=True))
    group_indices = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    must_reject = np.bincount(group_indices, is_correct) == 0
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    design = np.column_stack([(features - mean) / deviation, np.ones(len(features))])

    def compute_loss_and_gradient(parameters):
        odds = np.exp(design @ parameters)
        total = 1 + np.bincount(group_indices, odds)
        correct = must_reject + np.bincount(group_indices, odds * is_correct)
        derivatives = odds / total[group_indices] - odds * is_correct / correct[group_indices]
        return np.log(total / correct).sum(), derivatives @ design

    initial = np.zeros(design.shape[1])
    parameters = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B").x
    weights = parameters[:-1] / deviation
    return weights.round(2).tolist(), round(float(parameters[-1] - weights @ mean + BIAS_OFFSET), 2)


def count_detections(names, scene, ground_truth, classifier):
    """The numbers of objects, true positives and false positives of the whole locator."""
    results = core.locate_polyhedra(scene, get_core_models(names), MIN_COVERAGE, 1, classifier)
    detections = []
    for index, rotation, translation, *_ in results:
        R, t = MODELS[names[index]]._denormalize_pose(rotation, translation)
        detections.append(SimpleNamespace(name=names[index], R=R, t=t))
    errors = polyhedra.compute_pose_errors(detections, ground_truth, MESHES)
    true_positives = sum(error < MAX_POSITIVE_ERROR for error in errors)
    return len(ground_truth), true_positives, len(detections) - true_positives


def get_core_models(names):
    return [MODELS[name]._core_model for name in names]


def main():
    groups = [group for seed in TRAINING_SEEDS for group in collect_groups(*sample_scene(seed))]
    weights, bias = fit_classifier(groups)
    print(f"weights: {weights},\nbias: {bias},")
    scenes = [sample_scene(seed) for seed in VALIDATION_SEEDS]
    rows = [
        (name, *np.sum([count_detections(*scene, classifier) for scene in scenes], axis=0))
        for name, classifier in (("fitted", (weights, bias)), ("compiled", None))
    ]
    header = ("weights", "objects", "true positives", "false positives")
    print_table(f"{len(scenes)} validation scenes", header, rows)


if __name__ == "__main__":
    main()
