"""The product."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.compound.complex import Complex
from warpfold.graph.dtypes import BOOL, FLOAT64, INT32, INT64, DType, is_float
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.custom import Composition
from warpfold.statistics.builtin.counts import count_true
from warpfold.statistics.builtin.sum import as_terms, total_dtype
from warpfold.statistics.builtin.truths import ALL
from warpfold.statistics.complex import initial_parts, part_dtype, values_of, widest_part
from warpfold.statistics.record import ScanForm, Statistic
from warpfold.statistics.reduced import Partials, Reduced
from warpfold.statistics.scanning import Scanning
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, converted
from warpfold.tracing.ufuncs import call


def _reducer(dtype: DType, result: DType) -> BlockReducer:
    if not is_float(result):
        return sums.of_integers(
            "product", np.multiply, INT32 if result.itemsize <= 4 else INT64, result
        )

    # The exponent is kept apart: a lane of large factors must not reach inf while a lane of
    # small ones reaches 0.
    def multiply(p: State, q: State) -> State:
        mantissa = p[0] * q[0]
        is_small = abs(mantissa) < 0.5
        return where(is_small, 2 * mantissa, mantissa), p[1] + q[1] - is_small

    def fold(block: Block, x: Traced) -> State:
        factor = block.only_selected(x, 1)
        mantissa, exponent = call(np.frexp, factor if x.itemsize >= 4 else factor.astype(FLOAT64))
        term = [mantissa.astype(FLOAT64), exponent.astype(FLOAT64)]
        return block.fold([block.constant(0.5), block.constant(1)], term, multiply)

    def finish(state: State) -> Traced:
        exponent = call(np.minimum, call(np.maximum, state[1], -4096), 4096).astype(INT32)
        scaled: Traced = call(np.ldexp, state[0], exponent)
        return scaled.astype(result)

    return BlockReducer("mantissa exponent", fold, multiply, finish)


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    result = total_dtype(selection)
    x = as_terms(selection, selection.x, result)
    return (ALL if result == BOOL else statistic).accumulate(selection, result, x)


def _multiply(p: Any, q: Any) -> tuple[Any, Any]:
    return p[0] * q[0] - p[1] * q[1], p[0] * q[1] + p[1] * q[0]


def _of_complex(statistic: Statistic, selection: Selection) -> Traced:
    is_scan, initial = isinstance(selection, Scanning), selection.initial
    start = initial_parts(selection) if is_scan and initial is not None else None
    dtype, wide = part_dtype("prod", selection) or selection.x.dtype, widest_part(selection)
    reducer = Composition(
        identity=(wide.type(1), wide.type(0)), combine=_multiply, commutative=True
    )
    parts = selection.over(
        *(x.astype(wide) for x in values_of(selection)[0].numbers), initial=start
    )
    product: Traced = Complex.of(*parts.custom_values(reducer))
    if not is_scan and initial is not None:
        if np.ndim(initial):
            raise ValueError(f"initial must be a scalar, not an array of shape {np.shape(initial)}")
        product = product * converted(selection.trace, initial, product.dtype)
    return product.with_each_part(lambda x: x.astype(dtype))


def _gradient(r: Reduced) -> Partials:
    """The product of the others, with no division by an element that is 0."""
    is_zero, whole = r.x == 0, PROD.fold(r.selection, FLOAT64, r.elements[0])
    nonzero: Any = np.where(is_zero, 1, r.x)
    # Of two zeros, each has the other as a factor, which a second derivative must see.
    other_zero = r.sum(np.where(is_zero, r.x, 0)) - r.x
    zeros, rest = count_true(r, is_zero), PROD.fold(r.selection, FLOAT64, nonzero.node)
    at_zero = np.select([zeros == 1, zeros == 2], [rest, rest * other_zero])
    others = np.where(is_zero, at_zero, whole / nonzero)
    others = others if r.initial is None else others * r.initial
    return [others.astype(r.dtype)], whole.astype(r.dtype)


PROD = Statistic(
    "prod",
    reducer=_reducer,
    compute=_compute,
    weighted="take the product of x ** weights",
    complex=_of_complex,
    running=ScanForm("multiply"),
    gradient=_gradient,
)
