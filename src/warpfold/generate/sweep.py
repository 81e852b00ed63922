"""One loop over a block: runs some folds in every lane of a tile, then joins the span's lanes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from warpfold.generate.casts import element_type
from warpfold.generate.frame import Cursor
from warpfold.generate.indices import Index, times
from warpfold.generate.layouts import Interleaved, Rows
from warpfold.generate.scans import Carries, Scanner
from warpfold.generate.scope import Level, Scope, along_rows, apply_binary, flattened, regrouped
from warpfold.graph import ops
from warpfold.graph.dtypes import is_float
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.types import ScalarType, VectorType, i1, i32
from warpfold.ir.value import Value
from warpfold.lower.lanes import each_row, reduce_rows
from warpfold.plan.cpu.kernel import Kernel
from warpfold.plan.stages import Store
from warpfold.reducers.algebra import LIVE, Fold

# A float addition takes three or four cycles, so this many chains for each fold keep a core busy.
_CHAINS = 4


class Extent(NamedTuple):
    """The size of the block at hand."""

    rows: Index
    span: Index
    #: How many positions apart its rows are, and the elements of each.
    row_step: Index = 1
    span_step: Index = 1


def sweep(
    folds: Sequence[Fold],
    stores: Sequence[Store],
    carries: Carries,
    uniform: Scope,
    tile: Scope,
    cursor: Cursor,
    extent: Extent,
    prefetch: bool,
) -> tuple[list[list[Value]], Carries]:
    """Emits the loop. Gives each fold's state and the carries after it, for each kept lane."""
    frame, kernel = cursor.frame, cursor.frame.kernel
    width = kernel.span_lanes
    layout = Interleaved(kernel) if kernel.is_interleaved else Rows(kernel)
    shape = layout.shape
    accumulators = [_Accumulator(fold, uniform, layout, kernel) for fold in folds]
    start = [x.start() for x in accumulators] + [_held(x, kernel) for x in carries.values()]

    def unflattened(flat: Sequence[Value]) -> tuple[list[list[Value]], Carries]:
        states = regrouped(flat, [len(state) for state in start])
        return states[: len(folds)], dict(zip(carries, states[len(folds) :], strict=True))

    def step(row: Cursor, along: Index, repeated: Index | None, flat: list[Value]) -> list[Value]:
        """Folds one tile, leaving out the first `repeated` elements of each row."""

        def leaf(source: Node) -> Value:
            if isinstance(source.op, ops.Running):
                return scanner.value(source, scope)
            if (op := source.expect(ops.Leaf)).role == "load":
                return layout.load(row, op.number, at)
            if op.role == "position":
                return _counting_from(along, layout, element_type(source.dtype))
            if repeated is None:
                return build.constant(1, VectorType(shape, i1))
            return _counting_from(0 - repeated, layout, i32) >= 0

        at = times(along, extent.span_step)
        if prefetch:
            row.prefetch_tile(at)
        states, before = unflattened(flat)
        scope = tile.nested(Level.ELEMENT, shape, leaf, layout.spread)
        scanner = Scanner(uniform, before)
        terms = [scope.values(fold.term) for fold in folds]
        for number, value in stores:
            (result,) = scope.values([value])
            if carries and repeated is not None:
                # A scan has gone past the repeated elements, so what it stored there must stay.
                (is_new,) = scope.values([LIVE])
                result = build.select(is_new, result, layout.load(row, number, at))
            layout.store(row, number, at, result)
        for carry in carries:
            scanner.advance(carry, scope)
        # A field that nothing reads stays as it is. The product of a recurrence's decays would
        # sink to a subnormal, which some processors multiply a hundred times more slowly.
        after = (
            [x if n in frame.carried_fields[carry] else before[carry][n] for n, x in enumerate(new)]
            for carry, new in scanner.after.items()
        )
        triples = zip(accumulators, states, terms, strict=True)
        return flattened([*(x.step(state, term) for x, state, term in triples), *after])

    def sweep_row(row: Cursor, flat: list[Value]) -> list[Value]:
        span = extent.span
        if isinstance(span, int):
            for start in range(0, span, width):
                along = min(start, span - width)
                flat = step(row, along, start - along or None, flat)
            return flat
        whole = span & -width
        flat = build.for_loop(0, whole, width, flat, lambda at, x: step(row, at, None, x))
        if width == 1:
            return flat
        # The ragged end is a whole tile that steps back over elements already seen.
        last = span - width
        return build.if_else(
            whole < span, lambda: step(row, last, whole - last, flat), lambda: flat
        )

    def sweep_row_at(at: Index, flat: list[Value]) -> list[Value]:
        return sweep_row(cursor.moved(frame.row_axis, times(at, extent.row_step)), flat)

    flat = flattened(start)
    if isinstance(extent.rows, int):
        for at in range(extent.rows):
            flat = sweep_row_at(at, flat)
    else:
        flat = build.for_loop(0, extent.rows, 1, flat, sweep_row_at)
    states, after = unflattened(flat)
    joined = [x.joined(state) for x, state in zip(accumulators, states, strict=True)]
    return joined, {carry: [_first_column(x) for x in state] for carry, state in after.items()}


