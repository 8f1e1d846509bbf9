import pickle

import numpy as np
import pytest

import fastransac as fr
from fastransac._retrieval.training import learn_projection

from .scenes import KINDS, make_view, train_vocabulary


@pytest.mark.parametrize("kind", KINDS)
def test_quantize_is_stable_under_noise_saving_and_thread_count(kind, tmp_path):
    vocabulary = train_vocabulary(kind, threads=1)
    assert 80 < len(vocabulary) < 160
    words = vocabulary.quantize(make_view(kind, 50))
    assert len(set(words)) > 50
    assert np.mean(words == vocabulary.quantize(make_view(kind, 50, noise=1))) > 0.5
    vocabulary.save(tmp_path / "words")
    opened = fr.Vocabulary.open(tmp_path / "words")
    for equivalent in (
        opened,
        pickle.loads(pickle.dumps(opened)),
        train_vocabulary(kind, threads=2),
    ):
        assert equivalent == vocabulary != train_vocabulary(kind, seed=1)
        assert np.array_equal(equivalent.quantize(make_view(kind, 50).descriptors), words)


def test_train_reaches_requested_depth_if_rows_suffice():
    assert len(train_vocabulary("floats", branching=3, depth=4)) == 81
    assert len(train_vocabulary("floats", branching=10, depth=9)) == 30 * 120
    assert len(fr.Vocabulary.train(np.ones((500, 8)), depth=3)) == 1


def test_train_is_independent_of_input_container():
    rows = np.random.default_rng(0).random((4, 100, 8))
    forms = rows.reshape(-1, 8).tolist(), rows, iter(rows), [[], *rows]
    assert {fr.Vocabulary.train(form) for form in forms} == {fr.Vocabulary.train(np.vstack(rows))}


def test_quantize_returns_minus_one_for_non_finite_rows():
    rows = np.random.default_rng(0).random((400, 8))
    rows[::9, 2], rows[1] = np.nan, np.inf
    words = fr.Vocabulary.train(rows).quantize(rows)
    assert np.array_equal(words >= 0, np.isfinite(rows).all(1))
    for unusable_rows in ([], np.full((5, 8), np.nan)):
        with pytest.raises(ValueError, match="to train on"):
            fr.Vocabulary.train(unusable_rows)


@pytest.mark.parametrize(
    ("kind", "rows", "message"),
    [
        ("bits", np.zeros((2, 32), "f4"), "32 floats .* 256 bits"),
        ("bits", make_view("bytes", 0), "32 bytes .* 256 bits"),
        ("floats", np.zeros((2, 64)), "64 floats .* 32 floats"),
        ("floats", make_view("bytes", 0), "32 bytes .* 32 floats"),
        ("bytes", make_view("bits", 0), "256 bits .* 32 bytes"),
    ],
)
def test_quantize_with_mismatched_descriptor_type_raises(kind, rows, message):
    with pytest.raises(ValueError, match=message):
        train_vocabulary(kind, depth=1).quantize(rows)


def make_orb_slam_tree():
    """DBoW2 text lines, and the tree as (center, word, children) for a reference."""
    rng, lines, words = np.random.default_rng(0), ["4 3  0 0"], []

    def add_children(parent, level):
        children, first = [], len(lines)
        for _ in range(rng.integers(2, 5)):
            center, leaf = rng.integers(0, 256, 32, "u1"), level == 3 or rng.random() < 0.2
            lines.append(f"{parent} {int(leaf)} {' '.join(map(str, center))}  {1.5 * leaf:g}")
            children.append([center, len(words) if leaf else None, None])
            words.extend([center] * leaf)
        for node, child in enumerate(children, first):
            child[2] = add_children(node, level + 1) if child[1] is None else None
        return children

    return lines, add_children(0, 1)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_from_orb_slam_words_equal_greedy_descent_reference(ending, tmp_path):
    lines, root = make_orb_slam_tree()
    (tmp_path / "voc.txt").write_bytes((ending.join(lines) + ending).encode())

    def find_word(row, children):
        _, word, grandchildren = min(
            children, key=lambda child: np.unpackbits(child[0] ^ row).sum()
        )
        return find_word(row, grandchildren) if grandchildren else word

    rows = np.random.default_rng(1).integers(0, 256, (300, 32), "u1")
    words = fr.Vocabulary.from_orb_slam(tmp_path / "voc.txt").quantize(rows)
    assert words.tolist() == [find_word(row, root) for row in rows]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda lines: lines[:1],
        lambda lines: lines[:6],
        lambda lines: lines[1:],
        lambda lines: [*lines[:-1], lines[-1][:40]],
        lambda lines: [*lines, "999 1" + " 0" * 33],
        lambda lines: [*lines[:-1], lines[-1].rsplit(" ", 3)[0] + " 256 1"],
        lambda lines: ["4 2 0 0", *lines[1:]],
    ],
)
def test_from_orb_slam_with_corrupt_file_raises(corrupt, tmp_path):
    (tmp_path / "voc.txt").write_text("\n".join(corrupt(make_orb_slam_tree()[0])))
    with pytest.raises(ValueError, match=r"voc\.txt: .*corrupt"):
        fr.Vocabulary.from_orb_slam(tmp_path / "voc.txt")


@pytest.mark.parametrize("dimension", [100, 1100])
def test_learn_projection_spans_leading_principal_axes(dimension):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(dimension, 64)))[0]
    signal = rng.normal(0, 2 * dimension**0.5, (700, 64)) @ axes.T
    residuals = np.rint(rng.normal(signal, 1)).astype(np.int16)
    projection = learn_projection(residuals, 0).astype(float)
    assert np.linalg.matrix_rank(projection) == 64
    assert np.linalg.norm(axes.T @ projection) > 0.99 * np.linalg.norm(projection)


@pytest.mark.parametrize("image_count", [1, 20])
def test_search_finds_noisy_copy_with_vocabulary_of_long_descriptors(image_count):
    rng = np.random.default_rng(0)
    images = rng.random((20, 30, 1500), np.float32)
    index = fr.Index(fr.Vocabulary.train(images[:image_count]))
    index.add_batch(enumerate(images))
    assert index.search(rng.normal(images[7], 0.02))[0].name == 7


def test_train_gives_one_word_for_identical_long_descriptors():
    assert len(fr.Vocabulary.train(np.ones((5, 2000)))) == 1
