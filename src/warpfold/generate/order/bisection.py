"""Selects from a slice that a few lanes of a GPU hold in registers.

It bisects the range of the keys for a *cut* that has the wanted rank just below it. Distinct keys
take about as many rounds as the length has bits, and no data take more than a key has.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

import numpy as np

from warpfold.generate.indices import coordinates, smaller, split
from warpfold.generate.items import Arguments, ItemFrame, Offsets
from warpfold.generate.order.keys import counted, counts_in
from warpfold.generate.teams import Subgroup
from warpfold.ir import build
from warpfold.ir.types import i32
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import Bisecting
from warpfold.reducers.algebra import LIVE


def bisect(kernel: ItemKernel, arguments: Arguments) -> None:
    _Slice(kernel, arguments).run()


class _Slice(ItemFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Bisecting = kernel.body
        self._order, self._team, lanes = self._body.order, Subgroup(kernel.team), self._body.lanes
        self._limits = np.iinfo(self._order.key.dtype)
        own, self._lane = split(self._team.lane, lanes)
        number, slices = self.item * (kernel.team // lanes) + own, self.sizes["slices"]
        self._is_storing = (number < slices) & build.compare("eq", self._lane, 0)
        positions = coordinates(smaller(number, slices - 1), self.extents[: self.lane_axis + 1])
        self._start = self.placed(self.origin, positions, 0)

    def _element(self, k: Value) -> list[Value]:
        extents = self.extents[self.lane_axis + 1 :]
        length = functools.reduce(operator.mul, extents)
        place = coordinates(smaller(k, length - 1), extents)
        here: Offsets = self.placed(self._start, place, self.lane_axis + 1)
        return self.scalars([self._order.key, self._order.tally], here, {LIVE: k < length})

    def _over_slice(self, kind: str, values: Iterable[Value]) -> Value:
        name = "arith.addi" if kind == "add" else f"arith.{kind}"
        own = functools.reduce(functools.partial(build.apply, name), values)
        return self._team.reduced(kind, own, self._body.lanes)

    def _count_up_to(self, keys: list[Value], cut: Value) -> Value:
        return self._over_slice("add", (build.resize(x <= cut, i32) for x in keys))

    def _last_up_to(self, keys: list[Value], cut: Value | int) -> Value:
        return self._over_slice(
            "maxsi", (build.select(x <= cut, x, self._limits.min) for x in keys)
        )

    def _cut(self, keys: list[Value], rank: Value) -> Value:
        """A value from the key of this rank up to just below the next larger key."""

        def halved(ends: list[Value]) -> list[Value]:
            low, high = ends
            middle = low + build.apply("arith.shrui", high - low, 1)
            count, is_open = self._count_up_to(keys, middle), low < high
            low = build.select(
                count <= rank, middle + 1, build.select(count > rank + 1, low, middle)
            )
            return build.select_each(is_open, [low, build.select(count > rank, middle, high)], ends)

        # The range leaves out the key that stands for no element, which is far from most others.
        ends = [self._over_slice("minsi", keys), self._last_up_to(keys, self._limits.max - 1)]
        return build.while_loop(ends, lambda x: self._team.any(x[0] < x[1]), halved)[1]

    def run(self) -> None:
        order, lanes = self._order, self._body.lanes
        elements = [self._element(self._lane + at * lanes) for at in range(self._body.keys)]
        keys = [key for key, _ in elements]
        known = counted(order, *counts_in(self._over_slice("add", (x for _, x in elements))))
        ranks = [build.resize(x, i32) for x in self.scalars(order.ranks, self._start, known)]
        cut = self._cut(keys, ranks[0])
        count, below = self._count_up_to(keys, cut), self._last_up_to(keys, cut)
        above = self._over_slice(
            "minsi", (build.select(x > cut, x, self._limits.max) for x in keys)
        )
        found = zip(
            order.found, (build.select(x < count, below, above) for x in ranks), strict=False
        )
        (result,) = self.scalars([order.result], self._start, {**known, **dict(found)})
        with build.only_if(self._is_storing):
            self.store(self._body.target, self._start, self.lane_axis, result)
