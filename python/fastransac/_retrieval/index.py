"""The inverted file over a collection of images."""

import copy
import json
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

import numpy as np

from .._arguments import as_threads
from .._batches import ExecutorLike, map_batch, map_sequentially
from .._core import retrieval as core
from .._estimators.maps import fit_homography
from .._matching.conversion import DescriptorsLike
from .._matching.features import Features
from .._progress import progress_bar
from .._storage import (
    ChecksummedArray,
    FileSnapshot,
    FileState,
    NamedArrays,
    PathLike,
    SaveHistory,
    add_prefix,
    make_conflict_error,
    open_writer,
    read_file,
    select_prefix,
)
from .changes import ChangeLog, is_json_superset
from .encoding import EncodedImage, Extractor, encode_image
from .hit import Hit, Name
from .names import NameLike, Names, decode_name, encode_name
from .queries import run_queries
from .segments import Segment, compact_segments, locate_image, merge_segments
from .verification import Estimator
from .vocabulary import Vocabulary

# Added images are buffered until the next search or save, or up to this many features.
_MAX_PENDING_FEATURES = 1 << 22
_MUTABLE_ATTRIBUTES = ("metadata", "_pending", "_changes", "_history")
# In `Index.metadata`: the size and modification time that `fastransac index` saw, by image name.
FILE_STAMPS_KEY = "photo_stamps"


