"""`arith` and `math`."""

from __future__ import annotations

import numpy as np

from warpfold.ir.dialects import arith
from warpfold.sim import numbers
from warpfold.sim.lanes import Array, Lanes, choose, from_literal, with_taints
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
        if (place := machine.first_active(is_zero)) is not None:
            machine.fault("other", "{0} divides an integer by zero", place)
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
    chosen = choose(condition.data, *choices)
    return with_taints(chosen.data, [chosen, condition], is_elementwise=True)
