"""The `vector` ops that work on values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from warpfold.ir.dialects import kinds, vector
from warpfold.ir.dialects.vector.reductions import CombiningOp
from warpfold.ir.literals import Literal
from warpfold.ir.types import ScalarType, integer
from warpfold.ir.value import Value
from warpfold.sim import numbers
from warpfold.sim.lanes import (
    Array,
    Lanes,
    aligned,
    as_unsigned,
    choose,
    dtype_of,
    from_literal,
    wrap,
)
from warpfold.sim.machine import Machine, computing, moved, rule


def _spread(arrays: Sequence[Array]) -> list[Array]:
    """With one length along the threads."""
    count = max(map(len, arrays))
    return [np.broadcast_to(x, (count, *x.shape[1:])) for x in arrays]


@rule(vector.BroadcastOp)
def _broadcast(machine: Machine, operation: vector.BroadcastOp, source: Lanes) -> Lanes:
    given, shape = operation.source.shape, operation.res.shape
    padded = (1,) * (len(shape) - len(given)) + given
    return moved(lambda x: np.broadcast_to(x.reshape(-1, *padded), (len(x), *shape)), source)


@rule(vector.ShapeCastOp)
def _shape_cast(machine: Machine, operation: vector.ShapeCastOp, source: Lanes) -> Lanes:
    return moved(lambda x: x.reshape(-1, *operation.res.shape), source)


@rule(vector.TransposeOp)
def _transpose(machine: Machine, operation: vector.TransposeOp, source: Lanes) -> Lanes:
    return moved(lambda x: x.transpose(0, *(dim + 1 for dim in operation.permutation)), source)


@rule(vector.FromElementsOp)
def _from_elements(machine: Machine, operation: vector.FromElementsOp, *elements: Lanes) -> Lanes:
    shape = operation.res.shape
    return moved(lambda *parts: np.stack(_spread(parts), axis=1).reshape(-1, *shape), *elements)


@rule(vector.ShuffleOp)
def _shuffle(machine: Machine, operation: vector.ShuffleOp, *sources: Lanes) -> Lanes:
    def pick(*parts: Array) -> Array:
        slices = [x.reshape(len(x), -1, *operation.res.shape[1:]) for x in _spread(parts)]
        return np.concatenate(slices, axis=1)[:, list(operation.mask)]

    return moved(pick, *sources)


def _position(machine: Machine, position: Sequence[Value | int], whole: Value) -> list[Array]:
    """Indices along the threads and the leading dimensions."""
    indices = []
    for at, extent in zip(position, whole.shape, strict=False):
        index = machine.sound(machine.values[at]) if isinstance(at, Value) else np.array([at])
        if (place := machine.first_active((index < 0) | (index >= extent))) is not None:
            given = index[place % len(index)]
            message = f"out of bounds: {{0}} uses position {given} of a {whole.type}"
            machine.fault("out-of-bounds", message, place)
        indices.append(index % extent)
    return indices


@rule(vector.ExtractOp)
def _extract(machine: Machine, operation: vector.ExtractOp, source: Lanes, *_: Lanes) -> Lanes:
    position = _position(machine, operation.position, operation.source)
    return moved(lambda x: x[(np.arange(len(x)), *position)], source)


@rule(vector.InsertOp)
def _insert(machine: Machine, operation: vector.InsertOp, *operands: Lanes) -> Lanes:
    position = _position(machine, operation.position, operation.dest)

    def insert(part: Array, whole: Array) -> Array:
        result = _spread([whole, part, *position])[0].copy()
        result[(np.arange(len(result)), *position)] = part
        return result

    return moved(insert, *operands[:2])


def _window(
    operation: vector.ExtractStridedSliceOp | vector.InsertStridedSliceOp,
) -> tuple[slice, ...]:
    pairs = zip(operation.offsets, operation.sizes, strict=True)
    return slice(None), *(slice(first, first + size) for first, size in pairs)


@rule(vector.ExtractStridedSliceOp)
def _extract_slice(
    machine: Machine, operation: vector.ExtractStridedSliceOp, source: Lanes
) -> Lanes:
    return moved(lambda x: x[_window(operation)], source)


@rule(vector.InsertStridedSliceOp)
def _insert_slice(
    machine: Machine, operation: vector.InsertStridedSliceOp, *operands: Lanes
) -> Lanes:
    def insert(part: Array, whole: Array) -> Array:
        result = _spread([whole, part])[0].copy()
        result[_window(operation)] = part.reshape(-1, *operation.sizes)
        return result

    return moved(insert, *operands)


@rule(vector.ToElementsOp)
def _to_elements(machine: Machine, operation: vector.ToElementsOp, source: Lanes) -> list[Lanes]:
    positions = np.ndindex(operation.source.shape)
    return [moved(operator.itemgetter((slice(None), *at)), source) for at in positions]


@rule(vector.InterleaveOp)
def _interleave(machine: Machine, operation: vector.InterleaveOp, *sources: Lanes) -> Lanes:
    shape = operation.res.shape
    return moved(lambda *parts: np.stack(_spread(parts), axis=-1).reshape(-1, *shape), *sources)


@rule(vector.DeinterleaveOp)
def _deinterleave(machine: Machine, operation: vector.DeinterleaveOp, source: Lanes) -> list[Lanes]:
    return [moved(lambda x: x[..., ::2], source), moved(lambda x: x[..., 1::2], source)]


def _corner(sizes: Sequence[Array], shape: tuple[int, ...]) -> Array:
    indices = np.indices((1, *(shape or (1,))), sparse=True)[1:]
    below = (index < aligned(size, index) for index, size in zip(indices, sizes, strict=True))
    corner: Array = functools.reduce(np.logical_and, below)
    return corner.reshape(-1, *shape)


@computing(vector.ConstantMaskOp)
def _constant_mask(operation: vector.ConstantMaskOp) -> Array:
    return _corner([np.array([size]) for size in operation.sizes], operation.res.shape)


@computing(vector.CreateMaskOp)
def _create_mask(operation: vector.CreateMaskOp, *sizes: Array) -> Array:
    return _corner(sizes, operation.res.shape)


@computing(vector.StepOp)
def _step(operation: vector.StepOp) -> Array:
    return np.arange(*operation.res.shape, dtype=np.int64)[None]


@computing(vector.FMAOp, is_elementwise=True)
def _fma(operation: vector.FMAOp, *operands: Array) -> Array:
    return numbers.apply("math.fma", operation.lhs.element, *operands)


def _accumulated(kind: str, element: ScalarType, a: Array, b: Array, total: Array) -> Array:
    if kind == "add" and element.is_float:
        return numbers.apply("math.fma", element, a, b, total)
    return numbers.combine(kind, element, numbers.combine("mul", element, a, b), total)


@computing(vector.OuterProductOp)
def _outer_product(
    operation: vector.OuterProductOp, lhs: Array, rhs: Array, acc: Array | None = None
) -> Array:
    element, rhs = operation.lhs.element, rhs[:, None]
    if acc is None:
        return numbers.combine("mul", element, aligned(lhs, rhs), rhs)
    return _accumulated(operation.kind, element, aligned(lhs, rhs), rhs, acc)


@computing(vector.ContractionOp)
def _contraction(operation: vector.ContractionOp, lhs: Array, rhs: Array, total: Array) -> Array:
    given, element = operation.lhs.element, operation.res.element
    (left, right, kept), extents, reduced = operation.loops, operation.extents, operation.reduced
    steps = tuple(extents[loop] for loop in reduced)

    def by_step(factor: Array, loops: list[int]) -> Array:
        """With axes for the reduced loops, then the threads, then the result's dimensions."""
        if given != element:
            extension = "arith.extf" if given.is_float else "arith.extsi"
            factor = numbers.convert(extension, given, element, factor)
        axes = [-1, *loops, *(loop for loop in extents if loop not in loops)]
        factor = factor.reshape(factor.shape + (1,) * (len(axes) - factor.ndim))
        factor = factor.transpose([axes.index(loop) for loop in (*reduced, -1, *kept)])
        return np.broadcast_to(factor, steps + factor.shape[len(steps) :])

    lhs, rhs = by_step(lhs, left), by_step(rhs, right)
    for step in np.ndindex(steps):
        total = _accumulated(operation.kind, element, lhs[step], rhs[step], total)
    return total


