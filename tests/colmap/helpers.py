"""Inspects databases through SQLite and pycolmap, independently of the code under test."""

import sqlite3
from contextlib import closing

import pycolmap
import pytest
from PIL import ExifTags, Image
from skimage import data

from fastransac.colmap import build_database

WALL = data.gravel()
STEP = 60


def open_with_pycolmap(path):
    """This migrates the file to COLMAP 4's schema."""
    return closing(pycolmap.Database.open(path))


def execute_sql(path, query, *parameters):
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        return connection.execute(query, parameters).fetchall()


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def read_schema(path):
    statements = execute_sql(path, "SELECT sql FROM sqlite_master")
    return statements, execute_sql(path, "PRAGMA user_version")


def read_verified_pairs(path):
    """For each verified pair of names: its geometry, and its inliers' points."""
    pairs = {}
    with open_with_pycolmap(path) as database:
        for pair, geometry in zip(*database.read_two_view_geometries(), strict=True):
            if len(geometry.inlier_matches):
                ids = pycolmap.pair_id_to_image_pair(pair)
                rows = zip(ids, geometry.inlier_matches.T, strict=True)
                points = [database.read_keypoints(image)[row, :2] for image, row in rows]
                pairs[tuple(database.read_image(image).name for image in ids)] = geometry, *points
    return pairs


def assert_rejected_without_write(path, message, *arguments, error=ValueError, **options):
    before = path.read_bytes() if path.exists() else None
    with pytest.raises(error, match=message):
        build_database(path, *arguments, **options)
    assert (path.read_bytes() if path.exists() else None) == before


def make_exif(make=None, model=None, focal_length=None, gps=None, orientation=None):
    """`focal_length` is the 35 mm equivalent, and `gps` has the values of GPS tags 1 to 6."""
    exif, tags = Image.Exif(), ExifTags.Base
    for tag, value in {tags.Make: make, tags.Model: model, tags.Orientation: orientation}.items():
        if value is not None:
            exif[tag] = value
    if focal_length is not None:
        exif[ExifTags.IFD.Exif] = {tags.FocalLengthIn35mmFilm: focal_length}
    if gps is not None:
        exif[ExifTags.IFD.GPSInfo] = dict(enumerate(gps, 1))
    return exif
