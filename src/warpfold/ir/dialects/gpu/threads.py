"""The `gpu` ops that each thread does alone: asking where it is, and printing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Integer, Keyword, Text
from warpfold.ir.core import OPERATIONS, Operation
from warpfold.ir.fields import Operands, Result
from warpfold.ir.location import Location
from warpfold.ir.types import WORKGROUP, MemRefType, ScalarType, Type, i8, index
from warpfold.ir.value import Value

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

DIMENSIONS = ("x", "y", "z")
#: A size or a position along each of them.
Triple = tuple[int, int, int]

_OPERAND_ON_THIS_LINE = re.compile(r"[ \t]*%")


class _IdOp(Operation):
    res = Result(index)
    upper_bound = Integer[int | None](index, default=None)

    def infer_types(self) -> Sequence[Type]:
        return [index]

    def verify(self) -> None:
        self.require(OPERATIONS.get(self.name) is type(self), "is not one of this class's ops")


class GridIdOp(_IdOp):
    """By `name`: gpu.thread_id, gpu.block_id, gpu.block_dim, gpu.grid_dim or gpu.global_id."""

    form = "$dimension {upper_bound $upper_bound} attr-dict"
    dimension = Keyword[str](DIMENSIONS, "#gpu<dim {}>")

    def __init__(self, name: str, dimension: str, *, loc: Location | None = None) -> None:
        self.name = name
        super().__init__(dimension=dimension, loc=loc)


class SubgroupIdOp(_IdOp):
    """By `name`: gpu.lane_id, gpu.subgroup_id, gpu.num_subgroups or gpu.subgroup_size.

    A workgroup's threads are numbered x + dimX * (y + dimY * z), and fill subgroups in that order.
    """

    form = "{upper_bound $upper_bound} attr-dict custom(type)"

    def __init__(self, name: str, *, loc: Location | None = None) -> None:
        self.name = name
        super().__init__(loc=loc)

    def spell_type(self, printer: Printer) -> str:
        return "" if self.name == "gpu.lane_id" else ": index"

    def parse_type(self, parser: Parser) -> None:
        if parser.accept(":"):
            self.set_results([parser.type()])


for _name in ("thread_id", "block_id", "block_dim", "grid_dim", "global_id"):
    OPERATIONS[f"gpu.{_name}"] = GridIdOp
for _name in ("lane_id", "subgroup_id", "num_subgroups", "subgroup_size"):
    OPERATIONS[f"gpu.{_name}"] = SubgroupIdOp


class DynamicSharedMemoryOp(Operation):
    """The bytes that the launch asked for with `dynamic_shared_memory_size`."""

    name = "gpu.dynamic_shared_memory"
    form = "attr-dict : type($res)"
    res = Result(MemRefType((None,), i8, space=WORKGROUP))

    def __init__(self, *, loc: Location | None = None) -> None:
        super().__init__((), [MemRefType((None,), i8, space=WORKGROUP)], loc=loc)


class PrintfOp(Operation):
    name = "gpu.printf"
    form = "$format attr-dict custom(arguments)"
    arguments = Operands(ScalarType)
    format = Text[str]()

    def __init__(self, format: str, *arguments: Value, loc: Location | None = None) -> None:
        super().__init__([arguments], format=format, loc=loc)

    def spell_arguments(self, printer: Printer) -> str:
        return f", {printer.typed_names(self.arguments)}" if self.arguments else ""

    def parse_arguments(self, parser: Parser) -> None:
        # The comma is newer than the op.
        if parser.accept(",") or _OPERAND_ON_THIS_LINE.match(parser.text, parser.previous_end):
            self.arguments = parser.typed_operands()
