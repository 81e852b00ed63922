"""Checks every figure of `warpfold stats` on a .safetensors file against float64 NumPy.

Usage: python tools/check_checkpoint.py PATH
"""

import argparse
import json
import math
import subprocess
import sys
import time
import warnings
from typing import Any

import ml_dtypes  # noqa: F401  (Importing it gives NumPy the name "bfloat16".)
import numpy as np
from safetensors import safe_open

# NumPy's own rounding sets this bound: a mean near zero is a sum that cancels.
TOLERANCES = {"min": 0, "max": 0, "mean": 1e-12, "std": 1e-14, "nan_count": 0, "inf_count": 0}


def numpy_figures(array: np.ndarray[Any, Any]) -> dict[str, Any]:
    wide = array.astype(np.float64)
    figures: dict[str, Any] = dict.fromkeys(TOLERANCES)
    figures.update(nan_count=int(np.isnan(wide).sum()), inf_count=int(np.isinf(wide).sum()))
    if figures["nan_count"] < wide.size:
        exact = array if array.dtype.kind in "iu" else wide
        with warnings.catch_warnings(action="ignore"):
            figures.update(min=np.nanmin(exact).item(), max=np.nanmax(exact).item())
            figures.update(mean=np.nanmean(wide).item(), std=np.nanstd(wide).item())
    return figures


def relative_error(reported: Any, expected: Any) -> float:
    if isinstance(reported, str):
        return 0 if repr(float(reported)) == repr(expected) else math.inf
    if reported == expected:
        return 0
    if reported is None or not expected or not math.isfinite(expected):
        return math.inf
    return float(abs(reported - expected) / abs(expected))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a local .safetensors file")
    path = parser.parse_args().path

    start = time.perf_counter()
    command = [sys.executable, "-m", "warpfold.cli", "stats", "--json", "--", path]
    run = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    seconds = time.perf_counter() - start
    if run.returncode:
        return run.returncode
    reports = {array["name"]: array for array in json.loads(run.stdout)["files"][0]["arrays"]}

    worst = dict.fromkeys(TOLERANCES, 0.0)
    faults, checked = [], 0
    file: Any = safe_open(path, framework="numpy")
    for name in file.keys():  # noqa: SIM118
        report = reports[name]
        if report["skipped"]:
            print(f"{name!r} skipped: {report['skipped']}")
            continue
        array = file.get_tensor(name)
        checked += 1
        if (tuple(report["shape"]), report["dtype"]) != (array.shape, array.dtype.name):
            faults.append(f"{name!r}: wrong shape or dtype")
        for figure, expected in numpy_figures(array).items():
            reported = report["stats"][figure]
            error = relative_error(reported, expected)
            worst[figure] = max(worst[figure], error)
            if error > TOLERANCES[figure]:
                faults.append(f"{name!r}: {figure} is {reported}, but NumPy gives {expected}")

    print(f"{checked} arrays checked; warpfold stats took {seconds:.2f} s")
    print("worst relative error:", ", ".join(f"{name} {x:.2g}" for name, x in worst.items()))
    print("\n".join(faults) or "every figure agrees")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
