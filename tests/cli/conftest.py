import json

import pytest
from typer.testing import CliRunner

from warpfold.cli import pieces
from warpfold.cli.main import app


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    return lambda *args: CliRunner().invoke(app, ["stats", *args], catch_exceptions=False)


@pytest.fixture
def arrays(run):
    """The arrays that `--json` reports for one good file, by name."""

    def refuse(token):
        pytest.fail(f"{token} is not JSON")

    def arrays(*args):
        result = run("--json", *args)
        assert (result.exit_code, result.stderr) == (0, "")
        (file,) = json.loads(result.stdout, parse_constant=refuse)["files"]
        return {array["name"]: array for array in file["arrays"]}

    return arrays


@pytest.fixture
def piece_size(monkeypatch):
    return lambda elements: monkeypatch.setattr(pieces, "PIECE_ELEMENTS", elements)
