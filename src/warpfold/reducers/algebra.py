"""A reducer after tracing: graphs of scalar nodes that the planner can fuse and kernels can run.

Their leaves, beside constants:

- `argument`: one of the reduce node's arguments. The first is the mask.
- `left`, `right`: a field of the earlier or the later state. Results read `left`.
- `live`: false in lanes that only pad a vector.
- `block_size`: how many elements the block has, selected or not.
- `position`: an element's place in its block. `block_start` and `block_step` map it to the index
  in the reduced axes.

A `fold` node runs one accumulator over a block, and a `field` node picks from its state. A `first`
node is its argument at the block's first element. An `unless_short` node is its argument, for which
a kernel may put 0 if no block has more than `SHORT_BLOCK` elements.

A `carry` node is a state that goes along the reduced axes in order, and a `running` node picks a
field of it as it is at the element at hand. So a scan is used like any elementwise value.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from warpfold.graph.dtypes import BOOL, DType, Shape
from warpfold.graph.nodes import Node, node, substitute, walk

Nodes = tuple[Node, ...]

#: No block is longer, so a position or a count fits 16 bits, and a sum of 16-bit numbers 32.
MAX_BLOCK = 1 << 14
#: The squares of this many float32 numbers add up exactly in float64, unless they lie so far apart
#: that a variance hardly cancels.
SHORT_BLOCK = 16

LIVE = node("live", (), BOOL)


class Algebra(NamedTuple):
    #: The state of one block of elements, a node for each field.
    block: Nodes
    combine: Nodes
    results: Nodes
    commutative: bool
    #: Whether no later element can change the state, as `left`. None if that is never known.
    settled: Node | None = None

    def stopping_early(self) -> Algebra:
        """The algebra whose results are its own fields."""
        return self._replace(results=leaves("left", self.block))


@functools.lru_cache(maxsize=256)
def uses_index(algebra: Algebra) -> bool:
    return any(source.op == "position" for source in walk(algebra.block))


class Reduction(NamedTuple):
    """The attribute of a `reduce` node."""

    name: str
    algebra: Algebra
    #: Which of the algebra's results the node is.
    result: int
    #: The shape that the arguments broadcast to, and which of its axes are reduced.
    domain: Shape
    axes: tuple[int, ...]


class Running(NamedTuple):
    """The attribute of a `scan` node."""

    name: str
    #: An expression of `running` nodes and the node's arguments.
    result: Node
    axis: int


class Fold(NamedTuple):
    """One accumulator in each lane, and how the lanes come together."""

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
        whole = node("fold", args, BOOL, (), (len(self.identity), self.kind, self.commutative))
        return tuple(node("field", (whole,), x.dtype, (), n) for n, x in enumerate(self.identity))

    @classmethod
    def of(cls, source: Node) -> Fold:
        count, kind, commutative = source.attribute
        identity, step, combine = (source.args[n * count : (n + 1) * count] for n in range(3))
        return cls(identity, source.args[3 * count :], step, combine, kind, commutative)


class Scan(NamedTuple):
    """What a `carry` node is made of. Each part has a node for each field of the state."""

    #: The state before the first element.
    start: Nodes
    identity: Nodes
    #: The state of one element: the identity where none is selected.
    term: Nodes
    combine: Nodes
    #: The state of a whole block, which is quicker to get than its running states.
    block: Nodes
    commutative: bool

    def carry(self) -> Node:
        args = (*self.start, *self.identity, *self.term, *self.combine, *self.block)
        return node("carry", args, BOOL, (), (len(self.start), self.commutative))

    def running(self, *, is_exclusive: bool) -> Nodes:
        """The state with the element at hand, or just before it."""
        fields = enumerate(self.identity)
        return tuple(
            node("running", (self.carry(),), x.dtype, (), (n, is_exclusive)) for n, x in fields
        )

    @classmethod
    def of(cls, source: Node) -> Scan:
        count, commutative = source.attribute
        start, identity, term, combine, block = (source.args[n * count :][:count] for n in range(5))
        return cls(start, identity, term, combine, block, commutative)


def carries_in(roots: Sequence[Node]) -> list[Node]:
    """Each after those that it uses."""
    return [source for source in walk(roots) if source.op == "carry"]


def leaf(op: str, dtype: DType, number: int | None = None) -> Node:
    return node(op, (), dtype, (), number)


def leaves(op: str, models: Sequence[Node]) -> Nodes:
    """Numbered leaves with the dtypes of `models`."""
    return tuple(leaf(op, model.dtype, number) for number, model in enumerate(models))


def product(parts: Sequence[tuple[Algebra, Nodes]]) -> Algebra:
    """Several algebras, each with its arguments, as one with all their results.

    Fields that are equal on every block are the same quantity, so they are kept once.
    """
    numbers: dict[Node, int] = {}
    combine: dict[Node, Node] = {}
    results: list[Node] = []
    settled: list[Node] = []
    for algebra, arguments in parts:
        bound = dict(zip(leaves("argument", arguments), arguments, strict=True))
        block = substitute(algebra.block, bound)
        for side in ("left", "right"):
            for own, field in zip(leaves(side, block), block, strict=True):
                bound[own] = leaf(side, field.dtype, numbers.setdefault(field, len(numbers)))
        combine = dict(zip(block, substitute(algebra.combine, bound), strict=True)) | combine
        results += substitute(algebra.results, bound)
        settled += substitute([algebra.settled] if algebra.settled else [], bound)
    commutative = all(algebra.commutative for algebra, _ in parts)
    fields = tuple(numbers)
    whole = Algebra(fields, tuple(combine[field] for field in fields), tuple(results), commutative)
    if settled and len(settled) == len(parts):
        both = functools.reduce(lambda p, q: node("bitwise_and", (p, q), BOOL), settled)
        return whole._replace(settled=both)
    return whole
