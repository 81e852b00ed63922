"""The collectives that MLIR lacks: scans, states of several values, ballots and warp barriers.

A reduction or scan combines by the kind `op`, applied to each value apart, or by `body`, which
takes an earlier state and a later one and yields their combination. Operands always meet in thread
order, so `body` need not be commutative. These ops have only the generic form, and expand into
MLIR's own.
"""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.core import Operation, Region
from warpfold.ir.dialects.gpu.collectives import (
    ClusteredOp,
    CollectiveOp,
    YieldOp,
    require_exchangeable,
    require_kind_or_region,
)
from warpfold.ir.fields import NUMBER, Body, Operand, Operands, Result, Results
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, Type, i1, i32, i64
from warpfold.ir.value import Value, types_of

__all__ = [
    "AllReduceOp",
    "BallotOp",
    "SubgroupBarrierOp",
    "SubgroupReduceOp",
    "SubgroupScanOp",
    "WorkgroupScanOp",
]


class StateOp(CollectiveOp):
    values = Operands(*NUMBER)
    res = Results()
    body = Body(YieldOp, branches=True, optional=True)

    def infer_types(self) -> Sequence[Type]:
        return types_of(self.values)

    def verify(self) -> None:
        self.require(bool(self.values), "needs at least one value")
        for value in self.values:
            require_exchangeable(self, value)
        require_kind_or_region(self, self.op, self.body, self.values)
        self.require_inferred_types()


class AllReduceOp(StateOp):
    """`gpu.all_reduce` of a state. All its values share the same barriers."""

    name = "wf.all_reduce"

    def __init__(
        self,
        values: Sequence[Value],
        op: str | None = None,
        body: Region | None = None,
        *,
        uniform: bool = False,
        loc: Location | None = None,
    ) -> None:
        super().__init__([values], regions=[body or Region()], op=op, uniform=uniform, loc=loc)


class SubgroupReduceOp(StateOp, ClusteredOp):
    """`gpu.subgroup_reduce` of a state."""

    name = "wf.subgroup_reduce"

    def __init__(
        self,
        values: Sequence[Value],
        op: str | None = None,
        body: Region | None = None,
        *,
        uniform: bool = False,
        cluster_size: int | None = None,
        cluster_stride: int = 1,
        loc: Location | None = None,
    ) -> None:
        super().__init__([values], regions=[body or Region()], op=op, uniform=uniform, loc=loc)
        self.cluster_size, self.cluster_stride = cluster_size, cluster_stride

    def verify(self) -> None:
        super().verify()
        self.verify_cluster()


class ScanOp(StateOp):
    """Each thread gets the combination of the states up to its own.

    With a state in `first`, the scan is exclusive: it stops before the thread's own, and the
    first thread gets `first`, which is combined with nothing.
    """

    values, first = Operands(*NUMBER), Operands()

    def __init__(
        self,
        values: Sequence[Value],
        op: str | None = None,
        body: Region | None = None,
        *,
        first: Sequence[Value] = (),
        uniform: bool = False,
        loc: Location | None = None,
    ) -> None:
        regions = [body or Region()]
        super().__init__([values, first], regions=regions, op=op, uniform=uniform, loc=loc)

    def verify(self) -> None:
        super().verify()
        fits = not self.first or types_of(self.first) == types_of(self.values)
        self.require(fits, "needs a first state of its values' types")


class SubgroupScanOp(ScanOp):
    name = "wf.subgroup_scan"


class WorkgroupScanOp(ScanOp):
    name = "wf.workgroup_scan"


class BallotOp(Operation):
    """Every active lane gets a mask, with bit k set if lane k is active and its predicate holds."""

    name = "wf.ballot"
    predicate = Operand(i1)
    res = Result(i32, i64)

    def __init__(
        self, predicate: Value, type_: ScalarType = i64, *, loc: Location | None = None
    ) -> None:
        super().__init__([predicate], [type_], loc=loc)


class SubgroupBarrierOp(Operation):
    """Waits for the whole subgroup, and orders its accesses to shared and global memory."""

    name = "wf.subgroup_barrier"

    def __init__(self, *, loc: Location | None = None) -> None:
        super().__init__(loc=loc)
