"""Whatever cannot complete is rejected before the first write."""

import numpy as np
import pycolmap
import pytest
from PIL import Image

from fastransac.colmap import build_database, dependency, pairing

from .helpers import WALL, assert_rejected_without_write, execute_sql, make_exif

PARAMS = [200, 85, 100, 0]


@pytest.fixture
def unverified_path(image_directory, path):
    """A COLMAP 4 database with matches and no geometries. The directory has one more image."""
    pycolmap.Database.open(path).close()
    build_database(path, image_directory, max_features=100)
    execute_sql(path, "DELETE FROM two_view_geometries")
    Image.fromarray(WALL[:200, 30:200]).save(image_directory / "new.png")
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"camera_model": "LENS"},
        {"camera_params": [400, 200], "camera_model": "EQUIRECTANGULAR"},
        {"camera_params": [200, 200, 85, 100, 0.5, -1], "camera_model": "EUCM"},
        {"camera_params": [1, 2]},
        {"camera_params": [0, 85, 100, 0]},
        {"camera_params": [200, 850, 1000, 0]},
        {"pairs": "all"},
        {"pairs": [("8.png", "absent.png")]},
        {"pairs": ["8.png", "9.png"]},
    ],
    ids=str,
)
def test_build_database_rejects_invalid_option(image_directory, path, options):
    assert_rejected_without_write(path, next(iter(options)), image_directory, **options)


@pytest.mark.parametrize("name", ["masks", "camera_mask"])
def test_build_database_rejects_missing_mask_path(image_directory, path, name):
    options = {name: path.with_name("absent")}
    assert_rejected_without_write(path, name, image_directory, error=OSError, **options)


def test_build_database_rejects_too_many_exhaustive_pairs(image_directory, path, monkeypatch):
    monkeypatch.setattr(pairing, "MAX_EXHAUSTIVE_IMAGES", 4)
    assert_rejected_without_write(path, "limited to 4 images", image_directory)


@pytest.mark.parametrize("table", ["accounts", "cameras"])
def test_build_database_rejects_non_colmap_file(image_directory, path, table):
    execute_sql(path, f"CREATE TABLE {table} (name)")
    for target in (path, image_directory / "8.png"):
        assert_rejected_without_write(target, "COLMAP", image_directory)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE descriptors SET type = 1", "ALIKED_N16ROT.*new.png"),
        ("UPDATE descriptors SET type = 2 WHERE image_id = 2", "9.png has ALIKED_N32"),
        ("UPDATE descriptors SET cols = 256, data = zeroblob(256 * rows)", "256 bytes"),
        ("UPDATE cameras SET model = 17 WHERE camera_id = 5", "12.png.*EQUIRECTANGULAR"),
        ("UPDATE cameras SET model = 99 WHERE camera_id = 5", "12.png.*id 99"),
        ("UPDATE cameras SET params = zeroblob(32)", "positive f"),
        ("UPDATE cameras SET params = NULL", "f, cx, cy, k"),
        ("DELETE FROM cameras WHERE camera_id = 2", "camera 2 of 9.png does not exist"),
        ("DELETE FROM keypoints WHERE image_id = 2", "9.png has .* but no keypoints"),
        ("DELETE FROM images WHERE image_id = 2", "invalid image ids"),
        ("UPDATE keypoints SET data = zeroblob(7)", "corrupt.*keypoints"),
        ("UPDATE matches SET rows = 1, data = x'00000000e8030000'", "keypoint 1000"),
        ("ALTER TABLE two_view_geometries DROP COLUMN H", "no column H"),
        ("ALTER TABLE descriptors RENAME COLUMN type TO extractor", "unknown column extractor"),
    ],
)
def test_build_database_rejects_unusable_database(
    image_directory, unverified_path, statement, message
):
    execute_sql(unverified_path, statement)
    assert_rejected_without_write(unverified_path, message, image_directory)


def test_build_database_accepts_unreadable_file_beside_learned_descriptors(
    image_directory, unverified_path
):
    execute_sql(unverified_path, "UPDATE descriptors SET type = 1")
    (image_directory / "new.png").write_text("no image")
    summary = build_database(unverified_path, image_directory)
    assert (summary.images, summary.pairs, len(summary.skipped)) == (5, 10, 1)


@pytest.mark.parametrize(
    "options", [{"camera_params": PARAMS}, {"camera_model": "OPENCV"}], ids=str
)
def test_build_database_rejects_camera_option_that_applies_to_no_image(
    image_directory, path, options
):
    build_database(path, image_directory, pairs=[])
    (image_directory / "unreadable.png").write_text("no image")
    for arguments in ([image_directory], []):
        assert_rejected_without_write(path, next(iter(options)), *arguments, **options)


def test_second_run_applies_camera_params_to_new_image(image_directory, unverified_path):
    for _ in range(2):
        build_database(unverified_path, image_directory, camera_params=PARAMS)
    [(params,)] = execute_sql(
        unverified_path, "SELECT params FROM images NATURAL JOIN cameras WHERE name = 'new.png'"
    )
    assert np.frombuffer(params).tolist() == PARAMS


@pytest.mark.parametrize("is_second_run", [False, True])
@pytest.mark.parametrize("size", [(200, 170), (180, 210)])
def test_build_database_rejects_camera_params_for_image_of_another_size(
    image_directory, path, size, is_second_run
):
    if is_second_run:
        build_database(path, image_directory, camera_params=PARAMS, pairs=[])
    Image.new("L", size).save(image_directory / "other.png")
    assert_rejected_without_write(
        path, "camera_params.*other.png", image_directory, camera_params=PARAMS
    )


def test_camera_params_refer_to_pixels_without_exif_orientation(tmp_path, path):
    Image.fromarray(WALL[:120, :160]).save(tmp_path / "a.jpg", exif=make_exif(orientation=6))
    assert_rejected_without_write(path, "orientation", tmp_path, camera_params=[200, 61, 78, 0])
    assert build_database(path, tmp_path, camera_params=[200, 78, 61, 0]).images == 1


def test_colmap_4_camera_model_needs_colmap_4_schema(image_directory, path, tmp_path):
    build_database(path, image_directory, pairs=[])
    Image.fromarray(WALL[:200, 30:200]).save(image_directory / "new.png")
    assert_rejected_without_write(path, "FISHEYE", image_directory, camera_model="FISHEYE")
    pycolmap.Database.open(path).close()
    for target in (path, tmp_path / "new.db"):
        assert build_database(target, image_directory, camera_model="FISHEYE", pairs=[]).images == 6
        assert execute_sql(target, "PRAGMA user_version")[0][0] > 4_00_00_00


@pytest.mark.parametrize("version", ["3.13.0", "4.0.4"])
def test_build_database_rejects_old_pycolmap(image_directory, path, monkeypatch, version):
    monkeypatch.setattr(pycolmap, "__version__", version)
    dependency.import_pycolmap.cache_clear()
    assert_rejected_without_write(path, "pip install.*>=4.2", image_directory, error=ImportError)
