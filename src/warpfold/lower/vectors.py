"""`vector.multi_reduction`, `vector.scan` and `vector.mask` as operations on 1-D vectors.

Elements meet in index order, starting from the accumulator, so floats keep their bits. (`lanes`
reduces by trees instead, for the CPU's kernels, which allow any order.)
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import vector
from warpfold.ir.dialects.kinds import identity, kinds_for
from warpfold.ir.types import ScalarType, Type, VectorType, integer
from warpfold.ir.value import Value


def expand_mask(operation: Operation) -> Value | None:
    """Put the identity in place of what is masked off."""
    if not isinstance(operation, vector.MaskOp):
        return None
    masked = operation.masked
    assert isinstance(masked, vector.MultiReductionOp | vector.ReductionOp)
    source, element = masked.source, _signless(masked.source.element)
    neutral = build.constant(identity(masked.kind, element), VectorType(source.shape, element))
    masked.source = build.select(operation.mask, source, _bitcast(neutral, source.element))
    return build.emit(masked).result


def expand_inner_parallel(operation: Operation) -> Value | None:
    """One elementwise op, over all the outputs, for each step along the reduced dimensions."""
    if not isinstance(operation, vector.MultiReductionOp):
        return None
    reduced, kept = _split_dims(operation.source, operation.reduction_dims)
    steps = _rows(operation.source, reduced, kept)
    total = functools.reduce(_combine(operation.kind), steps, _flatten(operation.acc))
    return _restore(total, operation.dest.type)


def expand_inner_reduction(operation: Operation) -> Value | None:
    """One `vector.reduction` for each output."""
    if not isinstance(operation, vector.MultiReductionOp):
        return None
    reduced, kept = _split_dims(operation.source, operation.reduction_dims)
    rows, acc = _rows(operation.source, kept, reduced), _flatten(operation.acc)
    outputs = [
        build.emit(vector.ReductionOp(operation.kind, row, start)).result
        for row, start in zip(rows, build.unstack(acc), strict=True)
    ]
    gathered = build.emit(vector.FromElementsOp(outputs, acc.type_as(VectorType))).result
    return _restore(gathered, operation.dest.type)


def expand_scan(operation: Operation) -> list[Value] | None:
    """One elementwise op for each step along the scanned dimension."""
    if not isinstance(operation, vector.ScanOp):
        return None
    source = operation.source
    scanned, kept = _split_dims(source, [operation.reduction_dim])
    steps = _rows(source, scanned, kept)
    if not operation.inclusive:
        steps = [_flatten(operation.initial_value), *steps[:-1]]
    totals = list(itertools.accumulate(steps, _combine(operation.kind)))
    order = scanned + kept
    moved = VectorType(tuple(source.shape[dim] for dim in order), source.element)
    stacked = _restore(build.stack(totals), moved)
    return [
        _transpose(stacked, [order.index(dim) for dim in range(len(order))]),
        _restore(totals[-1], operation.accumulated_value.type),
    ]


def _combine(kind: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: build.apply(kinds_for(a.element)[kind], a, b)


def _split_dims(source: Value, dims: Sequence[int]) -> tuple[list[int], list[int]]:
    """These dimensions and the others, each in ascending order."""
    return sorted(dims), [dim for dim in range(len(source.shape)) if dim not in dims]


def _rows(source: Value, outer: list[int], inner: list[int]) -> list[Value]:
    """For each position along `outer`, the elements along `inner` as a signless 1-D vector."""
    shape = tuple(math.prod(source.shape[dim] for dim in dims) for dims in (outer, inner))
    matrix = _reshape(_transpose(source, outer + inner), shape)
    return build.unstack(_bitcast(matrix, _signless(source.element)))


def _flatten(value: Value) -> Value:
    """A scalar or a vector of any rank as a signless 1-D vector."""
    if isinstance(value.type, ScalarType):
        value = build.broadcast(value, (1,))
    return _bitcast(_reshape(value, (math.prod(value.shape),)), _signless(value.element))


def _restore(flat: Value, type_: Type) -> Value:
    """The inverse of `_flatten`."""
    assert isinstance(type_, ScalarType | VectorType)
    flat = _bitcast(flat, type_.element)
    return build.extract(flat, 0) if isinstance(type_, ScalarType) else _reshape(flat, type_.shape)


def _signless(element: ScalarType) -> ScalarType:
    return element if element.is_signless else integer(element.bits)


def _bitcast(value: Value, element: ScalarType) -> Value:
    if value.element == element:
        return value
    return build.emit(vector.BitCastOp(value, element)).result


def _reshape(value: Value, shape: tuple[int, ...]) -> Value:
    return value if value.shape == shape else build.emit(vector.ShapeCastOp(value, shape)).result


def _transpose(value: Value, order: list[int]) -> Value:
    return value if order == sorted(order) else build.emit(vector.TransposeOp(value, order)).result
