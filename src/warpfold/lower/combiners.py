"""Emits the combination of two states, by a collective's kind or by its region."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.core import Block
from warpfold.ir.dialects import func
from warpfold.ir.dialects.gpu.collectives import CollectiveOp
from warpfold.ir.dialects.kinds import kinds_for
from warpfold.ir.value import Value, types_of
from warpfold.lower.copies import deep_copy
from warpfold.lower.sites import Site

#: The values that one thread brings to a collective.
State = Sequence[Value]


class Combiner:
    is_commutative = False

    def combine(self, earlier: State, later: State) -> State:
        raise NotImplementedError

    def combine_if(self, condition: Value, earlier: State, later: State, otherwise: State) -> State:
        """Where the condition fails, `earlier` and `later` may hold anything."""
        return build.if_else(condition, lambda: self.combine(earlier, later), lambda: otherwise)


def combiner_of(operation: CollectiveOp, site: Site) -> Combiner:
    """A region of several blocks is moved out of the op, which the caller must then remove."""
    if operation.op is not None:
        return _ByKind(operation.op)
    (body,) = operation.regions
    return _Inlined(body.entry) if len(body.blocks) == 1 else _Outlined(operation, site)


class _ByKind(Combiner):
    def __init__(self, kind: str) -> None:
        self._kind = kind
        # Between zeros of opposite sign, these two may choose by position.
        self.is_commutative = kind not in ("minnumf", "maxnumf")

    def combine(self, earlier: State, later: State) -> State:
        pairs = zip(earlier, later, strict=True)
        return [build.apply(kinds_for(a.element)[self._kind], a, b) for a, b in pairs]

    def combine_if(self, condition: Value, earlier: State, later: State, otherwise: State) -> State:
        # No kind can fail, whatever it is given, so there is no need to branch.
        return build.select_each(condition, self.combine(earlier, later), otherwise)


class _Inlined(Combiner):
    def __init__(self, block: Block) -> None:
        self._block = block

    def combine(self, earlier: State, later: State) -> State:
        values = dict(zip(self._block.arguments, [*earlier, *later], strict=True))
        *operations, end = self._block.operations
        for operation in operations:
            build.emit(deep_copy(operation, values))
        return [values[value] for value in end.operands]


class _Outlined(Combiner):
    """Calls a private function, as the `scf` regions around the op can hold only one block."""

    def __init__(self, operation: CollectiveOp, site: Site) -> None:
        state = types_of(operation.results)
        name = site.fresh_symbol("combine")
        self._function = func.FuncOp(name, state * 2, state, loc=operation.location)
        self._function.sym_visibility = "private"
        self._function.regions = operation.regions
        for block in self._function.body.blocks:
            if not block.successors:
                end = block.operations.pop()
                block.operations.append(func.ReturnOp(end.operands, loc=end.location))
        site.define(self._function)

    def combine(self, earlier: State, later: State) -> State:
        return build.emit(func.CallOp(self._function, [*earlier, *later])).results
