"""Keeps a costly value for a later stage of its pass, so that a softmax computes `exp` once."""

from __future__ import annotations

from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import find_leaves, leaf, postorder, walk
from warpfold.graph.ops import Node
from warpfold.plan.cpu.kernel import Kernel, Operand
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import carries, expressions, sweeps
from warpfold.plan.work import is_slower_than_cache
from warpfold.reducers.algebra import Fold


class Kept(NamedTuple):
    value: Node
    #: The stage that first computes it.
    stage: int
    #: For how many elements there is room, and for how many kept positions of this pass.
    room: int
    positions: int


def worth_keeping(nest: Nest, schedule: Schedule) -> Kept | None:
    """The last costly value of each element that a stage's first sweep and a later stage share."""
    if len(nest.reduced) != 1 or any(map(carries, nest.stages)):
        return None

    def changes_along_row(source: Node) -> bool:
        loads = find_leaves([source], "load").values()
        return any(nest.reduced[0].strides[number] for number in loads)

    for at, stage in enumerate(nest.stages[:-1]):
        terms = [x for fold in next(iter(sweeps(stage)), ()) for x in Fold.of(fold).term]
        roots = [*terms, *(value for _, value in stage.stores)]
        own = list(postorder(roots, lambda x: () if isinstance(x.op, ops.Field) else x.args))
        repeated = set(walk(expressions(nest.stages[at + 1 :], ())))
        for value in reversed(own):
            is_candidate = value in repeated and is_slower_than_cache(value)
            if is_candidate and changes_along_row(value) and not find_leaves([value], "live"):
                room = schedule.scratch_bytes // value.dtype.itemsize
                return Kept(value, at, room, room // max(nest.k, 1))
    return None


def with_scratch(kernel: Kernel, kept: Kept) -> Kernel:
    """The kernel, with one more operand that holds the value for an item's rows or columns."""
    value, at, room, _ = kept
    number, loaded = len(kernel.operands), leaf("load", value.dtype, len(kernel.operands))
    strides: list[int | None] = [0] * len(kernel.extents)
    strides[kernel.lane_axis], strides[-1] = (None, 1) if kernel.span_lanes > 1 else (1, None)
    operand = Operand(value.dtype, tuple(strides), False, False, False, False, scratch=room)
    stages = (
        *kernel.stages[:at],
        kernel.stages[at]._replace(stores=(*kernel.stages[at].stores, (number, value))),
        *(x.with_replaced({value: loaded}) for x in kernel.stages[at + 1 :]),
    )
    return kernel._replace(operands=(*kernel.operands, operand), stages=stages)
