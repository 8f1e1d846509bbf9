"""Reads and writes a COLMAP database in its existing schema.

This uses SQL, because pycolmap migrates each database that it opens to its own version, which
older versions cannot open.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._arguments import Floats, Indices
from .._matching import Features
from . import schema
from .dependency import import_pycolmap
from .records import (
    SIFT_FORMAT,
    CameraRecord,
    Configuration,
    DescriptorFormat,
    ImagePair,
    ImageRecord,
    PosePrior,
    TwoViewGeometry,
)

# COLMAP orders the eight orientation bins of a SIFT cell in the opposite direction.
_SIFT_ORDER = np.arange(128).reshape(16, 8)[:, -np.arange(8)].ravel()
# Our frame spans the described region; COLMAP's spans one standard deviation of the blob.
_REGION_IN_SIGMAS = 7
# Values of COLMAP's `SensorType` and `PosePrior::CoordinateSystem`.
_CAMERA_SENSOR = 0
_WGS84, _UNDEFINED_COORDINATE_SYSTEM = 0, -1
# The key column and the element type of each table of matrices.
_MATRIX_TABLES: dict[str, tuple[str, np.dtype[Any]]] = {
    "keypoints": ("image_id", np.dtype("<f4")),
    "descriptors": ("image_id", np.dtype("u1")),
    "matches": ("pair_id", np.dtype("<u4")),
    "two_view_geometries": ("pair_id", np.dtype("<u4")),
}


@contextmanager
def open_for_reading(path: Path) -> Iterator[Database]:
    """The database at `path`, or an empty one in memory if `open_for_writing` would create it."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path}: there is no directory {path.parent}")
    if path.exists():
        with _connect(path) as connection:
            connection.execute("PRAGMA query_only = ON")
            if schema.read_columns(connection):
                yield Database(path, connection)
                return
    with closing(sqlite3.connect(":memory:")) as connection:
        schema.create_tables(connection)
        yield Database(path, connection, is_placeholder=True)


@contextmanager
def open_for_writing(path: Path, model_id: int) -> Iterator[Database]:
    """The database at `path`. A new one gets a schema that supports the camera model `model_id`."""
    with _connect(path) as connection:
        is_new = not schema.read_columns(connection)
        if is_new and model_id <= schema.MAX_MODEL_ID_3_13:
            schema.create_tables(connection)
    if is_new and model_id > schema.MAX_MODEL_ID_3_13:
        import_pycolmap().Database.open(path).close()
    with _connect(path) as connection:
        connection.execute("PRAGMA synchronous = NORMAL")
        yield Database(path, connection)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        # An absolute path is never one of SQLite's special names, such as ":memory:".
        with closing(sqlite3.connect(path.absolute(), isolation_level=None)) as connection:
            connection.text_factory = lambda text: text.decode(errors="surrogateescape")
            yield connection
    except (sqlite3.OperationalError, sqlite3.IntegrityError) as error:
        raise OSError(f"{path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path}: cannot be read as a COLMAP database: {error}") from None


