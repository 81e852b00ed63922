"""The `cf` dialect: branches between the blocks of a region."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Integers, OfClass, Text
from warpfold.ir.core import Block, Operation
from warpfold.ir.fields import Operand, Operands
from warpfold.ir.literals import Literal, signed_value
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, VectorType, i1, i32, index, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

__all__ = ["AssertOp", "BranchOp", "CondBranchOp", "SwitchOp"]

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


class SwitchOp(JumpOp):
    """Takes the edge of the case that equals `flag`. The default's edge comes first."""

    name = "cf.switch"
    form = "$flag : type($flag), [default: custom(cases)] attr-dict"
    spelled_by_hand = ("case_values", "case_operand_segments")
    successor_counts = range(1, 1 << 31)
    flag, default_arguments, case_arguments = Operand(ScalarType), Operands(), Operands()
    case_values = OfClass[Literal | None](Literal, "dense<...>", default=None)
    argument_counts = Integers[tuple[int, ...]](i32, key="case_operand_segments")

    def __init__(
        self, flag: Value, default: Edge, cases: Mapping[int, Edge], *, loc: Location | None = None
    ) -> None:
        super().__init__((flag, (), ()), loc=loc)
        self._set_edges(list(cases), [default, *cases.values()])

    def _set_edges(self, cases: Sequence[int], edges: Sequence[Edge]) -> None:
        self.successors = [block for block, _ in edges]
        self.default_arguments, *rest = (arguments for _, arguments in edges)
        self.case_arguments = [value for arguments in rest for value in arguments]
        self.argument_counts = tuple(map(len, rest))
        type_ = VectorType((len(cases),), self.flag.element)
        self.case_values = Literal(tuple(cases), type_) if cases else None

    @property
    def cases(self) -> list[int]:
        """The case values, as signed numbers."""
        given = self.case_values.value if self.case_values else ()
        numbers = given if isinstance(given, tuple) else (given,) * len(self.argument_counts)
        return [signed_value(int(number), self.flag.element) for number in numbers]

    @property
    def passed(self) -> list[list[Value]]:
        values = iter(self.case_arguments)
        rest = (list(itertools.islice(values, count)) for count in self.argument_counts)
        return [self.default_arguments, *rest]

    def verify(self) -> None:
        element, counts, count = self.flag.element, self.argument_counts, len(self.successors) - 1
        self.require(not element.is_float and element != index, "needs an integer flag")
        given = self.case_values and self.case_values.type
        fits = given == (VectorType((count,), element) if count else None)
        self.require(fits, f"needs a value of type {element} for each case")
        is_divided = min(counts, default=0) >= 0 and sum(counts) == len(self.case_arguments)
        self.require(is_divided and len(counts) == count, "must share its operands among its cases")
        self.require(len(set(self.cases)) == count, "repeats a case")
        super().verify()

    def spell_cases(self, printer: Printer) -> str:
        default, *edges = map(printer.successor, self.successors, self.passed)
        pairs = zip(self.cases, edges, strict=True)
        return ", ".join([default, *(f"{case}: {edge}" for case, edge in pairs)])

    def parse_cases(self, parser: Parser) -> None:
        cases, edges = [], [parser.successor()]
        while parser.accept(","):
            cases.append(parser.integer())
            parser.expect(":")
            edges.append(parser.successor())
        self._set_edges(cases, edges)


class AssertOp(Operation):
    name = "cf.assert"
    form = "$condition, $message attr-dict"
    condition = Operand(i1)
    message = Text[str](key="msg")

    def __init__(self, condition: Value, message: str, *, loc: Location | None = None) -> None:
        super().__init__([condition], message=message, loc=loc)
