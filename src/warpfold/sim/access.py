"""Reads and writes memory for the active threads, with every check."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from warpfold.ir import limits
from warpfold.ir.dialects.memref.access import AccessOp, AtomicOp
from warpfold.ir.types import MemRefType
from warpfold.sim.faults import Kind
from warpfold.sim.lanes import Array, Lanes, aligned, bits_of, dtype_of, take
from warpfold.sim.machine import Machine
from warpfold.sim.memory import Allocation, Descriptor
from warpfold.sim.races import Access, Race

#: What a thread does, and what it did.
_VERBS: dict[Access, tuple[str, str]] = {
    "read": ("reads", "read"),
    "write": ("writes", "wrote"),
    "atomic": ("atomically updates", "atomically updated"),
    "atomic read": ("atomically reads", "atomically read"),
}


class Addresses(NamedTuple):
    """Where each thread's elements are: the buffer, and byte offsets in the value's shape."""

    buffer: Array
    offsets: Array
    dtype: np.dtype[Any]
    #: Which of the elements are accessed, if not all.
    enabled: Array | None = None


def item_name(machine: Machine, place: int) -> str:
    """The item that the current op addresses, as the source would write it."""
    operation = machine.operation
    if not isinstance(operation, AccessOp):
        return "memory"
    indices = (machine.values[index].data for index in operation.indices)
    position = ", ".join(str(index[place % len(index)]) for index in indices)
    return f"{operation.base.hint or 'memref'}[{position}]"


def locate(
    machine: Machine,
    type_: MemRefType,
    memref: Lanes,
    indices: Sequence[Lanes | Array],
    enabled: Array | None = None,
) -> Addresses:
    """The items at these indices, which may each have further axes after the thread's."""
    descriptor = Descriptor.of(machine.sound(memref))
    positions = [machine.sound(x) if isinstance(x, Lanes) else x for x in indices]
    model = max([descriptor.offset, *positions], key=np.ndim)
    offsets = aligned(descriptor.offset, model)
    for axis, position in enumerate(positions):
        position, size = aligned(position, model), aligned(descriptor.sizes[:, axis], model)
        is_outside = (position < 0) | (position >= size)
        place = machine.first_active(is_outside if enabled is None else is_outside & enabled)
        if place is not None:
            shape = tuple(descriptor.sizes[place % len(descriptor.sizes)].tolist())
            what = f"{item_name(machine, place)}, which reaches outside its shape {shape}"
            machine.fault("out-of-bounds", f"out of bounds: {{0}} accesses {what}", place)
        offsets = offsets + position * aligned(descriptor.strides[:, axis], model)
    if shape := type_.item.shape:
        within = np.arange(math.prod(shape)).reshape(shape) * type_.element.bytes
        offsets = offsets.reshape(offsets.shape + (1,) * len(shape)) + within
    return Addresses(descriptor.buffer, offsets, dtype_of(type_.element), enabled)


def block_indices(indices: Sequence[Array], shape: tuple[int, ...]) -> list[Array]:
    """The indices of a block of this shape, which starts at `indices` and spans the last axes."""
    grid = [*[np.zeros((), int)] * (len(indices) - len(shape)), *np.indices(shape, sparse=True)]
    starts = (index.reshape(-1, *[1] * len(shape)) for index in indices)
    return [start + steps for start, steps in zip(starts, grid, strict=True)]


def whole(machine: Machine, type_: MemRefType, memref: Lanes) -> Addresses:
    """Every item of a memref."""
    sizes = Descriptor.of(memref.data).sizes
    largest = take(sizes, np.flatnonzero(machine.mask)).max(axis=0)
    if math.prod(filter(None, largest.tolist())) > limits.ALLOCATION_BYTES:
        machine.fault(
            "other", f"a memref has more items than the limit of {limits.ALLOCATION_BYTES:,}"
        )
    indices = block_indices([np.zeros(1, int)] * len(largest), tuple(largest))
    enabled = None
    for index, size in zip(indices, sizes.T, strict=True) if len(sizes) > 1 else ():
        enabled = (index < aligned(size, index)) & (True if enabled is None else enabled)
    return locate(machine, type_, memref, indices, enabled)


