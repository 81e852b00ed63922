"""Runs `@gpu.kernel`s as written and lowered, and makes kernels from text."""

import runpy

import numpy as np

from warpfold import gpu, ir
from warpfold.sim.run import launch

WIDTHS = (4, 8, 16, 32, 64)


def run_both_ways(kernel, *args, grid=1, block, warp_size=32, **constants):
    """Launch a kernel, and check that its lowered text leaves the same bits in the arrays."""
    copies = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
    text = kernel.source(*args, block=block, warp_size=warp_size, target="lowered", **constants)
    kernel(*args, grid=grid, block=block, warp_size=warp_size, **constants)
    module = ir.parse(text)
    (function,) = (x for x in module.walk() if isinstance(x, ir.gpu.FuncOp))
    grid, block = ((*np.atleast_1d(size).tolist(), 1, 1)[:3] for size in (grid, block))
    launch(module, function, grid, block, copies, warp_size=warp_size)
    for direct, lowered in zip(args, copies, strict=True):
        np.testing.assert_array_equal(lowered, direct, strict=True)


@gpu.kernel
def _each(out, x, *, function):
    i = gpu.thread_id() + gpu.block_dim() * (gpu.thread_id(1) + gpu.block_dim(1) * gpu.thread_id(2))
    result = function(x[i])
    for at, field in enumerate(result if isinstance(result, tuple) else (result,)):
        out[at, i] = field


def in_each_thread(function, x, *, fields=None, dtype=None, block=None, warp_size=32):
    """`function(x[i])` in thread i of one workgroup: a row for each field, if there are several."""
    out = np.zeros((fields or 1, len(x)), dtype or x.dtype)
    run_both_ways(_each, out, x, block=block or len(x), warp_size=warp_size, function=function)
    return out if fields else out[0]


def from_text(folder, text, name="module"):
    """The names that this source defines. A kernel's source has to be in a file."""
    path = folder / f"{name}.py"
    header = "import math; import numpy as np; from warpfold import gpu, vector\n"
    path.write_text(header + text, encoding="utf-8")
    return runpy.run_path(str(path))
