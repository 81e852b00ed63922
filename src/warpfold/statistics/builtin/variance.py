"""The variance and the standard deviation."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from warpfold.compound.masked import Masked
from warpfold.graph.dtypes import FLOAT64, INT32, INT64, DType, is_float
from warpfold.graph.nodes import cast, constant
from warpfold.graph.ops import Node
from warpfold.reducers import scaled, sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.centring import Squares, at_least_one
from warpfold.reducers.origins import centring_for
from warpfold.statistics.builtin.counts import COUNT
from warpfold.statistics.builtin.mean import deviation
from warpfold.statistics.complex import in_quadrature, unrounded
from warpfold.statistics.record import Statistic
from warpfold.statistics.reduced import Partials, Reduced, over
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import fma
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import call


def _narrow_integers() -> BlockReducer:
    """Sums of the values and of their squares, all exact."""

    def fold(block: Block, x: Traced) -> State:
        wide = x.astype(INT32)
        square = wide * wide if x.itemsize == 1 else (wide * wide).view(np.uint32).astype(INT64)
        squares = block.reduce(np.add, square).astype(FLOAT64)
        return block.count(x), sums.narrow_total(block, x), squares, 0 * squares

    def combine(p: State, q: State) -> State:
        return p[0] + q[0], p[1] + q[1], *scaled.add_pairs(p[2:], q[2:])

    def finish(state: State) -> Squares:
        count, total, squares, error = state
        centre = call(np.rint, total / at_least_one(count))
        rest = fma(-centre, count, total)
        around_centre = fma(-centre, total + rest, squares) + error
        return Squares(around_centre - rest * rest / at_least_one(count), count)

    return BlockReducer("count total powers powers_low", fold, combine, finish)


def _squares(dtype: DType, result: DType, is_weighted: bool) -> BlockReducer:
    if sums.is_narrow(dtype) and not is_float(dtype) and not is_weighted:
        return _narrow_integers()
    base = centring_for(dtype, result if is_weighted else dtype, is_weighted=is_weighted)
    step = base.step
    return BlockReducer(
        base.fields,
        lambda *args: base.fold(*args).state,
        lambda p, q: base.merge(p, q).state,
        base.finish,
        step=(lambda *args: step(*args).state) if step else None,
    )


def _spread(
    squares: BlockReducer, finish: Callable[[Traced, Traced | float], Traced]
) -> BlockReducer:
    """A reducer whose `finish` gets the variance in squared units, and the unit.

    Its parameters are those of `Selection.freedom`.
    """

    def finish_state(state: State, ddof: Traced, no_freedom: Traced, *margin: Traced) -> State:
        found: Squares = squares.finish(state)
        unit = 1.0 if found.unit is None else found.unit
        value = finish(found.per_freedom(found.total, ddof, no_freedom), unit)
        return value, *(found.lacks_freedom(ddof, x) for x in margin)

    return squares._replace(finish=finish_state)


def _var(dtype: DType, result: DType, *, is_weighted: bool = False) -> BlockReducer:
    squares = _squares(dtype, result, is_weighted)
    return _spread(squares, lambda variance, unit: (variance * unit * unit).astype(result))


def _std(dtype: DType, result: DType, *, is_weighted: bool = False) -> BlockReducer:
    squares = _squares(dtype, result, is_weighted)
    return _spread(squares, lambda variance, unit: (call(np.sqrt, variance) * unit).astype(result))


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    if statistic is STD or selection.skips_nan:
        selection.require_float(statistic.name)
    result = selection.float_dtype()
    x = selection.in_precision_of(result)
    return statistic.fold(selection, result, x, parameters=selection.freedom())


def _square(part: Selection) -> Node:
    return unrounded(VAR, part, part.freedom())


def masked_without_freedom(selection: Selection, value: Traced) -> Traced:
    """As in numpy.ma, a slice is also masked if `ddof` leaves it no degree of freedom."""
    length = math.prod(selection.domain[axis] for axis in selection.axes)
    if not selection.has_mask and isinstance(selection.ddof, int) and length > selection.ddof:
        return selection.as_result(value)
    least = selection.ddof * (1 + selection.weight_margin)
    if (weights := selection.weights) is not None and weights.dtype.name in ("int64", "uint64"):
        selection = selection.but(weights=cast(weights, FLOAT64))  # Their total could wrap.
    return Masked.of(value, selection.too_few(), COUNT.of_real(selection) <= least)


def std_of(r: Reduced, which: int = 0) -> Any:
    """For gradients: the standard deviation of one input, with no `ddof`."""
    no_ddof = (constant(0, FLOAT64),) * 2
    return STD.fold(r.selection, FLOAT64, r.elements[which], parameters=no_ddof).astype(r.dtype)


def _var_gradient(r: Reduced) -> Partials:
    d, each = deviation(r), 1 / r.total(less_ddof=True)
    return [d * (2 * each)], (d * d - r.result) * each


def _std_gradient(r: Reduced) -> Partials:
    z, each = over(deviation(r), r.result), 1 / r.total(less_ddof=True)
    return [z * each], (z * z - 1) * (r.result * each / 2)


VAR = Statistic(
    "var",
    reducer=_var,
    compute=_compute,
    weighted=partial(_var, is_weighted=True),
    complex=partial(in_quadrature, square=_square, is_root=False),
    masked=masked_without_freedom,
    gradient=_var_gradient,
)
STD = Statistic(
    "std",
    reducer=_std,
    compute=_compute,
    weighted=partial(_std, is_weighted=True),
    complex=partial(in_quadrature, square=_square, is_root=True),
    masked=masked_without_freedom,
    gradient=_std_gradient,
)
