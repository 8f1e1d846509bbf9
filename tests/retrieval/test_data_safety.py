"""What a save may destroy, must erase and must keep, for each class that can be saved."""

import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastransac as fr
from fastransac._storage import system

from .faults import FAULTS, inject_fault
from .scenes import (
    build_index,
    build_recognizer,
    get_rankings,
    get_signature_bytes,
    make_texture,
    make_view,
    read_directory_bytes,
)

KINDS = ["vocabulary", "index", "recognizer"]
MUTABLE_KINDS = KINDS[1:]
TESTS = Path(__file__).parent.parent


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.fixture
def build(vocabulary):
    def build(kind, seeds=(0, 1, 2)):
        if kind == "vocabulary":
            return vocabulary
        instance = fr.Index(vocabulary) if kind == "index" else fr.Recognizer()
        for seed in seeds:
            add_entry(instance, seed)
        return instance

    return build


def add_entry(instance, seed):
    value = make_view("floats", seed) if isinstance(instance, fr.Index) else make_texture(seed)
    instance.add(f"object-{seed}", value)


def get_seeds(instance):
    return sorted(int(name.removeprefix("object-")) for name in instance.names)


def test_save_of_two_new_indexes_to_one_path_merges_them(vocabulary, path):
    first, second = build_index(vocabulary, range(10)), build_index(vocabulary, range(8, 20))
    first.save(path)
    second.save(path)
    first.save(path)
    for index in (first, second, fr.Index.open(path)):
        assert get_rankings(index) == get_rankings(build_index(vocabulary, range(20)))


@pytest.mark.parametrize("kind", MUTABLE_KINDS)
@pytest.mark.parametrize("is_second_created_later", [False, True])
@pytest.mark.parametrize("save_order", ["ABA", "AABA", "ABBA", "ABAB"])
def test_save_of_two_new_objects_in_any_order_merges_or_raises(
    build, kind, is_second_created_later, save_order, path
):
    instances = {"A": build(kind, [0])}
    if not is_second_created_later:
        instances["B"] = build(kind, [1])
    for name in save_order:
        if name not in instances:
            instances[name] = build(kind, [1])
        with suppress(ValueError) if kind == "recognizer" else nullcontext():
            instances[name].save(path)
            assert get_seeds(type(instances[name]).open(path)) == get_seeds(instances[name])
    assert get_seeds(instances["A"]) == ([0, 1] if kind == "index" else [0])
    assert 1 in get_seeds(instances["B"])


def test_save_of_opened_index_does_not_restore_images_that_a_rebuild_omits(build, path):
    build("index").save(path)
    opened = fr.Index.open(path)
    build("index", [0]).save(path)
    with pytest.raises(ValueError, match="no history in common"):
        opened.save(path)
    assert (get_seeds(opened), get_seeds(fr.Index.open(path))) == ([0, 1, 2], [0])


def test_save_of_new_indexes_from_racing_threads_keeps_all_images(vocabulary, path):
    indexes, barrier = (
        [build_index(vocabulary, [scene]) for scene in range(8)],
        threading.Barrier(8),
    )
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: (barrier.wait(), index.save(path)), indexes))
    assert sorted(fr.Index.open(path).names) == list(range(8))
    assert os.listdir(path.parent) == ["file"]


@pytest.mark.parametrize("kind", MUTABLE_KINDS)
def test_save_of_second_new_object_that_cannot_merge_raises(build, kind, path):
    first = build(kind)
    second = build(kind, []) if kind == "recognizer" else fr.Index(fr.Vocabulary.train(np.eye(32)))
    first.save(path)
    with pytest.raises(ValueError, match="another writer"):
        second.save(path)
    assert get_seeds(type(first).open(path)) == [0, 1, 2]
    second.save(path, overwrite=True)
    assert type(first).open(path).names == []


@pytest.mark.parametrize("kind", MUTABLE_KINDS)
@pytest.mark.parametrize("replacement", ["rebuilt", "restored"])
def test_save_after_file_was_replaced_raises_and_keeps_both(build, kind, replacement, path):
    first = build(kind, [3])
    first.save(path)
    backup = shutil.copy(path, path.with_name("backup"))
    add_entry(first, 0)
    first.save(path)
    if replacement == "rebuilt":
        build(kind, [3]).save(path)
    else:
        system.replace_file(str(backup), str(path))
    with pytest.raises(ValueError, match="no history in common"):
        first.save(path)
    assert (get_seeds(first), get_seeds(type(first).open(path))) == ([0, 3], [3])
    first.save(path, overwrite=True)
    assert get_seeds(type(first).open(path)) == [0, 3]


def test_save_after_rename_merges_changes_of_other_writer(build, path):
    build("index").save(path)
    first, second = fr.Index.open(path), fr.Index.open(path)
    add_entry(first, 3)
    add_entry(second, 4)
    first.save(path)
    moved = path.with_name("moved")
    system.replace_file(str(path), str(moved))
    second.save(moved)
    assert get_seeds(fr.Index.open(moved)) == [0, 1, 2, 3, 4]


