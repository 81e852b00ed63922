"""`warpfold devices`, with drivers that work, are missing or misbehave."""

import sys

import pytest
from support.gpus import open_for_test
from typer.testing import CliRunner

from warpfold.cli import devices
from warpfold.cli.main import app


def listing():
    result = CliRunner().invoke(app, ["devices"], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return {name: rest for name, *rest in (x.split(None, 2) for x in result.stdout.splitlines())}


def test_usable_devices_are_described():
    opened = {"opencl": open_for_test("opencl32"), "wgpu": open_for_test("wgpu")}
    found = listing()
    assert list(found) == ["cpu", "sim", "cuda", "opencl", "wgpu"]
    assert found["cpu"][0] == found["sim"][0] == "usable"
    for name, device in opened.items():
        assert found[name] == ["usable", device.description]


@pytest.fixture
def opencl_as(tmp_path, monkeypatch):
    """The line for opencl, where importing PyOpenCL runs some code instead."""

    def line(code):
        (tmp_path / "pyopencl.py").write_text(code)
        monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
        monkeypatch.setattr(devices, "DEVICES", ("opencl",))
        ((verdict, detail),) = listing().values()
        assert verdict == "unusable"
        return detail

    return line


def test_noise_is_dropped_and_the_extra_is_named(opencl_as):
    detail = opencl_as("import os; print('a'); os.write(1, b'b'); os.write(2, b'c'); import absent")
    assert detail.endswith('pip install ".[opencl]"')


def test_a_crash_is_reported(opencl_as):
    assert "crashed, with status -9" in opencl_as("import os; os.kill(os.getpid(), 9)")


def test_a_hang_is_reported(opencl_as, monkeypatch):
    monkeypatch.setattr(devices, "_PATIENCE_SECONDS", 0.5)
    assert "no answer in 0.5 s" in opencl_as("import time; time.sleep(60)")


def test_a_drivers_words_stay_text(opencl_as):
    detail = opencl_as(r"raise OSError('\x1b[2J[red]x\nnext')")
    assert r"OSError: \x1b[2J[red]x next" in detail
