"""Checks, before the first write, that a run on a database can complete."""

from collections.abc import Collection
from itertools import islice

from . import pairing
from .cameras import CAMERA_MODEL, CameraOptions, find_params_error, list_supported_models
from .dependency import import_pycolmap
from .extraction import ImageFiles
from .records import SIFT_FORMAT, DescriptorFormat
from .store import Database


def validate_run(
    database: Database,
    files: ImageFiles,
    camera_options: CameraOptions,
    pairs: str | list[tuple[str, str]],
) -> None:
    """Raises a ValueError for anything that would fail, or be ignored, after a write."""
    if description := database.find_corrupt_matrix():
        raise ValueError(f"{database.path}: corrupt database: {description}")
    images = database.read_images()
    if isinstance(pairs, str):
        paired_names = set(images)
    else:
        known_names = {*images, *files.names}
        for pair in pairs:
            if not known_names.issuperset(pair):
                raise ValueError(f"pairs: {pair!r} is not the names of two images in the database")
        paired_names = set().union(*pairs)
    formats = database.read_descriptor_formats()
    formats_by_name = {
        name: formats[image.image_id] for name, image in images.items() if image.image_id in formats
    }
    if pairs == "exhaustive":
        pairing.check_exhaustive_image_count(len({*formats_by_name, *files.names}))
    matched_names = paired_names & formats_by_name.keys()
    _check_descriptors(database, files, formats_by_name, matched_names)
    unverified_names = _check_stored_matches(database)
    _check_stored_cameras(database, {*matched_names, *unverified_names, *files.names})
    _check_camera_options(database, files, camera_options)


def _check_descriptors(
    database: Database,
    files: ImageFiles,
    formats_by_name: dict[str, DescriptorFormat],
    matched_names: Collection[str],
) -> None:
    """The descriptors of `matched_names` must agree with their keypoints and with each other."""
    keypoint_counts = database.read_row_counts("keypoints")
    descriptor_counts = database.read_row_counts("descriptors")
    checked_names = {*matched_names, *files.names}
    for name, (image_id, _) in database.read_images().items():
        keypoint_count, count = keypoint_counts.get(image_id), descriptor_counts.get(image_id)
        if name in checked_names and count not in (None, keypoint_count):
            raise ValueError(
                f"{database.path}: {name} has {count} descriptors "
                f"but {keypoint_count or 'no'} keypoints"
            )
    examples = {formats_by_name[name]: name for name in sorted(matched_names, reverse=True)}
    if len(examples) > 1:
        description = ", ".join(f"{name} has {_format_type(key)}" for key, name in examples.items())
        raise ValueError(f"{database.path}: descriptor types cannot be matched: {description}")
    other_formats = set(formats_by_name.values()) - {SIFT_FORMAT}
    if other_formats and (new_image := next(files.read_sizes(), None)):
        raise ValueError(
            f"{database.path}: has {_format_type(min(other_formats))}, which cannot be matched "
            f"against SIFT; extract the features of {new_image[0]} with the same extractor first"
        )


def _format_type(descriptor_format: DescriptorFormat) -> str:
    types = import_pycolmap().FeatureExtractorType.__members__
    names = {int(value): name for name, value in types.items()}
    name = names.get(descriptor_format.type_id, f"type {descriptor_format.type_id}")
    return f"{name} descriptors of {descriptor_format.byte_count} bytes"


def _check_stored_matches(database: Database) -> set[str]:
    """Unverified matches must index existing keypoints. Returns the names of their images."""
    names = {image.image_id: name for name, image in database.read_images().items()}
    keypoint_counts = database.read_row_counts("keypoints")
    pairs = database.read_unverified_pairs()
    for pair in pairs:
        if pair[0] > pair[1] or not all(image_id in names for image_id in pair):
            raise ValueError(f"{database.path}: has matches for the invalid image ids {pair}")
        for image_id, max_index in zip(pair, database.read_matches(pair).max(axis=0), strict=True):
            if max_index >= (keypoint_count := keypoint_counts.get(image_id, 0)):
                raise ValueError(
                    f"{database.path}: a match refers to keypoint {max_index} of "
                    f"{names[image_id]}, which has {keypoint_count}"
                )
    return {names[image_id] for pair in pairs for image_id in pair}


def _check_stored_cameras(database: Database, names: Collection[str]) -> None:
    """The stored images among `names` must have valid cameras of a supported model."""
    cameras, models = database.read_cameras(), list_supported_models()
    for name, (_, camera_id) in database.read_images().items():
        if name not in names:
            continue
        label = f"{database.path}: camera {camera_id} of {name}"
        if camera_id not in cameras:
            raise ValueError(f"{label} does not exist")
        camera = cameras[camera_id]
        if camera.model_id not in models:
            raise ValueError(f"{label} has an unknown model (id {camera.model_id})")
        if error := find_params_error(camera.model_id, camera.params):
            raise ValueError(f"{label} is invalid: {error}")


def _check_camera_options(database: Database, files: ImageFiles, options: CameraOptions) -> None:
    """`camera_model` and `camera_params` must fit the new images, or describe a stored camera."""
    if options.model == CAMERA_MODEL and options.params is None:
        return
    images = database.read_images()
    stored_sizes = {
        camera.size for camera in database.read_cameras().values() if options.describes(camera)
    }
    new_names = [name for name in files.names if name not in images]
    sizes = ImageFiles(files.directory, new_names, files.masks).read_sizes()
    # Only `camera_params` needs every size.
    names_by_size = {size: name for name, size in islice(sizes, None if options.params else 1)}
    if images and not names_by_size and not stored_sizes:
        argument = "camera_params" if options.params else "camera_model"
        raise ValueError(
            f"{argument} applies to new images, but there are none, and the cameras of "
            f"{database.path} differ from it; start a new database to change them"
        )
    if not stored_sizes and not database.supports_camera_model(options.model_id):
        raise ValueError(
            f"camera_model {options.model} is unknown to the COLMAP version of {database.path}; "
            "open the database with a newer COLMAP first, or start a new one"
        )
    if options.params:
        options.check_image_sizes(names_by_size, stored_sizes)
