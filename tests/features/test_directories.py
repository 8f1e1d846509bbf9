"""A run over a directory reads each file, or reports it."""

import sys

import pytest
from PIL import Image

import fastransac as fr
from fastransac._directories import list_image_files, walk_image_files
from fastransac.cli import main

from .test_extract import GRAY
from .test_image_formats import write_heif


@pytest.fixture
def directory(tmp_path):
    directory = tmp_path / "images"
    directory.mkdir()
    for index in range(2):
        Image.fromarray(GRAY[index : index + 160, :200]).save(directory / f"{index}.png")
    write_heif(directory / "2.HEIC", GRAY[2:162, :200])
    return directory


def test_list_image_files_returns_natural_order_and_logs_other_files(tmp_path, caplog):
    for name in ("f10.png", "F2.JPG", "f1.png", "._f1.png", "notes.txt", ".DS_Store"):
        (tmp_path / name).touch()
    assert [path.name for path in list_image_files(tmp_path)] == ["f1.png", "F2.JPG", "f10.png"]
    (message,) = caplog.messages
    assert message.endswith(": '._f1.png', 'notes.txt'")


def test_walk_image_files_reports_each_image_and_link_that_it_skips(tmp_path):
    (tmp_path / "a").mkdir()
    for name in ("a/1.jpg", "a/1.CR2", "a/2.jxl"):
        (tmp_path / name).touch()
    (tmp_path / "broken.jpg").symlink_to("absent.jpg")
    (tmp_path / "link").symlink_to("a", target_is_directory=True)
    messages = {}
    assert list(walk_image_files(tmp_path, messages.__setitem__)) == [tmp_path / "a/1.jpg"]
    assert list(messages) == [
        tmp_path / name for name in ("broken.jpg", "a/1.CR2", "a/2.jxl", "link")
    ]
    assert all(message.startswith(f"{path}: ") for path, message in messages.items())


def test_extract_batch_reads_heif_or_warns_with_install_command(directory, monkeypatch):
    assert len(fr.extract_batch(directory, "orb")) == 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.warns(UserWarning, match=r"2\.HEIC.*pip install pillow-heif") as records:
        assert len(fr.extract_batch(directory, "orb")) == 2
    assert records[0].filename == __file__


@pytest.mark.parametrize(
    "command",
    ["track images", "index images", "find images images/0.png", "colmap database.db images"],
)
def test_command_reports_skipped_images_and_continues(command, directory, monkeypatch, capsys):
    monkeypatch.chdir(directory.parent)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (directory / "3.dng").touch()
    assert main(command.split()) in (0, 1)
    output = "".join(capsys.readouterr())
    assert "2.HEIC: the format is HEIF" in output
    assert "3.dng: a camera raw file" in output
