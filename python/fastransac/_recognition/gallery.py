"""The known views, and the index that shortlists them."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from .._core import recognition as core
from .._matching import Features
from .._retrieval import Index, Vocabulary
from .._storage import ChecksummedArray, add_prefix
from .views import View

# An object's name, and the index of one of its views.
ViewKey = tuple[str, int]

# The limits of one iteration of the search.
_MAX_SHORTLIST_OBJECTS, _MAX_SHORTLIST_VIEWS = 10, 100
# The size of the LRU cache. A template takes under a megabyte, and a millisecond to rebuild.
_MAX_CACHED_TEMPLATES = 200


class Gallery:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.views: dict[str, list[View]] = {}
        self._index: Index | None = None
        # The vocabulary is retrained once the number of views has doubled.
        self._training_view_count = self._new_view_count = 0
        self._templates: dict[ViewKey, core.ViewTemplate] = {}
        self._lock = threading.Lock()

    def add(self, name: str, view: View) -> None:
        object_views = self.views.setdefault(name, [])
        object_views.append(view)
        if not view.is_textured:
            return
        self._new_view_count += 1
        if self._new_view_count > self._training_view_count:
            self._index = None
        if self._index is not None:
            self._index.add(_format_entry((name, len(object_views) - 1)), view.features, threads=1)

    def remove(self, name: str) -> None:
        if name not in self.views:
            raise KeyError(f"the recognizer has no object named {name!r}")
        for view_index, view in enumerate(self.views.pop(name)):
            self._templates.pop((name, view_index), None)
            if self._index is not None and view.is_textured:
                self._index.remove(_format_entry((name, view_index)))

    def shortlist_views(self, features: Features, threads: int | None) -> list[ViewKey]:
        """The views to match: the index's top hits, and the other views of their objects."""
        index = self._get_or_build_index(threads)
        if index is None:
            return self.list_textured_keys()
        ranked = [
            _parse_entry(str(hit.name))
            for hit in index.search(features, _MAX_SHORTLIST_VIEWS, threads=threads)
        ]
        names = list(dict.fromkeys(name for name, _ in ranked))[:_MAX_SHORTLIST_OBJECTS]
        siblings = self.list_textured_keys(names)
        return list(dict.fromkeys([key for key in ranked if key[0] in names] + siblings))[
            :_MAX_SHORTLIST_VIEWS
        ]

    def get_template(self, key: ViewKey) -> core.ViewTemplate:
        with self._lock:
            template = self._templates.pop(key, None) or self.views[key[0]][key[1]].build_template()
            self._templates[key] = template
            if len(self._templates) > _MAX_CACHED_TEMPLATES:
                del self._templates[next(iter(self._templates))]
            return template

    def list_textured_keys(self, names: Iterable[str] | None = None) -> list[ViewKey]:
        """The views that have features, of the objects in `names` or of all."""
        return [
            (name, view_index)
            for name in (self.views if names is None else names)
            for view_index, view in enumerate(self.views[name])
            if view.is_textured
        ]

    def get_cutout_views(self) -> dict[ViewKey, View]:
        return {
            (name, view_index): view
            for name, object_views in self.views.items()
            for view_index, view in enumerate(object_views)
            if view.cutout is not None
        }

    def _get_or_build_index(self, threads: int | None) -> Index | None:
        """None while every view can be matched. The vocabulary is trained on the views."""
        keys = self.list_textured_keys()
        if len(dict(keys)) <= _MAX_SHORTLIST_OBJECTS and len(keys) <= _MAX_SHORTLIST_VIEWS:
            return None
        with self._lock:
            if self._index is None:
                feature_sets = {key: self.views[key[0]][key[1]].features for key in keys}
                index = Index(
                    Vocabulary.train(feature_sets.values(), seed=self.seed, threads=threads)
                )
                for key, features in feature_sets.items():
                    index.add(_format_entry(key), features, threads=threads)
                self._index, self._training_view_count, self._new_view_count = (
                    index,
                    len(feature_sets),
                    0,
                )
            return self._index

    def discard_removed_descriptors(self) -> None:
        """Has the vocabulary retrained after a removal: a rare word can equal a descriptor."""
        with self._lock:
            if self._training_view_count + self._new_view_count > len(self.list_textured_keys()):
                self._index = None

    def get_state(self) -> tuple[dict[str, Any], dict[str, ChecksummedArray]]:
        """The metadata and the arrays that `from_state` takes."""
        self._get_or_build_index(None)
        index, index_arrays = (None, ()) if self._index is None else self._index._get_state()
        arrays = add_prefix("index", dict(index_arrays))
        views = [view for object_views in self.views.values() for view in object_views]
        for position, view in enumerate(views):
            arrays |= add_prefix(f"view {position}", view.stored)
        metadata = {
            "seed": self.seed,
            "views": [name for name, object_views in self.views.items() for _ in object_views],
            "metric": views[0].features.metric if views else None,
            "index": index,
            "trained_on": self._training_view_count,
            "added_since": self._new_view_count,
        }
        return metadata, arrays

    @classmethod
    def from_state(
        cls, metadata: Mapping[str, Any], arrays: Mapping[str, ChecksummedArray]
    ) -> Gallery:
        parts: dict[str, dict[str, ChecksummedArray]] = {}
        for path, array in arrays.items():
            part, _, name = path.partition("/")
            parts.setdefault(part, {})[name] = array
        gallery = cls(metadata["seed"])
        for position, name in enumerate(metadata["views"]):
            gallery.add(name, View.from_stored(parts[f"view {position}"], metadata["metric"]))
        if metadata["index"] is not None:
            gallery._index = Index._from_state(metadata["index"], parts["index"])
        gallery._training_view_count, gallery._new_view_count = (
            metadata["trained_on"],
            metadata["added_since"],
        )
        return gallery

    def __reduce__(self) -> tuple[Any, ...]:
        return Gallery.from_state, self.get_state()


def _format_entry(key: ViewKey) -> str:
    return f"{key[1]}/{key[0]}"


def _parse_entry(entry: str) -> ViewKey:
    view_index, _, name = entry.partition("/")
    return name, int(view_index)
