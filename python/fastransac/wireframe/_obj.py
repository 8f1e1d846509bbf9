"""Wavefront OBJ files."""

import math
import os
import re
from collections.abc import Iterator

from ._model import Model

_MAX_BYTES = 20_000_000
_OTHER_KEYWORD = re.compile("[a-z_]+|curv2")


def read_obj(path: str | os.PathLike[str]) -> Model:
    r"""The polyhedron in an OBJ file: its `v` and `f` lines, of all groups together.

    >>> from pathlib import Path
    >>> text = "v 0 0 0\nv 1 0 0\nv 0 2 0\nv 0 0 3\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
    >>> _ = Path("spike.obj").write_text(text)
    >>> read_obj("spike.obj")
    Model(4 vertices, 4 faces, 6 edges)
    """
    path = os.fspath(path)
    if os.path.getsize(path) > _MAX_BYTES:
        raise ValueError(f"{path}: over {_MAX_BYTES // 10**6} MB; simplify it to its flat faces")
    vertices: list[list[float]] = []
    faces: list[list[int]] = []
    for number, (keyword, *fields) in _read_statements(path):
        try:
            if keyword == "v":
                vertices.append(_parse_vertex(fields))
            elif keyword == "f":
                faces.append(_parse_face(fields, len(vertices)))
            elif not _OTHER_KEYWORD.fullmatch(keyword):
                # To skip a malformed vertex would renumber all that follow.
                raise ValueError(f"{keyword[:20]!r} is not an OBJ statement in UTF-8")
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not faces:
        raise ValueError(f"{path}: no faces (`f` lines), which are needed for visibility")
    try:
        return Model(vertices, faces)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_statements(path: str) -> Iterator[tuple[int, list[str]]]:
    """Each statement's tokens, with the number of its last line."""
    tokens: list[str] = []
    # Only comments and names may be in another encoding, and both are skipped.
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            text = line.partition("#")[0].rstrip()
            tokens += text.removesuffix("\\").split()
            if tokens and not text.endswith("\\"):
                yield number, tokens
                tokens = []
    if tokens:
        yield number, tokens


def _parse_vertex(fields: list[str]) -> list[float]:
    try:
        position = [float(field) for field in fields[:3]]
    except ValueError:
        position = []
    if len(position) < 3 or not all(map(math.isfinite, position)):
        raise ValueError(
            f"a vertex needs three numbers with decimal points, not {' '.join(fields)[:60]!r}"
        )
    return position


def _parse_face(fields: list[str], vertex_count: int) -> list[int]:
    try:
        numbers = [int(field.partition("/")[0]) for field in fields]
    except ValueError:
        numbers = []
    if len(numbers) < 3:
        raise ValueError(
            f"a face needs three or more vertex numbers, not {' '.join(fields)[:60]!r}"
        )
    for number in numbers:
        if not 0 < abs(number) <= vertex_count:
            raise ValueError(f"no vertex {number}: those so far are 1 to {vertex_count}")
    return [number - 1 if number > 0 else vertex_count + number for number in numbers]
