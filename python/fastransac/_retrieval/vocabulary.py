"""The vocabulary tree."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import Indices, as_choice, as_integer, as_real_array, as_seed, as_threads
from .._core import retrieval as core
from .._matching.conversion import DescriptorsLike, convert_to_common_type, get_descriptors
from .._matching.descriptors import METRICS, Descriptors, describe_kind
from .._matching.features import Features
from .._progress import progress_bar
from .._storage import ChecksummedArray, PathLike, open_writer, read_file
from .dbow import read_dbow_tree
from .training import (
    SIGNATURE_BITS,
    Scale,
    as_training_bytes,
    compute_residuals,
    create_random_projection,
    fit_byte_scale,
    learn_projection,
    sample_rows,
)

_ARRAY_NAMES = ("centres", "links", "projection")
# With fewer training descriptors per word the centers overfit; with more, searches slow down.
_ROWS_PER_WORD = 32
_MAX_DEPTH = 32
# Greedy descent (a width of 1) often misses the nearest word.
_BEAM_WIDTH = 3


class Vocabulary:
    """A tree of cluster centers whose leaves are visual words (Nistér and Stewénius 2006).

    Immutable; made by `train`, `open` or `from_orb_slam`. `len` is the number of words.

    Attributes:
        metric: that of the descriptors it takes.

    >>> descriptors = np.random.default_rng(0).random((2000, 16))
    >>> vocabulary = Vocabulary.train(descriptors, branching=4, depth=2)
    >>> vocabulary
    Vocabulary(16 words, 16 floats (l2))
    >>> vocabulary.quantize(descriptors[:3]).shape
    (3,)
    """

    def __init__(self, settings: Mapping[str, Any], arrays: Mapping[str, ChecksummedArray]) -> None:
        self._settings = dict(settings)
        self._arrays = {name: arrays[name].load() for name in _ARRAY_NAMES}
        self.metric = as_choice("metric", settings["metric"], METRICS)
        self._dimension = arrays["centres"].shape[1]
        scale = settings["scale"] and tuple(settings["scale"])
        cores = [array.core for array in self._arrays.values()]
        self._core = core.Vocabulary(cores, self._dimension, self.metric, scale, settings["beam"])

    @classmethod
    def train(
        cls,
        descriptors: DescriptorsLike | Iterable[DescriptorsLike],
        branching: int = 10,
        depth: int | None = None,
        metric: str | None = None,
        *,
        seed: int = 0,
        threads: int | None = None,
        progress: bool = False,
    ) -> Vocabulary:
        """Learns a tree by hierarchical k-means. Rows that are not finite are left out.

        Args:
            descriptors: one `(N, D)` array or `Features`, or a list with one for each image.
            branching: the maximum number of children of a node.
            depth: the levels below the root, for up to `branching ** depth` words. None splits
                until a word has about 32 descriptors.
            metric: as for `nearest`.
        """
        sets, metric = _as_training_sets(descriptors, metric)
        branching = as_integer("branching", branching, 2, 2**16)
        levels = _MAX_DEPTH if depth is None else as_integer("depth", depth, 1, _MAX_DEPTH)
        shape = branching, levels, _ROWS_PER_WORD if depth is None else 1
        seed, threads = as_seed(seed), as_threads(threads)
        is_binary, dimension = metric == "hamming", sets[0].shape[1]
        if dimension * (8 if is_binary else 1) > core.MAX_DIMENSION:
            kind = describe_kind(sets[0], metric)
            raise ValueError(
                f"descriptors has {kind}; a vocabulary takes up to {core.MAX_DIMENSION}"
            )
        scale = None if sets[0].dtype == np.uint8 else fit_byte_scale(sets, metric, threads)
        rows = as_training_bytes(sets, metric, scale, threads)
        tree_metric = metric if is_binary else "l2"
        with progress_bar(progress, None, "training", " assignments") as report:
            centers, links = core.train_tree(rows, tree_metric, shape, seed, threads, report)
        centers, links = centers.reshape(-1, dimension), links.reshape(-1, 2)
        zero_projection = np.zeros((dimension * (8 if is_binary else 1), SIGNATURE_BITS), np.int8)
        sample = sample_rows([rows])
        words = cls._from_arrays(
            tree_metric, None, _BEAM_WIDTH, centers, links, zero_projection
        ).quantize(sample, threads=threads)
        residuals = compute_residuals(sample, words, centers, links, is_binary)
        return cls._from_arrays(
            metric, scale, _BEAM_WIDTH, centers, links, learn_projection(residuals, seed)
        )

    @classmethod
    def from_orb_slam(cls, path: PathLike) -> Vocabulary:
        """Reads a text vocabulary such as ORB-SLAM's `ORBvoc.txt`. Word ids are those of DBoW2.

        Its weights are not used: an `Index` computes IDF weights from its own images.
        """
        centers, links = read_dbow_tree(path)
        projection = create_random_projection(8 * centers.shape[1])
        return cls._from_arrays("hamming", None, 1, centers, links, projection)

    @classmethod
    def _from_arrays(
        cls, metric: str, scale: Scale | None, beam_width: int, *arrays: np.ndarray
    ) -> Vocabulary:
        settings = {"metric": metric, "scale": scale, "beam": beam_width}
        identity = hashlib.sha256(json.dumps(settings).encode())
        for array in arrays:
            identity.update(np.ascontiguousarray(array).data)
        stored = dict(zip(_ARRAY_NAMES, map(ChecksummedArray, arrays), strict=True))
        return cls({**settings, "identity": identity.hexdigest()}, stored)

    @classmethod
    def open(cls, path: PathLike) -> Vocabulary:
        """Reads a file that `save` wrote."""
        return read_file(path, "vocabulary", lambda saved: cls(saved.metadata, saved.arrays))

    def save(self, path: PathLike, *, overwrite: bool | None = None) -> None:
        """Writes the vocabulary. A crash or a full disk leaves the old file intact.

        Args:
            overwrite: which existing file to replace. None: an empty file or a vocabulary; True:
                any; False: none. The others raise FileExistsError.
        """
        with open_writer(path, "vocabulary", overwrite) as writer:
            writer.commit(self._settings, self._arrays.items())

    def quantize(
        self, descriptors: DescriptorsLike, *, threads: int | None = None, progress: bool = False
    ) -> Indices:
        """The `(N,)` words of `(N, D)` descriptors or of `Features`; -1 for a row not finite."""
        rows = self._validate_descriptors("descriptors", descriptors)
        with progress_bar(progress, len(rows), "quantizing", "descriptor") as report:
            words = self._core.assign(rows, False, as_threads(threads), report)[0]
        return np.where(words == core.NO_WORD, -1, words.astype(np.int64))

    def _validate_descriptors(self, name: str, value: DescriptorsLike) -> Descriptors:
        """The descriptors of `value`, if they are of this vocabulary's kind."""
        if isinstance(value, Features):
            rows, metric = get_descriptors(name, value, None)
        else:
            array = as_real_array(name, value)
            rows, metric = get_descriptors(
                name, array, self.metric if array.dtype.kind in "iu" else None
            )
        has_floats = self._settings["scale"] is not None
        # Bytes under the cosine metric were trained as floats.
        if rows.dtype == np.uint8 and self.metric == "cosine" and metric != "hamming":
            rows = rows.astype(np.float32)
        kind = rows.shape[1], rows.dtype != np.uint8, metric == "hamming"
        if len(rows) and kind != (self._dimension, has_floats, self.metric == "hamming"):
            raise ValueError(
                f"{name} has {describe_kind(rows, metric)}, "
                f"but the vocabulary is of {self._describe_kind()}"
            )
        return rows

    def _convert_to_bytes(self, rows: Descriptors) -> NDArray[np.uint8]:
        """Validated descriptors in the representation that `_reconstruct` returns."""
        return self._core.convert_to_bytes(rows).reshape(-1, self._core.value_count)

    def _reconstruct(
        self, words: NDArray[np.uint32], signatures: NDArray[np.uint64], residual_norm: float
    ) -> NDArray[np.uint8]:
        """Approximate descriptors, with a byte for each value or bit.

        `residual_norm` is the typical distance of such a row from its word's center.
        """
        rows = self._core.reconstruct(words, signatures, residual_norm)
        return rows.reshape(-1, self._core.value_count)

    def _describe_kind(self) -> str:
        dtype = np.uint8 if self._settings["scale"] is None else np.float32
        return describe_kind(np.empty((0, self._dimension), dtype), self.metric)

    @property
    def nbytes(self) -> int:
        """The size of its arrays."""
        return sum(array.nbytes for array in self._arrays.values())

    def __len__(self) -> int:
        return self._core.word_count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> str:
        return self._settings["identity"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self._settings, self._arrays)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} word{'s' * (len(self) != 1)}, {self._describe_kind()})"


def _as_training_sets(descriptors: Any, metric: str | None) -> tuple[list[Descriptors], str]:
    named_sets = {"descriptors": descriptors}
    if not isinstance(descriptors, Features | str) and isinstance(descriptors, Iterable):
        is_single_array = getattr(descriptors, "ndim", 3) != 3
        items = [] if is_single_array else list(descriptors)
        if any(isinstance(item, Features) or np.ndim(item) == 2 for item in items):
            named_sets = {f"descriptors[{position}]": item for position, item in enumerate(items)}
        elif not is_single_array:
            named_sets = {"descriptors": items}
    sets, metric = convert_to_common_type(named_sets, metric)
    sets = [rows for rows in sets if len(rows)]
    if not sets:
        raise ValueError("descriptors is empty, so there is nothing to train on")
    return sets, metric
