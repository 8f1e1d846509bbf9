import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin
from skimage import data

import fastransac as fr
from fastransac.colmap import build_database

from ..image_pairs.scenes import (
    ASTRONAUT,
    CAMERA,
    COFFEE,
    K,
    apply_homography,
    draw_text,
    make_translation,
    warp_homography,
)


def read_matrices(path, table, dtype):
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute(f"SELECT rows, cols, data FROM {table}").fetchall()
    return [np.frombuffer(blob, dtype).reshape(shape) for *shape, blob in rows]


def build_pair(directory, first, second):
    """The inliers' points in our pixel convention, and the stored matches and inlier matches."""
    Image.fromarray(first).save(directory / "1.png")
    Image.fromarray(second).save(directory / "2.png")
    path = directory / "database.db"
    build_database(path, directory)
    keypoints = read_matrices(path, "keypoints", "<f4")
    [matches], [inliers] = (
        read_matrices(path, t, "<u4") for t in ("matches", "two_view_geometries")
    )
    points = [rows[column, :2] - 0.5 for rows, column in zip(keypoints, inliers.T, strict=True)]
    return *points, matches, inliers


def test_build_database_adds_matches_beyond_ratio_test_to_weak_pair(tmp_path):
    H = K @ np.diag([0.42, 1, 1]) @ np.linalg.inv(K)
    second = warp_homography(ASTRONAUT, H)
    points1, points2, matches, inliers = build_pair(tmp_path, ASTRONAUT, second)
    a, b = fr.extract(ASTRONAUT), fr.extract(second)
    indices1, indices2 = fr.match(a, b, ratio=0.8).pairs.T

    def count_correct(x1, x2):
        return np.count_nonzero(np.linalg.norm(apply_homography(H, x1) - x2, axis=1) < 3)

    assert count_correct(points1, points2) > 1.5 * count_correct(
        a.points[indices1], b.points[indices2]
    )
    assert set(map(tuple, inliers)) <= set(map(tuple, matches))


@pytest.mark.parametrize("position", [(20, -40), (70, 130)], ids=["border", "center"])
def test_build_database_does_not_verify_unrelated_images_with_overlay(tmp_path, position):
    images = (draw_text(image, "2019-07-24 18:35:46", position) for image in (CAMERA, COFFEE))
    assert len(build_pair(tmp_path, *images)[3]) == 0


def test_build_database_excludes_timestamp_from_inliers_of_true_pair(tmp_path):
    images = ASTRONAUT, warp_homography(ASTRONAUT, make_translation(60, 0))
    points1, points2, *_ = build_pair(
        tmp_path, *(draw_text(i, "18:35:46", (90, -40)) for i in images)
    )
    assert len(points1) > 500
    assert np.count_nonzero(np.abs(points2 - points1).max(axis=1) < 2) == 0


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_build_database_decodes_reduced_jpeg_in_stored_order(tmp_path, monkeypatch, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(data.camera()).resize((1003, 801)).save(
        tmp_path / "1.jpg", exif=exif, quality=95
    )
    with Image.open(tmp_path / "1.jpg") as image:
        expected = fr.extract(np.asarray(image), max_side=250, max_features=50).points
    decoded_sizes, load = set(), JpegImagePlugin.JpegImageFile.load

    def record_size(image):
        decoded_sizes.add(image.size)
        return load(image)

    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", record_size)
    build_database(tmp_path / "database.db", tmp_path, max_side=250, max_features=50)
    [keypoints] = read_matrices(tmp_path / "database.db", "keypoints", "<f4")
    assert decoded_sizes == {(251, 201)}
    assert np.median(fr.nearest(keypoints[:, :2] - 0.5, expected, 1)[1]) < 0.3
