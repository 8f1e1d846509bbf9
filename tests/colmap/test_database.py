import json

import numpy as np
import pycolmap
import pytest
from PIL import Image
from skimage import data

from fastransac.cli import main
from fastransac.colmap import build_database, store

from .helpers import (
    STEP,
    WALL,
    dump_database,
    execute_sql,
    make_exif,
    open_with_pycolmap,
    read_schema,
    read_verified_pairs,
)


def test_build_database_verifies_only_overlapping_views(image_directory, path):
    summary = build_database(path, image_directory)
    assert (summary.images, summary.pairs, summary.verified_pairs) == (5, 10, 7)
    geometry, first, second = read_verified_pairs(path)["9.png", "10.png"]
    np.testing.assert_allclose(np.median(first - second, axis=0), [STEP, 0], atol=0.02)
    np.testing.assert_allclose(geometry.H[:2, 2], [-STEP, 0], atol=0.2)


@pytest.mark.parametrize(
    ("options", "pair_count"),
    [
        ({"pairs": "sequential", "neighbours": 1}, 4),
        ({"pairs": [("10.png", "9.png"), ("9.png", "10.png")]}, 1),
    ],
)
def test_build_database_matches_only_selected_pairs(image_directory, path, options, pair_count):
    summary = build_database(path, image_directory, **options)
    assert summary.pairs == summary.verified_pairs == pair_count


def test_index_pairing_selects_overlapping_views(image_directory, path):
    summary = build_database(path, image_directory, pairs="index", neighbours=1)
    assert 3 <= summary.verified_pairs == summary.pairs <= 4


def test_our_sift_matches_colmap_sift_without_offset(image_directory, path):
    options = pycolmap.FeatureExtractionOptions(num_threads=1)
    Image.fromarray(WALL[:200, :170][::-1, ::-1]).save(image_directory / "rotated.png")
    pycolmap.extract_features(path, image_directory, ["8.png"], extraction_options=options)
    build_database(path, image_directory)
    _, colmap_points, our_points = read_verified_pairs(path)["8.png", "rotated.png"]
    assert len(our_points) > 100
    np.testing.assert_allclose(np.median(colmap_points + our_points, axis=0), [170, 200], atol=0.05)


@pytest.mark.parametrize(
    ("name", "tag"), [("t.png", 6), ("t.tif", 8), *(("t.jpg", tag) for tag in range(2, 9))]
)
def test_build_database_ignores_exif_orientation_like_colmap(image_directory, path, name, tag):
    exif = make_exif(orientation=tag)
    Image.open(image_directory / "8.png").save(image_directory / name, exif=exif)
    build_database(path, image_directory, pairs=[("8.png", name)])
    _, first, second = read_verified_pairs(path)["8.png", name]
    assert np.median(np.abs(first - second)) < 0.2


def test_known_intrinsics_give_calibrated_geometry(tmp_path, path):
    directory = tmp_path / "stereo"
    (directory / "right").mkdir(parents=True)
    for name, image in zip(("left.png", "right/0.png"), data.stereo_motorcycle(), strict=False):
        Image.fromarray(image).save(directory / name)
    params = [995, 995, 326, 255, 1e-3, 0, 0, 0]
    build_database(path, directory, camera_model="OPENCV", camera_params=params, max_features=1000)
    geometry, first, second = read_verified_pairs(path)["left.png", "right/0.png"]
    with open_with_pycolmap(path) as database:
        [camera] = database.read_all_cameras()
        points1, points2 = (database.read_keypoints(image)[:, :2] for image in (1, 2))
    assert geometry.config == pycolmap.TwoViewGeometryConfiguration.CALIBRATED
    assert pycolmap.estimate_two_view_geometry_pose(camera, points1, camera, points2, geometry)
    assert geometry.cam2_from_cam1.translation[0] < -0.99
    assert np.median(np.abs(first - second)[:, 1]) < 0.3


def test_imported_matches_are_verified_without_descriptors(image_directory, path):
    before = build_database(path, image_directory, pairs="sequential", neighbours=1)
    with open_with_pycolmap(path) as database:
        database.clear_descriptors()
        database.clear_two_view_geometries()
    assert build_database(path).verified_pairs == before.verified_pairs


