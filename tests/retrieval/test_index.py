import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastransac as fr
from fastransac._retrieval import segments

from .scenes import KINDS, build_index, get_rankings, make_view, train_vocabulary


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("depth", [None, 1, 6])
def test_search_ranks_true_scene_first(kind, depth):
    index = build_index(train_vocabulary(kind, depth=depth), range(20, 40), kind)
    for scene in range(20, 40):
        first, *others = index.search(make_view(kind, scene, noise=1), k=2)
        assert (first.name, first.fit) == (scene, None)
        assert all(first.score > 2 * other.score for other in others)


def test_search_matches_when_each_word_has_one_pattern():
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(200, 64))
    pattern_indices = [rng.choice(200, 15, replace=False) for _ in range(300)]
    images = [patterns[indices] + rng.normal(0, 0.05, (15, 64)) for indices in pattern_indices]
    index = fr.Index(fr.Vocabulary.train(images))
    for name, rows in enumerate(images):
        index.add(name, rows)
    queries = [
        patterns[indices] + rng.normal(0, 0.05, (15, 64)) for indices in pattern_indices[:50]
    ]
    assert [hits[0].name for hits in index.search_batch(queries)] == list(range(50))


@pytest.mark.parametrize("seed", range(6))
def test_search_after_random_operations_equals_fresh_index(seed, vocabulary, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_MAX_MERGE_POSTINGS", 1000)
    rng, index, live_scenes = np.random.default_rng(seed), fr.Index(vocabulary), []
    for action in rng.choice(list("aaaarrrmsop"), 70):
        absent = [scene for scene in rng.permutation(60).tolist() if scene not in live_scenes]
        if action == "a":
            index.add(absent[0], make_view("floats", absent[0]))
            live_scenes.append(absent[0])
        elif action == "r" and live_scenes:
            index.remove(live_scenes.pop(rng.integers(len(live_scenes))))
        elif action == "m":
            other = build_index(vocabulary, absent[:5])
            get_rankings(other)
            other.remove(absent[4])
            index.merge(other)
            live_scenes += absent[:4]
        elif action == "s":
            assert get_rankings(index) == get_rankings(build_index(vocabulary, sorted(live_scenes)))
        elif action == "o":
            index.save(tmp_path / "index")
            index = fr.Index.open(tmp_path / "index")
        elif action == "p":
            index = pickle.loads(pickle.dumps(index))
    assert (index.names, len(index)) == (live_scenes, len(live_scenes))
    assert get_rankings(index) == get_rankings(build_index(vocabulary, sorted(live_scenes)))


def test_search_with_verify_ranks_true_view_above_scrambled_copy(vocabulary):
    index, original = build_index(vocabulary, range(10)), make_view("floats", 40)
    index.add("part", original[:40])
    index.add("scrambled", fr.Features(original.points[::-1], original.descriptors))
    query = make_view("floats", 40, noise=1)
    assert index.search(query)[0].name == "scrambled"
    first, second, third = index.search(query, k=3, verify=2)
    assert (first.name, bool(first.fit), second.fit.status) == ("part", True, "no_consensus")
    assert third.fit is None
    assert first.fit.inliers.sum() > 30
    inliers = first.fit.inliers
    np.testing.assert_allclose(first.x1[inliers], 2 * first.x2[inliers] + 5, atol=1e-3)
    np.testing.assert_allclose(first.fit.transform([[25, 45]]), [[10, 20]], atol=1e-3)
    assert index.search(query, k=1, verify=5, estimator=fr.fit_affine)[0].fit.kind == "affine"


def test_search_weights_features_by_response(vocabulary):
    subject, background = make_view("floats", 1, count=500), make_view("floats", 2, count=1500)
    index = fr.Index(
        fr.Vocabulary.train([make_view("floats", scene, count=2000) for scene in range(3, 20)])
    )
    index.add("subject", subject)
    index.add("background", background)
    rows = np.vstack([background.descriptors, subject.descriptors])
    assert index.search(rows)[0].name == "background"
    assert index.search(fr.Features(rows[:, :2], rows, responses=range(2000)))[0].name == "subject"


def test_search_batch_equals_single_searches(vocabulary):
    index, queries = (
        build_index(vocabulary, range(30)),
        [make_view("floats", s, 1) for s in range(30)],
    )
    singles = [index.search(query, 5, 5, scene, threads=1) for scene, query in enumerate(queries)]
    assert index.search_batch(queries, 5, 5, range(30), threads=2) == singles
    assert all(hit.name != scene for scene, hits in enumerate(singles) for hit in hits)


@pytest.mark.parametrize("threads", [1, 2])
def test_add_batch_equals_single_adds(vocabulary, threads):
    def yield_reused_buffer():
        buffer = make_view("floats", 0).descriptors
        for scene in range(30):
            buffer[:] = make_view("floats", scene).descriptors
            yield scene, buffer

    for images, extract in (
        (yield_reused_buffer(), None),
        (yield_reused_buffer(), np.asarray),
        ({scene: make_view("floats", scene) for scene in range(30)}, None),
    ):
        index = fr.Index(vocabulary)
        index.add_batch(images, extract=extract, threads=threads)
        assert get_rankings(index) == get_rankings(build_index(vocabulary, range(30)))
    with pytest.raises(ValueError, match=r"images\[1\]: features has 256 bits"):
        index.add_batch({40: make_view("floats", 40), 41: make_view("bits", 41)}, threads=threads)
    with pytest.raises(ValueError, match="already has an image named 3"):
        index.add_batch({3: make_view("floats", 3)}, threads=threads)
    with pytest.raises(TypeError, match="pairs, not Features"):
        index.add_batch([make_view("floats", 3)], threads=threads)
    assert index.names == [*range(30), 40]


def test_names_keep_type_after_save_and_break_score_ties(vocabulary, tmp_path):
    index = fr.Index(vocabulary)
    for name in ["7", "é\udcff\0", np.int64(7), Path("a.jpg"), "", *range(100, 200)]:
        index.add(name, make_view("floats", 0))
    index.save(tmp_path / "index")
    index = fr.Index.open(tmp_path / "index")
    assert index.names[:5] == ["7", "é\udcff\0", 7, "a.jpg", ""]
    assert [hit.name for hit in index.search(make_view("floats", 0), 3, exclude=[101])] == [
        100,
        102,
        103,
    ]


def test_search_with_empty_index_or_query_returns_no_hits(vocabulary, tmp_path):
    index, query = fr.Index(vocabulary), make_view("floats", 0)
    index.save(tmp_path / "index")
    assert fr.Index.open(tmp_path / "index").search(query, verify=5) == []
    index.add("blank", query[:0])
    index.add("not finite", np.full((3, 32), np.nan))
    assert index.search(query, verify=5) == []
    index.add("real", query)
    assert (
        index.search([])
        == index.search(np.full((3, 32), np.nan))
        == index.search(query[:0], verify=3)
        == []
    )


def test_search_finds_images_beyond_segment_capacity(vocabulary):
    index, empty_descriptors = fr.Index(vocabulary), np.empty((0, 32), "f4")
    for name in range(66_000):
        index.add(
            name, make_view("floats", name) if name in (65_535, 65_999) else empty_descriptors
        )
    assert [index.search(make_view("floats", name, 1))[0].name for name in (65_535, 65_999)] == [
        65_535,
        65_999,
    ]


def test_search_is_correct_during_concurrent_adds(vocabulary):
    index = build_index(vocabulary, range(5))

    def add():
        for scene in range(5, 60):
            index.add(scene, make_view("floats", scene))

    with ThreadPoolExecutor(4) as pool:
        add_future = pool.submit(add)
        actual = pool.map(lambda n: index.search(make_view("floats", n % 5, 1))[0].name, range(150))
        assert list(actual) == [0, 1, 2, 3, 4] * 30
        add_future.result()
    assert get_rankings(index) == get_rankings(build_index(vocabulary, range(60)))


def test_index_with_invalid_arguments_raises_and_is_unchanged(vocabulary):
    index, rows = build_index(vocabulary, range(3)), make_view("floats", 9).descriptors
    with pytest.raises(ValueError, match="already has an image named 1"):
        index.add(1, rows)
    with pytest.raises(ValueError, match="already has an image named 2"):
        index.merge(build_index(vocabulary, [5, 2]))
    with pytest.raises(ValueError, match="different vocabularies"):
        index.merge(fr.Index(train_vocabulary("floats", seed=1)))
    with pytest.raises(ValueError, match=r"256 bits .* 32 floats"):
        index.add("bits", make_view("bits", 0))
    with pytest.raises(KeyError, match="no image named 'x'"):
        index.remove("x")
    with pytest.raises(TypeError, match="must be Features"):
        index.search(rows, verify=1)
    assert index.names == [0, 1, 2]
    assert None not in index
    index.add("bare", rows)
    with pytest.raises(ValueError, match="'bare' was added without"):
        index.search(make_view("floats", 9), verify=1)
