"""The sum."""

from __future__ import annotations

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT64, INT32, INT64, DType, is_float
from warpfold.graph.nodes import EVERY_ELEMENT, cast, constant, elementwise
from warpfold.graph.ops import Node
from warpfold.reducers import sums, weighted
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, State
from warpfold.statistics import times
from warpfold.statistics.builtin.truths import ANY
from warpfold.statistics.complex import by_parts
from warpfold.statistics.record import ScanForm, Statistic
from warpfold.statistics.scanning import Scanning
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced


def _reducer(dtype: DType, result: DType) -> BlockReducer:
    if not is_float(result):
        # 32 bits hold a block of narrow integers, and are all that a narrow result needs.
        lanes = INT32 if dtype.itemsize <= 2 or result.itemsize <= 4 else INT64
        return BlockReducer(
            "total",
            lambda block, x: [block.reduce(np.add, x.astype(lanes)).astype(INT64)],
            sums.add_fields,
            lambda state: state[0].astype(result),
        )
    if sums.is_narrow(dtype):
        return BlockReducer(
            "total",
            lambda block, x: [sums.narrow_total(block, x)],
            sums.add_fields,
            lambda state: state[0].astype(result),
        )
    return BlockReducer(
        "high low",
        sums.pair_total,
        sums.merge_pairs,
        lambda state: sums.pair_value(*state).astype(result),
        step=sums.pair_step,
    )


def _weighted(dtype: DType, result: DType) -> BlockReducer:
    total = weighted.narrow_total(1) if sums.is_narrow(result) else weighted.wide_total(1)
    return total._replace(finish=lambda state: total.finish(state).astype(result))


def _running_floats(dtype: DType, result: DType) -> BlockReducer:
    """Starts from -0, which unlike +0 leaves every number as it is."""

    def term(block: Block, x: Traced) -> State:
        return (block.only_selected(x, -0.0).astype(FLOAT64),)

    if sums.is_narrow(dtype):
        return BlockReducer(
            "total",
            lambda block, x: block.fold([block.constant(-0.0)], term(block, x), sums.add_fields),
            sums.add_fields,
            lambda state: state[0].astype(result),
        )

    def fold(block: Block, x: Traced) -> State:
        zero = block.constant(-0.0)
        return block.fold([zero, zero], term(block, x), sums.add_pairs, step=sums.add_to_pair)

    def finish(state: State) -> Traced:
        high, low = state
        # A low part of +0 would turn -0 into +0.
        return sums.pair_value(high, where(low == 0, -0.0, low))

    return BlockReducer("high low", fold, sums.add_pairs, finish)


def total_dtype(selection: Selection) -> DType:
    """As in NumPy, sums and products of integers are 64 bits wide unless `out` is given."""
    default = selection.x.dtype
    if not is_float(default) and selection.out is None:
        default = np.dtype("uint" if default.kind == "u" else "int")
    return selection.result_dtype(default)


def as_terms(selection: Selection, x: Node, result: DType) -> Node:
    """Integers wrap to the same result whether they are widened before or after adding."""
    stays = result.kind in "iu" and not is_float(x.dtype) and selection.initial is None
    return x if stays else cast(x, result)


def _compute(statistic: Statistic, selection: Selection) -> Traced:
    x, weights = selection.x, selection.weights
    if weights is not None and (is_float(x.dtype) or is_float(weights.dtype)):
        return statistic.fold(selection, selection.float_dtype(), x)
    result = total_dtype(selection)
    if weights is not None:
        x = elementwise("multiply", cast(x, result), cast(weights, result))
    x = as_terms(selection, x, result)
    if result == BOOL:
        return ANY.accumulate(selection, result, x)
    if isinstance(selection, Scanning) and selection.has_mask:
        # What is left out counts as +0, as in np.nancumsum.
        x = elementwise("where", selection.mask, x, constant(0, x.dtype))
        selection = selection.but(mask=EVERY_ELEMENT)
    return statistic.accumulate(selection, result, x)


SUM = Statistic(
    "sum",
    reducer=_reducer,
    compute=_compute,
    weighted=_weighted,
    complex=by_parts,
    times=times.total,
    running=ScanForm("add", float_reducer=_running_floats, float_start=0.0),
    gradient=lambda r: ([1], 1 if r.weights is None else r.x),
)
