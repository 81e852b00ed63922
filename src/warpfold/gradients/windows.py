"""The gradients of rolling statistics: each element folds the windows that it lies in.

Those are again a window, so the time does not grow with its length, and nothing outside it counts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.gradients.elementwise import product
from warpfold.graph import ops
from warpfold.graph.dtypes import FLOAT64, DType
from warpfold.graph.nodes import constant
from warpfold.graph.ops import Node
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer
from warpfold.reducers.block import Block, Combine, State
from warpfold.reducers.keys import ordering_key
from warpfold.statistics.arguments import along_axes
from warpfold.statistics.builtin.mean import MEAN
from warpfold.statistics.builtin.sum import SUM
from warpfold.statistics.builtin.variance import STD
from warpfold.statistics.reduced import over
from warpfold.statistics.windowing import Bounds, Windowing
from warpfold.tracing.primitives import broadcast_to, coordinates, where
from warpfold.tracing.traced import Traced

#: The name of the reducers here, which shows in the error for differentiating them again.
_NAME = "statistic's backward pass"
_ZERO, _ONE = constant(0, FLOAT64), constant(1, FLOAT64)


def _of_terms(
    fields: str, first: float, term: Callable[..., State], combine: Combine, results: slice
) -> BlockReducer:
    """A reducer whose empty state is `first` and then zeros."""

    def fold(block: Block, *elements: Traced) -> State:
        state = tuple(map(block.only_selected, term(*elements), (first, 0, 0, 0)))
        empty = list(map(block.constant, (first, 0, 0, 0), (x.dtype for x in state)))
        return block.fold(empty, state, combine)

    return BlockReducer(fields, fold, combine, lambda state: state[results])


def _distances(dtype: DType, result: DType) -> BlockReducer:
    """Sums w * (high + low - origin), for weights of either sign.

    The origin is the `high` of the heaviest element, so no offset and no light outlier cancels.
    """

    def combine(p: State, q: State) -> State:
        takes_q = q[0] > p[0]
        moved = where(takes_q, -p[1], q[1]) * (q[2] - p[2])
        heaviest, origin = where(takes_q, q[0], p[0]), where(takes_q, q[2], p[2])
        return heaviest, p[1] + q[1], origin, (p[3] + q[3]) + moved

    def term(w: Traced, high: Traced, low: Traced) -> State:
        return abs(w), w, high, w * low

    return _of_terms("heaviest weight origin total", 0, term, combine, slice(1, None))


def _at_top(dtype: DType, result: DType) -> BlockReducer:
    """The largest integer key, and the total weight of the elements that have it."""

    def combine(p: State, q: State) -> State:
        top: Any = np.maximum(p[0], q[0])
        return top, where(p[0] == top, p[1], 0) + where(q[0] == top, q[1], 0)

    return _of_terms("top weight", np.iinfo(dtype).min, lambda *x: x, combine, slice(None))


class _Windows:
    """The windows of a `Windowed`, and for each element those that it lies in."""

    def __init__(self, source: Node, gradient: Any) -> None:
        op, trace = source.expect(ops.Windowed), gradient.trace
        args = [Traced(trace, x) for x in source.args]
        lines = [x.reshape(-1) for x in args[: op.bound_count]]
        self.mask, *self.operands = args[op.bound_count :]
        self.gradient, self.result = gradient, Traced(trace, source)
        self._axis = op.within.axes[0]
        self._forward: tuple[int, int] | Bounds
        self._backward: tuple[int, int] | Bounds
        if op.reach:
            self._forward, self._backward = op.reach, (1 - op.reach[1], 1 - op.reach[0])
        else:
            # a[i] < A[j] and B[j] <= b[i], read as conditions on i.
            entered, after, left, until = lines
            self._forward = Bounds(lines, lambda: op.longest)
            self._backward = self._forward._replace(lines=[until + 1, left, after + 1, entered])

    def _selection(self, x: Any, window: tuple[int, int] | Bounds, mask: Any) -> Windowing:
        is_whole = mask is True or isinstance(mask.node.op, ops.Constant)
        return Windowing([x], self._axis, window, True if is_whole else mask)

    def of(self, x: Any) -> Windowing:
        return self._selection(broadcast_to(x, self.result.shape), self._forward, self.mask)

    def around(self, of_windows: Any, mask: Any = True) -> Windowing:
        return self._selection(of_windows, self._backward, mask)

    def count(self) -> Any:
        """The number of elements in each window. Lines that share their mask are counted once."""
        shape, axis = self.result.shape, self._axis
        line = along_axes(coordinates(self.result.trace, shape[axis]), (axis,), len(shape))
        spread = broadcast_to(line, np.broadcast_shapes(line.shape, self.mask.shape))
        return self._selection(spread, self._forward, self.mask).count()

    def per_freedom(self, ddof: Any) -> Any:
        """The gradient over the degrees of freedom, or 0 for a window that has none."""
        freedom = self.count().astype(FLOAT64) - ddof
        return np.where(freedom > 0, self.gradient / freedom, 0)

    def std(self, x: Any) -> Any:
        return STD.fold(self.of(x), FLOAT64, x.node, parameters=(_ZERO, _ZERO))

    def deviations(self, x: Any, w: Any) -> Any:
        """For each element, the sum over its windows of w times its distance from their mean."""
        wide, w = x.astype(FLOAT64), np.where(self.gradient == 0, 0, w)
        if sums.is_narrow(x.dtype):
            mean = MEAN.fold(self.of(x), FLOAT64, x.node).node, _ZERO
        else:  # Under an offset, a rounded mean would not do.
            elements = _ONE, wide.node, _ZERO
            count, origin, total = self.of(x).folds(_NAME, _distances, FLOAT64, elements)
            mean = origin.node, (total / count).node
        windows = self.around(w, w != 0)
        weight, origin, total = windows.folds(_NAME, _distances, FLOAT64, (w.node, *mean))
        return product(weight, wide - origin) - total


def _mean(windows: _Windows) -> Sequence[Any]:
    return [SUM(windows.around(windows.gradient / windows.count().astype(windows.gradient.dtype)))]


def _var(windows: _Windows) -> Sequence[Any]:
    x, ddof = windows.operands[:2]
    return [windows.deviations(x, 2 * windows.per_freedom(ddof))]


def _std(windows: _Windows) -> Sequence[Any]:
    x, ddof = windows.operands[:2]
    w = windows.per_freedom(ddof)
    return [windows.deviations(x, np.where(w == 0, 0, over(w, windows.result)))]


def _cov(windows: _Windows) -> Sequence[Any]:
    x, y, ddof = windows.operands[:3]
    return [windows.deviations(other, windows.per_freedom(ddof)) for other in (y, x)]


def _corr(windows: _Windows) -> Sequence[Any]:
    """A window in which either array is constant has no correlation, and adds no gradient."""
    (x, y), w = windows.operands, windows.per_freedom(0)
    sx, sy = windows.std(x), windows.std(y)
    is_flat = (sx == 0) | (sy == 0)
    return [
        windows.deviations(other, np.where(is_flat, 0, w / sx / sy))
        - windows.deviations(own, np.where(is_flat, 0, w * windows.result / std / std))
        for own, other, std in ((x, y, sx), (y, x, sy))
    ]


def _extreme(windows: _Windows, sign: int) -> Sequence[Any]:
    """The gradient of a rolling max, or for a `sign` of -1 a min. Ties share it equally.

    The maximum of each window that holds an element is at least that element. So the element can
    only be the maximum of those windows whose maximum is lowest.
    """
    x = windows.operands[0]
    key = ordering_key(x if sign > 0 else -x)
    top, ties = windows.of(x).folds(_NAME, _at_top, FLOAT64, (key.node, _ONE))
    each = windows.gradient / ties
    lowest, total = windows.around(each).folds(_NAME, _at_top, FLOAT64, ((~top).node, each.node))
    return [np.where(~lowest == key, total, 0)]


_RULES: dict[str, Callable[[_Windows], Sequence[Any]]] = {
    "sum": lambda windows: [SUM(windows.around(windows.gradient))],
    "mean": _mean,
    "var": _var,
    "std": _std,
    "cov": _cov,
    "corr": _corr,
    "min": lambda windows: _extreme(windows, -1),
    "max": lambda windows: _extreme(windows, 1),
    "absmax": lambda windows: _extreme(windows, 1),
}


def has_gradient(op: ops.Reduce | ops.Select) -> bool:
    is_plain = isinstance(op, ops.Reduce) and not (op.is_weighted or op.has_initial)
    return is_plain and op.name in _RULES


def window_gradients(source: Node, gradient: Any) -> dict[int, Any]:
    """The gradients of the arrays, by their places among the operands."""
    op, windows = source.expect(ops.Windowed), _Windows(source, gradient)
    found = enumerate(_RULES[op.within.name](windows), op.bound_count + 1)
    return {place: np.where(windows.mask, x, 0) for place, x in found}
