"""Folds one block: some of a thread's slices, then the runs and elements of a ragged end.

A held slice is folded whole, and its runs past the end are masked. Nothing is padded, so no step of
a reduction ever sees an element that is not there.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from warpfold.generate import casts
from warpfold.generate.grid.frame import Frame, named
from warpfold.generate.grid.slices import Element, Slice
from warpfold.generate.indices import (
    as_int64,
    ceil_div,
    split,
)
from warpfold.generate.scans import Carries, Scanner
from warpfold.generate.scope import Level, Scope, apply_binary, flattened, regrouped
from warpfold.graph import ops
from warpfold.graph.dtypes import INT64
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.types import i1
from warpfold.ir.value import Value
from warpfold.plan.stages import Stage, Store, sweeps
from warpfold.reducers import pairs
from warpfold.reducers.algebra import Carry, Fold, carries_in

#: For each row, a value for each field.
States = list[list[Value]]


class _Loop(NamedTuple):
    """Takes `size` elements of a slice at each of `iterations` places, `step` apart."""

    start: Value
    iterations: Value
    step: int
    size: int


def _loops(frame: Frame, start: Value, end: Value) -> Iterator[_Loop]:
    tile = frame.tile
    steps = {tile.k_slice: tile.step, tile.run: tile.gap}
    if not frame.kernel.has_whole_runs:
        steps[1] = 1
    for size, step in steps.items():
        room = build.apply("arith.maxsi", end - start - tile.place(size - 1), 0)
        count = named(ceil_div(room, step), "iterations")
        yield _Loop(start, count, step, size)
        start += count * step


class _Sweep(NamedTuple):
    """One loop over a block. For each row it carries the folds' states, then those of the scans."""

    folds: Sequence[Fold]
    stores: Sequence[Store]
    carries: Sequence[Node]

    @classmethod
    def of(
        cls, folds: Sequence[Fold], stores: Sequence[Store], has_elements: bool = True
    ) -> _Sweep:
        roots = [*(x for fold in folds for x in fold.term), *(value for _, value in stores)]
        return cls(folds, stores, carries_in(roots) if has_elements else ())

    def unflattened(
        self, values: Sequence[Value], rows: int
    ) -> list[tuple[States, dict[Node, Sequence[Value]]]]:
        sizes = [len(x.identity) for x in self.folds]
        sizes += [len(Carry.of(x).start) for x in self.carries]
        count = len(self.folds)
        parts = (regrouped(row, sizes) for row in regrouped(values, [sum(sizes)] * rows))
        return [(x[:count], dict(zip(self.carries, x[count:], strict=True))) for x in parts]


