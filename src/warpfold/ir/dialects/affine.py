"""The ops of the `affine` dialect that only compute an index."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from warpfold.ir.affine_maps import evaluate, read_map
from warpfold.ir.attributes import OfClass
from warpfold.ir.core import Operation
from warpfold.ir.fields import Operands, Result
from warpfold.ir.literals import Spelled
from warpfold.ir.location import Location
from warpfold.ir.types import Type, index
from warpfold.ir.value import Value

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

__all__ = ["ApplyOp", "MaxOp", "MinOp"]

T = TypeVar("T")


class MapOp(Operation):
    """`inputs` has a value for each of the map's dimensions, then one for each of its symbols."""

    form = "$map custom(inputs) attr-dict"
    inputs = Operands(index)
    res = Result(index)
    map = OfClass[Spelled](Spelled, "an affine map")
    #: The `arith` op that joins the map's results, if it may have several.
    joined_by = ""

    def __init__(self, map: str, inputs: Sequence[Value], *, loc: Location | None = None) -> None:
        """`map` is text, such as "affine_map<(i)[n] -> (i * 4 + n)>"."""
        super().__init__([inputs], map=Spelled(map), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [index]

    def verify(self) -> None:
        dimensions, symbols, results = read_map(self, self.map)
        fits = len(self.inputs) == dimensions + symbols
        self.require(fits, "needs one operand for each dimension and symbol of its map")
        self.require(bool(results), "needs a map with a result")
        self.require(len(results) == 1 or bool(self.joined_by), "needs a map with one result")

    def compute(
        self, inputs: Sequence[T], constant: Callable[[int], T], apply: Callable[[str, T, T], T]
    ) -> T:
        """The result, on numbers of any kind. `apply` computes an `arith` op, given its name."""
        results = (evaluate(x, inputs, constant, apply) for x in read_map(self, self.map).results)
        return functools.reduce(functools.partial(apply, self.joined_by), results)

    def spell_inputs(self, printer: Printer) -> str:
        count = read_map(self, self.map).dimension_count
        dimensions, symbols = map(printer.names, (self.inputs[:count], self.inputs[count:]))
        return f"({dimensions})[{symbols}]" if symbols else f"({dimensions})"

    def parse_inputs(self, parser: Parser) -> None:
        operand = functools.partial(parser.operand_of, index)
        dimensions = parser.bracketed("()", operand)
        self.inputs = dimensions + (parser.bracketed("[]", operand) if parser.sees("[") else [])
        self.attribute_fields["map"].check(self)
        count = read_map(self, self.map).dimension_count
        self.require(len(dimensions) == count, f"needs {count} operands in its parentheses")


class ApplyOp(MapOp):
    name = "affine.apply"


class MinOp(MapOp):
    name = "affine.min"
    joined_by = "arith.minsi"


class MaxOp(MapOp):
    name = "affine.max"
    joined_by = "arith.maxsi"
