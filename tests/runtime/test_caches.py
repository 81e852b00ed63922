import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys, numpy as np, warpfold as wf
print(wf.fuse(lambda x: (x {} 2).sum())(np.arange(100)), "warpfold.generate.cpu" in sys.modules)
"""


def run(cache, operator="*"):
    """The result that a new process prints, and whether it had to compile."""
    environment = os.environ | {"WARPFOLD_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", PROGRAM.format(operator)]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).split()


def test_a_second_process_loads_the_kernel_from_disk(tmp_path):
    assert run(tmp_path) == ["9900", "True"]
    assert run(tmp_path) == ["9900", "False"]
    assert run(tmp_path, "+") == ["5150", "True"]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:99] + data[98:-1]])
def test_a_damaged_kernel_is_compiled_again(tmp_path, damage):
    run(tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert run(tmp_path) == ["9900", "True"]
    assert run(tmp_path) == ["9900", "False"]


def test_an_unusable_cache_directory_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == ["9900", "True"]


def test_importing_loads_no_heavy_library():
    code = "import sys, warpfold; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"llvmlite", "ml_dtypes", "typer", "rich", "safetensors", "platformdirs"}
