"""Warp matrices. Element e, in row order, is held by lane e % W in its slot e // W."""

from __future__ import annotations

import numpy as np

from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.gpu.matrices import (
    ELEMENTWISE_KINDS,
    MatrixAccessOp,
    MatrixSlotOp,
    slot_count,
    stored_element,
)
from warpfold.ir.types import MatrixType, f32, lane_count
from warpfold.ir.value import Value
from warpfold.sim import access, numbers
from warpfold.sim.lanes import Array, Lanes, as_unsigned, bits_of, dtype_of, take
from warpfold.sim.machine import Machine, rule
from warpfold.sim.memory import Descriptor
from warpfold.sim.rules.collectives import require_same_in_subgroup, require_together


def _arrive(machine: Machine) -> None:
    detector, batch = machine.in_kernel(), machine.batch
    require_together(machine, "subgroup", "matrix op")
    is_short = ~batch.present[batch.places | (batch.warp_size - 1)]
    if (place := machine.first_active(is_short)) is not None:
        lanes = f"{batch.group_size % batch.warp_size} of its {batch.warp_size} lanes"
        message = f"divergence: a matrix op needs a whole subgroup, and that of {{0}} has {lanes}"
        machine.fault("divergence", message, place)
    detector.meet(machine.mask)


def _slots(machine: Machine, type_: MatrixType) -> int:
    return slot_count(type_, machine.batch.warp_size)


def _require_within_rows(machine: Machine, operation: MatrixAccessOp, type_: MatrixType) -> None:
    """Report a matrix whose rows are the memref's own, and run on into the next."""
    memref = operation.memref_type
    if len(memref.shape) < 2:
        return
    descriptor = Descriptor.of(machine.values[operation.base].data)
    follows_rows = descriptor.strides[:, -2] == operation.lead_dimension * memref.item_bytes
    items_left = descriptor.sizes[:, -1] - machine.values[operation.indices[-1]].data
    row_bytes = type_.shape[0 if operation.transpose else 1] * memref.element.bytes
    place = machine.first_active(follows_rows & (row_bytes > items_left * memref.item_bytes))
    if place is not None:
        name = access.item_name(machine, place)
        message = f"out of bounds: the matrix that {{0}} accesses at {name} runs past its row"
        machine.fault("out-of-bounds", message, place)


def _addresses(machine: Machine, operation: MatrixAccessOp, type_: MatrixType) -> access.Addresses:
    memref, batch = operation.memref_type, machine.batch
    base, *indices = machine.get([operation.base, *operation.indices])
    start = access.locate(machine, memref, base, indices)
    first = start.offsets.reshape(len(start.offsets), -1)[:, :1]
    require_same_in_subgroup(machine, first, "addresses to a matrix op")
    _require_within_rows(machine, operation, type_)
    element = np.arange(_slots(machine, type_)) * batch.warp_size + batch.lane[:, None]
    row, column = np.divmod(element, type_.shape[1])
    major, minor = (column, row) if operation.transpose else (row, column)
    pitch = operation.lead_dimension * memref.item_bytes
    offsets = first + major * pitch + minor * memref.element.bytes
    is_held = element < lane_count(type_)
    # Rows are addressed flat, so their bound is the memref's last item and not each extent.
    descriptor = Descriptor.of(base.data)
    reach = ((descriptor.sizes - 1) * descriptor.strides.clip(0)).sum(axis=1) + memref.item_bytes
    place = machine.first_active(is_held & (offsets >= (descriptor.offset + reach)[:, None]))
    if place is not None:
        name = access.item_name(machine, place)
        message = f"out of bounds: the matrix that {{0}} accesses at {name} runs past the end"
        machine.fault("out-of-bounds", message, place)
    return start._replace(offsets=offsets, enabled=is_held)


@rule(gpu.SubgroupMmaLoadMatrixOp)
def _load(machine: Machine, operation: gpu.SubgroupMmaLoadMatrixOp, *_: Lanes) -> Lanes:
    _arrive(machine)
    return access.read(machine, _addresses(machine, operation, operation.res.type_as(MatrixType)))


