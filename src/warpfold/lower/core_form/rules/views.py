"""The ops that make memrefs, describe them, or look at them anew."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, memref, vector
from warpfold.ir.dialects.memref.buffers import AllocationOp
from warpfold.ir.types import PRIVATE, WORKGROUP, MemRefType, lane_count
from warpfold.ir.value import Value
from warpfold.lower.core_form.flattener import Flattener, rule
from warpfold.lower.core_form.positions import (
    Index,
    add,
    below,
    dense_strides,
    known,
    pick,
    product,
    same,
    split,
    times,
)
from warpfold.lower.core_form.rules.accesses import copy_items
from warpfold.lower.core_form.values import Lowered, View
from warpfold.lower.errors import refusal


def _lanes(value: Value) -> int:
    return lane_count(value.type_as(MemRefType).item)


def _sizes(result: Value, dynamic: Sequence[Value]) -> list[Index]:
    given = map(known, dynamic)
    return [next(given) if x is None else x for x in result.type_as(MemRefType).shape]


@rule(memref.AllocOp, memref.AllocaOp)
def _allocate(
    flattener: Flattener, operation: AllocationOp | memref.ReallocOp, *dynamic: Value
) -> View:
    result = operation.memref
    type_, sizes = result.type_as(MemRefType), _sizes(result, dynamic)
    shape = tuple(size for size in sizes if isinstance(size, int) and size >= 0)
    if len(shape) < len(sizes):
        raise refusal(operation, "needs constant sizes on a device; allocate the most it can need")
    origin = flattener.memory.origins.origin(result)
    space = WORKGROUP if type_.is_shared else PRIVATE
    return flattener.memory.add_local(origin, replace(type_, shape=shape), space, result.hint)


@rule(memref.ReallocOp)
def _reallocate(
    flattener: Flattener, operation: memref.ReallocOp, source: View, *size: Value
) -> View:
    if operation.memref.type_as(MemRefType).is_shared:
        raise refusal(operation, "cannot resize shared memory; allocate the most it can need")
    target = _allocate(flattener, operation, *size)
    (old,), (new,) = source.sizes, target.sizes
    kept = pick(below(old, new), old, new, flattener.index_type)
    copy_items(flattener, replace(source, sizes=[kept]), target, operation.source)
    return target


@rule(memref.GetGlobalOp)
def _get_global(flattener: Flattener, operation: memref.GetGlobalOp) -> View:
    definition = flattener.program.structure.definitions[operation]
    assert isinstance(definition, memref.GlobalOp)
    return flattener.memory.add_global(definition)


@rule(gpu.DynamicSharedMemoryOp)
def _dynamic_shared_memory(flattener: Flattener, operation: Operation) -> None:
    raise refusal(operation, "has a size only in a launch; use a workgroup buffer of static shape")


@rule(memref.DeallocOp, memref.PrefetchOp)
def _nothing(flattener: Flattener, operation: Operation, *_: Lowered) -> None:
    """A kernel's buffers last as long as its workgroup, and a prefetch is only a hint."""


@rule(memref.CastOp, memref.MemorySpaceCastOp, memref.AssumeAlignmentOp)
def _cast(flattener: Flattener, operation: Operation, source: View) -> View:
    type_ = operation.result.type
    if not isinstance(type_, MemRefType):
        return source
    if len(type_.shape) != len(source.sizes):
        raise refusal(operation, f"is given a memref of rank {len(source.sizes)}; keep that rank")
    pairs = zip(type_.shape, source.sizes, strict=True)
    return replace(source, sizes=[old if new is None else new for new, old in pairs])


@rule(memref.RankOp)
def _rank(flattener: Flattener, operation: Operation, source: View) -> Value:
    return flattener.index(len(source.sizes))


@rule(memref.DimOp)
def _dim(flattener: Flattener, operation: Operation, source: View, dimension: Value) -> Value:
    size: Index = source.sizes[0] if source.sizes else 0
    for axis, other in enumerate(source.sizes[1:], 1):
        size = pick(same(known(dimension), axis), other, size, flattener.index_type)
    return flattener.index(size)


@rule(memref.ViewOp)
def _view(
    flattener: Flattener, operation: memref.ViewOp, source: View, shift: Value, *dynamic: Value
) -> View:
    element, first = operation.res.element, add(source.offset, known(shift))
    if isinstance(first, int) and first % element.bytes:
        raise refusal(operation, f"starts inside an {element}; shift by a multiple of its size")
    start, sizes = split(first, element.bytes)[0], _sizes(operation.res, dynamic)
    strides = dense_strides(sizes, _lanes(operation.res))
    return replace(source, base=start, offset=start, sizes=sizes, strides=strides)


@rule(vector.TypeCastOp)
def _type_cast(flattener: Flattener, operation: vector.TypeCastOp, source: View) -> View:
    sizes = _sizes(operation.res, ())
    strides = dense_strides(sizes, _lanes(operation.res))
    return replace(source, base=source.offset, sizes=sizes, strides=strides)


@rule(memref.ExtractStridedMetadataOp)
def _metadata(
    flattener: Flattener, operation: memref.ExtractStridedMetadataOp, source: View
) -> list[Lowered]:
    lanes = _lanes(operation.source)
    offset, *strides = (x // lanes for x in (source.offset - source.base, *source.strides))
    base = replace(source, offset=source.base, sizes=(), strides=())
    return [base, *map(flattener.index, (offset, *source.sizes, *strides))]


@rule(memref.ReinterpretCastOp)
def _reinterpret(
    flattener: Flattener, operation: memref.ReinterpretCastOp, source: View, *_: Value
) -> View:
    mixed = [*operation.offsets, *operation.strides]
    offset, *strides = (times(x, _lanes(operation.res)) for x in flattener.numbers(mixed))
    sizes = flattener.numbers(operation.sizes)
    return replace(source, offset=add(source.base, offset), sizes=sizes, strides=strides)


@rule(memref.SubViewOp)
def _subview(flattener: Flattener, operation: memref.SubViewOp, source: View, *_: Value) -> View:
    sizes, steps = flattener.numbers(operation.sizes), flattener.numbers(operation.strides)
    kept = operation.kept_dimensions
    return replace(
        source,
        offset=source.place(flattener.numbers(operation.offsets)),
        sizes=[sizes[dim] for dim in kept],
        strides=[times(source.strides[dim], steps[dim]) for dim in kept],
    )


@rule(memref.CollapseShapeOp)
def _collapse(flattener: Flattener, operation: memref.CollapseShapeOp, source: View) -> View:
    sizes, strides = [], []
    for group in operation.groups:
        size, stride = source.sizes[group[-1]], source.strides[group[-1]]
        for dim in reversed(group[:-1]):
            if operation.source.type_as(MemRefType).layout:
                # The stride of an extent of 1 could be anything.
                stride = pick(same(size, 1), source.strides[dim], stride, flattener.index_type)
            size = times(size, source.sizes[dim])
        sizes.append(size)
        strides.append(stride)
    return replace(source, sizes=sizes, strides=strides)


@rule(memref.ExpandShapeOp)
def _expand(flattener: Flattener, operation: memref.ExpandShapeOp, source: View, *_: Value) -> View:
    sizes = flattener.numbers(operation.output_shape)
    strides = [
        times(stride, product(sizes[dim + 1 : group[-1] + 1]))
        for group, stride in zip(operation.groups, source.strides, strict=True)
        for dim in group
    ]
    return replace(source, sizes=sizes, strides=strides or [_lanes(operation.res)] * len(sizes))
