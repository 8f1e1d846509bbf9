import json

import numpy as np
import pytest
from PIL import Image

from fastransac.cli import main

from .scenes import load_background, load_image, make_square, warp_into_scene

NAME = "tête $x^$"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "objects" / NAME).mkdir(parents=True)
    (tmp_path / "objects" / ".DS_Store").write_text("")
    Image.fromarray(load_image("astronaut")).save(f"objects/{NAME}/front.JPG")
    alpha_mask = np.uint8(np.dstack([np.zeros((256, 256)), 255 * (np.mgrid[:256, :256][0] < 128)]))
    Image.fromarray(alpha_mask).save(f"objects/{NAME}/front.MASK.PNG")
    Image.fromarray(load_image("cat")).save("objects/cat.png")
    scene = warp_into_scene(load_background(), load_image("astronaut"), make_square(200, 100, 200))[
        0
    ]
    Image.fromarray(scene).save("scene.png")
    Image.fromarray(load_background()).save("empty.png")
    return tmp_path


def test_find_command_reports_plots_and_saves_detection(working_directory, capsys):
    assert (
        main(["find", "objects", "scene.png", "--json", "--plot", "p.png", "--save", "saved"]) == 0
    )
    result = json.loads(capsys.readouterr().out)
    (detection,) = result["detections"]
    assert (result["objects"], detection["name"]) == (["cat", NAME], NAME)
    assert detection["box"] == pytest.approx([200, 100, 400, 200], abs=2)
    assert (working_directory / "p.png").stat().st_size > 10_000
    assert main(["find", "saved", "scene.png", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == result
    assert main(["find", "saved", "empty.png"]) == 1
    assert capsys.readouterr().out == "empty.png: nothing\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["objects"], "give an image"),
        (["objects", "missing.png"], "missing.png"),
        (["scene.png", "scene.png"], "not a fastransac file"),
        (["objects", "--save", "scene.png"], "replaces only a saved"),
        (["objects", "scene.png", "--plot", "objects/cat.png"], "would replace an input"),
    ],
)
def test_find_command_exits_with_2_on_invalid_arguments(
    working_directory, capsys, arguments, message
):
    assert main(["find", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_find_command_names_featureless_image_in_error(working_directory, capsys):
    Image.new("L", (99, 99)).save("objects/wall.png")
    assert main(["find", "objects", "scene.png"]) == 2
    assert "wall.png: the view has 0 features" in capsys.readouterr().err
