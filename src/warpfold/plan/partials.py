"""A pass that stops before `finish` and stores its states, and the pass that merges them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from warpfold.graph.nodes import node
from warpfold.plan.jobs import Buffer
from warpfold.plan.kernel import Stage, state_leaves
from warpfold.plan.nest import Axis, Nest
from warpfold.reducers.algebra import leaf


class Partials(NamedTuple):
    """Both passes have the same operands: the original ones, then a buffer for each field."""

    #: Stores to the first slot.
    fold: Nest
    #: Its strides lead from one slot to the next.
    slots: Axis
    merge: Nest


def can_stop_early(nest: Nest) -> bool:
    """Whether parts of K can be folded apart: nothing needs a whole row's result."""
    return len(nest.stages) == 1 and bool(nest.stages[0].block)


def partials(nest: Nest, slot_count: int) -> Partials:
    (stage,), first = nest.stages, len(nest.buffers)
    shape = (slot_count, *(axis.extent for axis in nest.kept))
    states = tuple(Buffer.dense(field.dtype, shape) for field in stage.block)

    def extended(axis: Axis, state_axis: int | None = None) -> Axis:
        strides = (0 if state_axis is None else state.strides[state_axis] for state in states)
        return axis._replace(strides=(*axis.strides, *strides))

    base = replace(
        nest,
        kept=tuple(extended(axis, at) for at, axis in enumerate(nest.kept, 1)),
        reduced=tuple(map(extended, nest.reduced)),
        buffers=nest.buffers + states,
        offsets=nest.offsets + (0,) * len(states),
    )
    slots = extended(nest.unit_axis(slot_count), 0)
    loads = (leaf("load", x.dtype, number) for number, x in enumerate(stage.block, first))
    stored = Stage(tuple(node("first", (x,), x.dtype) for x in loads), stage.combine, ())
    fold = replace(base, stores=tuple(enumerate(state_leaves(0, stage.block), first)))
    merge = replace(base, reduced=(slots,), index_operand=None, stages=(stored,))
    return Partials(fold.without_idle_operands(), slots, merge.without_idle_operands())
