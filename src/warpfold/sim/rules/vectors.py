"""`vector`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from warpfold.ir.dialects import kinds, vector
from warpfold.ir.dialects.vector.memory import VectorAccessOp
from warpfold.ir.dialects.vector.reductions import CombiningOp
from warpfold.ir.literals import Literal
from warpfold.ir.types import ScalarType
from warpfold.ir.value import Value
from warpfold.sim import access, numbers
from warpfold.sim.lanes import Array, Lanes, as_unsigned, choose, dtype_of, from_literal, wrap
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
    return wrap(joined, ScalarType("bits", after.bits)).view(dtype_of(after))


def _block(machine: Machine, operation: VectorAccessOp, shape: tuple[int, ...]) -> access.Addresses:
    type_ = operation.memref_type
    base, *indices = machine.get([operation.base, *operation.indices])
    block = access.block_indices([*map(machine.sound, indices)], () if type_.item.shape else shape)
    return access.locate(machine, type_, base, block)


@rule(vector.LoadOp)
def _load(machine: Machine, operation: vector.LoadOp, *_: Lanes) -> Lanes:
    return access.read(machine, _block(machine, operation, operation.res.shape))


@rule(vector.StoreOp)
def _store(machine: Machine, operation: vector.StoreOp, value: Lanes, *_: Lanes) -> None:
    access.write(machine, _block(machine, operation, operation.value.shape), value)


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
