"""Cut-outs: model views that are matched by their edges, such as logos and icons."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arguments import Floats, Mask
from .._core import recognition as core
from .._images import ImageLike, as_layers
from .._pixels import Bytes, CropTransform, add_channel_axis, as_bytes, resize_crop
from .filters import Plane, dilate
from .rectification import compose_transforms, to_opponent_colors
from .segmentation import compute_convex_hull, estimate_plain_background, trace_mask_outline

# The side of the square that has the area of a cut-out's bounding box, as the core expects it.
NOMINAL_SIDE = 160
# The transparent border, which holds the surroundings that the core's filters and the
# verification need.
MARGIN = 56
# A longer cut-out is scaled as if it had this aspect ratio, which bounds the number of poses.
_MAX_ASPECT_RATIO = 12
# Neighboring pixels differ by at most the first value in a smooth region, and by at least the
# second at an edge.
_MAX_SMOOTH_STEP, _MIN_EDGE_STEP = 2, 16
# The smooth fraction that a graphic has at least: with one color and JPEG artifacts, with several
# colors, where a dark cover can pass for a palette, and without artifacts, which few photos reach.
_MIN_SMOOTH_FRACTION, _MULTICOLOR_SMOOTH_FRACTION, _CLEAN_SMOOTH_FRACTION = 0.6, 0.9, 0.97
# That fraction for lettering, and its longest outline in nominal sides: that of about 20 letters.
_LETTERING_SMOOTH_FRACTION, _MAX_LETTERING_PERIMETER = 0.8, 16
# In a flat graphic, this many colors cover this fraction of the pixels. Each covers those within
# the first distance in levels, and is at least the second from the others, unlike in a shading.
_MAX_PALETTE_SIZE, _MIN_PALETTE_FRACTION = 6, 0.75
_PALETTE_TOLERANCE, _PALETTE_SEPARATION = 8, 32
# Colors are sampled this many pixels inside the outline, if that leaves this fraction of the mask.
_MAX_FRINGE_WIDTH, _MIN_INTERIOR_FRACTION = 3, 0.15
# A larger image on a uniform background is reduced to this many pixels before it is cut out.
_MAX_MATTING_SIDE = 800
# Texture patches need a margin inside the mask. A mask is thin if an erosion by this many pixels
# of the cut-out leaves under this fraction of it.
_EROSION_RADIUS, _MIN_SOLID_FRACTION = 5, 0.6
# With more outline than this many nominal sides, as on a page of text, strokes are not resolved.
_MAX_PERIMETER = 45
# The minimum length in the source in pixels, and the minimum peak of the resized alpha channel.
_MIN_SOURCE_SIDE, _MIN_OPACITY = 12, 24


@dataclass(frozen=True, eq=False)
class Cutout:
    pixels: Bytes  # RGBA, not premultiplied, without the margin.
    crop_transform: CropTransform

    @cached_property
    def padded_pixels(self) -> Bytes:
        return np.pad(self.pixels, [(MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)])

    @cached_property
    def template(self) -> core.CutoutTemplate:
        return core.CutoutTemplate(self.padded_pixels)

    @cached_property
    def mask(self) -> Mask:
        return self.pixels[:, :, 3] >= self.pixels[:, :, 3].max() / 2

    @cached_property
    def perimeter(self) -> float:
        """The length of all outlines in nominal sides, by the Cauchy-Crofton formula."""
        padded = np.pad(self.mask, 1)
        crossings = sum(np.count_nonzero(np.diff(padded, axis=axis)) for axis in (0, 1))
        return float(crossings * np.pi / 4 / NOMINAL_SIDE)

    @cached_property
    def _interior_colors(self) -> Plane:
        """A sample of opponent colors away from the outline, where a background may be mixed in."""
        interior = np.pad(self.mask, 1)
        for _ in range(_MAX_FRINGE_WIDTH):
            eroded = ~dilate(~interior, 1)
            if eroded.sum() < _MIN_INTERIOR_FRACTION * self.mask.sum():
                break
            interior = eroded
        return self._sample_colors(interior[1:-1, 1:-1])

    def _sample_colors(self, mask: Mask) -> Plane:
        colors = self.pixels[mask][:, :3]
        return to_opponent_colors(colors[None, :: 1 + len(colors) // 2048])[0]

    @cached_property
    def is_single_color(self) -> bool:
        return measure_color_range(self._sample_colors(self.mask)) < _PALETTE_TOLERANCE * 2

    @cached_property
    def is_flat(self) -> bool:
        """Whether it has a few distinct colors, with no shading or texture."""
        colors = self._interior_colors
        uncovered_count = _MIN_PALETTE_FRACTION * len(colors)
        for _ in range(_MAX_PALETTE_SIZE):
            cells = (colors // 8 % 32).astype(np.intp) @ [1, 32, 32**2]
            mode = colors[cells == np.bincount(cells, minlength=1).argmax()].mean(axis=0)
            distances = np.abs(colors - mode).max(axis=1)
            uncovered_count -= np.count_nonzero(distances <= _PALETTE_TOLERANCE)
            colors = colors[distances >= _PALETTE_SEPARATION]
            if not 0 < uncovered_count <= len(colors):
                break
        return bool(uncovered_count <= 0)

    @property
    def is_thin(self) -> bool:
        eroded = ~dilate(~np.pad(self.mask, 1), _EROSION_RADIUS)
        return bool(eroded.sum() < _MIN_SOLID_FRACTION * self.mask.sum())

    @property
    def is_lettering(self) -> bool:
        """Whether it consists of a few strokes, unlike the print on a page or a package."""
        return self.perimeter <= _MAX_LETTERING_PERIMETER and self.is_thin

    @property
    def is_resolved(self) -> bool:
        """Whether its shape survives both the source's resolution and the nominal one."""
        source_side = (self.crop_transform.step * self.mask.shape[::-1]).max()
        is_visible = source_side >= _MIN_SOURCE_SIDE and self.pixels[:, :, 3].max() >= _MIN_OPACITY
        return bool(is_visible and self.perimeter <= _MAX_PERIMETER)

    @property
    def is_outline_only(self) -> bool:
        """Whether its features would only describe the background that it was composited over."""
        return self.is_resolved and (self.is_single_color or (self.is_thin and self.is_flat))

    def remove_fringe(self) -> Cutout:
        """A single-color cut-out without the background that its outline pixels were mixed with."""
        if not self.is_flat or measure_color_range(self._interior_colors) >= _PALETTE_SEPARATION:
            return self
        pixels = self.pixels.copy()
        pixels[:, :, :3] = np.median(pixels[self.mask][:, :3], axis=0)
        return Cutout(pixels, self.crop_transform)

    def trace_outline(self) -> Floats:
        """In the original's pixels: the outline of one region, or the convex hull of several."""
        outline, hull = trace_mask_outline(self.mask), compute_convex_hull(self.mask)
        is_enclosing = (np.ptp(hull, axis=0) - np.ptp(outline, axis=0)).max() < 2
        return self.crop_transform.to_original(outline if is_enclosing else hull)

    def undo_reduction(self, reduction: CropTransform) -> Cutout:
        """The same cut-out in the coordinates of the image that `reduction` was applied to."""
        return Cutout(self.pixels, compose_transforms(reduction, self.crop_transform))

    def to_original(self, padded_points: Floats) -> Floats:
        return self.crop_transform.to_original(padded_points - MARGIN)

    def from_original(self, points: Floats) -> Floats:
        return self.crop_transform.from_original(points) + MARGIN


