"""Atomics in terms of simpler ones."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import memref, scf
from warpfold.ir.dialects.memref.access import ATOMIC_KINDS, AtomicOp
from warpfold.ir.types import PRIVATE, ScalarType, integer
from warpfold.ir.value import Value
from warpfold.lower.modules import replace_uses


def changed_by(operation: Operation, old: Value) -> Value:
    """Emit what an atomic makes of an item. A generic atomic's ops are moved here, not copied."""
    if isinstance(operation, memref.AtomicRMWOp):
        name = ATOMIC_KINDS[operation.kind]
        return build.apply(name, old, operation.value) if name else operation.value
    body = operation.regions[0]
    replace_uses(body, {body.arguments[0]: old})
    *steps, end = body.entry.operations
    build.insertion_block().operations += steps
    return end.operands[0]


def expand_private(operation: Operation) -> Value | None:
    """No other thread can reach a private buffer."""
    if not isinstance(operation, AtomicOp) or operation.memref_type.space != PRIVATE:
        return None
    old = build.emit(memref.LoadOp(operation.base, *operation.indices)).result
    build.emit(memref.StoreOp(changed_by(operation, old), operation.base, *operation.indices))
    return old


def generalise(operation: Operation, *, on: Collection[ScalarType]) -> Value | None:
    """An `atomic_rmw` on one of these types, as the generic op."""
    if not isinstance(operation, memref.AtomicRMWOp) or operation.res.type not in on:
        return None
    change = partial(changed_by, operation)
    return build.atomic_update(operation.base, operation.indices, change, operation.ordering)


def hoist_calls(operation: Operation) -> Value | None:
    """An atomic may hold no call, so one that does becomes a compare-and-swap loop."""
    if not isinstance(operation, memref.GenericAtomicRMWOp):
        return None
    if not any(x.name == "func.call" for x in operation.walk()):
        return None
    element = operation.res.element
    bits = integer(element.bits)
    # The first try takes the item to be zero. If it is not, that reads it.
    loop = scf.WhileOp([build.constant(0, element)])
    (expected,) = loop.before.arguments

    def is_expected(item: Value) -> Value:
        return build.compare("eq", build.bitcast(item, bits), build.bitcast(expected, bits))

    with build.at_end_of(loop.before):
        new = changed_by(operation, expected)
        base, at, ordering = operation.base, operation.indices, operation.ordering
        seen = build.atomic_update(
            base, at, lambda x: build.select(is_expected(x), new, x), ordering
        )
        build.emit(scf.ConditionOp(~is_expected(seen), [seen]))
    with build.at_end_of(loop.after):
        build.emit(scf.YieldOp(loop.after.arguments))
    return build.emit(loop).result
