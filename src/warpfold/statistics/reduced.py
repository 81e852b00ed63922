"""What a statistic's gradient is written with: its `Reduce` node, as traced arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import FLOAT64, working_dtype
from warpfold.graph.nodes import cast
from warpfold.graph.ops import Node
from warpfold.graph.shapes import reduced_shape
from warpfold.statistics.selection import Selection
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced

#: The derivative by each input's element at a weight of 1, and by the weight or else by `initial`.
Partials = tuple[Sequence[Any], Any]


class Where(NamedTuple):
    """A derivative for some elements. The others play no part, and get 0 even times infinity."""

    mask: Any
    derivative: Any


class Reduced:
    """Values that belong to a whole slice keep the reduced axes, so they broadcast to `x`."""

    def __init__(self, trace: Trace, source: Node, input_count: int) -> None:
        op, (mask, *arguments) = source.expect(ops.Reduce), source.args
        self._trace = trace
        self.elements = [arguments.pop(0) for _ in range(input_count)]
        self.weights = arguments.pop(0) if op.is_weighted else None
        self._parameters = arguments
        # A narrower result, as of `x.var(dtype=np.float32)`, is no reason to round the elements.
        is_wide = any(x.dtype == FLOAT64 for x in self.elements)
        self.dtype = FLOAT64 if is_wide else working_dtype(source.dtype)
        self.x, self.y = self.working(self.elements[0]), self.working(self.elements[-1])
        self.w = 1 if self.weights is None else self.working(self.weights)
        self.initial = self.working(arguments[0]) if op.has_initial else None
        self.result = self.working(views.reshape(source, reduced_shape(op.domain, op.axes)))
        spread = Traced(trace, views.broadcast_to(self.x.node, op.domain))
        selected = True if isinstance(mask.op, ops.Constant) else Traced(trace, mask)
        #: The same elements and weights. A statistic of them shares the node's pass.
        self.selection = Selection([spread], op.axes, True, selected).but(weights=self.weights)

    def working(self, source: Node) -> Any:
        """As a traced array of the dtype that the gradient is worked out in."""
        return Traced(self._trace, cast(source, self.dtype))

    def spread(self, x: Any) -> Any:
        """Broadcast to the shape of the elements."""
        return Traced(self._trace, views.broadcast_to(x.node, self.selection.domain))

    def sum(self, x: Any) -> Any:
        """Over the selected elements, with no weights."""
        return self.spread(x).sum(self.selection.axes, keepdims=True, where=self.selection.where)

    def less(self, x: Any, statistic: Any) -> Any:
        """`x - statistic`, which under an offset needs more of the statistic than float32."""
        high = statistic.astype(self.dtype)
        if self.dtype == FLOAT64:
            return x - high
        low = np.where(np.isfinite(high), statistic - high, 0)
        return (x - high) - low.astype(self.dtype)

    def total(self, *, less_ddof: bool = False) -> Any:
        """The sum of a slice's weights, or how many elements it has."""
        selection = self.selection
        if self.weights is not None:
            total = self.sum(self.w).astype(FLOAT64)
        elif selection.has_mask:
            total = selection.count().astype(FLOAT64)
        else:
            length = math.prod(selection.domain[axis] for axis in selection.axes)
            total = Traced(self._trace, self._trace.scalar(length, FLOAT64))
        if less_ddof:
            total = total - Traced(self._trace, self._parameters[0])
        return total.astype(self.dtype)


def over(numerator: Any, denominator: Any) -> Any:
    """The quotient, or 0 where the denominator is 0, as at the kink of a norm."""
    return numerator / np.where(denominator == 0, np.inf, denominator)
