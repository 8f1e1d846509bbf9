"""Learns the comparisons of the "orb" descriptor from scikit-image's photographs.

    python -m benches.learn_binary_pairs > src/features/descriptors/binary_pairs.rs

Features of each photograph are paired with those of randomly warped copies. Comparisons are then
selected greedily, each to best separate true pairs from their hardest negatives under a logistic
loss. Changing the comparisons makes stored descriptors incompatible.
"""

import cv2
import numpy as np
import skimage.data
from scipy.spatial import KDTree

import fastransac as fr

IMAGE_NAMES = ("astronaut", "brick", "camera", "chelsea", "coffee", "coins", "gravel", "rocket")
WARP_COUNT = 10
PAIRS_PER_WARP = 200
BIT_COUNT = 256
# As in src/features/ring_pattern.rs.
RING_SIZES = (4, 10, 18, 24, 32, 40)
# Approximates the smoothing of the pyramid layers that the descriptor samples.
SIGMA_PER_RADIUS = 0.1


def make_pattern():
    points = np.concatenate(
        [
            (ring + 0.6) / (len(RING_SIZES) - 0.4) * np.exp(2j * np.pi * np.arange(count) / count)
            for ring, count in enumerate(RING_SIZES)
        ]
    )
    return np.stack([points.real, points.imag])


def sample_intensities(image, features):
    """`(N, 128)` samples of the pattern around each feature."""
    radii = np.sqrt(np.linalg.det(features.frames)).round()
    positions = (features.points[:, :, None] + features.frames @ make_pattern()).astype("f4")
    samples = np.empty_like(positions[:, 0])
    for radius in np.unique(radii):
        blurred = cv2.GaussianBlur(image, None, SIGMA_PER_RADIUS * radius)
        x, y = positions[radii == radius].transpose(1, 0, 2)
        samples[radii == radius] = cv2.remap(blurred, x, y, 1, borderMode=cv2.BORDER_REPLICATE)
    return samples


def warp_randomly(image, random):
    """A randomly warped view of `image`, and the 2 x 3 affine transform to it."""
    before, after = (
        cv2.getRotationMatrix2D((0, 0), a, 1)[:, :2] for a in random.uniform(0, 360, 2)
    )
    linear = random.uniform(0.7, 1.2) * after @ np.diag([1, random.uniform(0.55, 1)]) @ before
    size = np.array(image.shape[::-1])
    affine = np.column_stack([linear, (size - linear @ size) / 2])
    view = cv2.warpAffine(image, affine, size, borderMode=cv2.BORDER_REFLECT)
    view = cv2.GaussianBlur(view, None, random.uniform(0.3, 1.5))
    return (view + random.normal(0, 0.01, view.shape)).astype("f4"), affine


def generate_true_pairs(image, random):
    """Yields the samples of features that correspond, in `image` and in one view after another."""
    first = fr.extract(image, "orb", max_features=1500)
    for _ in range(WARP_COUNT):
        view, affine = warp_randomly(image, random)
        second = fr.extract(view, "orb", max_features=1500)
        distances, nearest = KDTree(second.points).query(
            first.points @ affine[:, :2].T + affine[:, 2], 3
        )
        residual = np.linalg.inv(second.frames[nearest]) @ (affine[:, :2] @ first.frames)[:, None]
        errors = np.where(
            distances < 2.5, np.linalg.norm(residual - np.eye(2), axis=(2, 3)), np.inf
        )
        rows = random.permutation(np.flatnonzero(errors.min(axis=1) < 0.55))[:PAIRS_PER_WARP]
        matched_indices = nearest[rows, errors[rows].argmin(axis=1)]
        yield (
            sample_intensities(image, first[rows]),
            sample_intensities(view, second[matched_indices]),
            first.points[rows],
        )


def select_comparisons(views):
    """The pairs of points to compare, in the order in which they were selected."""
    candidates = np.column_stack(np.triu_indices(sum(RING_SIZES), 1))
    first, second, points = (np.concatenate(part) for part in zip(*views, strict=True))
    first, second = (
        side[:, candidates[:, 0]] < side[:, candidates[:, 1]] for side in (first, second)
    )
    blocks = np.array_split(np.arange(len(first)), len(IMAGE_NAMES))
    selected, negatives = [], np.random.default_rng(0).permutation(len(first))
    while len(selected) < BIT_COUNT:
        gains = (first != second[negatives]).astype("f4") - (first != second)
        for _ in range(BIT_COUNT // 16):
            margins = gains[:, selected].sum(axis=1) / np.sqrt(len(selected) + 1)
            scores = (1 / (1 + np.exp(2 * margins))).astype("f4") @ gains
            scores[selected] = -np.inf
            selected.append(scores.argmax())
        for block in blocks:
            a, b = (side[block][:, selected].astype("f4") - 0.5 for side in (first, second))
            is_same_position = np.abs(points[block, None] - points[block]).max(axis=2) < 6
            negatives[block] = block[np.where(is_same_position, -np.inf, a @ b.T).argmax(axis=1)]
    return candidates[selected]


def main():
    random = np.random.default_rng(0)
    views = []
    for name in IMAGE_NAMES:
        image = getattr(skimage.data, name)() / 255
        views += generate_true_pairs(
            (image.mean(axis=2) if image.ndim == 3 else image).astype("f4"), random
        )
    pairs = select_comparisons(views)
    print("//! Written by `python -m benches.learn_binary_pairs`.\n")
    print("/// The two points of the pattern that each bit compares.\n#[rustfmt::skip]")
    print(f"pub const PAIRS: [[u8; 2]; {BIT_COUNT}] = [")
    for row in pairs.reshape(-1, 8, 2).tolist():
        print("    " + " ".join(f"{pair}," for pair in row))
    print("];")


if __name__ == "__main__":
    main()