class Database:
    """An open database. Every write belongs inside `begin_transaction`."""

    def __init__(
        self, path: Path, connection: sqlite3.Connection, is_placeholder: bool = False
    ) -> None:
        self.path, self._connection, self._is_placeholder = path, connection, is_placeholder
        self._execute = connection.execute
        self._columns = schema.read_columns(connection)
        if reason := schema.find_incompatibility(connection, self._columns):
            raise ValueError(f"{path}: not a database of COLMAP 3.8 to 4.x: {reason}")

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commits at the end of the block, or rolls back on any exception, including Ctrl-C."""
        with self._connection:
            self._execute("BEGIN IMMEDIATE")
            yield

    def supports_camera_model(self, model_id: int) -> bool:
        return self._is_placeholder or schema.supports_camera_model(
            self._connection, self._columns, model_id
        )

    def read_cameras(self) -> dict[int, CameraRecord]:
        rows = self._execute(
            "SELECT camera_id, model, width, height, params, prior_focal_length FROM cameras "
            "ORDER BY camera_id"
        )
        cameras = {}
        for camera_id, model_id, width, height, blob, has_prior in rows:
            params = np.frombuffer(blob or b"", "<f8", len(blob or b"") // 8).tolist()
            cameras[camera_id] = CameraRecord(
                model_id, (width, height), tuple(params), bool(has_prior)
            )
        return cameras

    def read_images(self) -> dict[str, ImageRecord]:
        rows = self._execute("SELECT name, image_id, camera_id FROM images ORDER BY image_id")
        return {name: ImageRecord(*ids) for name, *ids in rows}

    def read_row_counts(self, table: str) -> dict[int, int]:
        """The row count of each image's matrix in "keypoints" or "descriptors"."""
        return dict(self._execute(f"SELECT image_id, rows FROM {table}"))

    def read_descriptor_formats(self) -> dict[int, DescriptorFormat]:
        """By image id, for the images that have at least one descriptor."""
        # COLMAP 3 has only SIFT, and -1 (undefined) is used for imported SIFT.
        type_id = "max(type, 0)" if "type" in self._columns["descriptors"] else "0"
        rows = self._execute(f"SELECT image_id, {type_id}, cols FROM descriptors WHERE rows > 0")
        return {image_id: DescriptorFormat(*values) for image_id, *values in rows}

    def find_corrupt_matrix(self) -> str | None:
        """A description of the first input matrix whose shape contradicts its data, or None."""
        for table, valid_shape in (
            ("keypoints", "cols IN (2, 4, 6)"),
            ("descriptors", "cols > 0"),
            ("matches", "cols = 2"),
        ):
            key, dtype = _MATRIX_TABLES[table]
            row = self._execute(
                f"SELECT {key}, rows, cols, ifnull(length(data), 0) AS size FROM {table} WHERE "
                f"rows != 0 AND NOT ({valid_shape} AND size = rows * cols * {dtype.itemsize})"
            ).fetchone()
            if row:
                return "{} with {} {} has shape ({}, {}) and {} bytes".format(table, key, *row)
        return None

    def read_points(self, image_id: int) -> Floats:
        """`(N, 2)`, in COLMAP's pixels."""
        return self._read_matrix("keypoints", image_id)[:, :2].astype(np.float64)

    def read_descriptors(self, image_id: int, descriptor_format: DescriptorFormat) -> NDArray[Any]:
        """uint8 for SIFT, float32 for a learned descriptor; both compare by L2."""
        descriptors = self._read_matrix("descriptors", image_id)
        is_sift = descriptor_format.type_id == SIFT_FORMAT.type_id
        return descriptors if is_sift else descriptors.view("<f4")

    def read_matches(self, pair: ImagePair) -> Indices:
        return self._read_matrix("matches", _to_pair_id(pair)).astype(np.int64)

    def has_pair(self, table: str, pair: ImagePair) -> bool:
        """Whether "matches" or "two_view_geometries" has a row for `pair`."""
        query = f"SELECT 1 FROM {table} WHERE pair_id = ?"
        return self._execute(query, (_to_pair_id(pair),)).fetchone() is not None

    def read_unverified_pairs(self) -> list[ImagePair]:
        """The pairs that have matches and no two-view geometry."""
        rows = self._execute(
            "SELECT pair_id FROM matches "
            "WHERE rows > 0 AND pair_id NOT IN (SELECT pair_id FROM two_view_geometries)"
        )
        return [divmod(pair_id, schema.PAIR_ID_BASE) for (pair_id,) in rows]

    def read_inlier_counts(self) -> list[int]:
        """One count per two-view geometry. It is 0 for a watermark."""
        query = "SELECT rows * (config != ?) FROM two_view_geometries"
        return [count for (count,) in self._execute(query, (Configuration.WATERMARK.value,))]

    def write_camera(self, camera: CameraRecord) -> int:
        return self._insert(
            "cameras",
            model=camera.model_id,
            width=camera.size[0],
            height=camera.size[1],
            params=_to_blob(camera.params),
            prior_focal_length=camera.has_prior_focal_length,
        )

    def write_image(self, name: str, camera_id: int, prior: PosePrior) -> int:
        """Adds an image with its frame and its pose prior, as far as the schema has them."""
        # SQLite stores NaN as NULL, which is what COLMAP 3.8 expects of an unknown position.
        x, y, z = prior.position
        image_id = self._insert(
            "images", name=name, camera_id=camera_id, prior_tx=x, prior_ty=y, prior_tz=z
        )
        if "frames" in self._columns:
            self._write_frame(image_id, camera_id)
        columns = self._columns.get("pose_priors", ())
        has_position = np.isfinite(prior.position).all()
        has_gravity = "gravity" in columns and np.isfinite(prior.gravity).all()
        if columns and (has_position or has_gravity):
            self._insert(
                "pose_priors",
                image_id=image_id,
                corr_data_id=image_id,
                corr_sensor_id=camera_id,
                corr_sensor_type=_CAMERA_SENSOR,
                position=_to_blob(prior.position),
                position_covariance=_to_blob(np.full(9, np.nan)),
                gravity=_to_blob(prior.gravity),
                coordinate_system=_WGS84 if has_position else _UNDEFINED_COORDINATE_SYSTEM,
            )
        return image_id

    def write_missing_frames(self) -> None:
        """Gives each image a frame: the mapper aborts if only some images have one."""
        if "frames" in self._columns:
            query = (
                "SELECT image_id, camera_id FROM images WHERE image_id NOT IN "
                "(SELECT data_id FROM frame_data WHERE sensor_type = ?) ORDER BY image_id"
            )
            for image_id, camera_id in self._execute(query, (_CAMERA_SENSOR,)).fetchall():
                self._write_frame(image_id, camera_id)

    def write_features(self, image_id: int, features: Features) -> None:
        """Stores SIFT features. COLMAP has the center of the first pixel at (0.5, 0.5)."""
        affine_shapes = np.asarray(features.frames).reshape(-1, 4) / _REGION_IN_SIGMAS
        self._write_matrix("keypoints", image_id, np.hstack([features.points + 0.5, affine_shapes]))
        quantized = np.rint(512 * features.descriptors[:, _SIFT_ORDER]).clip(0, 255)
        self._write_matrix("descriptors", image_id, quantized, type=SIFT_FORMAT.type_id)

    def write_matches(self, pair: ImagePair, matches: Indices) -> None:
        self._write_matrix("matches", _to_pair_id(pair), matches)

    def write_geometry(self, pair: ImagePair, geometry: TwoViewGeometry) -> None:
        matrices = {"F": geometry.F, "E": geometry.E, "H": geometry.H}
        self._write_matrix(
            "two_view_geometries",
            _to_pair_id(pair),
            geometry.inlier_matches,
            config=geometry.configuration.value,
            **{name: _to_blob(matrix) for name, matrix in matrices.items() if matrix is not None},
        )

    def _write_frame(self, image_id: int, camera_id: int) -> None:
        """Adds a single-image frame in the camera's rig, which is created if necessary.

        Without frames, COLMAP uses the image id as the frame id and the camera id as the rig id.
        Existing reconstructions refer to those ids, so they are kept if they are unused.
        """
        rig = self._execute(
            "SELECT rig_id FROM rigs WHERE ref_sensor_id = :id AND ref_sensor_type = :type UNION "
            "SELECT rig_id FROM rig_sensors WHERE sensor_id = :id AND sensor_type = :type",
            {"id": camera_id, "type": _CAMERA_SENSOR},
        ).fetchone()
        if rig:
            (rig_id,) = rig
        else:
            rig_id = self._insert(
                "rigs",
                rig_id=self._get_id_if_unused("rigs", camera_id),
                ref_sensor_id=camera_id,
                ref_sensor_type=_CAMERA_SENSOR,
            )
        frame_id = self._get_id_if_unused("frames", image_id)
        self._insert(
            "frame_data",
            frame_id=self._insert("frames", frame_id=frame_id, rig_id=rig_id),
            data_id=image_id,
            sensor_id=camera_id,
            sensor_type=_CAMERA_SENSOR,
        )

    def _get_id_if_unused(self, table: str, row_id: int) -> int | None:
        is_used = self._execute(f"SELECT 1 FROM {table} WHERE rowid = ?", (row_id,)).fetchone()
        return None if is_used else row_id

    def _read_matrix(self, table: str, row_id: int) -> NDArray[Any]:
        key, dtype = _MATRIX_TABLES[table]
        query = f"SELECT rows, data FROM {table} WHERE {key} = ? AND rows > 0"
        row = self._execute(query, (row_id,)).fetchone()
        return np.frombuffer(row[1], dtype).reshape(row[0], -1) if row else np.empty((0, 2), dtype)

    def _write_matrix(self, table: str, row_id: int, matrix: NDArray[Any], **values: Any) -> None:
        key, dtype = _MATRIX_TABLES[table]
        rows, cols = matrix.shape
        values |= {key: row_id, "rows": rows, "cols": cols, "data": _to_blob(matrix, dtype)}
        self._insert(table, **values)

    def _insert(self, table: str, **values: Any) -> int:
        """Inserts the `values` whose columns this schema has, and returns the row id."""
        names = [name for name in values if name in self._columns[table]]
        cursor = self._execute(
            f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
            [values[name] for name in names],
        )
        assert cursor.lastrowid is not None
        return cursor.lastrowid


def _to_pair_id(pair: ImagePair) -> int:
    """`pair` has the smaller image id first."""
    return pair[0] * schema.PAIR_ID_BASE + pair[1]


def _to_blob(values: ArrayLike, dtype: DTypeLike = "<f8") -> bytes:
    return np.asarray(values, dtype).tobytes()
