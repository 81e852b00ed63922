"""Follows which lanes run each branch and loop, for a dialect whose warp functions take a mask."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import gpu, wf
from warpfold.ir.dialects.gpu.collectives import CollectiveOp
from warpfold.ir.types import i32
from warpfold.lower.uniformity import Varies
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import Kernel
from warpfold.targets.gpu.text import Names
from warpfold.targets.gpu.writer import FunctionWriter

#: The ops whose spellings may take the mask.
MASKED_OPS = (gpu.ShuffleOp, CollectiveOp, wf.BallotOp, wf.SubgroupBarrierOp)


class MaskingWriter(FunctionWriter):
    """Keeps a variable for the mask wherever lanes may diverge, if the dialect has a `vote`."""

    def __init__(
        self,
        body: Block,
        dialect: Dialect,
        names: Names,
        callees: dict[str, str],
        control: Mapping[Operation, Varies],
    ) -> None:
        super().__init__(body, dialect, names, callees)
        self._control = control
        #: The mask of each enclosing body, innermost last.
        self._masks = [dialect.constant(-1, i32)]

    @property
    def lanes(self) -> str:
        """The mask of the lanes that run the op being written."""
        return self._masks[-1]

    def mask_absent_lanes(self, kernel: Kernel) -> None:
        """At the start of a kernel, whose last subgroup may be partly filled."""
        dialect, (whole, rest) = self.dialect, divmod(kernel.threads, kernel.warp_size)
        if not (dialect.vote and rest):
            return
        mask = dialect.constant((1 << rest) - 1, i32)
        if whole:
            subgroup = dialect.id("gpu.subgroup_id", "x", kernel)
            is_whole = dialect.operation("cmpi.ult", i32, subgroup, dialect.constant(whole, i32))
            mask = self._new_mask(dialect.operation("select", i32, is_whole, self.lanes, mask))
        self._masks = [mask]

    def _new_mask(self, initial: str) -> str:
        name = self.names.fresh("lanes")
        self.lines.append(self.dialect.variable(name, self.dialect.scalar_type(i32), initial))
        return name

    def _diverges(self, operation: Operation) -> bool:
        """Whether lanes may take different ways through an op, inside which the mask is needed."""
        if not self.dialect.vote or not any(isinstance(x, MASKED_OPS) for x in operation.walk()):
            return False
        inside = (x for block in operation.blocks for x in block.operations)
        return any(self._control.get(x) == Varies.BY_THREAD for x in inside)

    def _vote(self, condition: str) -> str:
        return self.dialect.fill(str(self.dialect.vote), i32, condition, lanes=self.lanes)

    @contextmanager
    def entering(self, operation: Operation, condition: str | None = None) -> Iterator[None]:
        mask = self.lanes
        if self._diverges(operation):
            mask = self._new_mask(self._vote(condition) if condition else mask)
        self._masks.append(mask)
        yield
        self._masks.pop()

    def entering_else(self, operation: Operation) -> None:
        if self._diverges(operation):
            self._masks[-1] = self.dialect.operation("xori", i32, *self._masks[-2:])

    def loop_test(self, operation: Operation, condition: str) -> str:
        if not self._diverges(operation):
            return condition
        return f"({self.lanes} = {self._vote(condition)}, {condition})"
