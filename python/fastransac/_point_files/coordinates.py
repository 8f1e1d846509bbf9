"""The coordinates of a point cloud in a file."""

import os
from collections.abc import Iterable
from pathlib import Path

from .._arguments import Floats
from .reading import read_table


def read_point_cloud(
    path: str | os.PathLike[str], *, columns: Iterable[str | int] | None = None
) -> Floats:
    """The `(N, 3)` float64 coordinates in a file, in its order and unit; NaN where it has none.

    Args:
        path: A `.ply`, `.pcd`, `.las` or `.laz` file, which need the extra `pointclouds`; a KITTI
            `.bin`; a `.npy` or `.npz`; or delimited text.
        columns: The names of the three columns, or their numbers counted from 1. By default those
            called x, y and z, or else the first three.

    >>> from pathlib import Path
    >>> _ = Path("scan.xyz").write_text("0.5 1 2 255 0 0\\n1.5 3 4 0 255 0\\n")
    >>> read_point_cloud("scan.xyz").tolist()
    [[0.5, 1.0, 2.0], [1.5, 3.0, 4.0]]
    """
    if isinstance(columns, str) or not isinstance(columns, Iterable | None):
        raise TypeError(f"columns must be three names or numbers, not {type(columns).__name__}")
    names = None if columns is None else [str(column) for column in columns]
    if names is not None and len(names) != 3:
        raise ValueError(f"columns must be three names or numbers, not {len(names)}")
    table = read_table(Path(path))
    if names is not None:
        return table.parse_columns([table.find_column(name) for name in names])
    indices = table.choose_columns([["x", "y", "z"]])
    if len(indices) != 3:
        raise ValueError(
            f"{path}: cannot identify x, y and z among {len(indices)} columns; "
            "choose them with columns="
        )
    return table.parse_columns(indices)
