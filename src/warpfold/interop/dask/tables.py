"""The tables of indexed loads.

A table's first axes are indexed, and the others lie along the grid. Where each cell has the whole
of the indexed axes, a load is one more step of a template. Otherwise each chunk of the table loads
the elements that it holds, and their bits are merged.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import dask.array as da

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64, DType, Shape, is_float, signed
from warpfold.graph.nodes import leaf, node
from warpfold.graph.ops import Node, Nodes
from warpfold.interop.dask.regrouping import chunk_bytes
from warpfold.plan.paths import Path
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import constant_trace


def indexed_lengths(gather: Node) -> Shape:
    return gather.args[0].shape[: len(gather.args) - 1]


def path_of_table(gather: Node, path: Path) -> Path:
    """The views that keep a table's other axes in step with a path from the loaded elements."""
    lengths, shape = indexed_lengths(gather), gather.shape
    count = len(lengths)
    steps: list[tuple[ops.View, Node | None]] = [(ops.Broadcast((*lengths, *shape)), None)]
    for view, source in path:
        match view:
            case ops.Slice(taken):
                steps.append((ops.Slice((*map(range, lengths), *taken)), None))
                shape = tuple(map(len, taken))
            case ops.Transpose(order):
                steps.append((ops.Transpose((*range(count), *(count + x for x in order))), None))
                shape = tuple(shape[at] for at in order)
            case ops.Reshape(shape):
                steps.append((ops.Reshape((*lengths, *shape)), source))
            case ops.Broadcast(wider):
                if added := (1,) * (len(wider) - len(shape)):
                    steps.append((ops.Reshape((*lengths, *added, *shape)), None))
                steps.append((ops.Broadcast((*lengths, *wider)), None))
                shape = wider
    return tuple(steps)


def in_one_chunk(table: Any, gather: Node) -> Any:
    """The table, uncut along its indexed axes. None where joining its chunks would not pay."""
    count = len(gather.args) - 1
    if not isinstance(table, da.Array) or math.prod(table.numblocks[:count]) == 1:
        return table
    size = math.prod((*table.shape[:count], *table.chunksize[count:], table.itemsize))
    if size <= chunk_bytes() and math.prod(gather.shape) >= table.size:
        return table.rechunk(dict.fromkeys(range(count), -1))
    return None


def bits_in_cell(load: Node) -> Node:
    """The bits that a gather loads from this cell of its table, or 0 if another cell holds them."""
    traced = functools.partial(Traced, constant_trace())
    table, *indices = load.args
    inside: list[Any] = []
    positions: Nodes = ()
    for axis, index in enumerate(indices):
        at: Any = traced(index).astype(INT64) - traced(leaf("origin", INT64, axis))
        inside.append((at >= 0) & (at < traced(leaf("extent", INT64, axis))))
        positions += (where(inside[-1], at, 0).node,)
    dtype = signed(load.dtype.itemsize) if is_float(load.dtype) else load.dtype
    bits = traced(viewed_as(node(load.op, table, *positions), dtype))
    return where(functools.reduce(operator.and_, inside), bits, False).node


def viewed_as(source: Node, dtype: DType) -> Node:
    return source if source.dtype == dtype else node(ops.Bitcast(dtype), source)
