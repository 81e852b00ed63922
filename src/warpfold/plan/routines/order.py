"""Chooses how to find order statistics, from the slices' length and number."""

from __future__ import annotations

import math

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import BOOL, INT32, INT64
from warpfold.graph.keys import keys_of, without_keys
from warpfold.graph.nodes import EVERY_ELEMENT, bind, constant, node
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.shapes import reduced_shape
from warpfold.plan.routines import digits, grouped
from warpfold.plan.routines.bodies import HEADER, STRETCH, sample_for
from warpfold.plan.routines.steps import array, counting_along, reduced
from warpfold.plan.schedule import Schedule
from warpfold.reducers.keys import of_sorting_key, sorting_key
from warpfold.reducers.ranking import given_rank
from warpfold.tracing.primitives import where

# With more quantiles than this, counting digits is quicker even where the walks are from the cache.
_MANY = 48
# Up to so many bytes, once for each quantile, what the walks keep takes under 300 MiB.
_MOST_WALKED_BYTES = 1 << 33
# A chunk of a shared slice stays in the cache from one quantile to the next.
_CHUNK_BYTES = 1 << 21


def wants_sorted_q(source: Node, schedule: Schedule) -> bool:
    """Whether many quantiles will take walks, each of which serves only a run of neighbours."""
    if not (isinstance(op := source.op, ops.Select) and schedule.has_lanes):
        return False
    (_, x, q, _, *weights), k = source.args, math.prod(op.domain[at] for at in op.axes)
    fitting = schedule.narrowing_bytes // max(x.dtype.itemsize, 4)
    return not weights and math.prod(q.shape) > _MANY and fitting < k < schedule.shared_slice