class Index:
    """A searchable collection of images. Any number of threads may use it at once.

    Whatever was added, removed, merged, saved or opened, in whatever order, a search gives exactly
    the results of a fresh index of the same images. `len` and `in` count and test names.

    Attributes:
        vocabulary: the `Vocabulary` that the index was made with.
        metadata: a dict for the user's own JSON values, saved with the index.

    >>> images = np.random.default_rng(0).random((20, 100, 32))
    >>> index = Index(Vocabulary.train(images))
    >>> for number, descriptors in enumerate(images):
    ...     index.add(f"image {number}", descriptors)
    >>> index.save("images.index")
    >>> Index.open("images.index").search(images[7][:30] + 0.01)[0].name
    'image 7'
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise TypeError(f"vocabulary must be a Vocabulary, not {type(vocabulary).__name__}")
        self.vocabulary = vocabulary
        self.metadata: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._segments: tuple[Segment, ...] = ()
        self._pending: dict[bytes, EncodedImage] = {}
        self._pending_feature_count = 0
        self._changes = ChangeLog()
        self._history = SaveHistory()

    def add(self, name: NameLike, features: DescriptorsLike, *, threads: int | None = None) -> None:
        """Adds an image under a new name: a str, an int, or a path, which is kept as a str.

        `features` may be a bare `(N, D)` array, but then the image cannot be verified.
        """
        key, threads = encode_name(name), as_threads(threads)
        self._insert(key, encode_image(self.vocabulary, None, features, threads), threads)

    def add_batch(
        self,
        images: Mapping[Any, Any] | Iterable[tuple[NameLike, Any]],
        *,
        extract: Extractor | None = None,
        threads: int | None = None,
        executor: ExecutorLike | None = None,
        progress: bool = False,
    ) -> None:
        """`add` for many images in parallel. An error leaves at most the earlier images added.

        Args:
            images: names with their features, as a dict or as pairs, which are read as needed.
            extract: turns each value into features where the work runs, such as `fr.extract` for
                paths. Then only names, paths and postings pass through this process.
            executor: a Dask `Client` or a `concurrent.futures.Executor` to run on. `threads` is
                then for each task, by default one.

        >>> images = np.random.default_rng(0).random((20, 100, 32))
        >>> index = Index(Vocabulary.train(images))
        >>> index.add_batch(enumerate(images))
        >>> index.search(images[7])[0].name
        7
        """
        if extract is not None and not callable(extract):
            raise TypeError(f"extract must be a function such as fr.extract, not {extract!r}")
        count, keys = len(images) if isinstance(images, Sized) else None, deque[bytes]()
        # An iterator may reuse its buffer, so each value is either encoded or copied at once. A
        # copy takes a sixth of the time of the encoding, and has only one thread.
        is_sequential = count is None and extract is None and executor is None
        needs_copy = count is None and not is_sequential

        def iterate_values() -> Iterator[Any]:
            for pair in images.items() if isinstance(images, Mapping) else images:
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise TypeError(
                        "images must be a dict or hold (name, features) pairs, "
                        f"not {type(pair).__name__}"
                    )
                keys.append(encode_name(pair[0]))
                is_buffer = isinstance(pair[1], np.ndarray | Features)
                yield copy.deepcopy(pair[1]) if needs_copy and is_buffer else pair[1]

        encode_one, threads = partial(encode_image, self.vocabulary, extract), as_threads(threads)
        arguments = encode_one, iterate_values(), "images", threads
        if is_sequential:
            results = map_sequentially(*arguments)
        else:
            results = map_batch(*arguments, executor, count=count, chunked=extract is None)
        with progress_bar(progress, count, "indexing", "image") as report:
            for completed_count, image in enumerate(results, 1):
                self._insert(keys.popleft(), image, threads)
                if report:
                    report(completed_count)

    def _insert(self, key: bytes, image: EncodedImage, threads: int | None) -> None:
        with self._lock:
            self._check_names_unused([key])
            self._pending[key] = image
            self._pending_feature_count += len(image.words)
            self._changes.add([key])
            if (
                self._pending_feature_count >= _MAX_PENDING_FEATURES
                or len(self._pending) >= core.MAX_SEGMENT_IMAGES
            ):
                self._flush_pending(threads)

    def remove(self, name: NameLike) -> None:
        """Removes an image; the next `save` erases it from the file.

        Raises:
            KeyError: there is no image of that name.
        """
        key = encode_name(name)
        with self._lock:
            image = None
            if key in self._pending:
                self._pending_feature_count -= len(self._pending.pop(key).words)
            elif image := locate_image(self._segments, key):
                self._set_segments([segment.remove_images([key]) for segment in self._segments])
            else:
                raise KeyError(f"the index has no image named {decode_name(key)!r}")
            self._changes.remove(key, image)

    def merge(self, other: Index) -> None:
        """Adds the images of `other`, which must have the same vocabulary and no name in common."""
        if not isinstance(other, Index):
            raise TypeError(f"other must be an Index, not {type(other).__name__}")
        if other.vocabulary != self.vocabulary:
            raise ValueError(
                "cannot merge indexes with different vocabularies: "
                f"{self.vocabulary!r} is not the same as {other.vocabulary!r}"
            )
        segments = other._flush_pending()
        keys = [key for segment in segments for key in segment.get_names()]
        with self._lock:
            self._check_names_unused(keys)
            self._set_segments(self._flush_pending() + segments)
            self._changes.add(keys)

    def search(
        self,
        features: DescriptorsLike,
        k: int = 10,
        verify: int = 0,
        exclude: Names = (),
        *,
        estimator: Estimator = fit_homography,
        seed: int = 0,
        threads: int | None = None,
    ) -> list[Hit]:
        """Up to `k` images that resemble the query, best first. Ties go to the lower name.

        Features on a watermark, a caption or a frame that unrelated images share are ignored.

        Args:
            features: the query's `Features`, of which those with higher `responses` count more; or
                without `verify` a bare `(N, D)` array.
            verify: how many of the best images to re-rank by geometry. Those get a `Hit.fit`,
                which is false where the images do not agree; verified images rank first.
            exclude: names to leave out, such as the query's own.
            estimator: what `verify` fits, such as `fit_fundamental`.
        """
        named_queries = {"features": features}
        return run_queries(
            self.vocabulary,
            self._flush_pending(as_threads(threads)),
            named_queries,
            k,
            verify,
            [exclude],
            estimator,
            seed,
            threads,
            False,
        )[0]

    def search_batch(
        self,
        queries: Iterable[DescriptorsLike],
        k: int = 10,
        verify: int = 0,
        exclude: Sequence[Names] | None = None,
        *,
        estimator: Estimator = fit_homography,
        seed: int = 0,
        threads: int | None = None,
        progress: bool = False,
    ) -> list[list[Hit]]:
        """`search` for many queries in parallel. `exclude` has a name or names for each query."""
        named_queries = {f"queries[{position}]": query for position, query in enumerate(queries)}
        exclude = [()] * len(named_queries) if exclude is None else exclude
        if isinstance(exclude, str | bytes) or len(exclude) != len(named_queries):
            raise ValueError(
                f"exclude must have one entry for each of the {len(named_queries)} queries"
            )
        return run_queries(
            self.vocabulary,
            self._flush_pending(as_threads(threads)),
            named_queries,
            k,
            verify,
            exclude,
            estimator,
            seed,
            threads,
            progress,
        )

    def save(self, path: PathLike, *, overwrite: bool | None = None) -> None:
        """Writes the index. A crash or a full disk leaves the old file intact.

        Additions are appended to the file that the index was opened from or saved to; a removal
        rewrites it. If another writer has saved to `path` since this index was created or opened,
        the changes of both are kept, in the file and in this index; if they cannot be merged, a
        ValueError leaves both as they were.

        Args:
            overwrite: which unrelated file to replace. None: an empty file, or an index that was
                saved before this one was created; True: any. With False, `path` must not exist.

        Raises:
            FileExistsError: `overwrite` does not allow replacing the file.
        """
        with open_writer(path, "index", overwrite) as writer, self._lock:
            state, current, saved = self._history.classify_file(writer), writer.current, self
            if current and state is FileState.DIVERGED:
                saved = self._rebase_onto(current, self._changes)
            elif current and state is FileState.SUPERSEDED:
                saved = self._rebase_onto(current, ChangeLog(removed=self._changes.removed))
            saved._discard_orphaned_stamps()
            metadata, arrays = saved._get_state()
            user_metadata = json.dumps(saved.metadata)

            def adopt_snapshot(snapshot: FileSnapshot) -> None:
                segments = snapshot.parse(lambda _: _load_segments(metadata, snapshot.arrays))
                history = copy.deepcopy(self._history)
                history.record(snapshot)
                # One call, so that Ctrl-C cannot separate the images from their change log.
                vars(self).update(
                    metadata=saved.metadata,
                    _segments=segments,
                    _pending={},
                    _pending_feature_count=0,
                    _changes=ChangeLog(set(), {}, user_metadata),
                    _history=history,
                )

            writer.commit(
                metadata,
                arrays,
                is_descendant=state is not FileState.REPLACEABLE,
                is_superset=current is not None
                and state in (FileState.UNCHANGED, FileState.DIVERGED)
                and not self._changes.removed
                and is_json_superset(json.loads(user_metadata), current.metadata["user"]),
                on_commit=adopt_snapshot,
            )

    def _discard_orphaned_stamps(self) -> None:
        """They would keep the names of removed images in the file."""
        if isinstance(stamps := self.metadata.get(FILE_STAMPS_KEY), dict):
            for name in stamps.keys() - set(self.names):
                del stamps[name]

    @classmethod
    def open(cls, path: PathLike) -> Index:
        """Opens a saved index. Postings are read and checksummed on demand."""
        return read_file(path, "index", cls._from_snapshot)

    @classmethod
    def _from_snapshot(cls, snapshot: FileSnapshot) -> Index:
        index = cls._from_state(snapshot.metadata, snapshot.arrays)
        index._changes = ChangeLog(set(), {}, json.dumps(index.metadata))
        index._history.is_opened = True
        index._history.record(snapshot)
        return index

    def _get_state(self) -> tuple[dict[str, Any], NamedArrays]:
        """The metadata and the arrays that `_from_state` takes, with nothing of removed images."""
        segments = self._flush_pending()

        def iterate_arrays() -> Iterator[tuple[str, ChecksummedArray]]:
            yield from add_prefix("vocabulary", self.vocabulary._arrays).items()
            for position, segment in enumerate(segments):
                # Merging also derives the extents, which files of release 0.1.0 lack.
                if segment.removed or "extents" not in segment.arrays:
                    segment = merge_segments(len(self.vocabulary), [segment])
                yield from add_prefix(f"segments/{position}", segment.arrays).items()

        settings = self.vocabulary._settings
        metadata = {"vocabulary": settings, "segments": len(segments), "user": self.metadata}
        return metadata, iterate_arrays()

    @classmethod
    def _from_state(
        cls, metadata: Mapping[str, Any], arrays: Mapping[str, ChecksummedArray]
    ) -> Index:
        index = cls(Vocabulary(metadata["vocabulary"], select_prefix("vocabulary", arrays)))
        index._segments = _load_segments(metadata, arrays)
        index.metadata = dict(metadata["user"])
        return index

    def _rebase_onto(self, current: FileSnapshot, changes: ChangeLog) -> Index:
        """The index in `current`, saved by another writer, with `changes` applied."""
        remote, local = current.parse(Index._from_snapshot), self._segments
        if remote.vocabulary != self.vocabulary:
            raise make_conflict_error(
                current.path, "it has another vocabulary (overwrite=True replaces it)"
            )
        # Not flushed: that would read the old file, which NFS deletes when it is replaced.
        if self._pending:
            local += (Segment.build(len(self.vocabulary), self._pending),)
        try:
            remote._set_segments(changes.replay_images(local, remote._segments))
        except ValueError as error:
            raise make_conflict_error(current.path, str(error)) from None
        changes.replay_metadata(self.metadata, remote.metadata)
        return remote

    def _check_names_unused(self, keys: Iterable[bytes]) -> None:
        for key in filter(self._contains, keys):
            raise ValueError(f"the index already has an image named {decode_name(key)!r}")

    def _contains(self, key: bytes) -> bool:
        return key in self._pending or any(segment.contains(key) for segment in self._segments)

    def _set_segments(self, segments: Sequence[Segment]) -> None:
        self._segments = compact_segments(len(self.vocabulary), segments)

    def _flush_pending(self, threads: int | None = 1) -> tuple[Segment, ...]:
        """Builds a segment from the pending images, and returns all segments as a snapshot."""
        with self._lock:
            if self._pending:
                words = len(self.vocabulary)
                new_segment = Segment.build(words, self._pending, threads)
                segments = compact_segments(words, [*self._segments, new_segment], threads)
                self._segments, self._pending, self._pending_feature_count = segments, {}, 0
            return self._segments

    @property
    def names(self) -> list[Name]:
        """The images' names, in the order that they were added."""
        return [
            decode_name(key) for segment in self._flush_pending() for key in segment.get_names()
        ]

    def __len__(self) -> int:
        with self._lock:
            return len(self._pending) + sum(map(len, self._segments))

    def __contains__(self, name: object) -> bool:
        try:
            key = encode_name(name)
        except TypeError:
            return False
        with self._lock:
            return self._contains(key)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._flush_pending()
            state = {name: value for name, value in vars(self).items() if name != "_lock"}
            return state | copy.deepcopy({name: state[name] for name in _MUTABLE_ATTRIBUTES})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __repr__(self) -> str:
        return f"Index({len(self):,} image{'s' * (len(self) != 1)}, {self.vocabulary!r})"


def _load_segments(
    metadata: Mapping[str, Any], arrays: Mapping[str, ChecksummedArray]
) -> tuple[Segment, ...]:
    positions = range(metadata["segments"])
    return tuple(Segment(select_prefix(f"segments/{position}", arrays)) for position in positions)
