"""Folds, merges and finishes states that are stored between steps.

A split reduction, an `Accumulator` and Dask's tasks all reduce a chunk at a time. They differ in
where the states are kept and when each step runs, and take the steps themselves from here.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64
from warpfold.graph.functions import Function
from warpfold.graph.nodes import bind, constant, elementwise, find_leaves, leaves, node
from warpfold.graph.ops import Algebra, Node, Nodes
from warpfold.reducers.algebra import LIVE
from warpfold.reducers.lifting import of_one_element
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced

#: In an index field, it means that no element was selected.
NO_INDEX = np.iinfo(INT64).max


class SharedState:
    """The state of several reducers, each given with its arguments, that fold the same elements.

    Fields that are equal on every block are the same quantity, so they are kept once.
    """

    def __init__(self, reducers: Sequence[tuple[Algebra, Nodes]]) -> None:
        self._reducers = reducers
        numbers: dict[Node, int] = {}
        blocks = [bind(algebra.block, {"argument": arguments}) for algebra, arguments in reducers]
        #: For each reducer, where its fields are.
        self.places = [[numbers.setdefault(x, len(numbers)) for x in block] for block in blocks]
        #: The state of one block, in terms of the arguments.
        self.block = tuple(numbers)
        self.commutative = all(algebra.commutative for algebra, _ in reducers)
        #: For each field, the first reducer that has it, and its number there.
        self._owners: dict[int, tuple[int, int]] = {}
        for reducer, places in enumerate(self.places):
            for number, place in enumerate(places):
                self._owners.setdefault(place, (reducer, number))

    @functools.cached_property
    def indices(self) -> list[int]:
        """The fields that hold an index into the reduced axes, which `in_whole` must move."""
        return [at for at, field in enumerate(self.block) if find_leaves([field], "block_start")]

    def leaves(self, role: ops.Role, first: int = 0) -> Nodes:
        return leaves(role, self.block, first)

    def fold(self, reductions: Sequence[tuple[ops.Reduce, Nodes]]) -> Nodes:
        """A `Reduce` node for each field. There is one of `reductions` for each reducer."""
        return self.of_each([folded(*reduction) for reduction in reductions])

    def of_each(self, states: Sequence[Nodes]) -> Nodes:
        """The shared fields, from a state of each reducer."""
        return tuple(states[reducer][number] for reducer, number in self._owners.values())

    def extended(self, *, is_earlier: bool) -> Nodes:
        """The state `left` with the element at hand, which comes before its own or after them.

        Under a mask, an element that is not `live` changes nothing.
        """
        state, each = self.leaves("left"), []
        for at, (algebra, _) in enumerate(self._reducers):
            own = of_one_element(algebra.block, LIVE)
            held = leaves("left", own)
            left, right = (own, held) if is_earlier else (held, own)
            merged = algebra.step or bind(algebra.combine, {"left": left, "right": right})
            each.append(self._bound(at, merged, {"left": state}))
        return self.of_each(each)

    def merge(self, earlier: Nodes, later: Nodes) -> Nodes:
        merged = [
            self._bound(reducer, algebra.combine, {"left": earlier, "right": later})
            for reducer, (algebra, _) in enumerate(self._reducers)
        ]
        return self.of_each(merged)

    @property
    def combine(self) -> Nodes:
        return self.merge(self.leaves("left"), self.leaves("right"))

    def finish(self, state: Nodes, reducer: int) -> Nodes:
        """The results of one of the reducers."""
        algebra, arguments = self._reducers[reducer]
        return finished(algebra, tuple(state[at] for at in self.places[reducer]), arguments)

    @property
    def is_final(self) -> Node | None:
        """Whether no later element can change the state. None if a reducer cannot tell."""
        return self._joined("bitwise_and", "left", [x.is_final for x, _ in self._reducers])

    @property
    def screen(self) -> Node | None:
        """Whether a later block may change the state. None if a reducer has no quick test."""
        return self._joined("bitwise_or", "state", [x.screen for x, _ in self._reducers])

    def _joined(
        self, function: Function, role: ops.Role, tests: Sequence[Node | None]
    ) -> Node | None:
        each: list[Node] = []
        for reducer, test in enumerate(tests):
            if test is None:
                return None
            each += self._bound(reducer, (test,), {role: self.leaves(role)})
        return functools.reduce(functools.partial(elementwise, function), each) if each else None

    def _bound(self, reducer: int, roots: Nodes, states: Mapping[ops.Role, Nodes]) -> Nodes:
        """Parts of one reducer, on its arguments and on its own fields of these shared states."""
        own = {role: [state[at] for at in self.places[reducer]] for role, state in states.items()}
        return bind(roots, {"argument": self._reducers[reducer][1], **own})


def folded(reduction: ops.Reduce, arguments: Nodes) -> Nodes:
    """The fields of a reduction's state: the same reduction, stopped before it finishes."""
    fields = leaves("left", reduction.algebra.block)
    # A screen keeps only what its own result needs, and another reducer may share these fields.
    unfinished = reduction._replace(algebra=reduction.algebra._replace(results=fields, screen=None))
    return tuple(node(unfinished._replace(result=at), *arguments) for at in range(len(fields)))


def finished(algebra: Algebra, state: Nodes, arguments: Nodes) -> Nodes:
    return bind(algebra.results, {"left": state, "argument": arguments})


def parameters_of(operands: Nodes) -> Nodes:
    """Once the elements are folded, only the scalars among the operands are still needed."""
    return tuple(constant(0, x.dtype) if x.shape else x for x in operands)


def as_block(state: Nodes) -> Nodes:
    """Makes each stored state a block of its own, so that a reduction merges them in order."""
    return tuple(node(ops.First(), field) for field in state)


def is_stored_state(block: Sequence[Node]) -> bool:
    """Whether these fields come from `as_block`."""
    return bool(block) and all(isinstance(field.op, ops.First) for field in block)


def merging(algebra: Algebra, argument_count: int) -> Algebra:
    """The reducer that finishes from stored states, whose fields follow its own arguments."""
    block = as_block(leaves("argument", algebra.block, argument_count))
    return Algebra(block, algebra.combine, algebra.results, algebra.commutative)


def in_whole(index: Traced, extents: Any, origin: Any, whole: Any) -> Traced:
    """Turns a flat index within a box into one within the whole of the reduced axes.

    The box's `extents` and `origin`, and the `whole` lengths, have a number for each axis.
    """
    rest, coordinates = index, []
    for axis in range(len(extents) - 1, 0, -1):
        rest, coordinate = divmod(rest, extents[axis])
        coordinates.append(coordinate)
    flat = rest + origin[0]
    for axis, coordinate in enumerate(reversed(coordinates), 1):
        flat = flat * whole[axis] + (coordinate + origin[axis])
    return where(index == NO_INDEX, index, flat)
