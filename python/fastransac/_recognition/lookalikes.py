"""Tells a planar object from a look-alike, which shares most of its features.

The scene is rectified onto the view, and each connected region of deviating pixels is attributed
either to occlusion, glare or shadow, or to a different print.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._arguments import Floats, Mask
from .._pixels import Bytes, CropTransform, resize_crop
from .detection import Detection
from .filters import Plane, dilate, expand_blocks, smooth, sum_blocks
from .rectification import rectify_scene, to_matrix, to_opponent_colors
from .views import Scene, View

# A pixel deviates, or has a color of the palette, by these fractions of the view's contrast.
_DEVIATION_FRACTION, _PALETTE_TOLERANCE = 0.2, 0.15
# Regions consist of cells of this many pixels a side, with at least this many deviating pixels.
_CELL_SIDE, _MIN_CELL_DEVIATIONS = 4, 2
# They also include cells with this standard deviation in levels that lack this correlation.
_MIN_TEXTURE, _MIN_CORRELATION = 8, 0.5
# The minimum area of a different print, as a fraction of the view: on a flat graphic, in a title,
# and in an illustration. A smaller region is fine print or a sticker.
_MIN_GRAPHIC_AREA, _MIN_TITLE_AREA, _MIN_ILLUSTRATION_AREA = 0.01, 0.03, 0.25
# The limits of the fractions in `_Region`.
_MAX_CONTACT, _MAX_TONE_CHANGE, _MIN_BALANCE, _MIN_PALETTE_FRACTION = 0.2, 0.55, 0.06, 0.7
_MIN_DEVIATING_FRACTION, _MIN_GLARE_CORRELATION = 0.05, 0.3
_PALETTE_SAMPLE_COUNT = 64
# An object with more views is three-dimensional, and its parallax would count as a different print.
_MAX_PLANAR_VIEWS = 2
# A deformation can fit one flat graphic to another, but with a lower score.
_MIN_DEFORMED_GRAPHIC_SCORE = 100
# Words share letters, so the rest of a word with more occlusion does not identify it.
_MAX_OCCLUDED_WORD_AREA = 0.35


@dataclass(frozen=True)
class _Region:
    """A connected region in which the scene deviates from the view.

    Attributes:
        area: as a fraction of the view.
        contact: the fraction of its boundary on the view's outline, which most occluders cross.
        tone_change: the fraction of its deviation that remains after blurring. It is small for
            other letters in the same colors.
        balance: the smaller of the fractions of its deviating pixels that are brighter and darker.
            Glare and shadow cause only one of these.
        correlation: its mean, weighted by the view's texture. Glare leaves much of it.
        palette_fraction: the fraction of its deviating pixels that have a color of the view.
    """

    area: float
    contact: float
    tone_change: float
    balance: float
    correlation: float
    palette_fraction: float

    def is_different_print(self, is_flat: bool) -> bool:
        if is_flat and self.palette_fraction >= _MIN_PALETTE_FRACTION:
            return self.area >= _MIN_GRAPHIC_AREA
        is_glare = self.balance < _MIN_BALANCE and self.correlation >= _MIN_GLARE_CORRELATION
        if is_glare or self.correlation >= _MIN_CORRELATION:
            return False
        is_title = (
            self.area >= _MIN_TITLE_AREA
            and self.tone_change <= _MAX_TONE_CHANGE
            and self.balance >= _MIN_BALANCE
        )
        return self.contact <= _MAX_CONTACT and (is_title or self.area >= _MIN_ILLUSTRATION_AREA)


def is_lookalike(detection: Detection, views: list[View], scene: Scene) -> bool:
    """Whether a detection by features is of another object. `views` are those of its object."""
    view = views[detection.view]
    is_word = view.cutout is not None and view.is_flat and view.cutout.is_thin
    if detection.fit.kind != "homography" or detection.fit.model is None:
        return view.is_flat and detection.score < _MIN_DEFORMED_GRAPHIC_SCORE
    if len(views) > _MAX_PLANAR_VIEWS and not view.is_flat:
        return False
    homography = detection.fit.model @ to_matrix(view.crop_transform)
    homography = np.linalg.solve(to_matrix(scene.crop_transform), homography)
    x1, x2 = (
        view.crop_transform.from_original(detection.x1),
        scene.crop_transform.from_original(detection.x2),
    )
    scale = np.sqrt(x2.var(axis=0).sum() / x1.var(axis=0).sum())
    regions = _list_deviating_regions(view.thumbnail, scene.pixels, homography, scale)
    max_area = _MAX_OCCLUDED_WORD_AREA if is_word else 1
    return any(each.is_different_print(view.is_flat) or each.area > max_area for each in regions)


def _list_deviating_regions(
    thumbnail: Bytes, scene: Bytes, homography: Floats, scale: float
) -> Iterator[_Region]:
    thumbnail, grid = resize_crop(thumbnail, min(scale, 1))
    model, observed, is_valid = _rectify_colors(thumbnail, grid, scene, homography)
    if np.count_nonzero(is_valid) < 16 * _CELL_SIDE**2:
        return
    correlations, model_deviations = _correlate_cells(model, observed, is_valid)
    model = _match_lighting(model, observed, is_valid, correlations.clip(0.3, 1) ** 8)
    samples = model[is_valid][:: 1 + np.count_nonzero(is_valid) // 1024]
    contrast = np.ptp(np.quantile(samples, [0.02, 0.98], axis=0), axis=0).max()
    # The range of a 3 × 3 neighborhood allows for blur and misalignment.
    above, below = observed - dilate(model, 1), -dilate(-model, 1) - observed
    is_deviating = is_valid & _any_channel(
        np.maximum(above, below) > _DEVIATION_FRACTION * contrast
    )
    residuals = (observed - model) * is_valid[:, :, None]
    magnitudes = sum_blocks(np.abs(residuals), _CELL_SIDE)
    tone_changes = np.abs(smooth(smooth(sum_blocks(residuals, _CELL_SIDE))))

    is_seed = sum_blocks(is_deviating, _CELL_SIDE) >= _MIN_CELL_DEVIATIONS
    # An occluder of a similar color deviates only in parts, but replaces the texture throughout.
    is_seed |= (correlations < _MIN_CORRELATION) & (model_deviations > _MIN_TEXTURE)
    # Closing joins the letters of a word.
    is_remaining = ~dilate(~dilate(np.pad(is_seed, 1), 1), 1)[1:-1, 1:-1]
    is_border = sum_blocks(~is_valid, _CELL_SIDE) > 0
    while is_remaining.any():
        cells = _grow_component(is_remaining)
        is_remaining &= ~cells
        pixels = expand_blocks(cells, _CELL_SIDE, is_valid.shape) & is_valid
        area, deviating = pixels.sum() / is_valid.sum(), pixels & is_deviating
        if area < _MIN_GRAPHIC_AREA or deviating.sum() < _MIN_DEVIATING_FRACTION * pixels.sum():
            continue
        palette = samples[:: 1 + len(samples) // _PALETTE_SAMPLE_COUNT]
        colors = observed[deviating][:: 1 + np.count_nonzero(deviating) // 128]
        distances = np.abs(colors[:, None] - palette).max(axis=2).min(axis=1)
        brighter_fraction = (residuals[deviating, 0] > 0).mean()
        is_boundary = cells & dilate(~np.pad(cells, 1), 1)[1:-1, 1:-1]
        yield _Region(
            area,
            is_border[is_boundary].mean(),
            float(tone_changes[cells].sum() / magnitudes[cells].sum()),
            min(brighter_fraction, 1 - brighter_fraction),
            float(np.average(correlations[cells], weights=model_deviations[cells])),
            (distances < _PALETTE_TOLERANCE * contrast).mean(),
        )


def _rectify_colors(
    thumbnail: Bytes, grid: CropTransform, scene: Bytes, homography: Floats
) -> tuple[Plane, Plane, Mask]:
    """The view and the scene in their common channels, and where both show the object."""
    pixels, is_visible = rectify_scene(scene, homography, grid, thumbnail.shape[1::-1])
    model = to_opponent_colors(
        thumbnail[:, :, :3] if thumbnail.shape[2] == 4 else thumbnail[:, :, 0]
    )
    observed = to_opponent_colors(pixels)
    channel_count = min(model.shape[2], observed.shape[2])
    is_outside = np.pad(~is_visible | (thumbnail[:, :, -1] < 250), 1, constant_values=True)
    is_valid = ~dilate(is_outside, 2)[1:-1, 1:-1]
    return model[:, :, :channel_count], observed[:, :, :channel_count], is_valid


def _match_lighting(model: Plane, observed: Plane, is_valid: Mask, cell_weights: Plane) -> Plane:
    """`model` under the color map, tone curve and linear shading that robustly fit `observed`."""
    y, x = np.indices(is_valid.shape, np.float32) / max(is_valid.shape) - 0.5
    colors = model / 255
    luma = colors[:, :, 0] - 0.5
    terms = np.dstack([np.ones_like(x), x, y, colors, luma * luma, luma * x, luma * y])
    rows, columns = (each[:: 1 + is_valid.size // 2048] for each in np.nonzero(is_valid))
    basis, target = terms[rows, columns], observed[rows, columns]
    weights = prior_weights = cell_weights[rows // _CELL_SIDE, columns // _CELL_SIDE, None]
    for _ in range(3):
        weighted = (weights / weights.sum() * basis).T
        coefficients = np.linalg.solve(
            weighted @ basis + 1e-5 * np.eye(len(weighted)), weighted @ target
        )
        squared = np.square(target - basis @ coefficients).sum(axis=1, keepdims=True)
        variance = np.vdot(weights, squared) / weights.sum()
        weights = prior_weights / (1 + squared / (4 * variance + 16))
    return terms @ coefficients.astype(np.float32)


def _correlate_cells(model: Plane, observed: Plane, is_valid: Mask) -> tuple[Plane, Plane]:
    """Around each cell, the correlation of the luma, and the standard deviation of the model's."""
    a, b = observed[:, :, 0], model[:, :, 0]
    moments = np.dstack([np.ones_like(a), a, b, a * a, b * b, a * b]) * is_valid[:, :, None]
    sums = smooth(sum_blocks(moments, _CELL_SIDE))
    _, a, b, aa, bb, ab = (sums / sums[:, :, :1].clip(min=1e-3)).transpose(2, 0, 1)
    deviations = np.sqrt(bb - b * b + 4)
    return (ab - a * b) / (np.sqrt(aa - a * a + 4) * deviations), deviations


def _any_channel(values: Mask) -> Mask:
    return np.logical_or.reduce(np.ascontiguousarray(values.transpose(2, 0, 1)))


def _grow_component(cells: Mask) -> Mask:
    """The 8-connected component of the first of `cells`."""
    component = np.zeros_like(cells)
    component.flat[cells.argmax()] = True
    while ((grown := dilate(component, 1) & cells) != component).any():
        component = grown
    return component
