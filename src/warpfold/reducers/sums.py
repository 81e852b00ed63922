"""Accurate sums of a block, and the small reducers that several statistics share.

Floats narrower than 64 bits are summed in float64. float64 is summed in a pair (high, low) that
stands for high * 2**40 + low: `low` gathers every rounding error, and `high` is scaled down so
that fewer than 2**40 terms cannot overflow it.
"""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import FLOAT64, INT32, DType, is_float
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.reducers.scaled import two_sum
from warpfold.tracing.primitives import fma, where
from warpfold.tracing.traced import Traced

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
    total, error = two_sum(p[0], q[0])
    return total, fma(error, HEADROOM, p[1] + q[1])


def merge_pairs(p: State, q: State) -> State:
    """Adds two pairs, and carries `low` into `high` before it grows enough to round."""
    high, low = add_pairs(p, q)
    carried = where(low == low, fma(low, 1 / HEADROOM, high), high)
    return carried, fma(high - carried, HEADROOM, low)


def pair_total(block: Block, x: Traced) -> State:
    zero = block.constant(0)
    term = block.only_selected(x.astype(FLOAT64), 0)
    return block.fold([zero, zero], [term], add_pairs, step=add_to_pair)


def pair_step(block: Block, pair: State, x: Traced) -> State:
    return add_to_pair(pair, (block.only_selected(x.astype(FLOAT64), 0),))


def pair_value(high: Traced, low: Traced) -> Traced:
    return where(np.isfinite(high), fma(high, HEADROOM, low), high)


def count(dtype: DType, result: DType) -> BlockReducer:
    return BlockReducer(
        "count",
        lambda block, x: [block.count(x)],
        add_fields,
        lambda state: state[0].astype(result),
    )


def of_integers(field: str, ufunc: np.ufunc, lanes: DType, result: DType) -> BlockReducer:
    """`ufunc.reduce` where it is exact in any order: wrapping products and bitwise ops."""
    return BlockReducer(
        field,
        lambda block, x: [block.reduce(ufunc, x.astype(lanes))],
        lambda p, q: [ufunc(p[0], q[0])],
        lambda state: state[0].astype(result),
    )


def with_early_exit(reducer: BlockReducer, *, at_true: bool) -> BlockReducer:
    """Lets a reducer stop once its first field, taken as a truth value, equals `at_true`."""
    return reducer._replace(is_final=lambda state: state[0] != 0 if at_true else state[0] == 0)
