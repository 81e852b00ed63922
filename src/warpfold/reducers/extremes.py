"""Minima and maxima, and where they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT32, INT64, INTP, DType, is_float, signed, unsigned
from warpfold.graph.functions import where
from warpfold.graph.traced import Traced
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.sums import settling

NO_INDEX = np.iinfo(INT64).max


def larger(a: Traced, b: Traced) -> Traced:
    """`a` if it is the larger, else `b`: one instruction, where np.maximum's rules take several."""
    return where(a > b, a, b)


def greatest(block: Block, x: Traced, floor: float) -> Traced:
    """The largest selected element that is not NaN, or `floor`."""
    start, term = block.constant(floor, x.dtype), block.only_selected(x, floor)
    return block.fold([start], [term], lambda p, q: [larger(q[0], p[0])])[0]


def _by_ufuncs(
    terms: Callable[[Traced], State], ufuncs: tuple[np.ufunc, ...], finish: Callable[..., Traced]
) -> BlockReducer:
    return BlockReducer(
        lambda block, x: [block.reduce(*pair) for pair in zip(ufuncs, terms(x), strict=True)],
        lambda p, q: [ufunc(a, b) for ufunc, a, b in zip(ufuncs, p, q, strict=True)],
        lambda state: finish(*state),
    )


def extreme(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    """min or max. Of no elements, floats give NaN and integers their far limit."""
    as_signed, as_unsigned = signed(dtype.itemsize), unsigned(dtype.itemsize)
    if not is_float(dtype):
        lanes = as_unsigned if dtype == BOOL else dtype
        plain = _by_ufuncs(lambda x: (x.astype(lanes),), (ufunc,), lambda x: x.astype(result))
        return settling(plain, at_true=ufunc is np.maximum) if dtype == BOOL else plain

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

    return _by_ufuncs(
        lambda x: (x.view(as_signed), x.view(as_unsigned), x.view(as_unsigned)),
        (np.maximum, np.maximum, np.minimum),
        finish,
    )


def max_of_magnitudes(dtype: DType, result: DType) -> BlockReducer:
    """max of floats whose sign bits are clear. Their bits sort as integers, with NaN on top."""
    return _by_ufuncs(
        lambda x: (x.view(signed(dtype.itemsize)),),
        (np.maximum,),
        lambda top: where(top < 0, np.array(np.nan, dtype), top.view(dtype)),
    )


def arg_extreme(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    """The index of the first min or max, or of the first NaN, or -1 if nothing is selected."""
    is_max = ufunc is np.maximum
    worst: Any
    if is_float(dtype):
        lanes = dtype if dtype.itemsize >= FLOAT32.itemsize else FLOAT32
        worst = -np.inf if is_max else np.inf
    else:
        lanes = dtype if dtype.itemsize > 1 else signed(2)
        worst = np.iinfo(lanes).min if is_max else np.iinfo(lanes).max

    def beats(new: Traced, old: Traced) -> Traced:
        return ~(new <= old if is_max else new >= old) & (old == old)

    def choose(take: Traced, p: State, q: State) -> State:
        return where(take, q[0], p[0]), where(take, q[1], p[1])

    def combine(p: State, q: State) -> State:
        return choose(beats(q[0], p[0]) | (~beats(p[0], q[0]) & (q[1] < p[1])), p, q)

    def fold(block: Block, x: Traced) -> State:
        x = x.astype(lanes)
        position = block.position(x)
        best, found = block.fold(
            [block.constant(worst, lanes), block.constant(0, position.dtype)],
            [block.only_selected(x, worst), position],
            combine,
            step=lambda p, q: choose(beats(q[0], p[0]), p, q),
        )
        if not block.is_masked:
            return best, block.index(found)
        # Nothing beat the starting value, so the first selected element is the answer.
        found = where(best == worst, block.reduce(np.minimum, position), found)
        return best, where(found == np.iinfo(found.dtype).max, NO_INDEX, block.index(found))

    reducer = BlockReducer(fold, combine, lambda s: where(s[1] == NO_INDEX, -1, s[1]).astype(INTP))
    if dtype != BOOL:
        return reducer
    return reducer._replace(is_settled=lambda state: state[0] == int(is_max))
