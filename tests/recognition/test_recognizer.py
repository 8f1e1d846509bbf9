import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from skimage import data

import fastransac as fr
from fastransac._features.extraction import DESCRIPTORS, METHODS

from .scenes import (
    deform_into_scene,
    generate_textures,
    get_corners,
    invert_deformation,
    load_background,
    load_image,
    make_square,
    warp_into_scene,
)

TILTED = [[200, 60], [430, 110], [400, 300], [170, 330]]


def make_recognizer(*names, **options):
    recognizer = fr.Recognizer(**options)
    for name in names:
        recognizer.add(name, load_image(name))
    return recognizer


@pytest.fixture(scope="module")
def recognizer():
    return make_recognizer("astronaut", "cat", "cameraman")


def get_values(detections):
    """The detections' fields at full precision, for comparison with `==`."""
    values = []
    for each in detections:
        arrays = each.outline, each.x1, each.x2, each.fit.model, each.fit.inliers
        values.append((each.name, each.view, each.score, each.box, [a.tolist() for a in arrays]))
    return values


def assert_boxes(detections, expected):
    """`expected` has a `(name, left, top, side)` per square object, sorted."""
    detections = sorted(detections, key=lambda each: (each.name, each.box))
    assert [each.name for each in detections] == [name for name, *_ in expected]
    boxes = [(left, top, left + side, top + side) for _, left, top, side in expected]
    np.testing.assert_allclose([each.box for each in detections], boxes, atol=2)


def test_find_recovers_homography_of_planar_object(recognizer):
    scene, H = warp_into_scene(load_background(), load_image("astronaut"), TILTED)
    (detection,) = recognizer.find(scene)
    assert (detection.name, detection.view, detection.fit.kind) == ("astronaut", 0, "homography")
    assert np.abs(detection.outline - TILTED).max() < 1.5
    assert detection.box == pytest.approx((170, 60, 430, 330), abs=1.5)
    expected = cv2.perspectiveTransform(detection.x1[None], H)[0]
    assert np.median(np.linalg.norm(detection.x2 - expected, axis=1)) < 0.4
    assert (
        np.abs(detection.fit.transform(get_corners(load_image("astronaut"))) - TILTED).max() < 1.5
    )


@pytest.mark.parametrize(
    "degrade",
    [
        lambda scene: cv2.GaussianBlur(scene, (0, 0), 3.5),
        lambda scene: (0.2 * scene + 10).astype(np.uint8),
        lambda scene: (scene * [1.0, 0.75, 0.5]).astype(np.uint8),
        lambda scene: cv2.cvtColor(scene, cv2.COLOR_RGB2GRAY),
        lambda scene: scene.astype(np.uint16) * 16,
        lambda scene: np.vstack([scene[:180], load_background()[180:]]),
    ],
    ids=["blur", "dim", "tint", "gray", "12 bits", "half occluded"],
)
def test_find_detects_object_in_degraded_image(recognizer, degrade):
    (detection,) = recognizer.find(
        degrade(warp_into_scene(load_background(), load_image("astronaut"), TILTED)[0])
    )
    assert detection.name == "astronaut"
    assert detection.box == pytest.approx((170, 60, 430, 330), abs=12)


@pytest.mark.parametrize(
    "quadrilateral",
    [
        make_square(300, 200, 56),
        make_square(-200, -100, 1000),
        [[250, 40], [335, 70], [335, 290], [250, 330]],
    ],
    ids=["small", "close-up", "70 degrees"],
)
def test_find_recovers_outline_under_scale_and_viewpoint_change(recognizer, quadrilateral):
    (detection,) = recognizer.find(
        warp_into_scene(load_background(), load_image("astronaut"), quadrilateral)[0]
    )
    assert np.abs(detection.outline - quadrilateral).max() < 0.03 * np.ptp(quadrilateral)


def test_find_returns_original_coordinates_after_downscaling(recognizer):
    scene = cv2.resize(
        warp_into_scene(load_background(), load_image("cat"), TILTED)[0], None, fx=4, fy=4
    )
    (detection,) = recognizer.find(scene, max_side=600)
    assert np.abs(detection.outline - (4 * np.array(TILTED) + 1.5)).max() < 6


def test_find_verifies_deformed_object_only_topologically(recognizer):
    scene = deform_into_scene(load_background(), load_image("astronaut"))
    (detection,) = recognizer.find(scene)
    assert detection.fit.kind == "topological"
    assert np.median(np.linalg.norm(invert_deformation(detection.x2) - detection.x1, axis=1)) < 1.5
    assert recognizer.find(scene, verify="homography") == []


