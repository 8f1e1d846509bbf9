import json

import pytest

from fastransac.cli import main


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty directory. Returns its exit status and its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main([*line.split(), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return run
