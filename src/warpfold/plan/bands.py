"""Keeps a large temporary small, by making and using it one band at a time.

The passes that write and read it take turns over the same positions of one axis. Where a reader
reduces that axis, each band leaves a state, and the states are merged at the end. Where a scan runs
along it, each band starts from the carries of the one before.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from warpfold.plan.band_axes import BandAxis, Crossing, Span, follow
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.partials import can_cut_k, relay
from warpfold.plan.passes import Pass
from warpfold.plan.work import work_of

# A band may take this share of the inputs' size, which leaves room for states under a tenth.
_SHARE = 1 / 24
# A smaller band would cost more in launches than it takes to compute.
_LEAST_BYTES = 1 << 17
# Each band is planned and launched, in about 0.1 ms.
_MOST_BANDS = 1024
# Bands start on whole cache lines where they are long enough for that not to matter.
_ALIGNMENT = 16


class Step(NamedTuple):
    jobs: Pass
    nest: Nest


def in_bands(steps: Sequence[Step]) -> list[Step]:
    """The same work. The nests come with their axes not yet merged."""
    buffers = dict.fromkeys(buffer for step in steps for buffer in step.nest.buffers)
    inputs = sum(min(x.nbytes, x.span) for x in buffers if x.slot is not None)
    room = max(int(inputs * _SHARE), _LEAST_BYTES)
    large = [x for x in buffers if x.is_temporary and x.nbytes > room]
    # Each unit is the steps that must stay together.
    units = [[step] for step in steps]
    for group in _sharing(steps, large):
        before, after = _around(units, group)
        own = [x for x in large if any(x in step.nest.buffers for step in group)]
        if not any(_needs(group, unit) for unit in after) and (bands := _cut(group, own, room)):
            units = [*before, bands, *after]
    return [step for unit in units for step in unit]


def _sharing(steps: Sequence[Step], temporaries: Sequence[Buffer]) -> list[list[Step]]:
    """The steps that the temporaries tie together."""
    groups: list[set[int]] = []
    for buffer in temporaries:
        users = {at for at, step in enumerate(steps) if buffer in step.nest.buffers}
        joined = users.union(*(group for group in groups if group & users))
        groups = [*(group for group in groups if not group & users), joined]
    return [[steps[at] for at in sorted(group)] for group in groups]


def _needs(later: Sequence[Step], earlier: Sequence[Step]) -> bool:
    pairs = itertools.product({x.jobs for x in later}, {x.jobs for x in earlier})
    return any(not one.needs.isdisjoint(other.stage_of) for one, other in pairs)


def _around(
    units: Sequence[list[Step]], group: Sequence[Step]
) -> tuple[list[list[Step]], list[list[Step]]]:
    """The other units: those that can run before the group, and those that wait for it."""
    before: list[list[Step]] = []
    after: list[list[Step]] = []
    for unit in units:
        if all(unit[0].jobs is not step.jobs for step in group):
            waits = any(_needs(unit, earlier) for earlier in (group, *after))
            (after if waits else before).append(unit)
    return before, after


def _cut(group: Sequence[Step], temporaries: Sequence[Buffer], room: int) -> list[Step] | None:
    """Along the outermost axis that gives enough bands, or else the one that gives most."""
    first, nests = max(temporaries, key=lambda x: x.nbytes), [step.nest for step in group]
    wanted = min(-(-sum(x.nbytes for x in temporaries) // room), _MOST_BANDS)
    best, best_count = None, 1
    for at in sorted(range(len(first.shape)), key=lambda at: -first.strides[at]):
        if best_count < min(first.shape[at], wanted) and (axis := follow(nests, first, at)):
            limits = (_most_bands(*pair, room) for pair in zip(nests, axis.spans, strict=True))
            if (count := min(first.shape[at], wanted, *limits)) > best_count:
                best, best_count = axis, count
    return best and _steps(group, temporaries, best, best_count)


def _most_bands(nest: Nest, span: Span, room: int) -> int:
    """A pass that reduces the axis keeps a state for each."""
    if span.place is None or span.place < len(nest.kept):
        return _MOST_BANDS
    if not can_cut_k(nest) or not (nest.commutative or span.place == len(nest.kept)):
        return 1
    return room // (nest.m * work_of(nest.stages, nest.stores).state_bytes)


def _steps(
    group: Sequence[Step], temporaries: Sequence[Buffer], axis: BandAxis, count: int
) -> list[Step]:
    start, end = min(x.start for x in axis.spans), max(x.end for x in axis.spans)
    unit = _ALIGNMENT if end - start >= 4 * _ALIGNMENT * count else 1
    edges = [*(start + n * (end - start) // count // unit * unit for n in range(count)), end]
    bands = list(itertools.starmap(range, itertools.pairwise(edges)))
    narrowing = _Narrowing({x: axis.crossings[x] for x in temporaries}, max(map(len, bands)))
    before, turns, after = list[Step](), {band: list[Step]() for band in bands}, list[Step]()
    for (jobs, nest), span in zip(group, axis.spans, strict=True):
        own = [band for band in bands if band.start < span.end and span.start < band.stop]
        nest, slots = narrowing.of(nest), nest.unit_axis()
        if span.place is not None and span.place >= len(nest.kept):
            around = before
            for phase in relay(nest, len(own)):
                if phase.slots is None:
                    around.append(Step(jobs, phase.nest))
                else:
                    nest, slots, around = phase.nest, phase.slots, after
        for slot, band in enumerate(own):
            part = narrowing.in_band(nest, span, band).moved(slots, slot)
            turns[band].append(Step(jobs, part))
    return [*before, *itertools.chain(*turns.values()), *after]


class _Narrowing:
    """Temporaries that have room for one band of the axis."""

    def __init__(self, crossings: Mapping[Buffer, Crossing], length: int) -> None:
        self._crossings, self._length = crossings, length
        self._narrow = {
            x: Buffer.dense(x.dtype, (math.prod(x.shape) // crossing.extent * length,))
            for x, crossing in crossings.items()
        }
        self._strides = {self._narrow[x]: crossing.stride for x, crossing in crossings.items()}

    def of(self, nest: Nest) -> Nest:
        """The pass on them, begun at the first position of each."""
        axes = [list(axis.strides) for axis in nest.kept + nest.reduced]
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
        new = [
            Axis(x.extent, tuple(y)) for x, y in zip(nest.kept + nest.reduced, axes, strict=True)
        ]
        return replace(
            nest,
            kept=tuple(new[: len(nest.kept)]),
            reduced=tuple(new[len(nest.kept) :]),
            buffers=tuple(self._narrow.get(buffer, buffer) for buffer in nest.buffers),
            offsets=tuple(offsets),
        )

    def in_band(self, nest: Nest, span: Span, band: range) -> Nest:
        """The part of such a pass that lies in a band."""
        start, part = max(band.start, span.start), nest
        if span.place is not None:
            axis = (nest.kept + nest.reduced)[span.place]
            part = nest.part(axis, start - span.start, min(band.stop, span.end) - start)
        offsets = (
            own + (start - band.start) * self._strides[x] if x in self._strides else moved
            for x, own, moved in zip(nest.buffers, nest.offsets, part.offsets, strict=True)
        )
        return replace(part, offsets=tuple(offsets))
