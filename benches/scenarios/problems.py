"""Assembles the problem of a cell and a seed: inliers, outliers, noise and scores."""

import math
import zlib
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

import fastransac as fr

from .cells import WINDOW_RADIUS, Cell, parse_cell
from .curved_scenes import CurvedScene
from .noise import NOISE_MODELS
from .rig_scenes import SCENE_CLASSES
from .scenes import Scene, sample_scene
from .self_calibration import sample_two_view_scene

CLUSTER_COUNT = 8
LATTICE_STEP = 14
SENTINELS = (-1, -9999, 1e6)
# The fraction of Gaussian inliers beyond the true threshold: 3 sigma for one component.
THRESHOLD_TAIL_PROBABILITY = 0.0027


@dataclass(frozen=True)
class Problem:
    cell: Cell
    scene: Scene  # The ground-truth model.
    arguments: tuple  # Positional arguments of the estimator.
    options: dict  # Keyword arguments: the scores, and the camera of an absolute pose.
    inliers: np.ndarray  # (N,) bool.
    noise_free_inliers: list[np.ndarray]  # One array per point set.
    noise_std_dev: float  # Of one component of an inlier's residual.
    true_threshold: float

    def estimate(self, **options):
        """Runs the cell's estimator, on one thread unless `options` says otherwise."""
        estimator = getattr(fr, f"fit_{self.cell.spec.model}")
        return estimator(*self.arguments, **({"threads": 1} | self.options | options))


def _sample_scene(rng, spec, geometry):
    if spec.family == "self_calibration":
        return sample_two_view_scene(rng, spec, geometry)
    if spec.scene:
        return SCENE_CLASSES[spec.scene](rng, spec, geometry)
    is_curved = spec.model in ("ellipse", "cylinder")
    return (CurvedScene if is_curved else sample_scene)(rng, spec, geometry)


def _round_to_grid(scene, point_sets, step):
    for index in scene.rounded_sets:
        point_sets[index] = step * np.round(point_sets[index] / step)


def _add_noise(rng, scene, noise, point_sets):
    noisy_sets = list(point_sets)
    for index in scene.noisy_sets:
        noisy_sets[index] = noise.perturb(rng, point_sets[index])
    return noisy_sets


def _sample_nearby_outliers(rng, scene, count, is_one_sided):
    """Targets in a window that contains the true target, or on one side of it."""
    point_sets = scene.sample_inliers(rng, count)
    targets = point_sets[-1]
    offsets = rng.uniform(-WINDOW_RADIUS, WINDOW_RADIUS, targets.shape)
    axis = scene.get_offset_axis(rng, targets)
    if is_one_sided:
        distances = rng.exponential(WINDOW_RADIUS, (count, 1))
        offsets += (distances - (offsets * axis).sum(1, keepdims=True)) * axis
    else:
        # A tracker's window is centered on its prediction, which is not the true position.
        offsets += rng.uniform(0, WINDOW_RADIUS / 2) * axis
    targets += offsets
    return point_sets


def _sample_outliers(rng, scene, kind, count):
    if kind in ("windowed", "one_sided"):
        return _sample_nearby_outliers(rng, scene, count, kind == "one_sided")
    point_sets = scene.sample_background(rng, count)
    if kind in ("one_cluster", "clustered"):
        cluster_count, member_count = (
            (CLUSTER_COUNT, count) if kind == "clustered" else (1, count // 3)
        )
        labels = rng.integers(0, cluster_count, member_count)
        for index, centers in enumerate(scene.sample_background(rng, cluster_count)):
            members = rng.normal(centers[labels], scene.cluster_std_devs[index])
            point_sets[index][:member_count] = members
    elif kind == "lattice":
        _round_to_grid(scene, point_sets, LATTICE_STEP)
    elif kind == "sentinel":
        point_sets[-1][: count // 3] = rng.choice(SENTINELS)
    return point_sets


def _sample_scores(rng, cell, second_count):
    """Unit Gaussians, 2 higher for the favored points. They are in the unshuffled order."""
    scores, start = rng.standard_normal(cell.size), cell.inlier_count
    if cell.scores == "honest":
        scores[:start] += 2
    else:  # Favors the second structure if there is one, and otherwise all outliers.
        scores[start : start + second_count if second_count else None] += 2
    return scores


def _compute_true_threshold(cell, noise_std_dev):
    if cell.spec.model == "two_view" and cell.geometry in ("planar", "rotation"):
        # The residual is a homography's transfer error, which has the noise of both images.
        return noise_std_dev * math.sqrt(2 * chdtri(2, THRESHOLD_TAIL_PROBABILITY))
    return noise_std_dev * math.sqrt(chdtri(cell.spec.codimension, THRESHOLD_TAIL_PROBABILITY))


def generate_problem(cell, seed):
    """The problem of `cell`, a `Cell` or its name, for a non-negative integer `seed`."""
    cell = parse_cell(cell) if isinstance(cell, str) else cell
    rng = np.random.default_rng([zlib.crc32(cell.name.encode()), seed])
    scene, noise = _sample_scene(rng, cell.spec, cell.geometry), NOISE_MODELS[cell.noise]
    noise_free_inliers = scene.sample_inliers(rng, cell.inlier_count)
    groups = [_add_noise(rng, scene, noise, noise_free_inliers)]
    outlier_count, second_count = cell.size - cell.inlier_count, 0
    if cell.outliers == "second_structure":
        second_count = min(cell.inlier_count // 2, outlier_count)
        # Two planes or two rotations could share one epipolar geometry.
        geometry = "general" if cell.spec.family == "relative_pose" else cell.geometry
        second_inliers = _sample_scene(rng, cell.spec, geometry).sample_inliers(rng, second_count)
        groups.append(_add_noise(rng, scene, noise, second_inliers))
    groups.append(_sample_outliers(rng, scene, cell.outliers, outlier_count - second_count))

    order = rng.permutation(cell.size)
    point_sets = [np.concatenate(parts)[order] for parts in zip(*groups, strict=True)]
    if noise.grid_step:
        _round_to_grid(scene, point_sets, noise.grid_step)
    arguments, options = scene.get_arguments(point_sets)
    if cell.scores != "none":
        options["scores"] = _sample_scores(rng, cell, second_count)[order]
    noise_std_dev = noise.compute_total_std_dev(scene.rounded_set_count)
    return Problem(
        cell=cell,
        scene=scene,
        arguments=arguments,
        options=options,
        inliers=order < cell.inlier_count,
        noise_free_inliers=noise_free_inliers,
        noise_std_dev=noise_std_dev,
        true_threshold=_compute_true_threshold(cell, noise_std_dev),
    )
