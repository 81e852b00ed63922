"""What a reducer may ask of a block of elements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, FLOAT64, INT64, DType, signed
from warpfold.graph.nodes import constant, leaf, leaves, node
from warpfold.graph.ops import Node, Nodes
from warpfold.reducers.algebra import Fold
from warpfold.tracing.primitives import where
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced

State = tuple[Traced, ...]
Combine = Callable[[State, State], Sequence[Traced]]

_KINDS: dict[np.ufunc, str] = {
    np.add: "add",
    np.multiply: "mul",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
    np.minimum: "min",
    np.maximum: "max",
}


def as_nodes(state: Iterable[Traced]) -> Nodes:
    return tuple(field.node for field in state)


def as_state(trace: Trace, fields: Iterable[Node]) -> State:
    return tuple(Traced(trace, field) for field in fields)


def trace_combine(combine: Combine, trace: Trace, left: Nodes, right: Nodes) -> Nodes:
    """The graph of `combine`, over `left` and `right` leaves with the dtypes of these nodes."""
    p, q = as_state(trace, leaves("left", left)), as_state(trace, leaves("right", right))
    return as_nodes(combine(p, q))


class Block:
    """The elements that a reducer folds at once: few enough to stay in cache, and maybe masked.

    Each fold is a loop over the block. Folds that do not need each other's results share one sweep.
    """

    def __init__(self, mask: Traced, *, is_masked: bool) -> None:
        self.trace = mask.trace
        self.is_masked = is_masked
        live = self._leaf("live", BOOL)
        self.selected = mask & live if is_masked else live

    def _leaf(self, role: ops.Role, dtype: DType) -> Traced:
        return Traced(self.trace, leaf(role, dtype))

    def constant(self, value: Any, dtype: DType = FLOAT64) -> Traced:
        return Traced(self.trace, constant(value, dtype))

    def only_selected(self, x: Traced, otherwise: Any) -> Traced:
        return where(self.selected, x, self.constant(otherwise, x.dtype))

    def fold(
        self,
        identity: Sequence[Traced],
        term: Sequence[Traced],
        combine: Combine,
        *,
        step: Combine | None = None,
        kind: str | None = None,
        commutative: bool = True,
    ) -> State:
        """Accumulate `term` with `step` in each lane, then join the lanes with `combine`.

        `term` must be harmless for elements that are not selected.
        """
        trace, start, terms = self.trace, as_nodes(identity), as_nodes(term)
        stepped = trace_combine(step or combine, trace, start, terms)
        combined = trace_combine(combine, trace, start, start)
        return as_state(trace, Fold(start, terms, stepped, combined, kind, commutative).fields())

    def reduce(self, ufunc: np.ufunc, x: Traced) -> Traced:
        """`ufunc.reduce` of the selected elements. min and max are for integers only."""
        kind, identity = _KINDS[ufunc], ufunc.identity
        if identity is None:
            limits = np.iinfo(x.dtype)
            kind, identity = f"{kind}{'si' if limits.min else 'ui'}", limits.max
            identity = limits.min if ufunc is np.maximum else identity
        identity = np.array(identity).astype(x.dtype)
        (result,) = self.fold(
            [self.constant(identity, x.dtype)],
            [self.only_selected(x, identity)],
            lambda p, q: [ufunc(p[0], q[0])],
            kind=kind,
        )
        return result

    def any(self, holds: Traced, x: Traced) -> Traced:
        """Whether a test of `x` holds for any selected element."""
        # LLVM would pack the results of comparisons into bits to OR them, at thrice the cost.
        found: Traced = self.reduce(np.add, holds.astype(lane_integer(x))) != 0
        return found

    def count(self, x: Traced) -> Traced:
        """How many of `x` are selected, as float64."""
        if not self.is_masked:
            return self._leaf("block_size", INT64).astype(FLOAT64)
        one = self.constant(1, lane_integer(x))
        return self.reduce(np.add, one).astype(np.int32).astype(FLOAT64)

    def first(self, x: Traced) -> Traced:
        """The block's first element, selected or not."""
        return Traced(self.trace, node(ops.First(), x.node))

    def unless_short(self, x: Traced) -> Traced:
        """`x`, which planning may replace with 0 in a block of `SHORT_BLOCK` elements or fewer."""
        return Traced(self.trace, node(ops.UnlessShort(), x.node))

    def position(self, x: Traced) -> Traced:
        return self._leaf("position", lane_integer(x))

    def index(self, position: Traced) -> Traced:
        """The flat index, within the reduced axes, of a position in the block."""
        start, step = self._leaf("block_start", INT64), self._leaf("block_step", INT64)
        return start + position.astype(INT64) * step


class SingleElement(Block):
    """A block of one element, through which a block fold serves as `lift`."""

    def __init__(self, selected: Traced) -> None:
        super().__init__(selected, is_masked=True)
        self.selected = selected

    def fold(
        self,
        identity: Sequence[Traced],
        term: Sequence[Traced],
        combine: Combine,
        *,
        step: Combine | None = None,
        kind: str | None = None,
        commutative: bool = True,
    ) -> State:
        return tuple((step or combine)(tuple(identity), tuple(term)))


def lane_integer(x: Traced) -> DType:
    """An integer that can count a block, as wide as `x` so that their lanes line up."""
    return signed(max(x.itemsize, 2))


def larger(a: Traced, b: Traced) -> Traced:
    """`a` if it is the larger, else `b`: one instruction, where np.maximum's rules take several."""
    return where(a > b, a, b)


def greatest(block: Block, x: Traced, floor: float) -> Traced:
    """The largest selected element that is not NaN, or `floor`."""
    start, term = block.constant(floor, x.dtype), block.only_selected(x, floor)
    return block.fold([start], [term], lambda p, q: [larger(q[0], p[0])])[0]
