"""Runs regions on a batch of threads in lockstep, with a mask of those that are active."""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TextIO, TypeVar

import numpy as np

from warpfold.ir import flow, limits, symbols
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import scf
from warpfold.ir.dialects.cf import JumpOp
from warpfold.ir.dialects.memref.access import AtomicOp
from warpfold.ir.value import Value
from warpfold.sim.faults import Kind, SimulationError
from warpfold.sim.lanes import (
    Array,
    Lanes,
    RankMismatchError,
    aligned,
    bits_of,
    choose,
    choose_each,
    with_taints,
)
from warpfold.sim.memory import Heap
from warpfold.sim.races import Detector
from warpfold.sim.steering import steering
from warpfold.sim.threads import Batch

Function = TypeVar("Function", bound=Callable[..., Any])

#: (machine, op, *operands) -> the result, or all of them.
_RULES: dict[type, Callable[..., Lanes | Sequence[Lanes] | None]] = {}

#: Regions and calls being run. Each takes up to seven of Python's 1,000 frames.
DEPTH_LIMIT = 120


def rule(*classes: type) -> Callable[[Function], Function]:
    """Gives the meaning of some ops, as a function of the machine, the op and its operands."""

    def register(function: Function) -> Function:
        _RULES.update(dict.fromkeys(classes, function))
        return function

    return register


def computing(*classes: type, is_elementwise: bool = False) -> Callable[[Function], Function]:
    """A rule that maps the op and its operands' arrays to one array, or a tuple of them."""

    def register(function: Function) -> Function:
        @rule(*classes)
        def compute(machine: Machine, operation: Operation, *operands: Lanes) -> list[Lanes]:
            results = function(operation, *(operand.data for operand in operands))
            results = results if isinstance(results, tuple) else (results,)
            return [with_taints(x, operands, is_elementwise=is_elementwise) for x in results]

        return function

    return register


def moved(move: Callable[..., Array], *sources: Lanes) -> Lanes:
    """The result of a function that only rearranges elements, so that taints go where they do."""
    data = move(*(source.data for source in sources))
    if all(source.taint is None for source in sources):
        return Lanes(data)
    return Lanes(data, move(*(source.taint_or_zeros() for source in sources)))


class Program:
    """What lasts from one launch to the next."""

    def __init__(self, module: Operation, warp_size: int, output: TextIO) -> None:
        self.warp_size, self.output = warp_size, output
        self.memory = Heap()
        self.targets = symbols.resolve(module)
        self.globals: dict[Operation, Lanes] = {}
        #: Ops are known by number in taints and in the history of accesses. None is 0.
        self.operations = [module, *module.walk()]
        self.sites = {operation: site for site, operation in enumerate(self.operations)}
        self.used = {operand for operation in self.operations for operand in operation.operands}
        #: An atomic whose result is dropped tells its thread nothing, and so orders nothing.
        self.acquiring = {
            x
            for x in self.operations
            if isinstance(x, AtomicOp) and x.acquires and x.res in self.used
        }
        #: Shuffles each launch, if a schedule was asked for.
        self.rng: random.Random | None = None
        #: Whether a vector may run on into the next row of its memref, as it does in MLIR.
        self.may_cross_rows = False
        #: Runs kernels, where they are not to be simulated.
        self.launcher: Callable[..., None] | None = None
        self.schedule = functools.cache(flow.schedule)
        self.steering = functools.cache(steering)


