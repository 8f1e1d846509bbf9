"""An index's changes since its last save or open, to replay onto a concurrent writer's state."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .fingerprints import ImageComparator, StoredImage
from .names import decode_name
from .segments import Segment, locate_image


@dataclass
class ChangeLog:
    # None until the index is opened or saved: then all its images are new.
    added: set[bytes] | None = None
    # The saved version of each removed image.
    removed: dict[bytes, StoredImage] = field(default_factory=dict)
    saved_metadata: str = "{}"

    def add(self, keys: Iterable[bytes]) -> None:
        if self.added is not None:
            self.added.update(keys)

    def remove(self, key: bytes, image: StoredImage | None) -> None:
        """`image` is None for one that is not in a segment yet."""
        if self.added is None:
            return
        if key in self.added:
            self.added.remove(key)
        elif image is not None:
            self.removed[key] = image

    def replay_images(self, local: Sequence[Segment], remote: Sequence[Segment]) -> list[Segment]:
        """The segments of `remote` with the changes that led to `local`.

        Raises:
            ValueError: `remote` has another version of an image that was added or removed.
        """
        comparator, added = ImageComparator(), self.added
        if added is None:
            added = {key for segment in local for key in segment.get_names()}
        changed = [segment for segment in local if any(map(segment.contains, added))]
        obsolete_keys, duplicate_keys = set(), set()
        for key in sorted(added | self.removed.keys()):
            if (remote_image := locate_image(remote, key)) is None:
                continue
            local_image = locate_image(changed, key)
            if local_image and comparator.is_same_image(local_image, remote_image):
                duplicate_keys.add(key)
            elif key in self.removed and comparator.is_same_image(self.removed[key], remote_image):
                obsolete_keys.add(key)
            else:
                raise ValueError(f"it has a different image named {decode_name(key)!r}")
        new_keys = added - duplicate_keys
        return [segment.remove_images(obsolete_keys) for segment in remote] + [
            segment.remove_images(set(segment.get_names()) - new_keys) for segment in changed
        ]

    def replay_metadata(self, local: dict[str, Any], remote: dict[str, Any]) -> None:
        _merge_three_way(json.loads(self.saved_metadata), json.loads(json.dumps(local)), remote)


def is_json_superset(new: Any, old: Any) -> bool:
    """Whether `new` has every key, list item and string of `old`. Numbers may differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        changed_keys = (key for key in old if key not in new or new[key] != old[key])
        return all(key in new and is_json_superset(new[key], old[key]) for key in changed_keys)
    if isinstance(old, list) and isinstance(new, list):
        return new[: len(old)] == old
    return new == old or (isinstance(old, int | float) and isinstance(new, int | float))


def _merge_three_way(base: dict[str, Any], local: dict[str, Any], remote: dict[str, Any]) -> None:
    for key in base.keys() - local.keys():
        remote.pop(key, None)
    for key, value in local.items():
        old = base.get(key, {})
        if all(isinstance(entry, dict) for entry in (old, value, remote.get(key))):
            _merge_three_way(old, value, remote[key])
        elif key not in base or old != value:
            remote[key] = value
