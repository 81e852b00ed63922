"""Writes out a reducer for a few elements, as one expression with no loop and no stored state."""

from __future__ import annotations

import functools

from warpfold.graph import ops
from warpfold.graph.nodes import bind, constant, find, leaf, leaves, substitute, walk
from warpfold.graph.ops import Algebra, Node, Nodes
from warpfold.reducers.algebra import Fold


@functools.lru_cache(maxsize=256)
def unrolled(algebra: Algebra, argument_count: int, length: int) -> Algebra:
    """A reducer with no fields, whose arguments are those of each of `length` elements in turn.

    The elements are folded as one block, so the results are as accurate as a kernel's.
    """
    elements = [_leaves_at(algebra, argument_count, at, length) for at in range(length)]
    states: dict[Node, Nodes] = {}
    for source in walk(algebra.block):
        match source.op:
            case ops.Fold():
                states[source] = _folded(Fold.of(source), elements)
                continue
            case ops.Field(number):
                value = states[source.args[0]][number]
            case ops.First() | ops.UnlessShort():
                (value,) = substitute(source.args, elements[0])
            case _:
                continue
        for element in elements:
            element[source] = value
    results = bind(algebra.results, {"left": substitute(algebra.block, elements[0])})
    return Algebra((), (), results, commutative=True)


def _leaves_at(algebra: Algebra, argument_count: int, at: int, length: int) -> dict[Node, Node]:
    """What the leaves of the block stand for at one of its elements."""
    known = {"live": True, "position": at, "block_size": length, "block_start": 0, "block_step": 1}
    values = {}
    for source, op in find(algebra.block, ops.Leaf).items():
        if op.role == "argument":
            values[source] = leaf("argument", op.dtype, at * argument_count + op.number)
        elif op.role in known:
            values[source] = constant(known[op.role], op.dtype)
    return values


def _folded(fold: Fold, elements: list[dict[Node, Node]]) -> Nodes:
    state = substitute(fold.identity, elements[0])
    sides = leaves("left", fold.identity) + leaves("right", fold.term)
    for element in elements:
        given = zip(sides, state + substitute(fold.term, element), strict=True)
        state = substitute(fold.step, element | dict(given))
    return state
