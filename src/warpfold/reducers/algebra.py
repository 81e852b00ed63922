"""Folds and carries: the loops inside a traced reducer, which `graph.ops.Algebra` holds.

A `Fold` runs one accumulator over a block. A `Carry` goes along the reduced axes in order, and its
fields at the element at hand are used like any elementwise value.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL
from warpfold.graph.nodes import find, find_leaves, leaf, node, postorder
from warpfold.graph.ops import Algebra, Node, Nodes

#: No block is longer, so a position or a count fits 16 bits, and a sum of 16-bit numbers 32.
MAX_BLOCK = 1 << 14
#: The squares of this many float32 numbers add up exactly in float64, unless they lie so far apart
#: that a variance hardly cancels.
SHORT_BLOCK = 16

LIVE = leaf("live", BOOL)


@functools.lru_cache(maxsize=256)
def uses_index(algebra: Algebra) -> bool:
    return bool(find_leaves(algebra.block, "position"))


class Fold(NamedTuple):
    """A loop over a block: an accumulator in each lane, and how the lanes are combined."""

    identity: Nodes
    #: What each element brings. The identity, or something as harmless, where none is selected.
    term: Nodes
    #: The accumulator, as `left`, after it has taken in a term, as `right`.
    step: Nodes
    combine: Nodes
    #: The `vector.multi_reduction` kind that does what `combine` does, if there is one.
    kind: str | None
    commutative: bool

    def fields(self) -> Nodes:
        args = (*self.identity, *self.step, *self.combine, *self.term)
        whole = node(ops.Fold(len(self.identity), self.kind, self.commutative), *args)
        return tuple(node(ops.Field(number), whole) for number in range(len(self.identity)))

    @classmethod
    def of(cls, source: Node) -> Fold:
        count, kind, commutative = source.expect(ops.Fold)
        identity, step, combine = (source.args[n * count : (n + 1) * count] for n in range(3))
        return cls(identity, source.args[3 * count :], step, combine, kind, commutative)


class Carry(NamedTuple):
    """The state of a scan. Each member has a node for each field."""

    #: The state before the first element.
    start: Nodes
    identity: Nodes
    #: The state of one element: the identity where none is selected.
    term: Nodes
    combine: Nodes
    #: The state of a whole block, which is quicker to get than its running states.
    block: Nodes
    commutative: bool

    def node(self) -> Node:
        args = (*self.start, *self.identity, *self.term, *self.combine, *self.block)
        return node(ops.Carry(len(self.start), self.commutative), *args)

    def as_reducer(self) -> Algebra:
        """The reducer that gives the state of whole blocks. It has no results."""
        return Algebra(self.block, self.combine, (), self.commutative)

    def running(self, *, is_exclusive: bool) -> Nodes:
        """The state after the element at hand, or with `is_exclusive` just before it."""
        whole = self.node()
        return tuple(node(ops.Running(n, is_exclusive), whole) for n in range(len(self.start)))

    @classmethod
    def of(cls, source: Node) -> Carry:
        count, commutative = source.expect(ops.Carry)
        start, identity, term, combine, block = (source.args[n * count :][:count] for n in range(5))
        return cls(start, identity, term, combine, block, commutative)


def carries_in(roots: Sequence[Node]) -> list[Node]:
    """The `Carry` nodes of these expressions, each after those that it uses."""
    return list(find(roots, ops.Carry))


def fields_in_use(roots: Sequence[Node]) -> dict[Node, set[int]]:
    """The fields of each `Carry` that these expressions read, and those that they depend on."""
    used: dict[Node, set[int]] = {carry: set() for carry in carries_in(roots)}
    for source, op in find(roots, ops.Running).items():
        used[source.args[0]].add(op.number)
    for carry, fields in used.items():
        needs = [list(find_leaves([x], "left").values()) for x in Carry.of(carry).combine]
        fields.update(postorder(tuple(fields), needs.__getitem__))
    return used
