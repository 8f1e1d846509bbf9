"""Cameras, pose priors and masks, compared with what COLMAP imports from the same files."""

import os
import sys

import numpy as np
import pycolmap
import pytest
from PIL import Image

from fastransac.cli import main
from fastransac.colmap import build_database

from .helpers import WALL, dump_database, execute_sql, make_exif, open_with_pycolmap

NORTH_EAST = ("N", (47, 22, 30.5), "E", (8, 32, 15), b"\0", 408.5)
SOUTH_WEST = ("S", (33, 26, 0), "W", (70, 39, 1.25), b"\1", 12.0)
EXIF_BY_NAME = {
    "a.jpg": make_exif("Acme", "One", 26, NORTH_EAST),
    "b.jpg": make_exif("Acme", "Two", 26, SOUTH_WEST, orientation=6),
    "c.jpg": make_exif("Other", "One", 26, NORTH_EAST[:4]),
    "d.jpg": make_exif("Acme", "Two", 26, orientation=1),
    "e.jpg": make_exif("Acme", "One", 52, orientation=8),
    "f.jpg": make_exif("Acme", "One", 26, orientation=3),
    "g.jpg": make_exif(focal_length=26, orientation=2),
    "h.jpg": make_exif(focal_length=26),
    "i.jpg": make_exif("Acme", "One"),
    "j.jpg": make_exif(),
    "k.jpg": make_exif(b"Caf\xe9", "One", 26),
    "l.jpg": make_exif(b"Caf\xe9", "One", 26),
}


def write_exif_images(directory, names=EXIF_BY_NAME):
    directory.mkdir(exist_ok=True)
    for name in names:
        Image.fromarray(WALL[:60, :80]).save(directory / name, exif=EXIF_BY_NAME[name])
    return directory


def extract_with_colmap(path, directory, **reader_options):
    pycolmap.extract_features(
        path,
        directory,
        reader_options=pycolmap.ImageReaderOptions(**reader_options),
        extraction_options=pycolmap.FeatureExtractionOptions(num_threads=1),
    )
    return path


def read_pose_priors(path):
    with open_with_pycolmap(path) as database:
        priors = database.read_all_pose_priors()
        return {database.read_image(prior.corr_data_id.id).name: prior.todict() for prior in priors}


def read_points(path, image_id=1):
    with open_with_pycolmap(path) as database:
        return database.read_keypoints(image_id)[:, :2]


@pytest.mark.parametrize("model", ["SIMPLE_RADIAL", "OPENCV_FISHEYE"])
def test_cameras_equal_those_of_colmap(tmp_path, path, model):
    directory = write_exif_images(tmp_path / "photos")
    build_database(path, directory, pairs=[], camera_model=model)
    expected_path = extract_with_colmap(tmp_path / "expected.db", directory, camera_model=model)
    query = "SELECT name, cameras.* FROM images NATURAL JOIN cameras ORDER BY name"
    rows = execute_sql(path, query)
    assert rows == execute_sql(expected_path, query)
    assert [row[1] for row in rows] == [1, 2, 3, 2, 4, 1, 5, 6, 7, 8, 9, 9]


def test_second_run_shares_cameras_by_make_and_model(tmp_path, path):
    for names in (["a.jpg", "b.jpg"], EXIF_BY_NAME):
        build_database(path, write_exif_images(tmp_path / "photos", names), pairs=[])
    build_database(tmp_path / "expected.db", tmp_path / "photos", pairs=[])
    assert dump_database(path) == dump_database(tmp_path / "expected.db")


@pytest.mark.parametrize("has_colmap_4_schema", [True, False])
def test_pose_priors_equal_those_of_colmap(tmp_path, path, has_colmap_4_schema):
    directory = write_exif_images(tmp_path / "photos")
    expected = read_pose_priors(extract_with_colmap(tmp_path / "expected.db", directory))
    fields = ["position", "position_covariance", "coordinate_system", "corr_data_id"]
    if has_colmap_4_schema:
        pycolmap.Database.open(path).close()
        fields.append("gravity")
    else:
        expected = {name: expected[name] for name in ("a.jpg", "b.jpg")}
    build_database(path, directory, pairs=[])
    priors = read_pose_priors(path)
    assert priors.keys() == expected.keys()
    np.testing.assert_allclose(priors["a.jpg"]["position"], [47.375139, 8.5375, 408.5], atol=1e-5)
    for name, prior in priors.items():
        for field in fields:
            np.testing.assert_equal(prior[field], expected[name][field])


@pytest.mark.parametrize("mask_name", ["sub/a.jpg.png", "sub/a.png"])
def test_masks_exclude_the_same_pixels_as_in_colmap(tmp_path, path, mask_name):
    directory, masks = tmp_path / "photos", tmp_path / "masks"
    for parent in (directory, masks):
        (parent / "sub").mkdir(parents=True)
    Image.fromarray(WALL[:150, :200]).save(directory / "sub/a.jpg", exif=make_exif(orientation=6))
    # Alternating columns expose an offset of half a pixel. COLMAP ignores a mask's alpha.
    mask = np.zeros((150, 200, 2), np.uint8)
    mask[:, ::2, 0], mask[:, 100:, 1] = 1, 255
    Image.fromarray(mask).save(masks / mask_name)
    camera_mask = tmp_path / "camera.png"
    Image.fromarray(np.indices((150, 200))[0] < 70).save(camera_mask)
    options = ["--masks", str(masks), "--camera-mask", str(camera_mask)]
    main(["colmap", str(path), str(directory), *options])
    expected_path = extract_with_colmap(
        tmp_path / "expected.db", directory, mask_path=masks, camera_mask_path=camera_mask
    )
    for x, y in (read_points(path).astype(int).T, read_points(expected_path).astype(int).T):
        assert set(x % 2) == {0}
        assert x.min() < 20 < 180 < x.max()
        assert 60 < y.max() < 70


def test_build_database_skips_images_without_usable_mask(image_directory, path):
    masks = image_directory / "masks"
    masks.mkdir()
    for name, size in (("8.png", (170, 200)), ("9.png.png", (170, 200)), ("10.png", (200, 170))):
        Image.new("L", size, 255).save(masks / name)
    (masks / "11.png").write_text("no image")
    summary = build_database(path, image_directory, masks=masks)
    assert (summary.images, summary.verified_pairs) == (2, 1)
    for message, cause in zip(summary.skipped, ("shape", "cannot read", "no mask"), strict=True):
        assert cause in message


@pytest.mark.skipif(sys.platform != "linux", reason="needs arbitrary bytes in names")
def test_build_database_skips_name_that_is_not_utf_8(image_directory, path):
    (image_directory / "8.png").rename(image_directory / os.fsdecode(b"\xe9.png"))
    summary = build_database(path, image_directory, pairs=[])
    assert (summary.images, len(summary.skipped)) == (4, 1)
