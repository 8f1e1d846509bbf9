"""Fit a model to the points in a file.

formats: delimited text, .npy, .npz, .ply, .pcd, .las, .laz, KITTI .bin

columns, found by these names in a header, or else taken in this order:
  line                        x y, or x y z
  circle, ellipse             x y
  plane, sphere, cylinder     x y z
  rigid, similarity, affine   x1 y1 x2 y2, or x1 y1 z1 x2 y2 z2
  homography, fundamental,
  essential, two_view,
  rotation                    x1 y1 x2 y2
  absolute_pose               u v x y z (pixels, then the point in the world)
  rig_absolute_pose           u v x y z camera
  rig_relative_pose           x1 y1 x2 y2 camera1 camera2
  point                       u v r11 r12 r13 t1 r21 r22 r23 t2 r31 r32 r33 t3
With --camera rays, x1 y1 z1 replace x1 y1, x2 y2 z2 replace x2 y2, and u v w replace u v.

examples:
  fastransac fit plane scan.ply --threshold 0.01
  fastransac fit line survey.csv --columns east,north --plot line.png
  fastransac fit essential matches.csv --camera 800,320,240 --scores quality --json
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from ..._point_files.reading import read_table
from ..._point_files.table import Table
from .. import models
from ..figures import check_figure_path, save_figure
from ..result import CommandResult
from ..rigs import add_rig_options, read_rigs

# Column layouts, widest first. A `|` separates the estimator's arguments.
_POINTS_2D, _POINTS_3D, _MATCHES_2D = "x y", "x y z", "x1 y1 | x2 y2"
_LAYOUTS = {
    "line": [_POINTS_3D, _POINTS_2D],
    **{model: [_POINTS_2D] for model in ("circle", "ellipse")},
    **{model: [_POINTS_3D] for model in ("plane", "sphere", "cylinder")},
    **{m: ["x1 y1 z1 | x2 y2 z2", _MATCHES_2D] for m in ("rigid", "similarity", "affine")},
    **{model: [_MATCHES_2D] for model in ("homography", "fundamental", "essential", "two_view")},
    "rotation": [_MATCHES_2D],
    "absolute_pose": ["u v | x y z"],
    "rig_absolute_pose": ["u v | x y z | camera"],
    "rig_relative_pose": ["x1 y1 | x2 y2 | camera1 | camera2"],
    "point": ["u v | r11 r12 r13 t1 r21 r22 r23 t2 r31 r32 r33 t3"],
}
# The function of `fastransac.plot` for each model and layout.
_PLOTS = {
    ("line", _POINTS_2D): "line",
    ("circle", _POINTS_2D): "ellipse",
    ("ellipse", _POINTS_2D): "ellipse",
    ("cylinder", _POINTS_3D): "cylinder",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=_LAYOUTS, metavar="MODEL", help=", ".join(_LAYOUTS))
    parser.add_argument("file", type=Path, metavar="FILE", help="one point or match per row")
    parser.add_argument("--columns", metavar="A,B,...", help="names, or numbers counted from 1")
    parser.add_argument("--scores", metavar="COLUMN", help="each row's quality; higher is better")
    models.add_options(parser)
    add_rig_options(parser)
    parser.add_argument(
        "--image-size",
        type=int,
        nargs=2,
        metavar=("WIDTH", "HEIGHT"),
        help="estimate the focal length of each view that has no --camera or --camera2",
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FIGURE", help="draw a 2-D shape or a cylinder"
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    cameras = [*models.get_cameras(arguments), *read_rigs(arguments)]
    options: dict[str, Any] = {}
    if arguments.model == "absolute_pose" and arguments.camera is None and not arguments.image_size:
        raise ValueError("absolute_pose needs --camera or --image-size")
    if arguments.image_size:
        options["image_size"] = tuple(arguments.image_size)
    check_figure_path(arguments.plot, arguments.file)
    table = read_table(arguments.file)
    score_column = None if arguments.scores is None else table.find_column(arguments.scores)
    layout, columns = _choose_columns(table, arguments, score_column)
    if arguments.plot and (arguments.model, layout) not in _PLOTS:
        raise ValueError("--plot draws only a 2-D line, a circle, an ellipse or a cylinder")
    values = table.parse_columns(columns if score_column is None else [*columns, score_column])
    if score_column is not None:
        values, options["scores"] = values[:, :-1], np.nan_to_num(values[:, -1], nan=-1e300)
    widths = [len(names.split()) for names in layout.split("|")]
    parts = np.hsplit(values, np.cumsum(widths)[:-1])
    point_sets = [part[:, 0] if part.shape[1] == 1 else part for part in parts]
    if arguments.model == "point":
        point_sets[1] = point_sets[1].reshape(-1, 3, 4)
    fit = models.fit_model(arguments, *point_sets, *cameras, **options)

    incomplete_count = int(np.count_nonzero(~np.isfinite(values).all(axis=1)))
    summary = f"{len(values)} rows of {' '.join(_get_column_names(layout))}"
    used_names = [table.names[column] for column in columns] if table.names else None
    if used_names and used_names != _get_column_names(layout):
        summary += f" (columns {', '.join(used_names)})"
    lines = [summary + (f", of which {incomplete_count} lack a value" if incomplete_count else "")]
    if arguments.plot:
        from ... import plot

        draw = getattr(plot, _PLOTS[arguments.model, layout])
        lines.append(save_figure(arguments.plot, lambda ax: draw(values, fit, ax=ax)))
    return models.format_fit(arguments.model, fit, lines, {"rows": len(values)})


def _get_column_names(layout: str) -> list[str]:
    return layout.replace("|", "").split()


def _choose_columns(
    table: Table, arguments: argparse.Namespace, score_column: int | None
) -> tuple[str, list[int]]:
    layouts = _LAYOUTS[arguments.model]
    if isinstance(arguments.camera, str):  # Rays have a third coordinate.
        layouts = [layouts[0].replace("y1", "y1 z1").replace("y2", "y2 z2").replace("v", "v w")]
    if arguments.columns is not None:
        columns = [table.find_column(name) for name in arguments.columns.split(",")]
    else:
        columns = table.choose_columns([*map(_get_column_names, layouts)], score_column)
    for layout in layouts:
        if len(_get_column_names(layout)) == len(columns):
            return layout, columns
    expected = " or ".join(" ".join(_get_column_names(layout)) for layout in layouts)
    raise ValueError(
        f"{table.path}: {arguments.model} needs the columns {expected}, but got {len(columns)}; "
        "choose them with --columns"
    )
