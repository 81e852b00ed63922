"""Stops the block loops of a reducer such as `any` once no later element can change the answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from warpfold.generate.scope import Scope, apply_binary
from warpfold.generate.scratch import Scratch
from warpfold.ir import build
from warpfold.ir.dialects import scf
from warpfold.ir.types import i1
from warpfold.ir.value import Value
from warpfold.plan.cpu.kernel import Kernel


class EarlyExit:
    def __init__(self, kernel: Kernel) -> None:
        self._is_one_answer = kernel.early_exit == "at once"
        self._is_final = kernel.stages[0].is_final
        self._flag = Scratch(i1, 1, "is_open")
        self._flag[0] = build.constant(1, i1)

    def is_open(self) -> Value:
        return self._flag[0]

    @contextmanager
    def while_open(self, extent: Value | int, step: Value | int) -> Iterator[Value]:
        """Like `build.for_range` from 0, but it stops once the states are final."""
        loop = scf.WhileOp([build.as_index(0)])
        with build.at_end_of(loop.before):
            (start,) = loop.before.arguments
            build.emit(scf.ConditionOp((start < extent) & self.is_open(), [start]))
        with build.at_end_of(loop.after):
            (start,) = loop.after.arguments
            yield start
            build.emit(scf.YieldOp([start + step]))
        build.emit(loop)

    def begin_block(self) -> None:
        if not self._is_one_answer:
            self._flag[0] = build.constant(0, i1)

    def note(self, uniform: Scope, state: Sequence[Value]) -> None:
        """Records whether a tile's state is final. If its lanes are chunks, any one decides."""
        assert self._is_final
        (is_final,) = apply_binary(uniform, [self._is_final], state, ())
        if self._is_one_answer:
            self._flag[0] = self.is_open() & ~build.any_lane(is_final)
        else:
            self._flag[0] = self.is_open() | build.any_lane(~is_final)
