"""Python's slices, with bounds and lengths that may be known only when the kernel runs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpfold.gpu.variables import Variable, as_index, python_int, weak_int
from warpfold.ir import build
from warpfold.ir.dialects import cf


class Span(NamedTuple):
    """The positions that a view takes along one axis of its memory: by default, all."""

    start: Any = 0
    step: Any = 1
    #: How many it leaves out. Unlike its length, that is a constant for any whole axis.
    omitted: Any = 0

    @property
    def is_whole(self) -> bool:
        return not any(isinstance(x, Variable) for x in self) and self == Span()

    def length(self, extent: Any) -> Any:
        return extent if is_constant(self.omitted, 0) else extent - self.omitted

    def sliced(self, key: slice, extent: Any) -> Span:
        """The span that a slice of this one takes. `extent` is that of the memory's axis."""
        step, length = _step(key.step), self.length(extent)
        if key.start is None and key.stop is None and is_constant(step, 1):
            return self
        is_falling = not isinstance(step, Variable) and step < 0
        low, high = (-1, length - 1) if is_falling else (0, length)

        def bound(given: Any, default: Any) -> Any:
            if given is None:
                return default
            return _smaller(_larger(_from_start(python_int(given), length), low), high)

        if is_falling:
            start = bound(key.start, high)
            distance, stride = start - bound(key.stop, low), -step
        else:
            start = bound(key.start, low)
            distance, stride = bound(key.stop, high) - start, step
        count = _larger(distance if is_constant(stride, 1) else (distance - 1) // stride + 1, 0)
        return Span(self.start + start * self.step, self.step * step, extent - count)


def is_constant(number: Any, value: int) -> bool:
    return not isinstance(number, Variable) and bool(number == value)


def _step(given: Any) -> Any:
    step = 1 if given is None else python_int(given)
    if isinstance(step, Variable):
        message = "the step of a slice must be positive, unless it is a constant"
        build.emit(cf.AssertOp((step > 0).value, message))
    elif step == 0:
        raise ValueError("the step of a slice must not be zero")
    return step


def _from_start(bound: Any, length: Any) -> Any:
    if not isinstance(bound, Variable):
        return bound + length if bound < 0 else bound
    return weak_int(build.select((bound < 0).value, as_index(bound + length), bound.value))


def _smaller(a: Any, b: Any) -> Any:
    return python_int(np.minimum(a, b))


def _larger(a: Any, b: Any) -> Any:
    return python_int(np.maximum(a, b))
