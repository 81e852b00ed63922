"""A pass done in parts of K, which know nothing of one another.

Each part stops before `finish` and stores its states in a slot, and the slots are merged in order.
A scan first needs the state that each part starts from, which a scan of such slots gives.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph.nodes import Node, node, substitute
from warpfold.plan.jobs import Buffer
from warpfold.plan.kernel import Stage, Store, carries, state_leaves
from warpfold.plan.nest import Axis, Nest
from warpfold.reducers.algebra import LIVE, Algebra, Fold, Nodes, Scan, carries_in, leaf, product


class Phase(NamedTuple):
    """Its operands are the original ones, then buffers of states."""

    nest: Nest
    #: Leads from one slot to the next, if the phase is run for each part. Else it is run once.
    slots: Axis | None


def can_cut_k(nest: Nest) -> bool:
    """Whether nothing needs a whole row's result."""
    return len(nest.stages) == 1 and bool(nest.stages[0].block or carries(nest.stages[0]))


def phases(nest: Nest, slot_count: int) -> list[Phase]:
    return _Phases(nest, slot_count).of(*nest.stages)


class _Phases:
    def __init__(self, nest: Nest, slot_count: int) -> None:
        self._nest, self._slots = nest, nest.unit_axis(slot_count)
        self._phases: list[Phase] = []

    def of(self, stage: Stage) -> list[Phase]:
        started: set[Node] = set()
        while waiting := [x for x in carries(stage) if x not in started]:
            ready = [x for x in waiting if started.issuperset(carries_in(x.args))]
            replaced = self._start_from_earlier_parts(ready)
            started.update(replaced.values())
            values = substitute([value for _, value in stage.stores], replaced)
            stores = tuple(zip((number for number, _ in stage.stores), values, strict=True))
            stage = Stage(substitute(stage.block, replaced), stage.combine, stores)
        loads = self._fold_parts(stage, self._nest.index_operand, self._nest.commutative)
        if loads:
            firsts = tuple(node("first", (x,), x.dtype) for x in loads)
            self._over_slots(Stage(firsts, stage.combine, ()), self._nest.stores, self._slots)
        elif self._nest.stores:
            rest = replace(self._nest, reduced=(), stages=())
            self._phases.append(Phase(rest.without_idle_operands(), None))
        return self._phases

    def _start_from_earlier_parts(self, ready: list[Node]) -> Mapping[Node, Node]:
        """Gives each of these scans' carry, and one that starts where its part does."""
        scans = [Scan.of(carry) for carry in ready]
        fields = [Algebra(x.block, x.combine, (), x.commutative) for x in scans]
        whole = product([(algebra, ()) for algebra in fields])
        is_unordered = whole.commutative and not carries_in(whole.block)
        loads = self._fold_parts(Stage(whole.block, whole.combine, ()), None, is_unordered)
        totals = dict(zip(whole.block, loads, strict=True))
        replaced, stores = {}, list[Store]()
        for carry, scan in zip(ready, scans, strict=True):
            pairs = zip(scan.block, scan.identity, strict=True)
            term = tuple(node("where", (LIVE, totals[x], neutral), x.dtype) for x, neutral in pairs)
            block = Fold(scan.identity, term, scan.combine, scan.combine, None, scan.commutative)
            before = scan._replace(term=term, block=block.fields()).running(is_exclusive=True)
            starts = self._new_slots(scan.start)
            stores += zip((x.attribute for x in starts), before, strict=True)
            replaced[carry] = scan._replace(start=starts).carry()
        # The slots are too few for vectors along them to repay their compiling.
        self._over_slots(Stage((), (), tuple(stores)), (), self._slots._replace(shortest=1))
        return replaced

    def _fold_parts(self, stage: Stage, index_operand: int | None, commutative: bool) -> Nodes:
        """Gives the loads of the states that it stores."""
        loads = self._new_slots(stage.block)
        stores = zip((x.attribute for x in loads), state_leaves(0, stage.block), strict=True)
        fold = replace(
            self._nest,
            commutative=commutative,
            index_operand=index_operand,
            stages=(stage,),
            stores=tuple(stores),
        )
        self._phases.append(Phase(fold.without_idle_operands(), self._slots))
        return loads

    def _over_slots(self, stage: Stage, stores: tuple[Store, ...], slots: Axis) -> None:
        nest = replace(
            self._nest, reduced=(slots,), index_operand=None, stages=(stage,), stores=stores
        )
        self._phases.append(Phase(nest.without_idle_operands(), None))

    def _new_slots(self, fields: Nodes) -> Nodes:
        """Adds a buffer for each field, and gives their loads."""
        nest, first = self._nest, len(self._nest.buffers)
        shape = (self._slots.extent, *(axis.extent for axis in nest.kept))
        states = tuple(Buffer.dense(field.dtype, shape) for field in fields)

        def extended(axis: Axis, state_axis: int | None = None) -> Axis:
            strides = (0 if state_axis is None else state.strides[state_axis] for state in states)
            return axis._replace(strides=(*axis.strides, *strides))

        self._slots = extended(self._slots, 0)
        self._nest = replace(
            nest,
            kept=tuple(extended(axis, at) for at, axis in enumerate(nest.kept, 1)),
            reduced=tuple(map(extended, nest.reduced)),
            buffers=nest.buffers + states,
            offsets=nest.offsets + (0,) * len(states),
        )
        return tuple(leaf("load", x.dtype, number) for number, x in enumerate(fields, first))
