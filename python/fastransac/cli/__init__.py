"""The `fastransac` command."""

import argparse
import gc
import math
import os
import re
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from .._core import __version__
from . import commands

# Imports create about this many container objects and no garbage, so collections would be wasted.
_GC_THRESHOLD = 100_000
# `add_argument` makes a formatter to validate its text. One without a width imports shutil and
# every compression library to measure the terminal, which only printing needs.
_FIXED_WIDTH_FORMATTER = partial(argparse.HelpFormatter, width=80)


def run_program() -> NoReturn:
    """`main` with settings for the whole process, which shorten its start and its exit."""
    # The commands divide their own work. OpenBLAS would start a thread per core when NumPy is
    # imported, whatever --threads says, and those spin for longer than a short command runs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_GC_THRESHOLD)
    status = main()
    gc.freeze()  # Commands close their files, so the collections at exit need not visit anything.
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command. Returns 0 for a result, 1 for none and 2 for an error."""
    argv = sys.argv[1:] if argv is None else argv
    arguments = _build_parser(argv[0] if argv else "").parse_args(argv)
    from .._directories import (
        SkippedFileWarning,
    )  # It imports NumPy, which --version does not need.

    arguments.progress = sys.stderr.isatty()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SkippedFileWarning)
            warnings.showwarning = _print_warning
            result = arguments.run(arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        # An uncaught exception would exit with status 1, which means "no result".
        if not isinstance(error, ValueError | TypeError | OSError | ImportError | MemoryError):
            sys.excepthook(type(error), error, error.__traceback__)
        message = str(error) or type(error).__name__
        print(f"fastransac: error: {_escape_control_characters(message)}", file=sys.stderr)
        if arguments.json:
            _print_output(_format_json({"error": message}))
        return 2
    _print_output(_format_json(result.data) if arguments.json else result.text)
    return 0 if result.success else 1


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"fastransac: {_escape_control_characters(str(message))}", file=sys.stderr)


def _escape_control_characters(text: str) -> str:
    """Escapes control characters, such as in a file name, that a terminal would interpret."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def _print_output(text: str) -> None:
    text = "\n".join(map(_escape_control_characters, text.split("\n")))
    # A file name may not be encodable in the output's encoding, as in a pipe on Windows.
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Python would flush stdout again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _build_parser(first_argument: str) -> argparse.ArgumentParser:
    """Imports only the command that `first_argument` names, or all of them to list them."""
    names = commands.NAMES
    if first_argument in (*names, "--version"):
        names = [name for name in names if name == first_argument]
    parser = argparse.ArgumentParser(
        prog="fastransac",
        description="Find correspondences between images and recognize specific objects.",
        epilog="Exit status: 0 for a result, 1 for none, 2 for an error.",
        formatter_class=_FIXED_WIDTH_FORMATTER,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in names:
        command = import_module(f"{commands.__name__}.{name}")
        summary, _, examples = (command.__doc__ or "").partition("\n\n")
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=_FIXED_WIDTH_FORMATTER,
        )
        command.add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print the result as JSON")
        subparser.add_argument(
            "--threads",
            type=int,
            help="threads to use (default: RAYON_NUM_THREADS, OMP_NUM_THREADS or all cores)",
        )
        subparser.add_argument("--seed", type=int, default=0, help="random seed (default: 0)")
        subparser.set_defaults(run=command.run)
        subparser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.formatter_class = argparse.HelpFormatter
    return parser


def _format_json(data: dict[str, Any]) -> str:
    import json

    return json.dumps(_to_json_types(data))


def _to_json_types(value: Any) -> Any:
    """`value` in JSON's types. JSON has no infinity or NaN, so those become null."""
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
