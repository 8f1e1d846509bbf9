import json
from pathlib import Path

import numpy as np
import pytest

from benches.geometry.problems import K
from fastransac.cli import main

from ..estimators.test_rigs import CYCLE, RING, make_scene


def write_files(columns):
    cameras = [K.tolist(), {"model": "SIMPLE_PINHOLE", "params": [800, 512, 384]}] * 2
    fields = {"cameras": cameras, "cameras_from_rig": RING[:, :3].tolist()}
    Path("rig.json").write_text(json.dumps(fields))
    np.savetxt("rows.csv", np.column_stack(columns), delimiter=",")


def test_fit_rig_absolute_pose_command_returns_the_pose(run_command):
    scene = make_scene()
    write_files([scene.x2, scene.X, CYCLE])
    status, result = run_command("fit rig_absolute_pose rows.csv --rig rig.json")
    assert status == 0
    np.testing.assert_allclose(result["model"], scene.motion[:3], atol=0.01)


@pytest.mark.parametrize(("rotation", "scale"), [(0.2, "metric"), (0, "undetermined")])
def test_fit_rig_relative_pose_command_states_the_scale(run_command, rotation, scale):
    scene = make_scene(rotation=rotation)
    write_files([scene.x1, scene.x2, CYCLE, CYCLE])
    status, result = run_command("fit rig_relative_pose rows.csv --rig rig.json")
    assert (status, result["scale"]) == (0, scale)
    np.testing.assert_allclose(result["model"], scene.motion[:3], atol=0.1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rig_absolute_pose rows.csv", "needs --rig"),
        ("rig_absolute_pose rows.csv --rig rows.csv", "rows.csv: "),
        ("rig_absolute_pose rows.csv --rig rig.json --rig2 rig.json", "does not use --rig2"),
        ("line rows.csv --rig rig.json", "does not use --rig"),
    ],
)
def test_fit_command_explains_a_wrong_rig_option(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_files([np.eye(6)])
    assert main(["fit", *line.split()]) != 0
    assert message in capsys.readouterr().err
