"""Grids of images: a query beside the hits of its search, and groups of copies."""

from __future__ import annotations  # inspect.signature would fail on `Axes` otherwise.

import math
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import numpy as np

from .._images import ImageLike, as_color
from .._retrieval import Hit
from .canvas import INLIER_COLOR, NEUTRAL_COLOR, OUTLIER_COLOR, check_item_types, get_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_THUMBNAIL_PIXELS = 320
_LABEL_CHARACTERS = 28
_MAX_GROUP_ROWS, _MAX_GROUP_COLUMNS = 20, 6
# A cell is one unit wide. Its image has this maximum side, and a caption below.
_IMAGE_SIZE, _CELL_HEIGHT = 0.92, 1.15


def contact_sheet(
    query: ImageLike,
    hits: Sequence[Hit],
    images: Sequence[ImageLike] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draws the query and each hit's image in a grid: green if verified, red if that failed.

    Args:
        images: one for each hit; by default the files that the hits are named after. A file that
            cannot be read leaves its cell blank.

    >>> image = np.random.default_rng(0).random((40, 60))
    >>> [text.get_text() for text in contact_sheet(image, [Hit("a", 0.5)], [image]).texts]
    ['query', 'a\\n0.5']
    """
    hits = check_item_types("hits", hits, Hit)
    images = [str(hit.name) for hit in hits] if images is None else images
    if len(images) != len(hits):
        raise ValueError(f"there are {len(hits)} hits but {len(images)} images")
    columns = min(len(hits) + 1, math.ceil(math.sqrt(1.4 * (len(hits) + 1))))
    rows = math.ceil((len(hits) + 1) / columns)
    ax = get_axis(ax, 2.5 * columns, 2.5 * _CELL_HEIGHT * rows)
    _draw_cell(ax, 0, 0, as_color("query", query), "query", NEUTRAL_COLOR)
    for cell_index, (hit, image) in enumerate(zip(hits, images, strict=True), 1):
        detail = f"{hit.fit.inliers.sum()} inliers" if hit.fit else f"{hit.score:.3g}"
        caption = f"{_format_label(str(hit.name))}\n{detail}"
        pixels, caption = _read_cell(f"images[{cell_index - 1}]", image, caption)
        color = "grey" if hit.fit is None else INLIER_COLOR if hit.fit else OUTLIER_COLOR
        _draw_cell(ax, cell_index % columns, cell_index // columns, pixels, caption, color)
    ax.set(xlim=(0, columns), ylim=(rows * _CELL_HEIGHT, -0.02))
    ax.set_axis_off()
    return ax


def draw_groups(groups: Sequence[Sequence[Path]], ax: Axes) -> None:
    """Draws a row for each of the first groups of copies, and resizes the figure to fit them."""
    shown_groups = groups[:_MAX_GROUP_ROWS]
    rows, columns = len(shown_groups), min(max(map(len, shown_groups)), _MAX_GROUP_COLUMNS)
    if figure := ax.get_figure(root=True):
        figure.set_size_inches(3 * columns, 3 * _CELL_HEIGHT * rows)
    for row, group in enumerate(shown_groups):
        for column, path in enumerate(group[:columns]):
            detail, color = (
                ("copy", "grey") if column else (f"largest of {len(group)}", INLIER_COLOR)
            )
            pixels, caption = _read_cell("image", path, f"{_format_label(str(path))}\n{detail}")
            _draw_cell(ax, column, row, pixels, caption, color)
    ax.set(xlim=(0, columns), ylim=(rows * _CELL_HEIGHT, -0.02))
    ax.set_title(f"the first {rows} of {len(groups)} groups" if rows < len(groups) else "")
    ax.set_axis_off()


def _read_cell(name: str, image: ImageLike, caption: str) -> tuple[np.ndarray, str]:
    try:
        return as_color(name, image), caption
    except OSError, ValueError:
        return np.full((3, 4, 3), 230, np.uint8), f"{caption}, unreadable"


def _format_label(path: str) -> str:
    name = "".join(c if c.isprintable() else "?" for c in PurePath(path).name)
    return name if len(name) <= _LABEL_CHARACTERS else "…" + name[1 - _LABEL_CHARACTERS :]


def _draw_cell(
    ax: Axes, column: int, row: int, pixels: np.ndarray, caption: str, color: str
) -> None:
    from PIL import Image

    max_side = max(*pixels.shape[:2], 1)
    half_height, half_width = (side / max_side * _IMAGE_SIZE / 2 for side in pixels.shape[:2])
    x, bottom = column + 0.5, row * _CELL_HEIGHT + _IMAGE_SIZE
    left, right, top = x - half_width, x + half_width, bottom - 2 * half_height
    if pixels.size:
        if pixels.dtype != np.uint8:
            pixels = (pixels.clip(0, 1) * 255).astype(np.uint8)
        thumbnail = Image.fromarray(pixels)
        thumbnail.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
        ax.imshow(np.asarray(thumbnail), extent=(left, right, bottom, top))
    ax.fill([left, right, right, left], [top, top, bottom, bottom], fill=False, color=color, lw=3)
    ax.text(
        x, bottom + 0.03, caption, ha="center", va="top", size=9, parse_math=False, usetex=False
    )
