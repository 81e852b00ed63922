"""The `vector` ops that multiply."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.attributes import Keyword
from warpfold.ir.core import Operation
from warpfold.ir.dialects.kinds import KINDS, modernise_kind, require_kind
from warpfold.ir.fields import NUMBER, Operand, OptionalOperand, Result
from warpfold.ir.location import Location
from warpfold.ir.types import Type, VectorType
from warpfold.ir.value import Value, types_of


class FMAOp(Operation):
    """`lhs * rhs + acc`, rounded once."""

    name = "vector.fma"
    form = "$lhs, $rhs, $acc attr-dict : type($lhs)"
    lhs, rhs, acc = Operand(VectorType), Operand(), Operand()
    res = Result()

    def __init__(self, lhs: Value, rhs: Value, acc: Value, *, loc: Location | None = None) -> None:
        super().__init__((lhs, rhs, acc), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type]

    def verify(self) -> None:
        is_alike = set(types_of(self.operands)) == {self.res.type}
        self.require(is_alike and self.lhs.element.is_float, "needs float vectors of one type")


class OuterProductOp(Operation):
    """A row times a row or a scalar, combined with `acc` if there is one. A float sum is fused."""

    name = "vector.outerproduct"
    form = "$lhs, $rhs{, $acc} attr-dict : type($lhs), type($rhs)"
    lhs, rhs, acc = Operand(VectorType), Operand(*NUMBER), OptionalOperand()
    res = Result()
    kind = Keyword[str](KINDS, "#vector.kind<{}>", default="add")

    def __init__(
        self, lhs: Value, rhs: Value, acc: Value | None = None, *, loc: Location | None = None
    ) -> None:
        super().__init__((lhs, rhs, acc), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [VectorType(self.lhs.shape + self.rhs.shape, self.lhs.element)]

    def modernise(self) -> None:
        modernise_kind(self, "kind")

    def verify(self) -> None:
        lhs, rhs = self.lhs, self.rhs
        is_row = len(lhs.shape) == 1 and lhs.element.is_signless
        suits = rhs.type == lhs.element or (len(rhs.shape), rhs.element) == (1, lhs.element)
        self.require(is_row and suits, "needs a row, and a row or scalar of its signless elements")
        self.require_inferred_types()
        fits = self.acc is None or self.acc.type == self.res.type
        self.require(fits, f"needs an accumulator of type {self.res.type}")
        require_kind(self, self.kind, lhs.element)
