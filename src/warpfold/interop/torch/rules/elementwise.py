"""Arithmetic, comparisons, choices and casts."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
import torch

from warpfold.arrays.resident import numpy_dtype
from warpfold.graph.dtypes import is_float
from warpfold.interop.torch.rules.common import applied, formula, widened
from warpfold.interop.torch.table import Result, implements, require
from warpfold.tracing.primitives import fail_if, full_like
from warpfold.tracing.traced import Traced, converted, trace_of

#: torch's names for each of NumPy's ufuncs that means the same in the result's dtype.
_UFUNCS = {
    **{x: x for x in "exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal".split()},  # noqa: SIM905
    **{x: x for x in "sin cos tan sinh cosh tanh deg2rad rad2deg hypot copysign".split()},  # noqa: SIM905
    **{x: x for x in "maximum minimum fmax fmin logaddexp logaddexp2 floor ceil".split()},  # noqa: SIM905
    **{f"arc{x}": f"a{x} arc{x}" for x in "sin cos tan sinh cosh tanh tan2".split()},  # noqa: SIM905
    "trunc": "trunc fix",
}
_OPERATORS = {
    operator.abs: "abs absolute",
    operator.neg: "neg negative",
    operator.pos: "positive",
    operator.invert: "bitwise_not",
    operator.mul: "mul multiply",
    operator.and_: "bitwise_and",
    operator.or_: "bitwise_or",
    operator.xor: "bitwise_xor",
    operator.lshift: "bitwise_left_shift",
    operator.rshift: "bitwise_right_shift",
}
_COMPARISONS = {
    operator.eq: "eq",
    operator.ne: "ne not_equal",
    operator.lt: "lt less",
    operator.le: "le less_equal",
    operator.gt: "gt greater",
    operator.ge: "ge greater_equal",
}
#: They take any dtype as it is.
_TESTS = """isnan isinf isfinite isposinf isneginf signbit logical_not logical_and logical_or
logical_xor"""
_CASTS = "float double half bfloat16 long int short char byte bool type_as clone"


def _applying(function: Any, x: Any, other: Any = None) -> Any:
    return function(x) if other is None else function(x, other)


def _testing(function: Any, result: Result, x: Any, other: Any = None) -> Any:
    return _applying(function, *(y if y is None else widened(y, y.dtype) for y in (x, other)))


def _comparing(function: Any, result: Result, x: Any, other: Any) -> Any:
    def typed(value: Any) -> Any:
        if not isinstance(value, Traced):
            return value
        return torch.empty([0] * value.ndim, dtype=getattr(torch, value.dtype.name), device="cpu")

    dtype, trace = numpy_dtype(torch.result_type(typed(x), typed(other))), trace_of(x, other)
    assert trace is not None
    return function(converted(trace, x, dtype), converted(trace, other, dtype))


_function: Any
for _name, _names in _UFUNCS.items():
    formula(_names)(functools.partial(_applying, getattr(np, _name)))
for _function, _names in _OPERATORS.items():
    formula(_names, _function)(functools.partial(_applying, _function))
for _function, _names in _COMPARISONS.items():
    implements(_names, _function)(functools.partial(_comparing, _function))
for _name in _TESTS.split():
    implements(_name)(functools.partial(_testing, getattr(np, _name)))


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


formula("add", operator.add)(lambda x, other, *, alpha=1: x + _scaled(other, alpha))
formula("sub subtract", operator.sub)(lambda x, other, *, alpha=1: x - _scaled(other, alpha))
formula("rsub")(lambda x, other, *, alpha=1: other - _scaled(x, alpha))
formula("addcmul")(lambda x, tensor1, tensor2, *, value=1: x + _scaled(tensor1, value) * tensor2)
formula("addcdiv")(lambda x, tensor1, tensor2, *, value=1: x + _scaled(tensor1, value) / tensor2)
formula("rsqrt")(lambda x: np.reciprocal(np.sqrt(x)))
formula("frac")(lambda x: x - np.trunc(x))
formula("sign sgn")(lambda x: np.where(x == x, np.sign(x), 0))
formula("round")(lambda x, *, decimals=0: np.round(x, decimals))
formula("erf")(functools.partial(applied, "erf"))
formula("erfc")(functools.partial(applied, "erfc"))
formula("sinc")(np.sinc)


@formula("ndtr")
def normal_cdf(x: Any) -> Any:
    return applied("erfc", x * -math.sqrt(0.5)) * 0.5


def _dividing(result: Result, x: Any, divisor: Any) -> Any:
    """Widens a division's operands. On the CPU, torch raises for an integer divisor of 0."""
    x, divisor = widened((x, divisor), result.dtype)
    if isinstance(divisor, Traced) and not is_float(result.dtype) and result.device.type == "cpu":
        fail_if(divisor == 0, "ZeroDivisionError", RuntimeError)
    return x, divisor


