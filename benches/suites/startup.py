"""The time of a new process that imports the package or runs a command, against importing NumPy."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ..catalogue import temporary_working_directory
from ..catalogue.inputs import add_outliers, sample_shape
from ..harness import import_peer, measure_interleaved, print_table

IMAGE_SIZE = 320, 216
PROGRAMS = ["import numpy", "import fastransac", "from fastransac import fit_homography"]
COMMANDS = ["--version", "--help", "fit plane points.csv", "match left.jpg right.jpg"]


def run(settings):
    if (samples := import_peer("skimage.data")) is None:
        return
    rows = {f'`python -c "{program}"`': ["-c", program] for program in PROGRAMS}
    rows |= {f"`fastransac {text}`": ["-m", "fastransac", *text.split()] for text in COMMANDS}
    with temporary_working_directory():
        for name, image in zip(("left", "right"), samples.stereo_motorcycle(), strict=False):
            Image.fromarray(image).resize(IMAGE_SIZE).save(f"{name}.jpg")
        np.savetxt("points.csv", add_outliers(sample_shape("plane", 1000)), "%.4f", ",")
        # A user's shell sets no thread count, and an installed package has compiled bytecode.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.endswith(("_NUM_THREADS", "DONTWRITEBYTECODE"))
        } | {"PYTHONPYCACHEPREFIX": str(Path("bytecode").resolve())}
        start = partial(subprocess.run, env=environment, check=True, capture_output=True)
        calls = [partial(start, [sys.executable, *arguments]) for arguments in rows.values()]
        times = measure_interleaved(calls, min_rounds=3 if settings.quick else 15)
    print_table(
        "Start-up",
        ["process", "ms", "relative to NumPy"],
        [(name, 1e3 * time, time / times[0]) for name, time in zip(rows, times, strict=True)],
    )
