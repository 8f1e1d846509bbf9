"""Optimistic concurrency control: whether a save would discard another writer's changes."""

import time
from dataclasses import dataclass, field
from enum import Enum, auto

from .reading import FileSnapshot
from .writing import Writer


class FileState(Enum):
    """How a file relates to the object that is about to be saved to it."""

    # Missing, or unrelated and to be replaced.
    REPLACEABLE = auto()
    # As the object last opened or saved it.
    UNCHANGED = auto()
    # The same, but the object has been saved elsewhere since.
    OUTDATED = auto()
    # It has another writer's changes, onto which those of the object can be replayed.
    DIVERGED = auto()
    # The object was created new and saved here, and then another new object replaced that save.
    SUPERSEDED = auto()


@dataclass
class SaveHistory:
    """The revisions that one object was opened from or saved as."""

    created_at: int = field(default_factory=time.time_ns)
    last_revision: str | None = None
    revisions_by_path: dict[str, str] = field(default_factory=dict)
    is_opened: bool = False
    root_revisions: set[str | None] = field(default_factory=set)

    def record(self, snapshot: FileSnapshot) -> None:
        self.root_revisions.add(snapshot.root_revision)
        self.last_revision = self.revisions_by_path[snapshot.path] = snapshot.revision

    def classify_file(self, writer: Writer) -> FileState:
        """Raises a ValueError if the file has changes that can be neither merged nor replaced."""
        current, known_revision = writer.current, self.revisions_by_path.get(writer.path)
        if current is None:
            return FileState.REPLACEABLE
        if current.revision == self.last_revision:
            return FileState.UNCHANGED
        if current.revision == known_revision:
            return FileState.OUTDATED
        # Only a file that is older than the object can be one that the caller means to rebuild.
        if known_revision is None and (writer.overwrite or writer.modified_at <= self.created_at):
            return FileState.REPLACEABLE
        if self.last_revision is None or current.descends_from(self.last_revision):
            return FileState.DIVERGED
        if current.descends_from(known_revision):
            raise make_conflict_error(writer.path, "this object has been saved elsewhere since")
        if writer.overwrite:
            return FileState.REPLACEABLE
        # Merging with a backup, or an opened file with its rebuild, would restore removed entries.
        is_unrelated = current.root_revision not in {None, *self.root_revisions}
        if known_revision is not None and is_unrelated and not self.is_opened:
            return FileState.SUPERSEDED
        raise make_conflict_error(
            writer.path, "it has no history in common with this object (overwrite=True replaces it)"
        )


def make_conflict_error(path: str, cause: str) -> ValueError:
    return ValueError(
        f"{path} was changed by another writer, and nothing was saved: {cause}. "
        "Save this object to another path, or open the file and repeat the changes"
    )
