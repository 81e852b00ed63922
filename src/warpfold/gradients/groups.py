"""Lets the gradient of a plain statistic serve for one of groups or of ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import INT32
from warpfold.graph.gathers import gather
from warpfold.graph.nodes import constant, elementwise, node
from warpfold.graph.ops import Node, Nodes
from warpfold.statistics.arguments import along_axes
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.grouping import Grouping
from warpfold.statistics.reduced import Reduced
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.primitives import coordinates
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced

# The gradient of ranges tests each element against each range. So many tests for each element, or
# so many in all, take about as long as another pass.
_MOST_RANGES, _FREE_TESTS = 64, 1 << 26


def at_elements(of_groups: Node, labels: Node) -> Node:
    """The value of each element's group. An element in none gets that of the first."""
    return gather(of_groups, [elementwise("maximum", labels, constant(0, INT32))])


class AtElements(Grouping):
    """Gives each element the result of its group."""

    def results(self, op: ops.Reduce, args: Nodes) -> Nodes:
        return tuple(at_elements(x, self.labels) for x in self.of_groups(op, args))


class GroupReduced(Reduced):
    """A `Reduced` in which each element sees the statistics of its own group."""

    def __init__(self, trace: Trace, source: Node, input_count: int) -> None:
        (op, groups), (labels, *args) = source.expect(ops.Grouped), source.args
        super().__init__(trace, node(op, *args), input_count)
        whole, by = self.selection, Traced(trace, labels)
        grouping = AtElements(
            whole.operands, by, groups, whole.axes, True, whole.where, is_known=True
        )
        self.selection = grouping.but(weights=self.weights)
        self.result = self.working(at_elements(source, labels))

    def sum(self, x: Any) -> Any:
        return STATISTICS["sum"](self.selection.over(self.spread(x)).but(weights=None))


def as_masked(trace: Trace, source: Node) -> Node:
    """A `Ranged` as the reduction that takes each range by a mask."""
    op, (starts, ends, mask, *rest) = source.expect(ops.Ranged).within, source.args
    (axis,), count = op.axes, max(math.prod(x.shape) for x in (starts, ends))
    if count > _MOST_RANGES and math.prod(op.domain) > _FREE_TESTS:
        raise cannot_compile(
            f"the gradient of {count:,} ranges of {op.domain[axis]:,} elements",
            "If they do not overlap, label the elements and use wf.reduce with by=.",
        )
    at: Any = along_axes(coordinates(trace, op.domain[axis]), (axis,), len(op.domain))
    is_inside: Any = np.logical_and(at >= Traced(trace, starts), at < Traced(trace, ends))
    return node(op, (is_inside & Traced(trace, mask)).node, *rest)
