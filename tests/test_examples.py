"""Runs everything in examples/."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
EXPECTED_OUTPUT = {
    "eigenfaces": r"error 0\.(0|10)",
    "find_objects": r"'cat'.*topological\)\nDetection\('astronaut'.*homography\)\n$",
    "find_shape": r"^Hit\(name='horse', score=0\.[789]",
    "grow_matches": r"grown to \d{3}; median error [01]\.",
    "learned_matcher": r"^(.*: \d{3} inliers, .* off by [01]\.\d degrees\n){3}$",
    "localize": r"give \d{3,} inliers\nthe pose is off by \d mm and 0\.[01]\d degrees",
    "locate_blocks": r"(?=[\s\S]*'wedge')(?=[\s\S]*'box')^(Located.*\n){2}$",
    "panorama": r"12 of 12 pairs: .* (29|30)\d px, k1 -0\.(09|1[01])\n"
    r".* 0\.[0-2]\d° at (299|30[01])",
    "register_clouds": r"off by 0\.\d+ degrees and 0\.0\d units",
    "turntable": r"label='camera', degrees=13[23].*\n.*label=None",
    "visual_odometry": r"frame 12\d sees frame \d again\n.* closed, [01]\.\d px",
}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_prints_expected_output_and_saves_its_figure(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(EXPECTED_OUTPUT.get(path.stem, r"\w"), capsys.readouterr().out)
    figure_name = f"{path.stem}.png"
    assert (tmp_path / figure_name).exists() == (figure_name in path.read_text("utf-8"))
