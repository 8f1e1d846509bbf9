"""For any input, a command exits with 0 or 1, or with 2 and a one-line error message."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benches.catalogue.adapters import write_frames
from benches.catalogue.inputs import OBJECT_PIXELS, sample_shape
from fastransac._point_files.reading import read_table
from fastransac.cli import main

from .mutations import corrupt_bytes


def run_and_get_error(*arguments):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        try:
            status = main([*map(str, arguments), "--json"])
        except SystemExit as system_exit:
            assert system_exit.code == 2  # noqa: PT017
            return errors.getvalue().splitlines()[-1]
    error = json.loads(output.getvalue()).get("error")
    assert status in ((2,) if error else (0, 1))
    assert not error or errors.getvalue() == f"fastransac: error: {error}\n"
    assert "\n" not in (error or "")
    return error


TEXT_FRAGMENTS = [
    "1",
    "2.5",
    "3,5",
    "1e999",
    "nan",
    "x",
    "y",
    "(m)",
    "#N/A",
    "é",
    "1,2\n",
    "3;4\n",
    "5 6\n",
]
TEXT_FRAGMENTS += [*',;|\t \n\r"#-\0\ufeff\N{MINUS SIGN}\N{LINE SEPARATOR}']


def assert_parses_or_error_names_file(path):
    try:
        table = read_table(path)
        values = table.parse_columns(range(table.column_count))
    except ValueError as error:
        assert str(error).startswith(str(path))  # noqa: PT017
    else:
        assert values.shape[1] == table.column_count


@settings(max_examples=600)
@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=20).map("".join) | st.text(max_size=20))
def test_read_table_parses_arbitrary_text_or_names_the_file(text):
    Path("points.csv").write_text(text, "utf-8")
    assert_parses_or_error_names_file(Path("points.csv"))


@pytest.mark.filterwarnings("ignore")
def test_read_table_parses_corrupt_npy_or_names_the_file():
    np.save("points.npy", sample_shape("line", 5))

    @settings(max_examples=400)
    @given(corrupt_bytes(Path("points.npy").read_bytes(), 80))
    def check(content):
        Path("points.npy").write_bytes(content)
        assert_parses_or_error_names_file(Path("points.npy"))

    check()


numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9999, 9999)


@settings(max_examples=300)
@given(
    st.integers(2, 4).flatmap(
        lambda width: st.lists(st.lists(numbers, min_size=width, max_size=width), min_size=1)
    ),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    st.sampled_from(['"{}"', "{}"]),
    st.sampled_from(["", "Title\n\n"]),
    st.booleans(),
)
def test_read_table_round_trips_or_rejects_ambiguous_decimal_commas(
    rows, separators, cell_format, title, has_header
):
    delimiter, decimal_mark = separators
    lines = [list("abcd"[: len(rows[0])])] * has_header + rows
    cells = (
        [cell_format.format(cell).replace(".", decimal_mark) for cell in line] for line in lines
    )
    Path("points.csv").write_text(title + "\n".join(map(delimiter.join, cells)))
    try:
        table = read_table(Path("points.csv"))
        values = table.parse_columns(range(table.column_count))
    except ValueError:
        assert decimal_mark == ","
    else:
        assert values.tolist() == rows


BOUNDARY_VALUES = [
    "",
    "0",
    "-1",
    "1e308",
    "nan",
    "9" * 30,
    "x",
    "1,2",
    "0,0,0",
    "nan,1,1",
    "no/such",
    ".",
]
# The arguments in braces are replaced one at a time. "nan" is valid only as an output path.
COMMAND_LINES = [
    "fit {line} {line.npy} --threshold {1} --columns {1,2} --scores {1} --seed {1} --threads {1}",
    "fit absolute_pose pose.npy --image-size {64} {48}",
    "fit essential pose.npy --columns 1,2,3,4 --camera {9,9,9} --camera2 {9,9,9}",
    "match {photos/0.jpg} photos/1.jpg --model {affine} --method {orb} --max-features {50}",
    "track {photos} --max-points {20} --output {tracks.csv}",
    "colmap {new.db} {photos} --neighbours {1} --max-features {50} --threshold {2}",
    "colmap new.db photos --max-features 50 --camera-model {PINHOLE} --camera-params {9} 9 {9} 9",
    "index {photos} --index {new.index}",
    "search {old.index} {photos/0.jpg} --verify {1}",
    "find {photos} {photos/0.jpg} --max-side {100}",
]


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_command_handles_boundary_values_in_each_argument(line):
    write_frames(2, OBJECT_PIXELS.small // 4).rename("photos")
    np.save("line.npy", sample_shape("line", 20))
    np.save("pose.npy", np.random.default_rng(0).random((8, 5)))
    assert run_and_get_error("index", "photos", "--index", "old.index") is None
    arguments = [argument.strip("{}") for argument in line.split()]
    assert run_and_get_error(*arguments) is None
    for index in (index for index, argument in enumerate(line.split()) if argument[0] == "{"):
        for value in BOUNDARY_VALUES:
            Path("new.db").unlink(missing_ok=True)
            error = run_and_get_error(*arguments[:index], value, *arguments[index + 1 :])
            is_output_path = arguments[index] in ("tracks.csv", "new.db", "new.index")
            assert error or value != "nan" or is_output_path, arguments[index]
