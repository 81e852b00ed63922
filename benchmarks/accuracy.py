"""Each library's worst error in ulp, down columns and along rows of easy and hard data."""

import itertools
import sys

import jax
import numpy as np
import torch
from throughput import ulp_error

import warpfold as wf

LENGTH, LINES = 1 << 18, 32
#: The bounds of docs/accuracy.md, for narrow floats and for float64.
BOUNDS = {"sum": (1, 2), "mean": (1, 2), "cumsum": (1, 2), "var": (1, 8), "std": (1, 8)}


def samples(dtype):
    """Uniform, spread over many magnitudes, and close around a large offset."""
    random, shape = np.random.default_rng(0), (LENGTH, LINES)
    scale = 2.0**-6 if dtype == "float16" else 1  # Its sums must stay below 65,504.
    offset = np.finfo(dtype).eps ** -0.5
    for x in (random.random(shape), random.lognormal(0, 2, shape)):
        yield (scale * x).astype(dtype)
    yield (scale * (1 + random.normal(size=shape) / offset)).astype(dtype)


def exact(name, rows):
    """In extended precision, whose sums NumPy takes pairwise along a contiguous axis."""
    wide = rows.astype(np.longdouble, order="C")
    if name == "cumsum":
        blocks = wide.reshape(LINES, 512, -1).cumsum(2)
        blocks[:, 1:] += blocks[:, :-1, -1:].cumsum(1)
        return blocks.reshape(LINES, -1)
    return getattr(np, name)(wide, axis=1)


def on_torch(name, x, axis):
    keywords = {"correction": 0} if name in ("var", "std") else {}
    return getattr(torch, name)(torch.from_numpy(x), axis, **keywords).numpy()


LIBRARIES = {
    "warpfold": lambda name, x, axis: getattr(wf, name)(x, axis),
    "NumPy": lambda name, x, axis: getattr(np, name)(x, axis),
    "PyTorch": on_torch,
    "JAX": lambda name, x, axis: np.asarray(getattr(jax.numpy, name)(x, axis)),
}


def worst_errors(name, dtype):
    worst = dict.fromkeys(LIBRARIES, 0)
    for columns in samples(dtype):
        rows = np.ascontiguousarray(columns.T)
        wanted = exact(name, rows)
        for library, call in LIBRARIES.items():
            for result in (call(name, rows, 1), call(name, columns, 0).T):
                worst[library] = np.maximum(worst[library], ulp_error(result, wanted))
    return worst


def main():
    if np.finfo(np.longdouble).nmant <= np.finfo(np.float64).nmant:
        sys.exit("the reference needs a long double that is wider than float64")
    jax.config.update("jax_enable_x64", True)
    print(f"Worst error in ulp, over {LINES} lines of {LENGTH:,} elements.\n")
    print(f"| Statistic | Bound | {' | '.join(LIBRARIES)} |\n|{'---|' * (2 + len(LIBRARIES))}")
    holds = True
    for dtype, name in itertools.product(("float16", "float32", "float64"), BOUNDS):
        bound, worst = BOUNDS[name][dtype == "float64"], worst_errors(name, dtype)
        cells = (f"{error:,.{2 if error < 10 else 0}f}" for error in worst.values())
        print(f"| {dtype} {name} | {bound} | {' | '.join(cells)} |", flush=True)
        holds &= worst["warpfold"] <= bound
    sys.exit(0 if holds else "a bound was exceeded")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
