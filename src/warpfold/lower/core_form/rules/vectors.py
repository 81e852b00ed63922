"""The `vector` ops that work on values, each as the element that it gives at a position."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import vector
from warpfold.ir.dialects.kinds import identity, kinds_for
from warpfold.ir.dialects.vector.reductions import CombiningOp
from warpfold.ir.types import ScalarType, VectorType, i1, i32, i64, integer
from warpfold.ir.value import Value
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.flattener import Flattener, is_small, rule
from warpfold.lower.core_form.positions import (
    Condition,
    Index,
    Position,
    add,
    all_of,
    as_value,
    below,
    branch,
    known,
    ravel,
    same,
    split,
    times,
    unravel,
)
from warpfold.lower.core_form.rules.arithmetic import Numbers, apply
from warpfold.lower.core_form.values import Array, Registers, Vector, element_at


def _either(condition: Condition, a: Value, b: Value) -> Value:
    return build.select(condition, a, b) if isinstance(condition, Value) else a if condition else b


@rule(vector.BroadcastOp)
def _broadcast(flattener: Flattener, operation: vector.BroadcastOp, source: Numbers) -> Numbers:
    given = operation.source.shape

    def element(position: Position) -> Value:
        pairs = zip(position[len(position) - len(given) :], given, strict=True)
        return element_at(source, [0 if extent == 1 else at for at, extent in pairs])

    return flattener.rearranged(operation.res, element)


@rule(vector.ShapeCastOp)
def _shape_cast(flattener: Flattener, operation: vector.ShapeCastOp, source: Vector) -> Numbers:
    old, new = operation.source.shape, operation.res.shape
    return flattener.rearranged(operation.res, lambda at: source.at(unravel(ravel(at, new), old)))


@rule(vector.TransposeOp)
def _transpose(flattener: Flattener, operation: vector.TransposeOp, source: Vector) -> Numbers:
    order = [operation.permutation.index(dim) for dim in range(len(operation.permutation))]
    return flattener.rearranged(operation.res, lambda at: source.at([at[dim] for dim in order]))


@rule(vector.SignCastOp)
def _sign_cast(flattener: Flattener, operation: Operation, source: Numbers) -> Numbers:
    return flattener.rearranged(operation.result, lambda at: element_at(source, at))


@rule(vector.FromElementsOp)
def _from_elements(flattener: Flattener, operation: Operation, *elements: Value) -> Vector:
    return Registers(operation.result.shape, elements)


@rule(vector.ToElementsOp)
def _to_elements(
    flattener: Flattener, operation: vector.ToElementsOp, source: Vector
) -> list[Value]:
    return list(map(source.at, itertools.product(*map(range, operation.source.shape))))


@rule(vector.ExtractOp)
def _extract(
    flattener: Flattener, operation: vector.ExtractOp, source: Vector, *_: Value
) -> Numbers:
    leading = flattener.numbers(operation.position)
    return flattener.rearranged(operation.res, lambda at: source.at([*leading, *at]))


@rule(vector.ExtractStridedSliceOp)
def _extract_slice(
    flattener: Flattener, operation: vector.ExtractStridedSliceOp, source: Vector
) -> Numbers:
    def element(position: Position) -> Value:
        pairs = itertools.zip_longest(position, operation.offsets, fillvalue=0)
        return source.at([add(*pair) for pair in pairs])

    return flattener.rearranged(operation.res, element)


@rule(vector.InsertOp, vector.InsertStridedSliceOp)
def _insert(
    flattener: Flattener,
    operation: vector.InsertOp | vector.InsertStridedSliceOp,
    part: Numbers,
    whole: Vector,
    *_: Value,
) -> Numbers:
    type_, shape = operation.dest.type_as(VectorType), operation.source.shape
    rank = len(type_.shape) - len(shape)
    corner: Position
    if isinstance(operation, vector.InsertOp):
        corner = [*flattener.numbers(operation.position), *[0] * len(shape)]
    else:
        corner = operation.offsets
    if is_small(type_.shape):

        def element(position: Position) -> Value:
            inner = [at - first for at, first in zip(position[rank:], corner[rank:], strict=True)]
            if not all(at in range(extent) for at, extent in zip(inner, shape, strict=True)):
                return whole.at(position)
            is_new = all_of(map(same, corner[:rank], position))
            return _either(is_new, element_at(part, inner), whole.at(position))

        return flattener.tabulate(operation.res, element)
    # A chain of inserts, or one in a loop, would otherwise copy the vector each time.
    is_reused = isinstance(whole, Array) and flattener.is_last_use(operation.dest)
    result = whole if is_reused else flattener.blank(type_, unrolled=False)
    assert isinstance(result, Array)
    flattener.copy(whole, result, type_.shape)

    def visit(at: Position) -> None:
        result.set([*corner[:rank], *map(add, corner[rank:], at)], element_at(part, at))

    flattener.each(shape, visit, unrolled=False)
    return result


@rule(vector.ShuffleOp)
def _shuffle(flattener: Flattener, operation: vector.ShuffleOp, *sources: Vector) -> Vector:
    type_, given = operation.res.type_as(VectorType), operation.first.shape
    unrolled, count = is_small(type_.shape), given[0] if given else 1
    result = flattener.blank(type_, unrolled=unrolled)

    def move(row: int, picked: int, rest: Position) -> None:
        source, first = (sources[0], picked) if picked < count else (sources[1], picked - count)
        result.set([row, *rest], source.at([first, *rest] if given else ()))

    for row, picked in enumerate(operation.mask):
        flattener.each(type_.shape[1:], functools.partial(move, row, picked), unrolled=unrolled)
    return result


@rule(vector.InterleaveOp)
def _interleave(flattener: Flattener, operation: vector.InterleaveOp, *sources: Vector) -> Numbers:
    def element(position: Position) -> Value:
        pair, side = split(position[-1], 2)
        at = [*position[:-1], pair] if operation.lhs.shape else []
        return branch(same(side, 0), lambda: [sources[0].at(at)], lambda: [sources[1].at(at)])[0]

    return flattener.tabulate(operation.res, element)


@rule(vector.DeinterleaveOp)
def _deinterleave(
    flattener: Flattener, operation: vector.DeinterleaveOp, source: Vector
) -> Sequence[Numbers]:
    def pair(position: Position) -> list[Value]:
        return [source.at([*position[:-1], add(times(position[-1], 2), side)]) for side in (0, 1)]

    return flattener.tabulate_all(operation.results, pair)


@rule(vector.ConstantMaskOp, vector.CreateMaskOp)
def _corner(
    flattener: Flattener, operation: vector.ConstantMaskOp | vector.CreateMaskOp, *_: Value
) -> Numbers:
    sizes = flattener.numbers(operation.sizes)
    return flattener.rearranged(
        operation.res, lambda at: as_value(all_of(map(below, at or [0], sizes)), i1)
    )


@rule(vector.StepOp)
def _step(flattener: Flattener, operation: vector.StepOp) -> Numbers:
    return flattener.rearranged(operation.res, lambda at: flattener.index(at[0]))


def _combine(flattener: Flattener, kind: str, element: ScalarType, a: Value, b: Value) -> Value:
    return apply(flattener, kinds_for(element)[kind], element, a, b)


def _accumulated(
    flattener: Flattener, kind: str, element: ScalarType, a: Value, b: Value, total: Value
) -> Value:
    if kind == "add" and element.is_float:
        return build.fma(a, b, total)
    return _combine(flattener, kind, element, _combine(flattener, "mul", element, a, b), total)


@rule(vector.OuterProductOp)
def _outer_product(
    flattener: Flattener, operation: vector.OuterProductOp, lhs: Vector, rhs: Numbers, *acc: Vector
) -> Numbers:
    type_ = operation.lhs.element

    def element(position: Position) -> Value:
        a, b = lhs.at(position[:1]), element_at(rhs, position[1:])
        if not acc:
            return _combine(flattener, "mul", type_, a, b)
        return _accumulated(flattener, operation.kind, type_, a, b, acc[0].at(position))

    return flattener.tabulate(operation.res, element)


@rule(vector.ContractionOp)
def _contraction(
    flattener: Flattener, operation: vector.ContractionOp, lhs: Vector, rhs: Vector, acc: Numbers
) -> Numbers:
    given, type_ = operation.lhs.element, operation.res.element
    (left, right, kept), extents, reduced = operation.loops, operation.extents, operation.reduced
    steps = [extents[loop] for loop in reduced]

    def extended(x: Value) -> Value:
        extension = "extf" if given.is_float else "extsi"
        return x if given == type_ else integers.convert(extension, x, given, type_)

    def element(position: Position) -> Value:
        def step(along: Position, total: Sequence[Value]) -> list[Value]:
            at = dict(zip([*kept, *reduced], [*position, *along], strict=True))
            a, b = lhs.at([at[loop] for loop in left]), rhs.at([at[loop] for loop in right])
            return [
                _accumulated(flattener, operation.kind, type_, extended(a), extended(b), *total)
            ]

        return flattener.fold(steps, [element_at(acc, position)], step, unrolled=unrolled)[0]

    # A loop would have to pick from registers by a chain of selects.
    unrolled = all(is_small(x.shape) for x in operation.operands)
    return flattener.tabulate(operation.res, element, unrolled=unrolled)


@rule(vector.BitCastOp)
def _bitcast(flattener: Flattener, operation: vector.BitCastOp, source: Vector) -> Numbers:
    """Moves pieces of a width that divides both. The first element holds the lowest bits."""
    before, after = operation.source.element, operation.res.element
    piece = integer(math.gcd(before.bits, after.bits))
    wide = i32 if max(before.bits, after.bits) <= 32 else i64

    def read(outer: Position, number: Index) -> Value:
        at, part = split(number, before.bits // piece.bits)
        x = source.at([*outer, at] if operation.source.shape else ())
        bits = integers.resized(build.bitcast(x, integer(x.element.bits)), wide)
        shift = integers.resized(as_value(known(times(part, piece.bits)), wide), wide)
        return integers.unsigned(bits >> shift, piece, wide)

    def element(position: Position) -> Value:
        count, (*outer, last) = after.bits // piece.bits, position or [0]
        parts = (read(outer, add(times(last, count), n)) << n * piece.bits for n in range(count))
        bits = integers.wrapped(functools.reduce(Value.__or__, parts), integer(after.bits))
        return build.bitcast(bits, after) if after.is_float else integers.resized(bits, held)

    held = flattener.held(after)
    if before.bits == after.bits and flattener.held(before).bits == held.bits:
        return flattener.rearranged(operation.res, lambda at: build.bitcast(source.at(at), held))
    return flattener.tabulate(operation.res, element)


def _identity(flattener: Flattener, operation: CombiningOp) -> Value:
    element = flattener.sized(operation.source.element)
    return flattener.constant(identity(operation.kind, element), element)


@rule(vector.MultiReductionOp, vector.ReductionOp)
def _reduce(
    flattener: Flattener, operation: CombiningOp, source: Vector, acc: Numbers | None = None
) -> Numbers:
    shape, type_ = operation.source.shape, operation.source.element
    start, unrolled = _identity(flattener, operation) if acc is None else acc, is_small(shape)
    reduced = sorted(getattr(operation, "reduction_dims", range(len(shape))))

    def element(kept: Position) -> Value:
        def step(along: Position, total: Sequence[Value]) -> list[Value]:
            outer, inner = iter(kept), iter(along)
            position = [next(inner if dim in reduced else outer) for dim in range(len(shape))]
            return [_combine(flattener, operation.kind, type_, total[0], source.at(position))]

        extents = [shape[dim] for dim in reduced]
        return flattener.fold(extents, [element_at(start, kept)], step, unrolled=unrolled)[0]

    return flattener.tabulate(operation.result, element, unrolled=unrolled)


@rule(vector.MaskOp)
def _mask(flattener: Flattener, operation: vector.MaskOp, mask: Vector) -> Numbers:
    masked = operation.body.entry.operations[0]
    assert isinstance(masked, CombiningOp)
    source, *acc = (flattener.values[x] for x in masked.operands)
    neutral = _identity(flattener, masked)
    enabled = Vector(lambda at: build.select(mask.at(at), source.at(at), neutral))
    return _reduce(flattener, masked, enabled, *acc)


@rule(vector.ScanOp)
def _scan(
    flattener: Flattener, operation: vector.ScanOp, source: Vector, initial: Vector
) -> list[Numbers]:
    type_, axis = operation.source.type_as(VectorType), operation.reduction_dim
    unrolled = is_small(type_.shape)
    result = flattener.blank(type_, unrolled=unrolled)

    def last_total(kept: Position) -> Value:
        def place(at: Index) -> Position:
            return [*kept[:axis], at, *kept[axis:]]

        def step(done: Position, total: Sequence[Value]) -> list[Value]:
            term = source.at(place(add(done[0], int(operation.inclusive))))
            new = _combine(flattener, operation.kind, type_.element, total[0], term)
            result.set(place(add(done[0], 1)), new)
            return [new]

        first = source.at(place(0)) if operation.inclusive else initial.at(kept)
        result.set(place(0), first)
        return flattener.fold([type_.shape[axis] - 1], [first], step, unrolled=unrolled)[0]

    return [result, flattener.tabulate(operation.accumulated_value, last_total, unrolled=unrolled)]
