"""The ops that describe a buffer, or look at it anew, and touch none of its items."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from warpfold.ir.core import Operation
from warpfold.ir.dialects import memref, vector
from warpfold.ir.types import MemRefType
from warpfold.ir.value import Value
from warpfold.sim.lanes import Array, Lanes
from warpfold.sim.machine import Machine, rule
from warpfold.sim.memory import Descriptor, columns_of, contiguous_strides
from warpfold.sim.rules.memrefs import extents, require_extents, require_type


def _numbers(machine: Machine, mixed: Sequence[Value | int]) -> Array:
    return columns_of(
        [machine.sound(machine.values[x]) if isinstance(x, Value) else x for x in mixed]
    )


def _described(machine: Machine, source: Lanes) -> Descriptor:
    return Descriptor.of(machine.sound(source))


@rule(memref.RankOp)
def _rank(machine: Machine, operation: memref.RankOp, source: Lanes) -> Lanes:
    return Lanes(np.array([_described(machine, source).sizes.shape[1]]))


@rule(memref.DimOp)
def _dim(machine: Machine, operation: memref.DimOp, source: Lanes, dimension: Lanes) -> Lanes:
    sizes, axis = _described(machine, source).sizes, machine.sound(dimension)
    rank = sizes.shape[1]
    message = f"out of bounds: {{0}} asks for a dimension that a memref of rank {rank} lacks"
    machine.forbid((axis < 0) | (axis >= rank), "out-of-bounds", message)
    return Lanes(np.take_along_axis(sizes, axis[:, None] % rank, axis=1)[:, 0])


@rule(memref.CastOp, memref.MemorySpaceCastOp, memref.AssumeAlignmentOp)
def _cast(machine: Machine, operation: Operation, source: Lanes) -> Lanes:
    if isinstance(operation.result.type, MemRefType):
        require_type(machine, operation.result.type, source)
    return source


def _contiguous(
    machine: Machine, result: Value, buffer: Array, start: Array, dynamic: Sequence[Lanes] = ()
) -> Lanes:
    type_ = result.type_as(MemRefType)
    sizes = extents(machine, type_, dynamic)
    strides = contiguous_strides(sizes, type_.item_bytes)
    return Lanes(Descriptor(buffer, start, sizes, strides, start).packed())


@rule(memref.ViewOp)
def _view(
    machine: Machine, operation: memref.ViewOp, source: Lanes, shift: Lanes, *dynamic: Lanes
) -> Lanes:
    old = _described(machine, source)
    start = old.offset + machine.sound(shift)
    return _contiguous(machine, operation.res, old.buffer, start, dynamic)


@rule(vector.TypeCastOp)
def _type_cast(machine: Machine, operation: vector.TypeCastOp, source: Lanes) -> Lanes:
    old = _described(machine, source)
    return _contiguous(machine, operation.res, old.buffer, old.offset)


@rule(memref.ExtractStridedMetadataOp)
def _metadata(
    machine: Machine, operation: memref.ExtractStridedMetadataOp, source: Lanes
) -> list[Lanes]:
    old, unit = _described(machine, source), operation.source.type_as(MemRefType).item_bytes
    base = Descriptor(old.buffer, old.base, columns_of([]), columns_of([]), old.base)
    numbers = [(old.offset - old.base) // unit, *old.sizes.T, *old.strides.T // unit]
    return [Lanes(base.packed()), *map(Lanes, numbers)]


@rule(memref.ReinterpretCastOp)
def _reinterpret(
    machine: Machine, operation: memref.ReinterpretCastOp, source: Lanes, *_: Lanes
) -> Lanes:
    old, unit = _described(machine, source), operation.res.type_as(MemRefType).item_bytes
    new = old._replace(
        offset=old.base + _numbers(machine, operation.offsets)[:, 0] * unit,
        sizes=require_extents(machine, _numbers(machine, operation.sizes)),
        strides=_numbers(machine, operation.strides) * unit,
    )
    return Lanes(new.packed())


@rule(memref.SubViewOp)
def _subview(machine: Machine, operation: memref.SubViewOp, source: Lanes, *_: Lanes) -> Lanes:
    old, kept = _described(machine, source), operation.kept_dimensions
    first, steps = _numbers(machine, operation.offsets), _numbers(machine, operation.strides)
    sizes = require_extents(machine, _numbers(machine, operation.sizes))
    last = first + (sizes - 1) * steps
    is_outside = (np.minimum(first, last) < 0) | (np.maximum(first, last) >= old.sizes)
    if (place := machine.first_active(is_outside & (sizes > 0))) is not None:
        shape = tuple(old.sizes[place % len(old.sizes)].tolist())
        message = f"out of bounds: {{0}} takes a subview that reaches outside the shape {shape}"
        machine.fault("out-of-bounds", message, place)
    new = old._replace(
        offset=old.offset + (first * old.strides).sum(axis=1),
        sizes=sizes[:, kept],
        strides=(old.strides * steps)[:, kept],
    )
    return Lanes(new.packed())


@rule(memref.CollapseShapeOp)
def _collapse(machine: Machine, operation: memref.CollapseShapeOp, source: Lanes) -> Lanes:
    old, sizes, strides = _described(machine, source), [], []
    for group in operation.groups:
        size, stride = old.sizes[:, group[-1]], old.strides[:, group[-1]]
        for dim in reversed(group[:-1]):
            outer_size, outer_stride = old.sizes[:, dim], old.strides[:, dim]
            stride = np.where(size == 1, outer_stride, stride)
            has_gaps = (outer_size > 1) & (size > 0) & (outer_stride != size * stride)
            machine.forbid(has_gaps, "other", "{0} merges dimensions that have gaps between them")
            size = size * outer_size
        sizes.append(size)
        strides.append(stride)
    return Lanes(old._replace(sizes=columns_of(sizes), strides=columns_of(strides)).packed())


@rule(memref.ExpandShapeOp)
def _expand(machine: Machine, operation: memref.ExpandShapeOp, source: Lanes, *_: Lanes) -> Lanes:
    old = _described(machine, source)
    sizes = require_extents(machine, _numbers(machine, operation.output_shape))
    strides: list[Array | int] = [operation.res.type_as(MemRefType).item_bytes] * sizes.shape[1]
    for group, size, stride in zip(operation.groups, old.sizes.T, old.strides.T, strict=True):
        message = "{0} splits a dimension into extents whose product is not its own"
        machine.forbid(sizes[:, group].prod(axis=1) != size, "other", message)
        for dim in group:
            strides[dim] = stride * sizes[:, dim + 1 : group[-1] + 1].prod(axis=1)
    return Lanes(old._replace(sizes=sizes, strides=columns_of(strides)).packed())