def test_colmap_command_reports_and_skips_unreadable_images(image_directory, path, capsys):
    (image_directory / "corrupt.png").write_bytes((image_directory / "8.png").read_bytes()[:500])
    (image_directory / "text.jpg").write_text("no image")
    Image.new("L", (40, 30)).save(image_directory / "blank.png")
    assert main(["colmap", str(path), str(image_directory), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["images"], result["verified_pairs"]) == (6, 7)
    assert ["corrupt.png" in result["skipped"][0], "text.jpg" in result["skipped"][1]] == [
        True,
        True,
    ]


@pytest.mark.parametrize(
    "options", [{}, {"single_camera": True}, {"camera_params": [200, 85, 100, 0]}]
)
def test_interrupted_build_resumes_to_identical_database(
    image_directory, path, tmp_path, monkeypatch, options
):
    build_database(tmp_path / "reference.db", image_directory, threads=1, **options)
    write_matrix, writes = store.Database._write_matrix, iter(range(100))

    def interrupt_some_writes(*arguments, **values):
        write_matrix(*arguments, **values)
        # After the keypoints of the third image, and in the middle of the block of pairs.
        if next(writes) in (4, 25):
            raise KeyboardInterrupt

    monkeypatch.setattr(store.Database, "_write_matrix", interrupt_some_writes)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            build_database(path, image_directory, **options)
    for _ in range(2):
        build_database(path, image_directory, **options)
        assert dump_database(path) == dump_database(tmp_path / "reference.db")


def test_build_database_adds_image_to_colmap_4_database_in_its_schema(image_directory, path):
    pycolmap.Database.open(path).close()
    schema = read_schema(path)
    (image_directory / "12.png").rename(path.with_name("12.png"))
    build_database(path, image_directory)
    # Release 0.1.0 stored a failed pair as UNDEFINED.
    execute_sql(path, "UPDATE two_view_geometries SET config = 0 WHERE rows = 0")
    old_rows = execute_sql(path, "SELECT * FROM two_view_geometries")
    path.with_name("12.png").rename(image_directory / "12.png")
    assert build_database(path, image_directory).verified_pairs == 7
    assert read_schema(path) == schema
    assert set(old_rows) < set(execute_sql(path, "SELECT * FROM two_view_geometries"))


@pytest.mark.parametrize("last_id_without_frame", [5, 3])
def test_build_database_gives_frames_to_images_without_one(
    image_directory, path, last_id_without_frame
):
    build_database(path, image_directory)
    for table, key in (("frame_data", "frame_id"), ("frames", "frame_id"), ("rigs", "rig_id")):
        execute_sql(path, f"DELETE FROM {table} WHERE {key} <= ?", last_id_without_frame)
    Image.fromarray(WALL[:200, 30:200]).save(image_directory / "new.png")
    build_database(path, image_directory)
    with open_with_pycolmap(path) as database:
        cache = pycolmap.DatabaseCache.create(database, pycolmap.DatabaseCacheOptions())
    assert len(cache.images) == 6
    for image_id, image in cache.images.items():
        assert (image.frame_id, cache.frames[image_id].rig_id) == (image_id, image.camera_id)


def test_build_database_matches_learned_descriptors_as_floats(path):
    random = np.random.default_rng(0)
    points, descriptors = random.uniform(0, 400, (100, 2)), random.normal(size=(100, 128))
    with open_with_pycolmap(path) as database:
        camera = pycolmap.Camera.create_from_model_name(1, "PINHOLE", 500, 500, 500)
        camera_id = database.write_camera(camera)
        for name, step in (("a", 1), ("b", -1)):
            image_id = database.write_image(pycolmap.Image(name=name, camera_id=camera_id))
            database.write_keypoints(image_id, np.float32(points[::step] + 20 * image_id))
            noisy = np.float32(descriptors[::step] + random.normal(0, 0.1, descriptors.shape))
            aliked = pycolmap.FeatureExtractorType.ALIKED_N16ROT
            database.write_descriptors(
                image_id, pycolmap.FeatureDescriptors(aliked, noisy.view(np.uint8))
            )
    assert build_database(path).inliers == 100
