"""Camera models and robust triangulation. Parts: projection, point."""

from functools import partial

import numpy as np

import fastransac as fr

from ..geometry.cameras import (
    COLMAP_CAMERAS,
    generate_rays,
    generate_track,
    make_pycolmap_camera,
    transform_to_views,
)
from ..geometry.problems import IMAGE_SIZE, K
from ..harness import import_peer, measure_interleaved, print_table

POINT_COUNT = 10_000
# The views, and the wrong observations among them.
TRACKS = ((2, 0), (3, 0), (3, 1), (5, 1), (10, 3), (30, 15), (100, 50), (100, 80))
NOISE = 1.0
PEER_THRESHOLD = 4.0


def report_projection(settings):
    if import_peer("pycolmap") is None or (cv2 := import_peer("cv2")) is None:
        return
    duration, rows, opencv_rows = 0.03 if settings.quick else 0.15, [], []

    def measure_times(calls):
        return [1e9 * seconds / POINT_COUNT for seconds in measure_interleaved(calls, duration)]

    for name, (params, max_degrees) in COLMAP_CAMERAS.items():
        camera, peer = fr.Camera.from_colmap(name, params), make_pycolmap_camera(name)
        # The peers' fisheyes end at 90°.
        max_degrees = 80 if max_degrees == 110 else max_degrees
        X = 5 * generate_rays(np.random.default_rng(0), POINT_COUNT, max_degrees)
        pixels, peer_pixels = camera.project(X), peer.img_from_cam(X)
        calls = [
            partial(camera.project, X, threads=settings.threads),
            partial(peer.img_from_cam, X),
            partial(camera.unproject, pixels, threads=settings.threads),
            partial(peer.cam_ray_from_img, peer_pixels),
        ]
        if name in ("PINHOLE", "OPENCV", "FULL_OPENCV", "OPENCV_FISHEYE"):
            library, zero = cv2.fisheye if camera.model == "fisheye" else cv2, np.zeros(3)
            lens = camera.K, camera.distortion
            project = partial(library.projectPoints, X[:, None], zero, zero, *lens)
            unproject = partial(library.undistortPoints, pixels[:, None], *lens)
            # OpenCV's Jacobian evicts the cache, so each of its calls is timed with ours alone.
            pairs = [calls[0], project], [calls[2], unproject]
            opencv_rows.append([name, *(time for pair in pairs for time in measure_times(pair))])
        times = measure_times(calls)
        errors = pixels + 0.5 - peer_pixels, calls[2]() - calls[3]()
        rows.append([name, *times, *(f"{np.abs(error).max():.0e}" for error in errors)])
    header = ["model", "project, ns", "peer project, ns", "unproject, ns", "peer unproject, ns"]
    print_table("Projection: pycolmap", [*header, "pixel difference", "ray difference"], rows)
    print_table("Projection: OpenCV", header, opencv_rows)


def generate_observations(rng, view_count, outlier_count):
    """Pixels, their poses and their point."""
    poses, point = generate_track(rng, view_count)
    x = rng.normal(fr.Camera(K).project(transform_to_views(poses, point)), NOISE)
    x[rng.permutation(view_count)[:outlier_count]] = rng.random((outlier_count, 2)) * IMAGE_SIZE
    return x, poses, point


def report_point(settings):
    if (pycolmap := import_peer("pycolmap")) is None:
        return
    camera, peer_camera = (
        fr.Camera(K),
        make_pycolmap_camera("PINHOLE", K[[0, 1, 0, 1], [0, 1, 2, 2]]),
    )
    options = pycolmap.EstimateTriangulationOptions(residual_type="REPROJECTION_ERROR")
    options.ransac.max_error, options.ransac.random_seed = PEER_THRESHOLD, 0
    track_count, rows = 30 if settings.quick else 200, []
    for view_count, outlier_count in TRACKS:
        rng = np.random.default_rng(0)
        tracks = [generate_observations(rng, view_count, outlier_count) for _ in range(track_count)]
        peer_tracks = [
            (x, [*map(pycolmap.Rigid3d, poses)], [peer_camera] * view_count)
            for x, poses, _ in tracks
        ]

        def run_ours(tracks=tracks):
            return [fr.fit_point(x, poses, camera, threads=1).model for x, poses, _ in tracks]

        def run_peer(tracks=peer_tracks):
            results = (pycolmap.estimate_triangulation(*track, options) for track in tracks)
            return [result and result["xyz"] for result in results]

        row = [view_count, outlier_count]
        times = measure_interleaved([run_ours, run_peer], 0.1)
        for run, seconds in zip((run_ours, run_peer), times, strict=True):
            pairs = zip(run(), tracks, strict=True)
            errors = [np.linalg.norm(X - track[2]) for X, track in pairs if X is not None]
            row += [track_count - len(errors), np.median(errors), 1e6 * seconds / track_count]
        rows.append(row)
    columns = ["refused", "median error", "time, µs"]
    header = ["views", "wrong", *columns, *(f"pycolmap {column}" for column in columns)]
    print_table("One point from many views", header, rows)


def run(settings):
    for name, report in (("projection", report_projection), ("point", report_point)):
        if settings.is_selected(name):
            report(settings)
