"""Finds kernels in core form that hand data from thread to thread by way of an atomic."""

from __future__ import annotations

import itertools

from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith, gpu, memref, scf
from warpfold.ir.dialects.memref.access import AccessOp, AtomicOp
from warpfold.ir.types import PRIVATE
from warpfold.ir.value import Value
from warpfold.lower.carried import ControlOp, Flow, carried, dependents
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import used_values


class _Order:
    """Which of a kernel's ops may run before which."""

    def __init__(self, operations: list[Operation]) -> None:
        self._places = {x: at for at, x in enumerate(operations)}
        self._barriers = {self._places[x] for x in operations if isinstance(x, gpu.BarrierOp)}
        loops = (x for x in operations if isinstance(x, scf.ForOp | scf.WhileOp))
        #: The places of the ops in each loop. An outer loop comes before those inside it.
        self._loops = [{self._places[x] for x in loop.walk()} for loop in loops]

    def _loops_around(self, *operations: Operation) -> list[set[int]]:
        return [loop for loop in self._loops if all(self._places[x] in loop for x in operations)]

    def may_precede(self, earlier: Operation, later: Operation) -> bool:
        """By coming first in the text, or by running in an earlier turn of a loop."""
        is_above = self._places[earlier] < self._places[later]
        return is_above or bool(self._loops_around(earlier, later))

    def has_barrier_between(self, write: Operation, read: Operation) -> bool:
        """Where a loop leads from the write back to the read, that way needs one too."""
        first, last = sorted((self._places[write], self._places[read]))
        between = {x for x in self._barriers if first < x < last}
        if first == self._places[read] and (loops := self._loops_around(write, read)):
            return bool(between and loops[-1] & (self._barriers - between))
        return bool(between)


def refuse_publishing(kernel: gpu.FuncOp, target: str) -> None:
    """Raise if the kernel counts on an atomic to order other memory, which this target's cannot.

    The sign is an array that may be written before a release, and read after an acquire whose
    result is used.
    """
    operations, used = list(kernel.walk()), used_values(kernel)
    accesses = [x for x in operations if isinstance(x, AccessOp) and x.memref_type.space != PRIVATE]
    atomics = [x for x in accesses if isinstance(x, AtomicOp)]
    acquires = [x for x in atomics if x.acquires and x.res in used]
    if not acquires:
        return
    order = _Order(operations)
    own = _own_to_a_thread(operations) if all(map(_is_counter, acquires)) else set()

    def is_handed_over(write: AccessOp, read: AccessOp, flag: AtomicOp) -> bool:
        if isinstance(write, AtomicOp) and isinstance(read, AtomicOp) and flag.base is read.base:
            return False
        is_local = read.memref_type.is_shared or flag.memref_type.is_shared
        if is_local and order.has_barrier_between(write, read):
            return False
        releases = (x for x in atomics if x.releases and x.base is flag.base)
        return order.may_precede(flag, read) and any(order.may_precede(write, x) for x in releases)

    for read in (x for x in accesses if not used.isdisjoint(x.results)):
        writes = [x for x in accesses if x.writes and x.base is read.base and x is not read]
        # A thread may update the item that its id, or a counter, gives it.
        writes = [
            x for x in writes if _position(x) is not _position(read) or x.indices[0] not in own
        ]
        for write, flag in itertools.product(writes, acquires):
            if is_handed_over(write, read, flag):
                raise LoweringError(
                    "this reads an array after an atomic, and the kernel writes that array before "
                    f"one. Atomics in this {target} do not order other memory, so the data may be "
                    "stale: put flag and data in one atomic word, or launch twice. If the atomic "
                    "hands over no data, give it the ordering 'relaxed'",
                    read.location,
                )


def _is_counter(atomic: AtomicOp) -> bool:
    """Whether it gives each thread another number. An addition of 0 is a load, as in a spin."""
    is_addition = isinstance(atomic, memref.AtomicRMWOp) and atomic.kind == "addi"
    return is_addition and arith.known_integer(atomic.operands[0]) != 0


def _position(access: AccessOp) -> Value:
    """The integer that an access's index is cast from. No two accesses share the cast itself."""
    subscript = access.indices[0]
    return subscript.owner.source if isinstance(subscript.owner, arith.CastOp) else subscript


def _own_to_a_thread(operations: list[Operation]) -> set[Value]:
    """The values that are computed from an id or from the result of an atomic."""
    flows = []
    for x in operations:
        if x.name.startswith("arith."):
            flows.append(Flow(x.results, x.operands))
        if isinstance(x, ControlOp):
            flows += carried(x)
        if isinstance(x, scf.ForOp):
            flows.append(Flow(x.body.arguments[:1], [x.lower]))
    sources = (gpu.GridIdOp, gpu.SubgroupIdOp, AtomicOp)
    return dependents((x.result for x in operations if isinstance(x, sources)), flows)
