"""The `scf` dialect: structured control flow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Flag, Integers
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects.func import ExitOp, require_exits
from warpfold.ir.fields import Body, Operand, Operands, Results
from warpfold.ir.form import signature
from warpfold.ir.location import Location
from warpfold.ir.printer import words
from warpfold.ir.types import ScalarType, Type, i1, index, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Name, Parser
    from warpfold.ir.printer import Printer

__all__ = ["ConditionOp", "ExecuteRegionOp", "ForOp", "IfOp", "IndexSwitchOp", "WhileOp", "YieldOp"]


class YieldOp(ExitOp):
    name = "scf.yield"


class ConditionOp(Operation):
    name = "scf.condition"
    form = "($condition) attr-dict {$arguments : type($arguments)}"
    is_terminator = True
    condition, arguments = Operand(i1), Operands()

    def __init__(
        self, condition: Value, arguments: Sequence[Value], *, loc: Location | None = None
    ) -> None:
        super().__init__((condition, arguments), loc=loc)


def _spell_results(operation: Operation) -> str:
    return f"-> ({type_list(types_of(operation.results))})" if operation.results else ""


def _parse_bindings(parser: Parser) -> tuple[list[Name], list[Value]]:
    pairs = parser.bracketed("()", parser.binding)
    return [name for name, _ in pairs], [value for _, value in pairs]


def _require_arguments(owner: Operation, region: Region, types: Sequence[Type]) -> None:
    matches = types_of(region.arguments) == list(types)
    owner.require(matches, f"needs block arguments of types ({type_list(types)})")


def _verify_alternatives(owner: Operation) -> None:
    """Each region that is there takes nothing, and gives the op's results."""
    for region in owner.regions:
        if region.blocks:
            _require_arguments(owner, region, ())
            require_exits(region, types_of(owner.results))