class BlockLoops:
    """Folds the elements from `start` to `end`: or those of a `held` slice, or else none."""

    def __init__(
        self,
        frame: Frame,
        rows: Sequence[Scope],
        carries: Sequence[Carries],
        start: Value | None = None,
        end: Value | None = None,
        *,
        held: Slice | None = None,
    ) -> None:
        #: For each row, where the block starts, and where it ends once it has been folded.
        self._before, self.after = carries, [dict(row) for row in carries]
        self._frame, self._tile, self._start = frame, frame.tile, start
        self._scopes = [
            scope.nested(Level.TILE, (), partial(self._leaf, row)) for row, scope in enumerate(rows)
        ]
        self._loops = [] if start is None or end is None else list(_loops(frame, start, end))
        self._first = held or Slice(frame, start)

    def fold(self, stage: Stage) -> States:
        """Gives each row's state for the block, and emits the stage's full-size stores."""
        for at, group in enumerate(sweeps(stage)):
            folds = [Fold.of(source) for source in group]
            states = self._fold_all(folds, () if at else stage.stores)
            for scope, state in zip(self._scopes, states, strict=True):
                scope.bind([field for fold in folds for field in fold.fields()], state)
        return [scope.values(stage.block) for scope in self._scopes]

    def _fold_all(self, folds: Sequence[Fold], stores: Sequence[Store]) -> States:
        """Emits one sweep.

        Sums that run in float32 pairs run again exactly if they left that range.
        """
        is_paired = self._frame.kernel.is_paired and self._start is not None
        paired = pairs.in_pairs(tuple(folds)) if is_paired else None
        if paired is None:
            return self._sweep(folds, stores)
        quick = self._sweep(paired.folds, stores)
        finished = [
            apply_binary(scope, (paired.is_sound, *paired.fields), state, ())
            for scope, state in zip(self._scopes, quick, strict=True)
        ]
        is_sound = reduce(operator.and_, (row[0] for row in finished))
        values = build.if_else(
            is_sound,
            lambda: flattened([row[1:] for row in finished]),
            lambda: self._sweep_singly(folds),
        )
        return regrouped(values, [len(paired.fields)] * len(finished))

    def _sweep_singly(self, folds: Sequence[Fold]) -> list[Value]:
        """Sweeps one element at a time, which is slow but makes little code."""
        start, tile, sweep = self._start, self._tile, _Sweep.of(folds, ())
        assert start is not None

        def iteration(number: Value, carried: Sequence[Value]) -> list[Value]:
            runs, within = split(number, tile.run)
            k = start + runs * tile.gap + within
            return self._take(sweep, Slice(self._frame, k), k, carried)

        values = build.for_loop(0, self._size(), 1, self._initial(sweep), iteration)
        rows = sweep.unflattened(values, len(self._scopes))
        return flattened(flattened(states) for states, _ in rows)

    def _initial(self, sweep: _Sweep) -> list[Value]:
        identity = [field for fold in sweep.folds for field in fold.identity]
        values = []
        for scope, before in zip(self._scopes, self._before, strict=True):
            values += scope.values(identity) + flattened(before[x] for x in sweep.carries)
        return values

    def _sweep(self, folds: Sequence[Fold], stores: Sequence[Store]) -> States:
        sweep = _Sweep.of(folds, stores, has_elements=self._start is not None)
        values, take = self._initial(sweep), partial(self._take, sweep)

        def iteration(size: int, k: Value, carried: Sequence[Value]) -> list[Value]:
            return take(Slice(self._frame, named(k, "k"), size), k, carried)

        for start, count, step, size in self._loops:
            values = build.for_loop(
                start, start + count * step, step, values, partial(iteration, size)
            )
        if self._start is not None and not self._loops:
            values = take(self._first, self._start, values)
        rows = sweep.unflattened(values, len(self._scopes))
        for after, (_, carries) in zip(self.after, rows, strict=True):
            after |= carries
        return [flattened(states) for states, _ in rows]

    def _take(self, sweep: _Sweep, slice_: Slice, k: Value, values: Sequence[Value]) -> list[Value]:
        """Folds one slice, and gives the accumulators and carries after it."""
        rows, scopes = sweep.unflattened(values, len(self._scopes)), {}
        for element in slice_.elements():
            (states, carries), row = rows[element[0]], self._scopes[element[0]]
            scanner = Scanner(row, dict(carries))
            scope = scopes[element] = self._element_scope(slice_, k, element, scanner)
            for carry in sweep.carries:
                scanner.advance(carry, scope)
            carries |= scanner.after
            for at, fold in enumerate(sweep.folds):
                states[at] = apply_binary(row, fold.step, states[at], scope.values(fold.term))
        for number, value in sweep.stores:
            slice_.store(number, value, scopes.__getitem__)
        return flattened([flattened([*states, *carries.values()]) for states, carries in rows])

    def _element_scope(self, slice_: Slice, k: Value, element: Element, scanner: Scanner) -> Scope:
        def leaf(source: Node) -> Value:
            if isinstance(source.op, ops.Running):
                return scanner.value(source, scope)
            if (op := source.expect(ops.Leaf)).role == "load":
                return slice_.load(op.number, element)
            if op.role == "position":
                assert self._start is not None
                position = k - self._start + self._tile.place(element[1])
                return build.cast("index_cast", position, casts.element_type(source.dtype))
            assert op.role == "live"
            exists = slice_.exists(element[1])
            return build.constant(1, i1) if exists is None else exists

        scope = self._scopes[element[0]].nested(Level.ELEMENT, (), leaf)
        return scope

    def _leaf(self, row: int, source: Node) -> Value:
        if self._start is None:
            return build.constant(0, casts.element_type(source.dtype))
        if source.op == ops.Leaf("block_size", INT64):
            return as_int64(self._size())
        if isinstance(source.op, ops.First):
            scanner = Scanner(self._scopes[row], self._before[row])
            scope = self._element_scope(self._first, self._start, (row, 0), scanner)
            return scope.values(source.args)[0]
        assert self._frame.kernel.index_operand is not None
        return self._first.load(self._frame.kernel.index_operand, (row, 0))

    def _size(self) -> Value:
        sizes = [loop.iterations * loop.size for loop in self._loops]
        return reduce(operator.add, sizes) if sizes else self._first.count()
