"""The inner product of two arrays."""

from __future__ import annotations

import numpy as np

from warpfold.compound.complex import Complex
from warpfold.graph.dtypes import BOOL, FLOAT64, DType, is_complex, is_float, real_of
from warpfold.graph.nodes import cast, elementwise
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.statistics.builtin.sum import SUM
from warpfold.statistics.builtin.truths import ANY
from warpfold.statistics.complex import part_dtype, values_of, widest_part
from warpfold.statistics.record import Statistic
from warpfold.statistics.selection import Selection
from warpfold.tracing.traced import Traced


def narrow_products(dtype: DType, result: DType) -> BlockReducer:
    """The sum of products of narrow floats, which are exact in float64."""

    def fold(block: Block, *factors: Traced) -> State:
        a, b = (block.only_selected(x, 0).astype(FLOAT64) for x in factors)
        return (sums.total_of_products(block, a, b),)

    return BlockReducer("total", fold, sums.add_fields, lambda state: state[0].astype(result))


def _narrow_sum(dtype: DType, result: DType) -> BlockReducer:
    """The sum of float64 terms, to the accuracy that a narrow result needs."""
    return BlockReducer(
        "total",
        lambda block, x: [sums.plain_total(block, block.only_selected(x, 0))],
        sums.add_fields,
        lambda state: state[0].astype(result),
    )


_NARROW_SUM = SUM._replace(reducer=_narrow_sum)


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    result = selection.result_dtype(np.result_type(*(x.dtype for x in selection.inputs)))
    a, b = (cast(x, result) for x in selection.inputs)
    if is_float(result) and sums.is_narrow(result):
        return statistic.fold(selection, result, a, b)
    return (ANY if result == BOOL else SUM).fold(selection, result, elementwise("multiply", a, b))


def _of_complex(statistic: Statistic, selection: Selection) -> Traced:
    part_dtype("an inner product", selection)
    inputs, dtype = values_of(selection), selection.dtype
    result = np.result_type(*(x.dtype for x in inputs)) if dtype is None else np.dtype(dtype)
    if any(not is_complex(x.dtype) for x in inputs):
        z, x = sorted(inputs, key=lambda x: not is_complex(x.dtype))
        parts = (selection.over(part, x, dtype=real_of(result)) for part in z.numbers)
        return Complex.of(*map(statistic.of_real, parts))
    # The two products of a term may cancel, so they are not rounded to float32.
    a, b = (x.astype(np.result_type(result, widest_part(selection))) for x in inputs)
    terms, part = [selection.over(x) for x in (a * b).numbers], real_of(result)
    if part != a.real.dtype:
        return Complex.of(*(_NARROW_SUM.fold(x, part, x.x) for x in terms))
    return Complex.of(*map(SUM.of_real, terms))


DOT = Statistic(
    "dot",
    reducer=narrow_products,
    compute=_compute,
    arrays=2,
    complex=_of_complex,
    gradient=lambda r: ([r.y, r.x], None),
    is_public=False,
)
