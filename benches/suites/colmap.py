"""Pose accuracy of COLMAP's mapper on our database and on COLMAP's."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pycolmap

import fastransac as fr

from ..harness import print_table, time_call


def build_with_pycolmap(database, image_directory, threads):
    extraction = pycolmap.FeatureExtractionOptions(num_threads=threads)
    pycolmap.extract_features(database, image_directory, extraction_options=extraction)
    pycolmap.match_exhaustive(database, pycolmap.FeatureMatchingOptions(num_threads=threads))


def build_with_fastransac(database, image_directory, threads):
    fr.colmap.build_database(database, image_directory, threads=threads)


def reconstruct(database, image_directory, threads, seed=0):
    options = pycolmap.IncrementalPipelineOptions(num_threads=threads, random_seed=seed)
    with tempfile.TemporaryDirectory() as output:
        models = pycolmap.incremental_mapping(database, image_directory, output, options)
    return max(models.values(), key=lambda model: model.num_reg_images())


def adjust_with_true_camera(model, K):
    """Removes the error of the mapper's centred principal point, which dominates the others."""
    for camera in model.cameras.values():
        camera.model = "PINHOLE"
        camera.params = [K[0, 0], K[1, 1], K[0, 2] + 0.5, K[1, 2] + 0.5]
    options = pycolmap.BundleAdjustmentOptions(refine_focal_length=False, print_summary=False)
    pycolmap.bundle_adjustment(model, options)


def compute_pose_errors(model, rotations, translations):
    """The mean rotation and translation direction errors over all view pairs, in degrees."""
    poses = {int(Path(i.name).stem): i.cam_from_world().matrix() for i in model.images.values()}
    angles = []
    for first, second in ((a, b) for a in poses for b in poses if a < b):
        rotation = poses[second][:, :3] @ poses[first][:, :3].T
        translation = poses[second][:, 3] - rotation @ poses[first][:, 3]
        true_rotation = rotations[second] @ rotations[first].T
        true_translation = translations[second] - true_rotation @ translations[first]
        # The skew-symmetric part is accurate at small angles, and with rounded ground truth.
        error = rotation @ true_rotation.T
        sines = (
            np.linalg.norm(error - error.T) / 8**0.5,
            np.linalg.norm(np.cross(translation, true_translation)),
        )
        angles.append(
            np.arctan2(sines, [(np.trace(error) - 1) / 2, translation @ true_translation])
        )
    return np.degrees(angles).mean(axis=0)


def run(settings):
    if not settings.data:
        print("\nThe colmap suite needs --data.")
        return
    pycolmap.logging.minloglevel = 2
    image_directory = settings.data / "scene"
    ground_truth = np.load(image_directory / "cameras.npz")
    rows = []
    for name, build in {
        "fastransac": build_with_fastransac,
        "pycolmap": build_with_pycolmap,
    }.items():
        if settings.is_selected(name):
            with tempfile.TemporaryDirectory() as directory:
                database = Path(directory, "database.db")
                seconds = time_call(partial(build, database, image_directory, settings.threads))[1]
                model = reconstruct(database, image_directory, settings.threads)
            errors = compute_pose_errors(model, ground_truth["R"], ground_truth["t"])
            adjust_with_true_camera(model, ground_truth["K"].reshape(-1, 3, 3)[0])
            errors = *errors, *compute_pose_errors(model, ground_truth["R"], ground_truth["t"])
            rows.append((name, seconds, model.num_reg_images(), model.num_points3D(), *errors))
    header = ["database from", "seconds", "registered", "points", "rotation °", "direction °"]
    print_table("COLMAP", [*header, "rotation °, true K", "direction °, true K"], rows)
