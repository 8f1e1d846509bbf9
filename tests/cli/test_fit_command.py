from pathlib import Path

import numpy as np
import pytest

import fastransac as fr
from fastransac.cli import main

ROWS = [(x / 4 - 2, 1.25 - x / 2) for x in range(20)] + [(1.5, 30.25)]


def encode_table(row="{x},{y}", header="", end="\n", decimal_mark=".", encoding="utf-8"):
    lines = (row.format(x=x, y=y, i=i).replace(".", decimal_mark) for i, (x, y) in enumerate(ROWS))
    return (header + end.join(lines) + end).encode(encoding)


CSV_VARIANTS = {
    "bare": encode_table(),
    "Excel": encode_table(header="x,y\r\n", end="\r\n", encoding="utf-8-sig"),
    "European": encode_table("{x};{y}", "sep=;\nHöhe;Länge\n", decimal_mark=",", encoding="cp1252"),
    "quoted commas": encode_table('"{x}","{y}"', decimal_mark=","),
    "tabs": encode_table("{x}\t{y}", decimal_mark=",", end="\r"),
    "spaces": encode_table("  {x}   {y} ", "# x y\n"),
    "spaces and commas": encode_table("{x} {y}", decimal_mark=","),
    "spaced commas": encode_table("{x}, {y}"),
    "title": encode_table(header="Survey, 2024\n\nx,y\n", end="\n,\n"),
    "units": encode_table("{y},{x}", "y,x\n[mm],[mm]\n"),
    "swapped": encode_table("{y},note,{x}", "Y (m),remark,X (m)\n"),
    "pandas": encode_table("{i},{x},{y}", ",east,north\n"),
    "pandas, unnamed": encode_table("{i},{x},{y}", ",0,1\n"),
    "totals": encode_table("{i},{x},{y}", "id,x,y\n") + b"Total,9,-39.75\n",
    "empty columns": encode_table("{x},{y},,"),
    "minus sign": encode_table().replace(b"-", "\N{MINUS SIGN}".encode()),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_fit_reads_csv_variants_like_npy(run_command, variant):
    np.save("clean.npy", ROWS)
    Path("points.csv").write_bytes(CSV_VARIANTS[variant])
    status, result = run_command("fit line points.csv")
    assert (status, result) == run_command("fit line clean.npy")
    assert result["inliers"] == [True] * 20 + [False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no row"),
        (encode_table(encoding="utf-16"), "UTF-8"),
        (encode_table() + b"3\n", "line 22: 1 columns"),
        (encode_table() + b"3,4 mm\n", "line 22: '4 mm'"),
        (b"1,234\t5\n2,345\t6\n", "line 1: '1,234'"),
        (b"1.234,5;2\n3,5;4\n7;8\n", "1.234,5"),
        (encode_table(header="x,y\n#DIV/0!,1\n"), "line 2: '#DIV/0!'"),
        (encode_table(header="x,y\nabout 3,1\n"), "line 2"),
        (encode_table("{x},{y},1,2"), "--columns"),
        (encode_table() + b'"3,4\n', "line"),
    ],
)
def test_fit_rejects_ambiguous_csv_and_names_the_cause(run_command, content, cause):
    Path("points.csv").write_bytes(content)
    status, result = run_command("fit line points.csv")
    assert status == 2
    assert "points.csv" in result["error"]
    assert cause in result["error"]


def test_fit_rejects_truncated_pickled_or_missing_npy(run_command):
    np.save("truncated.npy", ROWS)
    Path("truncated.npy").write_bytes(Path("truncated.npy").read_bytes()[:-9])
    np.save("objects.npy", np.array([[1, None]]))
    Path("empty.npy").touch()
    for name in ("truncated.npy", "objects.npy", "empty.npy", "absent.npy"):
        status, result = run_command(f"fit line {name}")
        assert status == 2
        assert name in result["error"]


def test_fit_handles_column_selection_scores_missing_values_and_plot(run_command):
    Path("p.csv").write_bytes(encode_table("7,{i},{x},{y}", "a,quality,e,n\n") + b"7,,N/A,\n")
    status, result = run_command("fit line p.csv --columns e,4 --scores quality --plot line.png")
    assert (status, result["inlier_count"], result["rows"]) == (0, 20, 22)
    assert Path("line.png").stat().st_size > 5000


def test_fit_recovers_ground_truth_poses(run_command, capsys):
    world = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (60, 3))
    x1, x2 = (500 * X[:, :2] / X[:, 2:] + [320, 240] for X in (world, np.add(world, [1, 0, 0])))
    np.save("pairs.npy", np.stack([x1, x2], axis=1))
    np.save("pose.npy", np.hstack([x2, world]))
    for line in (
        "essential pairs.npy --camera 500,320,240",
        "two_view pairs.npy --camera 500,500,320,240",
        "absolute_pose pose.npy --camera 500,320,240",
    ):
        np.testing.assert_allclose(run_command(f"fit {line}")[1]["t"], [1, 0, 0], atol=1e-4)
    estimated = run_command("fit absolute_pose pose.npy --image-size 641 481")[1]
    assert estimated["K"][0][0] == pytest.approx(500, abs=2)
    assert "needs --camera" in run_command("fit essential pairs.npy")[1]["error"]
    assert main(["fit", "fundamental", "pairs.npy"]) == 0
    assert "60 inliers of 60" in capsys.readouterr().out


@pytest.mark.parametrize("model", ["rigid", "similarity", "affine"])
@pytest.mark.parametrize("dimension", [2, 3])
def test_fit_recovers_translation_in_2d_and_3d(run_command, model, dimension):
    points = np.random.default_rng(0).random((40, dimension))
    np.save("points.npy", np.hstack([points, points + 3]))
    matrix = np.array(run_command(f"fit {model} points.npy")[1]["model"])
    np.testing.assert_allclose(matrix[:-1, -1], [3] * dimension)


def test_fit_exits_with_1_on_uniform_noise(run_command):
    np.save("noise.npy", np.random.default_rng(0).uniform(0, 640, (100, 4)))
    status, result = run_command("fit homography noise.npy")
    assert (status, result["status"], result["model"]) == (1, "no_consensus", None)


def test_fit_takes_colmap_cameras_rays_and_the_views_of_a_point(run_command):
    world = np.random.default_rng(0).normal(0, 5, (60, 3))
    moved, sphere = np.add(world, [1, 0, 0]), fr.Camera.from_colmap("EQUIRECTANGULAR", [2000, 1000])
    np.save("pairs.npy", np.hstack([sphere.project(world), sphere.project(moved)]))
    np.save("rays.npy", np.hstack([moved, world]))
    for line, expected_x in (
        ("essential pairs.npy --camera EQUIRECTANGULAR,2000,1000", 1),
        ("essential rays.npy --camera rays", -1),
        ("absolute_pose rays.npy --camera rays", 1),
    ):
        np.testing.assert_allclose(
            run_command(f"fit {line}")[1]["t"], [expected_x, 0, 0], atol=1e-4
        )
    poses = [np.column_stack([np.eye(3), t]).ravel() for t in world]
    np.save("views.npy", np.hstack([sphere.project(np.add(world, [1, 2, 3])), poses]))
    result = run_command("fit point views.npy --camera EQUIRECTANGULAR,2000,1000")[1]
    np.testing.assert_allclose(result["model"], [1, 2, 3], atol=1e-6)
