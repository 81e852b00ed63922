"""Makes the routine for a `Windowed`, and for long windows the passes that come before it.

A kernel keeps the states of a *piece* of the axis at most. A longer window has its own ends, and
between them whole pieces. The states of those are again folded in windows, on a shorter axis.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.gathers import along
from warpfold.graph.nodes import EVERY_ELEMENT, elementwise, leaves, node
from warpfold.graph.ops import Algebra, Node, Nodes
from warpfold.plan.routines.bodies import whole_pieces
from warpfold.plan.routines.steps import array, counting_along
from warpfold.plan.schedule import Schedule
from warpfold.reducers.algebra import LIVE, Fold
from warpfold.reducers.lifting import of_no_element
from warpfold.reducers.states import folded, parameters_of
from warpfold.tracing.primitives import where


def lowered(source: Node, schedule: Schedule) -> Node:
    op = source.expect(ops.Windowed)
    within, (axis,), bounds = op.within, op.within.axes, source.args[: op.bound_count]
    label = within.label if isinstance(within, ops.Reduce) else within.name
    routine = ops.Routine(
        f"rolling {label}", "window", source.dtype, within.domain, (), axis, within, op.reach
    )
    args, most = source.args[len(bounds) :], schedule.window_block
    if isinstance(within, ops.Select):
        return node(routine._replace(longest=op.longest), *args, *bounds)
    if op.reach[1] - op.reach[0] <= most if op.reach else within.domain[axis] <= most:
        return node(routine, *args, *bounds)
    piece = _piece_length(op.reach, most) if op.reach else most
    middle = _middle(op, within, bounds, args, piece, schedule)
    return node(routine._replace(piece=piece), *args, *bounds, *middle)


def _piece_length(reach: tuple[int, int], most: int) -> int:
    """One that leaves the fewest elements between the ends of a window and its whole pieces."""

    def cost(piece: int) -> float:
        first, end = whole_pieces(reach, piece)
        own = reach[1] - reach[0] - (end - first) * piece
        return own / piece + most / piece / 16 if end > first else np.inf

    return min(range(max(most // 4, 1), most + 1), key=cost)


def _middle(
    op: ops.Windowed, within: ops.Reduce, bounds: Nodes, args: Nodes, piece: int, schedule: Schedule
) -> Nodes:
    """At each element, the state of the whole pieces that lie in every window of its own piece."""
    (axis,), domain = within.axes, within.domain
    length, rank = domain[axis], len(domain)
    count = -(-length // piece)
    shape = (*domain[:axis], count, *domain[axis + 1 :])
    firsts = counting_along(axis, count, rank) * piece
    ends = np.minimum(firsts + piece, length)
    # Under bounds the kernel folds a last, shorter piece by itself, so that one's state is empty.
    folded_ends = where(ends - firsts == piece, ends, firsts) if bounds else ends

    def spread(x: Node) -> Node:
        """With the pieces as an axis in front of its own."""
        own = (1,) * (rank - len(x.shape)) + x.shape
        return views.reshape(x, (*own[:axis], 1, *own[axis:])) if x.shape else x

    whole = within._replace(domain=(*shape[: axis + 1], *domain[axis:]), axes=(axis + 1,))
    starts, stops = (
        views.reshape(x.node, (*x.shape[: axis + 1], 1, *x.shape[axis + 1 :]))
        for x in (firsts, folded_ends)
    )
    fields = folded(whole, tuple(map(spread, args)))
    ranged = (node(ops.Ranged(x.expect(ops.Reduce)), starts, stops, *x.args) for x in fields)
    totals = [views.reshape(x, shape) for x in ranged]

    if bounds:
        entered, after, left, until = (functools.partial(_taken, x, axis) for x in bounds)
        lines = entered(firsts), after(ends - 1), left(ends - 1), until(firsts)
        bounds = tuple(x.node for x in lines)
    reach = op.reach and whole_pieces(op.reach, piece)
    algebra = _of_states(within.algebra, len(args))
    parameters = EVERY_ELEMENT, *parameters_of(args)[1:]
    own = (counting_along(axis, length, rank) // piece).node
    middle = []
    for number in range(len(totals)):
        merged = ops.Reduce("states", algebra, number, shape, (axis,))
        windowed = node(ops.Windowed(merged, reach), *bounds, *parameters, *totals)
        middle.append(along(lowered(windowed, schedule), own, axis))
    return tuple(middle)


def _taken(line: Node, axis: int, positions: Any) -> Any:
    return array(along(line, positions.node, axis))


@functools.lru_cache(maxsize=256)
def _of_states(algebra: Algebra, argument_count: int) -> Algebra:
    """The reducer whose elements are states of this one. Their fields follow its own arguments."""
    given = leaves("argument", algebra.block, argument_count)
    empty, combine = of_no_element(algebra.block), algebra.combine
    lift = tuple(elementwise("where", LIVE, *pair) for pair in zip(given, empty, strict=True))
    block = Fold(empty, lift, combine, combine, None, algebra.commutative).fields()
    return Algebra(block, combine, leaves("left", block), algebra.commutative)
