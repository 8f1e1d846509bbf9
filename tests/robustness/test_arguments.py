"""A public function raises an error that names an invalid argument, and never crashes."""

import inspect
import re
import traceback
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastransac as fr
from benches.catalogue import CASES

from ..public_api import find_command_names, find_public_objects
from .mutations import array_mutations
from .probes import PROBES, get_valid_probes

FUNCTIONS = [name for name in CASES if name not in find_command_names()]
# Users do not construct these.
RESULT_TYPES = {
    *("Fit", "FitOptions", "Hit", "Detection", "Tracks", "Vocabulary", "colmap.Summary"),
    *(f"appearance.{name}" for name in ("Eigenspace", "Manifolds", "Identity", "Recognition")),
    *("shapes.CanonicalFrame", "wireframe.Located", "TemplateMatch", "ImageMatches"),
}
ARGUMENT_ERRORS = (TypeError, ValueError, KeyError, OSError)
# Python's messages for a path, a function or a list of the wrong type are clear enough.
BUILTIN_MESSAGES = re.compile(
    "truth value|os.PathLike|not callable|not iterable|iteration over|has no len|unsized|unhashable"
)


def test_catalogue_covers_every_function_and_command():
    listed = {name.split()[0] for name in FUNCTIONS} | set(CASES)
    assert {*find_public_objects(), *find_command_names()} - RESULT_TYPES - listed == set()


@pytest.mark.parametrize("name", CASES)
def test_valid_call_succeeds(name):
    call = CASES[name].build_small()
    result = call.bind()()
    assert not isinstance(result, fr.Fit) or result
    call.bind(**call.optional)()


def error_names_argument(error, changed_names, other_names):
    # A path or a key identifies its argument.
    if isinstance(error, KeyError | OSError) or str(error).startswith(str(Path.cwd())):
        return True
    # When two arguments disagree, either may be named. "a" would match most sentences.
    names = {*changed_names, *(name.rstrip("s") for name in changed_names), *{*other_names} - {"a"}}
    is_named = re.search(rf"\b({'|'.join(map(re.escape, names))})d?\b", str(error))
    return "*" in changed_names or is_named or BUILTIN_MESSAGES.search(str(error))


def is_raised_by_package(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return frame.filename.startswith(fr.__path__[0]) and frame.line.startswith("raise ")


def find_defect(call, overrides, *, must_raise, must_name):
    """Describes what is wrong with the outcome of `call` with `overrides`, or returns None."""
    try:
        call.bind(**overrides)()
    except ARGUMENT_ERRORS as error:
        is_clear = error_names_argument(error, overrides, call.arguments)
        return None if is_clear or (is_raised_by_package(error) and not must_name) else repr(error)
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A Rust panic is not an Exception.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if "skimage" in frame.filename:
            return None  # Raised by the model class that was passed to fit_custom.
        return f"{error!r} at {Path(frame.filename).name}:{frame.lineno}"
    return "no error" if must_raise else None


def get_keyword_defaults(call):
    """The default of each argument that can be passed by keyword."""
    parameters = inspect.signature(call.get_function()).parameters
    defaults = dict.fromkeys(call.arguments, inspect.Parameter.empty)
    for name, parameter in parameters.items():
        if parameter.kind == parameter.KEYWORD_ONLY or (
            parameter.kind == parameter.POSITIONAL_OR_KEYWORD and "*" not in call.arguments
        ):
            defaults[name] = parameter.default
    if "options" in parameters:
        defaults |= dict.fromkeys(fr.FitOptions.__annotations__)
    return {name: default for name, default in defaults.items() if name not in ("*", "progress")}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_invalid_value_raises_error_that_names_the_argument(name):
    call, defects = CASES[name].build_small(), []
    for keyword, default in get_keyword_defaults(call).items():
        for probe, value in PROBES.items():
            is_valid = probe in get_valid_probes(name, keyword) or value is default
            must_raise = not is_valid
            if defect := find_defect(call, {keyword: value}, must_raise=must_raise, must_name=True):
                defects.append(f"{keyword}={probe}: {defect:.150}")
    assert not defects, "\n".join(defects)


def mutate_arrays(value, mutation):
    """`value` with each array in it mutated, and read-only so that any write to it fails."""
    if isinstance(value, np.ndarray):
        array = mutation(value).view()
        array.flags.writeable = False
        return array
    if isinstance(value, list | tuple):
        return type(value)(mutate_arrays(item, mutation) for item in value)
    if isinstance(value, fr.Features):
        arrays = value.points, value.descriptors, value.frames
        try:
            return fr.Features(*mutate_arrays(arrays, mutation))
        except TypeError, ValueError:
            return value
    return value


def contains_arrays(value):
    if isinstance(value, list | tuple):
        return any(map(contains_arrays, value))
    return isinstance(value, np.ndarray | fr.Features)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_mutated_arrays_give_a_result_or_an_argument_error(name):
    call = CASES[name].build_small()
    arguments = call.arguments | call.optional
    arrays = {keyword: value for keyword, value in arguments.items() if contains_arrays(value)}
    if not arrays:
        return

    @given(
        st.sets(st.sampled_from(list(arrays)), min_size=1),
        st.lists(array_mutations, min_size=1, max_size=2),
    )
    def check(keywords, mutations):
        overrides = {keyword: arrays[keyword] for keyword in keywords}
        for mutation in mutations:
            overrides = {key: mutate_arrays(value, mutation) for key, value in overrides.items()}
        # The squares of extreme values overflow, and NumPy may warn of that.
        is_extreme = any(mutation.is_extreme() for mutation in mutations)
        with np.errstate(all="ignore" if is_extreme else None):
            assert find_defect(call, overrides, must_raise=False, must_name=False) is None

    check()
