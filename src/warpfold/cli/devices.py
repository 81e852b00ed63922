"""`warpfold devices`.

Each driver is opened in a process of its own, which is this module run as a script. A broken one
may print, crash or hang, and the list must come out all the same.
"""

import os
import sys

from warpfold.cli.streams import writing_output
from warpfold.cli.text import printable
from warpfold.runtime.options import DEVICES, core_count

# A driver's first start may have to wake the GPU and build its caches.
_PATIENCE_SECONDS = 60
_USABLE, _UNUSABLE = "usable", "unusable"


def _examine(name: str) -> tuple[str, str]:
    """Whether a device is usable, with its description or a remedy."""
    from warpfold.devices.base import DeviceError
    from warpfold.devices.registry import open_device
    from warpfold.targets.host import host

    if name == "cpu":
        cores = core_count()
        return _USABLE, f"{host().name}, {cores} core{'s' * (cores > 1)}"
    try:
        return _USABLE, open_device(name).description
    except DeviceError as error:
        return _UNUSABLE, error.description
    except Exception as error:
        return _UNUSABLE, f"its driver failed ({type(error).__name__}: {error}). Reinstall it."


def _examine_apart(name: str) -> tuple[str, str]:
    import json
    import subprocess

    try:
        done = subprocess.run(
            # The child imports from where we do, and not from the current folder.
            [sys.executable, "-P", "-m", __name__, name],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_PATIENCE_SECONDS,
        )
        verdict, detail = json.loads(done.stdout)
    except subprocess.TimeoutExpired:
        return _UNUSABLE, f"its driver gave no answer in {_PATIENCE_SECONDS} s. Reinstall it."
    except ValueError:
        return _UNUSABLE, f"its driver crashed, with status {done.returncode}. Reinstall it."
    return verdict, detail


def devices() -> None:
    """List the devices that work here, and what the others need."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(DEVICES)) as pool, writing_output():
        for name, (verdict, detail) in zip(DEVICES, pool.map(_examine_apart, DEVICES), strict=True):
            print(f"{name:8}{verdict:10}{printable(' '.join(detail.split()))}", flush=True)


def _answer(name: str) -> None:
    import json

    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # Drivers print from C, past sys.stdout.
        json.dump(_examine(name), answer)
    os._exit(0)  # Some crash or hang as they shut down.


if __name__ == "__main__":
    _answer(sys.argv[1])
