"""`arith`, `math`, `affine` and `ub`."""

from __future__ import annotations

import numpy as np

from warpfold.ir.dialects import affine, arith, math, ub
from warpfold.ir.types import index
from warpfold.sim import numbers
from warpfold.sim.lanes import Array, Lanes, as_signed, choose, dtype_of, from_literal, with_taints
from warpfold.sim.machine import Machine, computing, rule

#: The operand that decides an op's result whatever the other is.
_ABSORBING = {"arith.andi": 0, "arith.muli": 0, "arith.ori": -1}


@computing(arith.ConstantOp)
def _constant(operation: arith.ConstantOp) -> Array:
    return from_literal(operation.literal)


@rule(arith.ElementwiseOp)
def _elementwise(machine: Machine, operation: arith.ElementwiseOp, *operands: Lanes) -> Lanes:
    if operation.name in numbers.DIVISIONS:
        is_zero = (operands[1].data == 0) & (operands[1].taint_or_zeros() == 0)
        machine.forbid(is_zero, "other", "{0} divides an integer by zero")
    data = numbers.apply(operation.name, operation.res.element, *(x.data for x in operands))
    result = with_taints(data, operands, is_elementwise=True)
    if result.taint is None or operation.name not in _ABSORBING:
        return result
    # `valid & (other > mine)` is sound where the shuffle was not valid.
    absorbing = np.array(_ABSORBING[operation.name]).astype(data.dtype)
    left, right = ((x.data == absorbing) & (x.taint_or_zeros() == 0) for x in operands)
    return Lanes(result.data, result.taint * ~(left | right))


@computing(arith.CmpIOp, arith.CmpFOp, is_elementwise=True)
def _compare(operation: arith.CompareOp, lhs: Array, rhs: Array) -> Array:
    return numbers.compare(operation.predicate, operation.lhs.element, lhs, rhs)


@computing(arith.CastOp, is_elementwise=True)
def _cast(operation: arith.CastOp, source: Array) -> Array:
    return numbers.convert(operation.name, operation.source.element, operation.res.element, source)


@rule(arith.SelectOp)
def _select(
    machine: Machine, operation: arith.SelectOp, condition: Lanes, *choices: Lanes
) -> Lanes:
    if condition.data.size == 1:
        chosen = choices[0 if condition.data.item() else 1]
    else:
        chosen = choose(condition.data, *choices)
    return with_taints(chosen.data, [chosen, condition], is_elementwise=True)


@computing(arith.AddUIExtendedOp, is_elementwise=True)
def _add_with_carry(operation: arith.ExtendedOp, lhs: Array, rhs: Array) -> tuple[Array, Array]:
    total = numbers.apply("arith.addi", operation.lhs.element, lhs, rhs)
    return total, numbers.compare("ult", operation.lhs.element, total, lhs)


@computing(arith.MulSIExtendedOp, arith.MulUIExtendedOp, is_elementwise=True)
def _wide_product(operation: arith.ExtendedOp, lhs: Array, rhs: Array) -> tuple[Array, Array]:
    element, is_signed = operation.lhs.element, isinstance(operation, arith.MulSIExtendedOp)
    high = numbers.high_product(element, lhs, rhs, is_signed=is_signed)
    return numbers.apply("arith.muli", element, lhs, rhs), high


@computing(math.ClassifyOp, is_elementwise=True)
def _classify(operation: math.ClassifyOp, value: Array) -> Array:
    return numbers.classify(operation.name, value)


@computing(math.SinCosOp, is_elementwise=True)
def _sincos(operation: math.SinCosOp, value: Array) -> tuple[Array, ...]:
    return tuple(numbers.apply(x, operation.value.element, value) for x in ("math.sin", "math.cos"))


@computing(math.FPowIOp, is_elementwise=True)
def _fpowi(operation: math.FPowIOp, value: Array, power: Array) -> Array:
    power = as_signed(power, operation.power.element)
    return numbers.apply(operation.name, operation.value.element, value, power)


@computing(math.ClampFOp, is_elementwise=True)
def _clamp(operation: math.ClampFOp, value: Array, low: Array, high: Array) -> Array:
    element = operation.value.element
    capped = numbers.apply("arith.minimumf", element, value, high)
    return numbers.apply("arith.maximumf", element, capped, low)


@rule(affine.ApplyOp, affine.MinOp, affine.MaxOp)
def _affine(machine: Machine, operation: affine.MapOp, *inputs: Lanes) -> Lanes:
    def apply(name: str, left: Lanes, right: Lanes) -> Lanes:
        if name in numbers.DIVISIONS:
            is_undefined = (right.data <= 0) & (right.taint_or_zeros() == 0)
            message = "{0} divides by a number that is not positive in an affine map"
            machine.forbid(is_undefined, "other", message)
        data = numbers.apply(name, index, left.data, right.data)
        return with_taints(data, (left, right), is_elementwise=True)

    return operation.compute(inputs, lambda number: Lanes(np.array([number], np.int64)), apply)


@rule(ub.PoisonOp)
def _poison(machine: Machine, operation: ub.PoisonOp) -> Lanes:
    data = np.zeros((1, *operation.res.shape), dtype_of(operation.res.element))
    return Lanes(data, np.full(data.shape, machine.program.sites[operation], np.int32))
