"""`arith`, `math`, `affine` and `ub`, element by element."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.dialects import affine, arith, math, ub, vector
from warpfold.ir.types import ScalarType, VectorType, index, lane_count
from warpfold.ir.value import Value
from warpfold.lower.core_form import derived, integers
from warpfold.lower.core_form.flattener import Flattener, is_small, rule
from warpfold.lower.core_form.positions import Position, unravel
from warpfold.lower.core_form.values import Vector, element_at

Numbers = Value | Vector


def apply(flattener: Flattener, name: str, element: ScalarType, *operands: Value) -> Value:
    """An elementwise op on scalars that stand for `element`s."""
    if element.is_float:
        return derived.on_floats(flattener.program, name, *operands)

    def compute(*held: Value) -> Value:
        return derived.on_integers(flattener.program, name, *held)

    return integers.apply(name, flattener.sized(element), compute, *operands)


def _elements(operands: Sequence[Numbers], position: Position) -> list[Value]:
    return [element_at(operand, position) for operand in operands]


@rule(arith.ConstantOp)
def _constant(flattener: Flattener, operation: arith.ConstantOp) -> Numbers:
    given, type_, element = operation.value, operation.res.type, operation.res.element
    if not isinstance(given, tuple):
        splat = flattener.constant(given, element)
        return Vector(lambda _: splat) if isinstance(type_, VectorType) else splat
    assert isinstance(type_, VectorType)
    result = flattener.blank(type_, unrolled=is_small(type_.shape))
    for at in range(lane_count(type_)):
        result.set(unravel(at, type_.shape), flattener.constant(given[at], element))
    return result


@rule(arith.ElementwiseOp, vector.FMAOp)
def _elementwise(
    flattener: Flattener, operation: arith.ElementwiseOp | vector.FMAOp, *operands: Numbers
) -> Numbers:
    name = "math.fma" if isinstance(operation, vector.FMAOp) else operation.name
    result = operation.result
    return flattener.tabulate(
        result, lambda at: apply(flattener, name, result.element, *_elements(operands, at))
    )


@rule(arith.CmpIOp, arith.CmpFOp)
def _compare(flattener: Flattener, operation: arith.CompareOp, *operands: Numbers) -> Numbers:
    predicate = operation.predicate
    return flattener.tabulate(
        operation.res, lambda at: integers.compare(predicate, *_elements(operands, at))
    )


@rule(arith.CastOp)
def _cast(flattener: Flattener, operation: arith.CastOp, source: Numbers) -> Numbers:
    name = operation.stem
    before, after = (flattener.sized(x.element) for x in (operation.source, operation.res))
    return flattener.tabulate(
        operation.res, lambda at: integers.convert(name, element_at(source, at), before, after)
    )


@rule(arith.AddUIExtendedOp, arith.MulSIExtendedOp, arith.MulUIExtendedOp)
def _extended(
    flattener: Flattener, operation: arith.ExtendedOp, *operands: Numbers
) -> Sequence[Numbers]:
    element = flattener.sized(operation.lhs.element)

    def halves(position: Position) -> list[Value]:
        a, b = _elements(operands, position)
        if isinstance(operation, arith.AddUIExtendedOp):
            total = apply(flattener, "arith.addi", element, a, b)
            return [total, integers.compare("ult", total, a)]
        is_signed = isinstance(operation, arith.MulSIExtendedOp)
        high = integers.high_product(a, b, element, is_signed=is_signed)
        return [apply(flattener, "arith.muli", element, a, b), high]

    return flattener.tabulate_all(operation.results, halves)


@rule(math.ClassifyOp)
def _classify(flattener: Flattener, operation: math.ClassifyOp, value: Numbers) -> Numbers:
    return flattener.tabulate(
        operation.res, lambda at: derived.classify(operation.name, element_at(value, at))
    )


@rule(math.SinCosOp)
def _sincos(flattener: Flattener, operation: math.SinCosOp, value: Numbers) -> Sequence[Numbers]:
    def both(position: Position) -> list[Value]:
        x = element_at(value, position)
        return [apply(flattener, name, x.element, x) for name in ("math.sin", "math.cos")]

    return flattener.tabulate_all(operation.results, both)


@rule(math.FPowIOp)
def _fpowi(flattener: Flattener, operation: math.FPowIOp, *operands: Numbers) -> Numbers:
    return flattener.tabulate(
        operation.res, lambda at: derived.fpowi(flattener.program, *_elements(operands, at))
    )


@rule(math.ClampFOp)
def _clamp(flattener: Flattener, operation: math.ClampFOp, *operands: Numbers) -> Numbers:
    def clamped(position: Position) -> Value:
        value, low, high = _elements(operands, position)
        return build.apply("arith.maximumf", build.apply("arith.minimumf", value, high), low)

    return flattener.tabulate(operation.res, clamped)


@rule(affine.ApplyOp, affine.MinOp, affine.MaxOp)
def _affine(flattener: Flattener, operation: affine.MapOp, *inputs: Value) -> Value:
    return operation.compute(
        inputs,
        lambda number: flattener.constant(number, index),
        lambda name, left, right: apply(flattener, name, index, left, right),
    )


@rule(ub.PoisonOp)
def _poison(flattener: Flattener, operation: ub.PoisonOp) -> Numbers:
    """Any value will do."""
    zero = flattener.constant(0, operation.res.element)
    return flattener.rearranged(operation.res, lambda _: zero)
