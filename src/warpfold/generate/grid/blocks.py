"""Folds one block: some of a thread's slices, the last of which may be ragged."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from warpfold.generate import casts
from warpfold.generate.grid.frame import Frame, split
from warpfold.generate.grid.slices import Element, Slice
from warpfold.generate.scope import Level, Scope
from warpfold.generate.sweep import apply_binary
from warpfold.graph.nodes import Node
from warpfold.ir import build
from warpfold.ir.types import i1, i64
from warpfold.ir.value import Value
from warpfold.plan.kernel import Stage, Store, sweeps
from warpfold.reducers import pairs
from warpfold.reducers.algebra import Fold

#: For each row, a value for each field.
States = list[list[Value]]


def flattened(states: Sequence[Sequence[Value]]) -> list[Value]:
    return [value for state in states for value in state]


def regrouped(values: Sequence[Value], sizes: Sequence[int]) -> States:
    remaining = iter(values)
    return [list(itertools.islice(remaining, size)) for size in sizes]


class Block:
    """The slices from `start` that begin before `end`. With no `start`, a block of nothing.

    With no `end`, it is one whole slice.
    """

    def __init__(
        self, frame: Frame, rows: Sequence[Scope], start: Value | None, end: Value | None = None
    ) -> None:
        self._frame, self._tile, self._start, self._end = frame, frame.tile, start, end
        self._scopes = [
            scope.nested(Level.TILE, (), partial(self._leaf, row)) for row, scope in enumerate(rows)
        ]
        if start is not None:
            self._first = Slice(frame, start, end)
        if start is not None and end is not None:
            step = self._tile.step
            room = build.apply("arith.maxsi", end - start - self._tile.places[-1], 0)
            self._whole_slices = split(room + (step - 1), step)[0]
            self._ragged_start = start + self._whole_slices * step

    def fold(self, stage: Stage) -> States:
        """Also does the stage's full-size stores."""
        for at, group in enumerate(sweeps(stage)):
            folds = [Fold.of(source) for source in group]
            states = self._fold_all(folds, () if at else stage.stores)
            for scope, state in zip(self._scopes, states, strict=True):
                scope.bind([field for fold in folds for field in fold.fields()], state)
        return [scope.values(stage.block) for scope in self._scopes]

    def _fold_all(self, folds: Sequence[Fold], stores: Sequence[Store]) -> States:
        """Without float64, sums run in float32 pairs, and again exactly if they left that range."""
        is_paired = not self._frame.kernel.has_float64 and self._start is not None
        paired = pairs.in_pairs(tuple(folds)) if is_paired else None
        if paired is None:
            return self._sweep(folds, stores)
        quick = self._sweep(paired.folds, stores)
        finished = [
            apply_binary(scope, (paired.is_sound, *paired.fields), state, ())
            for scope, state in zip(self._scopes, quick, strict=True)
        ]
        is_sound = finished[0][0]
        for row in finished[1:]:
            is_sound &= row[0]
        values = build.if_else(
            is_sound,
            lambda: flattened([row[1:] for row in finished]),
            lambda: flattened(self._sweep(folds, ())),
        )
        return regrouped(values, [len(paired.fields)] * len(finished))

    def _sweep(self, folds: Sequence[Fold], stores: Sequence[Store]) -> States:
        identity = [field for fold in folds for field in fold.identity]
        values = flattened([scope.values(identity) for scope in self._scopes])
        start, end, take = self._start, self._end, partial(self._take, folds, stores)
        if start is not None and end is None:
            values = take(start, None, values)
        elif start is not None and end is not None:
            ragged = self._ragged_start
            whole = build.for_loop(
                start, ragged, self._tile.step, values, lambda k, x: take(k, None, x)
            )
            values = whole
            if self._tile.k_slice > 1:
                values = build.if_else(
                    ragged < end, lambda: take(ragged, end, whole), lambda: whole
                )
        return regrouped(values, [len(identity)] * len(self._scopes))

    def _take(
        self,
        folds: Sequence[Fold],
        stores: Sequence[Store],
        k: Value,
        end: Value | None,
        values: Sequence[Value],
    ) -> list[Value]:
        """The accumulators after one more slice."""
        slice_ = Slice(self._frame, k, end)
        scopes = {x: self._element_scope(slice_, k, x) for x in slice_.elements()}
        states = regrouped(values, [len(fold.identity) for fold in folds] * len(self._scopes))
        for (row, _), scope in scopes.items():
            for at, fold in enumerate(folds, row * len(folds)):
                terms = scope.values(fold.term)
                states[at] = apply_binary(self._scopes[row], fold.step, states[at], terms)
        for number, value in stores:
            slice_.store(number, partial(_value_in, scopes.__getitem__, value))
        return flattened(states)

    def _element_scope(self, slice_: Slice, k: Value, element: Element) -> Scope:
        def leaf(source: Node) -> Value:
            if source.op == "load":
                return slice_.load(source.attribute, element)
            if source.op == "position":
                assert self._start is not None
                position = k - self._start + self._tile.places[element[1]]
                return build.cast("index_cast", position, casts.element_type(source.dtype))
            is_live = slice_.is_live(element[1])
            return build.constant(1, i1) if is_live is None else is_live

        return self._scopes[element[0]].nested(Level.ELEMENT, (), leaf)

    def _leaf(self, row: int, source: Node) -> Value:
        if self._start is None:
            return build.constant(0, casts.element_type(source.dtype))
        if source.op == "block_size":
            return build.cast("index_cast", self._size(), i64)
        if source.op == "first":
            return self._element_scope(self._first, self._start, (row, 0)).values(source.args)[0]
        assert source.op == "block_start" and self._frame.kernel.index_operand is not None
        return self._first.load(self._frame.kernel.index_operand, (row, 0))

    def _size(self) -> Value:
        tile = self._tile
        if self._end is None:
            return build.as_index(tile.k_slice)
        size, left = self._whole_slices * tile.k_slice, self._end - self._ragged_start
        for place in tile.places[:: tile.run]:
            size += build.apply(
                "arith.minsi", build.apply("arith.maxsi", left - place, 0), tile.run
            )
        return size


def _value_in(scope_of: Callable[[Element], Scope], value: Node, element: Element) -> Value:
    return scope_of(element).values([value])[0]
