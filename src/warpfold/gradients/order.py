"""The gradients of medians and quantiles, which reach the two elements that each lies between."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.gradients import groups
from warpfold.gradients.elementwise import product
from warpfold.graph import ops, views
from warpfold.graph.dtypes import FLOAT64, is_float, working_dtype
from warpfold.graph.keys import keyed_like, keys_of, without_keys
from warpfold.graph.nodes import bind, constant, elementwise, node
from warpfold.graph.ops import Node
from warpfold.reducers.ranking import found_leaves
from warpfold.statistics.builtin.counts import COUNT_NONZERO
from warpfold.statistics.reduced import over
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import broadcast_to
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced


class Selected:
    """A `Select`, with groups or without. Its values broadcast to the elements, behind q's axis."""

    def __init__(self, trace: Trace, source: Node) -> None:
        self._trace, self._source, self._plain = trace, source, without_keys(source)
        self._op, self._labels = self._plain.expect(ops.Select), keys_of(source)
        mask, x, q, least = self._plain.args[:4]
        self._x, self._mask = Traced(trace, x), Traced(trace, mask)
        if self._labels:
            self._mask = self._mask & (Traced(trace, *self._labels) >= 0)
        self.q = views.reshape(q, (*q.shape, *[1] * len(self._op.domain))) if q.shape else q
        self._count = self._count_of(self._mask)
        self._is_enough = self._count >= Traced(trace, least)
        self._ends = [self._element(0)]
        if self._op.ranking.low is not self._op.ranking.high:
            self._ends.append(self._element(1))

    def _at_elements(self, of_slices: Node) -> Any:
        spread = groups.at_elements(of_slices, *self._labels) if self._labels else of_slices
        return Traced(self._trace, spread)

    def _count_of(self, holds: Any) -> Any:
        domain, op = self._op.domain, self._source.op
        each = [broadcast_to(holds, np.broadcast_shapes(holds.shape, domain))]
        axes = tuple(at - len(domain) for at in self._op.axes)
        if not isinstance(op, ops.Grouped):
            return COUNT_NONZERO(Selection(each, axes, True))
        by = Traced(self._trace, *self._labels)
        return COUNT_NONZERO(groups.AtElements(each, by, op.groups, axes, True, is_known=True))

    def _element(self, side: int) -> Any:
        """The lower or the higher of the two, or NaN in a slice that has one."""
        found = found_leaves(self._x.dtype)
        result = found[side]
        if is_float(result.dtype):
            result = elementwise("where", found[3], constant(np.nan, result.dtype), result)
        ranking = self._op.ranking._replace(share=constant(side, FLOAT64), result=result)
        plain = node(self._op._replace(ranking=ranking), *self._plain.args)
        return self._at_elements(keyed_like(self._source, plain))

    def share(self, q: Node) -> Node:
        """How far the result lies from the lower element to the higher."""
        found = self._ends[0].node, self._ends[-1].node, self._count.node
        arguments = (*self._plain.args[:2], q)
        return bind([self._op.ranking.share], {"left": found, "argument": arguments})[0]

    def _used(self, gradient: Any) -> Any:
        """The gradient at each element, but 0 where the result is NaN for too few elements."""
        return np.where(self._is_enough, self._at_elements(gradient.node), 0)

    def by_elements(self, gradient: Any) -> Any:
        """The gradient of the elements. Ties share theirs equally, as do a slice's NaNs."""
        x, share = self._x, Traced(self._trace, self.share(self.q))
        total: Any = 0
        parts = (1 - share, share) if len(self._ends) == 2 else (np.float64(1),)
        for end, part in zip(self._ends, parts, strict=True):
            is_at = ((x == end) | (x != x)) & self._mask
            each = self._used(gradient) * over(part, self._count_of(is_at))
            total = total + np.where(is_at, each.astype(working_dtype(x.dtype)), 0)
        return total

    def by_share(self, gradient: Any) -> Any:
        low, high = (x.astype(FLOAT64) for x in (self._ends[0], self._ends[-1]))
        return product(self._used(gradient), np.where(high == low, 0, high - low))
