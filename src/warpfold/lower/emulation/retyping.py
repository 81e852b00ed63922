"""Holds the values of one type in another, once all that is left is to move them around."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from warpfold.ir import build
from warpfold.ir.build import resize
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith, func
from warpfold.ir.literals import float_bits
from warpfold.ir.types import FunctionType, MemRefType, ScalarType, Type, VectorType
from warpfold.ir.value import Value, types_of
from warpfold.lower.emulation import words
from warpfold.lower.emulation.routines import expand
from warpfold.lower.modules import defined_values


def update_signatures(module: Operation) -> None:
    """Make each function's type agree with its body. The count of arguments is kept."""
    for function in module.walk():
        if isinstance(function, func.FunctionOp):
            inputs = function.body.arguments[: len(function.function_type.inputs)]
            results = function.body.entry.operations[-1].operands
            function.function_type = FunctionType(tuple(types_of(inputs)), tuple(types_of(results)))


def retype(module: Operation, holders: Mapping[ScalarType, ScalarType]) -> None:
    """A float becomes its bits, and an integer is extended with zeros."""

    def held(type_: Type) -> Type:
        if isinstance(type_, MemRefType):
            return replace(type_, item=holders.get(type_.element, type_.element))
        if isinstance(type_, VectorType):
            return replace(type_, element=holders.get(type_.element, type_.element))
        return holders.get(type_, type_) if isinstance(type_, ScalarType) else type_

    casts: dict[Operation, tuple[ScalarType, ScalarType]] = {
        x: (x.source.element, x.res.element)
        for x in module.walk()
        if isinstance(x, arith.CastOp) and (x.source.type in holders or x.res.type in holders)
    }
    for value in defined_values(module):
        value.type = held(value.type)
    update_signatures(module)

    def mend(operation: Operation) -> Value | None:
        if isinstance(operation, arith.ConstantOp) and operation.literal.type in holders:
            element, number = operation.literal.type.element, operation.value
            assert not isinstance(number, tuple)
            bits = float_bits(number, element) if element.is_float else int(number)
            return words.pattern(bits % (1 << element.bits), holders[element])
        if operation not in casts:
            return None
        (source, target) = casts[operation]
        (x,) = operation.operands
        is_signed = operation.name == "arith.extsi"
        if operation.name == "arith.bitcast":
            return build.bitcast(x, operation.result.element)
        if is_signed and source in holders:
            spare = x.element.bits - source.bits
            x = x << spare >> spare
        x = resize(x, operation.result.element, is_signed=is_signed)
        return x & (1 << target.bits) - 1 if target in holders else x

    expand(module, [mend])
