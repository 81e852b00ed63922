"""Where the elements of a view lie in memory.

A reshape can join axes that no single stride walks, as in `x.T.ravel()`. So an axis is a list of
factors, each an extent and a stride, and such a view still needs no copy.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape

#: (extent, stride in bytes) pairs, outermost first. An axis of length 1 has none.
Factors = tuple[tuple[int, int], ...]


class Irregular(Exception):
    """No strides describe the view, so some reshape must be stored first."""


class Layout(NamedTuple):
    """Where the first element lies in a buffer, in bytes, and how each axis steps from there."""

    offset: int
    axes: tuple[Factors, ...]

    @classmethod
    def strided(cls, shape: Shape, strides: Iterable[int], offset: int = 0) -> Layout:
        if 0 in shape:
            offset, strides = 0, [0] * len(shape)
        return cls(offset, tuple(map(_factors, shape, strides)))

    @classmethod
    def counting(cls, shape: Shape, is_counted: Sequence[bool]) -> Layout:
        """Each element's offset is its flat index within the counted axes."""
        extents = [n if counted else 1 for n, counted in zip(shape, is_counted, strict=True)]
        strides = (math.prod(extents[at + 1 :]) * x for at, x in enumerate(is_counted))
        return cls(0, tuple(map(_factors, shape, strides)))

    def squeezed(self) -> Layout:
        return Layout(self.offset, tuple(filter(None, self.axes)))

    def viewed(self, view: ops.View) -> Layout:
        match view:
            case ops.Transpose(order):
                return Layout(self.offset, tuple(self.axes[axis] for axis in order))
            case ops.Broadcast(shape):
                pairs = zip(((),) * (len(shape) - len(self.axes)) + self.axes, shape, strict=True)
                return Layout(
                    self.offset, tuple(own or _factors(extent, 0) for own, extent in pairs)
                )
            case ops.Slice(taken):
                if not all(taken):
                    return Layout.strided(tuple(map(len, taken)), ())
                offsets, axes = zip(*map(_sliced, self.axes, taken), (0, ()), strict=True)
                return Layout(self.offset + sum(offsets), axes[:-1])
            case ops.Reshape(shape):
                if 0 in shape:
                    return Layout.strided(shape, ())
                return Layout(self.offset, _regrouped(itertools.chain(*self.axes), shape))


def _factors(extent: int, stride: int) -> Factors:
    return () if extent == 1 else ((extent, stride),)


def _sliced(factors: Factors, taken: range) -> tuple[int, Factors]:
    offset, rest = 0, taken[0]
    for extent, stride in reversed(factors):
        rest, position = divmod(rest, extent)
        offset += position * stride
    if len(taken) == 1:
        return offset, ()
    if len(factors) == 1:
        return offset, ((len(taken), factors[0][1] * taken.step),)
    if len(taken) == math.prod(extent for extent, _ in factors):
        return offset, tuple((extent, stride * taken.step) for extent, stride in factors)
    raise Irregular


def _regrouped(factors: Iterable[tuple[int, int]], shape: Sequence[int]) -> tuple[Factors, ...]:
    """Regroups factors into the axes of a new shape, keeping the elements in order."""
    runs: list[tuple[int, int]] = []
    for extent, stride in factors:
        if runs and runs[-1][1] == extent * stride:
            extent *= runs.pop()[0]
        runs.append((extent, stride))
    axes: list[Factors] = []
    for wanted in reversed(shape):
        axis: Factors = ()
        while wanted > 1:
            extent, stride = runs.pop()
            taken = min(extent, wanted)
            if max(extent, wanted) % taken:
                raise Irregular
            if taken < extent:
                runs.append((extent // taken, stride * taken))
            axis, wanted = ((taken, stride), *axis), wanted // taken
        axes.append(axis)
    return tuple(reversed(axes))


def common_factors(axes: Sequence[Factors]) -> list[tuple[int, tuple[int, ...]]]:
    """Loops that walk one axis of several layouts together: an extent, and a stride for each."""
    if all(len(factors) == 1 for factors in axes):
        return [(axes[0][0][0], tuple(factors[0][1] for factors in axes))]
    sizes = {
        math.prod(n for n, _ in factors[at:]) for factors in axes for at in range(len(factors))
    }
    steps = list(itertools.pairwise([*sorted(sizes, reverse=True), 1]))
    if any(outer % inner for outer, inner in steps):
        raise Irregular
    extents = [outer // inner for outer, inner in steps]
    columns = [[stride for ((_, stride),) in _regrouped(factors, extents)] for factors in axes]
    return list(zip(extents, zip(*columns, strict=True), strict=True))


def can_loop_together(layouts: Sequence[Layout]) -> bool:
    try:
        for axes in zip(*(layout.axes for layout in layouts), strict=True):
            common_factors(axes)
    except Irregular:
        return False
    return True
