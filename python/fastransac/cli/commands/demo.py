"""Estimate the relative pose of a real stereo pair, and compare it with the ground truth.

The pair is Middlebury's "Motorcycle" (Scharstein et al. 2014), which ships with scikit-image.

examples:
  fastransac demo
  fastransac demo --plot motorcycle.jpg
"""

import argparse
import time
from pathlib import Path

import numpy as np

from ..._extras import import_optional
from ..._image_pairs import match_images
from ..figures import check_figure_path, save_figure
from ..result import CommandResult

# The calibration from scikit-image's documentation. The principal points differ in x.
_K_LEFT = np.array([[994.978, 0, 311.193], [0, 994.978, 254.877], [0, 0, 1]])
_K_RIGHT = _K_LEFT + np.array([[0, 0, 31.086], [0, 0, 0], [0, 0, 0]])
_MAX_DISPARITY_ERROR = 2.0  # Pixels.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plot", type=Path, default=Path("demo.png"), metavar="FIGURE", help="(default: demo.png)"
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    from ... import plot

    check_figure_path(arguments.plot)
    left, right, disparity = import_optional("skimage.data").stereo_motorcycle()
    threads, start = arguments.threads, time.perf_counter()
    result = match_images(
        left, right, _K_LEFT, _K_RIGHT, "essential", seed=arguments.seed, threads=threads
    )
    fit, points = result.fit, (result.points1, result.points2)
    seconds = time.perf_counter() - start
    if fit.R is None or fit.t is None:
        return CommandResult(False, f"no model: {fit.reason}", {"status": fit.status})

    x1, x2 = result.points1[fit.inliers], result.points2[fit.inliers]
    column, row = x1.round().astype(int).T
    errors = np.hypot(x1[:, 0] - disparity[row, column] - x2[:, 0], x1[:, 1] - x2[:, 1])
    errors = errors[np.isfinite(errors)]
    # The pair is rectified: the true rotation is the identity, and the baseline is the x axis.
    cosines = (np.trace(fit.R) - 1) / 2, -fit.t[0]
    rotation_error, direction_error = np.degrees(np.arccos(np.clip(cosines, -1, 1)))
    correct_ratio = np.mean(errors <= _MAX_DISPARITY_ERROR)
    saved_message = save_figure(
        arguments.plot,
        lambda ax: plot.matches(left, right, *points, fit=fit, ax=ax),
        lambda ax: plot.epipolar_lines(left, right, *points, fit, ax=ax),
    )
    text = (
        f"{result.feature_counts[0]} and {result.feature_counts[1]} features, "
        f"{len(fit.inliers)} matches, "
        f"{len(x1)} inliers, in {1e3 * seconds:.0f} ms\n"
        f"pose error: rotation {rotation_error:.2f} degrees, "
        f"translation direction {direction_error:.2f} degrees\n"
        f"disparity error: {correct_ratio:.1%} of inliers within {_MAX_DISPARITY_ERROR:g} px, "
        f"median {np.median(errors):.2f} px\n{saved_message}"
    )
    data = {
        "status": fit.status,
        "matches": len(fit.inliers),
        "inlier_count": len(x1),
        "rotation_error_degrees": rotation_error,
        "direction_error_degrees": direction_error,
        "share_true_to_disparity": correct_ratio,
        "seconds": seconds,
        "picture": arguments.plot,
    }
    return CommandResult(True, text, data)