class Touch:
    """The elements of one buffer that an op touches, in order of thread."""

    def __init__(
        self, machine: Machine, buffer: Allocation, addresses: Addresses, selected: Array
    ) -> None:
        """`selected` marks the elements, for every thread."""
        self._machine, self.buffer, self.selected = machine, buffer, selected
        batch, itemsize = machine.batch, addresses.dtype.itemsize
        self.places = np.nonzero(selected)[0]
        offsets = self.pick(addresses.offsets)
        is_outside = (offsets < 0) | (offsets > buffer.size - itemsize)
        self._refuse(
            "out-of-bounds", is_outside, "out of bounds: {0} accesses {it}, past its buffer"
        )
        if itemsize != buffer.cell:
            self._refuse("other", offsets % itemsize != 0, "misaligned access: {0} accesses {it}")
        if buffer.scope != "global":
            is_shared = buffer.scope == "shared"
            copy = batch.group[self.places] if is_shared else self.places
            copies = len(batch.groups) if is_shared else batch.count
            offsets = offsets + copy * (len(buffer.bytes) // copies)
        self.items = buffer.bytes[: len(buffer.bytes) // itemsize * itemsize].view(addresses.dtype)
        self.index = offsets // itemsize
        self._span = itemsize // buffer.cell
        self._cells = (self.index[:, None] * self._span + np.arange(self._span)).ravel()

    def pick(self, data: Array) -> Array:
        picked: Array = np.broadcast_to(data, self.selected.shape)[self.selected]
        return picked

    def _refuse(self, kind: Kind, is_bad: Array, message: str) -> None:
        if is_bad.any():
            place = int(self.places[is_bad.argmax()])
            self._machine.fault(
                kind, message.replace("{it}", item_name(self._machine, place)), place
            )

    def require_written(self) -> None:
        if self.buffer.is_written is not None:
            is_unwritten = ~self.buffer.is_written[self._cells].reshape(-1, self._span).all(axis=1)
            message = "unwritten shared memory: {0} reads {it}, which no thread has written yet"
            self._refuse("unwritten", is_unwritten, message)

    def check(self, access: Access, *, is_unchanged: Array | None = None) -> None:
        machine = self._machine
        is_read_only = not self.buffer.bytes.flags.writeable
        if access != "read" and is_read_only:
            self._refuse("other", np.ones(1, bool), "{0} writes {it}, which is read-only")
        if is_read_only or not machine.detector or self.buffer.scope == "private":
            return
        operation = machine.operation
        race = machine.detector.access(
            self.buffer.tracked(),
            access,
            self._cells,
            self.places.repeat(self._span),
            machine.program.sites[operation],
            is_unchanged=None if is_unchanged is None else is_unchanged.repeat(self._span),
            acquires=operation in machine.program.acquiring,
            releases=isinstance(operation, AtomicOp) and operation.releases,
        )
        if race:
            self._report(race, access)

    def assign(self, values: Array) -> None:
        self.items[self.index] = values
        if self.buffer.is_written is not None:
            self.buffer.is_written[self._cells] = True

    def require_agreement(self, values: Array) -> None:
        """After a write: threads that wrote one item together must have written the same."""
        lost = np.flatnonzero(bits_of(self.items[self.index]) != bits_of(values))
        if len(lost):
            winner = np.flatnonzero(self.index == self.index[lost[0]])[-1]
            later, earlier = self.places[[winner, lost[0]]].tolist()
            if later != earlier:
                site = self._machine.program.sites[self._machine.operation]
                self._report(Race(later, earlier, "write", site), "write")

    def _report(self, race: Race, access: Access) -> NoReturn:
        machine = self._machine
        later, earlier = (machine.batch.thread(place) for place in (race.later, race.earlier))
        cause = "no barrier between" if later.block == earlier.block else "nothing to order them"
        item = item_name(machine, race.later)
        message = (
            f"data race on {self.buffer.scope} memory: {{0}} {_VERBS[access][0]} {item}, "
            f"which {{1}} {_VERBS[race.earlier_access][1]}, with {cause}"
        )
        related = machine.program.operations[race.earlier_site]
        machine.fault("race", message, race.later, race.earlier, related=related)


def touches(machine: Machine, addresses: Addresses) -> Iterator[Touch]:
    """A `Touch` for each buffer that the active threads address, which is nearly always one."""
    shape = (machine.batch.count, *addresses.offsets.shape[1:])
    selected = np.broadcast_to(aligned(machine.mask, addresses.offsets), shape)
    if addresses.enabled is not None:
        selected = selected & aligned(addresses.enabled, selected)
    is_one = len(addresses.buffer) == 1
    for number in addresses.buffer if is_one else np.unique(addresses.buffer[machine.mask]):
        own = selected if is_one else selected & aligned(addresses.buffer == number, selected)
        buffer = machine.program.memory.buffers.get(number)
        if not buffer:
            place = int(np.argmax(machine.mask & (addresses.buffer == number)))
            message = (
                f"out of bounds: {{0}} accesses {item_name(machine, place)}, which has been freed"
            )
            machine.fault("out-of-bounds", message, place)
        if own.any():
            yield Touch(machine, buffer, addresses, own)


def read(machine: Machine, addresses: Addresses, access: Access = "read") -> Lanes:
    """Load each thread's elements. Those that are not enabled are 0."""
    data = np.zeros((machine.batch.count, *addresses.offsets.shape[1:]), addresses.dtype)
    is_uniform = len(addresses.offsets) == 1 and addresses.enabled is None
    for touch in touches(machine, addresses):
        touch.check(access)
        touch.require_written()
        data[touch.selected] = touch.items[touch.index]
        is_uniform &= touch.buffer.scope == "global"
    return Lanes(data[None, machine.mask.argmax()] if is_uniform else data)


def write(machine: Machine, addresses: Addresses, value: Lanes) -> None:
    if value.taint is not None and addresses.enabled is not None:
        value = Lanes(value.data, value.taint * addresses.enabled)
    data = machine.sound(value)
    for touch in touches(machine, addresses):
        values = touch.pick(data)
        is_unchanged = bits_of(touch.items[touch.index]) == bits_of(values)
        machine.program.memory.version += not is_unchanged.all()
        touch.check("write", is_unchanged=is_unchanged)
        touch.assign(values)
        touch.require_agreement(values)
