"""The tasks of the `async` dialect. warpfold runs each to its end where it is started."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects.func import ExitOp, require_exits
from warpfold.ir.fields import Body, Operand, Operands, OptionalResult, Result, Results
from warpfold.ir.location import Location
from warpfold.ir.printer import words
from warpfold.ir.types import TokenType, Type, async_token, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Name, Parser
    from warpfold.ir.printer import Printer

__all__ = ["AwaitOp", "ExecuteOp", "YieldOp"]


def _held(operation: Operation, value: Value) -> Type:
    held: Type | None = getattr(value.type, "held", None)
    operation.require(held is not None, f"needs an !async.value, not {value.type}")
    assert held is not None
    return held


class YieldOp(ExitOp):
    name = "async.yield"


class ExecuteOp(Operation):
    """Runs `body` after `dependencies`, on what `inputs` hold. `outputs` hold what it yields."""

    name = "async.execute"
    dependencies, inputs = Operands(async_token), Operands()
    token, outputs = Result(async_token), Results()
    body = Body(YieldOp)

    def __init__(
        self,
        dependencies: Sequence[Value],
        inputs: Sequence[Value],
        yielded: Sequence[Type],
        *,
        loc: Location | None = None,
    ) -> None:
        outputs = (TokenType("!async.value", type_) for type_ in yielded)
        super().__init__((dependencies, inputs), [async_token, *outputs], loc=loc)
        self.regions = [Region(Block([_held(self, x) for x in inputs]))]

    def verify(self) -> None:
        fits = types_of(self.body.arguments) == [_held(self, x) for x in self.inputs]
        self.require(fits, "needs a block argument for what each of its values holds")
        require_exits(self.body, [_held(self, x) for x in self.outputs])

    def syntax(self, printer: Printer) -> str:
        pairs = zip(self.inputs, self.body.arguments, strict=True)
        bound = ", ".join(f"{printer.name(x)} as {printer.name(y)}: {x.type}" for x, y in pairs)
        return words(
            f"[{printer.names(self.dependencies)}]" if self.dependencies else "",
            f"({bound})" if bound else "",
            f"-> ({type_list(types_of(self.outputs))})" if self.outputs else "",
            printer.dictionary(self, keyword="attributes"),
            printer.region(self.body),
        )

    def parse(self, parser: Parser) -> None:
        def binding() -> tuple[Name, Type]:
            start, value = parser.position, parser.operand()
            parser.expect("as")
            name, type_ = parser.declaration()
            parser.declare(value, type_, start)
            self.inputs = [*self.inputs, value]
            return name, _held(self, value)

        if parser.sees("["):
            self.dependencies = parser.bracketed("[]", lambda: parser.operand_of(async_token))
        arguments = parser.bracketed("()", binding) if parser.sees("(") else []
        self.set_results([async_token, *parser.arrow_types()])
        parser.dictionary_of(self, keyword="attributes")
        self.regions = [parser.region(arguments, YieldOp)]


class AwaitOp(Operation):
    """Waits for a token, or for an `!async.value` and gives what it holds."""

    name = "async.await"
    form = "$awaited : type($awaited) attr-dict"
    awaited = Operand()
    res = OptionalResult()

    def __init__(self, awaited: Value, *, loc: Location | None = None) -> None:
        super().__init__([awaited], loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [] if self.awaited.type == async_token else [_held(self, self.awaited)]

    def verify(self) -> None:
        self.require_inferred_types()
