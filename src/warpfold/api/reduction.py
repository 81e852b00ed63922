"""Records reductions in a trace: which axes, which elements, which reducer and dtypes."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Sequence
from typing import Any, Self
from typing import cast as typed

import numpy as np

from warpfold.api.arguments import Axes, checked_axes, checked_count
from warpfold.graph import views
from warpfold.graph.dtypes import (
    BOOL,
    FLOAT64,
    INTP,
    DType,
    common_float,
    is_float,
    supported,
)
from warpfold.graph.errors import NotPlain
from warpfold.graph.libraries import Check
from warpfold.graph.nodes import Node, cast, constant, node
from warpfold.graph.traced import Traced, is_masked, node_of, traced
from warpfold.graph.ufuncs import elementwise, hand_over, mask_of
from warpfold.reducers.algebra import Algebra, Reduction
from warpfold.reducers.builtin import builtin_algebra
from warpfold.reducers.custom import Reducer, custom_algebra
from warpfold.reducers.sums import is_narrow

EVERY_ELEMENT = constant(True, BOOL)
_ZERO, _NAN = constant(0, FLOAT64), constant(np.nan, FLOAT64)


class Selection:
    """The elements that a reduction takes: along some axes, under a mask, perhaps without NaN.

    Under weights, an element counts as often as its weight says.

    Its methods are the statistics, with NumPy's dtypes and NumPy's errors. They see only plain
    real arrays: for an input that may be masked or complex, ask those of `in_kind()`.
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
        #: The inputs as they were given, and then each real array in them.
        self.operands = inputs
        self.inputs = [node_of(self.trace, part) for x in inputs for part in x.numbers]
        self.gives_masked = any(map(is_masked, inputs))
        self.x = self.inputs[0]
        if not self.trace.has_float64 and any(x.dtype == FLOAT64 for x in self.inputs):
            self.trace.require_float64("a reduction")
        self.domain = domain = views.broadcast_shapes([x.shape for x in self.inputs])
        self.axes = axes = checked_axes(axis, len(domain))
        if keepdims:
            self.shape = tuple(1 if at in axes else n for at, n in enumerate(domain))
        else:
            self.shape = tuple([n for at, n in enumerate(domain) if at not in axes])
        self.out, self.min_count = out, checked_count(min_count)
        self.has_where = where is not True or weights is not None
        self.mask = EVERY_ELEMENT if where is True else self._mask(where)
        for x in inputs:
            if x.missing is not None:
                self._keep((~x.missing).node)
        self.skips_nan = skipna and any(is_float(x.dtype) for x in self.inputs)
        if skipna:
            self._skip_nan(*self.inputs)
        self.weights = None if weights is None else self._weigh(weights, skipna)

    def in_kind(self) -> Self:
        """Something with these same methods, whose results are masked or complex as they should."""
        selection: Any = self
        if len(self.inputs) > len(self.operands):
            from warpfold.api.kinds.complex import ComplexSelection

            selection = ComplexSelection(self)
        if self.gives_masked:
            from warpfold.api.kinds.masked import MaskedSelection

            selection = MaskedSelection(selection, self)
        return typed(Self, selection)

    def over(self, *inputs: Traced) -> Self:
        """The same elements of other arrays, which are plain."""
        other = copy.copy(self)
        other.inputs = [x.node for x in inputs]
        other.x = other.inputs[0]
        return other

    def _keep(self, condition: Node) -> None:
        both = elementwise("bitwise_and", (self.mask, condition), BOOL)
        self.mask = condition if self.mask is EVERY_ELEMENT else both

    def _skip_nan(self, *arrays: Node) -> None:
        for x in arrays:
            if is_float(x.dtype):
                self._keep(elementwise("equal", (x, x), BOOL))

    def _weigh(self, given: Any, skipna: bool) -> Node:
        """Check the weights, and leave out the elements that have none."""
        weak = common_float(x.dtype for x in self.inputs) if type(given) is float else None
        if is_masked(given):
            given = traced(self.trace, given).filled(0)
        weights = self._plain_node("weights", given, weak)
        if weights.dtype == FLOAT64:
            self.trace.require_float64("a weighted reduction")
        try:
            views.broadcast_to(weights, self.domain)
        except ValueError:
            raise ValueError(
                f"weights of shape {weights.shape} do not broadcast to the data's shape "
                f"{self.domain}"
            ) from None
        if weights.dtype.kind not in "bu":
            is_negative = (Traced(self.trace, weights) < 0) & Traced(self.trace, self.mask)
            self.fail_if(is_negative, "weights must not be negative: they count occurrences")
        if skipna:
            self._skip_nan(weights)
        self._keep(cast(weights, BOOL))
        return weights

    def _mask(self, where: Any) -> Node:
        if where is None:
            raise TypeError("where must be an array of bool, or True for every element")
        mask = mask_of(self.trace, where)
        views.broadcast_to(mask, self.domain)
        return mask

    @property
    def is_masked(self) -> bool:
        return self.mask is not EVERY_ELEMENT

    @property
    def where(self) -> Any:
        """For another selection of the same elements."""
        return Traced(self.trace, self.mask) if self.is_masked else True

    @property
    def is_empty(self) -> bool:
        return 0 in self.domain and not math.prod(self.domain[axis] for axis in self.axes)

    @property
    def has_unknown_length(self) -> bool:
        """As after `x[x > 0]` of a Dask array."""
        return not all(isinstance(self.domain[axis], int) for axis in self.axes)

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
        return hand_over(result, self.out, casting="unsafe")

    def as_result(self, value: Traced) -> Traced:
        """A statistic of these elements that was worked out some other way."""
        return value

    def _builtin(
        self,
        name: str,
        result: DType,
        *elements: Node,
        parameters: tuple[Node, ...] = (),
        has_initial: bool = False,
    ) -> Traced:
        algebra = builtin_algebra(
            name,
            tuple([x.dtype for x in elements]),
            tuple([x.dtype for x in parameters]),
            result,
            self.is_masked,
            has_initial,
        )
        return self.results(name, algebra, (*elements, *parameters))[0]

    def _started(self, name: str, result: DType, x: Node, initial: Any) -> Traced:
        """A statistic that may start from `initial`. These also have a running form."""
        if initial is None:
            return self._builtin(name, result, x)
        start = self._scalar("initial", initial, result)
        parameters = (start, self._is_taken(name, start))
        return self._builtin(name, result, x, parameters=parameters, has_initial=True)

    def _is_taken(self, name: str, start: Node) -> Node:
        """As in NumPy, nanmin and nanmax skip an initial NaN too."""
        skips = self.skips_nan and name in ("min", "max")
        return elementwise("equal", (start, start), BOOL) if skips else EVERY_ELEMENT

    def _weighed(
        self, name: str, result: DType, *elements: Node, parameters: tuple[Node, ...] = ()
    ) -> Traced:
        """A reducer that has a form for weights too."""
        if self.weights is not None:
            name, elements = f"weighted {name}", (*elements, self.weights)
        return self._builtin(name, result, *elements, parameters=parameters)

    def _plain_node(self, name: str, value: Any, dtype: DType | None) -> Node:
        try:
            return node_of(self.trace, value, dtype)
        except NotPlain as refusal:
            raise TypeError(f"{name} cannot hold {refusal.what} here") from None

    def _scalar(self, name: str, value: Any, dtype: DType) -> Node:
        if value is None or isinstance(value, str):
            raise TypeError(f"{name} must be a number, not {value!r}")
        scalar = self._plain_node(name, value, dtype)
        if scalar.shape:
            raise ValueError(f"{name} must be a scalar, not an array of shape {scalar.shape}")
        return scalar

    def _result_dtype(self, dtype: Any, default: DType) -> DType:
        if dtype is not None:
            return supported(np.dtype(dtype))
        return default if self.out is None else supported(np.result_type(default, self.out.dtype))

    def float_dtype(self, dtype: Any = None) -> DType:
        """Of a mean and its kin. Integer weights only repeat elements, so they play no part."""
        operands = self.inputs
        if self.weights is not None and is_float(self.weights.dtype):
            operands = [*operands, self.weights]
        return self._result_dtype(dtype, common_float(x.dtype for x in operands))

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
        x, weights = self.x, self.weights
        if weights is not None and (is_float(x.dtype) or is_float(weights.dtype)):
            return self._weighed(name, self.float_dtype(dtype), x)
        default = x.dtype
        if not is_float(default) and self.out is None:
            default = np.dtype("uint" if default.kind == "u" else "int")
        result = self._result_dtype(dtype, default)
        if result == BOOL:
            name = "any" if name == "sum" else "all"
        if weights is not None:
            x = elementwise("multiply", (cast(x, result), cast(weights, result)), result)
        # Integers wrap to the same result whether they are widened before or after adding.
        if result.kind not in "iu" or is_float(x.dtype) or initial is not None:
            x = cast(x, result)
        return self._started(name, result, x, initial)

    def dot(self, dtype: Any = None) -> Traced:
        """The sum of the products of two inputs."""
        result = self._result_dtype(dtype, np.result_type(*(x.dtype for x in self.inputs)))
        a, b = (cast(x, result) for x in self.inputs)
        if is_float(result) and is_narrow(result):
            return self._builtin("dot", result, a, b)
        name = "any" if result == BOOL else "sum"
        return self._builtin(name, result, elementwise("multiply", (a, b), result))

    def average(self, result: DType) -> Traced:
        """The mean of the first input, with the second as plain factors of either sign."""
        return self._builtin("weighted mean", result, *self.inputs)

    def mean(self, dtype: Any = None) -> Traced:
        result = self.float_dtype(dtype)
        if not is_float(result):
            if self.skips_nan:
                self._require_float("nanmean", dtype)
            return (self.accumulate("sum", result) / self.plain("count")).astype(result)
        return self._weighed("mean", result, self._in_precision_of(result))

    def spread(self, name: str, dtype: Any = None, ddof: Any = 0) -> Traced:
        """var or std."""
        if name == "std" or self.skips_nan:
            self._require_float(name, dtype)
        result = self.float_dtype(dtype)
        x = self._in_precision_of(result)
        return self._weighed(name, result, x, parameters=self._freedom(ddof))

    def unrounded(self, name: str, ddof: Any = 0) -> Traced:
        """var or norm of narrow floats in float64, by the reducer that gives it rounded."""
        x = self.x if self.weights is None else cast(self.x, FLOAT64)
        parameters = self._freedom(ddof) if name == "var" else ()
        return self._weighed(name, FLOAT64, x, parameters=parameters)

    def _freedom(self, ddof: Any) -> tuple[Node, Node]:
        """With no freedom left, NumPy's var divides by 0 and its nanvar gives NaN."""
        return self._scalar("ddof", ddof, FLOAT64), _NAN if self.skips_nan else _ZERO

    def moment(self, name: str, ddof: Any = 0) -> Traced:
        """skew or kurtosis of one input, or cov or corr of two."""
        parameters = self._freedom(ddof) if name == "cov" else ()
        return self._weighed(name, self.float_dtype(), *self.inputs, parameters=parameters)

    def extreme(self, name: str, initial: Any = None) -> Traced:
        """min, max or absmax. Where a mask leaves nothing, floats give NaN, integers an error."""
        x = self.x
        if name == "absmax":
            name, x = "max", abs(Traced(self.trace, x)).node
        if initial is None and not self.min_count:
            message = f"zero-size array to reduction operation {name}imum which has no identity"
            if self.is_empty:
                raise ValueError(message)
            if self.has_unknown_length:
                every = Selection([Traced(self.trace, x)], self.axes)
                self.fail_if(every.plain("count") == 0, message)
            if self.has_where and not is_float(self.x.dtype):
                cause = "where selects" if self.weights is None else "where and weights select"
                message = f"{cause} nothing from a slice, and integers have no {name} for it"
                self.fail_if(self.plain("count") == 0, message)
        if initial is None and name == "max" and x.op == "absolute" and is_float(x.dtype):
            name = "absmax"
        return self._started(name, x.dtype, x, initial)

    def ptp(self) -> Traced:
        return self.extreme("max") - self.extreme("min")

    def position(self, name: str) -> Traced:
        """argmin or argmax, or -1 where nothing is selected."""
        for axis in self.axes:
            operator.index(self.domain[axis])  # An index needs lengths that are known.
        if self.is_empty and not self.min_count:
            raise ValueError(f"attempt to get {name} of an empty sequence")
        if self.out is not None and self.out.dtype.kind not in "iu":
            raise TypeError(f"out must hold integers for {name}, not {self.out.dtype}")
        return self._builtin(name, INTP, self.x)

    def numpy_position(self, name: str) -> Traced:
        """As NumPy's functions, which have no -1."""
        index = self.position(name)
        if self.skips_nan:
            self.fail_if(index < 0, "All-NaN slice encountered")
        return index

    def bitwise(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        result = self._result_dtype(dtype, self.x.dtype)
        if is_float(result):
            raise TypeError(f"{name} takes integers or bool, not {result}")
        return self._started(name, result, cast(self.x, result), initial)

    def truth(self, name: str) -> Traced:
        """any or all."""
        return self._builtin(name, BOOL, self.x)

    def plain(self, name: str) -> Traced:
        """count or count_nonzero, in which every element is one whatever its weight."""
        return self._builtin(name, INTP, self.x)

    def occurrences(self, name: str) -> Traced:
        """count or count_nonzero, in which an element counts as its weight."""
        if (weights := self.weights) is None:
            return self.plain(name)
        # Even a plain count goes through x, from which a result gets the labels of its axes.
        of_zero = constant(0, weights.dtype) if name == "count_nonzero" else weights
        weights = elementwise("where", (cast(self.x, BOOL), weights, of_zero), weights.dtype)
        return self._builtin("sum", FLOAT64 if is_float(weights.dtype) else INTP, weights)

    def real(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        """norm or logsumexp."""
        self._require_float(name, dtype)
        result = self.float_dtype(dtype)
        if self.weights is not None:
            return self._weighed(name, result, self.x)
        return self._started(name, result, self._in_precision_of(result), initial)

    def custom(self, reducer: Reducer) -> Any:
        """What a user's reducer gives: an array or a tuple of them."""
        dtypes = [source.dtype for source in self.inputs]
        algebra, parameters, pack = custom_algebra(
            reducer, self.trace, dtypes, is_masked=self.is_masked
        )
        return pack(self.results("Reducer", algebra, [*self.inputs, *parameters]))

    def unless_weightless(self, mean: Traced, total: Traced) -> Traced:
        """NumPy's average fails where the total weight is 0."""
        message = "Weights sum to zero, can't be normalized"
        self.trace.checks.append(Check((total == 0).any().node, message, ZeroDivisionError))
        return mean

    def fail_if(self, condition: Traced, message: str) -> None:
        """Have the call raise ValueError, once it has run, if the condition holds anywhere."""
        if condition.shape == self.domain:
            # Along the same axes, a check of every element shares the pass over them.
            condition = condition.any(self.axes)
        self.trace.checks.append(
            Check(condition.any().node if condition.ndim else condition.node, message)
        )


def select(inputs: Sequence[Traced], *args: Any, **keywords: Any) -> Selection:
    """A selection of arrays of any kind."""
    return Selection(inputs, *args, **keywords).in_kind()