def _held(carry: Sequence[Value], kernel: Kernel) -> list[Value]:
    """Repeats each row's carry across one register, which is how the loop holds it."""
    if kernel.span_lanes == 1:
        return list(carry)
    register = 8 * kernel.vector_bytes // max(field.element.bits for field in carry)
    shape = (kernel.lanes, min(kernel.span_lanes, register))
    return [along_rows(field, shape) for field in carry]


def _first_column(held: Value) -> Value:
    if len(held.shape) == 1:
        return held
    return build.stack([build.extract(row, 0) for row in build.unstack(held)])


def _counting_from(first: Index, layout: Rows, element: ScalarType) -> Value:
    """`first` plus each element's place along the span."""
    start = build.cast("index_cast", build.as_index(first), element)
    return build.broadcast(start, layout.shape) + layout.places(element)


class _Accumulator:
    """Runs one fold on tiles of a given shape."""

    def __init__(self, fold: Fold, uniform: Scope, layout: Rows, kernel: Kernel) -> None:
        self._fold, self._uniform, self._layout = fold, uniform, layout
        tile = layout.shape
        self._register = kernel.vector_bytes // max(field.dtype.itemsize for field in fold.identity)
        self._is_pair = len(fold.identity) > 1 and all(is_float(x.dtype) for x in fold.identity)
        self._shape = tile if kernel.is_interleaved else tile[:1]
        if len(tile) == 2 and fold.commutative and not kernel.is_interleaved:
            # A wide state takes a tile in slices, which costs the same and spares registers.
            is_slow = any(is_float(field.dtype) for field in fold.identity)
            chains = 1 << ((_CHAINS - 1) // tile[0]).bit_length() if is_slow else 1
            self._shape = (tile[0], min(tile[1], self._register * chains))

    def start(self) -> list[Value]:
        return [build.broadcast(x, self._shape) for x in self._uniform.values(self._fold.identity)]

    def _combine(self, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        return apply_binary(self._uniform, self._fold.combine, left, right)

    def step(self, state: list[Value], term: list[Value]) -> list[Value]:
        tile = term[0].shape
        if len(tile) > len(self._shape):
            return self._combine(state, reduce_rows(term, self._combine, ordered=True))
        width = self._shape[-1]
        for start in range(0, tile[-1], width):
            lanes = [
                x if width == tile[-1] else each_row(x, range(start, start + width)) for x in term
            ]
            state = self._stepped(state, lanes)
        return state

    def _stepped(self, state: Sequence[Value], term: Sequence[Value]) -> list[Value]:
        """A pair takes its term one register at a time.

        LLVM keeps the order of wide steps, and so would hold each value between for the whole tile.
        """
        shape, register = state[0].shape, self._register
        if not self._is_pair or (len(shape) == 1 and (shape[0] <= register or shape[0] % register)):
            return apply_binary(self._uniform, self._fold.step, state, term)
        parts: Iterable[Sequence[Value]]
        join: Callable[[Sequence[Value]], Value]
        count, values = len(state), (*state, *term)
        if len(shape) == 2:
            parts, join = zip(*map(build.unstack, values), strict=True), build.stack
        else:
            lanes = [range(at, at + register) for at in range(0, shape[0], register)]
            parts = ([build.shuffle(x, own) for x in values] for own in lanes)
            join = build.concatenate
        stepped = [self._stepped(part[:count], part[count:]) for part in parts]
        return [join(list(field)) for field in zip(*stepped, strict=True)]

    def joined(self, state: list[Value]) -> list[Value]:
        if len(self._shape) == 1:
            return state
        state = [self._layout.to_rows(field) for field in state]
        if self._fold.kind is None:
            return reduce_rows(state, self._combine, ordered=False)
        (identity,) = self._uniform.values(self._fold.identity)
        start = build.broadcast(identity, self._shape[:1])
        return [build.multi_reduction(self._fold.kind, state[0], start, [1])]
