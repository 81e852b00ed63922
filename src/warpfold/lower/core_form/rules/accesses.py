"""Loads, stores and atomics of one item, copies, and the accesses of warp matrices."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.dialects.gpu.matrices import MatrixAccessOp
from warpfold.ir.dialects.memref.access import ATOMIC_KINDS, AccessOp, AtomicOp
from warpfold.ir.fields import ANY_MEMREF
from warpfold.ir.types import lane_count
from warpfold.ir.value import Value
from warpfold.lower.copies import shell
from warpfold.lower.core_form.buffers import FlatMemRef, in_memory
from warpfold.lower.core_form.flattener import Flattener, is_small, rule
from warpfold.lower.core_form.memory import to_stored
from warpfold.lower.core_form.positions import Index, Position, add, ravel
from warpfold.lower.core_form.rules.arithmetic import apply
from warpfold.lower.core_form.values import Lowered, Vector, View, element_at
from warpfold.lower.errors import refusal


def start_of(flattener: Flattener, operation: AccessOp) -> tuple[View, Index]:
    """An access's memref, and the place of the item that it indexes."""
    view = flattener.values[operation.base]
    return view, view.place(flattener.numbers(operation.indices))


@rule(memref.LoadOp)
def load_item(flattener: Flattener, operation: AccessOp, *_: Lowered) -> Value | Vector:
    (view, start), result = start_of(flattener, operation), operation.result

    def element(position: Position) -> Value:
        return flattener.memory.load(
            view, add(start, ravel(position, result.shape)), result.element
        )

    return flattener.tabulate(result, element)


@rule(memref.StoreOp)
def store_item(
    flattener: Flattener, operation: AccessOp, value: Value | Vector, *_: Lowered
) -> None:
    (view, start), item = start_of(flattener, operation), operation.memref_type.item

    def visit(position: Position) -> None:
        at = add(start, ravel(position, item.shape))
        flattener.memory.store(view, at, element_at(value, position), item.element)

    flattener.each(item.shape, visit, unrolled=is_small(item.shape))


@rule(memref.CopyOp)
def _copy(flattener: Flattener, operation: memref.CopyOp, source: View, target: View) -> None:
    if len(source.sizes) != len(target.sizes):
        raise refusal(operation, "is given memrefs of different ranks; give them one shape")
    copy_items(flattener, source, target, operation.source)


def copy_items(flattener: Flattener, source: View, target: View, original: Value) -> None:
    """Copy all of `source`, whose items are those of the memref `original`."""
    type_, memory = original.type, flattener.memory
    assert isinstance(type_, ANY_MEMREF)

    def visit(position: Position) -> None:
        *outer, lane = position
        value = memory.load(source, add(source.place(outer), lane), type_.element)
        memory.store(target, add(target.place(outer), lane), value, type_.element)

    flattener.each([*source.sizes, lane_count(type_.item)], visit, unrolled=False)


def _require_whole(operation: Operation, buffer: FlatMemRef, fits: bool) -> None:
    if not fits:
        reason = f"looks, through a memref.view, at memory that is held as {buffer.memory.element}"
        raise refusal(operation, f"{reason}; give it a buffer of its own type")


def _update(
    flattener: Flattener,
    operation: AtomicOp,
    buffer: FlatMemRef,
    at: Index,
    change: Callable[[Value], Value],
) -> Value:
    """A generic atomic on an item that may be of another type than the op's."""
    element, item = operation.result.element, buffer.memory.element
    stored = in_memory(element)
    _require_whole(operation, buffer, item.bits == stored.bits)

    def held(x: Value) -> Value:
        return flattener.memory.from_stored(build.bitcast(x, stored), element)

    def change_item(old: Value) -> Value:
        new = build.bitcast(to_stored(change(held(old)), stored), item)
        if any(x.name.startswith(("func.", "scf.")) for x in build.insertion_block().operations):
            remedy = "compute it outside, or in a loop around a compare-and-swap"
            raise refusal(operation, f"holds an op that a device has only as a function; {remedy}")
        return new

    subscripts = [buffer.address(at)]
    return held(build.atomic_update(buffer.memory, subscripts, change_item, operation.ordering))


@rule(memref.AtomicRMWOp)
def _atomic(
    flattener: Flattener, operation: memref.AtomicRMWOp, value: Value, *_: Lowered
) -> Value:
    (view, at), element = start_of(flattener, operation), operation.res.element

    def change(old: Value) -> Value:
        name = ATOMIC_KINDS[operation.kind]
        return value if name is None else apply(flattener, name, element, old, value)

    def access(buffer: FlatMemRef) -> list[Value]:
        if buffer.memory.element != element:
            return [_update(flattener, operation, buffer, at, change)]
        atomic = memref.AtomicRMWOp(operation.kind, value, buffer.memory, buffer.address(at))
        atomic.ordering = operation.ordering
        return build.emit(atomic).results

    return flattener.memory.in_buffer(view, access)[0]


@rule(memref.GenericAtomicRMWOp)
def _generic_atomic(
    flattener: Flattener, operation: memref.GenericAtomicRMWOp, *_: Lowered
) -> Value:
    view, at = start_of(flattener, operation)

    def change(old: Value) -> Value:
        (new,) = flattener.run(operation.body.entry, [old])
        assert isinstance(new, Value)
        return new

    return flattener.memory.in_buffer(
        view, lambda buffer: [_update(flattener, operation, buffer, at, change)]
    )[0]


@rule(gpu.SubgroupMmaLoadMatrixOp, gpu.SubgroupMmaStoreMatrixOp)
def _matrix(flattener: Flattener, operation: MatrixAccessOp, *operands: Lowered) -> list[Value]:
    (view, at), item = start_of(flattener, operation), operation.memref_type.item
    stored = [x for x in operands[:1] if isinstance(x, Value)]

    def access(buffer: FlatMemRef) -> list[Value]:
        _require_whole(operation, buffer, buffer.memory.element == item.element)
        copy = shell(operation, [*stored, buffer.memory, buffer.address(at)])
        assert isinstance(copy, MatrixAccessOp)
        copy.segments[-1], copy.lead_dimension = 1, operation.lead_dimension * lane_count(item)
        return build.emit(copy).results

    return list(flattener.memory.in_buffer(view, access))
