"""Times what does not depend on the data's size: importing, compiling and calling."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np
from workloads import FOUR, WORKLOADS, Workload

import warpfold as wf

PROCESSES = 5


def in_new_process(code, **environment):
    """The seconds that `code` prints."""
    command = [sys.executable, "-c", f"from time import perf_counter as now\n{code}"]
    folder = os.path.dirname(os.path.abspath(__file__))
    return float(subprocess.check_output(command, cwd=folder, env=os.environ | environment))


def import_ratio():
    code = "start = now(); import {}; print(now() - start)"
    rounds = [[in_new_process(code.format(x)) for x in ("warpfold", "numpy")] for _ in range(15)]
    ours, numpy = map(min, zip(*rounds, strict=True))
    return ours / numpy


def first_calls(number):
    """A new process's first call with an empty cache, and with a full one, less a later call."""
    code = f"""
import numpy as np, warpfold as wf, workloads
workload = workloads.WORKLOADS[{number}]
function = wf.fuse(workload.numpy_function())
arrays = [np.ones(workload.shape, workload.dtype)] * workload.array_count
start = now(); function(*arrays); middle = now(); function(*arrays)
print((middle - start) - (now() - middle))
"""
    rounds = []
    for _ in range(PROCESSES):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([in_new_process(code, WARPFOLD_CACHE_DIR=cache) for _ in range(2)])
    return list(map(statistics.median, zip(*rounds, strict=True)))


def call_ratio(ours, numpy):
    rounds = [[timeit.timeit(call, number=500) for call in (ours, numpy)] for _ in range(40)]
    ours, numpy = map(min, zip(*rounds, strict=True))
    return ours / numpy


def new_shape_seconds(function):
    times = []
    for rows in range(40, 80):
        x = np.ones((rows, 3 * rows), np.float32)
        start = time.perf_counter()
        function(x)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def small_calls():
    """What `fuse` and an `Accumulator` cost where the data cost next to nothing."""
    import pandas as pd
    import torch
    import xarray as xr

    def squares(x):
        return ((x - x.mean()) ** 2).sum()

    def impure(x):
        calls.append(None)
        return squares(x)

    def microseconds(function, x):
        return 1e6 * min(timeit.repeat(lambda: function(x), number=20, repeat=50)) / 20

    calls, x = [], np.random.default_rng(0).random(1000)
    print("| 1,000 elements | Plain (µs) | Fused (µs) |\n|---|---|---|")
    for title, function, argument in [
        ("NumPy", squares, x),
        ("NumPy, impure", impure, x),
        ("PyTorch", squares, torch.from_numpy(x)),
        ("PyTorch, impure", impure, torch.from_numpy(x)),
        ("pandas", squares, pd.Series(x)),
        ("xarray", squares, xr.DataArray(x)),
    ]:
        plain, fused = (microseconds(f, argument) for f in (function, wf.fuse(function)))
        print(f"| {title} | {plain:,.0f} | {fused:,.0f} |")
    update = microseconds(wf.Accumulator(["mean", "var"]).update, x)
    print(f"\nAn update of an Accumulator of mean and var takes {update:.0f} µs.\n")


def main():
    x = np.random.default_rng(0).random(1000, np.float32)
    four = Workload(FOUR, x.shape, None, x.shape).numpy_function()
    fused_four = wf.fuse(four)
    cold, warm = map(max, zip(*map(first_calls, range(len(WORKLOADS))), strict=True))
    rows = [
        ("`import warpfold`, over `import numpy`", import_ratio(), 1.5),
        ("First call, slowest workload (s)", cold, 0.3),
        ("First call from the disk cache, slowest workload (s)", warm, 0.1),
        ("Four statistics of a new shape (ms)", 1e3 * new_shape_seconds(fused_four), 2),
        (
            "`wf.sum` of 1,000 floats, over `np.sum`",
            call_ratio(lambda: wf.sum(x), lambda: np.sum(x)),
            1.1,
        ),
        (
            "Fused mean, var, min, max of 1,000 floats, over NumPy's four calls",
            call_ratio(lambda: fused_four(x), lambda: four(x)),
            1,
        ),
    ]
    print("| Cost | Measured | Target |\n|---|---|---|")
    for title, measured, target in rows:
        print(f"| {title} | {measured:.3g} | {target} |")
    print()
    small_calls()
    sys.exit(
        0 if all(measured <= target for _, measured, target in rows) else "a target was missed"
    )


if __name__ == "__main__":
    main()
