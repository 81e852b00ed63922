"""Atomics. Threads that update one item take their turns in order."""

from __future__ import annotations

import numpy as np

from warpfold.ir.dialects import memref
from warpfold.ir.dialects.memref.access import ATOMIC_KINDS
from warpfold.ir.types import ScalarType
from warpfold.sim import access, numbers
from warpfold.sim.access import Touch
from warpfold.sim.lanes import Array, Lanes, bits_of
from warpfold.sim.machine import Machine, rule

#: These round at every turn, so only one order of combining gives the right bits.
_ROUNDING = {"addf": np.add, "mulf": np.multiply}


def _commit(machine: Machine, touch: Touch, new: Array) -> None:
    before = touch.items[touch.index]
    touch.assign(new)
    machine.program.memory.version += not np.array_equal(bits_of(before), bits_of(new))


def _running(kind: str, element: ScalarType, old: Array, values: Array, starts: Array) -> Array:
    """What an item holds after each turn. The turns at one item run from one start to the next."""
    name = ATOMIC_KINDS[kind]
    if name is None:
        return values
    after = values.copy()
    after[starts] = numbers.apply(name, element, old[starts], values[starts])
    ends = np.append(starts[1:], len(values))
    if kind in _ROUNDING:
        for start, end in np.column_stack((starts, ends))[ends - starts > 1].tolist():
            _ROUNDING[kind].accumulate(after[start:end], out=after[start:end])
        return after
    turn, distance = np.arange(len(values)) - starts.repeat(ends - starts), 1
    while len(late := np.flatnonzero(turn >= distance)):
        after[late] = numbers.apply(name, element, after[late - distance], after[late])
        distance *= 2
    return after


@rule(memref.AtomicRMWOp)
def _update(
    machine: Machine, operation: memref.AtomicRMWOp, value: Lanes, base: Lanes, *indices: Lanes
) -> Lanes:
    addresses = access.locate(machine, operation.memref_type, base, indices)
    seen = np.zeros(machine.batch.count, addresses.dtype)
    for touch in access.touches(machine, addresses):
        touch.check("atomic")
        if operation.kind != "assign" or operation.res in machine.program.used:
            touch.require_written()
        order = np.argsort(touch.index, kind="stable")
        index, values = touch.index[order], touch.pick(machine.sound(value))[order]
        starts = np.flatnonzero(np.diff(index, prepend=-1))
        old = touch.items[index]
        after = _running(operation.kind, operation.res.element, old, values, starts)
        before = np.roll(after, 1)
        before[starts] = old[starts]
        seen[touch.places[order]] = before
        _commit(machine, touch, after[np.argsort(order)])
    return Lanes(seen)


@rule(memref.GenericAtomicRMWOp)
def _update_by_region(
    machine: Machine, operation: memref.GenericAtomicRMWOp, base: Lanes, *indices: Lanes
) -> Lanes:
    addresses = access.locate(machine, operation.memref_type, base, indices)
    if operation.is_load:
        return access.read(machine, addresses, "atomic read")
    seen, waiting = np.zeros(machine.batch.count, addresses.dtype), machine.mask.copy()
    while waiting.any():
        for touch in list(access.touches(machine, addresses._replace(enabled=waiting))):
            touch.require_written()
            seen[touch.places] = old = touch.items[touch.index]
            (made,) = machine.run(operation.body, [Lanes(seen.copy())], touch.selected)
            new = machine.sound(made, touch.selected)
            # All who would change nothing go at once, as a failed compare-and-swap does. Then
            # comes the first at each item who would.
            is_idle = bits_of(touch.pick(new)) == bits_of(old)
            _, firsts = np.unique(touch.index[~is_idle], return_index=True)
            for turn in (touch.places[is_idle], touch.places[~is_idle][firsts]):
                going = np.isin(machine.batch.places, turn)
                for own in access.touches(machine, addresses._replace(enabled=going)):
                    own.check("atomic")
                    _commit(machine, own, own.pick(new))
                waiting = waiting & ~going
    return Lanes(seen)