def measure_color_range(colors: Plane) -> float:
    """The diagonal of the bounding box of `(N, C)` colors, without the extreme percents."""
    return float(np.linalg.norm(np.ptp(np.quantile(colors, [0.01, 0.99], axis=0), axis=0)))


def select_masked_cutout(cutout: Cutout, thumbnail: Bytes, is_textured: bool) -> Cutout | None:
    """`cutout`, unless it is a solid part of a photo, for which texture patches are better."""
    is_graphic = cutout.is_flat or _measure_smoothness(thumbnail)[0] >= _CLEAN_SMOOTH_FRACTION
    is_suitable = is_graphic or cutout.is_thin or not is_textured
    return cutout if is_suitable and cutout.is_resolved else None


def extract_flat_graphic(pixels: Bytes, mask: Mask, thumbnail: Bytes) -> Cutout | None:
    """The cut-out of an opaque image whose object is `mask`, if that is a flat graphic."""
    smooth_fraction, has_edges = _measure_smoothness(thumbnail)
    if smooth_fraction < _MIN_SMOOTH_FRACTION:
        return None
    cutout = _cut_out_from_background(pixels)
    if cutout is None and has_edges and smooth_fraction >= _CLEAN_SMOOTH_FRACTION:
        cutout = cut_out(pixels, mask)
    if cutout is None or not cutout.is_resolved:
        return None
    if cutout.is_flat and (
        cutout.is_single_color or smooth_fraction >= _MULTICOLOR_SMOOTH_FRACTION
    ):
        return cutout
    # JPEG artifacts fill more of the strokes of lettering. Without any, it may have a gradient.
    min_fraction = _LETTERING_SMOOTH_FRACTION if cutout.is_flat else _CLEAN_SMOOTH_FRACTION
    return cutout if cutout.is_lettering and smooth_fraction >= min_fraction else None


