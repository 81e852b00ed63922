"""The partial derivatives of the built-in reductions, by each element and by its weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.api.reduction import Selection
from warpfold.gradients.elementwise import over, share
from warpfold.graph.dtypes import BOOL, FLOAT64, working_dtype
from warpfold.graph.nodes import Node, cast, constant
from warpfold.graph.trace import Trace
from warpfold.graph.traced import Traced
from warpfold.graph.views import View, broadcast_to
from warpfold.reducers.algebra import Reduction
from warpfold.reducers.builtin import builtin_algebra

_OF_TWO = ("dot", "cov", "corr")
_NO_DDOF = (constant(0, FLOAT64),) * 2


class Reduced:
    """A reduce node taken apart. What belongs to a whole slice keeps the reduced axes."""

    def __init__(self, trace: Trace, source: Node) -> None:
        reduction: Reduction = source.attribute
        self._trace, self._source, self._reduction = trace, source, reduction
        self.name = reduction.name.removeprefix("weighted ")
        self.is_weighted = self.name != reduction.name
        self.mask, *arguments = source.args
        self._elements = [arguments.pop(0) for _ in range(2 if self.name in _OF_TWO else 1)]
        self._weights = [arguments.pop(0)] if self.is_weighted else []
        self._parameters = arguments
        # A narrower result, as of `x.var(dtype=np.float32)`, is no reason to round the elements.
        is_wide = any(x.dtype == FLOAT64 for x in self._elements)
        self.dtype = FLOAT64 if is_wide else working_dtype(source.dtype)
        self.x, self.y = (self._working(x) for x in (self._elements[0], self._elements[-1]))
        self.w = self._working(self._weights[0]) if self.is_weighted else 1
        self.shape = tuple(
            1 if at in reduction.axes else n for at, n in enumerate(reduction.domain)
        )
        self.result = self._working(View("reshape", self.shape).of(source))

    def _working(self, source: Node) -> Any:
        return Traced(self._trace, cast(source, self.dtype))

    @property
    def is_masked(self) -> bool:
        return self.mask.op != "constant"

    @property
    def weights_mask(self) -> Node:
        """An element of weight 0 is left out, yet its weight has a derivative."""
        has_weight = cast(self._weights[0], BOOL)
        if self.mask.op == "bitwise_and" and self.mask.args[1] is has_weight:
            return self.mask.args[0]
        return constant(True, BOOL) if self.mask is has_weight else self.mask

    def _selection(self, x: Any) -> Selection:
        spread = Traced(self._trace, broadcast_to(x.node, self._reduction.domain))
        mask = Traced(self._trace, self.mask) if self.is_masked else True
        return Selection([spread], self._reduction.axes, True, mask)

    def count(self, condition: Any) -> Any:
        return self._selection(condition).plain("count_nonzero").astype(self.dtype)

    def sum(self, x: Any) -> Any:
        return self._selection(x).accumulate("sum")

    def statistic(self, name: str, *elements: Node, parameters: Sequence[Node] = ()) -> Any:
        """Another of the same selection and weights, in float64. It shares the node's pass."""
        elements = (*elements, *self._weights)
        name = f"weighted {name}" if self.is_weighted else name
        own, given = (tuple(x.dtype for x in nodes) for nodes in (elements, parameters))
        algebra = builtin_algebra(name, own, given, FLOAT64, self.is_masked, False)
        return self._selection(self.x).results(name, algebra, (*elements, *parameters))[0]

    def less(self, x: Any, statistic: Any) -> Any:
        """`x - statistic`, which under an offset needs more of the statistic than float32."""
        high = statistic.astype(self.dtype)
        if self.dtype == FLOAT64:
            return x - high
        low = np.where(np.isfinite(high), statistic - high, 0)
        return (x - high) - low.astype(self.dtype)

    def deviation(self, which: int = 0) -> Any:
        element = self._elements[which]
        return self.less(self._working(element), self.statistic("mean", element))

    def std(self, which: int = 0) -> Any:
        return self.statistic("std", self._elements[which], parameters=_NO_DDOF).astype(self.dtype)

    def wide(self, name: str, x: Any = None) -> Any:
        return self.statistic(name, self._elements[0] if x is None else x.node)

    def total(self, *, less_ddof: bool = False) -> Any:
        """Of the weights, or how many elements a slice has."""
        total: Any
        if self.is_weighted:
            total = self.sum(self.w).astype(FLOAT64)
        elif self.is_masked:
            total = self._selection(self.x).plain("count").astype(FLOAT64)
        else:
            length = math.prod(self._reduction.domain[axis] for axis in self._reduction.axes)
            total = Traced(self._trace, self._trace.scalar(length, FLOAT64))
        if less_ddof:
            total = total - Traced(self._trace, self._parameters[0])
        return total.astype(self.dtype)

    @property
    def initial(self) -> Any:
        """NumPy's `initial`, or None."""
        has_initial = self._parameters and self.name not in ("var", "std", "cov")
        return self._working(self._parameters[0]) if has_initial else None

    def partials(self) -> Sequence[Any]:
        """By each argument after the mask. There may be fewer of them than arguments."""
        by_elements, by_other = RULES[self.name](self)
        weighed = [x * self.w if self.is_weighted else x for x in by_elements]
        return [*weighed, by_other] if self.is_weighted or self.initial is not None else weighed


