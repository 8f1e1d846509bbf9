"""Fault injection into every system call by which a save changes the file system."""

import errno
import os
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from unittest import mock

from fastransac._storage import system
from fastransac._storage.layout import HEADER_BYTES

OPERATIONS = ["create", "truncate", "write", "write_header", "sync", "utime", "rename", "unlink"]


class Killed(BaseException):
    """Stands for SIGKILL: no later call changes a file, so no cleanup takes effect."""


FAULTS = {
    "kill": Killed,
    "interrupt": KeyboardInterrupt,
    "disk_full": lambda: OSError(errno.ENOSPC, "injected"),
}


class FaultInjector:
    """Raises `fault` at call number `step` of any of `operations`, and logs all calls."""

    def __init__(self, fault, step, operations):
        self.fault, self.remaining, self.operations = fault, step, operations
        self.calls, self.has_fired = [], False

    def intercept(self, operation, apply_partial_effect=lambda: None):
        if self.has_fired and self.fault == "kill":
            raise Killed
        self.calls.append(operation)
        self.remaining -= operation in self.operations
        if self.remaining < 0 and not self.has_fired:
            self.has_fired = True
            apply_partial_effect()
            raise FAULTS[self.fault]()

    def wrap(self, operation, function):
        def call(*arguments, **options):
            self.intercept(operation)
            return function(*arguments, **options)

        return call


@contextmanager
def inject_fault(fault="kill", step=10**9, operations=OPERATIONS):
    """Yields the `FaultInjector`, and suppresses the exception that it raises."""
    injector, open_for_update = FaultInjector(fault, step, operations), system.open_for_update

    class FaultyFile(FileIO):
        def write(self, data):
            if self.tell() == 0 and len(data) == HEADER_BYTES:
                injector.intercept("write_header")
            else:
                injector.intercept("write", lambda: FileIO.write(self, data[: len(data) // 2]))
            return super().write(data)

        truncate = injector.wrap("truncate", FileIO.truncate)

    def open_faulty_file(path, *, create=False):
        if create:
            injector.intercept("create")
        with open_for_update(path, create=create) as file:
            return FaultyFile(os.dup(file.fileno()), "r+")

    patches = [
        (system, "open_for_update", open_faulty_file),
        (system, "sync_file", injector.wrap("sync", lambda _: None)),
        (system.core, "replace_file", injector.wrap("rename", system.core.replace_file)),
        (os, "unlink", injector.wrap("unlink", os.unlink)),
        (os, "utime", injector.wrap("utime", os.utime)),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        try:
            with suppress(Killed, KeyboardInterrupt):
                yield injector
        except OSError as error:
            if error.strerror != "injected":
                raise
