"""What the rules are written with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warpfold.fusing.standins import map_arguments
from warpfold.graph.dtypes import INT32, INT64, DType, is_float, working_dtype
from warpfold.graph.functions import Function as Name
from warpfold.graph.nodes import elementwise
from warpfold.interop.torch.table import Function, Result, implements
from warpfold.tracing.primitives import coordinates
from warpfold.tracing.traced import Traced


def widened(values: Any, dtype: DType) -> Any:
    """Casts each tensor among the values to the working dtype of a result of this dtype."""
    return map_arguments(lambda x: x.astype(working_dtype(dtype)), Traced, values)


def formula(names: str, *functions: Any, **options: Any) -> Callable[[Function], Function]:
    """As `implements`, for a rule that takes no `Result` and has its tensors `widened`."""

    def register(function: Function) -> Function:
        @implements(names, *functions, **options)
        def trace(result: Result, /, *args: Any, **keywords: Any) -> Any:
            args, keywords = widened((args, keywords), result.dtype)
            return function(*args, **keywords)

        return function

    return register


def applied(function: Name, x: Any) -> Any:
    """Applies an elementwise function of the graph that NumPy lacks, such as erf."""
    return Traced(x.trace, elementwise(function, x.node))


def detached(x: Any) -> Any:
    return applied("detach", x) if is_float(x.dtype) else x


def axes_of(x: Any, dim: Any) -> tuple[int, ...]:
    """The axes that `dim` names. To torch, `()` means all, and a 0-d tensor has a dim 0."""
    dims = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return tuple(at % x.ndim for at in dims) if x.ndim else ()


def positions(x: Any, axis: int) -> Any:
    """Each element's index along an axis, as int32 if possible: twice as many fit in a vector."""
    length = x.shape[axis]
    places = coordinates(x.trace, length).astype(INT32 if length < 2**31 else INT64)
    return places.reshape(length, *[1] * (x.ndim - axis % x.ndim - 1))


def per_channel(values: Any, x: Any) -> Any:
    """One value for each place along axis 1, shaped to broadcast with `x`."""
    return values.reshape(-1, *[1] * (x.ndim - 2))
