"""Chooses how to find the k best, from the slices' length and number."""

from __future__ import annotations

import math

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.gathers import along
from warpfold.graph.nodes import EVERY_ELEMENT, constant, node
from warpfold.graph.ops import Node
from warpfold.plan.routines import order
from warpfold.plan.routines.steps import array, counting_along, folded, number
from warpfold.plan.schedule import Schedule
from warpfold.reducers.keys import integer_key
from warpfold.reducers.podium import podium
from warpfold.reducers.ranking import given_rank
from warpfold.tracing.primitives import concatenate

# So many of the best are kept in registers, if a slice has no more elements than this for each.
_FEW_PLACES, _SHORT_ROW = 8, 32
# A step through a heap takes as long as selecting among this many bytes of keys.
_OFFER_BYTES = 128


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
    # A heap is offered about ln(length / k) elements for each of the best, and then sorted.
    heap_cost = k * (math.log(length / k) + 2) * _OFFER_BYTES
    if schedule.has_lanes and heap_cost > length * max(keys.dtype.itemsize, 4):
        last = ops.Select(f"top {k} (threshold)", given_rank(keys.dtype), shape, (axis,))
        threshold = node(last, EVERY_ELEMENT, keys, number(length - k).node, constant(1, INT64))
        return _routine(op, 4, keys, order.selected(threshold, schedule))
    wanted = 8 * schedule.cores if schedule.has_lanes else schedule.keyed_items
    wanted = schedule.teams if k <= schedule.team_best and not is_across else wanted
    shortest = max(schedule.least_keyed_elements, 32 * k)
    chunks = min(wanted // math.prod(before + after), length // shortest)
    if chunks < 2:
        return _routine(op, 2, keys)
    each, rest = divmod(length, chunks)
    cut = views.reshape(_first(keys, axis, length - rest), (*before, chunks, each, *after))
    within = array(positions_of_best(cut, ops.TopK(k, axis + 1), schedule))
    positions = within + counting_along(axis, chunks, len(shape) + 1) * each
    parts = [views.reshape(positions.node, (*before, chunks * k, *after))]
    if rest:
        last = counting_along(axis, rest, len(shape)) + (length - rest)
        parts.append(views.broadcast_to(last.node, (*before, rest, *after)))
    candidates = concatenate(list(map(array, parts)), axis).node
    return along(candidates, positions_of_best(along(keys, candidates, axis), op, schedule), axis)


def permutations_of(line: Node, schedule: Schedule) -> tuple[Node, Node]:
    """The positions that sort a line, and those that undo it."""
    whole = ops.TopK(line.shape[0], 0)
    forward = positions_of_best((~integer_key(array(line))).node, whole, schedule)
    return forward, positions_of_best((~array(forward)).node, whole, schedule)


def _routine(op: ops.TopK, lists: int, *args: Node) -> Node:
    """Each slice works in so many lists of k words, and leaves its positions in the first."""
    k, axis = op
    before, (length, *after) = args[0].shape[:axis], args[0].shape[axis:]
    domain = (*before, lists * k, length, *after)
    spread = (views.reshape(x, (*before, 1, *x.shape[axis:])) for x in args)
    words = node(ops.Routine(f"top {k}", "top", INT64, domain, (axis + 1,), axis), *spread)
    return _first(views.reshape(words, (*before, lists * k, *after)), axis, k)


def _first(x: Node, axis: int, count: int) -> Node:
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return node(ops.Slice(tuple(map(range, shape))), x)
