"""docs/reference.md lists what the package has, and nothing else."""

import inspect
import re
from pathlib import Path

from .public_api import find_command_names, find_public_objects

DOCS = Path(__file__).parents[1] / "docs"


def parse_reference():
    """Each name in the first column of a table of names, with its arguments."""
    text = (DOCS / "reference.md").read_text("utf-8").partition("## Estimators")[2]
    cells = " ".join(re.findall(r"^\| (`[^|]*)", text, re.MULTILINE))
    return dict(re.findall(r"`([\w.]+)(?:\((.*?)\))?`", cells))


def test_reference_lists_exactly_the_public_names():
    assert set(parse_reference()) == set(find_public_objects())


def test_reference_arguments_match_the_signatures():
    objects = find_public_objects()
    for name, arguments in parse_reference().items():
        if documented := re.findall(r"\w+", arguments):
            actual = [
                parameter
                for parameter in inspect.signature(objects[name]).parameters
                if parameter != "self"
            ]
            assert documented == actual[: len(documented)], name


def test_every_public_name_has_a_docstring():
    assert [
        name for name, value in find_public_objects().items() if not inspect.getdoc(value)
    ] == []


def test_command_line_page_lists_every_command():
    text = (DOCS / "command-line.md").read_text("utf-8")
    assert [name for name in find_command_names() if f"`{name.split()[1]}`" not in text] == []
