"""The keyed kernels in which a team, the lanes of a GPU's subgroup, fills a table together.

The lanes read a *tile* of labels, one each. They then take an element each, or a column each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from warpfold.generate.indices import Index, as_index, ceil_div, smaller, split
from warpfold.generate.items import Arguments, Offsets
from warpfold.generate.keyed import columns
from warpfold.generate.keyed.item import Item
from warpfold.generate.keyed.threads import Thread
from warpfold.generate.scope import apply_binary
from warpfold.generate.teams import Subgroup
from warpfold.ir import build
from warpfold.ir.dialects import gpu
from warpfold.ir.value import Value
from warpfold.lower.threads import as_i32, last_lane
from warpfold.plan.items import ItemKernel
from warpfold.plan.keyed.kernel import Teams


class _Element(NamedTuple):
    offsets: Offsets
    row: Value
    #: False past the end of K, and for a row that another team owns.
    is_taken: Value


class _TeamItem(Thread):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        self._team = Subgroup(kernel.team)
        self._teams: Teams = kernel.body.threads.teams
        super().__init__(kernel, arguments)
        #: The same item with the table that it works in, which may be a copy in shared memory.
        self._working = self if arguments.shared is None else self._in_shared(arguments.shared)

    def _in_shared(self, words: Value) -> Item:
        raise NotImplementedError

    def _merge_batch(self, starts: list[Value]) -> None:
        """Takes the tiles that start at these positions of K."""
        raise NotImplementedError

    def _merge_elements(self, chunk: Value) -> None:
        self._copy(self, self._working)
        width, tiles = self._team.width, self._teams.tiles
        share = self._share(build.as_index(0), ceil_div(self.length, tiles * width), chunk)
        with build.for_range(*share) as batch:
            self._merge_batch([(batch * tiles + at) * width for at in range(tiles)])
        self._copy(self._working, self)

    def _copy(self, source: Item, target: Item) -> None:
        if source is not target:
            with build.for_range(*self.each_row()) as row, self.each_tile(1):
                pairs = (x.places(x.origin, row) for x in (source, target))
                for old, new in zip(*pairs, strict=True):
                    target.table.store(source.table.load(old, 1, 1), new, 1)
        build.emit(gpu.BarrierOp())

    def _element(self, k: Value) -> _Element:
        offsets = self.at_position(smaller(k, self.length - 1))
        (row,) = self.keys(offsets)
        return _Element(offsets, row, (k < self.length) & self.owns(row))

    def _term(self, offsets: Offsets) -> list[Value]:
        return self.values(self.term, offsets, self.lane_axis, 1)


class Peers(_TeamItem):
    """Each lane takes an element.

    *Peers*, the lanes with the same label, combine theirs in order, and the last of them merges the
    total into the table. So no two lanes write the same row.
    """

    def _in_shared(self, words: Value) -> Item:
        working = self.with_table(words, self.end_row)
        working.table_strides = 1, self._teams.shared_rows
        return working

    def each_row(self) -> tuple[Value, Value, int]:
        return self.first_row + self._team.lane, self.end_row, self._team.width

    def _merge_batch(self, starts: list[Value]) -> None:
        elements = [self._element(start + self._team.lane) for start in starts]
        if self._teams.depth == 1:
            for element in elements:
                with build.only_if(self._team.any(element.is_taken)):
                    self._merge_tile(element, self._term(element.offsets))
                build.emit(gpu.BarrierOp())
            return
        for element, term in [(x, self._term(x.offsets)) for x in elements]:
            self._merge_tile(element, term)
            build.emit(gpu.BarrierOp())

    def _merge_tile(self, element: _Element, state: list[Value]) -> None:
        team, peers, working = self._team, self._peers(element), self._working
        previous = build.select(element.is_taken, last_lane(peers & (team.own_bit - 1)), -1)
        state, last = self._scanned(state, previous), last_lane(peers)
        is_last = element.is_taken & build.compare("eq", last, as_i32(team.lane))
        stored = build.if_else(
            is_last, lambda: working.merge(working.origin, element.row, state)[0], lambda: state
        )
        if self.keyed.keying.running:
            stored = team.read(stored, last)
            merged = self._combined(stored, state)
            earlier = build.select_each(previous < 0, stored, team.read(merged, previous))
            with build.only_if(element.is_taken):
                columns.store_running(self, element.offsets, earlier, merged)

    def _peers(self, element: _Element) -> Value:
        """The mask of the lanes that take the same row, found by a ballot for each of its bits."""
        row, peers = as_i32(element.row - self.first_row), self._team.ballot(element.is_taken)
        for bit in range(self._teams.row_bits):
            is_set = build.compare("ne", row & (1 << bit), 0)
            ones = self._team.ballot(is_set)
            peers &= build.select(is_set, ones, ones ^ -1)
        return peers

    def _scanned(self, state: list[Value], previous: Value) -> list[Value]:
        """Each lane's state after those of its earlier peers. Each round doubles the reach."""
        team = self._team

        def doubled(values: list[Value]) -> list[Value]:
            *own, source = values
            *earlier, further = team.read(values, source)
            return build.if_else(
                source >= 0, lambda: [*self._combined(earlier, own), further], lambda: values
            )

        return build.while_loop([*state, previous], lambda x: team.any(x[-1] >= 0), doubled)[:-1]

    def _combined(self, earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        return apply_binary(self.uniform, self.bound(self.keyed.keying.combine), earlier, later)


class Columns(_TeamItem):
    """Each lane takes a column, at those positions of a tile whose labels the team owns."""

    def _locate(self, item: Value, origins: Offsets) -> None:
        count, team = self.extents[self.lane_axis - 1], self._team
        outer, strip = split(item, ceil_div(count, team.width))
        column = strip * team.width + team.lane
        self._has_column = column < count
        super()._locate(outer * count + smaller(column, count - 1), origins)

    def _in_shared(self, words: Value) -> Item:
        working, width = self.with_table(words, self.end_row), self._team.width
        working.origin[self.keyed.table] = self._team.lane
        working.table_strides = width, width * self._teams.shared_rows
        return working

    @contextmanager
    def each_tile(self, lanes: int) -> Iterator[tuple[Index, Value | None]]:
        with build.only_if(self._has_column):
            yield 0, None

    def _merge_batch(self, starts: list[Value]) -> None:
        elements = [self._element(start + self._team.lane) for start in starts]
        for start, element in zip(starts, elements, strict=True):
            self._merge_tile(start, element)

    def _merge_tile(self, start: Value, labelled: _Element) -> None:
        team, working, rows = self._team, self._working, as_i32(labelled.row)

        def take_some(carried: list[Value]) -> list[Value]:
            """Loads several before it merges the first. Past the last, it loads that again."""
            (hits,), taken = carried, []
            lane = last_lane(hits)
            for _ in range(self._teams.depth):
                is_new = build.compare("ne", hits, 0)
                lane = build.select(is_new, last_lane(hits & -hits), lane)
                offsets, (row,) = self.at_position(start + as_index(lane)), team.read([rows], lane)
                element = _Element(offsets, as_index(row), is_new & self._has_column)
                taken.append((element, self._term(offsets)))
                hits &= hits - 1
            for element, term in taken:
                with build.only_if(element.is_taken):
                    states = working.merge(working.origin, element.row, term)
                    if self.keyed.keying.running:
                        columns.store_running(self, element.offsets, *states)
            return [hits]

        hits = team.ballot(labelled.is_taken)
        build.while_loop([hits], lambda x: build.compare("ne", x[0], 0), take_some)
