"""The `vector` ops that read and write memory."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.dialects import vector
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.dialects.vector.masked import IndexedAccessOp, MaskedAccessOp, PackedAccessOp
from warpfold.ir.dialects.vector.memory import VectorAccessOp
from warpfold.ir.dialects.vector.transfers import TransferOp
from warpfold.ir.types import VectorType
from warpfold.ir.value import Value
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.buffers import FlatMemRef
from warpfold.lower.core_form.flattener import Flattener, is_small, rule
from warpfold.lower.core_form.positions import (
    Condition,
    Index,
    Position,
    add,
    all_of,
    below,
    branch,
    dot,
)
from warpfold.lower.core_form.rules.accesses import load_item, start_of, store_item
from warpfold.lower.core_form.values import Lowered, Registers, Vector, View

#: The sizes in bytes that targets move with one instruction.
WIDE_SIZES = (2, 4, 8, 16)


def is_wide(operation: VectorAccessOp, type_: VectorType) -> bool:
    """Whether an access is of a kind that core form keeps whole."""
    if len(type_.shape) != 1 or type_.shape[0] < 2:
        return False
    size = type_.shape[0] * type_.element.bytes
    return size in WIDE_SIZES and (operation.alignment or 0) >= size


def _stays_wide(flattener: Flattener, operation: VectorAccessOp, block: Value) -> bool:
    items = flattener.memory.items_under(flattener.values[operation.base])
    return is_wide(operation, block.type_as(VectorType)) and items == {block.element}


def _in_block(view: View, start: Index, position: Position) -> Index:
    """A block spans the last dimensions."""
    return add(start, dot(position, view.strides[len(view.strides) - len(position) :]))


@rule(vector.LoadOp)
def _load(flattener: Flattener, operation: vector.LoadOp, *_: Lowered) -> Value | Vector:
    result, memory = operation.res, flattener.memory
    if _stays_wide(flattener, operation, result):
        view, start = start_of(flattener, operation)

        def access(buffer: FlatMemRef) -> list[Value]:
            load = vector.LoadOp(result.shape, buffer.memory, buffer.address(start))
            load.alignment, load.res.hint = operation.alignment, result.hint
            return build.unstack(build.emit(load).res)

        return Registers(result.shape, memory.in_buffer(view, access))
    if isinstance(operation.memref_type.item, VectorType):
        return load_item(flattener, operation)
    view, start = start_of(flattener, operation)
    return flattener.tabulate(
        result, lambda at: memory.load(view, _in_block(view, start, at), result.element)
    )


@rule(vector.StoreOp)
def _store(flattener: Flattener, operation: vector.StoreOp, value: Vector, *_: Lowered) -> None:
    type_, memory = operation.value.type_as(VectorType), flattener.memory
    if _stays_wide(flattener, operation, operation.value):
        view, start = start_of(flattener, operation)
        elements = [value.at([at]) for at in range(type_.shape[0])]

        def access(buffer: FlatMemRef) -> list[Value]:
            whole = build.emit(vector.FromElementsOp(elements, type_)).res
            store = vector.StoreOp(whole, buffer.memory, buffer.address(start))
            build.emit(store).alignment = operation.alignment
            return []

        memory.in_buffer(view, access)
    elif isinstance(operation.memref_type.item, VectorType):
        store_item(flattener, operation, value)
    else:
        view, start = start_of(flattener, operation)
        flattener.each(
            type_.shape,
            lambda at: memory.store(view, _in_block(view, start, at), value.at(at), type_.element),
            unrolled=is_small(type_.shape),
        )


def _load_if(
    flattener: Flattener, operation: AccessOp, at: Index, is_enabled: Condition, otherwise: Value
) -> Value:
    view, element = flattener.values[operation.base], operation.base.element
    return branch(
        is_enabled, lambda: [flattener.memory.load(view, at, element)], lambda: [otherwise]
    )[0]


def _store_if(
    flattener: Flattener, operation: AccessOp, at: Index, is_enabled: Condition, value: Value
) -> None:
    def store() -> list[Value]:
        flattener.memory.store(flattener.values[operation.base], at, value, operation.base.element)
        return []

    branch(is_enabled, store, list)


@rule(vector.MaskedLoadOp, vector.ExpandLoadOp, vector.GatherOp)
@rule(vector.MaskedStoreOp, vector.CompressStoreOp, vector.ScatterOp)
def _masked(flattener: Flattener, operation: MaskedAccessOp, *_: Lowered) -> list[Vector]:
    (view, start), type_ = start_of(flattener, operation), operation.value.type_as(VectorType)
    mask, value = flattener.values[operation.mask], flattener.values[operation.value]
    unrolled = is_small(type_.shape)
    results = [flattener.blank(type_, unrolled=unrolled) for _ in operation.results]

    def step(position: Position, enabled_so_far: Sequence[Value]) -> list[Value]:
        is_enabled, (count,) = mask.at(position), enabled_so_far
        if isinstance(operation, IndexedAccessOp):
            offset = flattener.values[operation.offsets].at(position)
            at = _in_block(view, start, [integers.resized(offset, flattener.index_type)])
        else:
            at = _in_block(
                view, start, [count] if isinstance(operation, PackedAccessOp) else position
            )
        if results:
            results[0].set(
                position, _load_if(flattener, operation, at, is_enabled, value.at(position))
            )
        else:
            _store_if(flattener, operation, at, is_enabled, value.at(position))
        return [count + build.cast("extui", is_enabled, flattener.index_type)]

    flattener.fold(type_.shape, [flattener.index(0)], step, unrolled=unrolled)
    return list(results)


def _transferred(
    flattener: Flattener, operation: TransferOp, position: Position
) -> tuple[Index, Condition]:
    """Where the element at a position of the vector lies, and whether it is moved."""
    view, indices = flattener.values[operation.base], flattener.numbers(operation.indices)
    promises = operation.in_bounds or [False] * len(position)
    conditions: list[Condition] = []
    steps: dict[int, Index] = {}
    for dim, at, is_inside in zip(operation.dimensions, position, promises, strict=True):
        if dim is not None:
            steps[dim], indices[dim] = at, add(indices[dim], at)
            conditions.append(is_inside or below(indices[dim], view.sizes[dim]))
    if operation.mask is not None:
        in_memory_order = [steps[dim] for dim in sorted(steps)]
        conditions.append(flattener.values[operation.mask].at(in_memory_order or [0]))
    return view.place(indices), all_of(conditions)


@rule(vector.TransferReadOp)
def _transfer_read(
    flattener: Flattener, operation: vector.TransferReadOp, *_: Lowered
) -> Value | Vector:
    padding = flattener.values[operation.padding]
    return flattener.tabulate(
        operation.res,
        lambda at: _load_if(flattener, operation, *_transferred(flattener, operation, at), padding),
    )


@rule(vector.TransferWriteOp)
def _transfer_write(
    flattener: Flattener, operation: vector.TransferWriteOp, value: Vector, *_: Lowered
) -> None:
    def visit(at: Position) -> None:
        _store_if(flattener, operation, *_transferred(flattener, operation, at), value.at(at))

    flattener.each(operation.value.shape, visit, unrolled=is_small(operation.value.shape))