@rule(gpu.SubgroupMmaStoreMatrixOp)
def _store(
    machine: Machine, operation: gpu.SubgroupMmaStoreMatrixOp, value: Lanes, *_: Lanes
) -> None:
    _arrive(machine)
    access.write(
        machine, _addresses(machine, operation, operation.value.type_as(MatrixType)), value
    )


@rule(gpu.SubgroupMmaConstantMatrixOp)
def _fill(machine: Machine, operation: gpu.SubgroupMmaConstantMatrixOp, value: Lanes) -> Lanes:
    _arrive(machine)
    require_same_in_subgroup(machine, bits_of(machine.sound(value)), "values to a matrix op")
    slots = _slots(machine, operation.res.type_as(MatrixType))
    return Lanes(value.data[:, None].repeat(slots, axis=1))


def _slot(machine: Machine, operation: MatrixSlotOp) -> Array:
    machine.in_kernel()
    slot = machine.sound(machine.values[operation.indices[0]])
    count = _slots(machine, operation.matrix.type_as(MatrixType))
    if (place := machine.first_active((slot < 0) | (slot >= count))) is not None:
        given = slot[place % len(slot)]
        message = f"out of bounds: {{0}} uses slot {given} of a matrix, of which a lane has {count}"
        machine.fault("out-of-bounds", message, place)
    return slot % count


@rule(gpu.SubgroupMmaExtractThreadLocalOp)
def _extract(machine: Machine, operation: MatrixSlotOp, matrix: Lanes, *_: Lanes) -> Lanes:
    return Lanes(matrix.data[np.arange(len(matrix.data)), _slot(machine, operation)])


@rule(gpu.SubgroupMmaInsertThreadLocalOp)
def _insert(
    machine: Machine, operation: MatrixSlotOp, value: Lanes, matrix: Lanes, *_: Lanes
) -> Lanes:
    is_chosen = np.arange(matrix.data.shape[1]) == _slot(machine, operation)[:, None]
    return Lanes(np.where(is_chosen, machine.sound(value)[:, None], matrix.data))


def _gathered(machine: Machine, value: Value) -> Array:
    """Each subgroup's whole matrix."""
    batch, type_ = machine.batch, value.type_as(MatrixType)
    fragments = take(machine.values[value].data, batch.places)
    by_lane = fragments.reshape(-1, batch.warp_size, fragments.shape[1]).swapaxes(1, 2)
    matrices = by_lane.reshape(len(by_lane), -1)[:, : lane_count(type_)].reshape(-1, *type_.shape)
    return as_unsigned(matrices, type_.element) if type_.element.is_unsigned else matrices


def _scattered(machine: Machine, matrices: Array, type_: MatrixType) -> Lanes:
    width, slots = machine.batch.warp_size, _slots(machine, type_)
    padded = np.zeros((len(matrices), slots * width), dtype_of(type_.element))
    padded[:, : lane_count(type_)] = matrices.reshape(len(matrices), -1)
    return Lanes(padded.reshape(-1, slots, width).swapaxes(1, 2).reshape(-1, slots))


@rule(gpu.SubgroupMmaComputeOp)
def _multiply_add(machine: Machine, operation: gpu.SubgroupMmaComputeOp, *_: Lanes) -> Lanes:
    _arrive(machine)
    type_ = operation.res.type_as(MatrixType)
    wide = dtype_of(f32 if type_.element.bits == 16 else type_.element)
    a, b, total = (_gathered(machine, value).astype(wide) for value in operation.operands)
    for k in range(a.shape[2]):
        total = total + a[:, :, k, None] * b[:, None, k]
    return _scattered(machine, total, type_)


@rule(gpu.SubgroupMmaElementwiseOp)
def _elementwise(
    machine: Machine, operation: gpu.SubgroupMmaElementwiseOp, *arguments: Lanes
) -> Lanes:
    _arrive(machine)
    name, operands = ELEMENTWISE_KINDS[operation.op], [argument.data for argument in arguments]
    element = stored_element(operation.arguments[0].type_as(MatrixType))
    if operation.op == "extf":
        return Lanes(numbers.convert(name, element, operation.res.element, *operands))
    if operation.op == "negates":
        operands.insert(0, np.zeros_like(operands[0]))
    return Lanes(numbers.apply(name, element, *operands))
