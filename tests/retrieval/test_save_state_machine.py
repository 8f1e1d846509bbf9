"""Two writers and a reader on one file, against a model made of dicts, with injected faults."""

import copy
import itertools
import os
import tempfile
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import fastransac as fr

from .faults import FAULTS, OPERATIONS, inject_fault
from .scenes import (
    get_signature_bytes,
    make_texture,
    make_view,
    read_directory_bytes,
    train_vocabulary,
)

NAMES = [f"entry-{number}" for number in range(5)]
WRITER_INDICES = st.integers(0, 1)
get_vocabulary = cache(partial(train_vocabulary, "floats"))


@dataclass
class WriterModel:
    """`base` and `entries` map each name to a version, which no two additions share."""

    instance: object
    base: dict = field(default_factory=dict)
    entries: dict = field(default_factory=dict)
    # Those of the file when `base` was read or written; None before that.
    lineage: int | None = None
    revision: tuple | None = None
    is_opened: bool = False


class StorageMachine(RuleBasedStateMachine):
    """A subclass gives the class under test, and how to add, check and merge its entries."""

    def __init__(self):
        super().__init__()
        self.root = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.path = Path(self.root.name, "live", "file")
        self.path.parent.mkdir()
        self.writers = [WriterModel(self.create_instance()) for _ in range(2)]
        self.saved_entries, self.lineage = None, 0
        self.reader, self.backups, self.version_count = None, {}, 0

    def teardown(self):
        self.root.cleanup()

    def read_revision(self):
        return tuple(self.path.read_bytes()[:64]) if self.path.exists() else None

    def predict_save(self, writer):
        """The file's entries after a save, or None if the save must be refused."""
        if self.saved_entries is None or writer.revision == self.read_revision():
            return dict(writer.entries)
        if writer.lineage in (None, self.lineage):
            return self.merge_entries(writer, writer.base)
        # Another new instance has replaced the file, so no entry of `writer` is in it.
        return None if writer.is_opened else self.merge_entries(writer, {})

    def record_save(self, writer, entries):
        writer.base, writer.entries, self.saved_entries = dict(entries), dict(entries), entries
        writer.lineage, writer.revision = self.lineage, self.read_revision()

    @rule(writer_index=WRITER_INDICES, name=st.sampled_from(NAMES))
    def add_or_replace(self, writer_index, name):
        writer = self.writers[writer_index]
        if name in writer.entries:
            writer.instance.remove(name)
        self.add_entry(writer.instance, name, self.version_count)
        writer.entries[name] = self.version_count
        self.version_count += 1

    @rule(writer_index=WRITER_INDICES, position=st.integers(0, len(NAMES)))
    def remove(self, writer_index, position):
        if entries := self.writers[writer_index].entries:
            name = sorted(entries)[position % len(entries)]
            self.writers[writer_index].instance.remove(name)
            del entries[name]

    @rule(writer_index=WRITER_INDICES)
    def save(self, writer_index):
        writer = self.writers[writer_index]
        if (expected := self.predict_save(writer)) is None:
            with pytest.raises(ValueError, match="another writer"):
                writer.instance.save(self.path)
            return
        with inject_fault():
            writer.instance.save(self.path)
        self.record_save(writer, expected)
        assert os.listdir(self.path.parent) == ["file"]
        data = read_directory_bytes(self.path.parent)
        assert [name for name in NAMES if name.encode() in data] == sorted(expected)
        for version in range(self.version_count):
            assert (self.get_marker(version) in data) == (version in expected.values())

    @rule(
        writer_index=WRITER_INDICES,
        fault=st.sampled_from(list(FAULTS)),
        operation=st.sampled_from(OPERATIONS),
        step=st.integers(0, 2),
    )
    def save_with_fault(self, writer_index, fault, operation, step):
        writer, revision = self.writers[writer_index], self.read_revision()
        if (expected := self.predict_save(writer)) is None:
            return
        with inject_fault(fault, step, [operation]) as injector:
            writer.instance.save(self.path)
        if self.read_revision() != revision:
            self.record_save(writer, expected)
        if injector.has_fired and fault == "kill":
            self.restart(writer_index)

    @rule(writer_index=WRITER_INDICES)
    def kill_save_at_each_step_until_committed(self, writer_index):
        writer, revision = self.writers[writer_index], self.read_revision()
        if (expected := self.predict_save(writer)) is None:
            return
        for step in itertools.count():
            with inject_fault("kill", step):
                copy.deepcopy(writer.instance).save(self.path)
            if self.read_revision() != revision:
                break
            if self.saved_entries is not None:
                assert sorted(self.kind.open(self.path).names) == sorted(self.saved_entries)
        self.saved_entries = expected
        self.restart(writer_index)

    @rule(writer_index=WRITER_INDICES)
    def restart(self, writer_index):
        if self.saved_entries is None:
            self.writers[writer_index] = WriterModel(self.create_instance())
        else:
            self.writers[writer_index] = WriterModel(self.kind.open(self.path), is_opened=True)
            self.record_save(self.writers[writer_index], self.saved_entries)

    @precondition(lambda self: self.saved_entries)
    @rule(writer_index=WRITER_INDICES, overwrite=st.sampled_from([None, True]))
    def overwrite_with_unrelated_instance(self, writer_index, overwrite):
        writer = self.writers[writer_index] = WriterModel(self.create_instance())
        self.add_or_replace(writer_index, NAMES[0])
        writer.instance.save(self.path, overwrite=overwrite)
        self.lineage += 1
        self.record_save(writer, dict(writer.entries))

    @precondition(lambda self: self.saved_entries)
    @rule(make_backup=st.booleans())
    def open_reader(self, make_backup):
        self.reader = self.kind.open(self.path), self.saved_entries
        if make_backup:
            backup = Path(self.root.name, f"backup-{len(self.backups)}")
            backup.hardlink_to(self.path)
            self.backups[backup] = backup.read_bytes()

    @invariant()
    def check_all_states(self):
        assert self.path.exists() == (self.saved_entries is not None)
        if self.saved_entries is not None:
            self.check_entries(self.kind.open(self.path), self.saved_entries)
        for writer in self.writers:
            self.check_entries(writer.instance, writer.entries)
        if self.reader:
            self.check_entries(*self.reader)
        assert {backup: backup.read_bytes() for backup in self.backups} == self.backups


