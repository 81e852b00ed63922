"""Finds the costly values that are the same for every block of a column."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.graph import ops
from warpfold.graph.nodes import postorder, walk
from warpfold.graph.ops import Node
from warpfold.plan.stages import Stage
from warpfold.plan.work import is_slower_than_cache


def steady_values(stage: Stage, moves: Callable[[int], bool]) -> list[Node]:
    """Such as the deviation that an earlier stage found. `moves` is of an operand's number."""
    roots = [*stage.block, *(value for _, value in stage.stores)]
    steady: set[Node] = set()
    costly: set[Node] = set()
    for source in walk(roots):
        if isinstance(op := source.op, ops.Leaf):
            is_steady = op.role == "state" or (op.role == "load" and not moves(op.number))
        else:
            is_of_block = isinstance(op, ops.Fold | ops.First | ops.Carry)
            is_steady = not is_of_block and steady.issuperset(source.args)
        if is_steady:
            steady.add(source)
            if is_slower_than_cache(source) or not costly.isdisjoint(source.args):
                costly.add(source)
    return [x for x in postorder(roots, lambda x: () if x in steady else x.args) if x in costly]
