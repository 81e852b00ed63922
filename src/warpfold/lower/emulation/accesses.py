"""Loads and stores of neighbouring elements, in the widest accesses that core form has."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import memref, vector
from warpfold.ir.types import VectorType
from warpfold.ir.value import Value
from warpfold.lower.emulation.words import as_subscript

_WIDEST_BYTES = 16


def element_count(access: Operation) -> int:
    """How many elements an access touches."""
    if isinstance(access, vector.StoreOp):
        return access.value.shape[0]
    return access.res.shape[0] if isinstance(access, vector.LoadOp) else 1


def stored(access: memref.StoreOp | vector.StoreOp) -> list[Value]:
    if isinstance(access, memref.StoreOp):
        return [access.value]
    maker = access.value.owner
    return (
        maker.operands if isinstance(maker, vector.FromElementsOp) else build.unstack(access.value)
    )


def load(base: Value, at: Value, total: int) -> list[Value]:
    """Load `total` neighbouring elements, where that is a power of two that divides `at`."""
    if total == 1:
        return [build.emit(memref.LoadOp(base, as_subscript(at))).result]
    step, elements = min(total, _WIDEST_BYTES // base.element.bytes), []
    for start in range(0, total, step):
        access = build.emit(vector.LoadOp((step,), base, as_subscript(at + start)))
        access.alignment = step * base.element.bytes
        elements += build.unstack(access.res)
    return elements


def store(base: Value, at: Value, elements: Sequence[Value]) -> None:
    if len(elements) == 1:
        build.emit(memref.StoreOp(elements[0], base, as_subscript(at)))
        return
    step = min(len(elements), _WIDEST_BYTES // base.element.bytes)
    for start in range(0, len(elements), step):
        type_ = VectorType((step,), base.element)
        whole = build.emit(vector.FromElementsOp(elements[start : start + step], type_)).result
        access = build.emit(vector.StoreOp(whole, base, as_subscript(at + start)))
        access.alignment = step * base.element.bytes
