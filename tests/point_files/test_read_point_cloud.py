import json
import struct
import sys
from functools import partial

import laspy
import numpy as np
import pypcd4
import pytest
from hypothesis import given, settings

import fastransac as fr
from fastransac.cli import main

from ..robustness.mutations import corrupt_bytes

# On the plane z = x / 2 + 3. Multiples of 1/8 are exact in every format.
XY = np.random.default_rng(0).integers(-400, 400, (60, 2)) / 4
POINTS = np.column_stack([XY, XY[:, 0] / 2 + 3])
INTENSITY = np.arange(60) % 7
COLORS = np.random.default_rng(1).integers(256, size=(60, 3))
PCD_HEADER = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS intensity x y z\nSIZE 4 4 4 4\nTYPE F F F F\n"
    "COUNT 1 1 1 1\nWIDTH 10\nHEIGHT 6\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 60\nDATA {}\n"
)
PLY_HEADER = (
    "ply\nformat {} 1.0\nelement vertex 60\nproperty float intensity\nproperty float x\n"
    "property float y\nproperty float z\nelement face 1\n"
    "property list uchar int vertex_indices\nend_header\n"
)
RECORDS = np.column_stack([INTENSITY, POINTS])


def format_rows(*columns, separator=" ", end="\n"):
    rows = np.column_stack(columns)
    return "".join(separator.join(f"{value:g}" for value in row) + end for row in rows)


def encode_binary_ply(name, byte_order):
    face = struct.pack(f"{byte_order}B3i", 3, 0, 1, 2)
    return PLY_HEADER.format(name).encode() + RECORDS.astype(f"{byte_order}f4").tobytes() + face


def write_las(path, point_format=3):
    cloud = laspy.create(point_format=point_format)
    cloud.header.scales, cloud.header.offsets = np.full(3, 1 / 8), np.array([500.0, -20, 7])
    cloud.x, cloud.y, cloud.z = POINTS.T
    cloud.intensity = INTENSITY
    cloud.write(path)


def write_compressed_pcd(path):
    cloud = pypcd4.PointCloud.from_xyzi_points(np.column_stack([POINTS, INTENSITY]))
    cloud.save(path, pypcd4.Encoding.BINARY_COMPRESSED)


# The content, or a function that writes it.
FILES = {
    "text.ply": PLY_HEADER.format("ascii") + format_rows(RECORDS) + "3 0 1 2\n",
    "little_endian.PLY": encode_binary_ply("binary_little_endian", "<"),
    "big_endian.ply": encode_binary_ply("binary_big_endian", ">"),
    "text.pcd": PCD_HEADER.format("ascii") + format_rows(RECORDS),
    "whitespace.pcd": PCD_HEADER.format("ascii")
    + format_rows(RECORDS, separator="\t", end=" \r\n"),
    "binary.pcd": PCD_HEADER.format("binary").encode() + RECORDS.astype("<f4").tobytes(),
    "compressed.pcd": write_compressed_pcd,
    "1.2.las": write_las,
    "1.4.las": partial(write_las, point_format=6),
    "compressed.laz": write_las,
    "kitti.bin": np.column_stack([POINTS, INTENSITY / 7]).astype("<f4").tobytes(),
    "nuscenes.pcd.bin": np.column_stack([POINTS, COLORS[:, :2]]).astype("<f4").tobytes(),
    "rows.npy": partial(np.save, arr=POINTS.astype(">f4")),
    "organized.npy": partial(np.save, arr=POINTS.reshape(6, 10, 3)),
    "opencv.npy": partial(np.save, arr=POINTS[:, None]),
    "column_vectors.npy": partial(np.save, arr=POINTS[:, :, None]),
    "colors.npy": partial(np.save, arr=np.hstack([POINTS, COLORS / 255])),
    "structured.npy": partial(np.save, arr=np.rec.fromarrays(RECORDS.T[::-1], names="z,y,x,i")),
    "single.npz": lambda path: np.savez_compressed(path, POINTS),
    "named.npz": partial(np.savez, colors=COLORS, points=POINTS),
    "columns.npz": partial(np.savez, z=POINTS[:, 2], x=POINTS[:, 0], y=POINTS[:, 1]),
    "colors.xyz": format_rows(POINTS, COLORS),
    "intensity.txt": format_rows(POINTS, INTENSITY),
    "reversed.csv": "height,north,east\n" + format_rows(POINTS[:, ::-1], separator=","),
    "survey.csv": "Point;Northing;Easting;Elevation (m)\n"
    + format_rows(INTENSITY, POINTS[:, [1, 0, 2]], separator=";"),
    "counted.pts": "60\n" + format_rows(POINTS, INTENSITY, COLORS),
    "cloudcompare.asc": "//X,Y,Z,R,G,B\n" + format_rows(POINTS, COLORS, separator=","),
}


