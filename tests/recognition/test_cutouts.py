import json
import pickle

import numpy as np
import pytest
from PIL import Image, ImageFilter
from skimage import data

import fastransac as fr
from benches.logos import paste_mark, render_badge, render_mark, transform_mark
from fastransac.cli import main

from .scenes import generate_textures, load_background, make_square, warp_into_scene

BACKGROUNDS = {
    "darker": np.full((240, 400), 30, np.uint8),
    "lighter": np.full((240, 400), 230, np.uint8),
    "darker and lighter": np.uint8([30, 230]).repeat(200) * np.ones((240, 1), np.uint8),
    "textured": data.gravel()[:240, :400],
    "photo": data.rocket()[100:340, 100:500],
}


def make_recognizer(**marks):
    recognizer = fr.Recognizer()
    for name, mark in marks.items():
        recognizer.add(name, mark)
    return recognizer


def make_scene(mark, width=230, degrees=12, background="photo"):
    return paste_mark(BACKGROUNDS[background], transform_mark(mark, width, degrees), 70, 50)


def assert_single_detection(recognizer, scene, box, name="mark"):
    (detection,) = recognizer.find(scene)
    assert (detection.name, detection.fit.kind) == (name, "homography")
    assert detection.box == pytest.approx(box, abs=3)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_find_detects_single_color_word_on_any_background(background):
    mark = render_mark("Harbor", "DejaVuSerif", "#e04010")
    assert_single_detection(make_recognizer(mark=mark), *make_scene(mark, background=background))


@pytest.mark.parametrize(("width", "degrees"), [(48, 0), (90, 100), (130, 205)])
@pytest.mark.parametrize(
    "mark", [render_mark("♞", "DejaVuSans", "white", 48), render_badge("☂", "#d01818")]
)
def test_find_detects_flat_icon_at_any_scale_and_rotation(mark, width, degrees):
    assert_single_detection(make_recognizer(mark=mark), *make_scene(mark, width, degrees))


@pytest.mark.parametrize("source", ["mask", "background"])
def test_add_cuts_out_word_by_mask_or_plain_background(source):
    mark = render_mark("lumen", color="#ffd020")
    opaque = Image.alpha_composite(Image.new("RGBA", mark.size, "navy"), mark).convert("RGB")
    recognizer = fr.Recognizer()
    recognizer.add("mark", opaque, mark if source == "mask" else None)
    scene, box = make_scene(mark, background="textured")
    (detection,) = recognizer.find(scene)
    assert detection.box == pytest.approx(box, abs=3)


@pytest.mark.parametrize("level", [110, 255])
def test_find_detects_outlined_word_on_background_of_any_fill_contrast(level):
    fill = render_mark("OAK", color="white")
    mark = Image.new("RGBA", fill.size, "black")
    mark.putalpha(fill.getchannel("A").filter(ImageFilter.MaxFilter(7)))
    mark.alpha_composite(fill)
    background = np.full((240, 400), level, np.uint8)
    scene, box = paste_mark(background, transform_mark(mark, 230, 0), 70, 50)
    assert_single_detection(make_recognizer(mark=mark), scene, box)


@pytest.mark.parametrize("coloring", ["gradient", "stripes"])
def test_add_cuts_out_multicolor_word_on_plain_background(coloring):
    word = render_mark("GOLDEN")
    colors = np.linspace([255, 40, 0], [40, 200, 255], word.width)
    if coloring == "stripes":
        colors = np.array([[66, 133, 244], [234, 67, 53], [251, 188, 5]])[
            np.arange(word.width) * 3 // word.width
        ]
    mark = Image.fromarray(np.uint8(colors)[None].repeat(word.height, 0))
    mark.putalpha(word.getchannel("A"))
    page = Image.new("RGB", (word.width + 40, word.height + 40), "white")
    page.paste(mark, (20, 20), mark)
    model = page if coloring == "gradient" else paste_mark(np.asarray(page), mark, 20, 20)[0]
    assert_single_detection(make_recognizer(mark=model), *make_scene(mark, background="darker"))


@pytest.mark.parametrize("text", ["Halcyon", "Blue Harbor", "♞"])
def test_find_detects_cutout_that_fills_image(text):
    mark = render_mark(text, "DejaVuSans", "#d01818")
    assert_single_detection(make_recognizer(mark=mark), mark, np.subtract(mark.getbbox(), 0.5))


