"""`warpfold cache`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.exact import run_python
from typer.testing import CliRunner

from warpfold.cli.main import app
from warpfold.runtime import disk_cache


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.setenv("WARPFOLD_CACHE_DIR", "kernels")


def cache(*args):
    return CliRunner().invoke(app, ["cache", *args], catch_exceptions=False)


def figures(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def test_it_shows_and_clears_what_another_process_compiled():
    run_python("import warpfold as wf; wf.sum([1.0, 2.0])")
    Path("kernels/notes.kernel").write_text("mine")
    assert figures(cache().stdout)["kernels"] == "1"
    command = [sys.executable, "-m", "warpfold.cli", "cache", "--clear"]
    assert figures(subprocess.check_output(command, text=True))["kernels"] == "0"
    assert os.listdir("kernels") == ["notes.kernel"]


def test_the_figures(monkeypatch):
    monkeypatch.setenv("WARPFOLD_CACHE_MIB", "40")
    for digit in "abc":
        disk_cache.write(digit * 64, bytes(1 << 19))
    assert figures(cache().stdout) == {
        "directory": os.path.abspath("kernels"),
        "kernels": "3",
        "size": "1.50 MiB",
        "limit": "40 MiB",
    }


def test_a_missing_directory_is_empty_and_is_not_made():
    result = cache("--clear")
    assert (result.exit_code, figures(result.stdout)["kernels"]) == (0, "0")
    assert not os.path.exists("kernels")


def test_a_file_in_the_place_of_the_directory():
    Path("kernels").write_text("mine")
    result = cache("--clear")
    assert (result.exit_code, result.stderr) == (1, "warpfold: kernels: Not a directory\n")
    assert Path("kernels").read_text() == "mine"


def test_what_cannot_be_removed_is_named_and_the_rest_goes():
    stuck = f"{'5' * 64}.kernel"
    os.makedirs(f"kernels/{stuck}")
    for digit in "09af":
        disk_cache.write(digit * 64, b"code")
    result = cache("--clear")
    assert result.exit_code == 1 and stuck in result.stderr
    assert os.listdir("kernels") == [stuck]


def test_a_malformed_limit(monkeypatch):
    monkeypatch.setenv("WARPFOLD_CACHE_MIB", "1GB")
    result = cache()
    assert result.exit_code == 2
    assert "WARPFOLD_CACHE_MIB must be an integer of at least 0, not '1GB'" in result.stderr
