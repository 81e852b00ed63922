"""The `vector` ops that read and write memory."""

from __future__ import annotations

import numpy as np

from warpfold.ir.dialects import vector
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.dialects.vector.masked import IndexedAccessOp, MaskedAccessOp, PackedAccessOp
from warpfold.ir.dialects.vector.transfers import TransferOp
from warpfold.sim import access
from warpfold.sim.lanes import Array, Lanes, aligned, as_signed, choose
from warpfold.sim.machine import Machine, moved, rule
from warpfold.sim.memory import Descriptor


def _block(machine: Machine, operation: AccessOp, shape: tuple[int, ...]) -> list[Array]:
    return access.block_indices([*map(machine.sound, machine.get(operation.indices))], shape)


def _carried(machine: Machine, operation: AccessOp, indices: list[Array]) -> list[Array]:
    """A vector that starts inside a row runs on into the next, if that follows without a gap."""
    descriptor, indices = Descriptor.of(machine.values[operation.base].data), list(indices)
    for axis in range(len(indices) - 1, 0, -1):
        start, size = machine.values[operation.indices[axis]].data, descriptor.sizes[:, axis]
        is_dense = descriptor.strides[:, axis - 1] == descriptor.strides[:, axis] * size
        runs_on = aligned(is_dense & (start >= 0) & (start < size), indices[axis])
        size = aligned(size, indices[axis])
        rows = np.where(runs_on, indices[axis] // np.maximum(size, 1), 0)
        if rows.any():
            indices[axis - 1], indices[axis] = indices[axis - 1] + rows, indices[axis] - rows * size
    return indices


def _locate(
    machine: Machine, operation: AccessOp, indices: list[Array], enabled: Array | None = None
) -> access.Addresses:
    base = machine.values[operation.base]
    if machine.program.may_cross_rows:
        indices = _carried(machine, operation, indices)
    return access.locate(machine, operation.memref_type, base, indices, enabled)


def _whole_block(machine: Machine, operation: AccessOp, shape: tuple[int, ...]) -> access.Addresses:
    is_one_item = bool(operation.memref_type.item.shape)
    return _locate(machine, operation, _block(machine, operation, () if is_one_item else shape))


@rule(vector.LoadOp)
def _load(machine: Machine, operation: vector.LoadOp, *_: Lanes) -> Lanes:
    return access.read(machine, _whole_block(machine, operation, operation.res.shape))


@rule(vector.StoreOp)
def _store(machine: Machine, operation: vector.StoreOp, value: Lanes, *_: Lanes) -> None:
    access.write(machine, _whole_block(machine, operation, operation.value.shape), value)


def _masked(machine: Machine, operation: MaskedAccessOp) -> access.Addresses:
    enabled = machine.sound(machine.values[operation.mask])
    if isinstance(operation, IndexedAccessOp):
        used = choose(enabled, machine.values[operation.offsets], Lanes(np.zeros_like(enabled)))
        steps = as_signed(machine.sound(used), operation.offsets.element)
    elif isinstance(operation, PackedAccessOp):
        steps = enabled.cumsum(axis=1) - 1
    else:
        return _locate(machine, operation, _block(machine, operation, enabled.shape[1:]), enabled)
    *outer, last = (aligned(start, steps) for start in _block(machine, operation, ()))
    return _locate(machine, operation, [*outer, last + steps], enabled)


@rule(vector.MaskedLoadOp, vector.ExpandLoadOp, vector.GatherOp)
def _masked_load(machine: Machine, operation: MaskedAccessOp, *_: Lanes) -> Lanes:
    mask, otherwise = machine.get([operation.mask, operation.value])
    return choose(mask.data, access.read(machine, _masked(machine, operation)), otherwise)


@rule(vector.MaskedStoreOp, vector.CompressStoreOp, vector.ScatterOp)
def _masked_store(machine: Machine, operation: MaskedAccessOp, *_: Lanes) -> None:
    access.write(machine, _masked(machine, operation), machine.values[operation.value])


def _transferred(machine: Machine, operation: TransferOp) -> tuple[access.Addresses, Array]:
    """The block, with the memref's rank and order, and which of its elements are moved."""
    extents, sizes = operation.extents, Descriptor.of(machine.values[operation.base].data).sizes
    shape = tuple(extents.get(dim, 1) for dim in range(len(operation.indices)))
    indices, enabled = _block(machine, operation, shape), np.ones((1, *shape), bool)
    if operation.mask is not None:
        enabled = machine.sound(machine.values[operation.mask]).reshape(-1, *shape)
    promises = operation.in_bounds or [False] * len(operation.vector.shape)
    for dim, is_inside in zip(operation.dimensions, promises, strict=True):
        if dim is not None and not is_inside:
            enabled = enabled & (indices[dim] < aligned(sizes[:, dim], enabled))
    return _locate(machine, operation, indices, enabled), enabled


def _memory_order(operation: TransferOp) -> Array:
    """The axes of a vector's array as they lie in memory. Those that repeat come first."""
    return np.argsort([-2, *(-1 if dim is None else dim for dim in operation.dimensions)])


@rule(vector.TransferReadOp)
def _transfer_read(machine: Machine, operation: vector.TransferReadOp, *_: Lanes) -> Lanes:
    addresses, enabled = _transferred(machine, operation)
    padding = moved(lambda x: aligned(x, enabled), machine.values[operation.padding])
    block = choose(enabled, access.read(machine, addresses), padding)
    shape = (1,) * operation.dimensions.count(None) + tuple(operation.extents.values())

    def arrange(x: Array) -> Array:
        turned = x.reshape(len(x), *shape).transpose(np.argsort(_memory_order(operation)))
        return np.broadcast_to(turned, (len(x), *operation.res.shape))

    return moved(arrange, block)


@rule(vector.TransferWriteOp)
def _transfer_write(
    machine: Machine, operation: vector.TransferWriteOp, value: Lanes, *_: Lanes
) -> None:
    (addresses, enabled), order = _transferred(machine, operation), _memory_order(operation)
    block = moved(lambda x: x.transpose(order).reshape(-1, *enabled.shape[1:]), value)
    access.write(machine, addresses, block)