@implements("div divide true_divide", operator.truediv)
def divide(result: Result, x: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    x, other = _dividing(result, x, other)
    if rounding_mode == "trunc":
        return np.trunc(x / other) if is_float(result.dtype) else (x - np.fmod(x, other)) // other
    return x // other if rounding_mode else x / other


implements("floor_divide", operator.floordiv)(functools.partial(divide, rounding_mode="floor"))
implements("remainder", operator.mod)(lambda r, x, other: np.remainder(*_dividing(r, x, other)))
implements("fmod")(lambda r, x, other: np.fmod(*_dividing(r, x, other)))


@formula("pow", operator.pow)
def power(x: Any, exponent: Any) -> Any:
    if isinstance(exponent, Traced):
        require(is_float(exponent.dtype), "an integer to the power of a tensor")
    elif exponent in (3, 4):  # NumPy's rule would multiply in float64.
        return x * x * (x if exponent == 3 else x * x)
    elif exponent in (-0.5, -2):
        return np.reciprocal(x**-exponent)
    return np.power(x, exponent)


@formula("lerp")
def lerp(x: Any, end: Any, weight: Any) -> Any:
    """Measures from the nearer end, so that the result is exact at both."""
    weight = converted(x.trace, weight, x.dtype)
    return np.where(abs(weight) < 0.5, x + weight * (end - x), end - (end - x) * (1 - weight))


@formula("xlogy")
def xlogy(x: Any, other: Any) -> Any:
    return x * np.log(np.where((x == 0) & ((other <= 0) | (other == np.inf)), 1, other))


@formula("clamp clip clamp_min")
def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    """At a bound the gradient is the input's. A NaN has none."""
    for bound, is_within, is_beyond in (
        (min, np.greater_equal, np.less),
        (max, np.less_equal, np.greater),
    ):
        if bound is not None:
            bound = converted(x.trace, bound, x.dtype)
            outside = np.where(is_beyond(x, bound), bound, np.nan) if is_float(x.dtype) else bound
            x = np.where(is_within(x, bound), x, outside)
    return x


formula("clamp_max")(lambda x, max: clamp(x, None, max))


@formula("logit")
def logit(x: Any, eps: float | None = None) -> Any:
    require(eps is None or eps <= 0.5, "a logit whose bounds, eps and 1 - eps, cross")
    x = x if eps is None else clamp(x, eps, 1 - eps)
    return np.log(x) - np.log1p(-x)


@implements("torch.where")
def where(result: Result, condition: Any, input: Any, other: Any) -> Any:
    return np.where(
        condition, *(converted(condition.trace, x, result.dtype) for x in (input, other))
    )


implements("Tensor.where")(lambda r, x, condition, other: where(r, condition, x, other))
implements("masked_fill")(lambda r, x, mask, value: where(r, mask, value, x))


@implements("nan_to_num")
def nan_to_num(
    result: Result, x: Any, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Any:
    return np.nan_to_num(x, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)


def _is_device(value: Any) -> bool:
    return isinstance(value, torch.device | str) or type(value) is int


def _on_the_cpu(x: Any, *args: Any, device: Any = None, **keywords: Any) -> Any:
    """Rewrites a call's device to the CPU, where the tiny tensors are."""
    return (x, *("cpu" if _is_device(y) else y for y in args)), keywords


def _require_at(result: Result, device: Any) -> None:
    wanted = result.device if device is None else torch.device(device)
    if wanted.type == "cuda" and wanted.index is None and result.device.type == "cuda":
        wanted = torch.device("cuda", torch.cuda.current_device())
    require(wanted == result.device, "a move to another device")


@implements("Tensor.to", prepare=_on_the_cpu)
def to(result: Result, x: Any, *args: Any, device: Any = None, **keywords: Any) -> Any:
    require("memory_format" not in keywords, "to() with memory_format=")
    _require_at(result, next(filter(_is_device, args), device))
    return x


implements(_CASTS)(lambda result, x, *args, **keywords: x)
implements("Tensor.cpu")(lambda result, x: to(result, x, "cpu"))


@implements("full_like", prepare=lambda *args, device=None, **keywords: (args, keywords))
def filled(
    result: Result, x: Any, fill_value: Any, *, dtype: Any = None, device: Any = None
) -> Any:
    _require_at(result, device)
    return full_like(x, fill_value, result.dtype)


implements("zeros_like", prepare=_on_the_cpu)(functools.partial(filled, fill_value=0))
implements("ones_like", prepare=_on_the_cpu)(functools.partial(filled, fill_value=1))
