import json

import pytest

from fastransac.cli import main

from .scenes import train_vocabulary


@pytest.fixture(scope="session")
def vocabulary():
    return train_vocabulary("floats")


@pytest.fixture
def run_cli(capsys):
    def run_cli(*arguments):
        status = main([*map(str, arguments), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return run_cli
