"""Follows one axis of a temporary through the passes that write and read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest


class Crossing(NamedTuple):
    """Where the banded axis lies in one buffer."""

    stride: int
    extent: int
    #: The buffer's first position along it, numbered as in the first temporary.
    start: int


class Interval(NamedTuple):
    """The positions of the banded axis that a pass touches, numbered as in the first temporary."""

    #: The axis's number in `Nest.axes`. None if the pass stays at one position of it.
    place: int | None
    start: int
    end: int


class BandAxis(NamedTuple):
    #: One for each pass.
    intervals: Sequence[Interval]
    #: One for each buffer that one pass hands to another.
    crossings: Mapping[Buffer, Crossing]


class _Scattered(Exception):
    """A pass's loops do not line up with the banded axis, so it cannot be cut along it."""


def follow(nests: Sequence[Nest], first: Buffer, axis: int) -> BandAxis | None:
    """Finds an axis of `first` in each pass, or gives None if they cannot be cut along it."""
    handed = _handed(nests)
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


def _handed(nests: Sequence[Nest]) -> set[Buffer]:
    """The buffers that one pass writes, and another reads or might overwrite."""
    written, read = set[Buffer](), set[Buffer]()
    for nest in nests:
        targets = nest.written
        written.update(nest.buffers[number] for number in targets)
        read.update(nest.buffers[number] for number in nest.used_operands - targets)
    shared = (buffer for buffer in written if sum(buffer in x.buffers for x in nests) > 1)
    # The boxes of a reduction never write to the same place.
    return {x for x in shared if x in read or not any(job.box for job in x.writers)}


def _interval(nest: Nest, crossings: Mapping[Buffer, Crossing]) -> Interval:
    operands = [(at, crossings[x]) for at, x in enumerate(nest.buffers) if x in crossings]
    intervals = {_interval_of_operand(nest, *operand) for operand in operands}
    # A table is read at places that its strides do not show.
    if len(intervals) != 1 or any(at in nest.tables for at, _ in operands):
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
    """Finds the banded axis in an operand.

    This fails if the pass reduces the axis into that operand, which is then complete only after the
    last band.
    """
    buffer = nest.buffers[number]
    stride = 0 if interval.place is None else nest.axes[interval.place].strides[number]
    for extent, own in zip(buffer.shape, buffer.strides, strict=True):
        if own == stride and extent > 1:
            return Crossing(
                stride, extent, interval.start - nest.offsets[number] // stride % extent
            )
    raise _Scattered
