"""The gradient of indexed loads: a sum by index."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.ops import Node
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.grouping import Grouping
from warpfold.tracing.primitives import broadcast_to, coordinates
from warpfold.tracing.traced import Traced

# If each line gave only so many elements, testing every row against each is quicker than a table.
_FEW_LOADS = 4


def gather_gradient(gather: Node, gradient: Traced) -> Any:
    """The gradient of a gather's table, from that of the loaded elements."""
    trace, (table, *indices) = gradient.trace, gather.args
    lengths, rest = table.shape[: len(indices)], table.shape[len(indices) :]
    rows, rank = math.prod(lengths), len(gather.shape)
    rest = (1,) * (rank - len(rest)) + rest
    dtype = INT32 if rows <= np.iinfo(INT32).max else INT64
    flat: Any = Traced(trace, indices[0]).astype(dtype)
    for index, length in zip(indices[1:], lengths[1:], strict=True):
        flat = flat * length + Traced(trace, index).astype(dtype)
    flat = flat.reshape((1,) * (rank - flat.ndim) + flat.shape)
    axes = tuple(at for at in range(rank) if rest[at] != gather.shape[at])
    if math.prod(gather.shape[at] for at in axes) <= _FEW_LOADS:
        row = coordinates(trace, rows).reshape(rows, *[1] * rank).astype(dtype)
        own: Any = np.where(row == flat, gradient, 0)
        return (own.sum(tuple(at + 1 for at in axes)) if axes else own).reshape(table.shape)
    by_index = Grouping(
        [broadcast_to(gradient, gather.shape)], flat, rows, axes, True, is_known=True
    )
    total: Any = STATISTICS["sum"](by_index)
    return np.moveaxis(total, axes[0], 0).reshape(table.shape)
