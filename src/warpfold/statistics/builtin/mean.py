"""The mean, and NumPy's average."""

from __future__ import annotations

from typing import Any

from warpfold.compound.complex import Complex
from warpfold.graph.dtypes import FLOAT64, DType, is_complex, is_float, real_of
from warpfold.reducers import scaled, sums, weighted
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import State
from warpfold.reducers.origins import needs_origin, rounding_error
from warpfold.statistics import times
from warpfold.statistics.builtin.dot import DOT
from warpfold.statistics.builtin.sum import SUM
from warpfold.statistics.complex import by_parts, values_of
from warpfold.statistics.record import Statistic
from warpfold.statistics.reduced import Reduced
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import broadcast_to, fma
from warpfold.tracing.traced import Traced


def _reducer(dtype: DType, result: DType) -> BlockReducer:
    if sums.is_narrow(dtype):
        return BlockReducer(
            "count total",
            lambda block, x: [block.count(x), sums.narrow_total(block, x)],
            sums.add_fields,
            lambda state: (state[1] / state[0]).astype(result),
        )

    def finish(state: State) -> Traced:
        count, high, low = state
        share = 1 / count
        quotient = high * share
        remainder = fma(fma(-quotient, count, high), sums.HEADROOM, low)
        return sums.pair_value(quotient, remainder * share).astype(result)

    return BlockReducer(
        "count high low",
        lambda block, x: [block.count(x), *sums.pair_total(block, x)],
        lambda p, q: [p[0] + q[0], *sums.merge_pairs(p[1:], q[1:])],
        finish,
        step=lambda block, p, x: [p[0] + block.count(x), *sums.pair_step(block, p[1:], x)],
    )


def _weighted(dtype: DType, result: DType) -> BlockReducer:
    if sums.is_narrow(result):
        total = weighted.narrow_total(1)
        return BlockReducer(
            "weight total",
            lambda block, x, w: [
                sums.plain_total(block, weighted.widened(block, w)),
                *total.fold(block, x, w),
            ],
            sums.add_fields,
            lambda state: (state[1] / state[0]).astype(result),
        )
    total = weighted.wide_total(1)

    def combine(p: State, q: State) -> State:
        _, *products = total.combine(p[:1] + p[3:], q[:1] + q[3:])
        return *weighted.combine_weight(p[:3], q[:3]), *products

    return BlockReducer(
        "weight_unit weight weight_low unit total total_low",
        lambda block, x, w: [*weighted.fold_weight(block, w), *total.fold(block, x, w)[1:]],
        combine,
        lambda state: scaled.quotient(state[4:], state[1:3]) * state[3],
    )


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    result = selection.float_dtype()
    if is_float(result):
        return statistic.fold(selection, result, selection.in_precision_of(result))
    if selection.skips_nan:
        selection.require_float("nanmean")
    quotient: Traced = SUM.of_real(selection.but(dtype=result)) / selection.count()
    return quotient.astype(result)


def deviation(r: Reduced, which: int = 0) -> Any:
    """For gradients: the elements of one input, less their mean."""
    x = r.elements[which]
    rough = r.less(r.working(x), MEAN.fold(r.selection, FLOAT64, x))
    if x.dtype.itemsize < FLOAT64.itemsize:
        return rough
    # float64 has rounded the mean, and the elements too if they are integers.
    exact = rough + rounding_error(Traced(rough.trace, x)) if needs_origin(x.dtype) else rough
    return exact - MEAN.fold(r.selection, FLOAT64, exact.node)


MEAN = Statistic(
    "mean",
    reducer=_reducer,
    compute=_compute,
    weighted=_weighted,
    complex=by_parts,
    times=times.mean,
    gradient=lambda r: ([1 / r.total()], deviation(r) / r.total()),
)


def _average(statistic: Statistic, selection: Selection) -> Traced:
    return MEAN.fold(selection.but(weights=selection.inputs[1]), selection.dtype, selection.x)


def _complex_average(statistic: Statistic, selection: Selection) -> Traced:
    (z, weights), part = values_of(selection), real_of(selection.dtype)
    if not is_complex(weights.dtype):
        parts = (selection.over(x, weights, dtype=part) for x in z.numbers)
        return Complex.of(*map(statistic.of_real, parts))
    spread = (selection.over(broadcast_to(x, z.shape), dtype=part) for x in weights.numbers)
    average: Traced = DOT.complex(DOT, selection) / Complex.of(*map(SUM.of_real, spread))
    return average


#: The mean of the first input, with the second as plain factors of either sign. It needs a `dtype`.
AVERAGE = Statistic(
    "average", compute=_average, arrays=2, complex=_complex_average, is_public=False
)
