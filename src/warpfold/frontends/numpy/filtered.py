"""`x[mask]`, kept as the whole of `x` and the mask, so that a reduction of it stores nothing."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.compound.times import Times
from warpfold.frontends.numpy import linalg, reductions
from warpfold.graph.dtypes import BOOL
from warpfold.graph.shapes import reduced_shape
from warpfold.statistics.arguments import checked_axes
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.selection import Selection
from warpfold.tracing.errors import TraceError, cannot_compile
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, is_masked, node_of, traced

_WITH_NAN_FORMS = ("sum", "prod", "mean", "var", "std", "min", "max")
#: The statistic behind each function or method.
_STATISTICS = {
    **{x: x for x in (*_WITH_NAN_FORMS, "ptp", "any", "all", "count_nonzero", "logsumexp", "norm")},
    **{f"nan{x}": x for x in _WITH_NAN_FORMS},
    "amin": "min",
    "amax": "max",
}
#: The functions and methods, beside ufuncs and operators, that work element by element.
_ELEMENTWISE = frozenset(
    ("where", "clip", "round", "around", "astype", "copy", "nan_to_num", "isclose")
)


_signature = functools.cache(inspect.signature)


class Filtered:
    """The elements or rows of `data` that `mask`, which has its leading axes, selects."""

    def __init__(self, data: Traced, mask: Traced, refusal: TraceError) -> None:
        self.data, self.mask = data, mask
        #: The error for a step that needs the selected elements packed, which no kernel does.
        self.refusal = refusal
        self.dtype, self.row_shape = data.dtype, data.shape[mask.ndim :]
        self.ndim = 1 + len(self.row_shape)
        #: How many are selected, once that has been asked for.
        self.length: int | None = None

    @property
    def spread_mask(self) -> Traced:
        """The mask, in a shape that broadcasts to the data."""
        return self.mask.reshape(self.mask.shape + (1,) * len(self.row_shape))

    def with_data(self, data: Traced) -> Filtered:
        return self if data is self.data else Filtered(data, self.mask, self.refusal)


def filter_by(x: Any, key: Any) -> Filtered | None:
    """`x[key]`, or None unless the key is a mask over the first axes of an unmasked array."""
    if isinstance(x, Filtered):
        is_line = isinstance(key, Filtered) and key.dtype == BOOL and key.ndim == 1
        if not (is_line and _go_together(x, key)):
            return None
        return Filtered(x.data.__copy__(), x.mask & key.data, x.refusal)
    if not isinstance(x, Traced) or isinstance(x, Times) or is_masked(x):
        return None
    is_mask = type(key) in (Traced, np.ndarray) and key.dtype == BOOL and key.ndim
    if not (is_mask and key.shape == x.shape[: key.ndim]):
        return None
    refusal = cannot_compile(
        "boolean indexing such as x[x > 0], whose shape depends on the data",
        "It compiles where only elementwise steps and reductions follow, as where= does.",
    )
    return Filtered(x.__copy__(), traced(x.trace, key).__copy__(), refusal)


def _go_together(one: Filtered, other: Filtered) -> bool:
    return one.mask.node is other.mask.node


def assign(target: Any, key: Any, value: Filtered) -> None:
    """`target[mask] = f(x[mask])`, under one and the same mask."""
    is_same_mask = (
        type(key) in (Traced, np.ndarray) and node_of(value.mask.trace, key) is value.mask.node
    )
    if not (is_same_mask and isinstance(target, Traced) and target.shape == value.data.shape):
        raise value.refusal
    target[...] = where(value.spread_mask, value.data.astype(target.dtype), target)


def apply(
    function: Callable[..., Any], name: str, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """A call with some `Filtered` arguments. It raises their refusal if it needs them as arrays."""
    filtered = [x for x in (*args, *keywords.values()) if isinstance(x, Filtered)]
    first = filtered[0]
    if name in _STATISTICS and filtered == [args[0]]:
        return _reduced(name, first, args[1:], keywords)
    is_operator = getattr(function, "__module__", "") == "_operator"
    is_operator &= name not in ("getitem", "setitem", "matmul", "imatmul")
    is_ufunc = isinstance(function, np.ufunc) and not function.signature
    if not (is_operator or is_ufunc or name in _ELEMENTWISE):
        raise first.refusal

    def unfiltered(x: Any) -> Any:
        if isinstance(x, Filtered) and _go_together(x, first) and x.ndim == first.ndim:
            return x.data
        if isinstance(x, Filtered | tuple) or (
            not isinstance(x, type | np.dtype) and np.ndim(x) >= first.ndim
        ):
            raise first.refusal
        return x

    checks = first.data.trace.checks
    check_count = len(checks)
    result = function(*map(unfiltered, args), **{k: unfiltered(x) for k, x in keywords.items()})
    # A check would also look at the elements that the mask leaves out.
    if len(checks) > check_count or not isinstance(result, Traced) or is_masked(result):
        raise first.refusal
    return next((x for x in filtered if x.data is result), None) or first.with_data(result)


def _reduced(name: str, x: Filtered, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    statistic = _STATISTICS[name]
    model = linalg.norm if name == "norm" else getattr(reductions, statistic)
    _, *given = _signature(model).bind(x, *args, **keywords).arguments.items()
    options = {key: value for key, value in given if value is not None or key == "where"}
    axes, keepdims = checked_axes(options.pop("axis", None), x.ndim), options.pop("keepdims", False)
    if options.keys() - {"dtype", "ddof"}:
        raise x.refusal
    of_rows = tuple(axis + x.mask.ndim - 1 for axis in axes if axis)
    options["skipna"] = name.startswith("nan")
    if 0 not in axes:
        return x.with_data(STATISTICS[statistic](Selection([x.data], of_rows, keepdims, **options)))
    every = (*range(x.mask.ndim), *of_rows)
    selection = Selection([x.data], every, False, x.spread_mask, **options).but(has_where=False)
    if statistic in ("min", "max", "ptp"):
        extreme = "minimum" if statistic == "min" else "maximum"
        message = f"zero-size array to reduction operation {extreme} which has no identity"
        selection.fail_if(~x.mask.any(), message)
    result = STATISTICS[statistic](selection)
    return result.reshape(reduced_shape((0, *x.row_shape), axes)) if keepdims else result
