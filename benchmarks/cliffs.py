"""Sweeps shapes, views, dtypes and sizes for points that lose to NumPy, or scale badly."""

import argparse
import itertools
import sys
import time
from functools import partial

import ml_dtypes
import numpy as np
from contest import best_times

import warpfold as wf

STATISTICS = ("sum", "max", "argmax", "var", "any", "cumsum")
DTYPES = (
    "bool",
    "u1",
    "i1",
    "i2",
    "u2",
    "i4",
    "u4",
    "i8",
    "u8",
    "f2",
    "bfloat16",
    "f4",
    "f8",
    ">f4",
)
TOTAL = 1 << 24
# Under this, a call's fixed cost decides.
SMALLEST_BYTES = 1 << 20
# From here on, past the last-level cache, ten times the data may cost this many times the time.
UNCACHED_BYTES, MOST_GROWTH = 1 << 28, 12


def data(size, dtype="f4"):
    """Bools are all false, so that `any` must read every one."""
    values = np.random.default_rng(0).integers(0, 1 if dtype == "bool" else 100, size, np.uint8)
    return values.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def aspect_ratios():
    x = data(TOTAL)
    lengths = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 33, 64, 100, 257, *(4**n for n in range(5, 13))]
    for length, axis in itertools.product(lengths, (0, 1)):
        yield x[: TOTAL // length * length].reshape(-1, length), axis


def inner_axes():
    x = data(TOTAL)
    for inner in range(1, 34):
        yield x[: TOTAL // (500 * inner) * 500 * inner].reshape(-1, 500, inner), 1


def views():
    x = data(TOTAL).reshape(4096, 4096)
    cube = x.reshape(256, 256, 256)
    planes = (x.T, x[::2], x[:, ::2], x[:, ::3], x[:, ::17], x[::-1], x[:, ::-1], x[1:, 1:-2])
    yield from itertools.product(planes, (None, 0, 1))
    yield from itertools.product((cube.transpose(2, 0, 1), cube[:, ::2, :100]), (None, 0, 1, 2))


def dtypes():
    for dtype in DTYPES:
        x = data(TOTAL, dtype).reshape(4096, 4096)
        yield from ((x, axis) for axis in (None, 0, 1))


def sizes():
    for power, dtype in itertools.product(range(12, 25, 2), ("f4", "f8", "u1")):
        x = data(1 << power, dtype).reshape(-1, 1 << power // 2)
        yield from ((x, axis) for axis in (None, 0, 1))


SWEEPS = {sweep.__name__: sweep for sweep in (aspect_ratios, inner_axes, views, dtypes, sizes)}


def seconds(call):
    call()
    best, deadline = float("inf"), time.perf_counter() + 0.01
    while (start := time.perf_counter()) < deadline:
        call()
        best = min(best, time.perf_counter() - start)
    return best


def speed_up(name, x, axis):
    """A point that looks slow is timed again for longer, since it may have met a noisy spell."""
    calls = [partial(getattr(library, name), x, axis) for library in (wf, np)]
    own, numpy = map(seconds, calls)
    if own > numpy:
        own, numpy = best_times(calls)
    return numpy / own


def run_sweep(title, statistics):
    """Prints the slow points and a summary. Returns how many of those count as a miss."""
    ratios, misses = [], 0
    for (x, axis), name in itertools.product(SWEEPS[title](), statistics):
        # NumPy stops at the first true bool, and reads any other dtype to the end.
        if name == "any" and x.dtype != bool:
            x = np.zeros_like(x, bool) if x.flags.c_contiguous else x
        ratio = speed_up(name, x, axis)
        if x.nbytes >= SMALLEST_BYTES:
            ratios.append(ratio)
            if ratio < 1:
                misses += 1
                print(
                    f"  {name} of {x.dtype}{x.shape}, strides {x.strides}, axis {axis}: {ratio:.2f}"
                )
    print(
        f"{title}: {len(ratios)} points, from {min(ratios):.2f} times NumPy's speed, median "
        f"{np.median(ratios):.1f}; {misses} slower",
        flush=True,
    )
    return misses


def run_growth(statistics):
    x, worst = data(10 * UNCACHED_BYTES // 4).reshape(-1, 4096), 0
    for name, axis in itertools.product(statistics, (None, 0, 1)):
        if name != "any":  # It stops early.
            calls = [partial(getattr(wf, name), y, axis) for y in (x[: len(x) // 10], x)]
            # Back to back: a virtual machine may take back the pages of a result freed a moment
            # ago, and fetching them again costs several times the work.
            small, large = (min(seconds(call) for _ in range(3)) for call in calls)
            worst = max(worst, large / small)
    print(
        f"growth: ten times the data takes at most {worst:.1f} times as long (target {MOST_GROWTH})"
    )
    return worst > MOST_GROWTH


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="*", help=f"of {', '.join(SWEEPS)} and growth")
    parser.add_argument("--statistics", nargs="*", choices=STATISTICS, default=STATISTICS)
    arguments = parser.parse_args()
    with np.errstate(all="ignore"):
        misses = [
            run_growth(arguments.statistics)
            if title == "growth"
            else run_sweep(title, arguments.statistics)
            for title in arguments.sweeps or (*SWEEPS, "growth")
        ]
    sys.exit("a target was missed" if any(misses) else 0)


if __name__ == "__main__":
    main()