#: By each input's element at a weight of 1, and by the weight or else by `initial`.
Partials = tuple[Sequence[Any], Any]


def _mean(r: Reduced) -> Partials:
    return [1 / r.total()], r.deviation() / r.total()


def _var(r: Reduced) -> Partials:
    d, each = r.deviation(), 1 / r.total(less_ddof=True)
    return [d * (2 * each)], (d * d - r.result) * each


def _std(r: Reduced) -> Partials:
    z, each = over(r.deviation(), r.result), 1 / r.total(less_ddof=True)
    return [z * each], (z * z - 1) * (r.result * each / 2)


def _norm(r: Reduced) -> Partials:
    direction = over(r.x, r.result)
    return [direction], direction * r.x / 2


def _extreme(r: Reduced) -> Partials:
    """Ties share the gradient equally, as do the NaNs that make a result NaN."""

    def wins(x: Any) -> Any:
        return (x == r.result) | ((x != x) & (r.result != r.result))

    start = 0 if r.initial is None else wins(r.initial).astype(r.dtype)
    each = over(1, r.count(wins(r.x)) + start)
    return [np.where(wins(r.x), each, 0)], start * each


def _logsumexp(r: Reduced) -> Partials:
    if r.initial is not None:
        return [share(r.x, r.x - r.result)], share(r.initial, r.initial - r.result)
    return [share(r.x, r.less(r.x, r.wide("logsumexp")))], None


def _prod(r: Reduced) -> Partials:
    """The product of the others, with no division by an element that is 0."""
    is_zero, whole = r.x == 0, r.wide("prod")
    nonzero = np.where(is_zero, 1, r.x)
    # Of two zeros, each has the other as a factor, which a second derivative must see.
    other_zero = r.sum(np.where(is_zero, r.x, 0)) - r.x
    zeros, rest = r.count(is_zero), r.wide("prod", nonzero)
    at_zero = np.select([zeros == 1, zeros == 2], [rest, rest * other_zero])
    others = np.where(is_zero, at_zero, whole / nonzero)
    others = others if r.initial is None else others * r.initial
    return [others.astype(r.dtype)], whole.astype(r.dtype)


def _skew(r: Reduced) -> Partials:
    z, skew, each = r.deviation() / r.std(), r.result, 1 / r.total()
    by_weight = z * (z * z - 3) - skew * (1.5 * z * z - 0.5)
    return [(z * (z - skew) - 1) * (3 * each / r.std())], by_weight * each


def _kurtosis(r: Reduced) -> Partials:
    z, fourth, each = r.deviation() / r.std(), r.result + 3, 1 / r.total()
    skew = r.wide("skew").astype(r.dtype)
    by_weight = z * z * (z * z - 2 * fourth) - 4 * skew * z + fourth
    return [(z * (z * z - fourth) - skew) * (4 * each / r.std())], by_weight * each


def _cov(r: Reduced) -> Partials:
    dx, dy, each = r.deviation(0), r.deviation(1), 1 / r.total(less_ddof=True)
    return [dy * each, dx * each], (dx * dy - r.result) * each


def _corr(r: Reduced) -> Partials:
    sx, sy, corr, each = r.std(0), r.std(1), r.result, 1 / r.total()
    u, v = r.deviation(0) / sx, r.deviation(1) / sy
    by_weight = (u * v - corr * (u * u + v * v) / 2) * each
    return [(v - corr * u) * (each / sx), (u - corr * v) * (each / sy)], by_weight


RULES: dict[str, Callable[[Reduced], Partials]] = {
    "sum": lambda r: ([1], r.x if r.is_weighted else 1),
    "dot": lambda r: ([r.y, r.x], None),
    "pick": lambda r: ([1], None),
    **dict.fromkeys(("min", "max", "absmax"), _extreme),
    "mean": _mean,
    "var": _var,
    "std": _std,
    "norm": _norm,
    "logsumexp": _logsumexp,
    "prod": _prod,
    "skew": _skew,
    "kurtosis": _kurtosis,
    "cov": _cov,
    "corr": _corr,
}
#: These give exactly 0 to elements that play no part, such as -inf.
SELECTIVE = ("min", "max", "absmax", "logsumexp")
