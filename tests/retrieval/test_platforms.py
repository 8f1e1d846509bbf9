"""Saving on this system, and on simulations of what other systems' documentation specifies."""

import errno
import itertools
import os
import sys
from types import SimpleNamespace

import pytest

import fastransac as fr
from fastransac._storage import system

from .faults import inject_fault
from .scenes import build_index, build_recognizer, get_rankings, make_view

simulation = pytest.mark.skipif(sys.platform != "linux", reason="the simulations run on Linux")


@pytest.fixture
def path(vocabulary, tmp_path):
    build_index(vocabulary, range(10)).save(tmp_path / "index")
    return tmp_path / "index"


def check_saves_over_open_files(vocabulary, path):
    for instance in (vocabulary, build_recognizer([0])):
        other_path = path.with_name(type(instance).__name__)
        instance.save(other_path)
        type(instance).open(other_path).save(other_path)
        assert repr(type(instance).open(other_path)) == repr(instance)
    reader, writer = fr.Index.open(path), fr.Index.open(path)
    writer.remove(0)
    writer.save(path)
    assert get_rankings(reader) == get_rankings(build_index(vocabulary, range(10)))
    assert get_rankings(fr.Index.open(path)) == get_rankings(build_index(vocabulary, range(1, 10)))
    assert {*os.listdir(path.parent)} == {"index", "Vocabulary", "Recognizer"}


def test_save_replaces_file_that_readers_have_open(vocabulary, path):
    check_saves_over_open_files(vocabulary, path)


def test_save_with_longest_file_name_succeeds(vocabulary, tmp_path):
    path = tmp_path / ("é" * {"linux": 127, "darwin": 80, "win32": 60}[sys.platform])
    vocabulary.save(path)
    assert fr.Vocabulary.open(path) == vocabulary


@pytest.mark.parametrize("is_rewrite", [False, True])
def test_save_syncs_data_before_header_and_header_before_rename(path, is_rewrite):
    index = fr.Index.open(path)
    index.remove(0) if is_rewrite else index.add(10, make_view("floats", 10))
    with inject_fault() as injector:
        index.save(path)
    calls = [call for call, _ in itertools.groupby(injector.calls) if call != "utime"]
    expected = ["write", "sync", "write_header", "sync", *["rename", "sync"] * is_rewrite]
    assert calls[calls.index("write") :] == expected