def test_find_recovers_epipolar_geometry_of_stereo_pair():
    left, right, _ = data.stereo_motorcycle()
    recognizer = fr.Recognizer()
    recognizer.add("motorcycle", left)
    (detection,) = recognizer.find(right, verify="epipolar")
    assert detection.fit.kind == "fundamental"
    assert np.median(np.abs(detection.x1 - detection.x2)[detection.fit.inliers, 1]) < 1


def test_find_separates_adjacent_instances(recognizer):
    scene = warp_into_scene(load_background(), load_image("cameraman"), make_square(40, 200, 170))[
        0
    ]
    for left in range(20, 520, 110):
        scene = warp_into_scene(scene, load_image("astronaut"), make_square(left, 30, 110))[0]
    astronauts = [("astronaut", left, 30, 110) for left in range(20, 520, 110)]
    assert_boxes(recognizer.find(scene), [*astronauts, ("cameraman", 40, 200, 170)])


def test_find_detects_occluding_and_occluded_objects(recognizer):
    scene = warp_into_scene(load_background(), load_image("cat"), make_square(100, 10, 380))[0]
    scene = warp_into_scene(scene, load_image("astronaut"), make_square(230, 200, 120))[0]
    assert {each.name for each in recognizer.find(scene)} == {"cat", "astronaut"}


def test_find_merges_two_sides_into_one_instance():
    recognizer = fr.Recognizer()
    recognizer.add("box", load_image("astronaut"))
    recognizer.add("box", load_image("tissue"))
    scene = warp_into_scene(
        load_background(), load_image("astronaut"), [[150, 80], [350, 100], [350, 320], [150, 290]]
    )
    scene = warp_into_scene(
        scene[0], load_image("tissue"), [[350, 100], [450, 60], [450, 260], [350, 320]]
    )
    (detection,) = recognizer.find(scene[0])
    assert detection.box == pytest.approx((150, 60, 450, 320), abs=12)


def test_find_rejects_small_shared_region(recognizer):
    scene = load_background()
    scene[100:170, 200:270] = load_image("astronaut")[30:100, 80:150]
    assert recognizer.find(scene) == []


@pytest.mark.parametrize("mask_source", ["mask", "alpha", "halo", "png", "white", "black"])
def test_add_takes_outline_from_mask_alpha_or_background(mask_source, tmp_path):
    y, x = np.mgrid[:256, :256]
    disk, image = np.hypot(x - 120, y - 110) < 80, load_image("astronaut") // 2 + 60
    rgba = np.dstack([image, disk * np.uint8(255)])
    Image.fromarray(rgba).save(tmp_path / "cut.png")
    arguments = {
        "mask": (image, disk),
        "alpha": (rgba,),
        "halo": (np.dstack([image, np.uint8(5 + 250 * disk)]),),
        "png": (tmp_path / "cut.png",),
        "white": (np.where(disk[..., None], image, np.uint8(255)),),
        "black": (image * disk[..., None],),
    }
    recognizer = fr.Recognizer()
    recognizer.add("disc", *arguments[mask_source])
    scene = load_background()
    scene[50:306, 200:456][disk] = image[disk]
    (detection,) = recognizer.find(scene)
    assert np.abs(np.linalg.norm(detection.outline - [320, 160], axis=1) - 80).max() < 2.5


@pytest.mark.parametrize(
    ("method", "descriptor"),
    [(method, None) for method in METHODS] + [("sift", descriptor) for descriptor in DESCRIPTORS],
)
def test_find_detects_object_with_every_extractor(method, descriptor):
    scene = warp_into_scene(
        load_background()[:320, :360], load_image("astronaut"), make_square(50, 30, 250)
    )[0]
    (detection,) = make_recognizer("astronaut", method=method, descriptor=descriptor).find(scene)
    assert detection.box == pytest.approx((50, 30, 300, 280), abs=2)


@pytest.mark.parametrize(
    "scene",
    [load_background(), data.rocket(), data.brick(), np.zeros((300, 400)), np.zeros((0, 0))],
)
def test_find_returns_empty_for_background(recognizer, scene):
    assert recognizer.find(scene) == []


def test_open_restores_empty_recognizer(tmp_path):
    fr.Recognizer().save(tmp_path / "empty")
    assert fr.Recognizer.open(tmp_path / "empty").find(load_background()) == []


def test_recognizer_rejects_invalid_arguments_without_changing_state(recognizer):
    with pytest.raises(ValueError, match=r"0 features.*Manifolds"):
        recognizer.add("wall", np.full((200, 200), 0.5))
    with pytest.raises(ValueError, match="mask is empty"):
        recognizer.add("cat", load_image("cat"), np.zeros(load_image("cat").shape[:2]))
    with pytest.raises(ValueError, match="mask must have the image's shape"):
        recognizer.add("cat", load_image("cat"), np.ones((5, 5)))
    with pytest.raises(TypeError, match="name"):
        recognizer.add(load_image("cat"), "cat")
    with pytest.raises(ValueError, match="verify"):
        recognizer.find(load_background(), verify="affine")
    with pytest.raises(KeyError, match="wall"):
        recognizer.remove("wall")
    assert recognizer.names == ["astronaut", "cat", "cameraman"]
    assert repr(recognizer) == "Recognizer(3 objects, 3 views, 'sift')"


