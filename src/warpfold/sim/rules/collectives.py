"""Barriers, shuffles, and reductions and scans over threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from warpfold.ir.dialects import gpu, wf
from warpfold.ir.dialects.gpu.collectives import ClusteredOp, CollectiveOp
from warpfold.sim import numbers
from warpfold.sim.lanes import Array, Lanes, aligned, take, wrap
from warpfold.sim.machine import Machine, moved, rule

Level = Literal["subgroup", "workgroup"]

_SOURCE_LANES: dict[str, Callable[[Array, Array], Array]] = {
    "xor": np.bitwise_xor,
    "up": np.subtract,
    "down": np.add,
    "idx": lambda lane, offset: np.broadcast_to(offset, lane.shape),
}


def _arrived_and_missing(machine: Machine, level: Level) -> tuple[Array, Array]:
    """By subgroup or workgroup: the threads that are here, and those that have not come too."""
    batch = machine.batch
    size = batch.warp_size if level == "subgroup" else batch.padded_size
    here, present = machine.mask.reshape(-1, size), batch.present.reshape(-1, size)
    return here, present & ~here & here.any(axis=1, keepdims=True)


def require_together(machine: Machine, level: Level, what: str) -> None:
    here, missing = _arrived_and_missing(machine, level)
    if missing.any():
        absent = int(missing.argmax())
        unit, size = absent // here.shape[1], here.shape[1]
        came, total = here[unit].sum(), (here[unit] | missing[unit]).sum()
        message = (
            f"divergence: only {came} of the {total} threads of a {level} reach this {what}. "
            "{0} does, and {1} does not"
        )
        machine.fault("divergence", message, unit * size + int(here[unit].argmax()), absent)


def _arrive(machine: Machine, operation: CollectiveOp, level: Level) -> None:
    detector = machine.in_kernel()
    if operation.uniform:
        require_together(machine, level, f"uniform '{operation.name}'")
    if level == "workgroup":
        here, missing = _arrived_and_missing(machine, level)
        detector.barrier(np.logical_and(here.any(axis=1), ~missing.any(axis=1)))
    else:
        detector.meet(machine.mask)


@rule(gpu.BarrierOp)
def _barrier(machine: Machine, operation: gpu.BarrierOp) -> None:
    detector = machine.in_kernel()
    require_together(machine, "workgroup", "barrier")
    detector.barrier(machine.mask[:: machine.batch.padded_size])


@rule(wf.SubgroupBarrierOp)
def _subgroup_barrier(machine: Machine, operation: wf.SubgroupBarrierOp) -> None:
    detector = machine.in_kernel()
    require_together(machine, "subgroup", "barrier")
    detector.subgroup_barrier(machine.mask[:: machine.batch.warp_size])


def _first_active_lane(machine: Machine) -> Array:
    width = machine.batch.warp_size
    firsts: Array = machine.mask.reshape(-1, width).argmax(axis=1)
    return firsts.repeat(width)


def require_same_in_subgroup(machine: Machine, data: Array, what: str) -> None:
    if len(data) > 1:
        batch = machine.batch
        leader = batch.places - batch.lane + _first_active_lane(machine)
        if (place := machine.first_active(data != data[leader])) is not None:
            message = f"divergence: {{0}} and {{1}}, of one subgroup, give different {what}"
            machine.fault("divergence", message, place, leader[place])


def _read_lane(machine: Machine, value: Lanes, lane: Array, is_valid: Array) -> Lanes:
    """Each thread's read of a lane of its subgroup, tainted unless valid and from an active one."""
    machine.in_kernel().meet(machine.mask)
    batch = machine.batch
    source = np.where(is_valid, batch.places - batch.lane + lane, batch.places)
    result = moved(lambda data: take(data, source), value)
    is_lost = machine.mask & ~(is_valid & machine.mask[source])
    if not is_lost.any():
        return result
    site = np.int32(machine.program.sites[machine.operation])
    taint = np.where(aligned(is_lost, result.data), site, result.taint_or_zeros())
    return Lanes(result.data, taint)


@rule(gpu.ShuffleOp)
def _shuffle(
    machine: Machine, operation: gpu.ShuffleOp, value: Lanes, offset: Lanes, width: Lanes
) -> list[Lanes]:
    batch = machine.batch
    require_same_in_subgroup(machine, machine.sound(width), "widths")
    lane = _SOURCE_LANES[operation.mode](batch.lane, machine.sound(offset))
    is_valid = (lane >= 0) & (lane < np.minimum(width.data, batch.warp_size))
    return [_read_lane(machine, value, lane, is_valid), Lanes(is_valid)]


@rule(gpu.RotateOp)
def _rotate(machine: Machine, operation: gpu.RotateOp, value: Lanes) -> list[Lanes]:
    machine.in_kernel()
    lane, width, lanes = machine.batch.lane, operation.width, machine.batch.warp_size
    if width > lanes:
        machine.fault("other", f"a rotation of {width} lanes does not fit in a subgroup of {lanes}")
    is_valid = lane < width
    return [
        _read_lane(machine, value, (lane + operation.offset) % width, is_valid),
        Lanes(is_valid),
    ]


@rule(gpu.SubgroupBroadcastOp)
def _broadcast(
    machine: Machine, operation: gpu.SubgroupBroadcastOp, value: Lanes, given: Lanes | None = None
) -> Lanes:
    lane = _first_active_lane(machine) if given is None else machine.sound(given)
    require_same_in_subgroup(machine, lane, "lanes to broadcast from")
    return _read_lane(machine, value, lane, (lane >= 0) & (lane < machine.batch.warp_size))


