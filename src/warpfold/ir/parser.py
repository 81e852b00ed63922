"""Reads MLIR text, in custom and generic form. Each op reads the rest of its custom form."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from warpfold.ir import limits
from warpfold.ir.core import OPERATIONS, Block, Operation, Region
from warpfold.ir.dialects import load_dialects
from warpfold.ir.dialects.builtin import ModuleOp
from warpfold.ir.dialects.vector.retired import replace_retired_ops
from warpfold.ir.form import form_of
from warpfold.ir.literals import DenseArray, Literal, spell_string
from warpfold.ir.location import Location, ParseError
from warpfold.ir.type_parser import TypeParser
from warpfold.ir.types import FunctionType, ScalarType, Type, VectorType
from warpfold.ir.value import Value
from warpfold.ir.verifier import verify

_SUFFIX = r"(?:[0-9]+|[A-Za-z_$.-][A-Za-z0-9_$.-]*)"
_VALUE = re.compile(f"%{_SUFFIX}")
_RESULT_NUMBER = re.compile(r"#([0-9]{1,9})")
_LABEL = re.compile(rf"\^{_SUFFIX}")
#: A number is a common mistake here, which is best named as one.
_MEANT_AS_OPERAND = re.compile(r"%|-?[0-9]")
#: Dialects whose ops may go without their prefix.
_IMPLIED_DIALECTS = ("", "builtin.", "func.")
#: Today's name and the older one for how many operands each declared operand has.
_SEGMENT_KEYS = ("operandSegmentSizes", "operand_segment_sizes")
#: The type of a value that is used before its definition, until the text gives it.
_UNKNOWN = ScalarType("a type not yet known", 1)


class Name(NamedTuple):
    """A value's name, read ahead of the definition that it belongs to."""

    text: str
    position: int


@dataclass
class _Scope:
    """What is known of the region being read."""

    names: list[str] = field(default_factory=list)
    blocks: dict[str, Block] = field(default_factory=dict)
    #: Where each label that is not defined yet was first used.
    awaited: dict[str, int] = field(default_factory=dict)


