"""Holds ordinary functions to the promise that `fuse` is never slower: at every size, and in the
shapes of code that defeat a fusing compiler."""

import argparse
import sys
import time
from functools import partial

import numpy as np
from contest import best_times

import warpfold as wf

LONGEST_FIRST_CALL = 3
random = np.random.default_rng(0)


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def clipped(x, limit=2.5):
    return np.clip((x - x.mean()) / x.std(), -limit, limit)


SMALL = {
    "mean, std": lambda x: (x.mean(), x.std()),
    "root mean square": lambda x: np.sqrt((x * x).mean()),
    "a x + b": lambda x: 2 * x + 1,
    "min-max scaling": lambda x: (x - x.min()) / (x.max() - x.min()),
    "softmax": softmax,
    "clipped z-score": lambda x: clipped(x, limit=2.0),
    "count over a limit": lambda x: (x > 0.5).sum(),
    "total variation": lambda x: np.abs(x[1:] - x[:-1]).sum(),
    "cumulative share": lambda x: np.cumsum(x) / x.sum(),
    "nearest": lambda x: np.abs(x - 0.3).argmin(),
}


def descend(w, g):
    w -= 0.01 * g


def adam(w, g, m, v):
    m[:] = 0.9 * m + 0.1 * g
    v[:] = 0.99 * v + 0.01 * g * g
    w -= 0.01 * m / (np.sqrt(v) + 1e-8)


def standardise(x):
    x -= x.mean()
    x /= x.std()


def relax(u):
    u[1:-1] = (u[2:] + u[:-2]) / 2


def diffusion(u, steps):
    for _ in range(steps):
        around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        u = u + 0.1 * (around - 4 * u)
    return u


def shrinking(u, steps):
    for _ in range(steps):
        u = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    return u


def jacobi(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    return u


def smoothing(x, steps):
    for _ in range(steps):
        x = np.pad(x, 1, "edge")
        x = 0.25 * x[:-2] + 0.5 * x[1:-1] + 0.25 * x[2:]
    return x


def balancing(x, steps):
    for step in range(steps):
        x = x / x.sum(step % 2, keepdims=True)
    return x


def power_iteration(a, v):
    for _ in range(20):
        v = a @ v
        v = v / np.linalg.norm(v)
    return v


def uniform(*shape, dtype="f8"):
    return random.random(shape).astype(dtype)


def complex64(*shape):
    return uniform(*shape, 2, dtype="f4").view("c8")[..., 0]


def early_hit():
    flags = np.zeros(50_000_000, bool)
    flags[1000] = True
    return [flags]


def _square():
    return [uniform(1600, 1600)]


def _many(count, *shape):
    return lambda: [[uniform(*shape) for _ in range(count)]]


def _complex():
    return [complex64(2000, 2000)]


#: Each function, and what makes its arguments.
LARGE = {
    "diffusion by np.roll, 20 steps": (partial(diffusion, steps=20), _square),
    "diffusion by np.roll, 40 steps": (partial(diffusion, steps=40), _square),
    "a stencil of slices, 40 steps": (partial(shrinking, steps=40), _square),
    "Jacobi's method in place, 30 steps": (partial(jacobi, steps=30), _square),
    "padded smoothing, 30 steps": (partial(smoothing, steps=30), lambda: [uniform(3_000_000)]),
    "rows and columns balanced, 100 steps": (partial(balancing, steps=100), _square),
    "power iteration": (power_iteration, lambda: [uniform(2500, 2500), uniform(2500)]),
    "std of 100 arrays": (lambda xs: [x.std() for x in xs], _many(100, 100_000)),
    "mean of 20 rows of 10,000": (
        lambda a, i: a[i].mean(0),
        lambda: [uniform(10_000, 1000), random.integers(0, 10_000, 20)],
    ),
    "einsum of four": (
        lambda *xs: np.einsum("i,ij,jk,k->", *xs, optimize=True),
        lambda: [uniform(1000), uniform(1000, 1000), uniform(1000, 1000), uniform(1000)],
    ),
    "matrix product, then a sum": (
        lambda a: np.einsum("ij,jk->ik", a, a, optimize=True).sum(1),
        _square,
    ),
    "argmax of bools, early hit": (lambda x: x.argmax(), early_hit),
    "complex z * z": (lambda z: z * z, _complex),
    "complex z.T * 2": (lambda z: z.T * 2, _complex),
    "complex vdot": (lambda z: np.vdot(z, z), _complex),
    "complex z @ v": (lambda z: z @ z[0], _complex),
    "complex abs, mean": (lambda z: np.abs(z).mean(), _complex),
    "np.pad": (lambda x: np.pad(x, 3), _square),
    "np.pad, reflected": (lambda x: np.pad(x, 3, "reflect"), _square),
    "stack of 50, mean": (lambda xs: np.stack(xs).mean(0), _many(50, 200_000)),
    "stack of 50, last axis, std": (lambda xs: np.stack(xs, -1).std(-1), _many(50, 200_000)),
    "concatenate of 200, sum": (lambda xs: np.concatenate(xs).sum(), _many(200, 50_000)),
    "a costly operand, broadcast 16 times": (
        lambda a, b: np.sin(a) ** 1.5 * b,
        lambda: [uniform(500_000), uniform(16, 500_000)],
    ),
    "a costly operand, broadcast 4 times": (
        lambda a, b: np.tan(a) ** 1.5 * b,
        lambda: [uniform(2_000_000), uniform(4, 2_000_000)],
    ),
}


def speed_up(plain, fused, arguments):
    theirs, ours = best_times([partial(function, *arguments) for function in (plain, fused)])
    return theirs / ours


def updates(words):
    return sizes(words, {x.__name__: x for x in (descend, adam, standardise, relax)})


def sizes(words, functions=SMALL):
    lengths = [10**power for power in range(2, 7)]
    print(f"| Speed-up | {' | '.join(f'{n:,}' for n in lengths)} |\n|{'---|' * 6}")
    for title, function in functions.items():
        for dtype in ("float32", "float64") if words in title else ():
            fused, count = wf.fuse(function), function.__code__.co_argcount
            ratios = [speed_up(function, fused, [*uniform(count, n, dtype=dtype)]) for n in lengths]
            print(f"| {title}, {dtype} | {' | '.join(f'{x:.2f}' for x in ratios)} |", flush=True)
            yield min(ratios) >= 1


def shapes(words):
    print("| Function | Speed-up | First call (s) |\n|---|---|---|")
    for title, (function, make) in LARGE.items():
        if words in title:
            fused, arguments, start = wf.fuse(function), make(), time.perf_counter()
            fused(*arguments)
            first, ratio = time.perf_counter() - start, speed_up(function, fused, arguments)
            print(f"| {title} | {ratio:.2f} | {first:.1f} |", flush=True)
            yield ratio >= 1 and first <= LONGEST_FIRST_CALL


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["sizes", "updates", "shapes"])
    parser.add_argument("words", nargs="?", default="", help="only the rows that have these")
    options = parser.parse_args()
    tables = [x for x in (sizes, updates, shapes) if options.table in (None, x.__name__)]
    are_met = [is_met for table in tables for is_met in table(options.words)]
    sys.exit(0 if all(are_met) else f"{are_met.count(False)} rows missed a target")


if __name__ == "__main__":
    main()
