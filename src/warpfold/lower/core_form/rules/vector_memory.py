"""The `vector` ops that read and write memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from warpfold.ir import build
from warpfold.ir.dialects import vector
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.dialects.vector.masked import IndexedAccessOp, MaskedAccessOp, PackedAccessOp
from warpfold.ir.dialects.vector.memory import VectorAccessOp
from warpfold.ir.dialects.vector.transfers import TransferOp
from warpfold.ir.types import VectorType
from warpfold.ir.value import Value
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.addresses import SeparatorOp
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
    times,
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
    """The place of an element of a block, which spans the view's last dimensions."""
    return add(start, dot(position, view.strides[len(view.strides) - len(position) :]))


def _load_whole(buffer: FlatMemRef, at: Index, count: int, hint: str | None) -> list[Value]:
    load = vector.LoadOp((count,), buffer.memory, buffer.address(at))
    load.alignment, load.res.hint = count * buffer.memory.element.bytes, hint
    return build.unstack(build.emit(load).res)


def _store_whole(buffer: FlatMemRef, at: Index, elements: Sequence[Value]) -> list[Value]:
    type_ = VectorType((len(elements),), buffer.memory.element)
    whole = build.emit(vector.FromElementsOp(elements, type_)).res
    store = build.emit(vector.StoreOp(whole, buffer.memory, buffer.address(at)))
    store.alignment = len(elements) * type_.element.bytes
    return []


def _run_length(flattener: Flattener, operation: AccessOp, block: Value) -> int:
    """How many of a block's elements one instruction could move, if their address allows it."""
    view, memory = flattener.values[operation.base], flattener.memory
    can_widen = (
        "low_address" in flattener.program.native
        and operation.memref_type.item == block.element
        and memory.items_under(view) == {block.element}
        and bool(block.shape)
        and view.strides[-1] == 1
        # A wide access would keep a private buffer out of registers.
        and not memory.may_be_private(view)
    )
    return math.gcd(block.shape[-1], WIDE_SIZES[-1] // block.element.bytes) if can_widen else 1


def _separate(flattener: Flattener) -> None:
    if "separator" in flattener.program.native:
        build.emit(SeparatorOp())


def _in_runs(
    flattener: Flattener,
    operation: AccessOp,
    block: Value,
    given: Vector | None,
    mask: Vector | None,
) -> list[Vector]:
    """Move a block in runs, each whole if it is aligned and enabled, and otherwise in elements.

    `given` is what a store writes, or what a load gives where the mask is false.
    """
    (view, start), type_ = start_of(flattener, operation), block.type_as(VectorType)
    count, unrolled = _run_length(flattener, operation, block), is_small(type_.shape)
    results = [flattener.blank(type_, unrolled=unrolled) for _ in operation.results]

    def move(run: Position) -> None:
        positions = [[*run[:-1], add(times(run[-1], count), n)] for n in range(count)]
        at = _in_block(view, start, positions[0])
        values = [given.at(x) for x in positions] if given else []
        enabled = [mask.at(x) if mask else True for x in positions]

        def whole(buffer: FlatMemRef) -> list[Value]:
            if results:
                return _load_whole(buffer, at, count, block.hint)
            return _store_whole(buffer, at, values)

        def element(buffer: FlatMemRef, n: int) -> list[Value]:
            if results:
                return [buffer.load(add(at, n), type_.element)]
            buffer.store(add(at, n), values[n])
            return []

        def elements(buffer: FlatMemRef) -> list[Value]:
            moved: list[Value] = []
            _separate(flattener)
            for n, is_enabled in enumerate(enabled):
                fill = values[n : n + len(results)]
                moved += branch(is_enabled, partial(element, buffer, n), fill.copy)
            _separate(flattener)
            return moved

        def access(buffer: FlatMemRef) -> Sequence[Value]:
            is_whole = all_of([buffer.is_aligned(at, count), *enabled])
            return branch(is_whole, partial(whole, buffer), partial(elements, buffer))

        for position, value in zip(
            positions, flattener.memory.in_buffer(view, access), strict=False
        ):
            results[0].set(position, value)

    flattener.each([*type_.shape[:-1], type_.shape[-1] // count], move, unrolled=unrolled)
    return list(results)


@rule(vector.LoadOp)
def _load(flattener: Flattener, operation: vector.LoadOp, *_: Lowered) -> Value | Vector:
    result, memory = operation.res, flattener.memory
    if _stays_wide(flattener, operation, result):
        view, start = start_of(flattener, operation)
        access = partial(_load_whole, at=start, count=result.shape[0], hint=result.hint)
        return Registers(result.shape, memory.in_buffer(view, access))
    if _run_length(flattener, operation, result) > 1:
        return _in_runs(flattener, operation, result, None, None)[0]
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
        memory.in_buffer(view, partial(_store_whole, at=start, elements=elements))
    elif _run_length(flattener, operation, operation.value) > 1:
        _in_runs(flattener, operation, operation.value, value, None)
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
    mask, value = flattener.values[operation.mask], flattener.values[operation.value]
    is_block = isinstance(operation, vector.MaskedLoadOp | vector.MaskedStoreOp)
    if is_block and _run_length(flattener, operation, operation.value) > 1:
        return _in_runs(flattener, operation, operation.value, value, mask)
    (view, start), type_ = start_of(flattener, operation), operation.value.type_as(VectorType)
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
