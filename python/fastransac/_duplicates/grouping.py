"""Groups the copies among the images of an index."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from .._batches import map_batch
from .._directories import SkipHandler
from .._images import as_image
from .._progress import progress_bar
from .._retrieval import Index
from .._retrieval.encoding import EncodedImage
from .._retrieval.hit import Name
from .._retrieval.names import decode_name, encode_name
from .._retrieval.segments import Segment
from .candidates import Candidates
from .comparison import IDENTICAL
from .groups import merge_links
from .links import Link, find_links
from .thumbnails import read_thumbnail

READ_ERRORS = OSError, TypeError, ValueError
# The images of a batch are matched in parallel, and see the classes that earlier batches found.
_BATCH_SIZE = 128
# At most 100 MB.
_MAX_CACHED_THUMBNAILS = 1024
# An icon or a gradient with fewer features is also compared by a hash of its pixels.
_MIN_FEATURES = 32
# The range of a blank image's values, as a fraction of the full range, is at most this.
_MAX_BLANK_RANGE = 0.02


def group_indexed_images(
    index: Index,
    paths: Mapping[Name, Path],
    on_error: SkipHandler,
    seed: int,
    threads: int | None,
    progress: bool,
) -> list[list[Name]]:
    """The groups of copies among the images that `paths` names, in an index of RootSIFT."""
    other_keys = [encode_name(name) for name in index.names if name not in paths]
    segments = [segment.remove_images(other_keys) for segment in index._flush_pending()]
    names = [decode_name(key) for segment in segments for key in segment.core.get_names()]
    errors: dict[int, str] = {}

    def try_read[Result](function: Callable[[Path], Result], position: int) -> Result | None:
        try:
            return function(paths[names[position]])
        except READ_ERRORS as error:
            errors[position] = str(error)
            return None

    read = lru_cache(_MAX_CACHED_THUMBNAILS)(partial(try_read, read_thumbnail))
    labels = np.arange(len(names))

    def link_image(
        item: tuple[int, EncodedImage], _threads: int
    ) -> tuple[list[Link], bytes | None]:
        position, image = item
        candidates = Candidates(index.vocabulary, segments, position, image)
        # A periodic pattern has many features, but none that is distinctive enough to match.
        hash_image = _hash_pixels if len(image.words) < _MIN_FEATURES else hash_file
        return find_links(position, candidates, labels, read, seed), try_read(hash_image, position)

    links: list[Link] = []
    first_by_digest: dict[bytes, int] = {}
    completed_count = 0
    with progress_bar(progress, len(index) - len(other_keys), "comparing", "image") as report:
        for batch in _read_batches(segments):
            results = list(map_batch(link_image, batch, "images", threads))
            for (position, _), (new_links, digest) in zip(batch, results, strict=True):
                first = first_by_digest.setdefault(digest, position) if digest else position
                # The noise of a blank image has features too.
                if first != position and (
                    new_links or try_read(_hash_pixels, position) is not None
                ):
                    new_links = [Link(position, first, np.eye(3), IDENTICAL)]
                links += new_links
                equivalents = (labels[link.second] for link in new_links if link.is_equivalence)
                labels[position] = min(equivalents, default=position)
            completed_count += len(batch)
            if report:
                report(completed_count)
        groups = merge_links(links, read)
    for position, message in sorted(errors.items()):
        on_error(paths[names[position]], message)
    return [[names[position] for position in group] for group in groups]


def _read_batches(segments: Sequence[Segment]) -> Iterator[list[tuple[int, EncodedImage]]]:
    """The live images, with their positions."""
    first_position = 0
    for segment in segments:
        for start in range(0, segment.image_count, _BATCH_SIZE):
            images = segment.read_images(start, min(start + _BATCH_SIZE, segment.image_count))
            yield [
                (first_position + offset, image)
                for offset, image in enumerate(images, start)
                if not (segment.removed and segment.removed[offset])
            ]
        first_position += segment.image_count


def hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _hash_pixels(path: Path) -> bytes | None:
    """None for a blank image."""
    pixels = as_image("image", path)
    full_range = 255 if pixels.dtype == np.uint8 else 1
    if np.ptp(pixels, axis=(0, 1)).max() <= _MAX_BLANK_RANGE * full_range:
        return None
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()
