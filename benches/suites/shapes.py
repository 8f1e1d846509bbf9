"""ShapeLibrary beside OpenCV's matchShapes, on masks under random maps."""

import cv2
import numpy as np

from fastransac.shapes import ShapeLibrary

from ..harness import print_table, time_call


def make_synthetic_masks():
    noise = np.random.default_rng(0).normal(size=(99, 128, 128))
    y, x = np.mgrid[-64:64, -64:64]
    fields = [cv2.GaussianBlur(each, (0, 0), 6) * 200 + 40 - np.hypot(x, y) for each in noise]
    return [np.uint8(field > 0) * 255 for field in fields]


def warp_randomly(mask, rng, perspective):
    """Rotates `mask`, scales it by 0.6 to 1.6 along two random axes, and rasterizes it again."""
    first, second = (cv2.getRotationMatrix2D((0, 0), a, 1)[:, :2] for a in rng.uniform(0, 360, 2))
    H = np.eye(3)
    H[:2, :2] = first @ np.diag(rng.uniform(0.6, 1.6, 2)) @ second
    H[2, :2] = rng.uniform(-perspective, perspective, 2)
    H = np.array([[1, 0, 200], [0, 1, 200], [0, 0, 1]]) @ H @ [[1, 0, -64], [0, 1, -64], [0, 0, 1]]
    return cv2.warpPerspective(mask, H, (400, 400)) > 127


def find_largest_contour(mask):
    contours = cv2.findContours(np.uint8(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return max(contours, key=cv2.contourArea)


def compute_accept_rates(results, truth):
    """The fractions of queries for which the true shape is accepted, and for which another is."""
    accepted = [{int(hit.name) for hit in hits if hit.fit} for hits in results]
    pairs = zip(accepted, truth, strict=True)
    return np.mean([(target in names, bool(names - {target})) for names, target in pairs], axis=0)


def run(settings):
    files = sorted(settings.data.glob("silhouettes/*")) if settings.data else []
    masks = [
        cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in files
    ] or make_synthetic_masks()
    library, contours = ShapeLibrary(), [find_largest_contour(mask) for mask in masks]
    for index, mask in enumerate(masks):
        library.add(str(index), mask)

    def search_fastransac(query, transform):
        return library.search(query, 2, transform=transform, threads=settings.threads)

    def search_opencv(query, _):
        query_contour = find_largest_contour(query)
        return np.argmin(
            [cv2.matchShapes(query_contour, each, cv2.CONTOURS_MATCH_I1, 0) for each in contours]
        )

    rng, rows, repeat_count = np.random.default_rng(1), [], 1 if settings.quick else 3
    truth = np.tile(np.arange(len(masks)), repeat_count)
    for transform, perspective in (("affine", 0), ("projective", 0.003)):
        queries = [warp_randomly(mask, rng, perspective) for mask in masks * repeat_count]
        for name, search in (
            ("ShapeLibrary", search_fastransac),
            ("OpenCV matchShapes", search_opencv),
        ):
            results = [
                time_call(lambda s=search, q=query, t=transform: s(q, t)) for query in queries
            ]
            predictions, seconds = zip(*results, strict=True)
            accepted = ["", ""]
            if search is search_fastransac:
                accepted = [f"{rate:.1%}" for rate in compute_accept_rates(predictions, truth)]
                predictions = [int(hits[0].name) for hits in predictions]
            correct_count = np.equal(predictions, truth).sum()
            rows.append((transform, name, correct_count, *accepted, 1000 * np.mean(seconds)))
    header = ("transform", "method", "top-1 correct", "true accepts", "false accepts", "ms")
    print_table(f"{len(masks)} silhouettes, {len(truth)} queries", header, rows)
