"""The functions of floats that a kernel has and NumPy lacks."""

from __future__ import annotations

from typing import Any

from warpfold.gpu.variables import Variable, converted, kind_of, strong
from warpfold.graph.dtypes import FLOAT32, FLOAT64
from warpfold.ir import build


def float_function(name: str, x: Any) -> Variable:
    """An op of `math`. Narrow floats go through float32, as they do in NumPy's functions."""
    kind = (converted(x, kind_of(x)) * 1.0).kind
    wide = strong(x).astype(FLOAT64 if kind.dtype == FLOAT64 else FLOAT32)
    return converted(Variable(build.apply(name, wide.value), wide.dtype), kind)


def rsqrt(x: Any) -> Variable:
    """`1 / sqrt(x)` of a number or a vector, within 2 ulp of the correctly rounded result.

    Args:
        x: A number or a vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.rsqrt(x[i])
        >>> x = np.array([4.0, 16.0])
        >>> example(x, block=2)
        >>> x
        array([0.5 , 0.25])
    """
    return float_function("math.rsqrt", x)