def _measure_smoothness(thumbnail: Bytes) -> tuple[float, bool]:
    """The fraction of smooth pixels among the opaque ones away from edges, and if it has edges."""
    steps = np.zeros(np.subtract(thumbnail.shape[:2], 1), np.int16)
    for channel in thumbnail.transpose(2, 0, 1)[:-1].astype(np.int16):
        for neighbors in (channel[1:, :-1], channel[:-1, 1:]):
            steps = np.maximum(steps, np.abs(neighbors - channel[:-1, :-1]))
    is_opaque = ~dilate(thumbnail[:-1, :-1, -1] < 250, 1)
    is_edge = is_opaque & (steps >= _MIN_EDGE_STEP)
    interior_steps = steps[is_opaque & ~dilate(is_edge, 2)]
    smooth_count = np.count_nonzero(interior_steps <= _MAX_SMOOTH_STEP)
    return (smooth_count + 1) / (len(interior_steps) + 1), bool(is_edge.any())


def cut_out_by_alpha(image: ImageLike, mask: Mask) -> Cutout:
    """The opaque part `mask` of `image`, with its antialiased edge but without a drop shadow."""
    color, alpha, _ = as_layers("image", image, gray=False)
    assert alpha is not None
    opacity = np.divide(alpha, alpha.max(), dtype=np.float32).clip(0, 1) * dilate(mask, 2)
    return cut_out(as_bytes("image", color), opacity)


def _cut_out_from_background(pixels: Bytes) -> Cutout | None:
    """Everything that differs from a uniform background, or None if there is no such thing."""
    if (estimate := estimate_plain_background(pixels)) is None:
        return None
    background, spread = estimate
    reduced, reduction = resize_crop(pixels, min(1, _MAX_MATTING_SIDE / max(pixels.shape)))
    offsets = add_channel_axis(reduced) - background.astype(np.float32)
    contrast = np.abs(offsets.transpose(2, 0, 1), order="C").max(axis=0)
    # An antialiased pixel mixes the background with the strongest color near it.
    opacity = contrast / dilate(contrast, 2).clip(min=1)
    opacity *= (contrast > 2 * spread + 12) & (contrast > dilate(contrast, 5) / 6)
    if not opacity.any():
        return None
    colors = background + offsets / opacity.clip(min=0.1)[:, :, None]
    cutout = cut_out(colors.clip(0, 255).astype(np.uint8), opacity)
    return cutout.remove_fringe().undo_reduction(reduction)


def cut_out(pixels: Bytes, opacity: Mask | Floats) -> Cutout:
    """Crops to where `opacity`, from 0 to 1, is positive, and scales to the nominal size."""
    rows, columns = (np.flatnonzero(opacity.any(axis=axis)) for axis in (1, 0))
    left, top, right, bottom = map(int, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    width, height = right - left, bottom - top
    area = max(width * height, max(width, height) ** 2 / _MAX_ASPECT_RATIO)
    color = np.broadcast_to(add_channel_axis(pixels), (*opacity.shape, 3))
    rgba = np.dstack([color, (opacity * np.float32(255) + np.float32(0.5)).astype(np.uint8)])
    return Cutout(*resize_crop(rgba, NOMINAL_SIDE / np.sqrt(area), (left, top, right, bottom)))
