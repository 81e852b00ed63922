"""Python's built-in and `math` functions, on values of the running kernel."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpfold.gpu.memory import Array
from warpfold.gpu.variables import WEAK_FLOAT, WEAK_INT, Variable, converted, truth
from warpfold.graph.dtypes import FLOAT64, INT64, is_float
from warpfold.ir import build
from warpfold.ir.dialects import gpu
from warpfold.ir.value import Value


@dataclass(frozen=True)
class Range:
    """A `range` whose bounds may be known only when the kernel runs."""

    start: Any
    stop: Any
    step: Any = 1


@dataclass(frozen=True)
class Message:
    """Text for `print`, as a C format and the values that it takes."""

    format: str
    values: tuple[Value, ...] = ()

    @classmethod
    def of(cls, part: Any, specification: str = "") -> Message:
        if isinstance(part, Message):
            return part
        if isinstance(part, tuple) or (isinstance(part, Variable) and part.shape):
            items = [cls.of(item, specification) for item in part]
            return cls.joined("", [cls("("), cls.joined(", ", items), cls(")")])
        if not isinstance(part, Variable):
            return cls(format(part, specification).replace("%", "%%"))
        found = re.fullmatch(r"([+ ]?\d*(?:\.\d+)?)([dxefg]?)", specification)
        if not found:
            raise ValueError(f"a kernel cannot print with the format {specification!r}")
        letter = found[2] or ("g" if is_float(part.dtype) else "d")
        if letter in "efg":
            return cls(f"%{found[1]}{letter}", (part.astype(FLOAT64).value,))
        letter = "u" if letter == "d" and part.dtype.kind == "u" else letter
        return cls(f"%{found[1]}ll{letter}", (part.astype(INT64).value,))

    @classmethod
    def joined(cls, separator: str, parts: list[Message]) -> Message:
        text = separator.replace("%", "%%").join(part.format for part in parts)
        return cls(text, tuple(value for part in parts for value in part.values))


def print_in_kernel(*parts: Any, sep: str = " ", end: str = "\n") -> None:
    message = Message.joined("", [Message.joined(sep, [*map(Message.of, parts)]), Message.of(end)])
    build.emit(gpu.PrintfOp(message.format, *message.values))


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *values: functools.reduce(ufunc, values[0] if len(values) == 1 else values)


def _whole(round_: np.ufunc) -> Callable[[Variable], Variable]:
    return lambda x: converted(round_(x) if is_float(x.dtype) else x, WEAK_INT)


def _every(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda values: functools.reduce(ufunc, map(truth, values))


_SAME_IN_NUMPY = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh "
    "acosh atanh atan2 hypot fabs fmod copysign isnan isinf isfinite degrees radians gcd lcm"
)
_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    range: lambda *bounds: Range(0, *bounds) if len(bounds) == 1 else Range(*bounds),
    len: lambda x: x.shape[0] if isinstance(x, Array) and x.ndim else len(x),
    min: _extreme(np.minimum),
    max: _extreme(np.maximum),
    all: _every(np.bitwise_and),
    any: _every(np.bitwise_or),
    bool: truth,
    int: lambda x: converted(x, WEAK_INT),
    float: lambda x: converted(x, WEAK_FLOAT),
    round: lambda x, digits=None: _whole(np.rint)(x) if digits is None else np.round(x, digits),
    math.floor: _whole(np.floor),
    math.ceil: _whole(np.ceil),
    math.trunc: _whole(np.trunc),
    math.log: lambda x, base=None: np.log(x) if base is None else np.log(x) / _log(base),
    math.pow: lambda x, y: (x * 1.0) ** y,
    **{getattr(math, name): getattr(np, name) for name in _SAME_IN_NUMPY.split()},
}


def _log(x: Any) -> Any:
    return np.log(x) if isinstance(x, Variable) else math.log(x)


def is_run_time(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(is_run_time, value))
    return isinstance(value, Variable | Array)


def replacement(function: Any) -> Callable[..., Any]:
    """What to call instead, when an argument is known only to the running kernel."""
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda x: x.astype(function)
    return next((new for old, new in _REPLACEMENTS.items() if old is function), function)
