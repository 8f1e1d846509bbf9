import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from fastransac.cli import main

SCENE = data.gravel()


def test_demo_agrees_with_ground_truth_pose_and_disparity(run_command):
    status, result = run_command("demo")
    assert status == 0
    assert result["share_true_to_disparity"] > 0.85
    assert result["rotation_error_degrees"] < 0.3
    assert result["direction_error_degrees"] < 2
    with Image.open(result["picture"]) as figure:
        assert figure.width > 800


def test_match_recovers_translation_and_rejects_unrelated_images(run_command):
    Image.fromarray(SCENE[:300, :300]).save("a.PNG")
    Image.fromarray(SCENE[20:320, 50:350]).save("é.png")
    Image.fromarray(data.camera()).save("other.png")
    status, result = run_command("match a.PNG é.png --plot $x^$.png")
    assert (status, result["kind"]) == (0, "planar")
    np.testing.assert_allclose(np.array(result["model"])[:2, 2], [-50, -20], atol=0.1)
    assert Path("$x^$.png").exists()
    assert run_command("match a.PNG other.png --plot none.png")[0] == 1


def test_match_names_truncated_image_in_one_line_error(run_command, capsys):
    Image.fromarray(SCENE).save("valid.jpg")
    Path("truncated.jpg").write_bytes(Path("valid.jpg").read_bytes()[:9000])
    assert main(["match", "valid.jpg", "truncated.jpg"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "truncated.jpg" in line
    assert "must end in" in run_command("match valid.jpg valid.jpg --plot out.txt")[1]["error"]


def test_plot_option_never_overwrites_an_input(run_command):
    Image.fromarray(SCENE).save("a.png")
    assert run_command("match a.png a.png --plot ./a.png")[0] == 2
    np.testing.assert_array_equal(Image.open("a.png"), SCENE)


def test_track_reads_frames_in_natural_order(run_command):
    Path("frames").mkdir()
    for step in range(8, 12):
        Image.fromarray(SCENE[:150, 3 * step : 3 * step + 200]).save(f"frames/f{step}.png")
    status, result = run_command("track frames --max-points 40 --output t.csv --plot t.png")
    assert (status, result["longest"]) == (0, 4)
    rows = np.loadtxt("t.csv", delimiter=",", skiprows=1)
    longest_track = rows[rows[:, 1] == np.bincount(rows[:, 1].astype(int)).argmax()]
    np.testing.assert_allclose(np.diff(longest_track[:, 2]), -3, atol=0.05)
    Image.fromarray(SCENE).save("frames/f12.png")
    assert "f12.png" in run_command("track frames")[1]["error"]


@pytest.mark.parametrize("name", ["demo", "match", "track", "fit", "colmap"])
def test_help_shows_examples(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    assert f"examples:\n  fastransac {name}" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="needs control characters in names")
def test_commands_skip_unreadable_files_and_escape_their_names(run_command, capsys):
    Path("photos").mkdir()
    Path("photos/\x1b[2J.png").write_text("text")
    Image.fromarray(SCENE.astype(np.int32) << 20).save("photos/wide.tif")
    assert main(["colmap", "new.db", "photos"]) == 1
    assert main(["track", "photos"]) == 2
    output = capsys.readouterr()
    assert output.out.count("skipped") == 2
    for text in output:
        assert "\\x1b[2J.png" in text
        assert "\x1b" not in text


def test_unexpected_exception_exits_with_2(run_command, monkeypatch):
    monkeypatch.setattr("fastransac.cli.commands.fit.read_table", lambda path: {}[path.name])
    assert run_command("fit line points.csv") == (2, {"error": "'points.csv'"})
