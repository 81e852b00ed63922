"""The scalar ops that core form lacks, made of those that it has."""

from __future__ import annotations

import functools
import math

from warpfold.ir import build
from warpfold.ir.build import compare, select
from warpfold.ir.dialects import arith
from warpfold.ir.types import bf16, f16, f32, f64, i32
from warpfold.ir.value import Value
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.flattener import Program
from warpfold.lower.core_form.positions import known
from warpfold.lower.elementary import expand_elementary
from warpfold.lower.elementary.floats import absolute, copysign, sqrt
from warpfold.lower.halves import through_f32

_INTEGER_STEMS = "addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui"
_FLOAT_STEMS = "addf subf mulf divf negf minimumf maximumf minnumf maxnumf"
_MATH_STEMS = "absf sqrt fma copysign floor ceil trunc roundeven ctlz cttz ctpop absi"

#: The elementwise ops of core form.
BASIC = frozenset(
    [f"arith.{x}" for x in f"{_INTEGER_STEMS} minsi maxsi minui maxui {_FLOAT_STEMS}".split()]
    + [f"math.{x}" for x in _MATH_STEMS.split()]
)

_SMALLEST_NORMAL = {f16: 2.0**-14, bf16: 2.0**-126, f32: 2.0**-126, f64: 2.0**-1022}


def on_integers(program: Program, name: str, *operands: Value) -> Value:
    if name in BASIC:
        return build.apply(name, *operands)
    a, b = operands
    if name == "math.ipowi":
        return program.outlined("ipowi", _integer_power, a, b)
    if name == "arith.ceildivui":
        is_inexact = compare("ne", build.apply("arith.remui", a, b), 0)
        return build.apply("arith.divui", a, b) + build.cast("extui", is_inexact, a.element)
    divisor = known(b)
    if name == "arith.floordivsi" and isinstance(divisor, int) and divisor > 0:
        if divisor.bit_count() == 1:
            return a >> divisor.bit_length() - 1
        return a // b - build.cast("extui", a % b < 0, a.element)
    # The remainder has the sign of `a`, so this is the sign of what the division dropped.
    rest = a % b
    dropped_negative, is_inexact = (rest ^ b) < 0, compare("ne", rest, 0)
    if name == "arith.floordivsi":
        return a // b - build.cast("extui", is_inexact & dropped_negative, a.element)
    return a // b + build.cast("extui", is_inexact & ~dropped_negative, a.element)


def _integer_power(base: Value, power: Value) -> Value:
    """A negative power is a division, which leaves nothing of any base but 1 and -1."""

    def square(state: list[Value]) -> list[Value]:
        result, factor, rest = state
        return [
            select(compare("ne", rest & 1, 0), result * factor, result),
            factor * factor,
            rest >> 1,
        ]

    start = [build.like(base, 1), base, select(power < 0, power & 1, power)]
    result = build.while_loop(start, lambda state: state[2] > 0, square)[0]
    return select((power < 0) & compare("ne", base, 1) & compare("ne", base, -1), 0, result)


def on_floats(program: Program, name: str, *operands: Value) -> Value:
    if name in BASIC:
        return build.apply(name, *operands)
    x = operands[0]
    if name == "math.round":
        whole = build.apply("math.trunc", x)
        return select(absolute(x - whole) >= 0.5, whole + copysign(1, x), whole)
    if x.element.bits == 16:
        return through_f32(functools.partial(on_floats, program, name), *operands)
    if name == "math.rsqrt":
        is_native = f"rsqrt.{x.element}" in program.native
        return build.apply(name, x) if is_native else 1 / sqrt(x)
    return program.outlined(name.partition(".")[2], functools.partial(_elementary, name), *operands)


def _elementary(name: str, *operands: Value) -> Value:
    result = expand_elementary(arith.ElementwiseOp(name, *operands))
    assert result is not None
    return result


def fpowi(program: Program, base: Value, power: Value) -> Value:
    if base.element.bits == 16:
        return through_f32(lambda x: fpowi(program, x, power), base)
    power = integers.resized(power, i32) if power.element.bits < 32 else power
    # A large power loses its last bit as a float, so the sign is worked out apart.
    size = on_floats(
        program, "math.powf", absolute(base), build.cast("sitofp", power, base.element)
    )
    return select(compare("ne", power & 1, 0), copysign(size, base), size)


def classify(name: str, x: Value) -> Value:
    """`math.isnan` or one of its kin."""
    if name == "math.isnan":
        return build.is_nan(x)
    size = absolute(x)
    if name == "math.isinf":
        return compare("eq", size, math.inf)
    is_finite = size < math.inf
    return (
        is_finite if name == "math.isfinite" else is_finite & (size >= _SMALLEST_NORMAL[x.element])
    )
