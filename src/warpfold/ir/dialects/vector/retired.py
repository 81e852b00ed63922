"""The `vector` ops that MLIR no longer has. They are read, and replaced by today's."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith
from warpfold.ir.dialects.vector.lanes import BroadcastOp, ExtractOp, InsertOp
from warpfold.ir.fields import Operand, OptionalOperand, Result
from warpfold.ir.types import ScalarType, Type, VectorType, index
from warpfold.ir.value import Value


class _RetiredOp(Operation):
    def replacement(self) -> list[Operation]:
        """Ops of which the last gives this one's result."""
        raise NotImplementedError


class _SplatOp(_RetiredOp):
    name = "vector.splat"
    form = "$value attr-dict : type($res)"
    value = Operand(ScalarType)
    res = Result(VectorType)

    def verify(self) -> None:
        self.require(self.value.type == self.res.element, "needs a value of the element type")

    def replacement(self) -> list[Operation]:
        return [BroadcastOp(self.value, self.res.shape, loc=self.location)]


class _ElementOp(_RetiredOp):
    vector, position = Operand(VectorType), OptionalOperand(ScalarType)
    res = Result()

    def verify(self) -> None:
        fits = len(self.vector.shape) == (self.position is not None)
        self.require(fits, "needs a 1-D vector and a position, or a 0-D vector and none")
        element = index if self.position is None else self.position.element
        self.require(element.is_signless and not element.is_float, "needs an integer position")
        self.require_inferred_types()

    def at(self, *position: Value) -> Operation:
        raise NotImplementedError

    def replacement(self) -> list[Operation]:
        if self.position is None:
            return [self.at()]
        if self.position.type == index:
            return [self.at(self.position)]
        cast = arith.CastOp("arith.index_castui", self.position, index, loc=self.location)
        return [cast, self.at(cast.res)]


class _ExtractElementOp(_ElementOp):
    name = "vector.extractelement"
    form = "$vector[{$position : type($position)}] attr-dict : type($vector)"

    def infer_types(self) -> Sequence[Type]:
        return [self.vector.element]

    def at(self, *position: Value) -> Operation:
        return ExtractOp(self.vector, *position, loc=self.location)


class _InsertElementOp(_ElementOp):
    name = "vector.insertelement"
    form = "$value, $vector[{$position : type($position)}] attr-dict : type($vector)"
    value, vector, position = Operand(), Operand(VectorType), OptionalOperand(ScalarType)

    def infer_types(self) -> Sequence[Type]:
        return [self.vector.type]

    def verify(self) -> None:
        super().verify()
        self.require(self.value.type == self.vector.element, "needs a value of the element type")

    def at(self, *position: Value) -> Operation:
        return InsertOp(self.value, self.vector, *position, loc=self.location)


def replace_retired_ops(module: Operation) -> None:
    """Replace them in place, in a module that has been verified."""
    for block in [block for operation in module.walk() for block in operation.blocks]:
        block.operations = [new for old in block.operations for new in _today(old)]


def _today(operation: Operation) -> list[Operation]:
    if not isinstance(operation, _RetiredOp):
        return [operation]
    *steps, last = operation.replacement()
    last.results, operation.result.owner = operation.results, last
    return [*steps, last]
