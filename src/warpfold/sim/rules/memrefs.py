"""`memref`, and the `gpu` ops that manage memory from the host."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from warpfold.ir import limits
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.dialects.gpu.host import AsyncOp
from warpfold.ir.dialects.memref.buffers import AllocationOp
from warpfold.ir.literals import Literal
from warpfold.ir.types import MemRefType
from warpfold.ir.value import Value
from warpfold.sim import access
from warpfold.sim.lanes import Array, Lanes, from_literal, take
from warpfold.sim.machine import Machine, rule
from warpfold.sim.memory import Descriptor, Scope, columns_of, contiguous_strides

_LIMITS: dict[Scope, int] = {
    "global": limits.ALLOCATION_BYTES,
    "shared": limits.SHARED_BYTES,
    "private": limits.PRIVATE_BYTES,
}


def tokens(operation: Operation) -> list[Lanes]:
    """The result of an op that is marked `async`. It has finished already."""
    is_async = isinstance(operation, AsyncOp) and operation.async_token is not None
    return [Lanes(np.zeros(1, bool))] * is_async


def require_extents(machine: Machine, sizes: Array) -> Array:
    machine.forbid(sizes < 0, "other", "{0} asks for a memref with a negative extent")
    return sizes


def extents(machine: Machine, type_: MemRefType, dynamic: Sequence[Lanes]) -> Array:
    given = map(machine.sound, dynamic)
    sizes = columns_of([next(given) if extent is None else extent for extent in type_.shape])
    return require_extents(machine, sizes)


def allocate(
    machine: Machine, type_: MemRefType, scope: Scope, dynamic: Sequence[Lanes] = ()
) -> Lanes:
    sizes, batch = extents(machine, type_, dynamic), machine.batch
    largest = take(sizes, np.flatnonzero(machine.mask)).max(axis=0).tolist()
    size = math.prod(largest) * type_.item_bytes
    if size > _LIMITS[scope]:
        message = f"{size:,} bytes of {scope} memory are more than the limit of {_LIMITS[scope]:,}"
        machine.fault("other", message)
    copies = {"global": 1, "shared": len(batch.groups), "private": batch.count}[scope]
    number = machine.program.memory.allocate(size, type_.element.bytes, scope, copies)
    strides = contiguous_strides(sizes, type_.item_bytes)
    start = np.zeros(1, int)
    return Lanes(Descriptor(np.array([number]), start, sizes, strides, start).packed())


def ranked_type(value: Value, lanes: Lanes) -> MemRefType:
    """The type of a memref, with the rank that it has at run time."""
    item = getattr(value.type, "item")  # noqa: B009  (ranked or not)
    return MemRefType((None,) * Descriptor.of(lanes.data).sizes.shape[1], item)


@rule(memref.AllocOp, memref.AllocaOp, gpu.AllocOp)
def _allocate(machine: Machine, operation: AllocationOp, *operands: Lanes) -> list[Lanes]:
    type_, sizes = operation.memref.type_as(MemRefType), machine.get(operation.sizes)
    if not machine.detector:
        return [allocate(machine, type_, "global", sizes), *tokens(operation)]
    if isinstance(operation, gpu.AllocOp):
        machine.on_host()
    if not type_.is_shared:
        return [allocate(machine, type_, "private", sizes)]
    if operation not in machine.shared:
        machine.shared[operation] = allocate(machine, type_, "shared", sizes)
    return [machine.shared[operation]]


@rule(memref.DeallocOp, gpu.DeallocOp)
def _free(machine: Machine, operation: Operation, *operands: Lanes) -> list[Lanes]:
    # A kernel's buffers last as long as its workgroup.
    if machine.detector:
        return tokens(operation)
    (number,) = Descriptor.of(operands[-1].data).buffer
    if not machine.program.memory.buffers.pop(number, None):
        machine.fault("other", "the memref has been freed already")
    return tokens(operation)


@rule(memref.ReallocOp)
def _reallocate(
    machine: Machine, operation: memref.ReallocOp, source: Lanes, *size: Lanes
) -> Lanes:
    type_ = operation.memref.type_as(MemRefType)
    if type_.is_shared:
        machine.on_host()
    target = allocate(machine, type_, "private" if machine.detector else "global", size)
    old, new = Descriptor.of(source.data), Descriptor.of(target.data)
    kept = np.minimum(old.sizes, new.sizes)
    before, after = (
        access.whole(machine, type_, Lanes(x._replace(sizes=kept).packed())) for x in (old, new)
    )
    access.write(machine, after, access.read(machine, before))
    _free(machine, operation, source)
    return target


@rule(memref.GetGlobalOp)
def _get_global(machine: Machine, operation: memref.GetGlobalOp) -> Lanes:
    definition = machine.program.targets[operation]
    assert isinstance(definition, memref.GlobalOp)
    is_shared = definition.type.is_shared and machine.detector is not None
    made = machine.shared if is_shared else machine.program.globals
    if definition not in made:
        made[definition] = allocate(machine, definition.type, "shared" if is_shared else "global")
        buffer = machine.program.memory.buffers[made[definition].data[0, 0]]
        if isinstance(definition.initial_value, Literal) and not is_shared:
            buffer.bytes[: buffer.size] = from_literal(definition.initial_value).ravel().view("u1")
        buffer.bytes.flags.writeable = not definition.constant
    return made[definition]


@rule(memref.LoadOp)
def _load(machine: Machine, operation: memref.LoadOp, base: Lanes, *indices: Lanes) -> Lanes:
    return access.read(machine, access.locate(machine, operation.memref_type, base, indices))


@rule(memref.StoreOp)
def _store(
    machine: Machine, operation: memref.StoreOp, value: Lanes, base: Lanes, *indices: Lanes
) -> None:
    access.write(machine, access.locate(machine, operation.memref_type, base, indices), value)


@rule(memref.CopyOp, gpu.MemcpyOp)
def _copy(machine: Machine, operation: memref.CopyOp | gpu.MemcpyOp, *_: Lanes) -> list[Lanes]:
    source, target = machine.get([operation.source, operation.target])
    shapes = [Descriptor.of(x.data).sizes for x in (source, target)]
    ranks_differ = shapes[0].shape[1] != shapes[1].shape[1]
    if ranks_differ or machine.first_active(np.not_equal(*shapes)) is not None:
        machine.fault("out-of-bounds", "out of bounds: a copy between memrefs of different shapes")
    type_ = ranked_type(operation.source, source)
    items = access.read(machine, access.whole(machine, type_, source))
    access.write(machine, access.whole(machine, type_, target), items)
    return tokens(operation)


@rule(gpu.MemsetOp)
def _fill(machine: Machine, operation: gpu.MemsetOp, *_: Lanes) -> list[Lanes]:
    machine.on_host()
    target, value = machine.get([operation.target, operation.value])
    addresses = access.whole(machine, operation.target.type_as(MemRefType), target)
    access.write(machine, addresses, value)
    return tokens(operation)


@rule(memref.PrefetchOp, gpu.HostRegisterOp, gpu.HostUnregisterOp, gpu.WaitOp)
def _nothing(machine: Machine, operation: Operation, *_: Lanes) -> list[Lanes]:
    return tokens(operation)


def require_type(machine: Machine, type_: MemRefType, value: Lanes) -> None:
    """Report a memref whose extents are not those that a type promises."""
    sizes = Descriptor.of(value.data).sizes
    pairs = zip(type_.shape, sizes.T, strict=False)
    wrong = (machine.first_active(size != extent) for extent, size in pairs if extent is not None)
    if len(type_.shape) != sizes.shape[1] or any(place is not None for place in wrong):
        shape = tuple(sizes[machine.mask.argmax() % len(sizes)].tolist())
        machine.fault("other", f"a memref of shape {shape} is not a {type_}")
