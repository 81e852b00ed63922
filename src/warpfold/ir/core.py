"""The structure of the IR: operations, blocks and regions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from warpfold.ir.attributes import Attribute
from warpfold.ir.fields import Body, Field, OperandField, ResultField
from warpfold.ir.location import Location, VerificationError
from warpfold.ir.types import Type, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

#: The class of each op, by its name in MLIR.
OPERATIONS: dict[str, type[Operation]] = {}

_FIELD_LISTS: dict[type[Field], str] = {
    OperandField: "operand_fields",
    ResultField: "result_fields",
    Body: "region_fields",
}


class Block:
    def __init__(self, argument_types: Sequence[Type] = ()) -> None:
        self.arguments = [Value(type_, self) for type_ in argument_types]
        self.operations: list[Operation] = []

    @property
    def terminator(self) -> Operation | None:
        last = self.operations[-1] if self.operations else None
        return last if last and last.is_terminator else None

    @property
    def successors(self) -> list[Block]:
        return self.operations[-1].successors if self.operations else []

    @property
    def values(self) -> list[Value]:
        """The values that it defines: its arguments, and the results of its own ops."""
        return [*self.arguments, *(x for operation in self.operations for x in operation.results)]


class Region:
    def __init__(self, *blocks: Block) -> None:
        self.blocks = list(blocks)

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    @property
    def arguments(self) -> list[Value]:
        return self.entry.arguments

    @property
    def exits(self) -> list[Operation]:
        """The terminators that leave the region."""
        ends = (block.terminator for block in self.blocks)
        return [end for end in ends if end and not end.successors]

    def walk(self) -> Iterator[Operation]:
        for block in self.blocks:
            for operation in block.operations:
                yield from operation.walk()

    def outside_values(self) -> list[Value]:
        """What its ops use and it does not define, in the order of first use."""
        inside = list(self.walk())
        owners = {*self.blocks, *inside, *(block for x in inside for block in x.blocks)}
        used = dict.fromkeys(value for operation in inside for value in operation.operands)
        return [value for value in used if value.owner not in owners]


class Operation:
    """The base of every op. A subclass declares its parts, its syntax and its rules.

    Declarations (see `fields` and `attributes`) give the named accessors, the generic form and
    the first checks. Operands, results or regions that a subclass declares replace its parent's.
    """

    name: str
    #: The custom syntax, as a template that is both printed and parsed: see `form`.
    form: ClassVar[str | None] = None
    #: Attributes that a `custom(...)` piece of the form spells, so that `attr-dict` does not.
    spelled_by_hand: ClassVar[tuple[str, ...]] = ()
    is_terminator = False
    successor_counts = range(1)
    #: Whether the op's regions may not use values from outside it.
    is_isolated = False
    #: Whether the ops directly inside are symbols that others may name.
    is_symbol_table = False
    #: The name of the only op that may hold this one, if there is such a rule.
    parent_name: ClassVar[str | None] = None

    operand_fields: ClassVar[list[OperandField]] = []
    result_fields: ClassVar[list[ResultField]] = []
    region_fields: ClassVar[list[Body]] = []
    attribute_fields: ClassVar[dict[str, Attribute[Any]]] = {}

    def __init_subclass__(cls) -> None:
        for kind, listed in _FIELD_LISTS.items():
            if fields := [part for part in vars(cls).values() if isinstance(part, kind)]:
                setattr(cls, listed, fields)
            for position, field in enumerate(fields):
                field.position = position
        ancestry = (vars(ancestor).values() for ancestor in reversed(cls.__mro__))
        parts = itertools.chain.from_iterable(ancestry)
        cls.attribute_fields = {x.key: x for x in parts if isinstance(x, Attribute)}
        if "name" in vars(cls):
            OPERATIONS[cls.name] = cls

    def __init__(
        self,
        operands: Sequence[Value | Sequence[Value] | None] = (),
        result_types: Sequence[Type] | None = None,
        regions: Sequence[Region] = (),
        *,
        loc: Location | None = None,
        **attributes: Any,
    ) -> None:
        """`operands` has an entry for each declared operand. Result types left out are inferred."""
        self._clear(loc)
        for field, given in zip(self.operand_fields, operands, strict=True):
            values = field.gather(self, given)
            self.operands += values
            self.segments.append(len(values))
        self.regions += regions
        for name, value in attributes.items():
            setattr(self, name, value)
        self.set_results(self.infer_types() if result_types is None else result_types)

    @classmethod
    def blank(cls, name: str, location: Location | None) -> Operation:
        """An op with no parts yet, for the parser or a copy to fill."""
        operation = cls.__new__(cls)
        operation._clear(location)
        operation.name = name
        operation.segments = [0] * len(cls.operand_fields)
        operation.regions = [Region() for _ in cls.region_fields]
        return operation

    def _clear(self, location: Location | None) -> None:
        self.location = location
        self.operands: list[Value] = []
        #: How many of the operands belong to each declared operand.
        self.segments: list[int] = []
        self.results: list[Value] = []
        self.regions: list[Region] = []
        self.successors: list[Block] = []
        #: By MLIR's names. Declared ones are plain Python values; the rest are as they were parsed.
        self.attributes: dict[str, Any] = {}

    def __str__(self) -> str:
        from warpfold.ir.printer import Printer

        # Only the outermost module is sure to be read without its prefix.
        return Printer().operation(self).removeprefix("builtin.")

    def set_results(self, types: Sequence[Type]) -> None:
        self.results = [Value(type_, self) for type_ in types]

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def stem(self) -> str:
        """The name without its dialect."""
        return self.name.partition(".")[2]

    @property
    def blocks(self) -> list[Block]:
        """The blocks of all its regions."""
        return [block for region in self.regions for block in region.blocks]

    @property
    def bodies(self) -> list[Body]:
        """The declaration of each region."""
        return self.region_fields

    def infer_types(self) -> Sequence[Type]:
        """The result types, from the attributes and the types that the custom form spells."""
        return ()

    def verify(self) -> None:
        """Raise VerificationError if the op breaks a rule that its declarations do not cover."""

    @property
    def reference(self) -> tuple[str, ...] | None:
        """The symbol that the op names, if it names one."""
        return None

    def verify_target(self, target: Operation) -> None:
        """Check the op against the definition of its `reference`."""

    def require(self, condition: bool, rule: str) -> None:
        if not condition:
            raise VerificationError(f"'{self.name}' op {rule}", self.location)

    def require_inferred_types(self) -> None:
        inferred = list(self.infer_types())
        if types_of(self.results) != inferred:
            self.require(False, f"must have a result of type {type_list(inferred)}")

    def syntax(self, printer: Printer) -> str | None:
        """What follows the op's name in the custom form, or None if it only has the generic one."""
        return printer.form(self) if self.form is not None else None

    def parse(self, parser: Parser) -> None:
        """Fill a blank op from what follows its name in the custom form."""
        parser.form(self)

    def modernise(self) -> None:
        """Replace the older spellings that were just parsed with today's."""

    def walk(self) -> Iterator[Operation]:
        """This op and all that it holds, outermost first."""
        yield self
        for region in self.regions:
            yield from region.walk()