class Parser(TypeParser):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self._values: dict[str, list[Value]] = {}
        #: Values that were used before their definition, as a later block may hold it.
        self._awaited: dict[tuple[str, int], tuple[Value, int]] = {}
        self._scopes = [_Scope()]
        self._open_operations: list[Operation] = []

    def module(self) -> ModuleOp:
        module = ModuleOp(loc=self.location(0))
        operations = module.body.entry.operations
        while not self.is_done:
            if self.sees("#") or self.sees("!"):
                self.alias_definition()
            else:
                operations.append(self._operation())
        self._require_values_defined()
        if len(operations) == 1 and isinstance(operations[0], ModuleOp):
            return operations[0]
        return module

    def _operation(self) -> Operation:
        start = self.position
        names = self.separated(self._result_name) if self.sees("%") else []
        if names:
            self.expect("=")
        is_generic = self.sees('"')
        operation = self._blank_operation()
        self._check_brace_before(operation, start)
        self._open_operations.append(operation)
        if is_generic:
            self._generic(operation)
        else:
            operation.parse(self)
        self._open_operations.pop()
        for key in _SEGMENT_KEYS:
            operation.attributes.pop(key, None)
        operation.modernise()
        self.skip_location()
        if names and (named := sum(count for _, count in names)) != len(operation.results):
            count = len(operation.results)
            self.fail(f"'{operation.name}' has {count} results, and {named} are named", start)
        at = 0
        for name, count in names:
            self._define(name, operation.results, range(at, at + count))
            at += count
        if "sym_name" in operation.attribute_fields:
            self._require_values_defined()
        return operation

    def _check_brace_before(self, operation: Operation, start: int) -> None:
        """Report a function that starts inside another, which then lacks its closing brace."""
        name, around = operation.attribute_fields.get("sym_name"), self._open_operations
        if name and name.is_required and around and not around[-1].is_symbol_table:
            place = f"'{operation.name}' cannot be inside '{around[-1].name}'"
            self.fail(f"{place}; is a '}}' missing before it?", start)

    def _result_name(self) -> tuple[Name, int]:
        name, count = self.name(), self.integer() if self.accept(":") else 1
        if count < 1:
            self.fail("a name stands for at least one result", name.position)
        return name, count

    def _blank_operation(self) -> Operation:
        start, name = self.position, self.name_or_string("an operation")
        known = [prefix + name for prefix in _IMPLIED_DIALECTS if prefix + name in OPERATIONS]
        if not known:
            shown = spell_string(name[:60])[1:-1]
            alike = difflib.get_close_matches(shown, OPERATIONS, n=1, cutoff=0.9)
            advice = f"; did you mean '{alike[0]}'?" if alike else ""
            self.fail(f"the op '{shown}' is unknown or not supported{advice}", start)
        return OPERATIONS[known[0]].blank(known[0], self.location(start))

    def form(self, operation: Operation) -> None:
        if operation.form is None:
            self.fail(f"'{operation.name}' has only the generic form")
        form = form_of(operation)
        form.parse(operation, self)
        if not operation.results and not form.has_signature:
            operation.set_results(operation.infer_types())

    def _generic(self, operation: Operation) -> None:
        operation.operands = self.bracketed("()", self.operand)
        if self.sees("["):
            operation.successors = self.bracketed("[]", self.label)
        if self.accept("<"):
            self.dictionary_of(operation)
            self.expect(">")
        operation.regions = []
        if self.accept("("):
            operation.regions = self.separated(self.region)
            self.expect(")")
        self.dictionary_of(operation)
        self.expect(":")
        self.signature(operation)
        operation.segments = _segments(operation)

    def signature(self, operation: Operation) -> None:
        start, type_ = self.position, self.type_of_kind("a function type", FunctionType)
        self.declare_all(operation.operands, type_.inputs, start)
        operation.set_results(type_.results)

    def dictionary_of(self, operation: Operation, *, keyword: str = "") -> None:
        """Attributes in braces, after `keyword` if there is one. They may be left out."""
        if self.accept(keyword) if keyword else self.sees("{"):
            self.set_attributes(operation, self.dictionary())

    def set_attributes(self, operation: Operation, entries: dict[str, Any]) -> None:
        for key, value in entries.items():
            if declared := operation.attribute_fields.get(key):
                declared.__set__(operation, declared.decode(value))
            else:
                operation.attributes[key] = value

    def name(self) -> Name:
        start = self.position
        return Name(self.token(_VALUE, "a value such as %x"), start)

    def operand(self) -> Value:
        text, start = self.name()
        number = int(found[1]) if (found := self.match(_RESULT_NUMBER)) else 0
        if text not in self._values:
            awaited = Value(_UNKNOWN, Block(), text[1:])
            return self._awaited.setdefault((text, number), (awaited, start))[0]
        if number >= len(self._values[text]):
            self.fail(f"{text} has no result #{number}", start)
        return self._values[text][number]

    def operand_of(self, type_: Type) -> Value:
        start, value = self.position, self.operand()
        self.declare(value, type_, start)
        return value

    def binding(self) -> tuple[Name, Value]:
        name = self.name()
        self.expect("=")
        return name, self.operand()

    def operands(self) -> list[Value]:
        """Any number of operands. A comma that leads to something else is left."""
        values = [self.operand()] if self.sees_pattern(_MEANT_AS_OPERAND) else []
        while values and self.sees_pattern(_MEANT_AS_OPERAND, after=","):
            self.expect(",")
            values.append(self.operand())
        return values

    def declare(self, value: Value, type_: Type, position: int) -> None:
        """Take the type that the text gives for an operand, and check it against any known one."""
        if value.type is not _UNKNOWN and value.type != type_:
            self.fail(f"%{value.hint} has type {value.type}, not {type_}", position)
        value.type = type_

    def declare_all(self, values: Sequence[Value], types: Sequence[Type], position: int) -> None:
        if len(values) != len(types):
            self.fail(
                f"there are {len(values)} operands, and {len(types)} types for them", position
            )
        for value, type_ in zip(values, types, strict=True):
            self.declare(value, type_, position)

    def types_of(self, values: Sequence[Value]) -> None:
        for at, value in enumerate(values):
            if at:
                self.expect(",")
            start = self.position
            self.declare(value, self.type(), start)

    def typed_operands(self) -> list[Value]:
        """`%a, %b : f32, i32`, or nothing."""
        if values := self.operands():
            self.expect(":")
            self.types_of(values)
        return values

    def declaration(self) -> tuple[Name, Type]:
        name = self.name()
        self.expect(":")
        type_ = self.type()
        self.skip_location()
        return name, type_

    def _define(self, name: Name, values: list[Value], places: range) -> None:
        """Name some of `values`. Where one was awaited, the value that was used takes its place."""
        if name.text in self._values:
            self.fail(f"{name.text} is defined twice", name.position)
        for number, at in enumerate(places):
            values[at].hint = name.text[1:]
            if awaited := self._awaited.pop((name.text, number), None):
                used, position = awaited
                if used.type is not _UNKNOWN:
                    self.declare(values[at], used.type, position)
                used.type, used.owner = values[at].type, values[at].owner
                values[at] = used
        self._values[name.text] = [values[at] for at in places]
        self._scopes[-1].names.append(name.text)

    def _require_values_defined(self) -> None:
        for (name, _), (_, position) in self._awaited.items():
            self.fail(f"{name} is not defined", position)

    def label(self) -> Block:
        """The block that a branch leads to."""
        start, text, scope = self.position, self.token(_LABEL, "a block's label"), self._scopes[-1]
        if text not in scope.blocks:
            scope.blocks[text], scope.awaited[text] = Block(), start
        return scope.blocks[text]

    def successor(self) -> tuple[Block, list[Value]]:
        block, arguments = self.label(), []
        if self.accept("("):
            arguments = self.typed_operands()
            self.expect(")")
        return block, arguments

    def region(
        self,
        arguments: Sequence[tuple[Name, Type]] = (),
        implied_end: type[Operation] | None = None,
    ) -> Region:
        """A region in braces. `arguments` are those that the op's own syntax has named."""
        start = self.position
        self.expect("{")
        region, scope = Region(), _Scope()
        self._scopes.append(scope)
        with self.nested():
            if arguments or (not self.sees("^") and (implied_end or not self.sees("}"))):
                region.blocks.append(self._block(Block(), arguments))
            while self.sees("^"):
                region.blocks.append(self._labelled_block(scope))
        if self.is_done:
            self.fail("this '{' is never closed", start)
        for label, position in scope.awaited.items():
            self.fail(f"the block {label} is not defined", position)
        if implied_end and not region.blocks[-1].terminator:
            region.blocks[-1].operations.append(implied_end(loc=self.location()))
        self.expect("}")
        for name in self._scopes.pop().names:
            del self._values[name]
        return region

    def _labelled_block(self, scope: _Scope) -> Block:
        start, label = self.position, self.token(_LABEL, "a block's label")
        if label in scope.blocks and scope.awaited.pop(label, None) is None:
            self.fail(f"the block {label} is defined twice", start)
        arguments = self.bracketed("()", self.declaration) if self.sees("(") else []
        self.expect(":")
        return self._block(scope.blocks.setdefault(label, Block()), arguments)

    def _block(self, block: Block, arguments: Sequence[tuple[Name, Type]]) -> Block:
        block.arguments = [Value(type_, block) for _, type_ in arguments]
        for at, (name, _) in enumerate(arguments):
            self._define(name, block.arguments, range(at, at + 1))
        while not (self.sees("}") or self.sees("^") or self.is_done):
            block.operations.append(self._operation())
        return block


