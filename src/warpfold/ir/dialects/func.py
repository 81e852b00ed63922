"""The `func` dialect, and the module that holds functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.core import Attribute, Block, Body, Operation, Region
from warpfold.ir.types import Type

if TYPE_CHECKING:
    from warpfold.ir.printer import Printer


class ModuleOp(Operation):
    name = "module"
    is_isolated = True
    body = Body(0)

    def __init__(self) -> None:
        super().__init__(regions=[Region(Block())])

    def syntax(self, printer: Printer) -> str:
        return printer.block(self.body)


class ReturnOp(Operation):
    name = "func.return"
    is_terminator = True

    def syntax(self, printer: Printer) -> str:
        return printer.typed_names(self.operands)


class FuncOp(Operation):
    """A function that gives its results through memrefs."""

    name = "func.func"
    is_isolated = True
    body = Body(0)
    sym_name = Attribute[str]()

    def __init__(self, sym_name: str, argument_types: Sequence[Type]) -> None:
        super().__init__(regions=[Region(Block(argument_types))], sym_name=sym_name)

    def verify(self) -> None:
        last = self.body.operations[-1:]
        returns = bool(last) and isinstance(last[0], ReturnOp) and not last[0].operands
        self.require(returns, "must end in a func.return of nothing")
        self.require(self.sym_name.isidentifier(), "needs an identifier for its name")

    def syntax(self, printer: Printer) -> str:
        arguments = ", ".join(f"{printer.name(x)}: {x.type}" for x in self.body.arguments)
        return f"@{self.sym_name}({arguments}) {printer.block(self.body)}"
