import pickle
import re

import cv2
import numpy as np
import pytest
from skimage import data

import fastransac as fr
from benches.polyhedra import MODELS, K, compute_pose_errors, make_prism, render_scene
from fastransac.wireframe import Model, line_segments, locate, read_obj

THREE_MODELS = {name: Model(*MODELS[name]) for name in ("box", "wedge", "pyramid")}


@pytest.fixture(scope="module")
def unoccluded_scene():
    return render_scene(THREE_MODELS, 1, occlusion=0)


def get_values(detections):
    return [
        (each.name, each.coverage, each.error, each.pose.tolist(), each.edges.tolist())
        for each in detections
    ]


def format_obj(name):
    vertices, faces = MODELS[name]
    lines = ["# a solid", "o solid", *("v {:.6f} {:.6f} {:.6f}".format(*v) for v in vertices)]
    return "\n".join(lines + ["f " + " ".join(str(i + 1) for i in face) for face in faces]) + "\n"


def test_locate_recovers_models_and_poses_under_occlusion_and_clutter():
    errors, detection_count = [], 0
    for seed in range(4):
        image, ground_truth = render_scene(THREE_MODELS, seed)
        detections = locate(THREE_MODELS, image, K)
        errors += compute_pose_errors(detections, ground_truth)
        detection_count += len(detections)
    assert np.less(errors, 2).sum() == detection_count >= 11


def test_locate_does_not_match_square_occluders():
    image, ground_truth = render_scene(THREE_MODELS, 2001, square_occluders=True)
    detections = locate(THREE_MODELS, image, K)
    assert len(detections) == 3
    assert max(compute_pose_errors(detections, ground_truth)) < 2


def test_locate_recovers_poses_in_line_drawing(unoccluded_scene):
    image, ground_truth = unoccluded_scene
    drawing = np.full(image.shape, 255, np.uint8)
    for each in locate(THREE_MODELS, image, K):
        cv2.polylines(drawing, np.int32(np.rint(16 * each.edges)), False, 0, 1, cv2.LINE_AA, 4)
    assert max(compute_pose_errors(locate(THREE_MODELS, drawing, K), ground_truth)) < 2


def test_locate_detects_concave_models_and_repeated_instances():
    image, ground_truth = render_scene(["bracket", "nut", "bracket"], 3, occlusion=0.1)
    detections = locate(MODELS, image, K)
    assert len(detections) == 3
    assert max(compute_pose_errors(detections, ground_truth)) < 1


def test_locate_returns_pose_in_model_frame_and_unit(unoccluded_scene):
    image, ground_truth = unoccluded_scene
    vertices, faces = MODELS["wedge"]
    transformed = 25.4 * vertices + [300, -20, 7]
    detections = locate({"wedge": (transformed, faces)}, image, K)[0]
    _, R, t = ground_truth[1]
    assert (
        np.abs((transformed @ detections.R.T + detections.t) / 25.4 - (vertices @ R.T + t)).max()
        < 0.03
    )


def test_locate_recovers_poses_in_large_distorted_image(unoccluded_scene):
    image, ground_truth = unoccluded_scene
    camera = fr.Camera(np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]]) @ K, [-0.3, 0.05, 0, 0])
    grid = np.stack(np.meshgrid(np.arange(0, 1921.0, 8), np.arange(0, 1441.0, 8)), axis=-1)
    undistorted = cv2.undistortPoints(grid.reshape(-1, 1, 2), camera.K, camera.distortion, P=K)
    y, x = np.mgrid[:1440, :1920].astype(np.float32) / 8
    sources = cv2.remap(np.float32(undistorted.reshape(grid.shape)), x, y, cv2.INTER_LINEAR)
    distorted = cv2.remap(image, sources, None, cv2.INTER_CUBIC)
    assert max(compute_pose_errors(locate(THREE_MODELS, distorted, camera), ground_truth)) < 1


def test_locate_is_invariant_to_threads_and_pickling(unoccluded_scene):
    first = pickle.loads(pickle.dumps(locate(THREE_MODELS, unoccluded_scene[0], K, threads=1)))
    second = locate(pickle.loads(pickle.dumps(THREE_MODELS)), unoccluded_scene[0], K, threads=2)
    assert len(first) == 3
    assert get_values(first) == get_values(second)


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((480, 640)),
        np.zeros((1, 1)),
        render_scene([], 0, line_count=60)[0],
        data.astronaut(),
    ],
)
def test_locate_returns_empty_for_background(image):
    assert locate(THREE_MODELS, image, K) == []


def test_line_segments_localizes_slanted_edge_to_subpixel():
    y, x = np.mgrid[:100, :120]
    distance = 0.6 * x + 0.8 * y - 70.3
    (segment,) = line_segments((distance + 0.5).clip(0, 1))
    assert np.abs(segment @ [0.6, 0.8] - 70.3).max() < 0.05
    assert np.linalg.norm(segment[1] - segment[0]) > 130


