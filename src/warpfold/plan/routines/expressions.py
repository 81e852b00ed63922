"""Binds an order statistic to a pass's expressions, and tells how those lie in memory."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.graph import ops
from warpfold.graph.dtypes import INT32
from warpfold.graph.nodes import bind, find_leaves, leaves
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.jobs import COORDINATES
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.routines.bodies import TALLY_BITS, Order
from warpfold.plan.routines.steps import array
from warpfold.reducers.algebra import LIVE
from warpfold.reducers.keys import last_key, of_sorting_key, sorting_key
from warpfold.reducers.ranking import found_leaves
from warpfold.tracing.primitives import where


def order_of(select: ops.Select, arguments: Nodes, *, keeps_floats: bool) -> Order:
    is_selected, x = array(arguments[0]) & array(LIVE), array(arguments[1])
    key, is_nan = sorting_key(x, keeps_floats=keeps_floats), is_selected & (x != x)
    key = where(is_selected & (x == x), key, last_key(key.dtype))
    tally = is_selected.astype(INT32) + where(is_nan, INT32.type(1 << TALLY_BITS), INT32.type(0))
    found = leaves("state", [key.node, key.node, *found_leaves(x.dtype)[2:]])
    elements = [of_sorting_key(array(leaf), x.dtype).node for leaf in found[:2]]
    low, high, _, result = bind(
        select.ranking, {"left": [*elements, *found[2:]], "argument": arguments[:4]}
    )
    return Order(key.node, tally.node, found, (low, high), result)


def pitch_of(nest: Nest, roots: Sequence[Node], axis: Axis) -> float:
    """How far the largest arrays in these expressions move with a step. Infinite if not at all."""
    numbers = [n for n in find_leaves(roots, "load").values() if nest.buffers[n] is not COORDINATES]
    largest = max((nest.footprints[n] for n in numbers), default=0)
    steps = [abs(axis.strides[n]) for n in numbers if 8 * nest.footprints[n] > largest]
    return (sum(steps) if axis.extent > 1 else 0) or float("inf")
