"""Evaluates expressions, each in the outermost loop where its inputs are known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import assert_never

from warpfold.generate.casts import element_type
from warpfold.generate.elementwise import emit_elementwise
from warpfold.generate.reciprocals import by_reciprocal, has_reciprocal
from warpfold.graph import ops
from warpfold.graph.nodes import postorder
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.value import Value

#: Gives a value for each of a tile's kept lanes to all of that lane's elements, in this shape.
Spread = Callable[[Value, tuple[int, ...]], Value]
#: Loads an operand's elements at these offsets, which may follow each other.
LookUp = Callable[[int, Value, bool], Value]


class Level(IntEnum):
    """How often a value changes."""

    ITEM = 0
    BLOCK = 1
    TILE = 2
    ELEMENT = 3


def is_leaf(source: Node) -> bool:
    """Whether the node's value comes from the kernel's loops and not from its arguments."""
    return not source.args or isinstance(source.op, ops.Field | ops.First | ops.Running)


class Levels(dict[Node, Level]):
    """The level of each node, worked out when it is first asked for."""

    def __init__(self, of_load: Callable[[int], Level], of_role: Mapping[ops.Role, Level]) -> None:
        """`of_load` gives each operand's level. Roles not in `of_role` are `ELEMENT`."""
        self._of_load, self._of_role = of_load, of_role

    def _level(self, source: Node) -> Level:
        match op := source.scalar_op:
            case ops.Leaf("load", number=number):
                return self._of_load(number)
            case ops.Leaf(role):
                return self._of_role.get(role, Level.ELEMENT)
            case ops.Constant():
                return Level.ITEM
            case ops.Field() | ops.First():
                return Level.TILE
            case ops.Running() | ops.Fold() | ops.Carry():
                return Level.ELEMENT
            case (
                ops.Elementwise() | ops.Cast() | ops.Bitcast() | ops.UnlessShort() | ops.Indirect()
            ):
                return max(self[x] for x in source.args)
            case _:
                assert_never(op)

    def __missing__(self, root: Node) -> Level:
        for source in postorder([root], lambda x: () if x in self or is_leaf(x) else x.args):
            if source not in self:
                self[source] = self._level(source)
        return self[root]


def along_rows(lanes: Value, shape: tuple[int, ...]) -> Value:
    """Repeats each lane's value along one row of a tile."""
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
        look_up: LookUp | None = None,
    ) -> None:
        self._look_up: LookUp | None = look_up or (parent._look_up if parent else None)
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
        return () if is_given else source.args[isinstance(source.op, ops.Indirect) :]

    def _evaluate(self, source: Node) -> Value:
        if isinstance(source.op, ops.Constant):
            scalar = build.constant(source.op.value, element_type(source.dtype))
            return build.broadcast(scalar, self.shape)
        if self._parent is not None and self._is_outer(source):
            return self._spread(*self._parent.values([source]))
        if is_leaf(source):
            return self._leaf(source)
        if isinstance(source.op, ops.Indirect):
            assert self._look_up
            table, offsets = source.args[0].expect(ops.Leaf).number, self._values[source.args[1]]
            return self._look_up(table, offsets, source.op.may_be_dense)
        if has_reciprocal(source) and self._is_outer(source.args[1]):
            return self.values([by_reciprocal(source)])[0]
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
        op = source.expect(ops.Leaf)
        value: Value = (left if op.role == "left" else right)[op.number]
        return value

    return uniform.nested(Level.ELEMENT, left[0].shape, leaf).values(roots)


def flattened(states: Iterable[Sequence[Value]]) -> list[Value]:
    return [value for state in states for value in state]


def regrouped(values: Sequence[Value], sizes: Sequence[int]) -> list[list[Value]]:
    remaining = iter(values)
    return [[next(remaining) for _ in range(size)] for size in sizes]
