"""The module that holds functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from warpfold.ir.attributes import Flag, SymbolName, Visibility
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.fields import Body
from warpfold.ir.location import Location
from warpfold.ir.printer import words

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

__all__ = ["ModuleOp"]


class SymbolTableOp(Operation):
    """An op whose one block holds definitions."""

    is_isolated = is_symbol_table = True
    body = Body(None)
    sym_visibility = Visibility()

    def verify(self) -> None:
        self.require(not self.body.arguments, "takes no block arguments")

    def spell_body(self, printer: Printer) -> str:
        attributes = printer.dictionary(
            self, "sym_name", *self.spelled_by_hand, keyword="attributes"
        )
        return words(attributes, printer.region(self.body))

    def parse_body(self, parser: Parser) -> None:
        parser.dictionary_of(self, keyword="attributes")
        self.regions = [Region(*parser.region().blocks or [Block()])]


class ModuleOp(SymbolTableOp):
    name = "builtin.module"
    form = "{$sym_name }custom(body)"
    sym_name = SymbolName[str | None](default=None)
    is_gpu_container = Flag(key="gpu.container_module")

    def __init__(self, *, is_gpu_container: bool = False, loc: Location | None = None) -> None:
        super().__init__(regions=[Region(Block())], is_gpu_container=is_gpu_container, loc=loc)

    def verify(self) -> None:
        super().verify()
        for key in self.attributes:
            is_allowed = "." in key or key in self.attribute_fields
            self.require(is_allowed, f"needs a dialect's prefix on the attribute '{key}'")
        if self.is_gpu_container:
            return
        own = (x for x in self.body.entry.operations if not x.is_symbol_table)
        for operation in (y for x in own for y in x.walk()):
            is_launch = operation.name == "gpu.launch_func"
            operation.require(
                not is_launch, "needs the attribute gpu.container_module on its module"
            )
