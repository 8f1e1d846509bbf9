"""Chooses a point file's reader by its suffix."""

from pathlib import Path

from .._extras import MissingDecoderError
from .arrays import read_lidar_scan, read_npy, read_npz
from .clouds import read_las, read_pcd, read_ply
from .table import Table
from .text import read_text

_READERS = {
    ".bin": read_lidar_scan,
    ".las": read_las,
    ".laz": read_las,
    ".npy": read_npy,
    ".npz": read_npz,
    ".pcd": read_pcd,
    ".ply": read_ply,
}
# As text, the counts, faces or transforms in most of these would pass for points.
_UNSUPPORTED_SUFFIXES = (".e57", ".glb", ".gltf", ".obj", ".off", ".ptx", ".stl", ".vtk")


def read_table(path: Path) -> Table:
    """Raises a one-line `ValueError` that starts with `path` if the content is invalid."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise ValueError(f"{path}: {suffix} files are not supported; export the points as PLY")
    if suffix not in _READERS:
        return read_text(path)
    path.open("rb").close()  # A missing or unreadable file raises its own OSError.
    try:
        return _READERS[suffix](path)
    except MissingDecoderError:
        raise
    # The libraries' errors for corrupt input have no common base class.
    except Exception as error:
        if str(error).startswith(f"{path}: "):
            raise
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ValueError(f"{path}: not a valid {suffix} file: {cause}") from error
