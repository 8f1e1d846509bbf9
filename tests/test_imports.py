"""Lazy exports: a program loads only what it uses, and tools still find every name."""

import ast
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from PIL import Image

import fastransac as fr
from benches.catalogue.inputs import make_image

from .public_api import MODULES, find_command_names


def run_program(program, *arguments):
    command = [sys.executable, "-W", "error", "-c", program, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout


def list_loaded_modules(program, *arguments):
    prefix = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    return set(run_program(prefix + program, *arguments).splitlines()[-1].split())


def list_command_modules(*arguments):
    return list_loaded_modules("from fastransac.cli import run_program; run_program()", *arguments)


def list_static_exports(package):
    """The names that a type checker reads from the package's `if TYPE_CHECKING` block."""
    tree = ast.parse(Path(package.__file__).read_text(encoding="utf-8"))
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    names = []
    for statement in block.body:
        for alias in statement.names:
            if alias.name == "*":
                names += import_module(f"{package.__name__}.{statement.module}").__all__
            else:
                names.append(alias.asname)
    return sorted(names)


@pytest.mark.parametrize("name", sorted(set(fr._PRIVATE_MODULES) - {"_warping"}))
def test_private_package_exports_same_names_statically_and_at_run_time(name):
    package = import_module(f"fastransac.{name}")
    assert list_static_exports(package) == package.__all__


def test_dir_lists_static_exports_before_any_is_imported():
    program = "import fastransac; print(*(n for n in dir(fastransac) if n[0] != '_'))"
    assert run_program(program).split() == list_static_exports(fr)


def test_star_import_binds_functions_and_classes_without_optional_modules():
    program = "from fastransac import *; print(*(n for n in dir() if n[0] != '_'))"
    assert run_program(program).split() == sorted(set(list_static_exports(fr)) - set(MODULES))


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="'fastransac' has no attribute 'fit_nothing'"):
        fr.fit_nothing  # noqa: B018


def test_import_loads_only_extension():
    modules = list_loaded_modules("import fastransac")
    assert {name for name in modules if name.startswith(("fastransac.", "numpy"))} == {
        "fastransac._core"
    }


def test_estimator_loads_no_image_or_storage_module():
    modules = list_loaded_modules("import fastransac; fastransac.fit_line([[0, 0]])")
    assert "fastransac._estimators.primitives" in modules
    assert not modules & {"PIL", "tqdm", "fastransac._images", "fastransac._storage"}


def test_version_option_does_not_load_numpy():
    assert "numpy" not in list_command_modules("--version")


def test_match_command_loads_no_other_command_or_slow_module(tmp_path):
    image = make_image(320 * 240)
    Image.fromarray(image[:, 20:]).save(tmp_path / "1.png")
    Image.fromarray(image[10:]).save(tmp_path / "2.png")
    modules = list_command_modules("match", tmp_path / "1.png", tmp_path / "2.png")
    prefix = "fastransac.cli.commands."
    assert {name for name in modules if name.startswith(prefix)} == {f"{prefix}match"}
    assert not modules & {"numpy.ma", "numpy.random", "shutil", "tqdm", "fastransac._storage"}


def test_help_option_lists_every_command():
    output = run_program("from fastransac.cli import run_program; run_program()", "--help")
    first_words = {f"fastransac {line.split()[0]}" for line in output.splitlines() if line}
    assert first_words >= set(find_command_names())


def test_concurrent_first_use_by_attribute_and_by_pickle_gives_same_objects(tmp_path):
    path = tmp_path / "objects.pickle"
    path.write_bytes(pickle.dumps({name: pickle.dumps(getattr(fr, name)) for name in fr.__all__}))
    program = """
import pickle, sys
from concurrent.futures import ThreadPoolExecutor
import fastransac
sys.setswitchinterval(1e-5)
with open(sys.argv[1], "rb") as file, ThreadPoolExecutor(32) as pool:
    pairs = [
        (pool.submit(pickle.loads, data), pool.submit(getattr, fastransac, name))
        for name, data in pickle.load(file).items()
    ]
print(sum(loaded.result() is attribute.result() for loaded, attribute in pairs))
"""
    assert int(run_program(program, path)) == len(fr.__all__)
