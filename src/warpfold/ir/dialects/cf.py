"""The `cf` dialect: branches between the blocks of a region."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Integers, Text
from warpfold.ir.core import Block, Operation
from warpfold.ir.fields import Operand, Operands
from warpfold.ir.location import Location
from warpfold.ir.types import i1, i32, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

__all__ = ["AssertOp", "BranchOp", "CondBranchOp"]

#: A block, and the values for its arguments.
Edge = tuple[Block, Sequence[Value]]


class JumpOp(Operation):
    is_terminator = True

    @property
    def passed(self) -> list[list[Value]]:
        """The values for each successor's arguments."""
        raise NotImplementedError

    def verify(self) -> None:
        for block, values in zip(self.successors, self.passed, strict=True):
            wanted = types_of(block.arguments)
            self.require(
                types_of(values) == wanted, f"must pass ({type_list(wanted)}) to its block"
            )

    def spell_edges(self, printer: Printer) -> str:
        return ", ".join(map(printer.successor, self.successors, self.passed))


class BranchOp(JumpOp):
    name = "cf.br"
    form = "custom(edges) attr-dict"
    successor_counts = range(1, 2)
    arguments = Operands()

    def __init__(self, edge: Edge, *, loc: Location | None = None) -> None:
        super().__init__([edge[1]], loc=loc)
        self.successors = [edge[0]]

    @property
    def passed(self) -> list[list[Value]]:
        return [self.arguments]

    def parse_edges(self, parser: Parser) -> None:
        block, self.arguments = parser.successor()
        self.successors = [block]


class CondBranchOp(JumpOp):
    name = "cf.cond_br"
    form = "$condition{ weights($weights)}, custom(edges) attr-dict"
    successor_counts = range(2, 3)
    condition, true_arguments, false_arguments = Operand(i1), Operands(), Operands()
    weights = Integers[tuple[int, ...] | None](i32, key="branch_weights", default=None)

    def __init__(
        self, condition: Value, if_true: Edge, if_false: Edge, *, loc: Location | None = None
    ) -> None:
        super().__init__([condition, if_true[1], if_false[1]], loc=loc)
        self.successors = [if_true[0], if_false[0]]

    @property
    def passed(self) -> list[list[Value]]:
        return [self.true_arguments, self.false_arguments]

    def verify(self) -> None:
        super().verify()
        fits = not self.weights or (len(self.weights) == 2 and any(self.weights))
        self.require(fits, "needs one weight for each block, and not both zero")

    def parse_edges(self, parser: Parser) -> None:
        if_true, self.true_arguments = parser.successor()
        parser.expect(",")
        if_false, self.false_arguments = parser.successor()
        self.successors = [if_true, if_false]


class AssertOp(Operation):
    name = "cf.assert"
    form = "$condition, $message attr-dict"
    condition = Operand(i1)
    message = Text[str](key="msg")

    def __init__(self, condition: Value, message: str, *, loc: Location | None = None) -> None:
        super().__init__([condition], message=message, loc=loc)
