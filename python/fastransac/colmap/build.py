"""Builds or completes a COLMAP database: extraction, pair selection, matching, verification."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import (
    Indices,
    as_choice,
    as_flag,
    as_integer,
    as_matrix,
    as_number,
    as_real_array,
    as_seed,
    as_threads,
)
from .._directories import make_natural_sort_key, walk_image_files
from .._features.extraction import as_max_side
from . import pairing, store
from .cameras import CAMERA_MODEL, CameraOptions
from .extraction import ImageFiles, add_images
from .masks import Masks
from .schema import PAIR_ID_BASE
from .validation import validate_run
from .verification import verify_pairs

NEIGHBOURS = 20
THRESHOLD = 2.0


@dataclass(frozen=True)
class Summary:
    """The contents of a database. True if any pair is verified."""

    images: int
    pairs: int  # The pairs that were matched, whether or not they were verified.
    verified_pairs: int  # Watermarks are not counted, here or in `inliers`.
    inliers: int
    skipped: tuple[str, ...]  # A message for each file that could not be used.

    def __bool__(self) -> bool:
        return self.verified_pairs > 0


def build_database(
    database: str | os.PathLike[str],
    images: str | os.PathLike[str] | None = None,
    *,
    pairs: str | Iterable[tuple[str, str]] = "exhaustive",
    neighbours: int = NEIGHBOURS,
    max_features: int | None = None,
    max_side: int | None = None,
    camera_model: str = CAMERA_MODEL,
    camera_params: ArrayLike | None = None,
    single_camera: bool = False,
    masks: str | os.PathLike[str] | None = None,
    camera_mask: str | os.PathLike[str] | None = None,
    threshold: float = THRESHOLD,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Summary:
    """Adds whatever a COLMAP database lacks: images, SIFT features, matches and their geometry.

    Nothing in the database is changed or removed, so a second call resumes an interrupted one,
    or adds new images. An existing database keeps its schema, and a new one works in COLMAP 3.8
    to 4.x. The arguments and the database are checked before the first write.

    Args:
        database: the path of the database, which is created if it does not exist.
        images: a directory of images, searched recursively. Without it, the stored features
            and matches are used.
        pairs: "exhaustive"; "sequential", each image with the next `neighbours` in natural order;
            "index", each with the `neighbours` most similar; or pairs of image names. Pairs with
            matches in the database are verified too.
        max_features: per new image. By default 8,000, or 12,000 above 4.2 megapixels.
        max_side: as for `extract`. Keypoints are in the original's pixels.
        camera_model: COLMAP's name for the model of new cameras.
        camera_params: that model's parameters, in COLMAP's order and pixels, for new images of one
            size. By default COLMAP takes the focal length from EXIF, or guesses it.
        single_camera: whether new images of one size use one camera even with unknown intrinsics.
        masks: a directory with a mask for each new image: `a/b.jpg.png` or `a/b.png` for `a/b.jpg`.
            Black pixels get no keypoints. An image without a mask is skipped.
        camera_mask: the path of a mask for all new images.
        threshold: the largest residual of an inlier, in pixels.

    >>> from PIL import Image
    >>> scene = np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8)
    >>> os.mkdir("photos")
    >>> for left in (0, 40):
    ...     Image.fromarray(scene[:, left : left + 256]).save(f"photos/{left}.png")
    >>> build_database("database.db", "photos")
    Summary(images=2, pairs=1, verified_pairs=1, inliers=..., skipped=())
    """
    path, seed, threads = Path(database), as_seed(seed), as_threads(threads)
    neighbours = as_integer("neighbours", neighbours, 1)
    max_features = None if max_features is None else as_integer("max_features", max_features, 1)
    max_side = as_max_side(max_side)
    threshold = as_number("threshold", threshold, 1e-6, 1e6)
    selection = _as_pair_selection(pairs)
    params = None
    if camera_params is not None:
        values = as_real_array("camera_params", camera_params)
        params = tuple(as_matrix("camera_params", values, (values.size,)).tolist())
    cameras = CameraOptions.parse(camera_model, params, as_flag("single_camera", single_camera))
    mask_files = Masks(masks, camera_mask)
    progress = as_flag("progress", progress)
    skipped: list[str] = []
    directory = Path("" if images is None else images)
    paths: Iterable[Path] = ()
    if images is not None:
        paths = walk_image_files(directory, lambda _, message: skipped.append(message))
    names = [file.relative_to(directory).as_posix() for file in paths]
    names = [name for name in names if not mask_files.is_mask_file(directory, name)]
    if images is not None and not names:
        raise ValueError(f"{images}: holds no images")
    if images is None and not path.exists():
        raise FileNotFoundError(f"{path}: there is no such database, and no directory of images")

    with store.open_for_reading(path) as connection:
        files = ImageFiles(directory, _remove_extracted(connection, names), mask_files)
        validate_run(connection, files, cameras, selection)

    with store.open_for_writing(path, cameras.model_id) as connection:
        with connection.begin_transaction():
            connection.write_missing_frames()
        skipped += add_images(connection, files, cameras, max_features, max_side, threads, progress)
        id_pairs = _select_pairs(connection, selection, neighbours, seed, threads, progress)
        unverified_pairs = np.array(connection.read_unverified_pairs(), np.int64).reshape(-1, 2)
        id_pairs = _sort_distinct_pairs(np.vstack([id_pairs, unverified_pairs]))
        verify_pairs(connection, id_pairs, threshold, seed, threads, progress)
        inlier_counts = connection.read_inlier_counts()
        return Summary(
            len(connection.read_images()),
            len(inlier_counts),
            int(np.count_nonzero(inlier_counts)),
            sum(inlier_counts),
            tuple(skipped),
        )


def _as_pair_selection(pairs: str | Iterable[tuple[str, str]]) -> str | list[tuple[str, str]]:
    if isinstance(pairs, str):
        return as_choice("pairs", pairs, pairing.STRATEGIES)
    name_pairs = []
    for pair in pairs:
        if np.shape(pair) != (2,) or not all(isinstance(name, str) for name in pair):
            raise ValueError(f"pairs: {pair!r} is not the names of two images")
        name_pairs.append((pair[0], pair[1]))
    return name_pairs


def _sort_distinct_pairs(id_pairs: Indices) -> Indices:
    """Each pair of two different images once, with the smaller id first."""
    first, second = np.minimum(*id_pairs.T), np.maximum(*id_pairs.T)
    # For the most exhaustive pairs, `np.unique` takes many seconds, and cannot be interrupted.
    pair_ids = np.sort((first * PAIR_ID_BASE + second)[first != second])
    distinct_ids = pair_ids[np.diff(pair_ids, prepend=-1) > 0]
    return np.column_stack(np.divmod(distinct_ids, PAIR_ID_BASE))


def _remove_extracted(database: store.Database, names: list[str]) -> list[str]:
    images, keypoint_counts = database.read_images(), database.read_row_counts("keypoints")
    return [
        name for name in names if name not in images or images[name].image_id not in keypoint_counts
    ]


def _select_pairs(
    database: store.Database,
    selection: str | list[tuple[str, str]],
    neighbours: int,
    seed: int,
    threads: int | None,
    progress: bool,
) -> Indices:
    """`(P, 2)` ids of images that have descriptors."""
    formats = database.read_descriptor_formats()
    ids_by_name = {
        name: image.image_id
        for name, image in database.read_images().items()
        if image.image_id in formats
    }
    if not isinstance(selection, str):
        id_pairs = [
            (ids_by_name[first], ids_by_name[second])
            for first, second in selection
            if first in ids_by_name and second in ids_by_name
        ]
        return np.array(id_pairs, np.int64).reshape(-1, 2)
    ids = [ids_by_name[name] for name in sorted(ids_by_name, key=make_natural_sort_key)]
    if selection == "exhaustive":
        index_pairs = pairing.select_exhaustive_pairs(len(ids))
    elif selection == "sequential":
        index_pairs = pairing.select_sequential_pairs(len(ids), neighbours)
    else:
        index_pairs = pairing.select_similar_pairs(
            lambda index: database.read_descriptors(ids[index], formats[ids[index]]),
            len(ids),
            neighbours,
            seed,
            threads,
            progress,
        )
    return np.array(ids, np.int64)[index_pairs]
