"""A keyed kernel in which a team, the lanes of one subgroup, fills a table together.

Each lane takes one element of a tile. *Peers*, the lanes with the same label, combine theirs in
order, and the last of them merges the total into the table. So no two lanes write the same row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.generate.indices import ceil_div, smaller
from warpfold.generate.items import Arguments, Offsets
from warpfold.generate.keyed import columns
from warpfold.generate.keyed.item import Item
from warpfold.generate.keyed.threads import Thread
from warpfold.generate.scope import apply_binary
from warpfold.generate.teams import Team
from warpfold.ir import build
from warpfold.ir.dialects import gpu
from warpfold.ir.value import Value
from warpfold.lower.threads import as_i32, last_lane
from warpfold.plan.items import ItemKernel


class _Element(NamedTuple):
    offsets: Offsets
    row: Value
    #: False past the end of K, and for a row that another team owns.
    is_taken: Value


class Peers(Thread):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._team = Team(kernel.team)
        #: The same item with the table that it works in, which may be a copy in shared memory.
        self._working: Item = self
        if arguments.shared is not None:
            self._working = self.with_table(arguments.shared, self.end_row)
            self._working.table_strides = 1, 1 << self._threads.row_bits

    def each_row(self) -> tuple[Value, Value, int]:
        return self.first_row + self._team.lane, self.end_row, self._team.width

    def _merge_elements(self, chunk: Value) -> None:
        self._copy(self, self._working)
        tiles = self._threads.tiles
        size = tiles * self._team.width
        share = self._share(build.as_index(0), ceil_div(self.length, size), chunk)
        with build.for_range(*share) as at:
            elements = [
                self._element(at * size + n * self._team.width + self._team.lane)
                for n in range(tiles)
            ]
            if self._working is self:  # Most tiles may have nothing for this team.
                for element in elements:
                    with build.only_if(self._team.any(element.is_taken)):
                        self._merge_tile(element, self._term(element))
                    build.emit(gpu.BarrierOp())
            else:
                for element, term in [(x, self._term(x)) for x in elements]:
                    self._merge_tile(element, term)
                    build.emit(gpu.BarrierOp())
        self._copy(self._working, self)

    def _copy(self, source: Item, target: Item) -> None:
        if source is not target:
            with build.for_range(*self.each_row()) as row:
                pairs = (x.places(x.origin, row) for x in (source, target))
                for old, new in zip(*pairs, strict=True):
                    target.table.store(source.table.load(old, 1, 1), new, 1)
        build.emit(gpu.BarrierOp())

    def _element(self, k: Value) -> _Element:
        offsets = self.at_position(smaller(k, self.length - 1))
        (row,) = self.keys(offsets)
        return _Element(offsets, row, (k < self.length) & self.owns(row))

    def _term(self, element: _Element) -> list[Value]:
        return self.values(self.term, element.offsets, self.lane_axis, 1)

    def _merge_tile(self, element: _Element, state: list[Value]) -> None:
        peers, working = self._peers(element), self._working
        earlier_peers = peers & (self._team.own_bit - 1)
        previous = build.select(element.is_taken, last_lane(earlier_peers), -1)
        state, last = self._scanned(state, previous), last_lane(peers)
        is_last = element.is_taken & build.compare("eq", last, as_i32(self._team.lane))
        stored = build.if_else(
            is_last, lambda: working.merge(working.origin, element.row, state)[0], lambda: state
        )
        if self.keyed.keying.running:
            stored = self._team.read(stored, last)
            merged = self._combined(stored, state)
            earlier = build.select_each(previous < 0, stored, self._team.read(merged, previous))
            with build.only_if(element.is_taken):
                columns.store_running(self, element.offsets, earlier, merged)

    def _peers(self, element: _Element) -> Value:
        """The mask of the lanes that take the same row, found by a ballot for each of its bits."""
        row, peers = as_i32(element.row - self.first_row), self._team.ballot(element.is_taken)
        for bit in range(self._threads.row_bits):
            is_set = build.compare("ne", row & (1 << bit), 0)
            ones = self._team.ballot(is_set)
            peers &= build.select(is_set, ones, ones ^ -1)
        return peers

    def _scanned(self, state: list[Value], previous: Value) -> list[Value]:
        """Each lane's state after those of its earlier peers. Each round doubles the reach."""

        def doubled(values: list[Value]) -> list[Value]:
            *own, source = values
            *earlier, further = self._team.read(values, source)
            return build.if_else(
                source >= 0, lambda: [*self._combined(earlier, own), further], lambda: values
            )

        return build.while_loop([*state, previous], lambda x: self._team.any(x[-1] >= 0), doubled)[
            :-1
        ]

    def _combined(self, earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        return apply_binary(self.uniform, self.bound(self.keyed.keying.combine), earlier, later)