@simulation
@pytest.mark.parametrize("error_number", [None, errno.ENOTSUP, errno.EIO])
def test_save_on_macos_uses_full_fsync_unless_unsupported(path, monkeypatch, error_number):
    calls = []

    def full_fsync(_, command):
        assert command == 51
        if error_number:
            raise OSError(error_number, "simulated")
        calls.append("F_FULLFSYNC")

    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(system.fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(system.fcntl, "fcntl", full_fsync)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    index = fr.Index.open(path)
    index.remove(0)
    if error_number == errno.EIO:
        with pytest.raises(OSError, match="simulated"):
            index.save(path)
        assert (calls, len(fr.Index.open(path))) == ([], 10)
    else:
        index.save(path)
        # The data, the header and the directory.
        assert calls == ["fsync" if error_number else "F_FULLFSYNC"] * 3


def simulate_windows(monkeypatch, has_posix_rename):
    rename = system.core.replace_file

    def create_file(path, access, share_mode, security, disposition, attributes, template):
        # Without FILE_SHARE_DELETE, the handle would block every rename of the file.
        assert share_mode & 4
        return os.open(path, os.O_RDWR | {1: os.O_CREAT | os.O_EXCL, 3: 0}[disposition], 0o666)

    def replace_file(source, target):
        if os.path.exists(target) and not has_posix_rename:
            raise PermissionError(errno.EACCES, "Access is denied", target)
        rename(source, target)

    def lock(descriptor, mode, byte_count):
        system.fcntl.flock(descriptor, mode)

    constants = {"GENERIC_READ": 1 << 31, "GENERIC_WRITE": 1 << 30, "NULL": 0, "OPEN_EXISTING": 3}
    modes = {"LK_NBLCK": system.fcntl.LOCK_EX, "LK_UNLCK": system.fcntl.LOCK_UN}
    modules = {
        "sys": SimpleNamespace(platform="win32"),
        "_winapi": SimpleNamespace(CreateFile=create_file, **constants),
        "msvcrt": SimpleNamespace(open_osfhandle=lambda handle, _: handle, locking=lock, **modes),
        # Linux refuses a seek beyond the file system's largest file.
        "_LOCKED_BYTE": 1 << 30,
    }
    for name, module in modules.items():
        monkeypatch.setattr(system, name, module, raising=False)
    monkeypatch.setattr(os, "O_NOINHERIT", 0, raising=False)
    monkeypatch.setattr(system.core, "replace_file", replace_file)


@simulation
@pytest.mark.parametrize("has_posix_rename", [True, False])
def test_save_on_windows_replaces_open_files(vocabulary, path, monkeypatch, has_posix_rename):
    simulate_windows(monkeypatch, has_posix_rename)
    check_saves_over_open_files(vocabulary, path)


@simulation
@pytest.mark.parametrize("step", range(4))
def test_two_step_replacement_killed_at_each_rename_loses_no_image(path, monkeypatch, step):
    simulate_windows(monkeypatch, has_posix_rename=False)
    index = fr.Index.open(path)
    index.remove(0)
    with inject_fault("kill", step, ["rename"]) as injector:
        index.save(path)
    assert injector.has_fired
    index, expected = fr.Index.open(path), list(range(step == 3, 10))
    assert index.names == expected
    index.add(10, make_view("floats", 10))
    index.save(path)
    assert (fr.Index.open(path).names, os.listdir(path.parent)) == ([*expected, 10], ["index"])


@pytest.fixture
def nfs(monkeypatch):
    """A server that deletes a replaced file at once, and fails later reads with ESTALE."""
    open_file, rename = system.core.StoredFile, system.core.replace_file
    server = SimpleNamespace(before_read=lambda: None, generation=0)

    class NfsFile:
        def __init__(self, path):
            self.file, self.generation = open_file(path), server.generation
            self.get_size, self.open_array = self.file.get_size, self.file.open_array

        def read_bytes(self, offset, count):
            server.before_read()
            if self.generation != server.generation:
                raise OSError(errno.ESTALE, "Stale file handle")
            return self.file.read_bytes(offset, count)

    def replace_file(source, target):
        with open(target, "r+b") as old_file:
            rename(source, target)
            # Fails the core's reads too.
            old_file.truncate(0)
        server.generation += 1

    monkeypatch.setattr(system.core, "StoredFile", NfsFile)
    monkeypatch.setattr(system.core, "replace_file", replace_file)
    return server


def remove_and_save(path, name):
    index = fr.Index.open(path)
    index.remove(name)
    index.save(path)


@simulation
def test_search_on_nfs_after_replacement_raises_and_save_recovers(vocabulary, path, nfs):
    reader, writer = fr.Index.open(path), fr.Index.open(path)
    for scene in range(10, 20):
        writer.add(scene, make_view("floats", scene))
    remove_and_save(path, 0)
    with pytest.raises(OSError, match=r"NFS client .* open it again") as raised:
        get_rankings(reader)
    assert raised.value.errno == errno.ESTALE
    writer.save(path)
    assert get_rankings(writer) == get_rankings(build_index(vocabulary, range(1, 20)))


@simulation
def test_open_on_nfs_during_replacement_retries(path, nfs):
    def replace_once():
        nfs.before_read = lambda: None
        remove_and_save(path, 0)

    nfs.before_read = replace_once
    assert fr.Index.open(path).names == list(range(1, 10))
