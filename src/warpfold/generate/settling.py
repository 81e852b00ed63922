"""Stops the block loops of `any` and its kin once no further element can change the answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from warpfold.generate.scope import Scope, apply_binary
from warpfold.ir import build
from warpfold.ir.dialects import memref, scf
from warpfold.ir.types import MemRefType, i1
from warpfold.ir.value import Value
from warpfold.plan.kernel import Kernel


class Settling:
    def __init__(self, kernel: Kernel) -> None:
        self._is_one_answer = kernel.settles == "at once"
        self._settled = kernel.stages[0].settled
        self._flag = build.emit(memref.AllocaOp(MemRefType((1,), i1))).result
        self._flag.hint = "is_open"
        self._set(build.constant(1, i1))

    def _set(self, is_open: Value) -> None:
        build.emit(memref.StoreOp(is_open, self._flag, build.as_index(0)))

    def is_open(self) -> Value:
        return build.emit(memref.LoadOp(self._flag, build.as_index(0))).res

    @contextmanager
    def while_open(self, extent: Value | int, step: Value | int) -> Iterator[Value]:
        """As `build.for_range` from 0."""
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
            self._set(build.constant(0, i1))

    def note(self, uniform: Scope, state: Sequence[Value]) -> None:
        """A tile's state. Where its lanes are parts of one answer, one of them can settle it."""
        assert self._settled
        (is_settled,) = apply_binary(uniform, [self._settled], state, ())
        if self._is_one_answer:
            self._set(self.is_open() & ~build.any_lane(is_settled))
        else:
            self._set(self.is_open() | build.any_lane(~is_settled))
