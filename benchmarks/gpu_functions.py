"""Times functions with large results on an NVIDIA GPU, and small calls, beside PyTorch."""

import argparse
import functools
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import gpu_timing
import numpy as np
import torch

import warpfold as wf

COLUMNS = ("Copy", "warpfold", "PyTorch", "torch.compile")
as_numpy = wf.fuse(as_numpy=True)


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


class Function(NamedTuple):
    title: str
    ours: Callable
    theirs: Callable
    #: -1 stands for the length that gives the array its size.
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.float32


def _softmax(shape, dtype=torch.float32):
    return Function("softmax", softmax, lambda x: x.softmax(1), shape, dtype)


def _cumsum(shape, axis):
    def cumsum(x):
        return x.cumsum(axis)

    return Function(f"cumsum, axis {axis}", cumsum, cumsum, shape)


FUNCTIONS = [
    *map(_softmax, [(-1, 128), (-1, 4191), (-1, 131072), (8, -1)]),
    _softmax((-1, 4096), torch.bfloat16),
    Function(
        "layer norm",
        layer_norm,
        lambda x: torch.nn.functional.layer_norm(x, x.shape[1:]),
        (-1, 4096),
    ),
    Function(
        "z-score, axis 0",
        lambda x: (x - x.mean(0)) / x.std(0),
        lambda x: (x - x.mean(0)) / x.std(0, correction=0),
        (-1, 4096),
    ),
    Function("x * tanh(x)", lambda x: x * np.tanh(x), lambda x: x * x.tanh(), (-1, 4191)),
    _cumsum((-1,), 0),
    _cumsum((-1, 4096), 1),
    _cumsum((-1, 4096), 0),
]


def is_right(function, x, result):
    """Against PyTorch in float64. A bfloat16 function rounds at each of its steps."""
    tolerance = 8 * torch.finfo(x.dtype).eps
    return torch.allclose(result.double(), function.theirs(x.double()), tolerance, tolerance / 8)


def measure(function, size, rounds):
    rest = size // function.dtype.itemsize // -math.prod(function.shape)
    shape = [rest if n == -1 else n for n in function.shape]
    x, ours = torch.rand(shape, dtype=function.dtype, device="cuda"), as_numpy(function.ours)
    if not is_right(function, x, ours(x)):
        sys.exit(f"{function.title} of {shape} is wrong")
    torch.compiler.reset()
    calls = torch.clone, ours, function.theirs, torch.compile(function.theirs, dynamic=False)
    dtype = "" if x.dtype is torch.float32 else f" of {str(x.dtype).removeprefix('torch.')}"
    title = f"{function.title}{dtype}; {'x'.join(map(str, shape))}"
    return title, [gpu_timing.seconds(functools.partial(call, x), rounds) for call in calls]


def report_small_calls():
    x = torch.rand(64, 256, device="cuda")
    leaf = x.clone().requires_grad_()
    moments, fused = as_numpy(lambda x: (x.mean(1), x.var(1))), as_numpy(softmax)
    print("\n| Microseconds for a call on 64x256 | warpfold | PyTorch |\n|---|---|---|")
    for title, *calls in [
        ("sum", lambda: wf.sum(x, 1), lambda: x.sum(1)),
        ("mean, var", lambda: moments(x), lambda: (x.mean(1), x.var(1))),
        (
            "softmax and its gradient",
            lambda: fused(leaf).backward(x),
            lambda: leaf.softmax(1).backward(x),
        ),
    ]:
        times = (gpu_timing.host_seconds(call, 1000) for call in calls)
        print(f"| {title} | {' | '.join(f'{seconds * 1e6:.0f}' for seconds in times)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gibibytes", type=float, default=1, help="the input of each function")
    parser.add_argument("--rounds", type=int, default=gpu_timing.ROUNDS)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    options = parser.parse_args()
    deadline, rows = time.monotonic() + options.seconds, []
    report_small_calls()
    print(f"\n| Milliseconds | {' | '.join(COLUMNS)} | Of ceiling |\n|{'---|' * 6}")
    for function in FUNCTIONS:
        if time.monotonic() > deadline:
            sys.exit("there was no time for the rest")
        title, times = measure(function, int(options.gibibytes * 2**30), options.rounds)
        rows.append(times)
        cells = " | ".join(f"{x * 1e3:.3f}" for x in times)
        print(f"| {title} | {cells} | {times[0] / times[1]:.0%} |")
    print("\nGeometric means of their time over warpfold's:")
    for at in (0, 2, 3):
        print(f"{COLUMNS[at]}: {statistics.geometric_mean(x[at] / x[1] for x in rows):.2f}")


if __name__ == "__main__":
    main()
