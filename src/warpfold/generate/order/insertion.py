"""Keeps the k best of a slice in order, across the registers of a GPU's subgroup.

The lanes test a tile of elements against the last of them, and insert the few that pass one by one.
"""

from __future__ import annotations

import functools

import numpy as np

from warpfold.generate import casts
from warpfold.generate.indices import as_int64, coordinates, smaller
from warpfold.generate.items import Arguments, ItemFrame
from warpfold.generate.scope import flattened, regrouped
from warpfold.generate.scratch import for_each_lane
from warpfold.generate.teams import Subgroup
from warpfold.ir import build
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import Inserting

#: For each register, a key and its position. That is -1 where the list is still empty.
Entries = list[list[Value]]


def keep_in_order(kernel: ItemKernel, arguments: Arguments) -> None:
    _Slice(kernel, arguments).run()


class _Slice(ItemFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Inserting = kernel.body
        self._team, self._k, self._length = Subgroup(kernel.team), self.sizes["k"], self.extents[-1]
        outer = self.extents[: self.lane_axis]
        self._start = self.placed(self.origin, coordinates(self.item, outer) if outer else [], 0)

    def run(self) -> None:
        body, team, dtype = self._body, self._team, self._body.key.dtype
        lowest = build.constant(np.iinfo(dtype).min, casts.element_type(dtype))
        empty = [lowest, build.as_index(-1)] * body.registers
        values = build.for_loop(0, self._length, body.tiles * team.width, empty, self._take_tiles)
        for at, (_, position) in enumerate(self._entries(values)):
            rank = team.lane + at * team.width
            with build.only_if(rank < self._k):
                here = self.moved(self._start, self.lane_axis, rank)
                self.store(body.target, here, self.lane_axis, as_int64(position))

    def _entries(self, values: list[Value]) -> Entries:
        return [list(x) for x in regrouped(values, [2] * self._body.registers)]

    def _key(self, position: Value) -> Value:
        here = self.moved(self._start, self.span_axis, smaller(position, self._length - 1))
        return self.scalars([self._body.key], here)[0]

    def _take_tiles(self, first: Value, values: list[Value]) -> list[Value]:
        team = self._team
        starts = [first + at * team.width for at in range(self._body.tiles)]
        for start, key in [(x, self._key(x + team.lane)) for x in starts]:
            (last,), position = team.read(values[-2:-1], self._k - 1), start + team.lane
            hits = team.ballot((position < self._length) & ((key > last) | (position < self._k)))
            values = for_each_lane(hits, values, functools.partial(self._insert, start, key))
        return values

    def _insert(self, start: Value, keys: Value, lane: Value, values: list[Value]) -> list[Value]:
        """Puts one lane's key among the entries, behind any that are equal."""
        team = self._team
        new, entries = [*team.read([keys], lane), start + lane], self._entries(values)

        def is_worse(entry: list[Value]) -> Value:
            return (entry[0] < new[0]) | (entry[1] < 0)

        is_first, moved = build.compare("eq", team.lane, 0), []
        rotated = [team.read(entry, team.lane - 1) for entry in entries]
        for entry, own, wrapped in zip(entries, rotated, [new, *rotated], strict=False):
            before = build.select_each(is_first, wrapped, own)
            taken = build.select_each(is_worse(before), before, new)
            moved.append(build.select_each(is_worse(entry), taken, entry))
        return flattened(moved)