def test_save_of_removal_does_not_delete_replacement_by_other_writer(build, path):
    build("index").save(path)
    first, second = fr.Index.open(path), fr.Index.open(path)
    first.remove("object-1")
    second.remove("object-1")
    second.add("object-1", make_view("floats", 40))
    second.save(path)
    with pytest.raises(ValueError, match="different image named 'object-1'"):
        first.save(path)
    assert fr.Index.open(path).search(make_view("floats", 40))[0].name == "object-1"


@pytest.mark.parametrize("kind", MUTABLE_KINDS)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("change", ["create", "add", "remove"])
def test_save_with_fault_at_each_step_leaves_old_or_new_state(build, kind, fault, change, tmp_path):
    original, outcomes = build(kind, [0, 1]), set()
    original.save(tmp_path / "original")
    expected = {"create": [None, (0, 1)], "add": [(0, 1), (0, 1, 2)], "remove": [(0, 1), (0,)]}
    for step in itertools.count():
        path = tmp_path / str(step) / "file"
        path.parent.mkdir()
        source = tmp_path / "original"
        instance = type(original).open(source if change == "create" else shutil.copy(source, path))
        if change == "add":
            add_entry(instance, 2)
        elif change == "remove":
            instance.remove("object-1")
        with inject_fault(fault, step) as injector:
            instance.save(path)
        outcomes.add(tuple(get_seeds(type(original).open(path))) if path.exists() else None)
        if fault != "kill":
            with inject_fault():
                instance.save(path)
            assert tuple(get_seeds(type(original).open(path))) == expected[change][1]
            assert os.listdir(path.parent) == ["file"]
        if not injector.has_fired:
            break
    assert outcomes == set(expected[change])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("existing", ["jpeg", "truncated", *KINDS])
def test_save_onto_foreign_file_raises_unless_overwrite(build, kind, existing, path):
    if existing == "jpeg":
        Image.fromarray(make_texture(0)).save(path, "jpeg")
    else:
        build(kind if existing == "truncated" else existing, [5]).save(path)
    if existing == "truncated":
        os.truncate(path, 1000)
    instance, before = build(kind, [0]), path.read_bytes()
    for overwrite in [False] if existing == kind else [False, None]:
        with pytest.raises(FileExistsError, match="exists" if overwrite is False else "overwrite="):
            instance.save(path, overwrite=overwrite)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["file"])
    instance.save(path, overwrite=None if existing == kind else True)
    assert repr(type(instance).open(path)) == repr(instance)


@pytest.mark.parametrize("kind", KINDS)
def test_save_onto_empty_file_succeeds(build, kind, path):
    instance = build(kind)
    path.touch()
    instance.save(path)
    assert repr(type(instance).open(path)) == repr(instance)


def test_save_does_not_replace_file_created_during_the_save(vocabulary, path, monkeypatch):
    monkeypatch.setattr(system, "sync_file", lambda _: path.write_bytes(b"foreign"))
    with pytest.raises(ValueError, match="another program"):
        vocabulary.save(path)
    assert read_directory_bytes(path.parent) == b"foreign"


@pytest.mark.parametrize("target", ["file", "new"])
def test_index_save_after_remove_erases_name_signatures_and_points(build, vocabulary, path, target):
    build("index", range(30)).save(path)
    index, features = fr.Index.open(path), make_view("floats", 17)
    markers = [b"object-17", features.points[0].astype("f4").tobytes()]
    markers += get_signature_bytes(vocabulary, features)
    assert all(marker in path.read_bytes() for marker in markers)
    index.remove("object-17")
    index.save(path.with_name(target))
    assert not any(marker in path.with_name(target).read_bytes() for marker in markers)
    expected = build("index", {*range(30)} - {17})
    assert get_rankings(fr.Index.open(path.with_name(target))) == get_rankings(expected)


@pytest.mark.parametrize("kind", MUTABLE_KINDS)
def test_save_erases_removal_that_was_first_saved_elsewhere(build, kind, path):
    instance = build(kind, range(8))
    instance.save(path)
    instance.remove("object-7")
    instance.save(path.with_name("copy"))
    instance.save(path)
    assert b"object-7" not in read_directory_bytes(path.parent)


@pytest.mark.parametrize("metadata", [{}, {"key": None}, {"key": []}, {"key": ["other"]}])
def test_index_save_erases_removed_metadata(build, path, metadata):
    index = build("index")
    index.metadata = {"key": ["confidential"]}
    index.save(path)
    index.metadata = metadata
    index.save(path)
    assert b"confidential" not in path.read_bytes()


