"""Keeps a large temporary small, by making and using it one band at a time.

A band is a range of one axis. All the passes that write and read the temporary run on one band
before the next. Where a reader reduces that axis, each band leaves a state, and the states are
merged at the end. Where a scan runs along it, each band starts from the carries of the one before.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from warpfold.plan.band_axes import BandAxis, Crossing, Interval, follow
from warpfold.plan.chunks import can_cut_k, sequential_phases
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.passes import PassLoops
from warpfold.plan.reuse import shared_places
from warpfold.plan.schedule import Schedule
from warpfold.plan.work import work_of


def in_bands(steps: Sequence[PassLoops], schedule: Schedule) -> list[PassLoops]:
    """Cuts the passes around each large temporary into bands, where that is possible.

    The nests must come with their axes not yet merged.
    """
    buffers = dict.fromkeys(buffer for step in steps for buffer in step.nest.buffers)
    inputs = sum(min(x.nbytes, x.reach) for x in buffers if x.slot is not None)
    room = max(int(inputs * schedule.band_share), schedule.least_band_bytes)
    whole = {
        nest.buffers[number]
        for _, nest in steps
        for number in (nest.tables if _can_band(nest) else nest.used_operands)
    }
    large = {
        x: at
        for at, x in enumerate(buffers)
        if x.is_temporary and x.nbytes > room and x not in whole
    }
    # Each unit is the steps that must stay together.
    units = [[step] for step in steps]
    for group in _sharing(steps, large):
        own = sorted(
            {x for step in group for x in step.nest.buffers if x in large}, key=large.__getitem__
        )
        places = shared_places([step.nest.buffers for step in group], own)
        if len(own) - len(set(places.values())) > schedule.most_reusable_temporaries:
            continue
        before, after = _around(units, group)
        if not any(_needs(group, unit) for unit in after) and (
            bands := _cut(group, own, room, schedule)
        ):
            units = [*before, bands, *after]
    return [step for unit in units for step in unit]


def _can_band(nest: Nest) -> bool:
    return not nest.keyed and (not nest.routine or nest.routine.op.purpose == "window")


def _sharing(steps: Sequence[PassLoops], temporaries: Iterable[Buffer]) -> list[list[PassLoops]]:
    """Groups the passes that are linked by using the same temporaries."""
    users_of: dict[Buffer, set[int]] = {x: set() for x in temporaries}
    for at, step in enumerate(steps):
        for buffer in users_of.keys() & step.nest.buffers:
            users_of[buffer].add(at)
    groups: list[set[int]] = []
    for users in users_of.values():
        joined = users.union(*(group for group in groups if group & users))
        groups = [*(group for group in groups if not group & users), joined]
    return [[steps[at] for at in sorted(group)] for group in groups]


def _needs(later: Sequence[PassLoops], earlier: Sequence[PassLoops]) -> bool:
    pairs = itertools.product({x.jobs for x in later}, {x.jobs for x in earlier})
    return any(not one.needs.isdisjoint(other.stage_of) for one, other in pairs)


def _around(
    units: Sequence[list[PassLoops]], group: Sequence[PassLoops]
) -> tuple[list[list[PassLoops]], list[list[PassLoops]]]:
    """The other units: those that can run before the group, and those that wait for it."""
    before: list[list[PassLoops]] = []
    after: list[list[PassLoops]] = []
    own = {step.jobs for step in group}
    awaited = {job for jobs in own for job in jobs.stage_of}
    for unit in units:
        passes = {step.jobs for step in unit}
        if unit[0].jobs in own:
            continue
        if all(awaited.isdisjoint(jobs.needs) for jobs in passes):
            before.append(unit)
        else:
            after.append(unit)
            awaited.update(job for jobs in passes for job in jobs.stage_of)
    return before, after


def _cut(
    group: Sequence[PassLoops], temporaries: Sequence[Buffer], room: int, schedule: Schedule
) -> list[PassLoops] | None:
    """Cuts along the outermost axis that gives enough bands, or else the one that gives most."""
    first, nests = max(temporaries, key=lambda x: x.nbytes), [step.nest for step in group]
    wanted = min(-(-sum(x.nbytes for x in temporaries) // room), schedule.most_bands)
    best, best_count = None, 1
    for at in sorted(range(len(first.shape)), key=lambda at: -first.strides[at]):
        if best_count < min(first.shape[at], wanted) and (axis := follow(nests, first, at)):
            limits = (
                _most_bands(*pair, room, wanted) for pair in zip(nests, axis.intervals, strict=True)
            )
            if (count := min(first.shape[at], wanted, *limits)) > best_count:
                best, best_count = axis, count
    return best and _steps(group, temporaries, best, best_count, schedule)


def _most_bands(nest: Nest, interval: Interval, room: int, wanted: int) -> int:
    """How many bands a pass allows. One that reduces the axis keeps a state for each."""
    if interval.place is None or interval.place < len(nest.kept):
        return wanted
    if not can_cut_k(nest) or not (nest.commutative or interval.place == len(nest.kept)):
        return 1
    return room // (nest.m * work_of(nest.stages, nest.stores).state_bytes)


def _steps(
    group: Sequence[PassLoops],
    temporaries: Sequence[Buffer],
    axis: BandAxis,
    count: int,
    schedule: Schedule,
) -> list[PassLoops]:
    start, end = min(x.start for x in axis.intervals), max(x.end for x in axis.intervals)
    unit = schedule.band_alignment if end - start >= 4 * schedule.band_alignment * count else 1
    edges = [*(start + n * (end - start) // count // unit * unit for n in range(count)), end]
    bands = list(itertools.starmap(range, itertools.pairwise(edges)))
    narrowing = _Narrowing({x: axis.crossings[x] for x in temporaries}, max(map(len, bands)))
    before, after = list[PassLoops](), list[PassLoops]()
    by_band = {band: list[PassLoops]() for band in bands}
    for (jobs, nest), interval in zip(group, axis.intervals, strict=True):
        own = [band for band in bands if band.start < interval.end and interval.start < band.stop]
        nest, slots = narrowing.of(nest), nest.unit_axis()
        if interval.place is not None and interval.place >= len(nest.kept):
            around = before
            for phase in sequential_phases(nest, len(own)):
                if phase.slots is None:
                    around.append(PassLoops(jobs, phase.nest))
                else:
                    nest, slots, around = phase.nest, phase.slots, after
        for slot, band in enumerate(own):
            within = narrowing.in_band(nest, interval, band).moved(slots, slot)
            by_band[band].append(PassLoops(jobs, within))
    return [*before, *itertools.chain(*by_band.values()), *after]


class _Narrowing:
    """Replaces temporaries with smaller ones that hold one band."""

    def __init__(self, crossings: Mapping[Buffer, Crossing], length: int) -> None:
        self._crossings, self._length = crossings, length
        self._narrow = {
            x: Buffer.dense(x.dtype, (math.prod(x.shape) // crossing.extent * length,))
            for x, crossing in crossings.items()
        }
        self._strides = {self._narrow[x]: crossing.stride for x, crossing in crossings.items()}

    def of(self, nest: Nest) -> Nest:
        """Rewrites a pass to use the smaller temporaries, from the start of a band."""
        axes = [list(axis.strides) for axis in nest.axes]
        offsets = list(nest.offsets)
        for number, buffer in enumerate(nest.buffers):
            if buffer not in self._crossings:
                continue
            stride, extent, _ = self._crossings[buffer]
            outer = offsets[number] // (stride * extent)
            offsets[number] = outer * stride * self._length + offsets[number] % stride
            for strides in axes:
                if strides[number] % (stride * extent) == 0:
                    strides[number] = strides[number] // extent * self._length
        new = (Axis(x.extent, tuple(y)) for x, y in zip(nest.axes, axes, strict=True))
        buffers = tuple(self._narrow.get(buffer, buffer) for buffer in nest.buffers)
        return replace(nest.with_axes(new), buffers=buffers, offsets=tuple(offsets))

    def in_band(self, nest: Nest, interval: Interval, band: range) -> Nest:
        """Restricts a pass that `of` has rewritten to one band."""
        start, within = max(band.start, interval.start), nest
        if interval.place is not None:
            length = min(band.stop, interval.end) - start
            within = nest.restricted(nest.axes[interval.place], start - interval.start, length)
        offsets = (
            own + (start - band.start) * self._strides[x] if x in self._strides else moved
            for x, own, moved in zip(nest.buffers, nest.offsets, within.offsets, strict=True)
        )
        return replace(within, offsets=tuple(offsets))
