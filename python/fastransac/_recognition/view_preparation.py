"""Makes a model view of an image: its features, its cut-out, or both."""

import math
import os
from dataclasses import dataclass, replace

import numpy as np

from .._arguments import Mask
from .._features.reduction import ReducedImage, ResolutionLimit, Size, read_reduced_image
from .._images import ImageLike, as_mask, compute_alpha_mask
from .._matching import Features
from .._pixels import Bytes, CropTransform, as_bytes, resize_crop
from .._polygons import compute_edge_lengths, resample_polygon
from .cutouts import cut_out, cut_out_by_alpha, extract_flat_graphic, select_masked_cutout
from .rectification import compose_transforms
from .segmentation import segment_plain_background, trace_mask_outline
from .views import Extractor, View, crop_to_mask

# An object's area in pixels for feature extraction: finer features would not repeat in a scene.
_FEATURE_AREA = 400**2
# Its area in the template, which gives about 250 patches.
_THUMBNAIL_AREA = 128**2
_MAX_VIEW_FEATURES = 500
_MIN_FEATURES = 12
_OUTLINE_POINTS = 256


@dataclass(frozen=True)
class _ViewResolutionLimit(ResolutionLimit):
    """Halves an image while the object keeps twice the area that its features are extracted at."""

    object_fraction: float = 1.0

    def compute_step(self, size: Size) -> float:
        area_ratio = self.object_fraction * math.prod(size) / (2 * _FEATURE_AREA)
        return 2 ** int(math.log(max(area_ratio, 1), 4))


def prepare_view(
    image: ImageLike, mask: ImageLike | None, extractor: Extractor, threads: int | None
) -> View:
    alpha_mask = compute_alpha_mask("image", image) if mask is None else None
    reduced, object_mask = _read_object(image, mask, alpha_mask)
    pixels = reduced.pixels
    thumbnail, crop_transform = crop_to_mask(pixels, object_mask, _THUMBNAIL_AREA)
    features, crop_mask, feature_transform = _extract_view_features(
        pixels, object_mask, thumbnail, crop_transform, extractor, threads
    )

    is_textured = len(features) >= _MIN_FEATURES
    is_masked = not object_mask.all() and (mask is not None or alpha_mask is not None)
    if is_masked:
        masked = (
            cut_out(pixels, object_mask).remove_fringe()
            if alpha_mask is None
            else cut_out_by_alpha(image, alpha_mask)
        )
        is_textured &= not masked.is_outline_only
        cutout = select_masked_cutout(masked, thumbnail, is_textured)
    else:
        cutout = extract_flat_graphic(pixels, object_mask, thumbnail)
    if cutout is None and not is_textured:
        raise ValueError(
            f"the view has {len(features)} features, and needs {_MIN_FEATURES} or an outline. Take "
            "a sharper, closer image, or give a mask; for an object without texture use "
            "appearance.Manifolds, shapes.ShapeLibrary or wireframe.locate"
        )

    if cutout is not None and (
        is_masked
        or not is_textured
        or ((cutout.is_single_color or cutout.is_lettering) and mask is None)
    ):
        outline = reduced.transform.to_original(cutout.trace_outline())
    elif object_mask.all():
        right, bottom = np.subtract(reduced.original_size, 0.5)
        outline = np.array([[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom]])
    else:
        outline = feature_transform.to_original(trace_mask_outline(crop_mask))
        outline = reduced.transform.to_original(outline)
    if len(outline) > _OUTLINE_POINTS:
        outline = resample_polygon(outline, compute_edge_lengths(outline), _OUTLINE_POINTS)
    crop_transform = compose_transforms(reduced.transform, crop_transform)
    if cutout is not None:
        cutout = cutout.undo_reduction(reduced.transform)
    features = features if is_textured else features[:0]
    return View(thumbnail, crop_transform, crop_transform.from_original(outline), features, cutout)


def _read_object(
    image: ImageLike, mask: ImageLike | None, alpha_mask: Mask | None
) -> tuple[ReducedImage, Mask]:
    """The image as bytes, a file no larger than its object needs, and the mask of that object."""
    given_mask = alpha_mask if mask is None else as_mask("mask", mask)
    is_reducible = isinstance(image, str | os.PathLike) and alpha_mask is None

    def read_image(limit: ResolutionLimit) -> ReducedImage:
        if not is_reducible:
            pixels = as_bytes("image", image)
            identity = CropTransform(np.zeros(2), np.ones(2))
            return ReducedImage(pixels, identity, (pixels.shape[1], pixels.shape[0]))
        reduced = read_reduced_image(image, limit, color=True)
        return replace(reduced, pixels=as_bytes("image", reduced.pixels))

    def make_limit(object_mask: Mask | None) -> ResolutionLimit:
        fraction = (
            1 if object_mask is None else np.count_nonzero(object_mask) / max(object_mask.size, 1)
        )
        return _ViewResolutionLimit("", None, _MAX_VIEW_FEATURES, object_fraction=float(fraction))

    reduced = read_image(make_limit(given_mask))
    width, height = reduced.original_size
    if min(width, height) < 16:
        raise ValueError(f"image is {width} x {height}; a view needs 16 x 16")
    if given_mask is not None:
        if mask is not None and given_mask.shape != (height, width):
            as_mask("mask", mask, (height, width))  # Raises the error that names the file.
        if not given_mask.any():
            raise ValueError("mask is empty: it must be non-zero on the object")
        is_reduced = reduced.size != reduced.original_size
        return reduced, reduced.sample_mask(given_mask) if is_reduced else given_mask
    object_mask = segment_plain_background(reduced.pixels)
    if (limit := make_limit(object_mask)).compute_step((width, height)) < reduced.transform.step[0]:
        reduced = read_image(limit)
        object_mask = segment_plain_background(reduced.pixels)
    return reduced, np.ones(reduced.pixels.shape[:2], bool) if object_mask is None else object_mask


def _extract_view_features(
    pixels: Bytes,
    object_mask: Mask,
    thumbnail: Bytes,
    crop_transform: CropTransform,
    extractor: Extractor,
    threads: int | None,
) -> tuple[Features, Mask, CropTransform]:
    """The features in the thumbnail's coordinates, and the mask and crop that they come from."""
    # Descriptors near the outline need a margin of background.
    low, high = crop_transform.to_original(
        np.array([[-20.0, -20], np.add(thumbnail.shape[1::-1], 20)])
    )
    box = (*low.clip(0).astype(int), *high.clip(0, pixels.shape[1::-1]).astype(int))
    scale = min(1.0, np.sqrt(_FEATURE_AREA / _THUMBNAIL_AREA) / crop_transform.step.mean())
    crop, feature_transform = resize_crop(pixels, scale, box)
    crop_mask = resize_crop(object_mask * np.uint8(255), scale, box)[0] > 127
    extracted = extractor.extract_features(crop, _MAX_VIEW_FEATURES, crop_mask, threads)
    assert extracted.frames is not None
    features = Features(
        crop_transform.from_original(feature_transform.to_original(extracted.points)),
        extracted.descriptors,
        extracted.frames * (feature_transform.step / crop_transform.step)[:, None],
        metric=extracted.metric,
    )
    return features, crop_mask, feature_transform