def write_file(path, content):
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("name", FILES)
def test_read_point_cloud_and_fit_command_read_every_format(name, tmp_path, capsys):
    path = write_file(tmp_path / name, FILES[name])
    points = fr.read_point_cloud(str(path))
    assert (points.dtype, points.flags.c_contiguous) == (np.float64, True)
    assert np.array_equal(points, POINTS)
    assert main(["fit", "plane", str(path), "--threshold", "0.01", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["rows"], result["inlier_count"]) == (60, 60)


@pytest.mark.parametrize("name", ["text.ply", "binary.pcd", "1.4.las"])
def test_read_point_cloud_selects_attribute_by_name(name, tmp_path):
    points = fr.read_point_cloud(
        write_file(tmp_path / name, FILES[name]), columns=["y", "x", "intensity"]
    )
    assert np.array_equal(points, np.column_stack([XY[:, ::-1], INTENSITY]))


def test_read_point_cloud_keeps_nan_rows_of_organized_cloud(tmp_path):
    records = np.where(INTENSITY[:, None] == 0, np.nan, RECORDS)
    path = write_file(tmp_path / "depth.pcd", PCD_HEADER.format("ascii") + format_rows(records))
    assert np.array_equal(fr.read_point_cloud(path), records[:, 1:], equal_nan=True)


OFF = "OFF\n60 0 0\n" + format_rows(POINTS)
INVALID_FILES = {
    "mesh.off": (OFF, ".off files are not supported"),
    "off.txt": ("# exported\n" + OFF, "starts with 'OFF'"),
    "modelnet.txt": (OFF.replace("OFF\n", "OFF"), "starts with 'OFF'"),
    "ply.txt": (FILES["text.ply"], "starts with 'ply'"),
    "mesh.obj": ("v 1 2 3\nf 1 1 1\n", ".obj files are not supported"),
    "ids.txt": (format_rows(np.arange(60)[::-1], POINTS), "among 4 columns"),
    "trajectory.txt": (format_rows(np.arange(60) / 30, POINTS), "among 4 columns"),
    "swapped.csv": ("y,x,depth\n" + format_rows(POINTS, separator=","), "has no z"),
    "transposed.npy": (partial(np.save, arr=POINTS.T), "among 60 columns"),
    "pairs.npy": (partial(np.save, arr=POINTS.reshape(30, 2, 3)), "among 6 columns"),
    "two.npz": (partial(np.savez, source=POINTS, target=POINTS), "['source', 'target']"),
    "pickled.npz": (partial(np.savez, points=np.array([[1, None]])), "allow_pickle"),
    "xyz.bin": (POINTS.astype("<f4").tobytes(), "float32 records"),
    "odd.bin": (FILES["kitti.bin"][:-4], "float32 records"),
    "short.pcd": (FILES["binary.pcd"][:-16], "has 59 points, but its header declares 60"),
    "short.ply": (FILES["big_endian.ply"][:-29], "early end-of-file"),
    "empty.pcd": ("", "no PCD header"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_read_point_cloud_rejects_ambiguous_or_invalid_file(name, tmp_path):
    content, cause = INVALID_FILES[name]
    with pytest.raises(ValueError, match=name) as error:
        fr.read_point_cloud(write_file(tmp_path / name, content))
    assert cause in str(error.value)


def test_read_point_cloud_rejects_las_truncated_between_records(tmp_path):
    path = write_file(tmp_path / "short.las", write_las)
    path.write_bytes(path.read_bytes()[: -laspy.PointFormat(3).size])
    with pytest.raises(ValueError, match="has 59 points, but its header declares 60"):
        fr.read_point_cloud(path)


@pytest.mark.parametrize(
    ("name", "module"), [("text.ply", "plyfile"), ("text.pcd", "pypcd4"), ("1.2.las", "laspy")]
)
def test_read_point_cloud_without_library_gives_install_command(
    name, module, tmp_path, monkeypatch
):
    path = write_file(tmp_path / name, FILES[name])
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"{name}: .*pip install '?{module}"):
        fr.read_point_cloud(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["text.ply", "big_endian.ply", "compressed.pcd", "kitti.bin", "named.npz"]
)
def test_read_point_cloud_reads_corrupt_file_or_names_it(name, tmp_path):
    path = write_file(tmp_path / name, FILES[name])

    @settings(max_examples=60)
    @given(corrupt_bytes(path.read_bytes(), 250))
    def check(content):
        path.write_bytes(content)
        try:
            assert fr.read_point_cloud(path).shape[1] == 3
        except ValueError as error:
            assert str(error).startswith(str(path))  # noqa: PT017

    check()
