"""Patterns that hand ops on f32 and f64 to `soft_floats`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from warpfold.ir import build
from warpfold.ir.build import resize
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith
from warpfold.ir.types import ScalarType, f32, f64, i1, i32, i64, integer
from warpfold.ir.value import Value
from warpfold.lower.elementary.floats import to_bits
from warpfold.lower.emulation import formats, soft_floats
from warpfold.lower.emulation.routines import call
from warpfold.lower.errors import LoweringError
from warpfold.lower.halves import expand_half_casts, through_f32

_ROUNDINGS = ("floor", "ceil", "trunc", "roundeven")
_ROUTINES: dict[str, Callable[..., Value]] = {
    "addf": soft_floats.add,
    "mulf": soft_floats.multiply,
    "divf": soft_floats.divide,
    "sqrt": soft_floats.square_root,
    "fma": soft_floats.fused_multiply_add,
    "maximumf": partial(soft_floats.extremum, is_max=True, keeps_nan=True),
    "minimumf": partial(soft_floats.extremum, is_max=False, keeps_nan=True),
    "maxnumf": partial(soft_floats.extremum, is_max=True, keeps_nan=False),
    "minnumf": partial(soft_floats.extremum, is_max=False, keeps_nan=False),
    **{x: partial(soft_floats.to_whole, mode=x) for x in _ROUNDINGS},
}


def _in_software(operation: Operation) -> Value:
    name, element = operation.stem, operation.result.element
    if name not in _ROUTINES:
        message = f"'{operation.name}' on {element} is not of core form, so it cannot be emulated"
        raise LoweringError(message, operation.location)
    if element.bits == 16:
        return through_f32(partial(build.apply, operation.name), *operation.operands)
    bits = call(f"{name}_{element}", _ROUTINES[name], *map(to_bits, operation.operands))
    return build.bitcast(bits, element)


def expand_sign_op(operation: Operation) -> Value | None:
    """negf, absf and copysign, on the bits of a float of any type."""
    name = operation.stem
    if name not in ("negf", "absf", "copysign"):
        return None
    element = operation.result.element
    sign, (bits, *others) = -1 << element.bits - 1, map(to_bits, operation.operands)
    bits = bits ^ sign if name == "negf" else bits & ~sign
    return build.bitcast(bits | (others[0] & sign) if others else bits, element)


def _compare(a: Value, b: Value, *, predicate: str) -> Value:
    is_unordered = formats.is_nan(a) | formats.is_nan(b)
    if predicate in ("ord", "uno"):
        return is_unordered if predicate == "uno" else ~is_unordered
    holds = build.compare(predicate[1:], soft_floats.ordinal(a), soft_floats.ordinal(b))
    return holds | is_unordered if predicate[0] == "u" else holds & ~is_unordered


def expand_ordering(operation: Operation) -> Value | None:
    """Comparisons and extrema on bits, which no compiler can take to be free of NaN."""
    if operation.stem not in ("cmpf", "maximumf", "minimumf", "maxnumf", "minnumf"):
        return None
    element = operation.operands[0].element
    if not isinstance(operation, arith.CmpFOp):
        return _in_software(operation)
    predicate = operation.predicate
    if predicate in ("true", "false"):
        return build.constant(int(predicate == "true"), i1)
    body = partial(_compare, predicate=predicate)
    operands = (build.cast("extf", x, f32) if element.bits == 16 else x for x in operation.operands)
    return call(f"{predicate}_f{max(element.bits, 32)}", body, *map(to_bits, operands))


def _cast(name: str, x: Value, target: ScalarType) -> Value:
    if name in ("fptosi", "fptoui"):
        return resize(call(f"i64_from_{x.element}", soft_floats.to_integer, to_bits(x)), target)
    if x.element.is_float:
        body = soft_floats.widen if target == f64 else soft_floats.narrow
        return build.bitcast(call(f"{target}_from_{x.element}", body, to_bits(x)), target)
    is_signed = name == "sitofp"
    x = resize(x, i64 if x.element == i64 else i32, is_signed=is_signed)
    body = partial(soft_floats.from_integer, to=integer(target.bits), is_signed=is_signed)
    routine = f"{target}_from_{'i' if is_signed else 'u'}{x.element.bits}"
    return build.bitcast(call(routine, body, x), target)


def expand_f64(operation: Operation) -> Value | None:
    """Leaves only what moves an f64 around."""
    if not any(x.type == f64 for x in (*operation.operands, *operation.results)):
        return None
    name = operation.stem
    if isinstance(operation, arith.CmpFOp):
        return expand_ordering(operation)
    if isinstance(operation, arith.CastOp) and name != "bitcast":
        source, target = operation.source, operation.res.element
        if source.element.is_float and source.element.bits == 16:
            source = build.cast("extf", source, f32)
        if target.is_float and target.bits == 16:
            return expand_half_casts(operation, native_f16=True)
        return _cast(name, source, target)
    if not isinstance(operation, arith.ElementwiseOp):
        return None
    if name == "subf":
        return operation.operands[0] + -operation.operands[1]
    signed = expand_sign_op(operation)
    return _in_software(operation) if signed is None else signed


def expand_i64_conversion(operation: Operation) -> Value | None:
    """Between i64 and a float, for a target that has no i64 to convert."""
    name = operation.stem
    if name not in ("sitofp", "uitofp", "fptosi", "fptoui"):
        return None
    (x,), target = operation.operands, operation.result.element
    if i64 not in (x.element, target):
        return None
    # A native f16 goes through f32: whatever that rounds is infinite as an f16.
    if x.element.bits == 16:
        return build.cast(name, build.cast("extf", x, f32), target)
    if target.bits == 16:
        return build.cast("truncf", build.cast(name, x, f32), target)
    return _cast(name, x, target)


def expand_rounding(operation: Operation) -> Value | None:
    is_rounding = operation.name.startswith("math.") and operation.stem in _ROUNDINGS
    return _in_software(operation) if is_rounding else None


def expand_inexact(operation: Operation) -> Value | None:
    """Correctly rounded division and roots, where the target's own are only close."""
    if operation.name not in ("arith.divf", "math.sqrt"):
        return None
    if soft_floats.GUESS in operation.attributes:
        return None
    return _in_software(operation)


def expand_narrow_inexact(operation: Operation) -> Value | None:
    return None if any(x.type == f64 for x in operation.results) else expand_inexact(operation)
