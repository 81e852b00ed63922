"""Runs scans through one step of a loop: an element, a vector of lanes, or a tile."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from warpfold.generate.scope import Scope, apply_binary
from warpfold.graph import ops
from warpfold.graph.ops import Node
from warpfold.ir.value import Value
from warpfold.lower.lanes import each_row, scan_rows
from warpfold.reducers.algebra import Carry

#: The state of each `carry` node.
Carries = Mapping[Node, Sequence[Value]]


class Scanner:
    """Evaluates the `running` nodes of one step. For a tile, each row repeats its carry."""

    def __init__(self, uniform: Scope, before: Carries) -> None:
        self._uniform, self._before = uniform, before
        #: The carries for the next step.
        self.after = dict(before)
        self._inclusive: dict[Node, Sequence[Value]] = {}

    def value(self, running: Node, scope: Scope) -> Value:
        (carry,), (field, is_exclusive) = running.args, running.expect(ops.Running)
        self.advance(carry, scope)
        before: Value = self._before[carry][field]
        inclusive: Value = self._inclusive[carry][field]
        if not is_exclusive:
            return inclusive
        if len(scope.shape) < 2:
            return before
        width = scope.shape[1]
        return each_row(inclusive, [width, *range(width - 1)], each_row(before, [0] * width))

    def advance(self, carry: Node, scope: Scope) -> None:
        if carry in self._inclusive:
            return
        scan, before = Carry.of(carry), self._before[carry]

        def combine(p: Sequence[Value], q: Sequence[Value]) -> list[Value]:
            return apply_binary(self._uniform, scan.combine, p, q)

        term = scope.values(scan.term)
        if len(scope.shape) < 2:
            self._inclusive[carry] = self.after[carry] = combine(before, term)
            return
        width, held = scope.shape[1], before[0].shape[1]
        spread = [each_row(field, [at % held for at in range(width)]) for field in before]
        self._inclusive[carry] = combine(spread, scan_rows(term, combine))
        self.after[carry] = [each_row(x, [width - 1] * held) for x in self._inclusive[carry]]
