"""The rig files of the `fit` command."""

import argparse
import json
from pathlib import Path

from .._estimators import Rig

_RIG_COUNTS = {"rig_absolute_pose": 1, "rig_relative_pose": 2}


def add_rig_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rig", type=Path, metavar="FILE", help="JSON with the keys cameras and cameras_from_rig"
    )
    parser.add_argument("--rig2", type=Path, metavar="FILE", help="the second rig, if they differ")


def read_rigs(arguments: argparse.Namespace) -> list[Rig]:
    """The rig arguments of the chosen model's estimator."""
    model, rig_count = arguments.model, _RIG_COUNTS.get(arguments.model, 0)
    for index, (option, path) in enumerate([("--rig", arguments.rig), ("--rig2", arguments.rig2)]):
        if path is not None and index >= rig_count:
            raise ValueError(f"{model} does not use {option}")
    if rig_count and arguments.rig is None:
        raise ValueError(f"{model} needs --rig FILE")
    paths = [arguments.rig, arguments.rig2 or arguments.rig][:rig_count]
    return [_read_rig(path) for path in paths]


def _read_rig(path: Path) -> Rig:
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.keys() != {"cameras", "cameras_from_rig"}:
            raise ValueError("a rig must be an object with the keys cameras and cameras_from_rig")
        return Rig(**fields)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
