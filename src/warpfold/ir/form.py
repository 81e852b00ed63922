"""Templates of custom syntax, so that an op's text is described once for printing and parsing.

    "$value, $base[$indices] attr-dict : type($base)"

- `$name` is a declared operand, attribute or region, and `type($name)` an operand's or a result's
  types. Results whose types are not spelled get them from `infer_types`.
- `{...}` is optional. It is printed if its first `$name` is there, and parsed if its start is.
- `attr-dict` is the attributes not spelled elsewhere, and `signature` is `(operands) -> results`.
- `mixed($numbers, $values)` is a list such as `[0, %i]`, held as an attribute and operands.
- `custom(name)` calls the op's `spell_name` or `parse_name`.
- Anything else is literal. `to|into` prints the first word and reads either.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from warpfold.ir.attributes import Attribute
from warpfold.ir.fields import Body, OperandField, ValueField
from warpfold.ir.types import FunctionType, Type, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.core import Operation
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

#: Stands in a list of numbers for one that an operand gives.
DYNAMIC = -(1 << 63)

_PIECE = r"(?:type|mixed|custom)\([^)]*\)|\$\w+|attr-dict|->|[\w|]+|."


class Element:
    def spell(self, operation: Operation, printer: Printer) -> str:
        raise NotImplementedError

    def parse(self, operation: Operation, parser: Parser) -> None:
        raise NotImplementedError

    def is_next(self, parser: Parser) -> bool:
        raise NotImplementedError

    def is_present(self, operation: Operation) -> bool | None:
        """Whether the op has this part. None for an element that cannot decide a `{...}` group."""
        return None


class _Literal(Element):
    def __init__(self, text: str) -> None:
        self._spellings = text.split("|")

    def spell(self, operation: Operation, printer: Printer) -> str:
        return self._spellings[0]

    def parse(self, operation: Operation, parser: Parser) -> None:
        if self is not _SPACE and not any(map(parser.accept, self._spellings)):
            parser.expect(self._spellings[0])

    def is_next(self, parser: Parser) -> bool:
        return any(map(parser.sees, self._spellings))


_SPACE = _Literal(" ")


class _Operands(Element):
    def __init__(self, field: OperandField) -> None:
        self._field = field

    def spell(self, operation: Operation, printer: Printer) -> str:
        return printer.names(self._field.values(operation))

    def parse(self, operation: Operation, parser: Parser) -> None:
        if 2 in self._field.counts:
            self._field.assign(operation, parser.operands())
        else:
            self._field.assign(operation, [parser.operand()])

    def is_next(self, parser: Parser) -> bool:
        return parser.sees("%")

    def is_present(self, operation: Operation) -> bool:
        return bool(self._field.values(operation))


class _Attribute(Element):
    def __init__(self, field: Attribute[Any]) -> None:
        self._field = field

    def spell(self, operation: Operation, printer: Printer) -> str:
        is_present = self.is_present(operation)
        return self._field.spell(operation.attributes[self._field.key]) if is_present else ""

    def parse(self, operation: Operation, parser: Parser) -> None:
        self._field.__set__(operation, self._field.parse(parser))

    def is_next(self, parser: Parser) -> bool:
        return self._field.is_next(parser)

    def is_present(self, operation: Operation) -> bool:
        return self._field.key in operation.attributes


class _Region(Element):
    def __init__(self, field: Body) -> None:
        self._position = field.position

    def spell(self, operation: Operation, printer: Printer) -> str:
        return printer.region(operation.regions[self._position], labelled=True)

    def parse(self, operation: Operation, parser: Parser) -> None:
        operation.regions[self._position] = parser.region()


class _Types(Element):
    def __init__(self, field: ValueField) -> None:
        self._field = field

    def spell(self, operation: Operation, printer: Printer) -> str:
        return type_list(types_of(self._field.values(operation)))

    def parse(self, operation: Operation, parser: Parser) -> None:
        if isinstance(self._field, OperandField):
            parser.types_of(self._field.values(operation))
            self._field.check(operation, self._field.values(operation))
        else:
            operation.results.append(Value(parser.type(), operation))


class _Signature(Element):
    def spell(self, operation: Operation, printer: Printer) -> str:
        return str(signature(operation))

    def parse(self, operation: Operation, parser: Parser) -> None:
        parser.signature(operation)


class _Dictionary(Element):
    def __init__(self, spelled: set[str]) -> None:
        self._spelled = spelled

    def spell(self, operation: Operation, printer: Printer) -> str:
        return printer.dictionary(operation, *self._spelled)

    def parse(self, operation: Operation, parser: Parser) -> None:
        parser.dictionary_of(operation)


class _Mixed(Element):
    def __init__(self, numbers: Attribute[Any], values: OperandField) -> None:
        self._numbers, self._values = numbers, values

    def spell(self, operation: Operation, printer: Printer) -> str:
        items = join_mixed(operation.attributes[self._numbers.key], self._values.values(operation))
        return f"[{', '.join(printer.name(x) if isinstance(x, Value) else str(x) for x in items)}]"

    def parse(self, operation: Operation, parser: Parser) -> None:
        def item() -> Value | int:
            return parser.operand() if parser.sees("%") else parser.integer()

        operation.attributes[self._numbers.key], values = split_mixed(parser.bracketed("[]", item))
        self._values.assign(operation, values)


class _Custom(Element):
    def __init__(self, name: str) -> None:
        self._name = name

    def spell(self, operation: Operation, printer: Printer) -> str:
        return str(getattr(operation, f"spell_{self._name}")(printer))

    def parse(self, operation: Operation, parser: Parser) -> None:
        getattr(operation, f"parse_{self._name}")(parser)


class Form(Element):
    def __init__(self, elements: Sequence[Element]) -> None:
        self._elements = elements
        self.has_signature = any(isinstance(element, _Signature) for element in elements)

    def spell(self, operation: Operation, printer: Printer) -> str:
        text = ""
        for element in self._elements:
            piece = element.spell(operation, printer)
            if piece.startswith((" ", ", ")):
                text = text.removesuffix(" ")
            text += piece
        return text

    def parse(self, operation: Operation, parser: Parser) -> None:
        for element in self._elements:
            element.parse(operation, parser)


class _Optional(Form):
    def spell(self, operation: Operation, printer: Printer) -> str:
        verdicts = (element.is_present(operation) for element in self._elements)
        is_present = next(verdict for verdict in verdicts if verdict is not None)
        return super().spell(operation, printer) if is_present else ""

    def parse(self, operation: Operation, parser: Parser) -> None:
        if next(x for x in self._elements if x is not _SPACE).is_next(parser):
            super().parse(operation, parser)


_FORMS: dict[type[Operation], Form] = {}


def form_of(operation: Operation) -> Form:
    owner = type(operation)
    if owner not in _FORMS:
        _FORMS[owner] = _compile(owner, str(owner.form))
    return _FORMS[owner]


def _compile(owner: type[Operation], template: str) -> Form:
    spelled = set(owner.spelled_by_hand)

    def field(reference: str) -> Any:
        found = getattr(owner, reference.strip("$ "))
        if isinstance(found, Attribute):
            spelled.add(found.key)
        return found

    def element(piece: str) -> Element:
        directive, _, arguments = piece.removesuffix(")").partition("(")
        if piece.startswith("$"):
            part = field(piece)
            if isinstance(part, Attribute):
                return _Attribute(part)
            return _Region(part) if isinstance(part, Body) else _Operands(part)
        if directive == "type":
            return _Types(field(arguments))
        if directive == "mixed":
            return _Mixed(*map(field, arguments.split(",")))
        if directive == "custom":
            return _Custom(arguments)
        if piece == "attr-dict":
            return _Dictionary(spelled)
        return {"signature": _Signature(), " ": _SPACE}.get(piece) or _Literal(piece)

    groups: list[list[Element]] = [[]]
    for piece in re.findall(_PIECE, template):
        if piece == "{":
            groups.append([])
        elif piece == "}":
            optional = _Optional(groups.pop())
            groups[-1].append(optional)
        else:
            groups[-1].append(element(piece))
    return Form(groups[0])


def signature(operation: Operation) -> Type:
    return FunctionType(tuple(types_of(operation.operands)), tuple(types_of(operation.results)))


def split_mixed(items: Sequence[Value | int]) -> tuple[tuple[int, ...], list[Value]]:
    numbers = tuple(DYNAMIC if isinstance(item, Value) else item for item in items)
    return numbers, [item for item in items if isinstance(item, Value)]


def join_mixed(numbers: Sequence[int], values: Sequence[Value]) -> list[Value | int]:
    remaining = iter(values)
    return [next(remaining) if number == DYNAMIC else number for number in numbers]
