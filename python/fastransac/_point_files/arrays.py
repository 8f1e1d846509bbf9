"""Reads tables from NumPy files and from raw LiDAR scans."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Table

_POINT_ARRAY_NAMES = ("points", "xyz")


def read_npy(path: Path) -> Table:
    # Memory mapping rejects a header whose shape exceeds the file size.
    return convert_array(path, np.array(np.lib.format.open_memmap(path, mode="r")))


def read_npz(path: Path) -> Table:
    """The only array, the one called "points" or "xyz", or else one column per array."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        names = archive.files
        candidates = names if len(names) == 1 else [n for n in names if n in _POINT_ARRAY_NAMES]
        if len(candidates) == 1:
            return convert_array(path, archive[candidates[0]])
        arrays = [archive[name] for name in names]
    if len({array.shape for array in arrays}) != 1 or not all(map(_is_numeric_column, arrays)):
        raise ValueError(
            f"{path}: has the arrays {names}, but needs one array, one called 'points', or "
            "one per column"
        )
    return Table.from_columns(path, arrays, names)


def read_lidar_scan(path: Path) -> Table:
    """Little-endian float32 records: KITTI's, or those of a nuScenes `.pcd.bin`."""
    names = ["x", "y", "z", "intensity"] + ["ring"] * path.name.lower().endswith(".pcd.bin")
    data = path.read_bytes()
    if len(data) % (4 * len(names)) == 0:
        records = np.frombuffer(data, "<f4").reshape(-1, len(names))
        # There is no header. Records of another size put coordinates into the fourth column.
        if not (records[:, 3] < 0).any():
            return Table.from_columns(path, list(records.T), names)
    raise ValueError(
        f"{path}: not a scan of float32 records {' '.join(names)} with non-negative intensity; "
        "save it as .npy"
    )


def convert_array(path: Path, array: NDArray[Any]) -> Table:
    """A structured array, rows `(N, C)`, pairs `(N, 2, C)` or an organized cloud `(H, W, C)`."""
    if array.dtype.names:
        records = array.reshape(-1)
        names = [name for name in array.dtype.names if _is_numeric_column(records[name])]
        return Table.from_columns(path, [records[name] for name in names], names)
    if array.ndim not in (2, 3) or array.dtype.kind not in "iuf" or 0 in array.shape[1:]:
        raise ValueError(
            f"{path}: needs a row of numbers per point, not {array.dtype} {array.shape}"
        )
    match array.shape[1:]:
        case 2, (2 | 3) as dimension:
            names = [f"{axis}{view}" for view in (1, 2) for axis in "xyz"[:dimension]]
            return Table.from_columns(path, list(array.reshape(-1, 2 * dimension).T), names)
        case _, 1:
            array = array[:, :, 0]
    return Table.from_columns(path, list(array.reshape(-1, array.shape[-1]).T))


def _is_numeric_column(array: NDArray[Any]) -> bool:
    return array.ndim == 1 and array.dtype.kind in "iuf"
