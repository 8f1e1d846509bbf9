"""ORB-SLAM's text format for DBoW2 vocabularies (Gálvez-López and Tardós 2012).

The first line is the branching, the depth and two codes for the scoring. Each later line is a node:
its parent, 1 if it is a leaf, the bytes of its center, and a weight. Nodes count from 1, with the
root as 0; words count the leaves in the order of the lines.
"""

import os
import warnings

import numpy as np
from numpy.typing import NDArray

from .._storage import PathLike

_LINES_PER_CHUNK = 1 << 16


def read_dbow_tree(path: PathLike) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """The centers and links of the tree, reordered so that each node's children are consecutive."""
    label = os.fspath(path)
    try:
        (branching, depth), parents, is_leaf, centers = _read_nodes(path)
    except ValueError as error:
        raise ValueError(f"{label}: not an ORB-SLAM text vocabulary, or corrupt: {error}") from None
    nodes = np.arange(1, len(parents) + 1)
    if ((parents < 0) | (parents >= nodes)).any():
        raise ValueError(f"{label}: corrupt file: a node comes before its parent")
    counts = np.bincount(parents, minlength=len(nodes) + 1)
    if ((counts[1:] == 0) != is_leaf).any() or counts.max() > branching:
        raise ValueError(f"{label}: truncated or corrupt file: its nodes do not form a tree")
    ancestors = parents
    for _ in range(depth - 1):
        ancestors = np.insert(parents, 0, 0)[ancestors]
    if ancestors.any():
        raise ValueError(f"{label}: corrupt file: its tree is deeper than {depth} levels")
    first_children = 1 + np.cumsum(counts) - counts
    words = np.cumsum(counts == 0) - 1
    links = np.column_stack([np.where(counts == 0, words, first_children), counts])
    order = np.insert(nodes[np.argsort(parents, kind="stable")], 0, 0)
    return np.insert(centers, 0, 0, axis=0)[order], links[order].astype(np.uint32)


def _read_nodes(path: PathLike) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
    with open(path, encoding="utf-8-sig") as file, warnings.catch_warnings():
        # loadtxt warns of the end of the file, and of blank lines.
        warnings.simplefilter("ignore", UserWarning)
        header = file.readline(200).split()
        if (
            len(header) != 4
            or not all(field.isdecimal() for field in header)
            or int(header[1]) > 64
        ):
            raise ValueError("the first line must be four small integers, separated by spaces")
        node = np.dtype([("parent", "i4"), ("leaf", "u1"), ("center", "u1", 32), ("weight", "f4")])
        blocks = []
        while len(block := np.loadtxt(file, node, max_rows=_LINES_PER_CHUNK, ndmin=1)):
            blocks.append(block)
    if not blocks:
        raise ValueError("it has no nodes")
    nodes = np.concatenate(blocks)
    return [int(field) for field in header[:2]], nodes["parent"], nodes["leaf"] > 0, nodes["center"]
