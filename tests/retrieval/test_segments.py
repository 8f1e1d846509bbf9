"""Segments that are large enough to be built in parallel, and to get a table of their words."""

import numpy as np
import pytest

import fastransac as fr
from fastransac._core import retrieval as core
from fastransac._retrieval.encoding import EncodedImage
from fastransac._retrieval.segments import Segment, merge_segments


@pytest.mark.parametrize("word_count", [1, 65, 5000])
@pytest.mark.parametrize("threads", [1, 2])
def test_build_and_merge_equal_stable_sort_by_word(word_count, threads):
    rng, images = np.random.default_rng(0), {}
    for image, count in enumerate([0, *rng.integers(0, 3000, 40)]):
        words = rng.integers(0, word_count, count, "u4")
        words[::50] = core.NO_WORD
        signatures, points = rng.integers(0, 2**64, count, "u8"), rng.random((count, 2), "f4")
        images[b"%d" % image] = EncodedImage(words, signatures, points)
    words, signatures, points = map(np.concatenate, [*zip(*images.values(), strict=True)][:3])
    numbers = np.repeat(range(41), [len(image.words) for image in images.values()])
    order = np.argsort(words, kind="stable")[: np.count_nonzero(words != core.NO_WORD)]
    distinct_words, starts = np.unique(words[order], return_index=True)
    sizes = [(np.bincount(x.words[x.words != core.NO_WORD]) ** 1.5).sum() for x in images.values()]

    items = list(images.items())
    parts = [Segment.build(word_count, dict(part)) for part in (items[:9], items[9:])]
    for segment in (
        Segment.build(word_count, images, threads),
        merge_segments(word_count, parts, threads),
    ):
        arrays = {name: array.array for name, array in segment.arrays.items()}
        assert np.array_equal(arrays["words"], distinct_words)
        assert np.array_equal(arrays["starts"], [*starts, len(order)])
        assert np.array_equal(arrays["images"], numbers[order])
        assert np.array_equal(arrays["signatures"], signatures[order])
        assert np.array_equal(arrays["points"], points[order].ravel())
        np.testing.assert_allclose(arrays["weights"], np.maximum(sizes, 1) ** -0.5, rtol=1e-6)


def test_search_in_saved_long_posting_lists_equals_search_in_many_segments(tmp_path):
    images = np.random.default_rng(0).random((700, 1000, 16), "f4")
    vocabulary = fr.Vocabulary.train(images[:5], depth=3)
    whole, fragmented = fr.Index(vocabulary), fr.Index(vocabulary)
    whole.add_batch(enumerate(images))
    whole.save(tmp_path / "index")
    for start, end in [(0, 600), (600, 690), (690, 699), (699, 700)]:
        fragmented.add_batch(enumerate(images[start:end], start))
        assert len(fragmented.names) == end
    expected = [(hit.name, hit.score) for hit in fragmented.search(images[695], 50)]
    assert expected[0][0] == 695
    opened = fr.Index.open(tmp_path / "index")
    # The first search reads the file, the second fills the cache, and the third reads that.
    for _ in range(3):
        assert [(hit.name, hit.score) for hit in opened.search(images[695], 50)] == expected