class IndexMachine(StorageMachine):
    kind = fr.Index

    def create_instance(self):
        return fr.Index(get_vocabulary())

    @staticmethod
    @cache
    def get_features(version):
        return make_view("floats", 100 + version, count=20)

    @classmethod
    @cache
    def get_marker(cls, version):
        return get_signature_bytes(get_vocabulary(), cls.get_features(version))[0]

    def add_entry(self, index, name, version):
        index.add(name, self.get_features(version))

    def check_entries(self, index, entries):
        fresh = self.create_instance()
        for name, version in entries.items():
            self.add_entry(fresh, name, version)
        assert len(index) == len(entries)
        queries = [self.get_features(version) for version in entries.values()]
        assert index.search_batch(queries, threads=1) == fresh.search_batch(queries, threads=1)

    def merge_entries(self, writer, base_entries):
        merged = {}
        for name in NAMES:
            states = base_entries, writer.entries, self.saved_entries
            base, local, remote = (state.get(name) for state in states)
            if local != base and remote not in (base, None):
                return None
            merged[name] = remote if local == base else local
        return {name: version for name, version in merged.items() if version is not None}


class RecognizerMachine(StorageMachine):
    kind = fr.Recognizer

    def create_instance(self):
        return fr.Recognizer()

    @staticmethod
    @cache
    def get_view(version):
        recognizer = fr.Recognizer()
        recognizer.add("", make_texture(version), threads=1)
        return recognizer._gallery.views[""][0]

    def get_marker(self, version):
        return self.get_view(version).thumbnail[64].tobytes()

    def add_entry(self, recognizer, name, version):
        recognizer._gallery.add(name, self.get_view(version))

    def check_entries(self, recognizer, entries):
        views = recognizer._gallery.views
        actual = {name: view.thumbnail[64].tobytes() for name, (view,) in views.items()}
        assert actual == {name: self.get_marker(version) for name, version in entries.items()}

    def merge_entries(self, writer, base_entries):
        return None


@pytest.mark.parametrize("machine", [IndexMachine, RecognizerMachine])
def test_saves_with_faults_and_second_writer_lose_no_entry(machine):
    run_state_machine_as_test(machine, settings=settings(stateful_step_count=40))