def test_line_segments_detects_step_below_noise_level():
    image = np.random.default_rng(0).normal(0.5, 0.03, (120, 120))
    image[:, 60:] += 0.022
    longest = line_segments(image)[0]
    assert np.abs(longest[:, 0] - 59.5).max() < 2
    assert np.ptp(longest[:, 1]) > 50


def test_model_keeps_every_edge_of_detailed_mesh():
    angles = np.arange(40) * np.pi / 20
    radii = np.random.default_rng(0).uniform(0.6, 0.8, 40) + 0.4 * (np.arange(40) % 2)
    gear = Model(*make_prism(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), 1))
    assert len(gear.edges) == 120


def test_model_recovers_edges_of_unoriented_triangle_soup(unoccluded_scene):
    vertices, faces = MODELS["box"]
    triangles = []
    for face in faces:
        for a, b in zip(vertices[face], np.roll(vertices[face], 1, axis=0), strict=True):
            middle, center = (a + b) / 2, vertices[face].mean(axis=0)
            triangles += [[a, middle, center], [b, middle, center]]
    model = Model(np.reshape(triangles, (-1, 3)), np.arange(3 * len(triangles)).reshape(-1, 3))
    assert len(model.edges) == 12
    assert (
        compute_pose_errors(locate({"box": model}, unoccluded_scene[0], K), unoccluded_scene[1])[0]
        < 0.5
    )


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").replace(" ", " \t").encode("utf-8-sig"),
        lambda text: text.replace("a solid", "pièce").encode("cp1252"),
        lambda text: text.replace("f 1 2 5 4", "vn 0 0 1\nf 1//1 2/1/1 \\\n-2 -3 # side").encode(),
    ],
)
def test_read_obj_accepts_encoding_and_syntax_variants(rewrite, tmp_path, unoccluded_scene):
    (tmp_path / "wedge.obj").write_bytes(rewrite(format_obj("wedge")))
    model = read_obj(tmp_path / "wedge.obj")
    assert np.allclose(model.vertices, MODELS["wedge"][0], atol=1e-6)
    assert model.faces == THREE_MODELS["wedge"].faces
    assert (
        compute_pose_errors(
            locate(tmp_path / "wedge.obj", unoccluded_scene[0], K), unoccluded_scene[1]
        )[1]
        < 1
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v 1,5 2 3", "line 1: a vertex needs three numbers"),
        ("v 0 0 0\nf 1 2 3", "line 2: no vertex 2"),
        ("v 0 0 0\nv1 0 0", "line 2: 'v1' is not an OBJ statement"),
        ("v 0 0 0\nl 1 1", "no faces"),
        ("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3", "sharp edges, not 3"),
    ],
)
def test_read_obj_reports_cause_for_malformed_file(text, message, tmp_path):
    (tmp_path / "bad.obj").write_text(text)
    with pytest.raises(ValueError, match=f"bad.obj.*{message}"):
        read_obj(tmp_path / "bad.obj")


def test_read_obj_returns_valid_model_or_value_error_for_mutated_file(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "corrupt.obj"
    clean = re.split(rb"(\s)", format_obj("wedge").encode())
    invalid_tokens = (
        b"nan inf 1e308 -1e99 1e-320 0 -0 -1 3 -7 99999999999999999999 1/ / \\ # v f l \xff \0 1,5"
    )
    invalid_tokens, outcomes = [*invalid_tokens.split(), b"", b"\n", b"\r", b"9" * 5000], set()
    for _ in range(300):
        tokens = list(clean)
        for index in rng.integers(len(tokens), size=rng.integers(1, 4)):
            tokens[index] = invalid_tokens[rng.integers(len(invalid_tokens))]
        path.write_bytes(b"".join(tokens)[: None if rng.random() < 0.8 else rng.integers(300)])
        try:
            model = read_obj(path)
        except ValueError as error:
            outcomes.add("named" if str(error).startswith(str(path)) else str(error))
        else:
            assert np.isfinite(model.vertices[model.edges]).all()
            assert locate({"corrupt": model}, np.tri(40, dtype=bool), K) == []
            outcomes.add("read")
    assert outcomes == {"named", "read"}


def test_locate_rejects_invalid_models(unoccluded_scene):
    vertices, faces = MODELS["box"]
    with pytest.raises(
        ValueError, match=r"models\['box'\]: faces\[\d\] must hold indices from 0 to 7"
    ):
        locate({"box": (vertices, np.add(faces, 1))}, unoccluded_scene[0], K)
    with pytest.raises(TypeError, match="models must be"):
        locate((vertices, faces), unoccluded_scene[0], K)
    assert locate({}, unoccluded_scene[0], K) == []
