"""Finds kernels in core form that hand data from thread to thread by way of an atomic."""

from __future__ import annotations

import itertools

from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.memref.access import AccessOp, AtomicOp
from warpfold.ir.types import PRIVATE
from warpfold.ir.value import Value
from warpfold.lower.carried import ControlOp, carried
from warpfold.lower.errors import LoweringError


def refuse_publishing(kernel: gpu.FuncOp, target: str) -> None:
    """For a target whose atomics are all relaxed.

    The sign is an array that is written before an atomic, and read after one whose result is used.
    """
    operations = list(kernel.walk())
    accesses = [x for x in operations if isinstance(x, AccessOp) and x.memref_type.space != PRIVATE]
    atomics = [x for x in accesses if isinstance(x, AtomicOp)]
    used = {x for operation in operations for x in operation.operands}
    acquires = [x for x in atomics if x.acquires and x.res in used]
    if not acquires:
        return
    place = {x: at for at, x in enumerate(operations)}
    barriers = [place[x] for x in operations if isinstance(x, gpu.BarrierOp)]
    only_counts = all(x.attributes.get("kind") == "addi" for x in acquires)
    own = _own_to_a_thread(operations) if only_counts else set()

    def is_handed_over(write: AccessOp, read: AccessOp, flag: AtomicOp) -> bool:
        if isinstance(write, AtomicOp) and isinstance(read, AtomicOp) and flag.base is read.base:
            return False
        first, last = sorted((place[write], place[read]))
        is_local = read.memref_type.is_shared or flag.memref_type.is_shared
        if is_local and any(first < x < last for x in barriers):
            return False
        releases = (x for x in atomics if x.releases and x.base is flag.base)
        return place[flag] < place[read] and any(place[write] < place[x] for x in releases)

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
                    f"one. Atomics in this {target} do not order other memory, so the "
                    "data may be stale: put flag and data in one atomic word, or launch twice",
                    read.location,
                )


def _position(access: AccessOp) -> Value:
    """Each access has its own cast to an index."""
    subscript = access.indices[0]
    maker = subscript.owner
    return maker.operands[0] if isinstance(maker, Operation) and maker.operands else subscript


def _own_to_a_thread(operations: list[Operation]) -> set[Value]:
    """The values that are computed from an id or from the result of an atomic."""
    sources = (gpu.GridIdOp, gpu.SubgroupIdOp, AtomicOp)
    found = {x.result for x in operations if isinstance(x, sources)}
    flows = [(x.results, x.operands) for x in operations if x.name.startswith("arith.")]
    pairs = [*flows, *(y for x in operations if isinstance(x, ControlOp) for y in carried(x))]
    count = 0
    while count < len(found):
        count = len(found)
        for takers, givers in pairs:
            if not found.isdisjoint(givers):
                found.update(takers)
    return found
