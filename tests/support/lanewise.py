"""Runs a piece of IR on arrays, lane by lane, with no tracer or planner in between."""

import math

import numpy as np

from warpfold.ir import build, types
from warpfold.ir.dialects import func, vector
from warpfold.runtime.loader import load
from warpfold.targets import cpu
from warpfold.targets.host import host

ELEMENTS = {
    "float16": types.f16,
    "bfloat16": types.bf16,
    "float32": types.f32,
    "float64": types.f64,
    "int32": types.i32,
    "int64": types.i64,
}


def lanewise_kernel(body, dtypes, shape):
    """A kernel that stores body(*inputs), where each input is a 1-D or 2-D vector of `shape`."""
    memrefs = [types.MemRefType((None,), ELEMENTS[np.dtype(dtype).name]) for dtype in dtypes]
    kernel = func.FuncOp("lanewise", [types.index, *memrefs])
    item, *sources, destination = kernel.body.arguments
    lanes = shape[-1]
    with build.at_end_of(kernel.body):
        starts = [item * math.prod(shape) + at for at in range(0, math.prod(shape), lanes)]
        inputs = []
        for source in sources:
            rows = [build.emit(vector.LoadOp((lanes,), source, at)).result for at in starts]
            inputs.append(build.stack(rows) if len(shape) == 2 else rows[0])
        result = body(*inputs)
        rows = build.unstack(result) if len(shape) == 2 else [result]
        for row, at in zip(rows, starts, strict=True):
            build.emit(vector.StoreOp(row, destination, at))
        build.emit(func.ReturnOp())
    return kernel


def compile_lanewise(body, dtypes, shape=(8,), processor=None):
    """`body` as a function of 1-D arrays. `dtypes` are those of the inputs, then the result."""
    code = cpu.to_object(lanewise_kernel(body, dtypes, shape), processor or host())
    run = load(code, "lanewise", len(dtypes))

    def call(*arrays):
        size = len(arrays[0])
        items = -(-size // math.prod(shape))
        padded = [
            np.resize(np.asarray(array, dtype), items * math.prod(shape))
            for array, dtype in zip(arrays, dtypes[:-1], strict=True)
        ]
        result = np.empty(items * math.prod(shape), dtypes[-1])
        parameters = np.array([items, items, 1, items, *[0] * len(dtypes)], np.int64)
        run(None, parameters.tobytes(), *padded, result)
        return result[:size]

    return call
