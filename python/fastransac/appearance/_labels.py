"""Integer encoding of labels of any hashable type."""

from collections.abc import Hashable, Iterable

import numpy as np

from .._arguments import Indices


def encode_labels(labels: Iterable[Hashable], count: int) -> tuple[list[Hashable], Indices]:
    """The distinct labels in order of appearance, and each sample's index among them."""
    if isinstance(labels, str | bytes):
        raise TypeError("labels must hold one label per image, not be a single string")
    index_by_label: dict[Hashable, int] = {}
    try:
        values = labels.tolist() if hasattr(labels, "tolist") else labels
        indices = [index_by_label.setdefault(label, len(index_by_label)) for label in values]
    except TypeError as error:
        raise TypeError(f"labels must hold one name or number per image: {error}") from None
    if len(indices) != count:
        raise ValueError(f"labels has {len(indices)} entries for {count} images")
    return list(index_by_label), np.array(indices, dtype=np.int64)
