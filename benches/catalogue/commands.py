"""The commands, run inside this process."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
from PIL import Image

from fastransac import find_duplicates
from fastransac.cli import main

from .adapters import make_file_removal_setup, write_frames
from .case import Call, Sizes, case, cv2
from .inputs import OBJECT_PIXELS, POINT_COUNTS, add_outliers, sample_shape
from .recognition import SINGLE_CALL, make_scene

FRAMES = Sizes("images", 2, 10)
FRAME_PIXELS = 320 * 240


def run_command(*arguments, threads=1):
    with redirect_stdout(StringIO()) as output:
        if main([*map(str, arguments), "--json", f"--threads={threads}"]):
            raise ValueError(output.getvalue())


def make_command_call(*arguments, peer=None, output_path="nothing"):
    return Call(
        None, {}, peer, setup=make_file_removal_setup(output_path, partial(run_command, *arguments))
    )


case("fastransac demo", SINGLE_CALL)(lambda _: make_command_call("demo"))


@case("fastransac fit", POINT_COUNTS)
def _(count):
    points = add_outliers(sample_shape("plane", count))
    np.savetxt("points.csv", points, "%.4f", ",", header="x,y,z", comments="")
    return make_command_call("fit", "plane", "points.csv")


@case("fastransac match", OBJECT_PIXELS, "OpenCV")
def _(pixels):
    paths = sorted(write_frames(2, pixels).iterdir())

    def run_opencv():
        sift = cv2.SIFT_create(4000)
        (a, first), (b, second) = (sift.detectAndCompute(cv2.imread(p, 0), None) for p in paths)
        nearest = cv2.BFMatcher().knnMatch(first, second, 2)
        matches = [
            best for best, second_best in nearest if best.distance < 0.8 * second_best.distance
        ]
        x1, x2 = np.array([(a[m.queryIdx].pt, b[m.trainIdx].pt) for m in matches]).transpose(
            1, 0, 2
        )
        return cv2.findHomography(x1, x2, cv2.USAC_MAGSAC)

    return make_command_call("match", *paths, "--model", "homography", peer=run_opencv)


@case("fastransac track", FRAMES)
def _(count):
    return make_command_call("track", write_frames(count, FRAME_PIXELS), "--output", "tracks.csv")


@case("fastransac index", FRAMES)
def _(count):
    return make_command_call(
        "index", write_frames(count, FRAME_PIXELS), "--index", "new.index", output_path="new.index"
    )


@case("fastransac search", FRAMES)
def _(count):
    directory = write_frames(count, FRAME_PIXELS)
    Path("old.index").unlink(missing_ok=True)
    run_command("index", directory, "--index", "old.index")
    return make_command_call("search", "old.index", directory / "0.jpg", "--verify", 2)


@case("fastransac duplicates", FRAMES)
def _(count):
    directory = write_frames(count, FRAME_PIXELS)
    return make_command_call(
        "duplicates", directory, "--index", "new.index", output_path="new.index"
    )


@case("find_duplicates", FRAMES)
def _(count):
    return Call(find_duplicates, {"images": write_frames(count, FRAME_PIXELS)})


@case("fastransac find", OBJECT_PIXELS)
def _(pixels):
    Image.fromarray(make_scene(pixels)).save("scene.jpg", quality=95)
    return make_command_call("find", write_frames(1, OBJECT_PIXELS.small), "scene.jpg")


@case("fastransac colmap", Sizes("images", 2, 5))
def _(count):
    directory = write_frames(count, OBJECT_PIXELS.small)
    options = "--pairs", "sequential", "--neighbours", 1
    return make_command_call("colmap", "new.db", directory, *options, output_path="new.db")
