"""The largest inputs: each limit that one machine can reach, and large inputs of other calls."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import fastransac as fr
from fastransac.colmap.pairing import MAX_EXHAUSTIVE_IMAGES
from fastransac.colmap.schema import PAIR_ID_BASE

from .. import polyhedra
from . import CASES
from .adapters import write_frames
from .case import measure
from .commands import run_command
from .inputs import (
    add_outliers,
    apply_rigid_transform,
    make_cloud,
    make_descriptors,
    make_image,
    make_problem,
    make_rng,
    sample_image_points,
    sample_shape,
)
from .recognition import (
    make_locate_arguments,
    make_prism,
    make_recognizer,
    make_scene,
    render_rotating_disc,
)


class Trial(NamedTuple):
    size: int
    prepare: Callable[[int], Callable]
    is_limit: bool = True


def make_tiled_image(pixels, width=14_000):
    height = -(-pixels // width)
    return np.tile(make_image(1_080_000), (height // 900 + 1, width // 1200 + 1))[
        :height, :width
    ].copy()


def extract_at_full_size(image, *arguments, **options):
    return fr.extract(image, *arguments, max_side=max(image.shape), **options)


def make_image_trial(function, *arguments):
    return Trial(
        175_000_000, lambda pixels: partial(function, make_tiled_image(pixels), *arguments)
    )


def make_option_trial(name, option, size, **overrides):
    return Trial(size, lambda value: CASES[name].build_small().bind(**{option: value}, **overrides))


def make_large_trial(name, size):
    return Trial(size, lambda size: CASES[name].build(size).bind(), is_limit=False)


def prepare_registration(count):
    points = make_cloud(count, 2)
    return partial(fr.fit_rigid, points, apply_rigid_transform(points), matches="all")


def prepare_custom_fit(count):
    return partial(fr.fit_custom, measure.LineModelND, add_outliers(sample_shape("line", count)))


def prepare_tracking(pixels):
    image = make_tiled_image(pixels)
    return partial(fr.track, image, image, sample_image_points(image, 10_000))


def repeat_with_jitter(points, count):
    """`count` distinct points like these, without temporaries of that size."""
    rng, result = make_rng(), np.empty((count, points.shape[1]))
    for start in range(0, count, len(points)):
        block = result[start : start + len(points)]
        np.add(points[: len(block)], rng.normal(0, 0.1, points.shape[1]), out=block)
    return result


def prepare_plane_fit(count):
    points = add_outliers(sample_shape("plane", 100_000))
    return partial(fr.fit_plane, repeat_with_jitter(points, count))


def prepare_homography_fit(count):
    problem = make_problem("homography", 100_000)
    point_sets = (repeat_with_jitter(problem[name], count) for name in ("x1", "x2"))
    return partial(fr.fit_homography, *point_sets)


def prepare_large_samples(sample_size):
    points = make_rng().normal(sample_shape("line", 10_000), 0.5)
    return partial(fr.fit_custom, measure.LineModelND, points, min_samples=sample_size)


def prepare_instances(max_instances):
    """1,100 translations of 400 matches each, whose scores rank them in turn."""
    rng = make_rng()
    x1 = rng.uniform(0, 10_000, (1100, 400, 2))
    x2 = rng.normal(x1 + rng.uniform(0, 10_000, (1100, 1, 2)), 0.05)
    arguments = fr.fit_similarity, x1.reshape(-1, 2), x2.reshape(-1, 2)
    options = {"max_instances": max_instances, "threshold": 0.5}

    def fit_all_instances(threads=None):
        scores = np.linspace(1, 0, 1100 * 400, endpoint=False)
        fits = fr.fit_instances(*arguments, scores=scores, threads=threads, **options)
        assert len(fits) == max_instances, len(fits)

    return fit_all_instances


def prepare_neighbor_search(count, k=32):
    return partial(fr.nearest, make_cloud(-(-count // k), 8), make_cloud(2 * k, 8), k)


def prepare_long_descriptors(length):
    return partial(fr.Vocabulary.train, make_rng().random((5000, length), np.float32))


def prepare_flat_vocabulary(branching):
    descriptors = make_rng().integers(0, 256, (100_000, 32), np.uint8)
    return partial(fr.Vocabulary.train, descriptors, branching, 1, "hamming")


def make_tracker_trial(option, size, frame_count):
    def track_frames(frames, value, threads=None):
        tracker = fr.Tracker(**{option: value}, threads=threads)
        return [tracker.update(frame) for frame in frames]

    def prepare(value):
        image = make_image(1_080_000)
        return partial(track_frames, [image[:480, x : x + 640] for x in range(frame_count)], value)

    return Trial(size, prepare)


def prepare_manifold(pose_count, **options):
    images, degrees = render_rotating_disc(pose_count)
    return partial(fr.appearance.Manifolds.fit, images, [0] * pose_count, degrees, **options)


def prepare_morph(steps):
    images = make_rng().random((30, 128, 128))
    return partial(fr.appearance.Eigenspace.fit(images).morph, images[0], images[1], steps)


def prepare_large_values(exponent):
    images = render_rotating_disc(2000)[0] * 10.0**exponent * 0.999
    return partial(fr.appearance.Eigenspace.fit, images)


def prepare_sharp_edges(count):
    """Locates a pyramid with a star as its base, which has 2 edges per corner."""
    corner_count = -(-count // 2)
    angles = np.linspace(0, 2 * np.pi, corner_count, endpoint=False)
    radii = make_rng().uniform(0, 0.1, corner_count) + np.resize([1, 0.6], corner_count)
    base = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0 * angles])
    sides = [[index, (index + 1) % corner_count, corner_count] for index in range(corner_count)]
    mesh = np.vstack([base, [0, 0, 1]]), [*sides, list(range(corner_count))]
    arguments = make_locate_arguments(640 * 480)

    def locate_model(threads=None):
        models = {"star": fr.wireframe.Model(*mesh)}
        return fr.wireframe.locate(**arguments | {"models": models}, threads=threads)

    return locate_model


def prepare_many_faces(count):
    """A box whose top is a fan of triangles."""
    vertices, faces = make_prism(4)
    fan_count = count - len(faces)
    rim = np.linspace(vertices[4], vertices[5], fan_count + 1)[1:-1]
    chain = [4, *range(8, 8 + len(rim)), 5]
    fan = [[a, b, 7] for a, b in pairwise(chain)]
    front = [0, 1, *chain[::-1]]
    return partial(
        fr.wireframe.Model, np.vstack([vertices, rim]), [front, *faces[1:5], [5, 6, 7], *fan]
    )


def prepare_obj_file(byte_count):
    vertices, faces = polyhedra.MODELS["box"]
    lines = [["v", *vertex] for vertex in vertices] + [["f", *np.add(face, 1)] for face in faces]
    text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    line_count, remainder = divmod(byte_count - len(text), len("v 0 0 0\n"))
    Path("large.obj").write_bytes((text + "v 0 0 0\n" * line_count + " " * remainder).encode())
    return partial(fr.wireframe.read_obj, "large.obj")


def prepare_detection_plot(count):
    Path("scenes").mkdir(exist_ok=True)
    paths = [Path("scenes", f"{index}.jpg") for index in range(count)]
    for path in paths:
        Image.fromarray(make_scene(640 * 480)).save(path, quality=95)
    return partial(run_command, "find", write_frames(1, 160 * 120), *paths, "--plot", "found.png")


def prepare_duplicates_plot(group_count):
    Path("copies").mkdir(exist_ok=True)
    for group, copy in np.ndindex(group_count, 6):
        image = Image.fromarray(make_image(320 * 240, group))
        image.save(f"copies/{group}-{copy}.jpg", quality=95 - copy)
    return partial(run_command, "duplicates", "copies", "--plot", "groups.png")


def prepare_colmap_database(image_count):
    """Tiny images, and an empty geometry for each pair but those of the last two images."""
    directory, path = Path(f"images-{image_count}"), f"{image_count}.db"
    directory.mkdir()
    for index, pixels in enumerate(make_rng().integers(0, 256, (image_count, 8, 8), np.uint8)):
        Image.fromarray(pixels).resize((32, 32)).save(directory / f"{index}.png")
    build = partial(fr.colmap.build_database, path, directory, max_features=4)
    if image_count <= MAX_EXHAUSTIVE_IMAGES:
        build(pairs=[])
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(
                "INSERT INTO two_view_geometries (pair_id, rows, cols, config) "
                "SELECT a.image_id * ? + b.image_id, 0, 2, 1 FROM images AS a CROSS JOIN "
                "images AS b WHERE b.image_id > a.image_id AND b.image_id <= ?",
                (PAIR_ID_BASE, image_count - 2),
            )
    return build


def prepare_image_file(pixels):
    Image.fromarray(make_tiled_image(pixels)).save("large.png", compress_level=0)
    return partial(fr.extract, "large.png")


def prepare_image_pair(pixels):
    image = make_tiled_image(pixels)
    return partial(fr.match_images, image, np.roll(image, 100, axis=1), model="homography")


LIMITS = {
    "`extract`, SIFT: pixels": make_image_trial(extract_at_full_size),
    "`extract`, ORB: pixels": make_image_trial(extract_at_full_size, "orb"),
    "`extract`, MSER: pixels": make_image_trial(extract_at_full_size, "mser"),
    "`find_corners`: pixels": make_image_trial(fr.find_corners),
    "`match_template`: pixels": make_image_trial(fr.match_template, make_image(4800)),
    "`track`: pixels": Trial(175_000_000, prepare_tracking),
    "`extract`, from a PNG file: pixels": Trial(175_000_000, prepare_image_file),
    "`match_images`: pixels": Trial(175_000_000, prepare_image_pair),
    "`warp_image`: pixels": make_image_trial(fr.warp_image, np.eye(3) + 1e-6, (14_000, 12_500)),
    "`find_template`: pixels": make_image_trial(
        fr.find_template, make_image(1_080_000)[:200, :200]
    ),
    "`Recognizer.find`: pixels": make_image_trial(
        lambda image: make_recognizer(2).find(image, threads=1)
    ),
    "`trace_outline`: pixels": make_image_trial(fr.shapes.trace_outline),
    "`line_segments`: pixels": make_image_trial(fr.wireframe.line_segments),
    "`Tracker`: `retrack`": make_tracker_trial("retrack", 100, 110),
    "`Tracker`: `min_distance`": make_tracker_trial("min_distance", 1000, 10),
    "`track`: `window`": make_option_trial("track", "window", 101),
    '`matches="all"`: points': Trial(50_000, prepare_registration),
    "`fit_plane`: points": Trial(100_000_000, prepare_plane_fit),
    "`fit_homography`: points": Trial(100_000_000, prepare_homography_fit),
    "`fit_custom`: `min_samples`": Trial(1000, prepare_large_samples),
    "`fit_essential`, preemptive: `max_iterations`": Trial(
        200_000,
        lambda count: (
            CASES["fit_essential"].build(2000).bind(method="preemptive", max_iterations=count)
        ),
    ),
    "`fit_instances`: instances": Trial(1000, prepare_instances),
    "`nearest`: neighbors": Trial(200_000_000, prepare_neighbor_search),
    "`Vocabulary.train`: descriptor length": Trial(4096, prepare_long_descriptors),
    "`Vocabulary.train`: `depth`": Trial(
        32, lambda depth: partial(fr.Vocabulary.train, make_descriptors(100_000), 2, depth)
    ),
    "`Vocabulary.train`: `branching`": Trial(2**16, prepare_flat_vocabulary),
    "`expand_matches`: `patches`": Trial(
        10_000, lambda count: CASES["expand_matches"].build(1_080_000).bind(patches=count)
    ),
    "`outline_signature`: `samples`": make_option_trial(
        "shapes.outline_signature", "samples", 10**6
    ),
    "`canonical_frames`: `samples`": make_option_trial("shapes.canonical_frames", "samples", 10**6),
    "`Manifolds.fit`: `size`": Trial(256, lambda size: prepare_manifold(720, size=size)),
    "`Manifolds.fit`: poses": Trial(2000, prepare_manifold),
    "`Eigenspace.fit`: decimal exponent": Trial(100, prepare_large_values),
    "`Eigenspace.morph`: `steps`": Trial(10_000, prepare_morph),
    "`wireframe.Model` and `locate`: sharp edges": Trial(400, prepare_sharp_edges),
    "`wireframe.Model`: faces": Trial(20_000, prepare_many_faces),
    "`read_obj`: bytes": Trial(20_000_000, prepare_obj_file),
    "`find --plot`: images": Trial(12, prepare_detection_plot),
    "`duplicates --plot`: groups of 6": Trial(20, prepare_duplicates_plot, is_limit=False),
    "`colmap`, resuming exhaustive pairs: images": Trial(5000, prepare_colmap_database),
    "`fit_custom`: points": Trial(16_000_000, prepare_custom_fit, is_limit=False),
    "`fit_essential`: points": make_large_trial("fit_essential", 3_000_000),
    "`fit_instances`: points": make_large_trial("fit_instances", 1_000_000),
    "`topological_filter`: points": make_large_trial("topological_filter", 200_000),
    "`match`: descriptors, against 500": make_large_trial("match", 1_000_000),
    "`kmeans`: descriptors": make_large_trial("kmeans", 500_000),
    "`Vocabulary.train`: descriptors": make_large_trial("Vocabulary.train", 500_000),
    "`Eigenspace.fit`: samples": make_large_trial("appearance.Eigenspace.fit", 30_000),
}
