"""Evaluates expressions, each in the outermost loop where its inputs are known."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum

from warpfold.generate.casts import element_type
from warpfold.generate.elementwise import emit_elementwise
from warpfold.graph.nodes import Node, constant_value, postorder
from warpfold.ir import build
from warpfold.ir.value import Value

#: Gives a value for each of a tile's kept lanes to all of that lane's elements, in this shape.
Spread = Callable[[Value, tuple[int, ...]], Value]


class Level(IntEnum):
    """How often a value changes."""

    ITEM = 0
    BLOCK = 1
    TILE = 2
    ELEMENT = 3


def is_leaf(source: Node) -> bool:
    """Whether the node's value comes from the kernel's loops and not from its arguments."""
    return not source.args or source.op in ("field", "first", "running")


class Levels(dict[Node, Level]):
    """The level of each node, worked out when it is first asked for."""

    def __init__(self, leaf_level: Callable[[Node], Level]) -> None:
        self._leaf_level = leaf_level

    def __missing__(self, root: Node) -> Level:
        for source in postorder([root], lambda x: () if x in self or is_leaf(x) else x.args):
            if source not in self:
                levels = (
                    [self._leaf_level(source)]
                    if is_leaf(source)
                    else [self[x] for x in source.args]
                )
                self[source] = max(levels)
        return self[root]


def along_rows(lanes: Value, shape: tuple[int, ...]) -> Value:
    return build.stack([build.broadcast(x, shape[1:]) for x in build.unstack(lanes)])


class Scope:
    """The values known in the loop body that is being built. All have one shape."""

    def __init__(
        self,
        parent: Scope | None,
        level: Level,
        shape: tuple[int, ...],
        leaf: Callable[[Node], Value],
        levels: Mapping[Node, Level],
        spread: Spread = along_rows,
    ) -> None:
        self.shape, self._spread_lanes = shape, spread
        self._parent, self._level, self._leaf, self._levels = parent, level, leaf, levels
        self._block = build.insertion_block()
        self._values: dict[Node, Value] = {}

    def nested(
        self,
        level: Level,
        shape: tuple[int, ...],
        leaf: Callable[[Node], Value],
        spread: Spread = along_rows,
    ) -> Scope:
        """A scope at the current insertion point."""
        return Scope(self, level, shape, leaf, self._levels, spread)

    def level_of(self, source: Node) -> Level:
        return self._levels[source]

    def bind(self, nodes: Sequence[Node], values: Sequence[Value]) -> None:
        self._values.update(zip(nodes, values, strict=True))

    def values(self, roots: Sequence[Node]) -> list[Value]:
        with build.at_end_of(self._block):
            for source in postorder(roots, self._missing_arguments):
                if source not in self._values:
                    self._values[source] = self._evaluate(source)
        return [self._values[root] for root in roots]

    def _is_outer(self, source: Node) -> bool:
        return self._parent is not None and self._levels[source] <= self._parent._level

    def _missing_arguments(self, source: Node) -> Sequence[Node]:
        is_given = source in self._values or is_leaf(source) or self._is_outer(source)
        return () if is_given else source.args

    def _evaluate(self, source: Node) -> Value:
        if source.op == "constant":
            scalar = build.constant(constant_value(source), element_type(source.dtype))
            return build.broadcast(scalar, self.shape)
        if self._parent is not None and self._is_outer(source):
            return self._spread(*self._parent.values([source]))
        if is_leaf(source):
            return self._leaf(source)
        return emit_elementwise(source, [self._values[arg] for arg in source.args])

    def _spread(self, outer: Value) -> Value:
        if not outer.shape or outer.shape == self.shape:
            return build.broadcast(outer, self.shape)
        return self._spread_lanes(outer, self.shape)


def apply_binary(
    uniform: Scope, roots: Sequence[Node], left: Sequence[Value], right: Sequence[Value]
) -> list[Value]:
    """Evaluate expressions over `left` and `right` leaves, in the shape of these values."""

    def leaf(source: Node) -> Value:
        value: Value = (left if source.op == "left" else right)[source.attribute]
        return value

    return uniform.nested(Level.ELEMENT, left[0].shape, leaf).values(roots)


def flattened(states: Sequence[Sequence[Value]]) -> list[Value]:
    return [value for state in states for value in state]


def regrouped(values: Sequence[Value], sizes: Sequence[int]) -> list[list[Value]]:
    remaining = iter(values)
    return [[next(remaining) for _ in range(size)] for size in sizes]