@rule(vector.SignCastOp)
def _sign_cast(machine: Machine, operation: vector.SignCastOp, source: Lanes) -> Lanes:
    return source


@computing(vector.BitCastOp)
def _bitcast(operation: vector.BitCastOp, source: Array) -> Array:
    """The first element holds the lowest bits."""
    before, after = operation.source.element, operation.res.element
    shape = (len(source), *operation.res.shape)
    if before.bits == 8 * before.bytes and after.bits == 8 * after.bytes:
        return np.ascontiguousarray(source).reshape(-1).view(dtype_of(after)).reshape(shape)
    words = as_unsigned(source, before).astype(np.uint64).reshape(-1, 1)
    bits = (words >> np.arange(before.bits, dtype=np.uint64) & 1).reshape(-1, after.bits)
    joined = (bits << np.arange(after.bits, dtype=np.uint64)).sum(axis=1).reshape(shape)
    return wrap(joined, integer(after.bits)).view(dtype_of(after))


def _identity(operation: CombiningOp) -> Array:
    element = operation.source.element
    return from_literal(Literal(kinds.identity(operation.kind, element), element))


def _running(operation: CombiningOp, start: Array, slices: Sequence[Array]) -> Array:
    combine = functools.partial(numbers.combine, operation.kind, operation.source.element)
    return functools.reduce(combine, slices, start)


@computing(vector.MultiReductionOp)
def _multi_reduction(operation: vector.MultiReductionOp, source: Array, acc: Array) -> Array:
    reduced = sorted(dim + 1 for dim in operation.reduction_dims)
    slices = np.moveaxis(source, reduced, range(len(reduced)))
    return _running(operation, acc, list(slices.reshape(-1, *slices.shape[len(reduced) :])))


@computing(vector.ReductionOp)
def _reduction(operation: vector.ReductionOp, source: Array, acc: Array | None = None) -> Array:
    start = _identity(operation) if acc is None else acc
    return _running(operation, start, list(source.reshape(len(source), -1).T))


@computing(vector.ScanOp)
def _scan(operation: vector.ScanOp, source: Array, initial: Array) -> tuple[Array, Array]:
    axis = operation.reduction_dim + 1
    slices = list(np.moveaxis(source, axis, 0))
    first, *rest = slices if operation.inclusive else [initial, *slices[:-1]]
    totals = [first]
    for piece in rest:
        totals.append(_running(operation, totals[-1], [piece]))
    return np.stack(_spread(totals), axis=axis), totals[-1]


@rule(vector.MaskOp)
def _mask(machine: Machine, operation: vector.MaskOp, mask: Lanes) -> Lanes:
    masked = operation.masked
    assert isinstance(masked, CombiningOp)
    source, *rest = machine.get(masked.operands)
    neutral = Lanes(np.broadcast_to(_identity(masked)[0], (1, *masked.source.shape)))
    (result,) = machine.evaluate(masked, [choose(machine.sound(mask), source, neutral), *rest])
    return result
