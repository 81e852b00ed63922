"""Records reductions in a trace: which axes, which elements, which reducer and dtypes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.graph import views
from warpfold.graph.dtypes import (
    BOOL,
    FLOAT64,
    INTP,
    DType,
    float_or_default,
    is_float,
    supported,
)
from warpfold.graph.nodes import Node, cast, constant, node
from warpfold.graph.trace import Check
from warpfold.graph.traced import Traced, node_of
from warpfold.graph.ufuncs import deliver, elementwise, mask_of
from warpfold.reducers.algebra import Algebra, Reduction
from warpfold.reducers.builtin import builtin_algebra
from warpfold.reducers.sums import is_narrow

Axes = int | Sequence[int] | None

_EVERY_ELEMENT = constant(True, BOOL)
_ZERO, _NAN = constant(0, FLOAT64), constant(np.nan, FLOAT64)


class Selection:
    """The elements that a reduction takes: along some axes, under a mask, perhaps without NaN.

    Its methods are the statistics, with NumPy's dtypes and NumPy's errors.
    """

    def __init__(
        self,
        inputs: Sequence[Traced],
        axis: Axes,
        keepdims: bool = False,
        where: Any = True,
        *,
        skipna: bool = False,
        weights: Any = None,
        min_count: int = 0,
        out: Traced | None = None,
    ) -> None:
        self.trace = inputs[0].trace
        self.inputs = [node_of(self.trace, x) for x in inputs]
        self.x = self.inputs[0]
        if not self.trace.has_float64 and any(x.dtype == FLOAT64 for x in self.inputs):
            self.trace.require_float64("a reduction")
        self.domain = domain = views.broadcast_shapes([x.shape for x in self.inputs])
        self.axes = axes = _normalised(axis, len(domain))
        if keepdims:
            self.shape = tuple(1 if at in axes else n for at, n in enumerate(domain))
        else:
            self.shape = tuple([n for at, n in enumerate(domain) if at not in axes])
        self.out, self.min_count = out, min_count
        self.weights = None if weights is None else node_of(self.trace, weights)
        self.has_where = where is not True
        self.mask = self._mask(where) if self.has_where else _EVERY_ELEMENT
        self.skips_nan = skipna and any(is_float(x.dtype) for x in self.inputs)
        for x in self.inputs if skipna else ():
            if is_float(x.dtype):
                is_number = elementwise("equal", (x, x), BOOL)
                both = elementwise("bitwise_and", (self.mask, is_number), BOOL)
                self.mask = both if self.is_masked else is_number

    def _mask(self, where: Any) -> Node:
        if where is None:
            raise TypeError("where must be an array of bool, or True for every element")
        mask = mask_of(self.trace, where)
        views.broadcast_to(mask, self.domain)
        return mask

    @property
    def is_masked(self) -> bool:
        return self.mask is not _EVERY_ELEMENT

    @property
    def is_empty(self) -> bool:
        return 0 in self.domain and not math.prod(self.domain[axis] for axis in self.axes)

    def results(self, name: str, algebra: Algebra, arguments: Sequence[Node]) -> list[Traced]:
        args = (self.mask, *arguments)
        reductions = (
            (result.dtype, Reduction(name, algebra, number, self.domain, self.axes))
            for number, result in enumerate(algebra.results)
        )
        return [Traced(self.trace, node("reduce", args, t, self.shape, r)) for t, r in reductions]

    def delivered(self, result: Traced) -> Traced:
        """The result, or `out` once it holds the result."""
        if self.out is None:
            return result
        if self.out.shape != result.shape:
            raise ValueError(f"out has shape {self.out.shape}, but the result has {result.shape}")
        return deliver(self.trace, result.node, self.out, casting="unsafe")

    def _builtin(
        self,
        name: str,
        result: DType,
        *elements: Node,
        parameters: tuple[Node, ...] = (),
        initial: Any = None,
    ) -> Traced:
        if initial is not None:
            start = self._scalar("initial", initial, result)
            is_number = elementwise("equal", (start, start), BOOL)
            skips = self.skips_nan and name in ("min", "max")
            parameters = (start, is_number if skips else _EVERY_ELEMENT)
        algebra = builtin_algebra(
            name,
            tuple([x.dtype for x in elements]),
            tuple([x.dtype for x in parameters]),
            result,
            self.is_masked,
            initial is not None,
        )
        return self.results(name, algebra, (*elements, *parameters))[0]

    def _scalar(self, name: str, value: Any, dtype: DType) -> Node:
        if value is None or isinstance(value, str):
            raise TypeError(f"{name} must be a number, not {value!r}")
        scalar = node_of(self.trace, value, dtype)
        if scalar.shape:
            raise ValueError(f"{name} must be a scalar, not an array of shape {scalar.shape}")
        return scalar

    def _result_dtype(self, dtype: Any, default: DType) -> DType:
        if dtype is not None:
            return supported(np.dtype(dtype))
        return default if self.out is None else np.result_type(default, self.out.dtype)

    def _require_float(self, name: str, dtype: Any) -> None:
        for wanted in (dtype, None if self.out is None else self.out.dtype):
            if wanted is not None and not is_float(np.dtype(wanted)):
                raise TypeError(f"{name} gives floats, which cannot be cast to {np.dtype(wanted)}")

    def _in_precision_of(self, result: DType) -> Node:
        """A float64 result deserves the float64 reducer, whatever the input."""
        is_widened = result == FLOAT64 and is_float(self.x.dtype)
        return cast(self.x, FLOAT64) if is_widened else self.x

    def accumulate(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        """sum or prod."""
        x = self.x
        default = x.dtype
        if not is_float(default) and self.out is None:
            default = np.dtype("uint" if default.kind == "u" else "int")
        result = self._result_dtype(dtype, default)
        if result == BOOL:
            name = "any" if name == "sum" else "all"
        # Integers wrap to the same result whether they are widened before or after adding.
        if result.kind not in "iu" or is_float(x.dtype) or initial is not None:
            x = cast(x, result)
        return self._builtin(name, result, x, initial=initial)

    def dot(self, dtype: Any = None) -> Traced:
        """The sum of the products of two inputs."""
        result = self._result_dtype(dtype, np.result_type(*(x.dtype for x in self.inputs)))
        a, b = (cast(x, result) for x in self.inputs)
        if is_float(result) and is_narrow(result):
            return self._builtin("dot", result, a, b)
        name = "any" if result == BOOL else "sum"
        return self._builtin(name, result, elementwise("multiply", (a, b), result))

    def mean(self, dtype: Any = None) -> Traced:
        result = self._result_dtype(dtype, float_or_default(self.x.dtype))
        if not is_float(result):
            if self.skips_nan:
                self._require_float("nanmean", dtype)
            return (self.accumulate("sum", result) / self.plain("count")).astype(result)
        return self._builtin("mean", result, self._in_precision_of(result))

    def spread(self, name: str, dtype: Any = None, ddof: Any = 0) -> Traced:
        """var or std."""
        if name == "std" or self.skips_nan:
            self._require_float(name, dtype)
        result = self._result_dtype(dtype, float_or_default(self.x.dtype))
        # With no freedom left, NumPy's var divides by 0 and its nanvar gives NaN.
        parameters = (self._scalar("ddof", ddof, FLOAT64), _NAN if self.skips_nan else _ZERO)
        return self._builtin(name, result, self._in_precision_of(result), parameters=parameters)

    def extreme(self, name: str, initial: Any = None) -> Traced:
        """min, max or absmax. Where a mask leaves nothing, floats give NaN, integers an error."""
        x = self.x
        if name == "absmax":
            name, x = "max", abs(Traced(self.trace, x)).node
        if initial is None:
            if self.is_empty:
                raise ValueError(
                    f"zero-size array to reduction operation {name}imum which has no identity"
                )
            if self.has_where and not is_float(self.x.dtype):
                message = f"where selects nothing from a slice, and integers have no {name} for it"
                self.fail_if(self.plain("count") == 0, message)
            if name == "max" and x.op == "absolute" and is_float(x.dtype):
                name = "absmax"
        return self._builtin(name, x.dtype, x, initial=initial)

    def ptp(self) -> Traced:
        return self.extreme("max") - self.extreme("min")

    def position(self, name: str) -> Traced:
        """argmin or argmax, or -1 where nothing is selected."""
        if self.is_empty:
            raise ValueError(f"attempt to get {name} of an empty sequence")
        if self.out is not None and self.out.dtype.kind not in "iu":
            raise TypeError(f"out must hold integers for {name}, not {self.out.dtype}")
        return self._builtin(name, INTP, self.x)

    def bitwise(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        result = self._result_dtype(dtype, self.x.dtype)
        if is_float(result):
            raise TypeError(f"{name} takes integers or bool, not {result}")
        return self._builtin(name, result, cast(self.x, result), initial=initial)

    def truth(self, name: str) -> Traced:
        """any or all."""
        return self._builtin(name, BOOL, self.x)

    def plain(self, name: str) -> Traced:
        """count or count_nonzero."""
        return self._builtin(name, INTP, self.x)

    def real(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        """norm or logsumexp."""
        self._require_float(name, dtype)
        result = self._result_dtype(dtype, float_or_default(self.x.dtype))
        return self._builtin(name, result, self._in_precision_of(result), initial=initial)

    def fail_if(self, condition: Traced, message: str) -> None:
        """Have the call raise ValueError, once it has run, if the condition holds anywhere."""
        self.trace.checks.append(
            Check(condition.any().node if condition.ndim else condition.node, message)
        )


def _normalised(axis: Axes, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    if type(axis) is int and -rank <= axis < rank:
        return (axis % rank,)
    given = axis if isinstance(axis, Sequence) else (axis,)
    if any(isinstance(item, bool | np.bool_) for item in given):
        raise TypeError("an axis must be an integer, not a bool")
    if not rank and given is not axis and operator.index(given[0]) in (0, -1):
        return ()  # NumPy lets a scalar be reduced along this axis.
    return tuple(sorted(normalize_axis_tuple(tuple(map(operator.index, given)), rank)))
