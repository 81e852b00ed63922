"""Which values of a function are needed, and which are better written where they are used."""

from __future__ import annotations

from collections import Counter

from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import arith, func, gpu, memref, scf, vector
from warpfold.ir.types import index
from warpfold.ir.value import Value
from warpfold.lower.subgroups import is_ballot

_PURE = (
    arith.ConstantOp,
    arith.ElementwiseOp,
    arith.CompareOp,
    arith.CastOp,
    arith.SelectOp,
    gpu.GridIdOp,
    gpu.SubgroupIdOp,
    vector.ExtractOp,
    vector.FromElementsOp,
)


class Uses:
    def __init__(self, body: Block) -> None:
        self._counts: Counter[Value] = Counter()
        #: The block of each value's last use.
        self._users: dict[Value, Block] = {}
        self._homes: dict[Operation, Block] = {}
        self._visit(body)

    def _visit(self, block: Block) -> None:
        for operation in reversed(block.operations):
            self._homes[operation] = block
            if self.is_dead(operation):
                continue
            if isinstance(operation, arith.CastOp) and operation.res.type == index:
                # Such a cast is not written, so its uses are its source's.
                self._counts[operation.source] += self._counts[operation.res]
                self._users[operation.source] = self._users[operation.res]
                continue
            for operand in _spelled_operands(operation):
                self._counts[operand] += 1
                self._users[operand] = block
            for inner in operation.blocks:
                self._visit(inner)

    def is_used(self, value: Value) -> bool:
        return value in self._counts

    def is_dead(self, operation: Operation) -> bool:
        has_no_effect = isinstance(operation, (*_PURE, memref.LoadOp, func.CallOp))
        return has_no_effect and not any(map(self.is_used, operation.results))

    def can_inline(self, value: Value) -> bool:
        """Whether to write a value at its one use. Variables change only at a block's end."""
        maker = value.owner
        if not isinstance(maker, _PURE) or self._counts[value] != 1:
            return False
        block = self._homes[maker]
        # An author's name is kept, unless the value only goes to a variable that has its own.
        return block is self._users[value] and (
            not value.hint or value in block.operations[-1].operands
        )


def _spelled_operands(operation: Operation) -> list[Value]:
    """An op's operands, with those repeated whose text its spelling has more than once."""
    operands = operation.operands
    if is_ballot(operation):
        return []
    if isinstance(operation, scf.ForOp):
        return [*operands, operation.upper, operation.step]
    if isinstance(operation, scf.ConditionOp):
        return [*operands, *operation.arguments]
    if isinstance(operation, arith.CmpFOp) and operation.predicate in ("one", "ueq", "ord", "uno"):
        return operands * 2
    is_repeated = isinstance(operation, vector.ExtractOp | memref.GenericAtomicRMWOp)
    return operands * 2 if is_repeated else operands
