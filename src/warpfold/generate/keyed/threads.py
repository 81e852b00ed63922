"""A keyed kernel for a GPU. Each thread walks its share of K, with the reduced axes as one."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager

from warpfold.generate.indices import (
    Index,
    advanced,
    ceil_div,
    coordinates,
    larger,
    smaller,
)
from warpfold.generate.items import Leaves, Offsets
from warpfold.generate.keyed import columns
from warpfold.generate.keyed.item import Item
from warpfold.generate.scope import apply_binary
from warpfold.ir import build
from warpfold.ir.value import Value
from warpfold.plan.keyed.kernel import Threads


class Thread(Item):
    @property
    def _threads(self) -> Threads:
        assert self.kernel.threads
        return self.kernel.threads

    def _locate(self, item: Value, origins: Offsets) -> None:
        sizes, kept = self.sizes, self.extents[: self.lane_axis]
        chunks = 1 if self._threads.phase == "starts" else sizes["chunks"]
        if self._threads.has_columns:
            owner, self._chunk, *positions = coordinates(item, [sizes["owners"], chunks, *kept])
        else:
            owner, *positions, self._chunk = coordinates(item, [sizes["owners"], *kept, chunks])
        self.origin = self._in_chunk(self.placed(origins, positions, 0), self._chunk)
        self.first_row = owner * sizes["owned"]
        self.end_row = smaller(self.first_row + sizes["owned"], sizes["rows"])
        self.length = functools.reduce(operator.mul, self.extents[self.lane_axis + 1 :])

    @contextmanager
    def each_tile(self, lanes: int) -> Iterator[tuple[Index, Value | None]]:
        """A thread has one kept position."""
        yield 0, None

    def _in_chunk(self, offsets: Offsets, chunks: Index) -> list[Value]:
        """The same place, with the table of a later chunk."""
        moved, table = list(offsets), self.keyed.table
        moved[table] = advanced(moved[table], chunks, self.sizes["chunk_stride"])
        return moved

    def run(self) -> None:
        phase = self._threads.phase
        if phase == "totals":  # Each chunk's table gets the states of the chunk before it.
            with build.only_if(self._chunk > 0):
                self.clear(1)
                self._merge_elements(self._chunk - 1)
            return
        if phase != "results":
            with build.only_if(self._chunk >= int(self._threads.is_resumed)):
                self.clear(1)
        if phase == "starts":
            self._scan_chunks()
        elif self.keyed.groups is None:
            self._fold_range()
        else:
            self._merge_elements(self._chunk)

    def _share(self, start: Value, end: Value, chunk: Value) -> tuple[Value, Value, Index]:
        """The start, end and step of a chunk of these positions."""
        chunks = self.sizes["chunks"]
        if self._threads.is_cyclic:
            return start + chunk, end, chunks
        length = ceil_div(end - start, chunks)
        return start + chunk * length, smaller(start + (chunk + 1) * length, end), 1

    def _merge_elements(self, chunk: Value) -> None:
        with build.for_range(*self._share(build.as_index(0), self.length, chunk)) as k:
            columns.merge_element(self, self.at_position(k))

    def at_position(self, k: Value) -> Offsets:
        first_axis = self.lane_axis + 1
        return self.placed(self.origin, coordinates(k, self.extents[first_axis:]), first_axis)

    def _fold_range(self) -> None:
        # A piece of a long axis takes the part of each range that lies in it.
        axis = self.span_axis
        low, high = (smaller(larger(x, 0), self.extents[axis]) for x in self.keys(self.origin))
        start, end, step = self._share(low, larger(high, low), self._chunk)
        with build.for_range(start, end, step * columns.RANGE_BLOCK) as first:

            def element(at: Index) -> Leaves:
                return self.leaves_at(
                    self.moved(self.origin, axis, advanced(first, at, step)), axis, 1
                )

            count = smaller(ceil_div(end - first, step), columns.RANGE_BLOCK)
            self.merge(self.origin, 0, self.fold(self.block, count, 1, element, lambda: element(0)))

    def _scan_chunks(self) -> None:
        """Gives one row of each chunk's table the state of all that comes before the chunk."""
        with build.for_range(1, self.sizes["chunks"]) as chunk:
            before, own = (self._in_chunk(self.origin, at) for at in (chunk - 1, chunk))
            sources, targets = (self.places(x, self.first_row) for x in (before, own))
            words = [self.table.load(place, 1, 1) for place in targets]
            for source, target in zip(sources, targets, strict=True):
                self.table.store(self.table.load(source, 1, 1), target, 1)
            self.merge(own, self.first_row, apply_binary(self.uniform, self._earlier, words, ()))
