"""Sums, means, counts and products.

Floats narrower than 64 bits are summed in float64. float64 is summed in a pair (high, low) that
stands for high * 2**40 + low: `low` gathers every rounding error, and `high` is scaled down so
that fewer than 2**40 terms cannot overflow it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.graph.dtypes import FLOAT64, INT32, INT64, INTP, DType, is_float, unsigned
from warpfold.graph.functions import fma, where
from warpfold.graph.traced import Traced
from warpfold.graph.ufuncs import call
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State, lane_integer

HEADROOM = 2.0**40


def is_narrow(dtype: DType) -> bool:
    """Whether plain float64 arithmetic has precision and range to spare for this dtype."""
    return dtype.itemsize <= (4 if is_float(dtype) else 2)


def add_fields(p: State, q: State) -> State:
    return tuple(a + b for a, b in zip(p, q, strict=True))


def narrow_total(block: Block, x: Traced) -> Traced:
    if is_float(x.dtype):
        # Masking before widening takes half the instructions.
        return plain_total(block, block.only_selected(x, 0).astype(FLOAT64))
    return block.reduce(np.add, x.astype(INT32)).astype(FLOAT64)


def plain_total(block: Block, term: Traced) -> Traced:
    """The sum of float64 terms that are zero where nothing is selected."""
    return block.fold([block.constant(0)], [term], add_fields, kind="add")[0]


def total_of_products(block: Block, a: Traced, b: Traced) -> Traced:
    """The sum of a * b, for float64 factors that are zero where nothing is selected."""
    (total,) = block.fold(
        [block.constant(0)],
        [a, b],
        add_fields,
        step=lambda total, term: [fma(term[0], term[1], total[0])],
        kind="add",
    )
    return total


def add_to_pair(pair: State, term: State) -> State:
    """Knuth's two-sum, with the change of scale folded into its multiply-adds."""
    (high, low), (x,) = pair, term
    total = fma(x, 1 / HEADROOM, high)
    taken = total - high
    error = fma(high - (total - taken), HEADROOM, fma(taken, -HEADROOM, x))
    return total, low + error


def add_pairs(p: State, q: State) -> State:
    total = p[0] + q[0]
    taken = total - p[0]
    return total, fma((p[0] - (total - taken)) + (q[0] - taken), HEADROOM, p[1] + q[1])


def _merge_pairs(p: State, q: State) -> State:
    """Add, and carry what `low` has gathered into `high` before it grows enough to round."""
    high, low = add_pairs(p, q)
    carried = where(low == low, fma(low, 1 / HEADROOM, high), high)
    return carried, fma(high - carried, HEADROOM, low)


def pair_total(block: Block, x: Traced) -> State:
    zero = block.constant(0)
    term = block.only_selected(x.astype(FLOAT64), 0)
    return block.fold([zero, zero], [term], add_pairs, step=add_to_pair)


def pair_value(high: Traced, low: Traced) -> Traced:
    return where(np.isfinite(high), fma(high, HEADROOM, low), high)


def sum_(dtype: DType, result: DType) -> BlockReducer:
    if not is_float(result):
        # 32 bits hold a block of narrow integers, and are all that a narrow result needs.
        lanes = INT32 if dtype.itemsize <= 2 or result.itemsize <= 4 else INT64
        return BlockReducer(
            lambda block, x: [block.reduce(np.add, x.astype(lanes)).astype(INT64)],
            add_fields,
            lambda state: state[0].astype(result),
        )
    if is_narrow(dtype):
        return BlockReducer(
            lambda block, x: [narrow_total(block, x)],
            add_fields,
            lambda state: state[0].astype(result),
        )
    return BlockReducer(pair_total, _merge_pairs, lambda state: pair_value(*state).astype(result))


def dot(dtype: DType, result: DType) -> BlockReducer:
    """The sum of products of narrow floats, which are exact in float64."""

    def fold(block: Block, *factors: Traced) -> State:
        a, b = (block.only_selected(x, 0).astype(FLOAT64) for x in factors)
        return (total_of_products(block, a, b),)

    return BlockReducer(fold, add_fields, lambda state: state[0].astype(result))


def mean(dtype: DType, result: DType) -> BlockReducer:
    if is_narrow(dtype):
        return BlockReducer(
            lambda block, x: [block.count(x), narrow_total(block, x)],
            add_fields,
            lambda state: (state[1] / state[0]).astype(result),
        )

    def finish(state: State) -> Traced:
        count, high, low = state
        quotient = high / count
        remainder = fma(fma(-quotient, count, high), HEADROOM, low)
        return pair_value(quotient, remainder / count).astype(result)

    return BlockReducer(
        lambda block, x: [block.count(x), *pair_total(block, x)],
        lambda p, q: [p[0] + q[0], *_merge_pairs(p[1:], q[1:])],
        finish,
    )


def count(dtype: DType, result: DType) -> BlockReducer:
    return BlockReducer(
        lambda block, x: [block.count(x)], add_fields, lambda state: state[0].astype(INTP)
    )


def count_nonzero(dtype: DType, result: DType) -> BlockReducer:
    return BlockReducer(
        lambda block, x: [block.reduce(np.add, (x != 0).astype(lane_integer(x))).astype(INT64)],
        add_fields,
        lambda state: state[0].astype(INTP),
    )


def of_integers(ufunc: np.ufunc, lanes: DType, result: DType, pre: Any = None) -> BlockReducer:
    """`ufunc.reduce` where it is exact in any order: wrapping products and bitwise ops."""
    return BlockReducer(
        lambda block, x: [block.reduce(ufunc, (pre(x) if pre else x).astype(lanes))],
        lambda p, q: [ufunc(p[0], q[0])],
        lambda state: state[0].astype(result),
    )


def truth(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    """`any` or `all`."""
    reducer = of_integers(ufunc, unsigned(dtype.itemsize), result, pre=lambda x: x != 0)
    return settling(reducer, at_true=ufunc is np.bitwise_or)


def settling(reducer: BlockReducer, *, at_true: bool) -> BlockReducer:
    """For one whose first field is a truth, of which one value is final."""
    return reducer._replace(is_settled=lambda state: state[0] != 0 if at_true else state[0] == 0)


def prod(dtype: DType, result: DType) -> BlockReducer:
    if not is_float(result):
        return of_integers(np.multiply, INT32 if result.itemsize <= 4 else INT64, result)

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
        exponent = state[1].clip(-4096, 4096).astype(INT32)
        scaled: Traced = call(np.ldexp, state[0], exponent)
        return scaled.astype(result)

    return BlockReducer(fold, multiply, finish)