@pytest.mark.parametrize("target", ["file", "new"])
@pytest.mark.parametrize("object_count", [4, 13])
def test_recognizer_save_after_remove_erases_name_pixels_and_words(path, target, object_count):
    build_recognizer(range(object_count)).save(path)
    recognizer = fr.Recognizer.open(path)
    view = recognizer._gallery.views["object-3"][0]
    markers = [b"object-3", view.thumbnail[64].tobytes(), *map(bytes, view.features.descriptors)]
    assert all(marker in path.read_bytes() for marker in markers)
    recognizer.remove("object-3")
    recognizer.save(path.with_name(target))
    data = path.with_name(target).read_bytes()
    assert not any(marker in data for marker in markers)
    # Without the object's influence on the vocabulary, all arrays are those of a fresh file.
    build_recognizer(seed for seed in range(object_count) if seed != 3).save(
        path.with_name("fresh")
    )
    fresh = path.with_name("fresh").read_bytes()
    assert data[64 : data.rindex(b'{"kind"')] == fresh[64 : fresh.rindex(b'{"kind"')]


@pytest.mark.parametrize("kind", KINDS)
def test_save_does_not_change_hard_linked_backup(build, kind, path):
    instance = build(kind, range(6))
    instance.save(path)
    backup, before = path.with_name("backup"), path.read_bytes()
    backup.hardlink_to(path)
    if kind != "vocabulary":
        add_entry(instance, 6)
    instance.save(path)
    assert backup.read_bytes() == before
    assert repr(type(instance).open(path)) == repr(instance)


def overwrite_in_place(path, method):
    size = path.stat().st_size
    new_size = {"empty": 0, "smaller": size // 3, "equal": size, "larger": 2 * size}[method]
    path.write_bytes(np.random.default_rng(0).bytes(new_size))


@pytest.mark.parametrize("method", ["empty", "smaller", "equal", "larger"])
@pytest.mark.parametrize("is_cached", [False, True])
def test_search_after_file_is_overwritten_raises(vocabulary, path, method, is_cached):
    build_index(vocabulary, range(100)).save(path)
    index = fr.Index.open(path)
    if is_cached:
        get_rankings(index)
    overwrite_in_place(path, method)
    with pytest.raises(ValueError, match="truncated or overwritten"):
        index.search(make_view("floats", 3))


@pytest.mark.parametrize("method", ["empty", "larger"])
def test_reading_overwritten_index_outside_search_raises(vocabulary, path, method):
    build_index(vocabulary, range(30)).save(path)
    index = fr.Index.open(path)
    overwrite_in_place(path, method)
    for call in (lambda _: index.names, index.__contains__, index.remove, index.save):
        with pytest.raises(ValueError, match=r"truncated|checksum"):
            call(path.with_name("copy"))
    assert os.listdir(path.parent) == ["file"]


def test_search_during_truncation_raises(vocabulary, path, monkeypatch):
    build_index(vocabulary, range(100)).save(path)
    index = fr.Index.open(path)
    # The truncation comes after the check that precedes a search.
    monkeypatch.setattr("fastransac._retrieval.queries.check_files_intact", lambda _: None)
    os.truncate(path, vocabulary.nbytes + 30_000)
    with pytest.raises(ValueError, match="truncated after it was opened"):
        get_rankings(index)


def test_vocabulary_and_recognizer_keep_working_after_truncation(vocabulary, tmp_path):
    vocabulary.save(tmp_path / "vocabulary")
    build_recognizer(range(12)).save(tmp_path / "recognizer")
    opened = fr.Vocabulary.open(tmp_path / "vocabulary")
    recognizer = fr.Recognizer.open(tmp_path / "recognizer")
    for path in tmp_path.iterdir():
        os.truncate(path, 0)
    query, scene = make_view("floats", 0), np.pad(make_texture(5), [(30, 30), (30, 30), (0, 0)])
    assert np.array_equal(opened.quantize(query), vocabulary.quantize(query))
    assert [detection.name for detection in recognizer.find(scene)] == ["object-5"]


def test_save_of_release_0_1_index_keeps_images_and_erases_removed_ones(path):
    """The file has appends, a tombstone, and a removed image in a segment that was superseded."""
    shutil.copy(TESTS / "retrieval" / "saved" / "removals.index", path)
    index, removed_names = fr.Index.open(path), [b"object-3s", b"object-21"]
    expected = fr.Index(index.vocabulary)
    for seed in (*range(3), *range(4, 21), 22):
        add_entry(expected, seed)
    assert all(name in path.read_bytes() for name in removed_names)
    assert (index.names, get_rankings(index)) == (expected.names, get_rankings(expected))
    index.save(path)
    index = fr.Index.open(path)
    assert (index.names, get_rankings(index)) == (expected.names, get_rankings(expected))
    assert index.metadata == {"saves": 4}
    assert not any(name in path.read_bytes() for name in removed_names)


def test_save_of_release_0_1_recognizer_keeps_views_and_drops_stale_index(path):
    shutil.copy(TESTS / "recognition" / "saved" / "tiles.recognizer", path)
    recognizer = fr.Recognizer.open(path)
    assert b"index/vocabulary" in path.read_bytes()
    recognizer.save(path)
    assert b"index/vocabulary" not in path.read_bytes()
    for name, (view,) in fr.Recognizer.open(path)._gallery.views.items():
        assert np.array_equal(view.thumbnail, recognizer._gallery.views[name][0].thumbnail)
    assert fr.Recognizer.open(path).names == ["colour", "grey"]
