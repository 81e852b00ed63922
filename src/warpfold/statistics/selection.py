"""The elements that a statistic is taken of, and the options of the call that asks for it."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.arrays.libraries import Check
from warpfold.compound.masked import Masked
from warpfold.compound.times import Times
from warpfold.graph import ops, views
from warpfold.graph.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    INTP,
    NAT,
    DType,
    NotPlain,
    common_float,
    is_float,
    supported,
)
from warpfold.graph.nodes import EVERY_ELEMENT, cast, constant, elementwise, node
from warpfold.graph.ops import Algebra, Node, Nodes
from warpfold.graph.shapes import broadcast_shapes, reduced_shape
from warpfold.reducers import sums
from warpfold.reducers.base import Factory, builtin_algebra
from warpfold.reducers.custom import Reducer, custom_algebra
from warpfold.reducers.ranking import ranking
from warpfold.statistics.arguments import Axes, along_axes, checked_axes, checked_count, or_default
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.nesting import map_leaves
from warpfold.tracing.primitives import hand_over, mask_of
from warpfold.tracing.traced import Traced, is_masked, node_of, traced

_ZERO, _NAN = constant(0, FLOAT64), constant(np.nan, FLOAT64)
# By the weights' itemsize. float64 ones may have been normalised in float32.
_WEIGHT_MARGINS = {2: 2.0**-6, 4: 2.0**-16, 8: 2.0**-20}
_NO_FREEDOM = (
    "the weights of a slice sum to no more than ddof, which leaves no degree of freedom. Weights "
    "count occurrences: for ones that sum to 1, pass ddof=0 or scale them to sum to the sample size"
)


class Selection:
    """The elements along some axes that are left by `where`, masks, weights of 0 and `skipna`.

    `dtype`, `initial`, `out` and `ddof` are NumPy's arguments of those names.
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
        dtype: Any = None,
        initial: Any = None,
        out: Traced | None = None,
        ddof: Any = 0,
    ) -> None:
        keepdims, where = or_default(keepdims, False), or_default(where, True)
        self.trace = inputs[0].trace
        #: The inputs as they were given, and then each real array in them.
        self.operands = inputs
        self.inputs = [node_of(self.trace, part) for x in inputs for part in x.numbers]
        self.gives_masked = any(map(is_masked, inputs))
        self.x = self.inputs[0]
        if not self.trace.has_float64 and any(x.dtype == FLOAT64 for x in self.inputs):
            self.trace.require_float64("a reduction")
        self.domain = domain = broadcast_shapes([x.shape for x in self.inputs])
        self.axes = checked_axes(axis, len(domain))
        self.shape = reduced_shape(domain, self.axes, keepdims)
        self.dtype, self.initial, self.out, self.ddof = dtype, or_default(initial, None), out, ddof
        self.min_count = checked_count(min_count)
        self.has_where = where is not True or weights is not None
        self.mask = EVERY_ELEMENT if where is True else self._mask(where)
        for x in inputs:
            if x.missing is not None:
                self._keep((~x.missing).node)
        self.skips_nan = skipna and (self.has_times or any(is_float(x.dtype) for x in self.inputs))
        if skipna and self.has_times:
            self._keep(elementwise("not_equal", self.x, constant(NAT, INT64)))
        elif skipna:
            self._skip_nan(*self.inputs)
        self.weights = None if weights is None else self._weigh(weights, axis, skipna)

    def but(self, **attributes: Any) -> Self:
        """A copy with other values for some attributes."""
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def over(self, *inputs: Traced, dtype: Any = None, initial: Any = None) -> Self:
        """The same elements of other arrays, which are plain, such as a complex one's parts."""
        nodes, out = [x.node for x in inputs], None if self.out is None else self.out.real
        return self.but(
            operands=inputs, inputs=nodes, x=nodes[0], dtype=dtype, initial=initial, out=out
        )

    def _keep(self, condition: Node) -> None:
        both = elementwise("bitwise_and", self.mask, condition)
        self.mask = condition if self.mask is EVERY_ELEMENT else both

    def _skip_nan(self, *arrays: Node) -> None:
        for x in arrays:
            if is_float(x.dtype):
                self._keep(elementwise("equal", x, x))

    def _weigh(self, given: Any, axis: Axes, skipna: bool) -> Node:
        """Check the weights, and leave out the elements that have none."""
        weak = common_float(x.dtype for x in self.inputs) if type(given) is float else None
        if is_masked(given):
            given = traced(self.trace, given).filled(0)
        weights = self.plain_node("weights", given, weak)
        if weights.dtype == FLOAT64:
            self.trace.require_float64("a weighted reduction")
        if axis is not None and 0 < len(weights.shape) == len(self.axes) < len(self.domain):
            weights = self._along_reduced_axes(weights, axis)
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

    def _along_reduced_axes(self, weights: Node, axis: int | Sequence[int]) -> Node:
        """As in np.average, weights that have the shape of the reduced axes lie along those."""
        listed = normalize_axis_tuple(axis, len(self.domain))
        if weights.shape == tuple(self.domain[at] for at in listed):
            return along_axes(Traced(self.trace, weights), listed, len(self.domain)).node
        # Broadcasting these would change their meaning for data that happens to be square.
        if len(listed) == 1 and weights.shape != (1,) and listed[0] != len(self.domain) - 1:
            raise ValueError(
                f"weights of shape {weights.shape} do not fit axis {listed[0]} of the data's shape "
                f"{self.domain}: to weigh along another axis, give them as many axes as the data"
            )
        return weights

    def _mask(self, where: Any) -> Node:
        if where is None:
            raise TypeError("where must be an array of bool, or True for every element")
        mask = mask_of(self.trace, where)
        views.broadcast_to(mask, self.domain)
        return mask

    @property
    def is_complex(self) -> bool:
        return len(self.inputs) > len(self.operands)

    @property
    def has_times(self) -> bool:
        return any(isinstance(x, Times) for x in self.operands)

    @property
    def has_mask(self) -> bool:
        return self.mask is not EVERY_ELEMENT

    @property
    def where(self) -> Any:
        """For another selection of the same elements."""
        return Traced(self.trace, self.mask) if self.has_mask else True

    @property
    def is_empty(self) -> bool:
        return 0 in self.domain and not math.prod(self.domain[axis] for axis in self.axes)

    @property
    def has_unknown_length(self) -> bool:
        """As after `x[x > 0]` of a Dask array."""
        return not all(isinstance(self.domain[axis], int) for axis in self.axes)

    def fold(
        self,
        name: str,
        factory: Factory,
        result: DType,
        elements: Nodes,
        parameters: Nodes = (),
        **options: bool,
    ) -> Traced:
        """As `folds`, for one result. A second is as `freedom` says."""
        value, *lacks_freedom = self.folds(name, factory, result, elements, parameters, **options)
        for flag in lacks_freedom:
            self.fail_if(flag, _NO_FREEDOM)
        return value

    def folds(
        self,
        name: str,
        factory: Factory,
        result: DType,
        elements: Nodes,
        parameters: Nodes = (),
        *,
        is_weighted: bool = False,
        has_initial: bool = False,
    ) -> list[Traced]:
        """Records a built-in reducer of these elements, and gives its results."""
        own, given = (tuple([x.dtype for x in nodes]) for nodes in (elements, parameters))
        algebra = builtin_algebra(factory, own, given, result, self.has_mask, has_initial)
        op = self._op(name, algebra)._replace(is_weighted=is_weighted, has_initial=has_initial)
        results = self.results(op, (self.mask, *elements, *parameters))
        return [Traced(self.trace, x) for x in results]

    def custom(self, reducer: Reducer) -> Any:
        """Records a user's reducer, which gives an array or a tuple of them."""
        if self.is_complex:
            raise cannot_compile(
                "a Reducer of complex numbers", "Give it the two parts, as (z.real, z.imag)."
            )
        if self.has_times:
            raise TypeError("a Reducer takes numbers: view dates or time spans as np.int64")
        return map_leaves(self.as_result, self.custom_values(reducer))

    def custom_values(self, reducer: Reducer) -> Any:
        """As `custom`, with results that are not yet masked."""
        dtypes = [source.dtype for source in self.inputs]
        algebra, parameters, pack = custom_algebra(
            reducer, self.trace, dtypes, is_masked=self.has_mask
        )
        results = self.results(
            self._op(reducer.name, algebra), (self.mask, *self.inputs, *parameters)
        )
        return pack([Traced(self.trace, x) for x in results])

    def _op(self, name: str, algebra: Algebra) -> ops.Reduce:
        return ops.Reduce(
            name, algebra, 0, self.domain, self.axes, len(self.shape) == len(self.domain)
        )

    def results(self, op: ops.Reduce, args: Nodes) -> Nodes:
        """Every result comes through here, so a subclass can take it from a stored state."""
        return tuple(node(op._replace(result=n), *args) for n in range(len(op.algebra.results)))

    def select(self, name: str, method: str, q: Node, result: DType, whole: int = 1) -> Traced:
        """Records quantiles by one of NumPy's methods. q counts parts of `whole`."""
        weights = () if self.weights is None else (self.weights,)
        own = ranking(method, self.x.dtype, q.dtype, whole, result, bool(weights))
        least = self.trace.scalar(self.min_count, INT64) if self.min_count else constant(1, INT64)
        op = ops.Select(name, own, self.domain, self.axes)
        return Traced(self.trace, self.selected(op, (self.mask, self.x, q, least, *weights)))

    def selected(self, op: ops.Select, args: Nodes) -> Node:
        """As `results`, for an order statistic."""
        return views.reshape(node(op, *args), (*args[2].shape, *self.shape))

    def has_enough(self) -> Traced:
        """The slices that have `min_count` elements."""
        enough: Traced = self.count() >= self.min_count
        return enough

    def count(self) -> Traced:
        """How many elements each slice has, whatever their weights."""
        return self.fold("count", sums.count, INTP, (self.x,))

    def too_few(self) -> Traced | None:
        """The slices that have no element, or fewer than `min_count`. None if none can."""
        return self.count() < max(self.min_count, 1) if self.has_mask or self.min_count else None

    def as_result(self, value: Traced) -> Traced:
        """For masked inputs, masks the slices that have too few elements and no `initial`."""
        if not self.gives_masked:
            return value
        data, own = (value.data, value.missing) if isinstance(value, Masked) else (value, None)
        return Masked.of(data, own, self.too_few() if self.initial is None else None)

    def freedom(self) -> Nodes:
        """`ddof`, and the divisor where it leaves no freedom: 0 as in var, or NaN as in nanvar.

        Under fractional weights a third parameter is `weight_margin`. The reducer then also gives
        whether the weights of data that vary leave no freedom, for which the call raises.
        """
        both = self.scalar("ddof", self.ddof, FLOAT64), _NAN if self.skips_nan else _ZERO
        is_checked = self.weight_margin and not self.gives_masked
        return (*both, constant(self.weight_margin, FLOAT64)) if is_checked else both

    @property
    def weight_margin(self) -> float:
        """The share of `ddof` by which weights that are meant to sum to it may exceed it."""
        has_ddof = not isinstance(self.ddof, numbers.Real) or self.ddof != 0
        if self.weights is None or not is_float(self.weights.dtype) or not has_ddof:
            return 0
        return _WEIGHT_MARGINS[self.weights.dtype.itemsize]

    def delivered(self, result: Traced) -> Traced:
        """The result, or `out` once it holds the result."""
        if self.out is None:
            return result
        if self.out.shape != result.shape:
            raise ValueError(f"out has shape {self.out.shape}, but the result has {result.shape}")
        if not (isinstance(result, Times) or isinstance(self.out, Times)):
            return hand_over(result, self.out, casting="unsafe")
        if self.out.dtype != result.dtype:
            raise TypeError(f"out holds {self.out.dtype}, but the result is {result.dtype}")
        hand_over(result.numbers[0], getattr(self.out, "ticks", self.out))
        return self.out

    def plain_node(self, name: str, value: Any, dtype: DType | None) -> Node:
        try:
            return node_of(self.trace, value, dtype)
        except NotPlain as refusal:
            raise TypeError(f"{name} cannot hold {refusal.what} here") from None

    def scalar(self, name: str, value: Any, dtype: DType) -> Node:
        if value is None or isinstance(value, str):
            raise TypeError(f"{name} must be a number, not {value!r}")
        scalar = self.plain_node(name, value, dtype)
        if scalar.shape:
            raise ValueError(f"{name} must be a scalar, not an array of shape {scalar.shape}")
        return scalar

    def result_dtype(self, default: DType) -> DType:
        """The `dtype` asked for, or else the default, widened to hold that of `out`."""
        if self.dtype is not None:
            return supported(np.dtype(self.dtype))
        return default if self.out is None else supported(np.result_type(default, self.out.dtype))

    def float_dtype(self) -> DType:
        """The dtype of a mean. Integer weights only repeat elements, so they play no part."""
        operands = self.inputs
        if self.weights is not None and is_float(self.weights.dtype):
            operands = [*operands, self.weights]
        return self.result_dtype(common_float(x.dtype for x in operands))

    def require_float(self, name: str) -> None:
        for wanted in (self.dtype, None if self.out is None else self.out.dtype):
            if wanted is not None and not is_float(np.dtype(wanted)):
                raise TypeError(f"{name} gives floats, which cannot be cast to {np.dtype(wanted)}")

    def in_precision_of(self, result: DType) -> Node:
        """The first input, widened if the result is float64, so that the float64 reducer runs."""
        is_widened = result == FLOAT64 and is_float(self.x.dtype)
        return cast(self.x, FLOAT64) if is_widened else self.x

    def fail_if(self, condition: Traced, message: str, error: type[Exception] = ValueError) -> None:
        """Have the call raise, once it has run, if the condition holds anywhere."""
        if condition.shape == self.domain:
            # Along the same axes, a check of every element shares the pass over them.
            condition = condition.any(self.axes)
        self.trace.checks.append(
            Check(condition.any().node if condition.ndim else condition.node, message, error)
        )
