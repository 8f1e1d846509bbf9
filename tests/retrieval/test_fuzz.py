"""Reading a mutated file either succeeds or raises a ValueError that states the cause."""

import copy
import json
from contextlib import contextmanager

import numpy as np
import pytest

import fastransac as fr
from fastransac._storage import ChecksummedArray, open_writer, read_file
from fastransac._storage.layout import HEADER_BYTES, Header, compute_digest

from .scenes import build_index, make_view
from .test_vocabulary import make_orb_slam_tree

INVALID_VALUES = [
    None,
    True,
    -1,
    0,
    3,
    2**31,
    2**64,
    0.5,
    float("nan"),
    "",
    "x",
    [],
    [[]],
    [1, 2],
    {},
]


@pytest.fixture
def file(vocabulary, tmp_path):
    index = build_index(vocabulary, range(8))
    index.save(tmp_path / "index")
    index.add("later", make_view("floats", 9))
    index.remove(1)
    index.save(tmp_path / "index")
    return tmp_path / "index"


@contextmanager
def record_outcome(outcomes, path):
    try:
        yield
        outcomes.append("read")
    except ValueError as error:
        has_known_prefix = str(error).startswith(
            (f"{path}: ", "corrupt index", "verify needs keypoints")
        )
        outcomes.append("rejected" if has_known_prefix else str(error))


def exercise_index(path, other):
    index = fr.Index.open(path)
    assert len(index.names) == len(index)
    # The mutated file may validly describe another vocabulary.
    if index.vocabulary != other.vocabulary or repr(index.vocabulary) != repr(other.vocabulary):
        return
    hits = index.search(make_view("floats", 3, noise=1), verify=1, exclude=[2])
    assert all(hit.score > 0 for hit in hits)
    index.merge(other)
    index.search(make_view("floats", 20))


def test_open_with_mutated_arrays_and_valid_checksums_succeeds_or_raises(file, vocabulary):
    snapshot = read_file(file, "index", lambda snapshot: snapshot)
    rng, outcomes = np.random.default_rng(0), []
    other = build_index(vocabulary, range(20, 30))
    for name, stored in snapshot.arrays.items():
        for kind in range(10):
            array = stored.array.copy()
            data = array.reshape(-1).view("u1")
            if kind < 6:
                offsets = rng.integers(len(data), size=4**kind)
                data[offsets] = rng.choice([0, 1, 127, 255], len(offsets))
            array = {6: array[:-1], 7: array[:0], 8: data[1:], 9: np.tile(data, 2)}.get(kind, array)
            with open_writer(file, "index") as writer:
                arrays = snapshot.arrays | {name: ChecksummedArray(array)}
                writer.commit(snapshot.metadata, arrays.items())
            with record_outcome(outcomes, file):
                exercise_index(file, other)
    assert set(outcomes) == {"read", "rejected"}


def iterate_json_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from iterate_json_paths(value[key], (*path, key))


def test_open_with_mutated_catalog_and_valid_checksums_succeeds_or_raises(file, vocabulary):
    original_bytes, rng, outcomes = file.read_bytes(), np.random.default_rng(0), []
    start, other = (
        Header.unpack("", original_bytes[:HEADER_BYTES]).offset,
        build_index(vocabulary, [20]),
    )
    catalog, texts = json.loads(original_bytes[start:]), [b"", b"\xff", b"[" * 100_000]
    for *parents, last in list(iterate_json_paths(catalog))[1:]:
        for choice in rng.permutation(len(INVALID_VALUES))[: 2 if "arrays" in parents else None]:
            corrupted = node = copy.deepcopy(catalog)
            for key in parents:
                node = node[key]
            node[last] = INVALID_VALUES[choice]
            texts.append(json.dumps(corrupted).encode())
    for number, text in enumerate(texts):
        path = file.with_name(str(number))
        header = Header(start, len(text), compute_digest(text)).pack()
        path.write_bytes(header + original_bytes[HEADER_BYTES:start] + text)
        with record_outcome(outcomes, path):
            exercise_index(path, other)
    assert set(outcomes) == {"read", "rejected"}


def test_from_orb_slam_with_mutated_text_succeeds_or_raises(tmp_path):
    text, rng, outcomes = "\n".join(make_orb_slam_tree()[0]).encode(), np.random.default_rng(0), []
    pieces = [b"", b" ", b"\n", b"-", b"0", b"9" * 30, b"1e9", b"nan", b"#", b"\0", b"\xff", b","]
    rows, path = rng.integers(0, 256, (20, 32), "u1"), tmp_path / "voc.txt"
    starts = np.flatnonzero(np.frombuffer(b"\n" + text, "u1") == 10)
    for _ in range(400):
        # The start of a line holds the tree's structure.
        offset = rng.choice(starts) + rng.choice([0, 1, 2, 3, rng.integers(130)])
        rest = text[offset + rng.choice([0, 1, 2, 130, len(text)]) :]
        path.write_bytes(text[:offset] + pieces[rng.integers(len(pieces))] + rest)
        with record_outcome(outcomes, path):
            vocabulary = fr.Vocabulary.from_orb_slam(path)
            assert set(vocabulary.quantize(rows)) <= set(range(len(vocabulary)))
    assert set(outcomes) == {"read", "rejected"}
