"""Rewrites a pass to reduce K a chunk at a time.

Each chunk stops before `finish` and stores its states in a slot, and the slots are merged in order.
A scan first needs the state that each chunk starts from, which comes from a scan of such slots, or
else from the chunk before.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import elementwise, leaf, leaves, substitute
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.stages import Stage, Store, carries, state_leaves
from warpfold.reducers.algebra import LIVE, Carry, Fold, carries_in
from warpfold.reducers.states import SharedState, as_block


class Phase(NamedTuple):
    """One of the passes that replace the original. Its added operands hold states."""

    nest: Nest
    #: The step from one slot to the next, if the phase runs for each chunk. None if it runs once.
    slots: Axis | None


def can_cut_k(nest: Nest) -> bool:
    """Whether K can be reduced in chunks, because nothing needs a whole row's result."""
    return len(nest.stages) == 1 and bool(nest.stages[0].block or carries(nest.stages[0]))


def parallel_phases(nest: Nest, slot_count: int) -> list[Phase]:
    """The passes that reduce K in chunks that may run at the same time."""
    return _Phases(nest, slot_count).parallel(*nest.stages)


def sequential_phases(nest: Nest, slot_count: int) -> list[Phase]:
    """The passes that reduce K in chunks that run in order, handing on their carries."""
    return _Phases(nest, slot_count).sequential(*nest.stages)


def _stored_to(loads: Nodes, values: Nodes) -> tuple[Store, ...]:
    return tuple(zip((load.expect(ops.Leaf).number for load in loads), values, strict=True))


class _Phases:
    def __init__(self, nest: Nest, slot_count: int) -> None:
        self._nest, self._slots = nest, nest.unit_axis(slot_count)
        self._phases: list[Phase] = []

    def parallel(self, stage: Stage) -> list[Phase]:
        started: set[Node] = set()
        while waiting := [x for x in carries(stage) if x not in started]:
            ready = [x for x in waiting if started.issuperset(carries_in(x.args))]
            replaced = self._start_from_earlier_chunks(ready)
            started.update(replaced.values())
            stage = stage.with_replaced(replaced)
        loads = self._new_slots(stage.block)
        self._fold_chunks(stage, loads, self._nest.index_operand, self._nest.commutative)
        return self._merged(loads, stage.combine)

    def sequential(self, stage: Stage) -> list[Phase]:
        replaced: dict[Node, Node] = {}
        loads, firsts = self._new_slots(stage.block), list[Store]()
        ends, lasts = list[Node](), list[Node]()
        for carry in carries(stage):
            scan = Carry.of(substitute([carry], replaced)[0])
            starts = self._new_slots(scan.start, spare=1)
            firsts += _stored_to(starts, scan.start)
            scan = scan._replace(start=starts)
            replaced[carry], later = scan.node(), leaves("right", starts)
            running = scan.running(is_exclusive=False)
            lasts += Fold(scan.identity, running, later, later, None, False).fields()
            ends += map(self._next_slot, starts)
        if firsts:
            self._once(tuple(firsts))
        block, combine, stores, *_ = stage.with_replaced(replaced)
        block += tuple(lasts)
        whole = Stage(block, combine + leaves("right", block)[len(combine) :], stores)
        self._fold_chunks(whole, (*loads, *ends), self._nest.index_operand, self._nest.commutative)
        return self._merged(loads, combine)

    def _merged(self, loads: Nodes, combine: Nodes) -> list[Phase]:
        """Adds the phase that merges the slots and stores the results, and gives all phases."""
        if loads:
            self._over_slots(Stage(as_block(loads), combine, ()), self._nest.stores, self._slots)
        elif self._nest.stores:
            self._once(self._nest.stores)
        return self._phases

    def _once(self, stores: tuple[Store, ...]) -> None:
        """Adds a phase that only stores one value for each kept position."""
        nest = replace(self._nest, reduced=(), index_operand=None, stages=(), stores=stores)
        self._phases.append(Phase(nest.without_idle_operands(), None))

    def _start_from_earlier_chunks(self, ready: list[Node]) -> Mapping[Node, Node]:
        """Maps each of these carries to one that starts from the state before its chunk."""
        scans = [Carry.of(carry) for carry in ready]
        whole = SharedState([(x.as_reducer(), ()) for x in scans])
        is_unordered = whole.commutative and not carries_in(whole.block)
        loads = self._new_slots(whole.block)
        self._fold_chunks(Stage(whole.block, whole.combine, ()), loads, None, is_unordered)
        totals = dict(zip(whole.block, loads, strict=True))
        replaced, stores = {}, list[Store]()
        for carry, scan in zip(ready, scans, strict=True):
            pairs = zip(scan.block, scan.identity, strict=True)
            term = tuple(elementwise("where", LIVE, totals[x], neutral) for x, neutral in pairs)
            block = Fold(scan.identity, term, scan.combine, scan.combine, None, scan.commutative)
            before = scan._replace(term=term, block=block.fields()).running(is_exclusive=True)
            starts = self._new_slots(scan.start)
            stores += _stored_to(starts, before)
            replaced[carry] = scan._replace(start=starts).node()
        # The slots are too few for vectors along them to repay their compiling.
        self._over_slots(Stage((), (), tuple(stores)), (), self._slots._replace(shortest=1))
        return replaced

    def _fold_chunks(
        self, stage: Stage, loads: Nodes, index_operand: int | None, commutative: bool
    ) -> None:
        """Adds a phase in which each chunk stores its states where `loads` will read them."""
        fold = replace(
            self._nest,
            commutative=commutative,
            index_operand=index_operand,
            stages=(stage,),
            stores=_stored_to(loads, state_leaves(0, stage.block)),
        )
        self._phases.append(Phase(fold.without_idle_operands(), self._slots))

    def _over_slots(self, stage: Stage, stores: tuple[Store, ...], slots: Axis) -> None:
        nest = replace(
            self._nest,
            reduced=(slots,),
            index_operand=None,
            stages=(stage,),
            stores=stores,
        )
        self._phases.append(Phase(nest.without_idle_operands(), None))

    def _new_slots(self, fields: Nodes, spare: int = 0) -> Nodes:
        """Adds a buffer for each field, with a slot for each chunk, and gives their loads."""
        shape = (self._slots.extent + spare, *(axis.extent for axis in self._nest.kept))
        return self._new_operands(tuple(Buffer.dense(x.dtype, shape) for x in fields), 0)

    def _next_slot(self, load: Node) -> Node:
        buffer = self._nest.buffers[load.expect(ops.Leaf).number]
        return self._new_operands((buffer,), buffer.strides[0])[0]

    def _new_operands(self, states: tuple[Buffer, ...], offset: int) -> Nodes:
        nest, first = self._nest, len(self._nest.buffers)

        def extended(axis: Axis, state_axis: int | None = None) -> Axis:
            strides = (0 if state_axis is None else state.strides[state_axis] for state in states)
            return axis._replace(strides=(*axis.strides, *strides))

        self._slots = extended(self._slots, 0)
        self._nest = replace(
            nest,
            kept=tuple(extended(axis, at) for at, axis in enumerate(nest.kept, 1)),
            reduced=tuple(map(extended, nest.reduced)),
            buffers=nest.buffers + states,
            offsets=nest.offsets + (offset,) * len(states),
        )
        return tuple(leaf("load", x.dtype, number) for number, x in enumerate(states, first))
