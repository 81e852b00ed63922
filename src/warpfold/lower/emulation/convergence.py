"""Brings all the threads of a workgroup to each shuffle, so that it may hold a barrier.

Where threads would part around a shuffle, they all go every way, and each carries a flag that says
whether it is *active* there. Only the active ones touch memory. A ballot reads those flags.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import arith, gpu, scf
from warpfold.ir.types import WORKGROUP, MemRefType, ScalarType, i1, i32, index
from warpfold.ir.value import Value
from warpfold.lower.emulation import accesses
from warpfold.lower.emulation.loops import as_while_loop
from warpfold.lower.emulation.words import is_nonzero
from warpfold.lower.modules import kernel_of, replace_uses
from warpfold.lower.subgroups import is_ballot
from warpfold.lower.threads import as_i32, thread_id
from warpfold.lower.uniformity import control_of


def converge(module: Operation, warp_size: int) -> None:
    kernel = kernel_of(module)
    if _has_exchange(kernel):
        _Converger(module, warp_size).rebuild(kernel.body.entry)


def _has_exchange(operation: Operation) -> bool:
    return any(isinstance(x, gpu.ShuffleOp) or is_ballot(x) for x in operation.walk())


def _is_harmless(operation: Operation) -> bool:
    """Whether a thread that is not active may run it, on any operands."""
    is_division = "div" in operation.name or "rem" in operation.name
    return operation.name.startswith("arith.") and not is_division


def _zeros(values: Sequence[Value]) -> list[Value]:
    return [build.constant(0, x.element) for x in values]


class _Converger:
    def __init__(self, module: Operation, warp_size: int) -> None:
        self._kernel, self._control = kernel_of(module), control_of(module)
        self._warp_size, self._threads = warp_size, math.prod(self._kernel.known_block_size or ())
        self._replaced: dict[Value, Value] = {}
        self._votes: Value | None = None

    def rebuild(self, block: Block) -> None:
        """Rewrite a block that all the threads run."""
        *operations, end = block.operations
        block.operations = []
        with build.at_end_of(block):
            self._run(operations, None)
            self._keep(end)

    def _current(self, values: Sequence[Value]) -> list[Value]:
        return [self._replaced.get(x, x) for x in values]

    def _keep(self, operation: Operation) -> None:
        replace_uses(operation, self._replaced)
        build.emit(operation)

    def _inline(self, block: Block, arguments: Sequence[Value], active: Value) -> list[Value]:
        self._replaced.update(zip(block.arguments, arguments, strict=True))
        self._run(block.operations[:-1], active)
        return self._current(block.operations[-1].operands)

    def _run(self, operations: Sequence[Operation], active: Value | None) -> None:
        """`active` is None where every thread is."""
        for has_exchange, group in itertools.groupby(operations, _has_exchange):
            if not has_exchange:
                self._run_alone(list(group), active)
                continue
            for operation in group:
                with build.located(operation.location):
                    results = self._run_together(operation, active)
                self._replaced.update(zip(operation.results, results, strict=True))

    def _run_alone(self, operations: Sequence[Operation], active: Value | None) -> None:
        # These go first, since an id is an index, which no branch may yield.
        sources = (arith.ConstantOp, gpu.GridIdOp, gpu.SubgroupIdOp)
        for operation in (x for x in operations if isinstance(x, sources)):
            build.emit(operation)
        rest = [x for x in operations if not isinstance(x, sources)]
        made = [y for x in rest for y in x.results]
        made = [x for x in made if isinstance(x.type, ScalarType) and x.type != index]

        def run() -> list[Value]:
            for operation in rest:
                self._keep(operation)
            return made

        if active is None or all(map(_is_harmless, rest)):
            run()
        else:
            results = build.if_else(active, run, lambda: _zeros(made))
            self._replaced.update(zip(made, results, strict=True))

    def _run_together(self, operation: Operation, active: Value | None) -> Sequence[Value]:
        inside = (x for block in operation.blocks for x in block.operations)
        diverges = active is not None or any(self._control.get(x) for x in inside)
        operation.operands = self._current(operation.operands)
        here = build.constant(1, i1) if active is None else active
        if not operation.regions and not isinstance(operation, gpu.ShuffleOp):
            return [self._ballot(here, operation.result.element)]
        if isinstance(operation, gpu.ShuffleOp) or not diverges:
            for block in operation.blocks:
                self.rebuild(block)
            return build.emit(operation).results
        if isinstance(operation, scf.IfOp):
            flags = here & operation.condition, here & ~operation.condition
            ends = [self._inline(x, (), y) for x, y in zip(operation.blocks, flags, strict=False)]
            return build.select_each(operation.condition, ends[0], ends[-1])
        if isinstance(operation, scf.WhileOp):
            return self._loop(operation, here)
        assert isinstance(operation, scf.ForOp)
        with build.at_end_of(Block()):
            loop = as_while_loop(operation)
        return self._loop(loop, here)[1:]

    def _loop(self, old: scf.WhileOp, active: Value) -> Sequence[Value]:
        """It goes round while any thread is active. One that has left keeps its results."""
        count = len(old.initial)
        loop = scf.WhileOp([active, *old.initial, *_zeros(old.results)])
        active, *state = loop.before.arguments
        with build.at_end_of(loop.before):
            goes_on, *passed = self._inline(old.before.entry, state[:count], active)
            results, active = build.select_each(active, passed, state[count:]), active & goes_on
            build.emit(scf.ConditionOp(self._any(active), [active, *state[:count], *results]))
        active, *state = loop.after.arguments
        with build.at_end_of(loop.after):
            following = self._inline(old.after.entry, state[count:], active)
            build.emit(scf.YieldOp([active, *following, *state[count:]]))
        return build.emit(loop).results[1 + count :]

    def _vote(self, slot: Value, flag: Value) -> Value:
        """Store a flag in the shared buffer of votes, and return that buffer."""
        if self._votes is None:
            type_ = MemRefType((self._threads,), i32, space=WORKGROUP)
            self._votes = self._kernel.add_buffer(type_, "votes")
        accesses.store(self._votes, slot, [build.resize(flag, i32)])
        return self._votes

    def _any(self, flag: Value) -> Value:
        votes = self._vote(thread_id(), flag)
        build.emit(gpu.BarrierOp())
        with build.only_if(flag):
            self._vote(as_i32(0), flag)
        build.emit(gpu.BarrierOp())
        (found,) = accesses.load(votes, as_i32(0), 1)
        build.emit(gpu.BarrierOp())
        return is_nonzero(found)

    def _ballot(self, flag: Value, element: ScalarType) -> Value:
        votes, first = self._vote(thread_id(), flag), thread_id() & -self._warp_size

        def with_lane(lane: Value, mask: Sequence[Value]) -> list[Value]:
            (vote,) = accesses.load(votes, first + lane, 1)
            return [mask[0] | build.resize(vote, element) << build.resize(lane, element)]

        build.emit(gpu.BarrierOp())
        lanes = build.apply("arith.minsi", self._threads - first, self._warp_size)
        (mask,) = build.for_loop(
            as_i32(0), lanes, as_i32(1), [build.constant(0, element)], with_lane
        )
        build.emit(gpu.BarrierOp())
        return mask
