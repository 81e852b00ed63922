"""Chooses the kernel for a pass over windows, and cuts the axis into its pieces."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import find_leaves, postorder, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.items import ItemLaunch, launch_items
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Axis, Nest, ceil_power_of_two, floor_power_of_two, moves
from warpfold.plan.routines import bodies
from warpfold.plan.routines.bodies import Order, WindowSizes
from warpfold.plan.routines.expressions import order_of, pitch_of
from warpfold.plan.routines.work import Monoid, RoutineWork
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import Store

# A piece of short windows has about so many positions. Along the axis that pays for finding it in
# memory. Across the axis, shorter pieces leave room for wider strips.
_PIECES = {"along": 256, "across": 40, "direct": 16}
# A sorted window first has to fill, so its piece is this many times as long.
_SORTED_PIECE = 3


def launch(
    nest: Nest, work: RoutineWork, schedule: Schedule, scalars: Collection[Buffer] | None
) -> ItemLaunch:
    return _Windows(nest, work, schedule, scalars).launch()


class _Windows:
    def __init__(
        self, nest: Nest, work: RoutineWork, schedule: Schedule, scalars: Collection[Buffer] | None
    ) -> None:
        assert nest.index_operand is not None
        self._nest, self._work, self._schedule, self._scalars = nest, work, schedule, scalars
        self._marked = nest.marked or nest.unit_axis()
        self._length, self._first = work.op.domain[work.op.marked], nest.offsets[nest.index_operand]
        self._elements = work.values[: len(work.values) - len(work.bounds)]
        self._others = [x for x in nest.kept if x is not self._marked]

    def launch(self) -> ItemLaunch:
        op, monoid, schedule = self._work.op, self._work.monoid, self._schedule
        if monoid:
            return self._sliding(monoid, self._nest.stores) if op.reach else self._spanning(monoid)
        assert isinstance(op.within, ops.Select) and self._work.target is not None
        if schedule.has_lanes and op.reach and op.reach[1] - op.reach[0] <= schedule.sorted_window:
            order = order_of(op.within, self._elements, keeps_floats=True)
            return self._sliding(order, ((self._work.target, order.result),))
        return self._balancing(order_of(op.within, self._elements, keeps_floats=False))

    def _columns(self, least: int) -> Axis | None:
        """The axis along which neighbours lie in memory, if that is not the windows' own."""
        pitches = {
            x: pitch_of(self._nest, self._elements, x) for x in (self._marked, *self._others)
        }
        wide = [x for x in self._others if x.extent >= least and pitches[x] < pitches[self._marked]]
        return min(wide, key=pitches.__getitem__, default=None)

    def _sizes(self, piece: int, lane: Axis | None, strip: int = 1, **others: int) -> WindowSizes:
        """With an item for each piece of each strip."""
        pieces = -(-(self._first + self._marked.extent) // piece) - self._first // piece
        strips = -(-lane.extent // strip) if lane else 1
        count = pieces * strips * math.prod(x.extent for x in self._others if x is not lane)
        return WindowSizes(
            count,
            self._length,
            self._first,
            piece,
            pieces,
            count,
            strip=strip,
            strips=strips,
            **others,
        )

    def _launched(self, body: Any, sizes: WindowSizes, lane: Axis | None, cost: int) -> ItemLaunch:
        """`cost` is that of one result, in the time of reading that many bytes."""
        nest = self._nest
        kept = [*(x for x in self._others if x is not lane), self._marked, lane or nest.unit_axis()]
        return launch_items(
            *(nest, body, sizes, kept, []),
            vector_axis=lane or self._marked,
            effort=nest.m * cost,
            scalars=self._scalars,
        )

    def _lanes(self, state: Sequence[Node]) -> int:
        """Two vectors of a small state hide each other's latency."""
        schedule, sizes = self._schedule, [x.dtype.itemsize for x in state]
        lanes = schedule.vector_bytes // max(*sizes, 4)
        return lanes * (1 + (max(sizes) == 8 and sum(sizes) <= 32)) if schedule.has_lanes else 1

    def _varies(self, source: Node) -> bool:
        return any(moves([source], axis) for axis in self._nest.kept)

    def _sliding(self, work: Monoid | Order, stores: tuple[Store, ...]) -> ItemLaunch:
        op, schedule, is_sorted = self._work.op, self._schedule, isinstance(work, Order)
        assert op.reach
        state = [work.key] if isinstance(work, Order) else work.empty
        lanes = self._lanes(state) // (2 if is_sorted and state[0].dtype.itemsize == 8 else 1) or 1
        lane = self._columns(lanes // 2)
        walk: Any = "direct" if not schedule.has_lanes else "across" if lane else "along"
        (low, high), piece = op.reach, op.piece
        window, block, lead, gap = high - low, high - low, high - low - 1, 0
        if piece:
            first, end = bodies.whole_pieces(op.reach, piece)
            block, lead, gap = piece, first * piece - low, (end - first) * piece
        else:
            wanted = max(_PIECES[walk], _SORTED_PIECE * window * is_sorted)
            piece = window * -(-min(wanted, self._length) // window)
        inputs, outputs = self._staged_inputs(), self._staged_outputs([x for _, x in stores])
        lengths = piece + window - gap + bodies.PADDING, piece + bodies.PADDING
        capacities = (
            max(ceil_power_of_two(lengths[0]), 2048),
            max(ceil_power_of_two(lengths[1]), 1024),
            max(schedule.window_block, schedule.sorted_window * is_sorted) + 8,
        )
        parts = zip(capacities, (inputs, outputs, state), strict=True)
        size = sum(count * x.dtype.itemsize for count, nodes in parts for x in nodes)
        lanes = min(lanes, floor_power_of_two(schedule.window_bytes / size))
        lanes = min(lanes, floor_power_of_two(lane.extent)) if lane else lanes
        widest = max((x.dtype.itemsize for x in (*inputs, *outputs)), default=4)
        width = schedule.vector_bytes // max(widest, 4)
        tiles = min(room // n for room, n in zip(capacities, lengths, strict=False))
        strip = lanes * tiles if walk == "across" else 1
        sizes = self._sizes(
            piece, lane, strip, low=low, window=window - gap, block=block, lead=lead, gap=gap
        )
        if walk == "along":
            sizes = sizes._replace(items=-(-sizes.all_pieces // lanes))
        if walk == "direct":
            inputs = outputs = ()
        body = bodies.Sliding(walk, work, inputs, outputs, stores, lanes, width, capacities)
        cost = 4 * sum(x.dtype.itemsize for x in state) + window * is_sorted
        return self._launched(body, sizes, lane, cost)

    def _staged_inputs(self) -> Nodes:
        """The reducers' arguments that change, but for those that follow from the others."""
        staged: list[Node] = []

        def operands(source: Node) -> Nodes:
            return () if source in staged else source.args

        for source in (x for x in walk(self._elements) if x in self._elements):
            loads = (x for x in postorder([source], operands) if not (x.args or x in staged))
            if any(map(self._varies, loads)):
                staged.append(source)
        return tuple(staged)

    def _staged_outputs(self, results: Sequence[Node]) -> Nodes:
        """The largest parts of the results that need a window's state and no other element."""

        def operands(source: Node) -> Nodes:
            return source.args if self._varies(source) else ()

        parts = (x for x in postorder(results, operands) if not self._varies(x))
        return tuple(x for x in parts if find_leaves([x], "state"))

    def _spanning(self, monoid: Monoid) -> ItemLaunch:
        schedule, size = self._schedule, sum(x.dtype.itemsize for x in monoid.empty)
        lane, piece = self._columns(2), schedule.window_block
        room = floor_power_of_two(schedule.window_bytes / (2 * piece * size))
        lanes = min(self._lanes(monoid.empty), floor_power_of_two(lane.extent), room) if lane else 1
        width = 1 if lane else self._lanes(monoid.empty)
        body = bodies.Spanning(monoid, self._work.bounds, self._nest.stores, lanes, width, piece)
        return self._launched(body, self._sizes(piece, lane, lanes), lane, 32 * size // lanes)

    def _balancing(self, order: Order) -> ItemLaunch:
        """Each item has heaps of its own, and takes every so many pieces."""
        assert self._work.target is not None
        op, schedule = self._work.op, self._schedule
        room, lines = ceil_power_of_two(op.longest), math.prod(x.extent for x in self._others)
        threads = schedule.cores if schedule.has_lanes else schedule.keyed_items
        fitting = schedule.table_bytes // 4 // (8 * bodies.HEAP_WORDS * room)
        items = max(min(fitting, 32 * threads), schedule.cores)
        # A piece starts by filling its heaps, so it is long unless threads would have none.
        fair = -(-self._length // -(-min(threads, items) // lines))
        piece = max(min(max(16 * op.longest, 1 << 14), fair), min(op.longest, self._length))
        low, high = op.reach or (0, 0)
        sizes = self._sizes(piece, None, low=low, window=high - low, block=room)
        sizes = sizes._replace(items=min(items, sizes.all_pieces))
        nest = self._nest
        scratch = Buffer.dense(INT64, (sizes.items * bodies.HEAP_WORDS * room,))
        steady = (axis._replace(strides=(*axis.strides, 0)) for axis in nest.axes)
        nest = replace(
            nest.with_axes(steady), buffers=(*nest.buffers, scratch), offsets=(*nest.offsets, 0)
        )
        body = bodies.Balancing(order, self._work.bounds, self._work.target, len(nest.buffers) - 1)
        return _Windows(nest, self._work, schedule, self._scalars)._launched(body, sizes, None, 512)
