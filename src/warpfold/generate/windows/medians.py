"""Keeps a window in two heaps, of the keys up to the wanted rank and of those above it.

Both have their largest on top: the upper heap holds its keys with their bits inverted. Each element
has a *slot* in a ring, which says where in the heaps it is.
"""

from __future__ import annotations

from warpfold.generate import casts
from warpfold.generate.indices import as_index, as_int64, larger, smaller
from warpfold.generate.items import Arguments, Offsets
from warpfold.generate.order.heaps import Entry, Heap
from warpfold.generate.order.keys import counted, counts_in
from warpfold.generate.scratch import Scratch
from warpfold.generate.windows.pieces import Edge, WindowFrame
from warpfold.ir import build
from warpfold.ir.types import i64, index
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import HEAP_WORDS, Balancing


def balance_heaps(kernel: ItemKernel, arguments: Arguments) -> None:
    item = _Item(kernel, arguments)
    with build.for_range(item.item, item.sizes["all_pieces"], item.sizes["items"]) as number:
        item.run(*item.locate(number)[:2])


class _Item(WindowFrame):
    """An entry is a key and a slot. A *side* is 0 for the lower heap, and 1 for the upper."""

    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self._body: Balancing = kernel.body
        self._order, self._room = self._body.order, self.sizes["block"]
        self._words, self._sizes = self.accessors[self._body.scratch], Scratch(index, 2)
        self._entries = self.item * self._room * HEAP_WORDS
        self._places = self._entries + self._room * 4
        self._zero = build.as_index(0)

    def _heap(self, side: Value) -> Heap:
        def load(at: Value) -> Entry:
            first = self._entries + (side * self._room + at) * 2
            return [self._words.load_scalar(first + n) for n in (0, 1)]

        def store(at: Value, entry: Entry) -> None:
            place = side * self._room + at
            for number, word in enumerate(entry):
                self._put(self._entries + place * 2 + number, word)
            self._put(self._places + as_index(entry[1]), as_int64(place))

        return Heap(load, store, lambda a, b: a[0] > b[0], branching=2)

    def _put(self, offset: Value, word: Value) -> None:
        self._words.store(build.broadcast(word, (1,)), offset, 1)

    def _push(self, side: Value, entry: Entry) -> None:
        heap, size = self._heap(side), self._sizes[side]
        heap.store(heap.raised(size, entry), entry)
        self._sizes[side] = size + 1

    def _remove(self, side: Value, at: Value) -> None:
        heap = self._heap(side)
        self._sizes[side] = size = self._sizes[side] - 1
        with build.only_if(at < size):
            last = heap.load(size)
            heap.sink(heap.raised(at, last), last, size)

    def _element(self, line: Offsets, position: Value) -> list[Value]:
        """Its key, and what it adds to the counts of elements and of NaNs."""
        here = self.moved(line, self.axis, position)
        key, tally = self.scalars([self._order.key, self._order.tally], here)
        return [build.resize(key, i64, is_signed=True), *counts_in(tally)]

    def _balance(self, wanted: Value) -> None:
        def move(_: list[Value]) -> list[Value]:
            side = build.select(self._sizes[0] < wanted, build.as_index(1), 0)
            key, slot = self._heap(side).load(self._zero)
            self._remove(side, self._zero)
            self._push(1 - side, [~key, slot])
            return []

        build.while_loop([], lambda _: build.compare("ne", self._sizes[0], wanted), move)

    def run(self, line: Offsets, start: Value) -> None:
        order, room, (first, beyond) = self._order, self._room, self.stored_part(start)
        element = casts.element_type(order.key.dtype)
        starts, ends = Edge.both(self, line, self._body.bounds)
        self._sizes[0] = self._sizes[1] = self._zero

        def leave(position: Value, counts: list[Value]) -> list[Value]:
            place = as_index(self._words.load_scalar(self._places + (position & (room - 1))))
            self._remove(build.select(place < room, self._zero, 1), place & (room - 1))
            return [a - b for a, b in zip(counts, self._element(line, position)[1:], strict=True)]

        def enter(position: Value, counts: list[Value]) -> list[Value]:
            key, *own = self._element(line, position)
            is_lower = (self._sizes[0] > 0) & (key <= self._heap(self._zero).load(self._zero)[0])
            entry = build.select(is_lower, key, ~key), as_int64(position & (room - 1))
            self._push(build.select(is_lower, self._zero, 1), entry)
            return [a + b for a, b in zip(counts, own, strict=True)]

        def window(position: Value, carried: list[Value]) -> list[Value]:
            old_start, old_end, *counts = carried
            end = ends.after(old_end, position)
            # No window is longer than the room, unless the bounds changed after they were measured.
            begin = larger(starts.after(old_start, position), end - room)
            counts = build.for_loop(old_start, smaller(begin, old_end), 1, counts, leave)
            counts = build.for_loop(larger(old_end, begin), end, 1, counts, enter)
            here, known = self.moved(line, self.axis, position), counted(order, *counts)
            low, high = self.scalars(order.ranks, here, known)
            self._balance(smaller(as_index(low) + 1, self._sizes[0] + self._sizes[1]))
            lower, upper = (self._heap(build.as_index(n)).load(self._zero)[0] for n in (0, 1))
            keys = (
                build.resize(x, element) for x in (lower, build.select(high > low, ~upper, lower))
            )
            known = {**known, **dict(zip(order.found, keys, strict=False))}
            self.store(
                self._body.target, here, self.axis, *self.scalars([order.result], here, known)
            )
            return [begin, end, *counts]

        begin, zero = starts.of(first), build.constant(0, i64)
        build.for_loop(
            first, beyond, 1, [begin, smaller(begin, ends.of(first)), zero, zero], window
        )
