"""The tables of a COLMAP database, and how they differ between versions.

| version | pose priors | rigs and frames | `descriptors.type` |
| --- | --- | --- | --- |
| 3.8, 3.9 | `images.prior_*` | no | no |
| 3.10, 3.11 | `pose_priors`, by `image_id` | no | no |
| 3.12, 3.13 | `pose_priors`, by `image_id` | yes | no |
| 4.x | `pose_priors`, by `corr_data_id` | yes | yes |
"""

import sqlite3
from collections.abc import Mapping

type Columns = Mapping[str, frozenset[str]]

# `pair_id` is `image_id1 * PAIR_ID_BASE + image_id2`, with the smaller id first.
PAIR_ID_BASE = 2**31 - 1
# The largest camera model id of COLMAP 3.10, 3.13 and 4.0.
_MAX_MODEL_ID_3_10, MAX_MODEL_ID_3_13, _MAX_MODEL_ID_4_0 = 10, 11, 15
_USER_VERSION_4_1 = 4_01_00_00

_AUTO_ID = "INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL"
_IMAGE_ID = "image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images(image_id) ON DELETE CASCADE"
_RIG_ID = "rig_id INTEGER NOT NULL REFERENCES rigs(rig_id) ON DELETE CASCADE"
_SENSOR = "sensor_id INTEGER NOT NULL, sensor_type INTEGER NOT NULL"
_MATRIX = "rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB"
# The union of the 3.x schemas: each 3.x ignores what it does not know, and 4.x migrates it because
# of its `user_version`. COLMAP reads columns by position, so their order is part of the format.
_PORTABLE_SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA user_version = 3800;
CREATE TABLE cameras (
    camera_id {_AUTO_ID}, model INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    params BLOB, prior_focal_length INTEGER NOT NULL);
CREATE TABLE images (
    image_id {_AUTO_ID} CHECK (image_id BETWEEN 0 AND {PAIR_ID_BASE - 1}),
    name TEXT NOT NULL UNIQUE, camera_id INTEGER NOT NULL REFERENCES cameras(camera_id),
    prior_qw REAL, prior_qx REAL, prior_qy REAL, prior_qz REAL,
    prior_tx REAL, prior_ty REAL, prior_tz REAL);
CREATE TABLE pose_priors (
    {_IMAGE_ID}, position BLOB, coordinate_system INTEGER NOT NULL, position_covariance BLOB);
CREATE TABLE rigs (
    rig_id {_AUTO_ID}, ref_sensor_id INTEGER NOT NULL, ref_sensor_type INTEGER NOT NULL);
CREATE TABLE rig_sensors ({_RIG_ID}, {_SENSOR}, sensor_from_rig BLOB);
CREATE TABLE frames (frame_id {_AUTO_ID}, {_RIG_ID});
CREATE TABLE frame_data (
    frame_id INTEGER NOT NULL REFERENCES frames(frame_id) ON DELETE CASCADE,
    data_id INTEGER NOT NULL, {_SENSOR});
CREATE TABLE keypoints ({_IMAGE_ID}, {_MATRIX});
CREATE TABLE descriptors ({_IMAGE_ID}, {_MATRIX});
CREATE TABLE matches (pair_id INTEGER PRIMARY KEY NOT NULL, {_MATRIX});
CREATE TABLE two_view_geometries (
    pair_id INTEGER PRIMARY KEY NOT NULL, {_MATRIX}, config INTEGER NOT NULL,
    F BLOB, E BLOB, H BLOB, qvec BLOB, tvec BLOB);
CREATE UNIQUE INDEX index_name ON images(name);
CREATE UNIQUE INDEX rig_ref_sensor_assignment ON rigs(ref_sensor_id, ref_sensor_type);
CREATE UNIQUE INDEX rig_sensor_assignment ON rig_sensors(sensor_id, sensor_type);
CREATE UNIQUE INDEX frame_sensor_assignment ON frame_data(data_id, sensor_type);
COMMIT;
"""

# The columns that we use and every version has; and those that only some versions have.
_REQUIRED_COLUMNS = {
    "cameras": {"camera_id", "model", "width", "height", "params", "prior_focal_length"},
    "images": {"image_id", "name", "camera_id"},
    "keypoints": {"image_id", "rows", "cols", "data"},
    "descriptors": {"image_id", "rows", "cols", "data"},
    "matches": {"pair_id", "rows", "cols", "data"},
    "two_view_geometries": {"pair_id", "rows", "cols", "data", "config", "F", "E", "H"},
}
_OPTIONAL_COLUMNS = {
    "descriptors": {"type"},
    "pose_priors": {
        *("image_id", "corr_data_id", "corr_sensor_id", "corr_sensor_type"),
        *("position", "position_covariance", "gravity", "coordinate_system"),
    },
    "rigs": {"ref_sensor_id", "ref_sensor_type"},
    "frames": {"rig_id"},
    "frame_data": {"frame_id", "data_id", "sensor_id", "sensor_type"},
}


def create_tables(connection: sqlite3.Connection) -> None:
    """Creates a schema that COLMAP 3.8 to 4.x can open, in one transaction."""
    connection.execute("PRAGMA journal_mode = WAL")
    connection.executescript(_PORTABLE_SCHEMA)


def read_columns(connection: sqlite3.Connection) -> Columns:
    """The column names of each table."""
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    query = "SELECT name FROM pragma_table_info(?)"
    return {
        table: frozenset(name for (name,) in connection.execute(query, (table,)))
        for (table,) in tables
    }


def find_incompatibility(connection: sqlite3.Connection, columns: Columns) -> str | None:
    """Why rows cannot be inserted into this schema, or None if they can."""
    for table, required in _REQUIRED_COLUMNS.items():
        if table not in columns:
            return f"it has no table {table}"
        if missing := required - columns[table]:
            return f"its table {table} has no column {min(missing)}"
    query = (
        'SELECT name FROM pragma_table_info(?) WHERE "notnull" AND dflt_value IS NULL AND pk = 0'
    )
    for table in _REQUIRED_COLUMNS | _OPTIONAL_COLUMNS:
        known = _REQUIRED_COLUMNS.get(table, set()) | _OPTIONAL_COLUMNS.get(table, set())
        if unknown := {name for (name,) in connection.execute(query, (table,))} - known:
            return f"its table {table} requires the unknown column {min(unknown)}"
    return None


def supports_camera_model(connection: sqlite3.Connection, columns: Columns, model_id: int) -> bool:
    """Whether the COLMAP version that last opened the database has this camera model."""
    if "position_covariance" not in columns.get("pose_priors", ()):
        return model_id <= _MAX_MODEL_ID_3_10
    if "image_id" in columns["pose_priors"]:
        return model_id <= MAX_MODEL_ID_3_13
    (user_version,) = connection.execute("PRAGMA user_version").fetchone()
    return model_id <= _MAX_MODEL_ID_4_0 or user_version >= _USER_VERSION_4_1