def selected(source: Node, schedule: Schedule) -> Node:
    """For a `Select`, with groups or without."""
    plain = without_keys(source)
    op, (mask, x, q, least, *weights) = plain.expect(ops.Select), plain.args
    k, m = math.prod(op.domain[at] for at in op.axes), math.prod(reduced_shape(op.domain, op.axes))
    if not k:
        nothing = (*[constant(0, x.dtype)] * 2, constant(0, INT64), constant(False, BOOL))
        zero = constant(0, q.dtype)
        (result,) = bind(
            [op.ranking.result], {"left": nothing, "argument": (EVERY_ELEMENT, x, zero, least)}
        )
        return views.broadcast_to(result, source.shape)
    count, is_long = math.prod(q.shape), k >= 4 * schedule.shared_slice
    is_held = source is plain and k * max(x.dtype.itemsize, 4) <= schedule.team_slice_bytes
    if weights or not (schedule.has_lanes or is_held):
        return digits.searched(source, schedule)
    is_small = count * m * k * x.dtype.itemsize <= _MOST_WALKED_BYTES
    few = schedule.few_quantiles * (3 if is_small else 1) if is_long else _MANY
    if source is plain and k >= schedule.shared_slice and count > few:
        search = digits.Search(source)
        if bits := search.digit_bits(schedule) or search.digit_bits(schedule, share=2):
            return search.result(bits)
        is_long = False  # Chunks would keep too much for each quantile.
    rank = len(op.domain) + 1
    q = views.reshape(q, (count, *[1] * (rank - 1))) if q.shape else q
    domain, axes = (count, *op.domain), tuple(at + 1 for at in op.axes)
    if isinstance(source.op, ops.Grouped):
        (labels,), groups = keys_of(source), source.op.groups
        is_shared = math.prod(labels.shape) <= k <= schedule.sorted_columns and m >= schedule.short
        most = schedule.sorted_groups if is_shared else schedule.masked_groups
        if groups > max(most, schedule.masked_elements // (m * k)):
            return _with_groups_first(grouped.selected_by_group(source), source)
        is_own = array(labels) == counting_along(1, groups, rank + 1).astype(INT32)
        mask = (is_own if mask is EVERY_ELEMENT else is_own & array(mask)).node
        domain, axes = (count, groups, *op.domain), tuple(at + 1 for at in axes)
        is_long = False
    routine = ops.Routine(op.name, "select", source.dtype, domain, axes, 0, op)
    idles_cores = source is plain and count * m < 2 * schedule.cores and k >= schedule.shared_slice
    if is_long or idles_cores:
        return views.reshape(_in_chunks(routine, (mask, x, q, least), schedule), source.shape)
    found = node(routine, mask, x, q, least, EVERY_ELEMENT)
    if source is plain:
        return views.reshape(found, source.shape)
    return _with_groups_first(found, source)


def _with_groups_first(found: Node, source: Node) -> Node:
    count, groups, *_ = found.shape
    if count > 1 and groups > 1:
        found = node(ops.Transpose((1, 0, *range(2, len(found.shape)))), found)
    return views.reshape(found, source.shape)


def _in_chunks(routine: ops.Routine, args: Nodes, schedule: Schedule) -> Node:
    """A sample brackets the result. Threads count what lies outside and collect what lies inside.

    If the bracket misses, or holds too much, one thread narrows the slice down by itself.
    """
    select = routine.within
    assert isinstance(select, ops.Select)
    domain, axes, rank = routine.domain, routine.axes, len(routine.domain)
    dtype, k = args[1].dtype, math.prod(domain[at] for at in axes)
    keys = sorting_key(array(args[1]), keeps_floats=False).dtype
    kept = reduced_shape(domain, axes)

    def widened(name: str, purpose: ops.Purpose, *front: int) -> ops.Routine:
        moved, shape = tuple(at + len(front) for at in axes), (*front, *domain)
        return ops.Routine(f"{routine.name} ({name})", purpose, keys, shape, moved, 0, select)

    ends = node(widened("sample", "bracket", 2), *args, (counting_along(0, 2, rank + 1) > 0).node)
    chunks = max(k * keys.itemsize // _CHUNK_BYTES, 2 * schedule.cores)
    size, _, margin = sample_for(k, schedule.narrowing_bytes // keys.itemsize)
    # A bracket holds 2 * margin / size of the keys, and a chunk has room for 30% over its share.
    room = HEADER + int(2.6 * margin / size * k / chunks) + 3 * STRETCH
    collect = widened("count and collect", "collect", room, chunks)
    lowest, highest = (array(ends)[side].node for side in (0, 1))
    chunk = counting_along(0, chunks, rank + 1).node
    table = array(node(collect._replace(chunks=chunks), *args, lowest, highest, chunk))

    totals = reduced(np.add, table[:HEADER].astype(INT64), 1)[:, 0]
    below, to_lowest, inside, to_highest, count, nans, overflows = (
        totals[n] for n in range(HEADER)
    )
    found = [constant(0, dtype)] * 2 + [count.node, (nans > 0).node]
    ranks = bind(select.ranking[:2], {"left": found, "argument": args})
    wanted = where(counting_along(0, 2, rank + 1) > 0, array(ranks[1]), array(ranks[0]))
    collected = table[HEADER:][None]
    is_filled = counting_along(1, room - HEADER, rank + 3) < table[2]
    among = ops.Select(select.name, given_rank(keys), (), ())
    name = f"{routine.name} (of those collected)"
    inner = ops.Routine(name, "select", keys, (2, *collected.shape[1:]), (1, 2), 0, among)
    place = np.maximum(np.minimum(wanted - to_lowest, inside - 1), 0)[:, None, None]
    operands = is_filled.node, collected.node, place.node, args[3], (overflows == 0).node
    picked = array(views.reshape(node(inner, *operands), (2, *kept)))
    picked = where(wanted < to_lowest + inside, picked, array(highest))
    picked = of_sorting_key(where(wanted < to_lowest, array(lowest), picked), dtype)
    found[:2] = picked[0].node, picked[1].node
    (result,) = bind([select.ranking.result], {"left": found, "argument": args})

    is_missed = (array(ranks[0]) < below) | (array(ranks[1]) >= to_highest) | (overflows > 0)
    is_missed = is_missed & (nans == 0)
    again = routine._replace(name=f"{routine.name} (only if the sample misled)")
    return where(is_missed, array(node(again, *args, is_missed.node)), array(result)).node
