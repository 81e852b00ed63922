"""One item of a keyed kernel: its arguments, its part of the table, and folds of its elements."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from warpfold.generate.access import Accessor
from warpfold.generate.indices import (
    Index,
    advanced,
    as_index,
    ceil_div,
    coordinates,
    counting,
    smaller,
    split,
    spread_index,
)
from warpfold.generate.items import Arguments, ItemFrame, Leaves, Offsets
from warpfold.generate.scope import Level, apply_binary, flattened, regrouped
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import bind, leaf, leaves
from warpfold.graph.ops import Node, Nodes
from warpfold.ir import build
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.keyed.kernel import Filling
from warpfold.plan.stages import Stage, sweeps
from warpfold.reducers.algebra import Fold
from warpfold.reducers.words import packed, unpacked

# How many elements ahead of a range are asked for. The next range mostly follows it.
_AHEAD = 512


class Item(ItemFrame):
    def __init__(self, kernel: ItemKernel, arguments: Arguments) -> None:
        super().__init__(kernel, arguments)
        self.kernel: Filling = kernel.body
        self.keyed = self.kernel.keyed
        self.table = self.accessors[self.keyed.table]
        self._locate(arguments.item, self.origin)
        #: Of the rows and of the fields.
        self.table_strides: Sequence[Index] = self.sizes["row_stride"], self.sizes["field_stride"]
        if self.keyed.method in ("staged", "scattered"):  # A row's fields are neighbours.
            self.table_strides = len(self.keyed.keying.start), 1
        self.start, self.term, self.block = map(self.bound, self.keyed.keying[:3])
        #: A state's fields, from the words of the table as `left`.
        self._earlier = [
            unpacked(leaf("left", INT64, at), x.dtype) for at, x in enumerate(self.start)
        ]

    def bound(self, roots: Nodes) -> Nodes:
        """With the expression of each argument in its place."""
        return bind(roots, {"argument": self.keyed.arguments})

    def _locate(self, item: Value, origins: Offsets) -> None:
        sizes, outer = self.sizes, self.extents[: self.lane_axis]
        item, owner = split(item, sizes["owners"])
        chunk, *positions, strip = coordinates(item, [sizes["chunks"], *outer, sizes["strips"]])
        first = strip * sizes["strip"]
        is_last = build.compare("eq", strip + 1, sizes["strips"])
        self.strip = build.select(is_last, self.extents[self.lane_axis] - first, sizes["strip"])
        offsets = self.placed(origins, [*positions, first], 0)
        offsets[self.keyed.table] += chunk * sizes["chunk_stride"]
        self.origin, length = offsets, self.extents[self.lane_axis + 1]
        self._k_start = smaller(chunk * sizes["chunk"], length)
        self._k_end = smaller(self._k_start + sizes["chunk"], length)
        self.first_row = owner * sizes["owned"]
        self.end_row = smaller(self.first_row + sizes["owned"], sizes["rows"])

    def _load_level(self, number: int) -> Level:
        strides = self.accessors[number].operand.strides[self.lane_axis :]
        return Level.ITEM if all(n == 0 for n in strides) else Level.ELEMENT

    def keys(self, offsets: Offsets) -> list[Value]:
        """Those of one element, as indices."""
        found = self.values(self.keyed.keys, offsets, self.span_axis, 1)
        return [as_index(build.extract(x, 0)) for x in found]

    def owns(self, row: Value) -> Value:
        return build.compare("ult", row - self.first_row, self.end_row - self.first_row)

    @contextmanager
    def each_line(self) -> Iterator[tuple[Offsets, Value, Value]]:
        """Yields where a line along the last reduced axis begins, and the chunk's part of it."""
        offsets, start, end = self.origin, self._k_start, self._k_end
        with ExitStack() as loops:
            for axis in range(self.lane_axis + 1, self.span_axis):
                offsets = self.moved(
                    offsets, axis, loops.enter_context(build.for_range(start, end))
                )
                start, end = build.as_index(0), self.extents[axis + 1]
            yield offsets, start, end

    @contextmanager
    def each_tile(self, lanes: int) -> Iterator[tuple[Index, Value | None]]:
        """Yields a tile's place in the strip, and which lanes an earlier tile has not had."""
        with build.for_range(0, self.strip, lanes, "tile") as first:
            place = smaller(first, self.strip - lanes)
            is_new = None if lanes == 1 else counting(lanes) >= spread_index(first - place, lanes)
            yield place, is_new

    def each_row(self) -> tuple[Value, Value, int]:
        """The start, end and step of the rows that this thread clears."""
        return self.first_row, self.end_row, 1

    def clear(self, lanes: int) -> None:
        """Gives the item's rows of the table the state of no element."""
        words = tuple(map(packed, self.start))
        with build.for_range(*self.each_row()) as row, self.each_tile(lanes) as (at, _):
            offsets = self.moved(self.origin, self.lane_axis, at)
            state = self.values(words, offsets, self.lane_axis, lanes)
            for place, word in zip(self.places(offsets, row), state, strict=True):
                self.table.store(word, place, 1)

    def places(self, offsets: Offsets, row: Index) -> list[Value]:
        first = advanced(offsets[self.keyed.table], row, self.table_strides[0])
        return [advanced(first, at, self.table_strides[1]) for at in range(len(self.start))]

    def prefetch(self, offsets: Offsets, row: Index) -> None:
        places = self.places(offsets, row)
        for place in dict.fromkeys([*places[::8], places[-1]]):
            self.table.prefetch(place, is_scattered=True)

    def with_table(self, words: Value, rows: Value) -> Item:
        """The same item, with a table of its own in these words."""
        other, zero = copy.copy(self), build.as_index(0)
        other.table = Accessor(self.table.operand, words, self.table.strides, self.lane_axis, zero)
        other.origin = [zero if at == self.keyed.table else x for at, x in enumerate(self.origin)]
        other.first_row, other.end_row = zero, rows
        return other

    def state_of(self, row: Index) -> list[Value]:
        words = [self.table.load(place, 1, 1) for place in self.places(self.origin, row)]
        return apply_binary(self.uniform, self._earlier, words, ())

    def prefetch_elements(self, offsets: Offsets, axis: int, lanes: int) -> None:
        """Asks for so many elements along an axis, of each operand that is contiguous there."""
        read = [at for at in range(len(offsets)) if at not in self.keyed.written]
        self.prefetch_along(read, offsets, axis, lanes, is_scattered=axis == self.lane_axis)

    def merge_apart(self, rows: Sequence[Value], state: Sequence[Value]) -> None:
        """Merges a vector of states into rows that all differ, and whose fields are neighbours."""
        count, lanes = len(state), len(rows)
        places = [self.places(self.origin, row)[0] for row in rows]
        held = [self.table.load(place, 1, count) for place in places]
        words = [build.stack([build.extract(x, at) for x in held]) for at in range(count)]
        new = self._merged(words, state)[2]
        for lane, place in zip(range(lanes), places, strict=True):
            self.table.store(build.stack([build.extract(x, lane) for x in new]), place, 1)

    def _merged(self, words: Sequence[Value], state: Sequence[Value]) -> list[list[Value]]:
        """The state in these words, that with another merged into it, and the words of that."""
        earlier = apply_binary(self.uniform, self._earlier, words, ())
        merged = apply_binary(self.uniform, self.bound(self.keyed.keying.combine), earlier, state)
        packing = [packed(x) for x in leaves("left", self.start)]
        return [earlier, merged, apply_binary(self.uniform, packing, merged, ())]

    def merge(
        self, offsets: Offsets, row: Index, state: Sequence[Value], is_new: Value | None = None
    ) -> tuple[list[Value], list[Value]]:
        """Merges a vector of states into neighbours in the table. Gives those, before and after."""
        places, (lanes,) = self.places(offsets, row), state[0].shape
        words = [self.table.load(place, 1, lanes) for place in places]
        earlier, merged, packed_words = self._merged(words, state)
        for place, old, new in zip(places, words, packed_words, strict=True):
            self.table.store(new if is_new is None else build.select(is_new, new, old), place, 1)
        return earlier, merged

    def fold(
        self,
        block: Nodes,
        count: Index,
        lanes: int,
        step: Callable[[Value], Leaves],
        first: Callable[[], Leaves],
        *,
        is_joined: bool = False,
    ) -> list[Value]:
        """The state of `count` vectors: of each lane by itself, or if `is_joined` of them all.

        `step` gives the leaves of each vector, and `first` those of the state's first element.
        """
        shape = (1,) if is_joined else (lanes,)

        def tile_leaf(source: Node) -> Value:
            return tile.nested(Level.ELEMENT, shape, first()).values(source.args)[0]

        def spread(value: Value, wanted: tuple[int, ...]) -> Value:
            return build.broadcast(build.extract(value, 0), wanted)

        def stepped(folds: Sequence[Fold], at: Value, carried: list[Value]) -> list[Value]:
            elements = tile.nested(Level.ELEMENT, (lanes,), step(at), spread)
            states = regrouped(carried, [len(x.identity) for x in folds])
            return flattened(
                apply_binary(self.uniform, fold.step, state, elements.values(fold.term))
                for fold, state in zip(folds, states, strict=True)
            )

        tile = self.uniform.nested(Level.TILE, shape, tile_leaf)
        for group in sweeps(Stage(block, (), ())):
            folds = [Fold.of(source) for source in group]
            starts = tile.values([x for fold in folds for x in fold.identity])
            starts = [spread(x, (lanes,)) if is_joined else x for x in starts]
            ends = build.for_loop(0, count, 1, starts, functools.partial(stepped, folds))
            states = regrouped(ends, [len(x.identity) for x in folds])
            for fold, state in zip(folds, states, strict=True):
                tile.bind(fold.fields(), self._joined(fold, state) if is_joined else state)
        return tile.values(block)

    def _joined(self, fold: Fold, state: list[Value]) -> list[Value]:
        while (half := state[0].shape[0] // 2) > 0:
            low, high = (
                [build.shuffle(x, range(at, at + half)) for x in state] for at in (0, half)
            )
            state = apply_binary(self.uniform, fold.combine, low, high)
        return state

    def fold_range(self, line: Offsets, start: Value, end: Value, lanes: int) -> list[Value]:
        """The state of a block of the line. A vector that would leave the line steps back."""
        axis, last = self.span_axis, self.extents[self.span_axis] - lanes

        def step(at: Value) -> Leaves:
            wanted = start + at * lanes
            place = smaller(wanted, last)
            live = None
            if lanes > 1:
                lane, count = counting(lanes), smaller(end - place, lanes)
                is_new = lane >= spread_index(wanted - place, lanes)
                live = is_new & (lane < spread_index(count, lanes))
                self.prefetch_elements(self.moved(line, axis, place + _AHEAD), axis, lanes)
            return self.leaves_at(self.moved(line, axis, place), axis, lanes, live)

        def first() -> Leaves:
            return self.leaves_at(self.moved(line, axis, start), axis, 1)

        count = ceil_div(end - start, lanes)
        return self.fold(self.block, count, lanes, step, first, is_joined=True)