class Machine:
    #: A loop is tested for standing still once in this many turns, so that the test costs nothing.
    stall_period = 64

    def __init__(self, program: Program, batch: Batch, detector: Detector | None = None) -> None:
        """A machine with no race detector is the host."""
        self.program, self.batch, self.detector = program, batch, detector
        self.values: dict[Value, Lanes] = {}
        #: What the batch holds once: each shared buffer, by the op that names it.
        self.shared: dict[Operation | None, Lanes] = {}
        self.mask = batch.present
        self.operation = program.operations[0]
        self.depth = 0
        #: How often the subgroups of the workgroup have met, where they run apart.
        self.meetings = 0

    def fault(
        self, kind: Kind, message: str, *places: int, related: Operation | None = None
    ) -> NoReturn:
        """Report the current op. In the message, `{0}` and `{1}` stand for the threads."""
        threads = [self.batch.thread(place) for place in places] if self.detector else []
        for number, name in enumerate(threads or ["the host"]):
            message = message.replace(f"{{{number}}}", str(name))
        location = related.location if related else None
        raise SimulationError(message, self.operation.location, kind, threads, location)

    def stall(self, mask: Array, *, has_met: bool) -> None:
        """Report that these threads have made a turn of a loop that changed nothing."""
        message = (
            "endless loop: {0} repeats a turn that changes nothing. "
            "A GPU does not promise to run the threads that it may be waiting for"
        )
        self.fault("other", message, int(mask.argmax()))

    def get(self, values: Sequence[Value]) -> list[Lanes]:
        return [self.values[value] for value in values]

    def first_active(self, condition: Array, mask: Array | None = None) -> int | None:
        """The first thread of the mask for which any element of the condition holds."""
        if not condition.any():
            return None
        found = condition.reshape(len(condition), -1).any(axis=1)
        found = found & (self.mask if mask is None else mask)
        return int(found.argmax()) if found.any() else None

    def forbid(self, condition: Array, kind: Kind, message: str) -> None:
        """Report the first active thread for which the condition holds, if there is one."""
        if (place := self.first_active(condition)) is not None:
            self.fault(kind, message, place)

    def in_kernel(self) -> Detector:
        if not self.detector:
            self.fault("other", f"'{self.operation.name}' runs only in a kernel")
        return self.detector

    def on_host(self) -> None:
        if self.detector:
            self.fault("other", f"'{self.operation.name}' runs only on the host")

    def sound(self, value: Lanes, mask: Array | None = None) -> Array:
        """The data of a value that is about to have an effect. Reports it if it is tainted."""
        if value.taint is None:
            return value.data
        if (place := self.first_active(value.taint != 0, mask)) is not None:
            cause = self.program.operations[value.taint[place % len(value.taint)].max()]
            if cause.name == "ub.poison":
                message = "poison: {0} uses a value that depends on 'ub.poison'"
                self.fault("poison", message, place, related=cause)
            message = "invalid shuffle result: {0} uses a value read from a lane that gave none"
            self.fault("invalid-shuffle", message, place, related=cause)
        return value.data

    def narrowed(self, mask: Array, condition: Array) -> Array | None:
        """The threads of `mask` where the condition holds: None, or `mask` itself if all."""
        if len(condition) == 1:
            return mask if condition[0] else None
        both = mask & condition
        count = np.count_nonzero(both)
        return None if not count else mask if count == np.count_nonzero(mask) else both

    def run(self, region: Region, arguments: Sequence[Lanes], mask: Array) -> list[Lanes]:
        """Run a region for the threads of `mask`, and return what its terminators give."""
        if self.depth == DEPTH_LIMIT:
            self.fault("other", f"calls and regions nest deeper than the limit of {DEPTH_LIMIT}")
        outer = self.mask, self.operation
        self.depth += 1
        try:
            if len(region.blocks) == 1:
                self.mask = mask
                self.values.update(zip(region.arguments, arguments, strict=True))
                results = self.run_block(region.entry)
            else:
                results = _Branching(self, region).run(arguments, mask)
        except RankMismatchError:
            self.fault("other", "threads that hold memrefs of two ranks are not supported")
        self.depth -= 1
        self.mask, self.operation = outer
        return results

    def run_block(self, block: Block) -> list[Lanes]:
        """Run all but the terminator, and return its operands."""
        for operation in block.operations:
            self.operation, operands = operation, self.get(operation.operands)
            if not operation.is_terminator:
                results = self.evaluate(operation, operands)
                self.values.update(zip(operation.results, results, strict=True))
        return operands

    def evaluate(self, operation: Operation, operands: Sequence[Lanes]) -> Sequence[Lanes]:
        """An op's results. A branch's is the number of the successor that each thread takes."""
        meaning = _RULES.get(type(operation))
        if not meaning:
            self.fault("other", f"'{operation.name}' cannot run here")
        results = meaning(self, operation, *operands)
        return [results] if isinstance(results, Lanes) else results or ()


