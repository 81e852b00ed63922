"""Chooses the kernel that takes order statistics, or the k best, of a pass's slices."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import EVERY_ELEMENT, applies, elementwise
from warpfold.graph.ops import Node
from warpfold.plan.items import ItemLaunch, launch_items
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Axis, Nest, ceil_power_of_two, floor_power_of_two, moves
from warpfold.plan.routines import bodies
from warpfold.plan.routines.expressions import order_of, pitch_of
from warpfold.plan.routines.work import RoutineWork
from warpfold.plan.schedule import Schedule

# A strip's rows are read at memory speed from this many tiles, and more would leave the cache.
_MOST_TILES = 32
# Up to this length, and for more than two quantiles, taking every key beats sampling.
_UNSAMPLED = 1 << 13
# From this many quantiles, partitioning a list of keys in place beats starting anew for each.
_IN_PLACE_FOR = 12
# With fewer keys in a lane, adding up the lanes' counts would be much of a round.
_USUAL_KEYS = 32
# Each element takes two scattered stores.
_DISTRIBUTING_EFFORT = 48


class _Choice(NamedTuple):
    body: Any
    sizes: Any
    kept: list[Axis]
    reduced: list[Axis]
    vector_axis: Axis
    #: Of each element, in the time of reading that many bytes.
    effort: float
    team: int = 1


def launch(
    nest: Nest, work: RoutineWork, schedule: Schedule, scalars: Collection[Buffer] | None
) -> ItemLaunch:
    marked = nest.marked or nest.unit_axis()
    others = [x for x in nest.kept if x is not marked]
    given = nest, work, marked, others, schedule
    if work.op.purpose == "top":
        choice = _sifting(*given) if work.values[1:] else _best(*given)
    elif work.op.purpose == "distribute":
        choice = _distributing(nest, work, marked, others)
    elif not schedule.has_lanes:
        choice = _bisecting(nest, work, schedule)
    else:
        choice = _sorting(*given) or _narrowing(*given)
    effort = int(nest.m // marked.extent * nest.k * choice.effort)
    made = launch_items(
        nest, *choice[:4], vector_axis=choice.vector_axis, effort=effort, scalars=scalars
    )
    return made._replace(kernel=made.kernel._replace(team=choice.team))


def _best(
    nest: Nest, work: RoutineWork, marked: Axis, others: list[Axis], schedule: Schedule
) -> _Choice:
    assert work.target is not None
    (key,), (span,) = work.values, nest.reduced or [nest.unit_axis()]
    # Four vectors are tested with one branch.
    lanes = min(4 * schedule.vector_bytes // key.dtype.itemsize, 64)
    lanes = lanes if schedule.has_lanes and span.extent >= 2 * lanes else 1
    sizes = bodies.BestSizes(math.prod(x.extent for x in others), marked.extent // 2)
    effort = key.dtype.itemsize + 64 * min(8 * sizes.k, nest.k) // nest.k
    rest = sizes, [*others, marked], [span], span, effort
    # A team inserts one element at a time, so many short slices or columns each get a thread.
    is_long_row = nest.k >= schedule.team * sizes.k and not nest.has_columns
    if sizes.k <= schedule.team_best and (is_long_row or sizes.items <= schedule.teams):
        registers = -(-sizes.k // schedule.team)
        body = bodies.Inserting(key, work.target, registers, schedule.team_tiles)
        return _Choice(body, *rest, schedule.team)
    return _Choice(bodies.Best(key, work.target, lanes), *rest)


def _bisecting(nest: Nest, work: RoutineWork, schedule: Schedule) -> _Choice:
    assert isinstance(work.op.within, ops.Select) and work.target is not None
    order, team = order_of(work.op.within, work.values, keeps_floats=False), schedule.team
    lanes = min(ceil_power_of_two(-(-nest.k // _USUAL_KEYS)), team)
    kept, reduced = (list(axes or [nest.unit_axis()]) for axes in (nest.kept, nest.reduced))
    sizes = bodies.BisectingSizes(-(-nest.m * lanes // team), nest.m)
    body = bodies.Bisecting(order, work.target, lanes, -(-nest.k // lanes))
    return _Choice(body, sizes, kept, reduced, reduced[-1], 0, team)


def _sifting(
    nest: Nest, work: RoutineWork, marked: Axis, others: list[Axis], schedule: Schedule
) -> _Choice:
    assert work.target is not None
    (key, threshold), (span,) = work.values, nest.reduced
    lanes = min(schedule.vector_bytes // 2, floor_power_of_two(span.extent))
    sizes = bodies.BestSizes(math.prod(x.extent for x in others), marked.extent // 4)
    effort = key.dtype.itemsize + 64 * key.dtype.itemsize * sizes.k / nest.k
    body = bodies.Sifting(key, threshold, work.target, lanes)
    return _Choice(body, sizes, [*others, marked], [span], span, effort)


def _distributing(nest: Nest, work: RoutineWork, marked: Axis, others: list[Axis]) -> _Choice:
    assert work.target is not None
    (span,), items = nest.reduced or [nest.unit_axis()], math.prod(x.extent for x in others)
    sizes = bodies.DistributingSizes(items, marked.extent - bodies.LEAD - nest.k)
    body = bodies.Distributing(work.values[0], work.target)
    return _Choice(body, sizes, [*others, marked], [span], span, _DISTRIBUTING_EFFORT)


def _factors(condition: Node) -> Iterator[Node]:
    if applies(condition, "bitwise_and"):
        for operand in condition.args:
            yield from _factors(operand)
    elif condition is not EVERY_ELEMENT:
        yield condition


def _all_of(conditions: list[Node]) -> Node:
    return functools.reduce(
        functools.partial(elementwise, "bitwise_and"), conditions or [EVERY_ELEMENT]
    )


def _sorting(
    nest: Nest, work: RoutineWork, marked: Axis, others: list[Axis], schedule: Schedule
) -> _Choice | None:
    """None if the slices are too long or too few for a network."""
    select = work.op.within
    assert isinstance(select, ops.Select) and work.target is not None
    if work.op.purpose != "select" or work.op.chunks or work.values[4] is not EVERY_ELEMENT:
        return None
    (mask, x, *rest), reduced = work.values[:4], list(nest.reduced or [nest.unit_axis()])
    size = order_of(select, work.values, keeps_floats=True).key.dtype.itemsize
    widest = schedule.vector_bytes // size
    lane = _lane_axis(nest, x, others, widest)
    has_columns = pitch_of(nest, [x], lane) < pitch_of(nest, [x], reduced[-1])
    steady = (y for y in _factors(mask) if not moves([y], lane))
    gates = [y for y in steady if has_columns or _is_shared(y, x, others)]
    is_shared = has_columns or gates or marked.extent > 2
    longest = schedule.sorted_columns if is_shared else schedule.sorted_rows
    # With empty lanes it pays only for much shorter slices.
    longest = longest * min(lane.extent, widest) ** 2 // widest**2
    width = min(widest, bodies.GROUP)
    if has_columns or gates or reduced[-1].extent < width or lane.extent == 1:
        width = 0
    # Each line of a transposed slice is padded to whole blocks.
    line = -(-reduced[-1].extent // (width or 1)) * (width or 1)
    rows = ceil_power_of_two(nest.k // reduced[-1].extent * line)
    lanes = min(widest, floor_power_of_two(lane.extent), schedule.sorting_bytes // (rows * size))
    if not lanes or nest.k > max(longest, 2 * bodies.GROUP):
        return None
    mask = _all_of([y for y in _factors(mask) if y not in gates])
    group, pitch = min(rows, bodies.GROUP), rows + 1
    capacity = schedule.sorting_bytes // (lanes * size) + _MOST_TILES
    tiles = 1 if width else min(capacity // (2 * pitch) or 1, _MOST_TILES)
    tiles = tiles if lane.extent >= lanes * tiles * schedule.cores else 1
    outer = [axis for axis in others if axis is not lane]
    strips = -(-lane.extent // (lanes * tiles))
    sizes = bodies.SortingSizes(
        strips * math.prod(x.extent for x in outer), lanes * tiles, strips, pitch
    )
    body = bodies.Sorting(
        order=order_of(select, (mask, x, *rest), keeps_floats=True),
        target=work.target,
        gate=_all_of(gates) if gates else None,
        lanes=lanes,
        width=width,
        group=group,
        capacity=capacity,
    )
    effort = size * max(rows.bit_length(), 4)
    return _Choice(
        body, sizes, [*outer, marked, lane], reduced, reduced[-1] if width else lane, effort
    )


def _lane_axis(nest: Nest, x: Node, axes: list[Axis], lanes: int) -> Axis:
    """Of those along which the slices differ and that fill most lanes, the innermost."""

    def order(axis: Axis) -> tuple[bool, int, float]:
        return not moves([x], axis), -min(axis.extent, lanes), pitch_of(nest, [x], axis)

    return min(axes or [nest.unit_axis()], key=order)


def _is_shared(condition: Node, x: Node, others: list[Axis]) -> bool:
    """Whether the condition picks among the same elements, as a group does."""
    return any(moves([condition], axis) and not moves([x], axis) for axis in others)


def _narrowing(
    nest: Nest, work: RoutineWork, marked: Axis, others: list[Axis], schedule: Schedule
) -> _Choice:
    select = work.op.within
    assert isinstance(select, ops.Select) and work.target is not None
    order, purpose = order_of(select, work.values, keeps_floats=False), work.op.purpose
    size, reduced = order.key.dtype.itemsize, list(nest.reduced or [nest.unit_axis()])
    lanes, capacity = schedule.vector_bytes // size, schedule.narrowing_bytes // size
    if reduced[-1].extent < lanes:
        reduced.sort(key=lambda axis: axis.extent)
    lanes = min(lanes, floor_power_of_two(reduced[-1].extent))
    fits = nest.k <= (capacity if marked.extent > 2 else min(_UNSAMPLED, capacity))
    is_whole = (fits or work.op.chunks > 0) and purpose == "select"
    sample = (0, 0, 1) if is_whole else bodies.sample_for(nest.k, capacity)
    strip = marked.extent if is_whole or purpose == "collect" else 1
    # The quantiles that one list can serve. A bracket reaches a third of a list to either side.
    served = marked.extent if is_whole else marked.extent * capacity / max(3 * nest.k, capacity)
    in_place = purpose == "select" and served >= _IN_PLACE_FOR
    if in_place and not is_whole:
        sample = (*sample[:2], max(sample[2], capacity // (3 * sample[1])))
    if purpose == "select" and not is_whole:  # Neighbouring quantiles may share a bracket.
        strip = max(min(nest.m // (2 * schedule.cores), marked.extent), 1)
    strips = -(-marked.extent // strip)
    if purpose == "collect":  # The quantiles take turns with a chunk, while that is in the cache.
        others = sorted(others, key=lambda axis: not moves([order.key, work.values[-1]], axis))
    items = strips * math.prod(x.extent for x in others)
    sizes = bodies.NarrowingSizes(items, strip, strips, *sample, work.op.chunks)
    body = bodies.Narrowing(purpose, order, work.target, work.values[4:], lanes, capacity, in_place)
    effort: float = 2 * size * (1 if is_whole or purpose == "collect" else marked.extent)
    if work.op.chunks:  # An item reads a part of its slice.
        effort /= work.op.chunks
    elif purpose != "select":  # A sample misses the cache.
        effort = 256 * sample[0] * strips / nest.k
    return _Choice(body, sizes, [*others, marked], reduced, reduced[-1], effort)
