"""Follows threads through the blocks of a region, and around loops that may never end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from warpfold.ir import flow, limits
from warpfold.ir.core import Block, Region
from warpfold.ir.dialects.cf import JumpOp
from warpfold.sim.lanes import Array, Lanes, aligned, bits_of, choose, choose_each

if TYPE_CHECKING:
    from warpfold.sim.machine import Machine

#: A loop is tested for standing still once in this many turns, so that the test costs nothing.
_STALL_PERIOD = 64


class StallWatch:
    """Reports a loop whose turn changes nothing, and which would therefore never end."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._turns = 0
        self._before: list[object] = []

    def turn(self, mask: Array, carried: Sequence[Lanes]) -> None:
        self._turns += 1
        if self._turns < _STALL_PERIOD or self._turns % _STALL_PERIOD > 1:
            return
        held = (np.where(aligned(mask, x.data), bits_of(x.data), 0).tobytes() for x in carried)
        state = [self._machine.program.memory.version, mask.tobytes(), *held]
        if state == self._before:
            message = (
                "endless loop: {0} repeats a turn that changes nothing. "
                "A GPU does not promise to run the threads that it may be waiting for"
            )
            self._machine.fault("other", message, int(mask.argmax()))
        self._before = state


class Graph:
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