def test_find_is_invariant_to_threads_and_pickling(recognizer):
    scene = warp_into_scene(load_background(), load_image("cat"), TILTED)[0]
    detections = recognizer.find(scene, threads=1)
    assert len(detections) == 1
    assert get_values(pickle.loads(pickle.dumps(recognizer)).find(scene, threads=2)) == get_values(
        detections
    )
    assert get_values(pickle.loads(pickle.dumps(detections))) == get_values(detections)


def test_save_appends_changes_and_preserves_indexed_detections(tmp_path):
    tiles, recognizer, scene = list(generate_textures(41)), fr.Recognizer(), load_background()
    for tile_index, tile in enumerate(tiles[:40]):
        recognizer.add(f"tile/{tile_index}", tile)
    visible_indices = range(1, 41, 3)
    for slot, tile_index in enumerate(visible_indices):
        scene = warp_into_scene(
            scene, tiles[tile_index], make_square(10 + slot % 5 * 118, 15 + slot // 5 * 125, 100)
        )[0]

    def find_tile_indices(recognizer):
        return sorted(int(each.name[5:]) for each in recognizer.find(scene))

    assert find_tile_indices(recognizer) == list(visible_indices[:-1])
    path = tmp_path / "tiles"
    recognizer.save(path)
    size, opened = path.stat().st_size, fr.Recognizer.open(path)
    assert get_values(opened.find(scene)) == get_values(recognizer.find(scene))
    before = path.read_bytes()
    opened.add("tile/40", tiles[40])
    opened.save(path)
    assert path.read_bytes()[64:size] == before[64:]
    opened.remove("tile/1")
    opened.save(path)
    assert find_tile_indices(fr.Recognizer.open(path)) == list(visible_indices[1:])
    with pytest.raises(ValueError, match="another writer"):
        recognizer.save(path)


def test_add_after_remove_does_not_reuse_cached_template():
    recognizer, scene = (
        make_recognizer("cat"),
        warp_into_scene(load_background(), load_image("astronaut"), TILTED)[0],
    )
    assert recognizer.find(scene) == []
    recognizer.remove("cat")
    recognizer.add("cat", load_image("astronaut"))
    assert [each.name for each in recognizer.find(scene)] == ["cat"]


def test_open_reads_format_1_file_and_detects_its_objects():
    """The file has tile 0 in color, tile 1 in gray, and the index that they had with nine more."""
    recognizer = fr.Recognizer.open(Path(__file__).parent / "saved" / "tiles.recognizer")
    tiles, scene = list(generate_textures(11)), load_background()
    for tile_index in (0, 1, 10):
        scene = warp_into_scene(
            scene, tiles[tile_index], make_square(30 + 170 * (tile_index % 8), 100, 140)
        )[0]

    saved_objects = [("colour", 30, 100, 140), ("grey", 200, 100, 140)]
    assert_boxes(recognizer.find(scene), saved_objects)
    for tile_index in range(2, 11):
        recognizer.add(str(tile_index), tiles[tile_index])
    assert_boxes(recognizer.find(scene), [("10", 370, 100, 140), *saved_objects])


@pytest.mark.parametrize("orientation", [1, 6])
def test_large_jpeg_is_decoded_reduced_with_results_in_original_pixels(
    tmp_path, monkeypatch, orientation
):
    view = cv2.resize(load_image("astronaut"), (1403, 1403), interpolation=cv2.INTER_CUBIC)
    scene = cv2.resize(load_background(), (2405, 1603))
    scene, H = warp_into_scene(scene, view, 4 * np.array(TILTED))
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name, pixels in (("view.jpg", view), ("scene.jpg", scene)):
        stored = np.rot90(pixels) if orientation == 6 else pixels
        Image.fromarray(stored).save(tmp_path / name, exif=exif)
    decoded_sides, load = set(), JpegImageFile.load
    monkeypatch.setattr(
        JpegImageFile, "load", lambda image: decoded_sides.add(max(image.size)) or load(image)
    )
    recognizer = fr.Recognizer()
    recognizer.add("astronaut", tmp_path / "view.jpg")
    (detection,) = recognizer.find(tmp_path / "scene.jpg", max_side=600)
    assert decoded_sides == {702, 602}
    assert np.abs(detection.outline - 4 * np.array(TILTED)).max() < 4
    errors = detection.x2 - cv2.perspectiveTransform(detection.x1[None], H)[0]
    assert np.abs(np.median(errors, axis=0)).max() < 0.8
