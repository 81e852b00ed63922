"""Times groups, order statistics and windows on an NVIDIA GPU, beside PyTorch."""

import argparse
import functools
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import gpu_timing
import torch

import warpfold as wf


class Function(NamedTuple):
    title: str
    ours: Callable
    theirs: Callable
    #: -1 stands for the length that gives the array its size.
    shape: tuple[int, ...] = (-1,)
    #: If there are any, a label for each row is the second argument.
    groups: int = 0


def _totals(x, by, groups):
    return x.new_zeros(groups, *x.shape[1:]).index_add_(0, by, x)


def _sum_by(groups, shape=(-1,)):
    ours = functools.partial(wf.reduce, statistics="sum", axis=0, groups=groups)
    theirs = functools.partial(_totals, groups=groups)
    return Function(
        f"sum of {groups:,} groups", lambda x, by: ours(x, by=by), theirs, shape, groups
    )


def _variance_by(groups):
    def theirs(x, by):
        counts = torch.bincount(by, minlength=groups)
        return _totals((x - (_totals(x, by, groups) / counts)[by]) ** 2, by, groups) / counts

    def ours(x, by):
        return wf.reduce(x, "var", by=by, groups=groups)

    return Function(f"var of {groups:,} groups", ours, theirs, groups=groups)


def _median(shape, axis):
    """PyTorch's is the lower of the middle two."""
    return Function(
        f"median, axis {axis}",
        lambda x: wf.quantile(x, 0.5, axis, method="lower"),
        lambda x: x.median(axis).values if x.ndim > 1 else x.median(),
        shape,
    )


def _top(k, shape):
    return Function(f"top {k}", lambda x: wf.top_k(x, k)[0], lambda x: x.topk(k).values, shape)


def _rolling_mean(window, shape):
    return Function(
        f"mean, window {window}",
        lambda x: wf.rolling(x, "mean", window, 0)[window - 1 :],
        lambda x: x.unfold(0, window, 1).mean(-1),
        shape,
    )


FUNCTIONS = [
    *map(_sum_by, (100, 100_000)),
    _variance_by(1000),
    _sum_by(12, (-1, 65536)),
    _sum_by(10_000, (-1, 64)),
    Function(
        "histogram of 256 bins",
        lambda x: wf.histogram(x, 256, (0.0, 1.0))[0],
        lambda x: x.histc(256, 0, 1),
    ),
    *(_median(*x) for x in [((-1,), 0), ((-1, 1001), 1), ((25, -1), 0)]),
    _top(5, (-1, 32768)),
    _top(50, (-1, 131072)),
    _rolling_mean(20, (-1,)),
    _rolling_mean(20, (-1, 2048)),
]


def measure(function, size, rounds):
    rest = size // 4 // -math.prod(function.shape)
    shape = [rest if n == -1 else n for n in function.shape]
    x, labels = torch.rand(shape, device="cuda"), []
    if function.groups:
        labels.append(torch.randint(function.groups, shape[:1], dtype=torch.int32, device="cuda"))
    title = f"{function.title}; {'x'.join(map(str, shape))}"
    found, exact = function.ours(x, *labels), function.theirs(x.double(), *labels)
    if not torch.allclose(found.double(), exact, torch.finfo(x.dtype).eps, 0):
        sys.exit(f"{title} is wrong")
    calls = (functools.partial(call, x, *labels) for call in (function.ours, function.theirs))
    times = [gpu_timing.seconds(call, rounds) for call in calls]
    return title, gpu_timing.read_seconds([x, *labels], rounds), *times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gibibytes", type=float, default=0.25, help="the input of each function")
    parser.add_argument("--rounds", type=int, default=gpu_timing.ROUNDS)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    options = parser.parse_args()
    deadline, ratios = time.monotonic() + options.seconds, []
    print(f"\n| Milliseconds | Read | warpfold | PyTorch | Speed-up |\n|{'---|' * 5}")
    for function in FUNCTIONS:
        if time.monotonic() > deadline:
            sys.exit("there was no time for the rest")
        title, *times = measure(function, int(options.gibibytes * 2**30), options.rounds)
        ratios.append(times[2] / times[1])
        print(f"| {title} | {' | '.join(f'{x * 1e3:.3f}' for x in times)} | {ratios[-1]:.2f} |")
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
