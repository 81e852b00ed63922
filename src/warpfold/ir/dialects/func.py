"""The `func` dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from warpfold.ir.attributes import VISIBILITIES, OfClass, Symbol, SymbolName, Visibility
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.fields import Body, Operands, Results
from warpfold.ir.form import signature
from warpfold.ir.literals import SymbolPath
from warpfold.ir.location import Location
from warpfold.ir.printer import words
from warpfold.ir.types import FunctionType, Type, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Name, Parser
    from warpfold.ir.printer import Printer

__all__ = ["CallOp", "FuncOp", "ReturnOp"]


class ExitOp(Operation):
    """A terminator that hands values to the op around it."""

    form = "attr-dict {$values : type($values)}"
    is_terminator = True
    values = Operands()

    def __init__(self, values: Sequence[Value] = (), *, loc: Location | None = None) -> None:
        super().__init__([values], loc=loc)


def require_exits(region: Region, types: Sequence[Type]) -> None:
    for end in region.exits:
        if (given := types_of(end.operands)) != list(types):
            end.require(False, f"must give ({type_list(types)}), not ({type_list(given)})")


#: The attribute of an argument that is C's `restrict`.
NO_ALIAS = "llvm.noalias"


class ReturnOp(ExitOp):
    name = "func.return"


class FunctionOp(Operation):
    """What `func.func` and `gpu.func` share."""

    is_isolated = True
    body = Body(ReturnOp, branches=True, optional=True)
    sym_name = SymbolName[str]()
    function_type = OfClass[FunctionType](FunctionType, "a function type")

    def verify(self) -> None:
        type_ = self.function_type
        require_exits(self.body, type_.results)
        for key, types in (("arg_attrs", type_.inputs), ("res_attrs", type_.results)):
            given = self.attributes.get(key, [{}] * len(types))
            fits = isinstance(given, list) and list(map(type, given)) == [dict] * len(types)
            self.require(fits, f"needs {len(types)} dictionaries in '{key}'")
            are_prefixed = all("." in name for entry in given for name in entry)
            self.require(are_prefixed, "needs a dialect's prefix on attributes in its signature")

    def spell_signature(self, printer: Printer) -> str:
        inputs, results = self.function_type.inputs, self.function_type.results
        arguments = f"({type_list(inputs)})"
        if self.body.blocks:
            arguments = printer.declarations(self.body.arguments[: len(inputs)])
        arrow = f" -> ({type_list(results)})" if results else ""
        return f"{SymbolPath((self.sym_name,))}{arguments}{arrow}"

    def parse_signature(self, parser: Parser) -> list[tuple[Name, Type]]:
        """Read the name and the type, and return the arguments if they are named."""
        named: list[tuple[Name, Type]] = []

        def part() -> tuple[Type, dict[str, Any]]:
            type_ = parser.type()
            return type_, parser.dictionary() if parser.sees("{") else {}

        def argument() -> tuple[Type, dict[str, Any]]:
            name = parser.name() if parser.sees("%") else None
            if name:
                parser.expect(":")
            type_, attributes = part()
            parser.skip_location()
            named.extend([(name, type_)] if name else [])
            return type_, attributes

        self.sym_name = parser.symbol_name()
        inputs, results = parser.bracketed("()", argument), []
        if parser.accept("->"):
            results = parser.bracketed("()", part) if parser.sees("(") else [(parser.type(), {})]
        for key, parts in (("arg_attrs", inputs), ("res_attrs", results)):
            if any(attributes for _, attributes in parts):
                self.attributes[key] = [attributes for _, attributes in parts]
        self.function_type = FunctionType(*(tuple(x for x, _ in y) for y in (inputs, results)))
        return named


class FuncOp(FunctionOp):
    """A function. One with no block is only declared."""

    name = "func.func"
    sym_visibility = Visibility()

    def __init__(
        self,
        sym_name: str,
        argument_types: Sequence[Type],
        result_types: Sequence[Type] = (),
        *,
        loc: Location | None = None,
    ) -> None:
        type_ = FunctionType(tuple(argument_types), tuple(result_types))
        body = Region(Block(argument_types))
        super().__init__(regions=[body], sym_name=sym_name, function_type=type_, loc=loc)

    def verify(self) -> None:
        super().verify()
        if self.body.blocks:
            matches = tuple(types_of(self.body.arguments)) == self.function_type.inputs
            self.require(matches, "needs block arguments of its input types")
        else:
            self.require(self.sym_visibility != "public", "must be private if it has no body")

    def syntax(self, printer: Printer) -> str:
        spelled = ("sym_name", "function_type", "sym_visibility")
        return words(
            self.attributes.get("sym_visibility", ""),
            self.spell_signature(printer),
            printer.dictionary(self, *spelled, keyword="attributes"),
            printer.region(self.body) if self.body.blocks else "",
        )

    def parse(self, parser: Parser) -> None:
        self.sym_visibility = next(filter(parser.accept, VISIBILITIES), "public")
        arguments = self.parse_signature(parser)
        parser.dictionary_of(self, keyword="attributes")
        if parser.sees("{"):
            self.regions = [Region(*parser.region(arguments).blocks or [Block()])]


class CallOp(Operation):
    name = "func.call"
    form = "$callee($arguments) attr-dict : signature"
    arguments = Operands()
    res = Results()
    callee = Symbol[tuple[str, ...]]()

    def __init__(
        self, callee: FuncOp, arguments: Sequence[Value], *, loc: Location | None = None
    ) -> None:
        results = callee.function_type.results
        super().__init__([arguments], results, callee=(callee.sym_name,), loc=loc)

    @property
    def reference(self) -> tuple[str, ...]:
        return self.callee

    def verify_target(self, target: Operation) -> None:
        self.require(isinstance(target, FuncOp), f"must name a func.func, not a {target.name}")
        type_ = target.attributes["function_type"]
        self.require(signature(self) == type_, f"must have its callee's type, {type_}")
