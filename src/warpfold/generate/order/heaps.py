"""A heap whose entries are a few scalars each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warpfold.generate.indices import larger, smaller
from warpfold.ir import build
from warpfold.ir.value import Value

Entry = Sequence[Value]


class Heap(NamedTuple):
    load: Callable[[Value], Entry]
    store: Callable[[Value, Entry], None]
    #: Whether the first entry belongs nearer the top.
    precedes: Callable[[Entry, Entry], Value]
    #: An entry has 2 ** this many children. With more, a large heap misses the cache less often.
    branching: int = 1

    def raised(self, hole: Value, entry: Entry) -> Value:
        """Moves a hole up to where the entry would belong."""

        def parent(at: Value) -> Value:
            return larger(at - 1, 0) >> self.branching

        def step(carried: list[Value]) -> list[Value]:
            self.store(carried[0], self.load(parent(carried[0])))
            return [parent(carried[0])]

        return build.while_loop(
            [hole], lambda x: (x[0] > 0) & self.precedes(entry, self.load(parent(x[0]))), step
        )[0]

    def sink(self, hole: Value, entry: Entry, size: Value) -> None:
        """Moves a hole down to where the entry belongs, and puts it there."""

        def with_child(at: Value) -> list[Value]:
            first = (at << self.branching) + 1
            places = [smaller(first + n, size - 1) for n in range(1 << self.branching)]
            rivals = [[place, *self.load(place)] for place in places]
            while len(rivals) > 1:
                a, b = rivals.pop(0), rivals.pop(0)
                wins = self.precedes(b[1:], a[1:])
                rivals.append([build.select(wins, *pair) for pair in zip(b, a, strict=True)])
            return [at, rivals[0][0]]

        def step(carried: list[Value]) -> list[Value]:
            self.store(carried[0], self.load(carried[1]))
            return with_child(carried[1])

        hole, _ = build.while_loop(
            with_child(hole),
            lambda x: ((x[0] << self.branching) + 1 < size) & self.precedes(self.load(x[1]), entry),
            step,
        )
        self.store(hole, entry)
