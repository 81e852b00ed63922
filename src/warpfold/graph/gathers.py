"""Makes indexed loads, and moves them below the elementwise steps that would have to be stored."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from warpfold.graph import ops, views
from warpfold.graph.nodes import node, postorder
from warpfold.graph.ops import Node

_POINTWISE = ops.Elementwise | ops.Cast | ops.Bitcast
# Each array under them takes a load of its own, and a long iteration is stored anyway.
_MOST_STEPS = 48


def gather(table: Node, indices: Sequence[Node]) -> Node:
    whole = node(ops.Gather(), table, *indices)
    steps = postorder([table], lambda x: x.args if isinstance(x.op, _POINTWISE | ops.View) else ())
    is_short = next(itertools.islice(steps, _MOST_STEPS, None), None) is None

    @functools.cache
    def taken(source: Node) -> Node:
        base = views.under_views(source)
        if not isinstance(base.op, _POINTWISE) or math.prod(base.shape) <= math.prod(whole.shape):
            return node(ops.Gather(), source, *indices)
        operands = (
            taken(_viewed_like(views.broadcast_to(x, base.shape), source)) if x.shape else x
            for x in base.args
        )
        return views.broadcast_to(node(base.op, *operands), whole.shape)

    return taken(table) if is_short and all(type(n) is int for n in table.shape) else whole


def _viewed_like(operand: Node, model: Node) -> Node:
    """With the views that lie over the model."""
    if not isinstance(model.op, ops.View):
        return operand
    return node(model.op, _viewed_like(operand, model.args[0]))


def along(table: Node, indices: Node, axis: int) -> Node:
    """`np.take_along_axis`, for indices that are in bounds."""
    rank = len(table.shape)
    order = (axis, *range(axis), *range(axis + 1, rank))
    others = (*table.shape[:axis], 1, *table.shape[axis + 1 :])
    first = node(ops.Transpose(order), table) if axis else table
    return gather(views.reshape(first, (table.shape[axis], *others)), [indices])
