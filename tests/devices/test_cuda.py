"""The CUDA driver, with no GPU. The fake libcuda cannot be unloaded, so it has its own process."""

import importlib.util
import os
import pathlib
import shutil
import subprocess
import sys

import pytest
from support.gpus import lacking

TESTS = pathlib.Path(__file__).parents[1]
ROOT = TESTS.parent


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=os.environ | variables
    )


@pytest.fixture
def extra():
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")):
        lacking('needs cuda-bindings: pip install ".[cuda]"')


def test_on_a_fake_driver(extra):
    if sys.platform != "linux" or not shutil.which("g++"):
        lacking("needs g++ on Linux")
    files = TESTS / "support/fake_cuda/checks.py", TESTS / "arrays/test_cuda_arrays.py"
    options = "-p", "support.fake_cuda", "-p", "no:cacheprovider", "-q", "--tb=short"
    paths = os.pathsep.join([str(TESTS), *sys.path])
    # Inherited options could select other tests, this one among them.
    variables = {"PYTHONPATH": paths, "PYTEST_ADDOPTS": "", "WARPFOLD_REQUIRE_CUDA": "1"}
    done = python("-m", "pytest", *options, *files, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


SUM = "import numpy as np, warpfold as wf\nwith wf.options(device='cuda'): wf.sum(np.ones(3))"


def test_a_missing_extra_is_named():
    last = python("-c", f"import sys; sys.modules['cuda'] = None\n{SUM}").stderr.splitlines()[-2]
    assert last.startswith("warpfold.DeviceUnavailableError: the cuda device needs cuda-bindings")
    assert 'pip install ".[cuda]"' in last


def test_a_missing_driver_is_named_and_stops_the_gpu_command(extra):
    done = python("benchmarks/gpu_all.py", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("no NVIDIA GPU was found")
    assert "Install NVIDIA's driver" in done.stderr
