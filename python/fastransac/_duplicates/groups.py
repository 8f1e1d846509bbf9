"""Merges linked images into groups.

Connected components would let one false link, or a collage of two pictures, join two groups. So
two groups merge only if a second pair of their images, their representatives, also agrees under the
composed maps.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._arguments import Floats
from .comparison import IDENTICAL, compare_images
from .links import Link, ThumbnailReader

# Lower than for a link, since representatives may be different crops with different captions.
_MIN_REPRESENTATIVE_OVERLAP = 0.1
_MIN_REPRESENTATIVE_AGREEMENT = 0.4


@dataclass(eq=False)
class _Group:
    # Each member's map to the group's frame.
    to_frame: dict[int, Floats]
    # The two members of the smallest area in that frame, which hold the least besides the picture,
    # as (area, position).
    representatives: list[tuple[float, int]]

    def select_representative(self, linked: int) -> int:
        return next(
            (position for _, position in self.representatives if position != linked), linked
        )


def merge_links(links: Iterable[Link], read: ThumbnailReader) -> list[list[int]]:
    """The positions in each group of two or more images."""
    groups: dict[int, _Group] = {}

    def get_group(position: int) -> _Group:
        if position not in groups:
            thumbnail = read(position)
            area = thumbnail.area if thumbnail else np.inf
            groups[position] = _Group({position: np.eye(3)}, [(area, position)])
        return groups[position]

    for first, second, matrix, comparison in sorted(links, key=lambda link: -link.strength):
        source, target = get_group(first), get_group(second)
        if source is target:
            continue
        if len(source.to_frame) > len(target.to_frame):
            source, target, first, second = target, source, second, first
            matrix = np.linalg.inv(matrix)
        between_frames = target.to_frame[second] @ matrix @ np.linalg.inv(source.to_frame[first])
        representatives = source.select_representative(first), target.select_representative(second)
        between_representatives = np.linalg.solve(
            target.to_frame[representatives[1]],
            between_frames @ source.to_frame[representatives[0]],
        )
        is_confirmed = comparison is IDENTICAL or representatives == (first, second)
        if not is_confirmed and not _check_representatives(
            *representatives, between_representatives, read
        ):
            continue
        for position, to_frame in source.to_frame.items():
            target.to_frame[position], groups[position] = between_frames @ to_frame, target
        area_scale = abs(np.linalg.det(between_frames))
        moved = [(area * area_scale, position) for area, position in source.representatives]
        target.representatives = sorted(target.representatives + moved)[:2]
    return [
        list(group.to_frame) for group in dict.fromkeys(groups.values()) if len(group.to_frame) > 1
    ]


def _check_representatives(first: int, second: int, matrix: Floats, read: ThumbnailReader) -> bool:
    if not ((first_image := read(first)) and (second_image := read(second))):
        return False
    overlap, _, agreement = compare_images(first_image, second_image, matrix)
    return overlap >= _MIN_REPRESENTATIVE_OVERLAP and agreement >= _MIN_REPRESENTATIVE_AGREEMENT