def _segments(operation: Operation) -> list[int]:
    """How a generic op's operands divide among those that its class declares."""
    fields, total = operation.operand_fields, len(operation.operands)
    given = next(filter(None, map(operation.attributes.get, _SEGMENT_KEYS)), None)
    if isinstance(given, Literal) and isinstance(given.type, VectorType):
        is_splat = not isinstance(given.value, tuple)
        numbers: Any = (given.value,) * len(fields) if is_splat else given.value
        given = DenseArray(numbers, given.type.element)
    if isinstance(given, DenseArray) and not given.element.is_float:
        sizes = [int(size) for size in given.values]
    else:
        sizes = [declared.counts.start for declared in fields]
        flexible = [declared.position for declared in fields if len(declared.counts) > 1]
        operation.require(len(flexible) < 2, "needs the attribute 'operandSegmentSizes'")
        for position in flexible:
            sizes[position] = max(total - sum(sizes), 0)
    fits = len(sizes) == len(fields) and sum(sizes) == total and min(sizes, default=0) >= 0
    names = ", ".join(declared.name for declared in fields) or "none"
    operation.require(fits, f"has {total} operands, which do not fit those it takes: {names}")
    return sizes


def parse(text: str, file: str = "<string>") -> ModuleOp:
    """Read and verify MLIR text. `file` names it in errors, which are `LocatedError`s."""
    if len(text) > limits.TEXT_BYTES:
        message = f"the text is longer than the limit of {limits.TEXT_BYTES >> 20} MiB"
        raise ParseError(message, Location(file, 1, text=""))
    load_dialects()
    module = Parser(text.removeprefix("\ufeff"), file).module()
    verify(module)
    replace_retired_ops(module)
    return module


def parse_type(text: str) -> Any:
    """The type that MLIR spells this way, such as "f32" or "vector<4x8xi32>"."""
    parser = TypeParser(text, "<type>")
    type_ = parser.type()
    if not parser.is_done:
        parser.fail_expecting("the end of the type")
    return type_
