"""Everything that needs a real NVIDIA GPU, in under 8 minutes: the tests, then the benchmarks.

It installs nothing and runs the checkout that it is in. Arguments go to gpu_throughput.py.
"""

import importlib.util
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parent.parent
TOTAL_SECONDS, TEST_SECONDS = 465, 180
# The benchmark starts no timing in this last stretch, so that it ends and prints its table.
CLOSING_SECONDS = 45
NEEDED = ("numpy", "llvmlite", "ml_dtypes", "pytest", "hypothesis", "cuda.bindings")
TESTS = (
    "tests/conformance",
    "tests/arrays/test_cuda_arrays.py",
    "tests/interop/test_cuda_tensors.py",
    "tests/targets/test_gpu_matrices.py",
    "tests/targets/test_gpu_running.py",
    "tests/windows/test_ewm_devices.py",
    *("-k", "cuda and not fiber"),
)
# The tests mostly compile. Each worker takes a CUDA context of several hundred megabytes.
MOST_WORKERS = 12
GREETING = """
from warpfold.devices.base import DeviceError
from warpfold.devices.registry import open_device

try:
    print(open_device("cuda").description)
except DeviceError as error:
    raise SystemExit(error) from None
"""


def is_installed(name):
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def run(arguments, environment, seconds):
    """What became of a Python command, which is stopped with its workers when time is up."""
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True) as process:
        try:
            return "FAILED" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return f"STOPPED after {seconds:.0f} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main():
    start = time.monotonic()
    if missing := [name for name in NEEDED if not is_installed(name)]:
        sys.exit(
            f"{sys.executable} lacks {', '.join(missing)}. Give make a PYTHON that has them, as "
            'after pip install ".[dev,cuda]".'
        )
    with tempfile.TemporaryDirectory() as cache:
        paths = filter(None, (str(ROOT / "src"), os.environ.get("PYTHONPATH")))
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYTHONUNBUFFERED": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "WARPFOLD_CACHE_DIR": cache,
            "WARPFOLD_REQUIRE_CUDA": "1",
        }
        if run(["-c", GREETING], environment, 60) != "passed":
            sys.exit(1)
        workers = min(os.cpu_count() or 1, MOST_WORKERS)
        parallel = ["-p", "xdist.plugin", "-n", str(workers)] if is_installed("xdist") else []
        # The packages are whichever the machine has, so their warnings are shown and not raised.
        pytest = ["-m", "pytest", "-q", "--tb=short", "-rfEs", "-Wdefault", *parallel, *TESTS]
        tests = run(pytest, environment, TEST_SECONDS)
        outcomes = {"tests": tests}
        benchmarks = {"gpu_throughput": sys.argv[1:]}
        if is_installed("torch"):
            benchmarks |= {"gpu_functions": [], "gpu_keyed": []}
        for name, arguments in benchmarks.items():
            left = TOTAL_SECONDS - (time.monotonic() - start)
            timing = [f"benchmarks/{name}.py", f"--seconds={left - CLOSING_SECONDS}", *arguments]
            outcomes[name] = run(timing, environment, left)
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    print(f"{time.monotonic() - start:.0f} s in all.")
    sys.exit(set(outcomes.values()) != {"passed"})


if __name__ == "__main__":
    main()
