"""The expressions of a routine's pass, over the `load` leaves of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import constant, find, find_leaves, substitute
from warpfold.graph.ops import Nodes
from warpfold.reducers.lifting import of_no_element
from warpfold.reducers.states import SharedState


class Monoid(NamedTuple):
    """The shared state of the reducers of some windows. Results read it through `state` leaves."""

    #: As `SharedState.extended` gives them.
    prepend: Nodes
    append: Nodes
    combine: Nodes
    #: The state of no element.
    empty: Nodes
    #: As `ops.Routine.piece` describes it. Empty if there is none.
    middle: Nodes


class RoutineWork(NamedTuple):
    op: ops.Routine
    #: The routine's operands. For windows that are folded, the reducers' and then the bounds.
    values: Nodes
    #: The operand that it writes. Windows that are folded have the pass's `stores` instead.
    target: int | None = None
    monoid: Monoid | None = None

    @property
    def bounds(self) -> Nodes:
        return () if self.op.reach else self.values[-4:]

    @property
    def expressions(self) -> Nodes:
        return self.values + (self.monoid.middle if self.monoid else ())


def folding(folds: Sequence[tuple[ops.Routine, Nodes]]) -> RoutineWork:
    """The work of several routines over the same windows, each given with its operands."""
    reducers, middles = [], []
    for op, values in folds:
        assert isinstance(op.within, ops.Reduce)
        own, bounds, middle = op.parted(values)
        reducers.append((op.within.algebra, own))
        middles.append(middle)
    shared = SharedState(reducers)
    arguments = dict.fromkeys(x for _, given in reducers for x in given)
    # Nothing is loaded for it, so that a kernel can make it once.
    empty = of_no_element(shared.block)
    read = [*find_leaves(empty, "load"), *find(empty, ops.Indirect)]
    empty = substitute(empty, {x: constant(0, x.dtype) for x in read})
    middle = shared.of_each(middles) if op.piece else ()
    monoid = Monoid(
        shared.extended(is_earlier=True),
        shared.extended(is_earlier=False),
        shared.combine,
        empty,
        middle,
    )
    return RoutineWork(op, (*arguments, *bounds), monoid=monoid)
