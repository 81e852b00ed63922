"""Keeps a costly value for a later stage of its pass, so that a softmax computes `exp` once."""

from __future__ import annotations

from warpfold.graph import ops
from warpfold.graph.nodes import find_leaves, leaf, postorder, walk
from warpfold.graph.ops import Node
from warpfold.plan.cpu.kernel import Kernel, Operand
from warpfold.plan.cpu.tiling import Tiling
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import Stage, carries, expressions, sweeps
from warpfold.plan.work import is_costly
from warpfold.reducers.algebra import Fold


def with_scratch(kernel: Kernel, nest: Nest, tiling: Tiling, schedule: Schedule) -> Kernel:
    """The kernel, with one more operand if it repeats such a value and an item's rows fit."""
    has_plain_rows = len(nest.reduced) == 1 and tiling.span_lanes > 1 and not tiling.is_interleaved
    if len(kernel.stages) < 2 or not has_plain_rows or any(map(carries, kernel.stages)):
        return kernel
    for at, stage in enumerate(kernel.stages[:-1]):
        value = _repeated(kernel, stage, kernel.stages[at + 1 :])
        room = schedule.scratch_bytes // value.dtype.itemsize if value else 0
        if value and (tiling.sizes.strip + tiling.lanes) * nest.k <= room:
            break
    else:
        return kernel
    number, loaded = len(kernel.operands), leaf("load", value.dtype, len(kernel.operands))
    strides: list[int | None] = [*[0] * (len(kernel.extents) - 1), 1]
    strides[kernel.lane_axis] = None
    operand = Operand(value.dtype, tuple(strides), False, False, False, False, scratch=room)
    stages = (
        *kernel.stages[:at],
        stage._replace(stores=(*stage.stores, (number, value))),
        *(x.with_replaced({value: loaded}) for x in kernel.stages[at + 1 :]),
    )
    return kernel._replace(operands=(*kernel.operands, operand), stages=stages)


def _repeated(kernel: Kernel, stage: Stage, later: tuple[Stage, ...]) -> Node | None:
    """The last costly value of each element that a stage's first sweep and a later stage share."""

    def elementwise(roots: list[Node]) -> list[Node]:
        return list(postorder(roots, lambda x: () if isinstance(x.op, ops.Field) else x.args))

    def changes_along_row(source: Node) -> bool:
        loads = find_leaves([source], "load").values()
        return any(kernel.operands[number].strides[-1] != 0 for number in loads)

    terms = [x for fold in next(iter(sweeps(stage)), ()) for x in Fold.of(fold).term]
    repeated = set(walk(expressions(later, ())))
    own = elementwise([*terms, *(value for _, value in stage.stores)])
    shared = (x for x in reversed(own) if x in repeated and is_costly(x))
    return next((x for x in shared if changes_along_row(x) and not find_leaves([x], "live")), None)
