"""Runs the extractors and mappers of three COLMAP versions on a rendered scene.

`.ci/run` installs the two older ones. `PYCOLMAP_3_PYTHON` is an interpreter with pycolmap 3.13.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pycolmap
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from skimage import data

from fastransac.colmap import build_database

from .helpers import execute_sql, make_exif, read_schema

WIDTH, HEIGHT, FOCAL_LENGTH_35MM = 320, 240, 35
FOCAL_LENGTH = FOCAL_LENGTH_35MM / 43.27 * np.hypot(WIDTH, HEIGHT)
YAW_DEGREES = (-16, -8, 0, 8, 16)
PROGRAMS = {
    "pycolmap 4": sys.executable,
    "pycolmap 3.13": os.environ.get("PYCOLMAP_3_PYTHON"),
    "colmap": shutil.which("colmap"),
}


def render_view(index):
    """A view from inside a textured cube, toward a corner."""
    rotation = Rotation.from_euler("xy", [-20 - 4 * (index % 2), 45 + YAW_DEGREES[index]], True)
    centre = np.array([0.5, 0.5, 0.5]) - 1.2 * rotation.apply([0, 0, 1])
    rows, columns = np.mgrid[:HEIGHT, :WIDTH].reshape(2, -1) + 0.5
    pixels = [columns - WIDTH / 2, rows - HEIGHT / 2, np.full_like(rows, FOCAL_LENGTH)]
    rays = rotation.apply(np.column_stack(pixels))
    distances = (np.sign(rays) - centre) / rays
    points = centre + rays * distances.min(axis=1, keepdims=True)
    image = np.zeros(len(rays))
    for axis, texture in enumerate((data.gravel(), data.grass(), data.gravel()[::-1])):
        is_hit = distances.argmin(axis=1) == axis
        coordinates = (np.delete(points[is_hit], axis, axis=1).T + 1) * 150
        image[is_hit] = map_coordinates(texture, coordinates, order=1)
    return Image.fromarray(image.reshape(HEIGHT, WIDTH).astype(np.uint8))


def write_views(directory, indices):
    directory.mkdir(exist_ok=True)
    for index in indices:
        gps = ("N", (47, 0, 0), "E", (8, 0, 0), b"\0", 400.0 + index)
        exif = make_exif("Acme", "One", FOCAL_LENGTH_35MM, gps)
        render_view(index).save(directory / f"{index}.jpg", exif=exif, quality=95)
    return directory


@pytest.fixture(params=PROGRAMS)
def run_colmap(request, tmp_path, path):
    """A function that runs "feature_extractor" or "mapper" on `path` and `tmp_path / "photos"`."""
    program = PROGRAMS[request.param]
    if not program:
        pytest.skip(f"needs {request.param}")

    def run_command(command):
        directory = tmp_path / "photos"
        if request.param != "colmap":
            script = Path(__file__).with_name("run_pycolmap.py")
            arguments = [script, command, path, directory, tmp_path]
        else:
            arguments = [command, "--database_path", path, "--image_path", directory]
            if command == "mapper":
                arguments += ["--output_path", tmp_path, "--Mapper.num_threads", "1"]
            else:
                # COLMAP 3.13 renamed these options.
                usage = subprocess.run([program, command, "-h"], capture_output=True, text=True)
                is_renamed = "FeatureExtraction.use_gpu" in usage.stdout + usage.stderr
                group = "FeatureExtraction" if is_renamed else "SiftExtraction"
                arguments += [f"--{group}.use_gpu", "0", f"--{group}.num_threads", "1"]
        process = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert process.returncode == 0, process.stdout[-2000:] + process.stderr[-2000:]

    return run_command


def assert_mapper_recovers_all_views(run_colmap, tmp_path):
    run_colmap("mapper")
    model = pycolmap.Reconstruction(tmp_path / "0")
    assert model.num_reg_images() == len(YAW_DEGREES)
    first, last = (model.find_image_with_name(f"{i}.jpg").cam_from_world() for i in (0, 4))
    angle = np.degrees(first.rotation.angle_to(last.rotation))
    assert angle == pytest.approx(YAW_DEGREES[4] - YAW_DEGREES[0], abs=1)


def test_mapper_registers_all_images_of_new_database(run_colmap, tmp_path, path):
    build_database(path, write_views(tmp_path / "photos", range(5)), max_features=800)
    assert_mapper_recovers_all_views(run_colmap, tmp_path)


def test_colmap_extractor_adds_image_to_new_database(run_colmap, tmp_path, path):
    build_database(path, write_views(tmp_path / "photos", range(4)), max_features=800)
    write_views(tmp_path / "photos", [4])
    run_colmap("feature_extractor")
    assert build_database(path).verified_pairs == 10
    with pycolmap.Database.open(path) as database:
        cache = pycolmap.DatabaseCache.create(database, pycolmap.DatabaseCacheOptions())
    assert len(cache.images) == 5


def test_filled_database_keeps_its_schema_and_works_in_its_mapper(run_colmap, tmp_path, path):
    directory = write_views(tmp_path / "photos", range(2))
    run_colmap("feature_extractor")
    schema = read_schema(path)
    build_database(path, write_views(directory, range(2, 5)), max_features=800)
    assert read_schema(path) == schema
    if ("pose_priors",) in execute_sql(path, "SELECT name FROM sqlite_master"):
        blobs = execute_sql(path, "SELECT position FROM pose_priors")
        positions = [np.frombuffer(blob) for (blob,) in blobs]
    else:
        positions = execute_sql(path, "SELECT prior_tx, prior_ty, prior_tz FROM images")
    np.testing.assert_allclose(positions, [(47, 8, 400 + index) for index in range(5)])
    assert_mapper_recovers_all_views(run_colmap, tmp_path)
