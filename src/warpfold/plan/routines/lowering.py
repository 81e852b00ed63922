"""Turns each `Select`, `TopK` and `Windowed` into routines, or into ordinary reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.graph import ops, views
from warpfold.graph.gathers import along
from warpfold.graph.nodes import constant, node, rewritten, walk
from warpfold.graph.ops import Node
from warpfold.plan.routines.overlaps import with_windows
from warpfold.plan.schedule import Schedule


def _is_lowered(op: ops.Op) -> bool:
    op = op.within if isinstance(op, ops.Grouped) else op
    return isinstance(op, ops.Select | ops.TopK | ops.Windowed)


def with_routines(outputs: Sequence[Node], schedule: Schedule) -> Sequence[Node]:
    outputs = with_windows(outputs, schedule)
    if not any(_is_lowered(x.op) for x in walk(outputs)):
        return outputs
    return rewritten(outputs, lambda x: _lowered(x, schedule) if _is_lowered(x.op) else x)


def _lowered(source: Node, schedule: Schedule) -> Node:
    from warpfold.plan.routines import best, order, windows  # Most calls need none.

    if not math.prod(source.shape):
        return views.broadcast_to(constant(0, source.dtype), source.shape)
    if isinstance(source.op, ops.Windowed):
        return windows.lowered(source, schedule)
    if isinstance(source.op, ops.TopK):
        return best.positions_of_best(source.args[0], source.op, schedule)
    if not order.wants_sorted_q(source, schedule):
        return order.selected(source, schedule)
    mask, x, q, least = source.args
    forward, backward = best.permutations_of(q, schedule)
    found = order.selected(node(source.op, mask, x, along(q, forward, 0), least), schedule)
    return along(found, views.reshape(backward, (*q.shape, *[1] * (len(found.shape) - 1))), 0)
