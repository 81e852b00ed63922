"""Chooses how to find the k best, from the slices' length and number."""

from __future__ import annotations

import math

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.gathers import along
from warpfold.graph.nodes import node
from warpfold.graph.ops import Node
from warpfold.plan.routines.steps import array, counting_along, folded
from warpfold.plan.schedule import Schedule
from warpfold.reducers.podium import podium
from warpfold.tracing.primitives import concatenate

# So many of the best are kept in registers, if a slice has no more elements than this for each.
_FEW_PLACES, _SHORT_ROW = 8, 32


def positions_of_best(keys: Node, op: ops.TopK, schedule: Schedule) -> Node:
    """Where slices are few, the best of each chunk are found first."""
    (k, axis), shape = op, keys.shape
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    # A heap takes one slice at a time, and reads only a row in vectors.
    is_across = length <= _SHORT_ROW * k or math.prod(after) >= schedule.short
    if k <= _FEW_PLACES and (is_across or not schedule.has_lanes):
        positions = counting_along(axis, length, len(shape))
        positions = positions.astype(INT32) if length < 2**31 - 1 else positions
        places = folded(podium(k), [array(keys), positions], (axis,))
        return concatenate(list(map(array, places)), axis).node
    wanted = 8 * schedule.cores if schedule.has_lanes else schedule.keyed_items
    shortest = max(schedule.least_keyed_elements, 32 * k)
    chunks = min(wanted // math.prod(before + after), length // shortest)

    def first(x: Node, stop: int) -> Node:
        return node(ops.Slice(tuple(map(range, (*before, stop, *after)))), x)

    if chunks < 2:
        # Each slice's heap has its keys behind its positions.
        domain = (*before, 2 * k, length, *after)
        spread = views.reshape(keys, (*before, 1, length, *after))
        heaps = node(ops.Routine(f"top {k}", "top", INT64, domain, (axis + 1,), axis), spread)
        return first(views.reshape(heaps, (*before, 2 * k, *after)), k)
    each, rest = divmod(length, chunks)
    cut = views.reshape(first(keys, length - rest), (*before, chunks, each, *after))
    within = array(positions_of_best(cut, ops.TopK(k, axis + 1), schedule))
    positions = within + counting_along(axis, chunks, len(shape) + 1) * each
    parts = [views.reshape(positions.node, (*before, chunks * k, *after))]
    if rest:
        last = counting_along(axis, rest, len(shape)) + (length - rest)
        parts.append(views.broadcast_to(last.node, (*before, rest, *after)))
    candidates = concatenate(list(map(array, parts)), axis).node
    return along(candidates, positions_of_best(along(keys, candidates, axis), op, schedule), axis)
