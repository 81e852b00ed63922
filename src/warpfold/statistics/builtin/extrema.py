"""min, max, absmax and ptp."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from warpfold.graph.dtypes import BOOL, INT64, DType, is_float, signed, unsigned
from warpfold.graph.functions import Function
from warpfold.graph.nodes import applies, cast
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.keys import integer_key, of_integer_key
from warpfold.statistics import times
from warpfold.statistics.builtin.counts import count_true
from warpfold.statistics.complex import values_of
from warpfold.statistics.record import ScanForm, Statistic, refuse_times
from warpfold.statistics.reduced import Partials, Reduced, Where, over
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def _by_ufuncs(
    fields: str,
    terms: Callable[[Traced], State],
    ufuncs: tuple[np.ufunc, ...],
    finish: Callable[..., Traced],
) -> BlockReducer:
    return BlockReducer(
        fields,
        lambda block, x: [block.reduce(*pair) for pair in zip(ufuncs, terms(x), strict=True)],
        lambda p, q: [ufunc(a, b) for ufunc, a, b in zip(ufuncs, p, q, strict=True)],
        lambda state: finish(*state),
    )


def _reducer(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    """min or max. Of no elements, floats give NaN and integers their far limit."""
    as_signed, as_unsigned = signed(dtype.itemsize), unsigned(dtype.itemsize)
    if not is_float(dtype):
        lanes = as_unsigned if dtype == BOOL else dtype
        plain = _by_ufuncs(
            "value", lambda x: (x.astype(lanes),), (ufunc,), lambda x: x.astype(result)
        )
        if dtype == BOOL:
            return sums.with_early_exit(plain, at_true=ufunc is np.maximum)
        return _screened(plain, ufunc, dtype)

    # Three integer reductions of the raw bits give both extremes, with NaN of either sign and
    # with -0 below +0, and never widen a half float.
    def finish(top_signed: Traced, top: Traced, bottom: Traced) -> Traced:
        infinity, negative_infinity = np.array([np.inf, -np.inf], dtype).view(as_unsigned).tolist()
        has_nan = (top_signed > infinity) | (top > negative_infinity)
        if ufunc is np.maximum:
            bits = where(top_signed >= 0, top_signed.view(as_unsigned), bottom)
        else:
            bits = where(top.view(as_signed) < 0, top, bottom)
        return where(has_nan | (bottom > top), np.array(np.nan, dtype), bits.view(dtype))

    reducer = _by_ufuncs(
        "top_signed top bottom",
        lambda x: (x.view(as_signed), x.view(as_unsigned), x.view(as_unsigned)),
        (np.maximum, np.maximum, np.minimum),
        finish,
    )
    return _screened(reducer, ufunc, dtype)


def _screened(reducer: BlockReducer, ufunc: np.ufunc, dtype: DType) -> BlockReducer:
    """Before AVX-512, min and max of 64 bits take several instructions, and a test takes one."""

    def screen(block: Block, state: State, x: Traced) -> Traced:
        best = reducer.finish(state).astype(dtype)
        if is_float(dtype):
            # The zero that loses to the other must not tie with it.
            losing, beyond = (-0.0, -1) if ufunc is np.maximum else (0.0, 1)
            is_losing = best.view(INT64) == np.array(losing).view(INT64)
            best = where(is_losing, beyond * np.finfo(dtype).tiny, best)
        return block.any(~(x <= best if ufunc is np.maximum else x >= best), x)

    return reducer._replace(screen=screen) if dtype.itemsize == 8 else reducer


def _magnitudes(dtype: DType, result: DType) -> BlockReducer:
    """max of floats whose sign bits are clear. Their bits sort as integers, with NaN on top."""
    return _by_ufuncs(
        "top_signed",
        lambda x: (x.view(signed(dtype.itemsize)),),
        (np.maximum,),
        lambda top: where(top < 0, np.array(np.nan, dtype), top.view(dtype)),
    )


def _running_floats(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    """Of integer keys that sort as the floats do. NaN wins, and no element at all gives NaN."""
    keys = signed(dtype.itemsize)
    limits, infinity = np.iinfo(keys), np.array(np.inf, dtype).view(keys).item()

    def fold(block: Block, x: Traced) -> State:
        # Half floats would have to be widened to be compared.
        is_nan = x != x if dtype.itemsize > 2 else x.view(keys) & limits.max > infinity
        winner = limits.max if ufunc is np.maximum else limits.min
        return (block.reduce(ufunc, where(is_nan, winner, integer_key(x))),)

    return BlockReducer(
        "key",
        fold,
        lambda p, q: [ufunc(p[0], q[0])],
        lambda state: of_integer_key(state[0], result),
    )


def _require_elements(name: str, selection: Selection) -> None:
    """Where a mask leaves nothing, floats give NaN and masked arrays a mask. Integers raise."""
    message = f"zero-size array to reduction operation {name}imum which has no identity"
    if selection.is_empty:
        raise ValueError(message)
    if selection.has_unknown_length:
        every = Selection([Traced(selection.trace, selection.x)], selection.axes)
        selection.fail_if(every.count() == 0, message)
    if selection.has_where and not (is_float(selection.x.dtype) or selection.gives_masked):
        cause = "where selects" if selection.weights is None else "where and weights select"
        message = f"{cause} nothing from a slice, and integers have no {name} for it"
        selection.fail_if(selection.count() == 0, message)


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    x = selection.x
    if selection.initial is None:
        if not selection.min_count:
            _require_elements(statistic.name, selection)
        if statistic is MAX and applies(x, "absolute") and is_float(x.dtype):
            statistic = ABSMAX
    return statistic.accumulate(selection, x.dtype, x, skips_nan=selection.skips_nan)


def _running(statistic: Statistic, selection: Selection) -> Traced:
    x = cast(selection.x, selection.result_dtype(selection.x.dtype))
    return statistic.accumulate(selection, x.dtype, x, skips_nan=selection.skips_nan)


def _absmax(statistic: Statistic, selection: Selection) -> Traced:
    x, initial = values_of(selection)[0], selection.initial
    if x.dtype.kind != "i":
        sizes = selection.over(abs(x), initial=initial)
        return (ABSMAX if selection.is_complex else MAX).of_real(sizes)
    if x.dtype == INT64:
        is_lowest = (x == np.iinfo(INT64).min) & selection.where
        selection.fail_if(is_lowest, "the absmax of -2**63 does not fit int64: cast to float64")
    # The lowest integer's abs wraps to itself, and is right when it is read as unsigned.
    is_narrow = x.dtype != INT64 and initial is None
    size = abs(x).view(unsigned(x.itemsize)) if is_narrow else abs(x.astype(INT64))
    return MAX.of_real(selection.over(size, initial=initial)).astype(INT64)


def _gradient(r: Reduced) -> Partials:
    """Ties share the gradient equally, as do the NaNs that make a result NaN."""
    wins = (r.x == r.result) | (r.x != r.x)
    if (start := r.initial) is None:
        return [Where(wins, over(1, count_true(r, wins)))], None
    # An initial NaN may have been skipped, which no mask says.
    start_wins = (start == r.result) | ((start != start) & (r.result != r.result))
    each = over(1, count_true(r, wins) + start_wins)
    return [Where(wins, each)], Where(start_wins, each)


def _extreme(name: str, step: Function, start: float) -> Statistic:
    return Statistic(
        name,
        reducer=partial(_reducer, getattr(np, step)),
        compute=_compute,
        weighted=None,
        times=partial(times.extreme, is_max=name == "max"),
        running=ScanForm(step, _running, partial(_running_floats, getattr(np, step)), start),
        gradient=_gradient,
    )


MIN, MAX = _extreme("min", "minimum", np.inf), _extreme("max", "maximum", -np.inf)
ABSMAX = MAX._replace(
    name="absmax",
    reducer=_magnitudes,
    compute=_absmax,
    complex=_absmax,
    times=refuse_times,
    running=None,
)
PTP = Statistic(
    "ptp",
    compute=lambda _, x: MAX.of_real(x) - MIN.of_real(x),
    weighted=None,
    times=lambda _, x: times.span_between(x, MIN(x), MAX(x)),
)
