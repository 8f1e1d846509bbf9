"""Reads PLY, PCD and LAS files, each with its library."""

import io
import re
import warnings
from pathlib import Path

from .._extras import import_decoder
from .arrays import convert_array
from .table import Table


def read_ply(path: Path) -> Table:
    plyfile = import_decoder("plyfile", str(path), "PLY")
    data = plyfile.PlyData.read(str(path))
    if "vertex" not in data:
        raise ValueError(f"{path}: has no element 'vertex'")
    # The copy releases the memory map.
    return convert_array(path, data["vertex"].data.copy())


def read_pcd(path: Path) -> Table:
    pypcd4, data = import_decoder("pypcd4", str(path), "PCD"), path.read_bytes()
    encoding = re.search(rb"^DATA\s+(\w+)", data, re.MULTILINE)
    if encoding is None:
        raise ValueError(f"{path}: has no PCD header that ends with a line DATA")
    if encoding[1] == b"ascii":
        # PCL allows any whitespace between and after values; pypcd4 only single spaces.
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    cloud = pypcd4.PointCloud.from_fileobj(io.BytesIO(data))
    _check_point_count(path, cloud.pc_data.size, cloud.metadata.points)
    return convert_array(path, cloud.pc_data)


def read_las(path: Path) -> Table:
    """Coordinates have the header's scale and offset applied."""
    # Python 3.14 deprecates a ctypes layout that laspy 2.7 declares on import.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        laspy = import_decoder("laspy", str(path), "LAS")
    with laspy.open(path) as reader:
        header = reader.header
        if header.are_points_compressed and not laspy.LazBackend.detect_available():
            import_decoder("lazrs", str(path), "LAZ")
        declared_count, cloud = header.point_count, reader.read()
    _check_point_count(path, len(cloud.points), declared_count)
    # X, Y and Z are the stored integers.
    names = [
        dimension.name.lower() if dimension.name in ("X", "Y", "Z") else dimension.name
        for dimension in cloud.point_format.dimensions
        if dimension.num_elements == 1
    ]
    return Table.from_columns(path, [cloud[name] for name in names], names)


def _check_point_count(path: Path, count: int, declared_count: int) -> None:
    if count != declared_count:
        raise ValueError(f"{path}: has {count} points, but its header declares {declared_count}")
