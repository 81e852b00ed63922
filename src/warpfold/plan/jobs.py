"""Jobs, and the buffers that they read and write."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64, DType, Shape
from warpfold.graph.nodes import find
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.keyed.kernel import Method
from warpfold.plan.layout import Layout
from warpfold.reducers.states import is_stored_state


@dataclass(eq=False)
class Buffer:
    """An input, a result or a temporary."""

    dtype: DType
    shape: Shape
    strides: Sequence[int]
    #: The place of an input among the call's arrays.
    slot: int | None = None
    is_swapped: bool = False
    is_result: bool = False
    writers: list[Job] = field(default_factory=list, repr=False)

    @classmethod
    def dense(cls, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> Buffer:
        """A new array whose axes lie in memory in the given order, outermost first."""
        strides, stride = [0] * len(shape), dtype.itemsize
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = stride
            stride *= shape[axis]
        return cls(dtype, shape, strides)

    @property
    def is_temporary(self) -> bool:
        return self.slot is None and not self.is_result

    @property
    def layout(self) -> Layout:
        return Layout.strided(self.shape, self.strides)

    @property
    def start(self) -> int:
        """The offset of its lowest address, which is negative if any stride is."""
        steps = zip(self.shape, self.strides, strict=True)
        return sum(min(stride, 0) * (extent - 1) for extent, stride in steps) if self.nbytes else 0

    @property
    def reach(self) -> int:
        """The bytes from its lowest address to the end of its highest element."""
        steps = zip(self.shape, self.strides, strict=True)
        last = sum(abs(stride) * (extent - 1) for extent, stride in steps)
        return last + self.dtype.itemsize if self.nbytes else 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


#: Stands for an array that is not stored, because each element equals its own offset.
COORDINATES = Buffer(INT64, (), ())


class Access(NamedTuple):
    buffer: Buffer
    layout: Layout


class Box(NamedTuple):
    """The part of a reduction's domain that one job folds."""

    start: Shape
    #: Each element's flat index within the whole of the reduced axes.
    index_layout: Layout


class Table(NamedTuple):
    """What a kernel needs to know of a table of states, beside its place as an operand."""

    chunks: int
    rows: int
    #: Of the chunks, the rows and the fields.
    strides: tuple[int, ...]
    #: How many elements of a group wait for their block, if they wait in buckets.
    depth: int
    #: Whether the first chunk goes on from the states that an earlier piece of K has left there.
    is_resumed: bool = False


class Tabulation(NamedTuple):
    op: ops.Tabulate
    method: Method
    states: Access
    table: Table


@dataclass(eq=False)
class Job:
    """Stores or reduces `values` over `shape`. Shapes and layouts omit axes of length 1."""

    #: The node of the graph that it computes.
    root: Node
    shape: Shape
    #: The axes that it reduces, or that its scans run along.
    is_reduced: tuple[bool, ...]
    reduction: ops.Reduce | None
    #: Scalar expressions, whose `load` leaves are numbered as `reads` are.
    values: Nodes
    reads: list[Access]
    target: Access
    #: The jobs that write what this one reads or overwrites.
    needs: list[Job] = field(repr=False)
    #: The nodes of the graph that its expressions stand for, scans among them.
    evaluated: list[Node] = field(repr=False)
    box: Box | None = None
    #: Set if it fills a table of states. Its `values` are then the keys and the arguments.
    tabulation: Tabulation | None = None
    #: Set if its pass has loops of its own. Its `values` are then the routine's operands.
    routine: ops.Routine | None = None

    @property
    def marker(self) -> Access:
        """For a routine, the coordinate along its marked axis."""
        assert self.routine
        domain = self.routine.domain
        layout = Layout.counting(domain, [at == self.routine.marked for at in range(len(domain))])
        return Access(COORDINATES, layout.squeezed())

    @property
    def windows(self) -> Hashable:
        """Equal for the jobs that fold the same windows, and None for all others."""
        if not (self.routine and self.reduction):
            return None
        bounds = self.routine.parted(self.root.args)[1]
        return self.routine.domain, self.routine.marked, self.routine.reach, bounds

    @property
    def indexed(self) -> set[Buffer]:
        """Those that it reads at places which depend on the data."""
        loads = (x.args[0].expect(ops.Leaf) for x in find(self.values, ops.Indirect))
        return {self.reads[op.number].buffer for op in loads}

    @property
    def scans(self) -> list[str]:
        return [x.op.name for x in self.evaluated if isinstance(x.op, ops.Scan)]

    @property
    def merges_states(self) -> bool:
        return self.reduction is not None and is_stored_state(self.reduction.algebra.block)

    @property
    def is_elementwise(self) -> bool:
        return self.reduction is None and not (
            any(self.is_reduced) or self.tabulation or self.routine
        )
