"""Selections whose statistics are taken of the window around each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from warpfold.graph import ops
from warpfold.graph.dtypes import FLOAT64
from warpfold.graph.nodes import EVERY_ELEMENT, node
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers import sums
from warpfold.statistics.arguments import along_axes
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import coordinates
from warpfold.tracing.traced import Traced


class Bounds(NamedTuple):
    """Windows whose lengths differ."""

    #: The four lines of `ops.Windowed`.
    lines: Sequence[Traced]
    #: Gives a number of elements that no window exceeds. It may have to read the lines.
    longest: Callable[[], int]


class Windowing(Selection):
    def __init__(
        self,
        inputs: Sequence[Traced],
        axis: int,
        window: tuple[int, int] | Bounds,
        where: Any = True,
        **options: Any,
    ) -> None:
        """A `window` of (low, high) covers the positions from i + low to before i + high."""
        super().__init__(inputs, axis, True, where, **options)
        if len(self.axes) != 1:
            raise ValueError("windows need an axis to run along")
        self.shape, self._length = self.domain, self.domain[self.axes[0]]
        self._window = window

    @property
    def has_mask(self) -> bool:
        return True

    @property
    def is_empty(self) -> bool:
        return False

    def _laid_along(self, line: Traced) -> Traced:
        return along_axes(line, self.axes, len(self.domain))

    def _windowed(self, within: ops.Reduce | ops.Select, args: Nodes) -> Node:
        if isinstance(window := self._window, Bounds):
            longest = window.longest() if isinstance(within, ops.Select) else 0
            bounds = (self._laid_along(line).node for line in window.lines)
            return node(ops.Windowed(within, None, longest), *bounds, *args)
        # What lies beyond both ends changes nothing, so a huge window costs no more.
        low, high = max(window[0], min(1 - self._length, 0)), min(window[1], max(self._length, 1))
        return node(ops.Windowed(within, (low, high), min(high - low, self._length)), *args)

    def results(self, op: ops.Reduce, args: Nodes) -> Nodes:
        each = (op._replace(result=n) for n in range(len(op.algebra.results)))
        return tuple(self._windowed(x, args) for x in each)

    def selected(self, op: ops.Select, args: Nodes) -> Node:
        return self._windowed(op, args)

    def has_enough(self) -> Any:
        """Without a mask, only the ends of the axis can lack elements, and nothing is counted."""
        if isinstance(self._window, Bounds) or self.mask is not EVERY_ELEMENT:
            # As a float, since few processors convert vectors of those to int64.
            return self.fold("count", sums.count, FLOAT64, (self.x,)) >= self.min_count
        (low, high), least = self._window, self.min_count
        first, last = max(least - high, 0), min(self._length - least - low, self._length)
        if least > min(high - low, self._length):
            first, last = 1, 0
        position = self._laid_along(coordinates(self.trace, self._length))
        return (position >= first) & (position <= last)
