"""any and all, and the bitwise reductions."""

from __future__ import annotations

from functools import partial

import numpy as np

from warpfold.graph.dtypes import BOOL, DType, is_float, unsigned
from warpfold.graph.nodes import cast
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.statistics.complex import by_truth
from warpfold.statistics.record import ScanForm, Statistic
from warpfold.statistics.selection import Selection
from warpfold.tracing.traced import Traced


def _truths(ufunc: np.ufunc, dtype: DType, result: DType) -> BlockReducer:
    bits = sums.of_integers("bits", ufunc, unsigned(dtype.itemsize), result)
    reducer = bits._replace(fold=lambda block, x: bits.fold(block, x != 0))
    return sums.with_early_exit(reducer, at_true=ufunc is np.bitwise_or)


def _truth(name: str, ufunc: np.ufunc) -> Statistic:
    return Statistic(
        name,
        reducer=partial(_truths, ufunc),
        compute=lambda self, selection: self.fold(selection, BOOL, selection.x),
        weighted=None,
        too_few="refused",
        complex=by_truth,
        running=ScanForm(
            compute=lambda self, selection: self.accumulate(
                selection, BOOL, cast(selection.x, BOOL)
            )
        ),
    )


def _of_integers(statistic: Statistic, selection: Selection) -> Traced:
    result = selection.result_dtype(selection.x.dtype)
    if is_float(result):
        raise TypeError(f"{statistic.name} takes integers or bool, not {result}")
    return statistic.accumulate(selection, result, cast(selection.x, result))


def _bitwise(ufunc: np.ufunc, weighted: str | None = None) -> Statistic:
    return Statistic(
        ufunc.__name__,
        reducer=lambda x, result: sums.of_integers("bits", ufunc, unsigned(x.itemsize), result),
        compute=_of_integers,
        weighted=weighted,
        too_few="refused",
        running=ScanForm(),
    )


ANY, ALL = _truth("any", np.bitwise_or), _truth("all", np.bitwise_and)
BITWISE_AND, BITWISE_OR = _bitwise(np.bitwise_and), _bitwise(np.bitwise_or)
BITWISE_XOR = _bitwise(np.bitwise_xor, weighted="pass where=weights % 2 == 1")
