"""warpfold through Dask, xarray and PyTorch, against each library's own way to do the same."""

import argparse
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import dask
import dask.array as da
import numbagg  # noqa: F401  xarray would quietly do without it.
import numpy as np
import torch
import xarray as xr
from ceiling import CORES
from contest import PEER_TOLERANCE, best_times

import warpfold as wf
import warpfold.xarray

STATISTICS = ["mean", "std", "min", "max"]
DIMS, SHAPE, CHUNK_STEPS = ("time", "lat", "lon"), (4096, 180, 360), 128
# Each thread holds the chunk that it folds. The second covers one being loaded, and the states.
CHUNKS_PER_THREAD = 2
# A few float32 roundings.
TOLERANCE = 1e-6


class Contest(NamedTuple):
    title: str
    #: Each call gives a sequence of arrays.
    ours: Callable
    theirs: Callable
    #: What they should be, worked out in float64.
    exact: list
    target: float
    #: The bytes of one chunk, where memory must be bounded by the chunks in flight.
    chunk_bytes: int | None = None


def on_disk(folder, steps):
    """Temperatures, with a file for each chunk. A task reads a whole file into memory."""
    random, chunks = da.random.default_rng(0), (CHUNK_STEPS, -1, -1)
    noise = random.standard_normal((steps, *SHAPE[1:]), chunks=chunks).astype(np.float32)
    da.to_npy_stack(folder, 280 + 10 * noise)
    return da.from_npy_stack(folder, mmap_mode=None)


def own_four(array, over):
    return dask.compute(*(getattr(array, name)(over) for name in STATISTICS))


def through_dask(x, axis):
    return Contest(
        f"Dask: mean, std, min, max over {'all axes' if axis is None else DIMS[axis]}",
        lambda: dask.compute(*wf.reduce(x, STATISTICS, axis)),
        lambda: own_four(x, axis),
        own_four(x.astype(np.float64), axis),
        3,
        x.blocks[0].nbytes,
    )


def through_xarray(x, axis):
    labelled, dim = xr.DataArray(x, dims=DIMS), ... if axis is None else DIMS[axis]
    is_lazy = isinstance(x, da.Array)
    return Contest(
        f"xarray {'on Dask' if is_lazy else 'in memory'}: the same over "
        f"{'all axes' if axis is None else dim}",
        lambda: list(labelled.warpfold.reduce(STATISTICS, dim=dim).compute().values()),
        lambda: own_four(labelled, dim),
        own_four(x.astype(np.float64), axis),
        3,
        x.blocks[0].nbytes if is_lazy else None,
    )


def weighted_squared_error(a, b, w):
    return ((a - b) ** 2 * w).sum()


def gradient_contest(rows):
    generator = torch.Generator().manual_seed(0)
    a, b, w = (torch.rand(rows, 4096, generator=generator) for _ in range(3))

    def training_step(loss_of, a, b, w):
        a, b = (x.detach().requires_grad_() for x in (a, b))
        loss = loss_of(a, b, w)
        loss.backward()
        return loss.detach(), a.grad, b.grad

    fused = wf.fuse(weighted_squared_error)
    return Contest(
        "PyTorch: weighted squared error, forward and backward",
        lambda: training_step(fused, a, b, w),
        lambda: training_step(weighted_squared_error, a, b, w),
        training_step(weighted_squared_error, a.double(), b.double(), w.double()),
        2,
    )


def agree(results, exact, tolerance):
    pairs = zip(map(np.asarray, results), map(np.asarray, exact), strict=True)
    return all(x.shape == y.shape and np.allclose(x, y, tolerance, 0) for x, y in pairs)


def peak_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def run(contest):
    """Prints a row of the table, and returns whether its targets hold."""
    if not agree(contest.ours(), contest.exact, TOLERANCE):
        sys.exit(f"{contest.title}: a result is more than {TOLERANCE} off")
    mark = "" if agree(contest.theirs(), contest.exact, PEER_TOLERANCE) else "*"
    own, other = best_times([contest.ours, contest.theirs])
    cells = [f"{own * 1e3:.0f}", f"{other * 1e3:.0f}{mark}", f"{other / own:.2f}", contest.target]
    holds = other / own >= contest.target
    if contest.chunk_bytes:
        peaks = [peak_memory(x) / contest.chunk_bytes for x in (contest.ours, contest.theirs)]
        cells += [f"{peak:.1f}" for peak in peaks]
        holds &= peaks[0] <= CHUNKS_PER_THREAD * CORES + 1
    else:
        cells += ["-", "-"]
    print(f"| {contest.title} | {' | '.join(map(str, cells))} |", flush=True)
    return holds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each first axis")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as folder, dask.config.set(num_workers=CORES):
        x = on_disk(folder, int(SHAPE[0] * scale))
        print(
            f"Milliseconds on {CORES} cores. * marks a result over {PEER_TOLERANCE:.0%} off. "
            f"The array on disk has {x.nbytes / 2**20:,.0f} MiB in {x.npartitions} chunks, and "
            f"peak memory is in chunks (target: at most {CHUNKS_PER_THREAD * CORES + 1}).\n"
        )
        columns = ["warpfold", "Its own", "Speed-up", "Target", "Peak memory", "Its own"]
        print(f"| Workload | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
        held = [run(way(x, axis)) for axis in (None, 0) for way in (through_dask, through_xarray)]
        # xarray calls numbagg only for NumPy arrays.
        held.append(run(through_xarray(x[: len(x) // 4].compute(), 0)))
    held.append(run(gradient_contest(int(8192 * scale))))
    sys.exit(0 if all(held) else "a target was missed")


if __name__ == "__main__":
    main()