def test_find_recovers_homography_of_tilted_cutout():
    mark = render_mark("Orbital", color="white")
    quadrilateral = [[100, 120], [420, 90], [425, 190], [102, 205]]
    alpha, H = warp_into_scene(
        np.zeros((400, 600), np.uint8), np.asarray(mark)[:, :, 3], quadrilateral
    )
    scene = np.maximum(load_background() // 2, alpha[:, :, None])
    (detection,) = make_recognizer(mark=mark).find(scene)
    expected = np.column_stack([detection.x1, np.ones(len(detection.x1))]) @ H.T
    assert (
        np.abs(detection.fit.transform(detection.x1) - expected[:, :2] / expected[:, 2:]).max() < 1
    )


@pytest.mark.parametrize(
    ("known", "other"),
    [("ACME", "ACNE"), ("FERN", "PERN"), ("FIELD", "EIELD"), ("Star", "Start"), ("Start", "Star")],
)
def test_find_rejects_other_word_in_same_font(known, other):
    known_mark, other_mark = (render_mark(text, color="white") for text in (known, other))
    scene, box = make_scene(other_mark)
    assert make_recognizer(known=known_mark).find(scene) == []
    assert_single_detection(make_recognizer(known=known_mark, mark=other_mark), scene, box)


@pytest.mark.parametrize("symbols", ["☺☹", "★☆", "☆★", "✔✘"])
def test_find_rejects_badge_with_other_symbol(symbols):
    known, other = (render_badge(symbol, "#d01818") for symbol in symbols)
    assert make_recognizer(known=known).find(make_scene(other, 140)[0]) == []


def test_find_requires_hue_of_colored_mark_only():
    scene, box = make_scene(render_mark("Vertex", color="#20c040"))
    assert make_recognizer(mark=render_mark("Vertex", color="red")).find(scene) == []
    assert_single_detection(make_recognizer(mark=render_mark("Vertex")), scene, box)


def test_find_prefers_upright_cutout_among_rotated_ones():
    right = render_mark("➜", "DejaVuSans", "white")
    recognizer = make_recognizer(left=right.rotate(180), mark=right)
    assert_single_detection(recognizer, *make_scene(right, 80))


def test_find_reports_each_copy_of_cutout_once():
    mark, scene, boxes = render_mark("★", "DejaVuSans", "yellow"), data.rocket(), []
    for index in range(6):
        copy = transform_mark(mark, 50 + 6 * index, 25 * index)
        scene, box = paste_mark(scene, copy, 10 + 100 * index, 40 * index + 20)
        boxes.append(box)
    recognizer = make_recognizer(mark=mark)
    detections = recognizer.find(scene, threads=1)
    np.testing.assert_allclose(sorted(each.box for each in detections), boxes, atol=3)
    assert [each.box for each in recognizer.find(scene, threads=2)] == [
        each.box for each in detections
    ]


@pytest.mark.parametrize(
    "scene",
    [data.coffee(), data.text(), np.zeros((16, 16)), np.zeros((17, 900)), np.ones((99, 99))],
)
def test_find_returns_empty_for_background_without_cutout(scene):
    recognizer = make_recognizer(word=render_mark("ACME"), icon=render_mark("♥", "DejaVuSans"))
    assert recognizer.find(scene) == []


def test_add_rejects_mask_of_few_pixels():
    mask = np.zeros((64, 64), bool)
    mask[30:33, 30:33] = True
    with pytest.raises(ValueError, match="or an outline"):
        fr.Recognizer().add("dot", np.zeros((64, 64)), mask)


@pytest.mark.parametrize("texture_count", [0, 12])
def test_save_and_pickle_preserve_cutouts(tmp_path, texture_count):
    mark, path = render_mark("quartz", color="white"), tmp_path / "saved"
    recognizer, scene = make_recognizer(removed=render_mark("PEAK"), mark=mark), make_scene(mark)[0]
    for index, texture in enumerate(generate_textures(texture_count)):
        recognizer.add(str(index), texture)
        scene = warp_into_scene(scene, texture, make_square(300, 140, 90))[0]
    recognizer.save(path)
    recognizer.remove("removed")
    recognizer.save(path)
    expected = [(each.name, each.score, each.box) for each in recognizer.find(scene)]
    assert {name for name, *_ in expected} == ({"mark", "11"} if texture_count else {"mark"})
    for restored in (fr.Recognizer.open(path), pickle.loads(pickle.dumps(recognizer))):
        assert [(each.name, each.score, each.box) for each in restored.find(scene)] == expected


def test_find_shows_one_progress_step_per_cutout(capsys):
    recognizer = make_recognizer(first=render_mark("ACME"), second=render_mark("PEAK"))
    recognizer.find(BACKGROUNDS["darker"])
    assert capsys.readouterr().err == ""
    recognizer.find(BACKGROUNDS["darker"], progress=True)
    assert "3/3" in capsys.readouterr().err
    with pytest.raises(TypeError, match="progress"):
        recognizer.find(BACKGROUNDS["darker"], progress="yes")


def test_find_command_detects_transparent_png(tmp_path, capsys):
    mark = render_mark("Contoso", color="white")
    scene, box = make_scene(mark)
    (tmp_path / "objects").mkdir()
    mark.save(tmp_path / "objects" / "contoso.png")
    Image.fromarray(scene).save(tmp_path / "scene.png")
    assert main(["find", str(tmp_path / "objects"), str(tmp_path / "scene.png"), "--json"]) == 0
    (detection,) = json.loads(capsys.readouterr().out)["detections"]
    assert (detection["name"], detection["box"]) == ("contoso", pytest.approx(box, abs=3))