class ForOp(Operation):
    name = "scf.for"
    lower, upper, step = Operand(ScalarType), Operand(ScalarType), Operand(ScalarType)
    initial = Operands()
    res = Results()
    body = Body(YieldOp)
    is_unsigned = Flag(key="unsignedCmp")

    def __init__(
        self,
        lower: Value,
        upper: Value,
        step: Value,
        initial: Sequence[Value] = (),
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__((lower, upper, step, initial), loc=loc)
        self.regions = [Region(Block(types_of([lower, *initial])))]

    def infer_types(self) -> Sequence[Type]:
        return types_of(self.initial)

    def verify(self) -> None:
        counter = self.lower.element
        suits = types_of(self.operands[:3]) == [counter] * 3 and not counter.is_float
        self.require(suits and counter.is_signless, "needs bounds and a step of one integer type")
        self.require_inferred_types()
        _require_arguments(self, self.body, [counter, *types_of(self.initial)])
        require_exits(self.body, types_of(self.results))

    def syntax(self, printer: Printer) -> str:
        counter, *carried = self.body.arguments
        lower, upper, step = map(printer.name, self.operands[:3])
        return words(
            "unsigned" if self.is_unsigned else "",
            f"{printer.name(counter)} = {lower} to {upper} step {step}",
            f"iter_args{printer.bindings(carried, self.initial)}" if carried else "",
            _spell_results(self),
            "" if counter.type == index else f": {counter.type}",
            printer.region(self.body),
            printer.dictionary(self, "unsignedCmp"),
        )

    def parse(self, parser: Parser) -> None:
        self.is_unsigned = parser.accept("unsigned")
        counter, lower = parser.binding()
        parser.expect("to")
        upper = parser.operand()
        parser.expect("step")
        step, start = parser.operand(), parser.position
        names, initial = _parse_bindings(parser) if parser.accept("iter_args") else ([], [])
        self.set_results(parser.arrow_types())
        types = [parser.type() if parser.accept(":") else index, *types_of(self.results)]
        parser.declare_all([lower, upper, step, *initial], [types[0]] * 2 + types, start)
        self.lower, self.upper, self.step, self.initial = lower, upper, step, initial
        self.regions = [parser.region(list(zip([counter, *names], types, strict=True)), YieldOp)]
        parser.dictionary_of(self)


class IfOp(Operation):
    name = "scf.if"
    condition = Operand(i1)
    res = Results()
    then_body, else_body = Body(YieldOp), Body(YieldOp, optional=True)

    def __init__(
        self,
        condition: Value,
        result_types: Sequence[Type],
        then_body: Block,
        else_body: Block | None = None,
        *,
        loc: Location | None = None,
    ) -> None:
        regions = [Region(then_body), Region(else_body) if else_body else Region()]
        super().__init__([condition], result_types, regions, loc=loc)

    def verify(self) -> None:
        self.require(
            bool(self.else_body.blocks) or not self.results, "needs an else for its results"
        )
        _verify_alternatives(self)

    def syntax(self, printer: Printer) -> str:
        return words(
            printer.name(self.condition),
            _spell_results(self),
            printer.region(self.then_body),
            f"else {printer.region(self.else_body)}" if self.else_body.blocks else "",
            printer.dictionary(self),
        )

    def parse(self, parser: Parser) -> None:
        self.condition = parser.operand_of(i1)
        self.set_results(parser.arrow_types())
        self.regions[0] = parser.region((), YieldOp)
        if parser.accept("else"):
            self.regions[1] = parser.region((), YieldOp)
        parser.dictionary_of(self)


class WhileOp(Operation):
    """`before` decides whether to go on, and passes values to `after` or else to the results."""

    name = "scf.while"
    initial = Operands()
    res = Results()
    before, after = Body(ConditionOp), Body(YieldOp)

    def __init__(self, initial: Sequence[Value], *, loc: Location | None = None) -> None:
        super().__init__([initial], loc=loc)
        self.regions = [Region(Block(types_of(initial))) for _ in self.region_fields]

    def infer_types(self) -> Sequence[Type]:
        return types_of(self.initial)

    def verify(self) -> None:
        _require_arguments(self, self.before, types_of(self.initial))
        require_exits(self.before, [i1, *types_of(self.results)])
        _require_arguments(self, self.after, types_of(self.results))
        require_exits(self.after, types_of(self.initial))

    def syntax(self, printer: Printer) -> str:
        return words(
            printer.bindings(self.before.arguments, self.initial) if self.initial else "",
            f": {signature(self)} {printer.region(self.before)}",
            f"do {printer.region(self.after, labelled=True)}",
            printer.dictionary(self, keyword="attributes"),
        )

    def parse(self, parser: Parser) -> None:
        names, self.initial = _parse_bindings(parser) if parser.sees("(") else ([], [])
        parser.expect(":")
        parser.signature(self)
        self.regions[0] = parser.region(list(zip(names, types_of(self.initial), strict=True)))
        parser.expect("do")
        self.regions[1] = parser.region()
        parser.dictionary_of(self, keyword="attributes")


class IndexSwitchOp(Operation):
    """Runs the region of the case that equals `selector`. The default's region comes first."""

    name = "scf.index_switch"
    selector = Operand(index)
    res = Results()
    default = Body(YieldOp)
    cases = Integers[tuple[int, ...]]()

    def __init__(
        self,
        selector: Value,
        result_types: Sequence[Type],
        default: Block,
        cases: Mapping[int, Block],
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__([selector], result_types, loc=loc)
        self.regions = [Region(block) for block in (default, *cases.values())]
        self.cases = tuple(cases)

    @property
    def bodies(self) -> list[Body]:
        return self.region_fields * (1 + len(self.cases))

    def verify(self) -> None:
        self.require(len(set(self.cases)) == len(self.cases), "repeats a case")
        _verify_alternatives(self)

    def syntax(self, printer: Printer) -> str:
        results = f"-> {type_list(types_of(self.results))}" if self.results else ""
        lines = [words(printer.name(self.selector), printer.dictionary(self, "cases"), results)]
        for case, region in zip(self.cases, self.regions[1:], strict=True):
            lines.append(f"case {case} {printer.region(region)}")
        return "\n".join([*lines, f"default {printer.region(self.default)}"])

    def parse(self, parser: Parser) -> None:
        self.selector = parser.operand_of(index)
        parser.dictionary_of(self)
        self.set_results(parser.separated(parser.type) if parser.accept("->") else [])
        cases = []
        while parser.one_of("case", "default") == "case":
            cases.append(parser.integer())
            self.regions.append(parser.region())
        self.cases, self.default = tuple(cases), parser.region((), YieldOp)


class ExecuteRegionOp(Operation):
    """Runs its region once, which lets branches into an op that takes only one block."""

    name = "scf.execute_region"
    form = "custom(results) $no_inline $body attr-dict"
    res = Results()
    body = Body(YieldOp, branches=True)
    no_inline = Flag()

    def __init__(
        self, result_types: Sequence[Type], body: Region, *, loc: Location | None = None
    ) -> None:
        super().__init__((), result_types, [body], loc=loc)

    def verify(self) -> None:
        _verify_alternatives(self)

    def spell_results(self, printer: Printer) -> str:
        return _spell_results(self)

    def parse_results(self, parser: Parser) -> None:
        self.set_results(parser.arrow_types())