@rule(wf.BallotOp)
def _ballot(machine: Machine, operation: wf.BallotOp, predicate: Lanes) -> Lanes:
    machine.in_kernel().meet(machine.mask)
    batch, element = machine.batch, operation.res.element
    if element.bits < batch.warp_size:
        machine.fault("other", f"a ballot of {batch.warp_size} lanes does not fit in {element}")
    bits = (machine.sound(predicate) & machine.mask).astype(np.int64) << batch.lane
    masks = np.bitwise_or.reduce(bits.reshape(-1, batch.warp_size), axis=1)
    return Lanes(wrap(masks.repeat(batch.warp_size), element))


class _State(NamedTuple):
    """A partial result in each thread that has one. Inactive threads pass on others' results."""

    fields: Sequence[Array]
    exists: Array

    def of(self, places: Array, where: Array | bool = True) -> _State:
        """The states of other threads."""
        places = np.where(where, places, 0)
        return _State([take(x, places) for x in self.fields], self.exists[places] & where)


class _Combiner:
    def __init__(self, machine: Machine, operation: CollectiveOp) -> None:
        self._machine, self._operation, self._batch = machine, operation, machine.batch

    def join(self, earlier: _State, later: _State) -> _State:
        operation, both = self._operation, earlier.exists & later.exists
        pairs = list(zip(earlier.fields, later.fields, strict=True))
        if operation.op:
            typed = zip(operation.results, pairs, strict=True)
            joined = [numbers.combine(operation.op, x.element, *pair) for x, pair in typed]
        elif both.any():
            arguments = [Lanes(field) for field in (*earlier.fields, *later.fields)]
            joined = [x.data for x in self._machine.run(operation.regions[0], arguments, both)]
        else:
            joined = list(later.fields)
        fields = [
            np.where(aligned(both, new), new, np.where(aligned(earlier.exists, a), a, b))
            for new, (a, b) in zip(joined, pairs, strict=True)
        ]
        return _State(fields, earlier.exists | later.exists)

    def reduce(self, state: _State, ids: Array, size: int, stride: int = 1) -> _State:
        """Over the threads whose `ids` differ only in the bits of (size - 1) * stride."""
        start, offset, done = self._batch.places - ids, stride, 0
        while offset < size * stride:
            done |= offset
            left = ids & ~done
            right = left | offset
            is_there = right < self._batch.padded_size
            state = self.join(state.of(start + left), state.of(start + right, is_there))
            offset *= 2
        return state

    def scan_subgroups(self, state: _State) -> _State:
        """Each half of a block takes in the total of the half before it, for ever larger blocks."""
        places, lane, offset = self._batch.places, self._batch.lane, 1
        while offset < self._batch.warp_size:
            state = self.join(state.of((places & -offset) - 1, lane & offset != 0), state)
            offset *= 2
        return state

    def before(self, inclusive: _State) -> _State:
        return inclusive.of(self._batch.places - 1, self._batch.lane > 0)

    def prefixes(self, inclusive: _State, count: int) -> _State:
        """The total of all earlier subgroups, among each workgroup's first `count` threads."""
        batch, width = self._batch, self._batch.warp_size
        start, subgroups = batch.places - batch.linear_id, -(-count // width)
        totals = inclusive.of(
            start + (batch.linear_id + 1) * width - 1, batch.linear_id < subgroups
        )
        if subgroups > 1:
            totals = self.scan_subgroups(totals)
            totals = self.join(self.prefixes(totals, subgroups), totals)
        return totals.of(start + batch.linear_id // width - 1, batch.linear_id >= width)


def _state(machine: Machine, values: Sequence[Lanes]) -> _State:
    return _State([machine.sound(value) for value in values], machine.mask)


@rule(gpu.AllReduceOp, wf.AllReduceOp)
def _all_reduce(machine: Machine, operation: CollectiveOp, *values: Lanes) -> list[Lanes]:
    _arrive(machine, operation, "workgroup")
    batch, combiner = machine.batch, _Combiner(machine, operation)
    total = combiner.reduce(_state(machine, values), batch.linear_id, batch.group_size)
    return [Lanes(field) for field in total.fields]


@rule(gpu.SubgroupReduceOp, wf.SubgroupReduceOp)
def _subgroup_reduce(machine: Machine, operation: ClusteredOp, *values: Lanes) -> list[Lanes]:
    _arrive(machine, operation, "subgroup")
    batch, stride = machine.batch, operation.cluster_stride
    size = operation.cluster_size or batch.warp_size
    if size * stride > batch.warp_size:
        cluster = f"a cluster of size {size} and stride {stride}"
        machine.fault("other", f"{cluster} does not fit in a subgroup of {batch.warp_size} lanes")
    total = _Combiner(machine, operation).reduce(_state(machine, values), batch.lane, size, stride)
    return [Lanes(field) for field in total.fields]


@rule(wf.SubgroupScanOp, wf.WorkgroupScanOp)
def _scan(machine: Machine, operation: wf.ScanOp, *_: Lanes) -> list[Lanes]:
    spans_workgroup = isinstance(operation, wf.WorkgroupScanOp)
    _arrive(machine, operation, "workgroup" if spans_workgroup else "subgroup")
    combiner = _Combiner(machine, operation)
    inclusive = combiner.scan_subgroups(_state(machine, machine.get(operation.values)))
    result = combiner.before(inclusive) if operation.first else inclusive
    if spans_workgroup:
        result = combiner.join(combiner.prefixes(inclusive, machine.batch.group_size), result)
    if not operation.first:
        return [Lanes(field) for field in result.fields]
    pairs = zip(result.fields, _state(machine, machine.get(operation.first)).fields, strict=True)
    return [Lanes(np.where(aligned(result.exists, x), x, first)) for x, first in pairs]
