"""Fill a COLMAP database with features and verified matches, ready for its mapper.

A second run adds only what is missing, so it resumes an interrupted one.

examples:
  fastransac colmap database.db photos/
  fastransac colmap database.db frames/ --pairs sequential --single-camera
  fastransac colmap database.db photos/ --camera-model PINHOLE --camera-params 1380 1380 760 503
  fastransac colmap database.db photos/ --masks masks/
  fastransac colmap existing.db --pairs index
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from ...colmap.build import NEIGHBOURS, THRESHOLD, build_database
from ...colmap.cameras import CAMERA_MODEL
from ...colmap.pairing import STRATEGIES
from ..options import add_max_side_option
from ..result import CommandResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("database", type=Path, metavar="DATABASE", help="created if it does not exist")
    add("images", type=Path, nargs="?", metavar="DIRECTORY", help="images to add")
    add("--pairs", choices=STRATEGIES, default="exhaustive", help="(default: exhaustive)")
    add("--neighbours", type=int, default=NEIGHBOURS, help="pairs per image (default: %(default)s)")
    add("--max-features", type=int, help="per image (default: 8000; 12000 if large)")
    add_max_side_option(parser)
    add("--camera-model", default=CAMERA_MODEL, help="COLMAP's name (default: %(default)s)")
    add("--camera-params", type=float, nargs="+", metavar="VALUE", help="(default: from EXIF)")
    add("--single-camera", action="store_true", help="one camera for all images of a size")
    add("--masks", type=Path, metavar="DIRECTORY", help="NAME.png per image; black is excluded")
    add("--camera-mask", type=Path, metavar="FILE", help="one mask for all images")
    add("--threshold", type=float, default=THRESHOLD, help="in pixels (default: %(default)s)")


def run(arguments: argparse.Namespace) -> CommandResult:
    summary = build_database(
        arguments.database,
        arguments.images,
        pairs=arguments.pairs,
        neighbours=arguments.neighbours,
        max_features=arguments.max_features,
        max_side=arguments.max_side,
        camera_model=arguments.camera_model,
        camera_params=arguments.camera_params,
        single_camera=arguments.single_camera,
        masks=arguments.masks,
        camera_mask=arguments.camera_mask,
        threshold=arguments.threshold,
        seed=arguments.seed,
        threads=arguments.threads,
        progress=arguments.progress,
    )
    lines = [f"skipped {message}" for message in summary.skipped]
    lines.append(
        f"{arguments.database}: {summary.images} images, {summary.verified_pairs} of "
        f"{summary.pairs} pairs verified, {summary.inliers} inliers"
    )
    return CommandResult(bool(summary), "\n".join(lines), asdict(summary))
