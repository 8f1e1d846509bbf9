"""Selects the image pairs to match. Each function returns `(P, 2)` indices of images."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arguments import Indices
from .._progress import progress_bar
from .._retrieval import Index, Vocabulary

STRATEGIES = ("exhaustive", "sequential", "index")
MAX_EXHAUSTIVE_IMAGES = 5000
_TRAINING_DESCRIPTORS = 200_000
_INDEXED_PER_IMAGE = 1500


def check_exhaustive_image_count(image_count: int) -> None:
    if image_count > MAX_EXHAUSTIVE_IMAGES:
        raise ValueError(
            f"exhaustive pairs are limited to {MAX_EXHAUSTIVE_IMAGES} images, "
            f"and there are {image_count}; use index or sequential pairs"
        )


def select_exhaustive_pairs(image_count: int) -> Indices:
    """Every unordered pair."""
    check_exhaustive_image_count(image_count)
    return np.column_stack(np.triu_indices(image_count, 1))


def select_sequential_pairs(image_count: int, neighbor_count: int) -> Indices:
    first, offset = np.mgrid[:image_count, 1 : min(neighbor_count, image_count) + 1].reshape(2, -1)
    return np.column_stack([first, first + offset])[first + offset < image_count]


def select_similar_pairs(
    read_descriptors: Callable[[int], Any],
    image_count: int,
    neighbor_count: int,
    seed: int,
    threads: int | None,
    progress: bool,
) -> Indices:
    """Pairs each image with its top hits in a vocabulary tree trained on these images."""

    def subsample_descriptors(image_index: int, size: int) -> Any:
        descriptors = read_descriptors(image_index)
        return descriptors[:: -(-len(descriptors) // size)].astype(np.float32)

    if image_count <= neighbor_count + 1:
        return select_sequential_pairs(image_count, neighbor_count)
    samples_per_image = max(1, _TRAINING_DESCRIPTORS // image_count)
    training = [
        subsample_descriptors(image_index, samples_per_image) for image_index in range(image_count)
    ]
    index = Index(Vocabulary.train(training, seed=seed, threads=threads))
    pairs = []
    with progress_bar(progress, 2 * image_count, "pairing", "step") as report_progress:
        for image_index in range(image_count):
            index.add(
                image_index, subsample_descriptors(image_index, _INDEXED_PER_IMAGE), threads=threads
            )
            if report_progress:
                report_progress(image_index + 1)
        for image_index in range(image_count):
            query = subsample_descriptors(image_index, _INDEXED_PER_IMAGE)
            hits = index.search(query, k=neighbor_count, exclude=[image_index], threads=threads)
            pairs += [(image_index, hit.name) for hit in hits]
            if report_progress:
                report_progress(image_count + image_index + 1)
    return np.array(pairs, np.int64).reshape(-1, 2)
