"""Derives a reducer's identity and its lift, the state of one element, from its block fold."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import (
    bind,
    cast,
    constant,
    elementwise,
    find_leaves,
    leaf,
    node,
    substitute,
    walk,
)
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.algebra import LIVE, Fold


def of_no_element(block: Nodes) -> Nodes:
    """The state of an empty block."""
    return _without_loops(block, lambda fold: fold.identity, lambda x: constant(0, x.dtype), 0)


def of_one_element(block: Nodes, live: Node | None = None) -> Nodes:
    """The state of the element at hand. `block_start` is its index.

    Under a mask, it is that of no element where `live` is false.
    """

    def stepped(fold: Fold) -> Nodes:
        return bind(fold.step, {"left": fold.identity, "right": fold.term})

    return _without_loops(block, stepped, lambda x: x, 1, live)


def of_neighbours(block: Nodes) -> Nodes:
    """The state of consecutive elements, of which each has its own index as `block_start`."""
    index = leaf("block_start", INT64)
    first = node(ops.First(), index)
    distance = elementwise("subtract", index, first)
    new = {x: cast(distance, x.dtype) for x in find_leaves(block, "position")}
    return substitute(block, new | {index: first, leaf("block_step", INT64): constant(1, INT64)})


def _without_loops(
    block: Nodes,
    folded: Callable[[Fold], Sequence[Node]],
    first: Callable[[Node], Node],
    size: int,
    live: Node | None = None,
) -> Nodes:
    known = {LIVE: True, leaf("block_size", INT64): size, leaf("block_step", INT64): 0}
    if not size:
        known[leaf("block_start", INT64)] = 0
    new: dict[Node, Node] = {}
    for source in walk(block):
        op, args = source.op, [new[x] for x in source.args]
        if live and source is LIVE:
            new[source] = live
        elif source in known:
            new[source] = constant(known[source], source.dtype)
        elif isinstance(op, ops.UnlessShort) or (
            isinstance(op, ops.Leaf) and op.role == "position"
        ):
            new[source] = constant(0, source.dtype)
        elif isinstance(op, ops.Field):
            new[source] = folded(Fold.of(args[0]))[op.number]
        else:
            new[source] = first(args[0]) if isinstance(op, ops.First) else node(op, *args)
    return tuple(new[x] for x in block)
