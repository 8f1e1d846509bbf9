"""Find the geometry that relates two images.

examples:
  fastransac match left.jpg right.jpg --plot matches.png
  fastransac match poster.png photo.jpg --model homography --json
  fastransac match 1.jpg 2.jpg --model essential --camera 1380,760,503
"""

import argparse
from pathlib import Path

from ..._features.extraction import MAX_FEATURES, METHODS
from ..._image_pairs import match_images
from ..._image_pairs.estimator import MODELS
from .. import models
from ..figures import check_figure_path, save_figure
from ..options import add_max_side_option
from ..result import CommandResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image1", type=Path, metavar="IMAGE1")
    parser.add_argument("image2", type=Path, metavar="IMAGE2")
    parser.add_argument(
        "--model",
        choices=MODELS,
        default="two_view",
        help="(default: two_view, which selects among a general scene, a plane and a rotation)",
    )
    parser.add_argument(
        "--method",
        choices=("auto", *METHODS),
        default="auto",
        help="(default: auto, which adds detectors and verifies patches if SIFT is not conclusive)",
    )
    parser.add_argument(
        "--max-features", type=int, default=MAX_FEATURES, help=f"(default: {MAX_FEATURES})"
    )
    add_max_side_option(parser)
    models.add_options(parser)
    parser.add_argument("--plot", type=Path, metavar="FIGURE", help="draw the matches")


def run(arguments: argparse.Namespace) -> CommandResult:
    camera1, camera2 = models.get_cameras(arguments) or (None, None)
    images = arguments.image1, arguments.image2
    check_figure_path(arguments.plot, *images)
    result = match_images(
        *images,
        camera1,
        camera2,
        arguments.model,
        arguments.method,
        threshold="auto" if arguments.threshold is None else arguments.threshold,
        max_features=arguments.max_features,
        max_side=arguments.max_side,
        seed=arguments.seed,
        threads=arguments.threads,
    )
    points = result.points1, result.points2
    lines = ["{} and {} features, {} matches".format(*result.feature_counts, len(result.points1))]
    if arguments.plot:
        from ... import plot

        lines.append(
            save_figure(
                arguments.plot, lambda ax: plot.matches(*images, *points, fit=result.fit, ax=ax)
            )
        )
    data = {
        "features": list(result.feature_counts),
        "matches": len(result.points1),
        "points1": result.points1,
        "points2": result.points2,
    }
    return models.format_fit(arguments.model, result.fit, lines, data)
