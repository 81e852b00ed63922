"""Keeps a large temporary small, by making and using it one band at a time.

The passes that write and read it take turns over the same positions of one axis. Where a reader
reduces that axis, each band leaves a state, and the states are merged at the end. Where a scan runs
along it, each band starts from the carries of the one before.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from warpfold.plan.jobs import Buffer
from warpfold.plan.kernel import written_operands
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


class _Banding(NamedTuple):
    extent: int
    #: The axis in each pass, and its stride in each buffer that they hand to one another.
    axes: Mapping[Pass, Axis]
    strides: Mapping[Buffer, int]


def in_bands(steps: Sequence[Step], results: Sequence[Buffer]) -> list[Step]:
    """The same work. The nests come with their axes not yet merged."""
    buffers = dict.fromkeys(buffer for step in steps for buffer in step.nest.buffers)
    inputs = sum(min(x.nbytes, x.span) for x in buffers if x.slot is not None)
    room = max(int(inputs * _SHARE), _LEAST_BYTES)
    large = [x for x in buffers if x.slot is None and x.nbytes > room and x not in results]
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
    """Along the outermost axis that is long enough, or else the longest."""
    first = group[0].nest
    wanted = min(-(-sum(x.nbytes for x in temporaries) // room), _MOST_BANDS)
    number = next(at for at, buffer in enumerate(first.buffers) if buffer in temporaries)
    axes = first.kept + first.reduced
    for axis in sorted(axes, key=lambda x: (-min(x.extent, wanted), -x.strides[number])):
        banding, count = _follow(group, axis), min(axis.extent, wanted)
        if banding and all(_can_cut(x.nest, banding.axes[x.jobs], count, room) for x in group):
            return list(_steps(group, temporaries, banding, count))
    return None


def _follow(group: Sequence[Step], first: Axis) -> _Banding | None:
    """Finds an axis of the first pass in the others, through the buffers between them."""
    nests = [step.nest for step in group]
    written = {x.buffers[n] for x in nests for n in written_operands(x.stages, x.stores)}
    handed = {buffer for buffer in written if sum(buffer in x.buffers for x in nests) > 1}
    axes, strides = {group[0].jobs: first}, dict[Buffer, int]()
    # Each round reaches at least one more pass.
    for jobs, nest in list(group) * len(group):
        operands = [(at, x) for at, x in enumerate(nest.buffers) if x in handed]
        for axis, (number, buffer) in itertools.product(nest.kept + nest.reduced, operands):
            if (axis.extent, axis.strides[number]) == (first.extent, strides.get(buffer)):
                axes.setdefault(jobs, axis)
        for number, buffer in operands if jobs in axes else ():
            stride = strides.setdefault(buffer, axes[jobs].strides[number])
            # The result of a pass is whole only after the last band of an axis that it reduces.
            if stride <= 0 or not _stays_in_band(nest, number, axes[jobs], stride):
                return None
    return _Banding(first.extent, axes, strides) if len(axes) == len(group) else None


def _stays_in_band(nest: Nest, number: int, axis: Axis, stride: int) -> bool:
    """Whether position n of the axis touches only position n of the buffer's axis."""
    period = stride * axis.extent
    others = (x for x in nest.kept + nest.reduced if x is not axis and x.strides[number] % period)
    reaches = [(x.extent - 1) * x.strides[number] for x in others]
    start = nest.offsets[number] % period
    lowest, highest = (start + sum(end(reach, 0) for reach in reaches) for end in (min, max))
    is_an_axis = nest.buffers[number].nbytes % period == 0
    return is_an_axis and axis.strides[number] == stride and lowest >= 0 and highest < stride


def _is_reduced(nest: Nest, axis: Axis) -> bool:
    return any(x is axis for x in nest.reduced)


def _can_cut(nest: Nest, axis: Axis, count: int, room: int) -> bool:
    if not _is_reduced(nest, axis):
        return True
    is_in_order = nest.commutative or axis is nest.reduced[0]
    states = count * nest.m * work_of(nest.stages, nest.stores).state_bytes
    return can_cut_k(nest) and is_in_order and states <= room


def _steps(
    group: Sequence[Step], temporaries: Sequence[Buffer], banding: _Banding, count: int
) -> Iterator[Step]:
    extent = banding.extent
    unit = _ALIGNMENT if extent >= 4 * _ALIGNMENT * count else 1
    edges = [*(n * extent // count // unit * unit for n in range(count)), extent]
    longest = max(end - start for start, end in itertools.pairwise(edges))
    small = {
        x: Buffer.dense(x.dtype, (x.nbytes // extent * longest // x.dtype.itemsize,))
        for x in temporaries
    }
    before, turns, after = list[Step](), [], list[Step]()
    for jobs, nest in group:
        axis, slots = banding.axes[jobs], nest.unit_axis()
        place = next(at for at, x in enumerate(nest.kept + nest.reduced) if x is axis)
        nest = _narrowed(nest, small, banding, longest)
        if place >= len(nest.kept):
            around = before
            for phase in relay(nest, count):
                if phase.slots is None:
                    around.append(Step(jobs, phase.nest))
                else:
                    nest, slots, around = phase.nest, phase.slots, after
        turns.append((jobs, nest, (nest.kept + nest.reduced)[place], slots))
    yield from before
    for slot, (start, end) in enumerate(itertools.pairwise(edges)):
        for jobs, nest, axis, slots in turns:
            band = nest.part(axis, start, end - start).moved(slots, slot)
            # Every band has the same place in a temporary.
            places = zip(nest.buffers, nest.offsets, band.offsets, strict=True)
            offsets = tuple(own if x in small.values() else moved for x, own, moved in places)
            yield Step(jobs, replace(band, offsets=offsets))
    yield from after


def _narrowed(nest: Nest, small: Mapping[Buffer, Buffer], banding: _Banding, length: int) -> Nest:
    """The pass on temporaries whose band axis has only this length."""

    def squeezed(distances: Sequence[int]) -> tuple[int, ...]:
        found = list(distances)
        for number, buffer in enumerate(nest.buffers):
            if buffer in small:
                stride = banding.strides[buffer]
                periods = int(found[number] / (stride * banding.extent))
                found[number] -= periods * stride * (banding.extent - length)
        return tuple(found)

    kept, reduced = (
        tuple(axis._replace(strides=squeezed(axis.strides)) for axis in axes)
        for axes in (nest.kept, nest.reduced)
    )
    buffers = tuple(small.get(buffer, buffer) for buffer in nest.buffers)
    return replace(
        nest, kept=kept, reduced=reduced, buffers=buffers, offsets=squeezed(nest.offsets)
    )
