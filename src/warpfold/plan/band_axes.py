"""Follows one axis of a temporary through the passes that write and read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.stages import written_operands


class Crossing(NamedTuple):
    """How the axis runs through a buffer."""

    stride: int
    extent: int
    #: The buffer's first position, as one of the first temporary.
    start: int


class Interval(NamedTuple):
    """The positions that a pass touches, as those of the first temporary."""

    #: Among the nest's kept and reduced axes. None if it stays at one position.
    place: int | None
    start: int
    end: int


class BandAxis(NamedTuple):
    #: Of each pass.
    intervals: Sequence[Interval]
    #: Of each buffer that one pass hands to another.
    crossings: Mapping[Buffer, Crossing]


class _Scattered(Exception):
    """One position of a pass touches several of the axis."""


def follow(nests: Sequence[Nest], first: Buffer, axis: int) -> BandAxis | None:
    """None if some position of the axis needs another, so that it cannot be cut."""
    written = {x.buffers[n] for x in nests for n in written_operands(x.stages, x.stores)}
    handed = {buffer for buffer in written if sum(buffer in x.buffers for x in nests) > 1}
    crossings = {first: Crossing(first.strides[axis], first.shape[axis], 0)}
    intervals: dict[int, Interval] = {}
    try:
        while reached := [
            at for at, x in enumerate(nests) if at not in intervals and crossings.keys() & x.buffers
        ]:
            # A pass that stays at one position cannot tell how the axis runs in other buffers.
            found = {at: _interval(nests[at], crossings) for at in reached}
            moving = {at: interval for at, interval in found.items() if interval.place is not None}
            for at, interval in (moving or found).items():
                intervals[at] = interval
                for number, buffer in enumerate(nests[at].buffers):
                    if buffer in handed and buffer not in crossings:
                        crossings[buffer] = _crossing(nests[at], number, interval)
        is_sound = all(intervals.get(at) == _interval(x, crossings) for at, x in enumerate(nests))
    except _Scattered:
        return None
    return BandAxis([intervals[at] for at in range(len(nests))], crossings) if is_sound else None


def _interval(nest: Nest, crossings: Mapping[Buffer, Crossing]) -> Interval:
    operands = [(at, crossings[x]) for at, x in enumerate(nest.buffers) if x in crossings]
    intervals = {_interval_of_operand(nest, *operand) for operand in operands}
    if len(intervals) != 1:
        raise _Scattered
    return intervals.pop()


def _interval_of_operand(nest: Nest, number: int, crossing: Crossing) -> Interval:
    stride, period = crossing.stride, crossing.stride * crossing.extent
    place = next((at for at, x in enumerate(nest.axes) if x.strides[number] == stride), None)
    inner = [x for at, x in enumerate(nest.axes) if at != place and x.strides[number] % period]
    reaches = [(x.extent - 1) * x.strides[number] for x in inner]
    position, within = divmod(nest.offsets[number] % period, stride)
    lowest, highest = (within + sum(end(reach, 0) for reach in reaches) for end in (min, max))
    extent = 1 if place is None else nest.axes[place].extent
    if lowest < 0 or highest >= stride or position + extent > crossing.extent:
        raise _Scattered
    return Interval(place, crossing.start + position, crossing.start + position + extent)


def _crossing(nest: Nest, number: int, interval: Interval) -> Crossing:
    """A stride of 0 has none: such a result is whole only after the last band."""
    buffer = nest.buffers[number]
    stride = 0 if interval.place is None else nest.axes[interval.place].strides[number]
    for extent, own in zip(buffer.shape, buffer.strides, strict=True):
        if own == stride and extent > 1:
            return Crossing(
                stride, extent, interval.start - nest.offsets[number] // stride % extent
            )
    raise _Scattered
