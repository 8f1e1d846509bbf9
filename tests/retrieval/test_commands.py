import itertools
import os

import pytest
from PIL import Image
from skimage import data

import fastransac as fr
from fastransac.cli import main

from .test_vocabulary import make_orb_slam_tree


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "photos" / "inner").mkdir(parents=True)
    images = {"a.png": data.camera(), "inner/$b_{$.jpg": data.astronaut(), "c.jpg": data.coins()}
    for name, pixels in images.items():
        Image.fromarray(pixels).reduce(2).save(tmp_path / "photos" / name)
    Image.fromarray(data.astronaut()).rotate(30).reduce(2).save(tmp_path / "query.jpg")
    Image.fromarray(data.chelsea()).reduce(2).save(tmp_path / "other.jpg")
    return tmp_path / "photos"


def test_search_command_finds_rotated_image_after_directory_moves(directory, run_cli):
    (directory / "broken.jpg").write_bytes(b"not a photo")
    status, result = run_cli("index", directory)
    assert (status, result["added"], list(result["unreadable"])) == (
        0,
        3,
        [str(directory / "broken.jpg")],
    )
    moved = directory.rename(directory.with_name("moved"))
    (moved / "c.jpg").unlink()
    sheet = directory.with_name("sheet.png")
    status, result = run_cli("search", moved, directory.with_name("query.jpg"), "--plot", sheet)
    assert (status, result["hits"][0]["path"]) == (0, str(moved / "inner" / "$b_{$.jpg"))
    assert [hit["verified"] for hit in result["hits"]] == [True, False, False]
    with Image.open(sheet) as figure:
        assert figure.width > 500
    assert run_cli("search", moved, directory.with_name("other.jpg"))[0] == 1
    assert (
        run_cli("search", moved, directory.with_name("query.jpg"), "--plot", moved / "a.png")[0]
        == 2
    )


def test_index_command_rerun_adds_only_new_images(directory, run_cli):
    run_cli("index", directory, "--method", "orb")
    directory.with_name("other.jpg").rename(directory / "new.jpg")
    (directory / "a.png").unlink()
    for options, counts in (([], (4, 1, 0)), (["--prune"], (3, 0, 1)), ([], (3, 0, 0))):
        result = run_cli("index", directory, *options)[1]
        assert (result["photos"], result["added"], result["removed"]) == counts
    assert run_cli("search", directory, directory / "new.jpg")[1]["hits"][0]["name"] == "new.jpg"
    assert "--method orb" in run_cli("index", directory, "--method", "sift")[1]["error"]


def test_index_command_reindexes_modified_image(directory, run_cli):
    run_cli("index", directory)
    directory.with_name("other.jpg").replace(directory / "c.jpg")
    os.utime(directory / "c.jpg", (10**9, 10**9))
    result = run_cli("index", directory)[1]
    assert (result["photos"], result["added"], result["removed"]) == (3, 1, 0)
    hit = run_cli("search", directory, directory / "c.jpg")[1]["hits"][0]
    assert (hit["name"], hit["verified"]) == ("c.jpg", True)
    assert run_cli("index", directory)[1]["added"] == 0


def test_index_command_uses_vocabulary_option(directory, run_cli, tmp_path):
    (tmp_path / "voc.txt").write_text("\n".join(make_orb_slam_tree()[0]))
    vocabulary = fr.Vocabulary.from_orb_slam(tmp_path / "voc.txt")
    vocabulary.save(tmp_path / "saved")
    for name in ("voc.txt", "saved"):
        file = tmp_path / f"{name}.index"
        assert (
            run_cli("index", directory, "-o", file, "--vocabulary", tmp_path / name)[1]["added"]
            == 3
        )
        assert fr.Index.open(file).vocabulary == vocabulary
        assert run_cli("search", file, directory / "a.png")[1]["hits"][0]["path"] == str(
            directory / "a.png"
        )


def test_commands_report_empty_directory_and_non_index_file(directory, run_cli, tmp_path):
    (tmp_path / "empty").mkdir()
    assert run_cli("index", tmp_path / "empty")[0] == 1
    assert "has no index" in run_cli("search", tmp_path / "empty", directory / "a.png")[1]["error"]
    before = (directory / "a.png").read_bytes()
    assert (
        "not a fastransac file"
        in run_cli("index", directory, "-o", directory / "a.png")[1]["error"]
    )
    assert (directory / "a.png").read_bytes() == before


@pytest.mark.parametrize("completed_count", range(3))
def test_index_command_interrupted_while_reindexing_keeps_all_entries(
    directory, run_cli, monkeypatch, completed_count
):
    run_cli("index", directory)
    for path in directory.rglob("*.*g"):
        os.utime(path, (10**9, 10**9))
    calls, add_batch = itertools.count(), fr.Index.add_batch

    def add_batch_until_interrupt(*arguments, **options):
        if next(calls) == completed_count:
            raise KeyboardInterrupt
        add_batch(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr("fastransac.cli.commands.index._CHECKPOINT_INTERVAL", 1)
        patch.setattr(fr.Index, "add_batch", add_batch_until_interrupt)
        assert main(["index", str(directory)]) == 130
    assert len(fr.Index.open(directory / "fastransac.index")) == 3
    result = run_cli("index", directory)[1]
    assert (result["photos"], result["added"]) == (3, 3 - completed_count)


def test_index_command_keeps_entry_of_image_that_became_unreadable(directory, run_cli):
    run_cli("index", directory)
    (directory / "c.jpg").write_bytes(b"half of an upload")
    result = run_cli("index", directory, "--prune")[1]
    assert (result["photos"], list(result["unreadable"])) == (3, [str(directory / "c.jpg")])


def test_index_command_lists_skipped_image_and_linked_directory(directory, run_cli):
    (directory / "raw.dng").write_bytes(b"II*\0")
    (directory / "link").symlink_to(directory, target_is_directory=True)
    result = run_cli("index", directory)[1]
    assert (result["photos"], result["added"]) == (3, 3)
    assert list(result["unreadable"]) == [str(directory / "raw.dng"), str(directory / "link")]


def test_index_command_prune_keeps_image_behind_permission_error(directory, run_cli, monkeypatch):
    run_cli("index", directory)
    (directory / "c.jpg").unlink()
    stat = os.stat

    def stat_or_deny(path, **options):
        if str(path).endswith("c.jpg"):
            raise PermissionError
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", stat_or_deny)
    assert run_cli("index", directory, "--prune")[1]["photos"] == 3


def test_prune_and_remove_erase_name_from_index_of_command(directory, run_cli):
    run_cli("index", directory)
    (directory / "c.jpg").unlink()
    run_cli("index", directory, "--prune")
    path = directory / "fastransac.index"
    assert b"c.jpg" not in path.read_bytes()
    index = fr.Index.open(path)
    index.remove("a.png")
    index.save(path)
    assert b"a.png" not in path.read_bytes()


def test_commands_save_onto_empty_file_but_not_onto_other_kind(directory, run_cli, tmp_path):
    commands = {"index": ("index", directory, "-o"), "recognizer": ("find", directory, "--save")}
    for kind, command in commands.items():
        (tmp_path / kind).touch()
        assert run_cli(*command, tmp_path / kind)[0] == 0
    for kind, command in zip(reversed(commands), commands.values(), strict=True):
        assert f"kind is '{kind}'" in run_cli(*command, tmp_path / kind)[1]["error"]
    assert len(fr.Index.open(tmp_path / "index")) == len(
        fr.Recognizer.open(tmp_path / "recognizer")
    )