class StallWatch:
    """Notices a loop whose turn changes nothing, and which only other threads could end."""

    def __init__(self, machine: Machine, loop: scf.WhileOp | None = None) -> None:
        self._machine, self._loop = machine, loop
        self._turns = self._meetings = 0
        self._before: list[object] = []

    def turn(self, mask: Array, carried: Iterable[Lanes]) -> None:
        machine = self._machine
        self._turns += 1
        if self._turns < machine.stall_period or self._turns % machine.stall_period > 1:
            return
        if self._loop:
            carried = itertools.compress(carried, machine.program.steering(self._loop))
        held = (np.where(aligned(mask, x.data), bits_of(x.data), 0).tobytes() for x in carried)
        state = [machine.program.memory.version, mask.tobytes(), *held]
        if state == self._before:
            machine.stall(mask, has_met=machine.meetings != self._meetings)
        self._before, self._meetings = state, machine.meetings


class _Branching:
    """One run of a region of several blocks. Threads wait at a block until its turn comes."""

    def __init__(self, machine: Machine, region: Region) -> None:
        self._machine, self._region = machine, region
        #: The threads at each block and its arguments. Those that have left wait at None.
        self._waiting: dict[Block | None, tuple[Array, list[Lanes]]] = {}
        self._visited: set[Block] = set()

    def run(self, arguments: Sequence[Lanes], mask: Array) -> list[Lanes]:
        try:
            schedule = self._machine.program.schedule(self._region)
        except RecursionError:
            self._machine.fault("other", f"loops nest deeper than the limit of {limits.NESTING}")
        self._everyone = mask
        self._send(self._region.entry, mask, list(arguments))
        self._follow(schedule)
        return self._waiting[None][1]

    def _follow(self, schedule: flow.Schedule) -> None:
        for step in schedule:
            if isinstance(step, Block):
                if step in self._waiting:
                    self._visit(step)
                continue
            watch, blocks = StallWatch(self._machine), flow.blocks_of(step)
            while pending := [self._waiting[x] for x in blocks if x in self._waiting]:
                if blocks[0] in self._waiting and len(pending) == 1:
                    watch.turn(*pending[0])
                self._follow(step)

    def _send(self, block: Block | None, mask: Array, values: list[Lanes]) -> None:
        if block in self._waiting:
            others, theirs = self._waiting[block]
            values, mask = choose_each(mask, values, theirs), mask | others
            mask = self._everyone if np.array_equal(mask, self._everyone) else mask
        self._waiting[block] = mask, values

    def _visit(self, block: Block) -> None:
        machine, values = self._machine, self._machine.values
        mask, arguments = self._waiting.pop(block)
        # Threads that have left a loop still need the values from their own last turn.
        is_shared = block in self._visited and mask is not self._everyone
        earlier = {x: values[x] for x in block.values if x in values} if is_shared else {}
        self._visited.add(block)
        machine.mask = mask
        values.update(zip(block.arguments, arguments, strict=True))
        operands, end = machine.run_block(block), block.operations[-1]
        if isinstance(end, JumpOp):
            choice = machine.evaluate(end, operands)[0].data
            for number, (target, passed) in enumerate(zip(end.successors, end.passed, strict=True)):
                if (taken := machine.narrowed(mask, choice == number)) is not None:
                    self._send(target, taken, [values[value] for value in passed])
        else:
            self._send(None, mask, operands)
        values.update({value: choose(mask, values[value], old) for value, old in earlier.items()})
