"""The `scf` dialect: structured control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.core import Block, Body, Operand, Operands, Operation, Region, Value, types_of
from warpfold.ir.types import Type, i1, index

if TYPE_CHECKING:
    from warpfold.ir.printer import Printer


class YieldOp(Operation):
    name = "scf.yield"
    is_terminator = True

    def syntax(self, printer: Printer) -> str:
        return printer.typed_names(self.operands)


class ConditionOp(Operation):
    name = "scf.condition"
    is_terminator = True
    condition, arguments = Operand(0), Operands(1)

    def verify(self) -> None:
        self.require(self.condition.type == i1, "needs an i1 condition")

    def syntax(self, printer: Printer) -> str:
        return f"({printer.name(self.condition)}) {printer.typed_names(self.arguments)}"


def _require_yield(owner: Operation, block: Block) -> None:
    last = block.operations[-1] if block.operations else None
    matches = isinstance(last, YieldOp) and types_of(last.operands) == types_of(owner.results)
    owner.require(matches, "must yield values of its result types")


def _type_list(values: Sequence[Value]) -> str:
    return f"({', '.join(str(value.type) for value in values)})"


def _bindings(printer: Printer, names: Sequence[Value], values: Sequence[Value]) -> str:
    pairs = zip(names, values, strict=True)
    return f"({', '.join(f'{printer.name(x)} = {printer.name(y)}' for x, y in pairs)})"


class ForOp(Operation):
    name = "scf.for"
    lower, upper, step, initial = Operand(0), Operand(1), Operand(2), Operands(3)
    body = Body(0)

    def __init__(self, lower: Value, upper: Value, step: Value, initial: Sequence[Value]) -> None:
        body = Block([index, *types_of(initial)])
        super().__init__((lower, upper, step, *initial), types_of(initial), [Region(body)])

    def verify(self) -> None:
        self.require(types_of(self.operands[:3]) == [index] * 3, "needs bounds of type index")
        _require_yield(self, self.body)

    def syntax(self, printer: Printer) -> str:
        counter, *carried = self.body.arguments
        lower, upper, step = (printer.name(x) for x in self.operands[:3])
        text = f"{printer.name(counter)} = {lower} to {upper} step {step}"
        if carried:
            text += f" iter_args{_bindings(printer, carried, self.initial)}"
            text += f" -> {_type_list(carried)}"
        return f"{text} {printer.block(self.body)}"


class IfOp(Operation):
    name = "scf.if"
    condition = Operand(0)
    then_body, else_body = Body(0), Body(1)

    def __init__(
        self, condition: Value, result_types: Sequence[Type], then_body: Block, else_body: Block
    ) -> None:
        super().__init__([condition], result_types, [Region(then_body), Region(else_body)])

    def verify(self) -> None:
        self.require(self.condition.type == i1, "needs an i1 condition")
        _require_yield(self, self.then_body)
        _require_yield(self, self.else_body)

    def syntax(self, printer: Printer) -> str:
        results = f" -> {_type_list(self.results)}" if self.results else ""
        branches = f"{printer.block(self.then_body)} else {printer.block(self.else_body)}"
        return f"{printer.name(self.condition)}{results} {branches}"


class WhileOp(Operation):
    """A loop whose two regions carry values of the same types."""

    name = "scf.while"
    before, after = Body(0), Body(1)

    def __init__(self, initial: Sequence[Value]) -> None:
        types = types_of(initial)
        super().__init__(initial, types, [Region(Block(types)), Region(Block(types))])

    def verify(self) -> None:
        last = self.before.operations[-1] if self.before.operations else None
        passes = isinstance(last, ConditionOp) and types_of(last.arguments) == types_of(
            self.results
        )
        self.require(passes, "must pass values of its result types to scf.condition")
        _require_yield(self, self.after)

    def syntax(self, printer: Printer) -> str:
        types = _type_list(self.results)
        bindings = _bindings(printer, self.before.arguments, self.operands)
        regions = f"{printer.block(self.before)} do {printer.block(self.after, labelled=True)}"
        return f"{bindings} : {types} -> {types} {regions}"
