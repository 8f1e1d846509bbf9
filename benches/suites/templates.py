"""Template matching against OpenCV's matchTemplate."""

import cv2
import numpy as np
from skimage import data

import fastransac as fr

from ..harness import measure_median_seconds, print_table

METHODS = {"ncc": cv2.TM_CCOEFF_NORMED, "ssd": cv2.TM_SQDIFF}


def compare_with_opencv(image, side, method, is_masked, settings):
    template = image[100 : 100 + side, 120 : 120 + side].copy()
    radii = np.hypot(*np.mgrid[:side, :side] - (side - 1) / 2)
    mask = (radii < side / 2).astype(np.uint8) if is_masked else None

    def run_fastransac():
        return fr.match_template(image, template, method, mask=mask, threads=settings.threads)

    def run_opencv():
        return cv2.matchTemplate(image, template, METHODS[method], mask=mask)

    # With a mask, OpenCV divides by zero on constant windows.
    expected = np.nan_to_num(run_opencv(), posinf=0, neginf=0)
    difference = np.quantile(np.abs(run_fastransac() - expected)[::3, ::3], 0.99) / expected.max()
    fastransac_ms, opencv_ms = (
        1e3 * measure_median_seconds(call, 0.1) for call in (run_fastransac, run_opencv)
    )
    size = f"{image.shape[1]}x{image.shape[0]} {'color' if image.ndim == 3 else 'gray'}"
    return (
        size,
        side,
        f"{method}, masked" if is_masked else method,
        fastransac_ms,
        opencv_ms,
        opencv_ms / fastransac_ms,
        f"{difference:.0e}",
    )


def run(settings):
    cv2.setNumThreads(settings.threads)
    if settings.data:
        color = cv2.imread(str(settings.data / "scene/01.jpg"))
    else:
        color = np.tile(data.astronaut(), (2, 3, 1))
    gray = cv2.cvtColor(color, cv2.COLOR_BGR2GRAY)
    cases = [(gray, 16), (gray, 128)]
    if not settings.quick:
        cases += [(gray, 4), (gray, 48), (gray, 250), (gray, 500), (color, 32)]
        cases += [(gray[:240, :320].copy(), 24), (np.tile(gray, (4, 4)), 64)]
    print_table(
        "Template matching",
        ["image", "template", "method", "ms", "OpenCV ms", "speedup", "difference"],
        [
            compare_with_opencv(image, side, method, is_masked, settings)
            for is_masked in (False, True)
            for image, side in cases
            for method in METHODS
        ],
    )
