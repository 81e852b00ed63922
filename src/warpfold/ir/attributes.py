"""Declarations of an op's attributes, which hold plain Python values.

Each kind knows its two spellings: the generic one (`encode`, `decode`) and the short one that
custom forms use (`spell`, `parse`).
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeVar, cast

from warpfold.ir import literals
from warpfold.ir.fields import Accessor, Field
from warpfold.ir.literals import UNIT, DenseArray, Literal, Spelled, SymbolPath
from warpfold.ir.types import ScalarType, i64

if TYPE_CHECKING:
    from warpfold.ir.core import Operation
    from warpfold.ir.parser import Parser

T = TypeVar("T")

VISIBILITIES = ("public", "private", "nested")

_REQUIRED: Any = object()


class Attribute(Field, Accessor[T]):
    """An attribute of one Python class, which is the same in both spellings.

    One with a `default` is optional: it reads as that when absent, and `del` removes it.
    """

    kind: type = object
    description = "an attribute"
    #: What the short spelling starts with.
    opening = ""

    def __init__(self, *, key: str = "", default: Any = _REQUIRED, opening: str = "") -> None:
        """`key` is MLIR's name for it, where that is not the accessor's."""
        self.key, self.default, self.opening = key, default, opening or self.opening
        self.is_required = default is _REQUIRED

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.key = name, self.key or name

    def read(self, operation: Operation) -> T:
        value: T = operation.attributes.get(self.key, self.default)
        return value

    def __set__(self, operation: Operation, value: T) -> None:
        if value is None or (type(value) is type(self.default) and value == self.default):
            self.__delete__(operation)
        else:
            operation.attributes[self.key] = value

    def __delete__(self, operation: Operation) -> None:
        if self.is_required:
            raise TypeError(f"'{operation.name}' cannot do without its attribute '{self.name}'")
        operation.attributes.pop(self.key, None)

    def check(self, operation: Operation) -> None:
        if self.key not in operation.attributes:
            operation.require(not self.is_required, f"needs the attribute '{self.key}'")
        elif not self.accepts(value := operation.attributes[self.key]):
            shown = literals.spell_name(value) if isinstance(value, str) else literals.spell(value)
            rule = f"attribute '{self.key}' must be {self.description}, not {shown:.60}"
            operation.require(False, rule)

    def accepts(self, value: Any) -> bool:
        return isinstance(value, self.kind)

    def decode(self, generic: Any) -> Any:
        """The Python value of a generic one. What does not fit is left for the verifier."""
        return generic

    def encode(self, value: Any) -> Any:
        return value

    def spell(self, value: Any) -> str:
        return literals.spell(self.encode(value))

    def parse(self, parser: Parser) -> Any:
        return self.decode(parser.attribute())

    def is_next(self, parser: Parser) -> bool:
        return parser.sees(self.opening)


class Text(Attribute[T]):
    kind, description, opening = str, "a string", '"'


class Boolean(Attribute[bool]):
    kind, description = bool, "true or false"


class Flag(Attribute[bool]):
    """True if present. A custom form spells it as a keyword."""

    description = "a unit attribute"

    def __init__(self, *, key: str = "", keyword: str = "") -> None:
        super().__init__(key=key, default=False)
        self._keyword = keyword

    def accepts(self, value: Any) -> bool:
        return value is True

    def decode(self, generic: Any) -> Any:
        return generic == UNIT or generic

    def encode(self, value: Any) -> Any:
        return UNIT

    def spell(self, value: Any) -> str:
        return self._keyword or self.name

    def parse(self, parser: Parser) -> bool:
        return parser.accept(self.spell(True))


class Integer(Attribute[T]):
    description = "an integer"

    def __init__(self, type_: ScalarType = i64, **options: Any) -> None:
        super().__init__(**options)
        self._type = type_

    def accepts(self, value: Any) -> bool:
        return type(value) is int and literals.signed_value(value, self._type) == value

    def decode(self, generic: Any) -> Any:
        is_integer = isinstance(generic, Literal) and isinstance(generic.type, ScalarType)
        return generic.value if is_integer else generic

    def encode(self, value: Any) -> Any:
        return Literal(value, self._type)

    def spell(self, value: Any) -> str:
        return str(value)

    def parse(self, parser: Parser) -> int:
        return parser.integer()


class Alignment(Integer[int | None]):
    """An optional number of bytes. Only a `vector.load` or `vector.store` on a GPU relies on it."""

    description = "a power of two"

    def __init__(self) -> None:
        super().__init__(default=None)

    def accepts(self, value: Any) -> bool:
        return super().accepts(value) and value > 0 and value.bit_count() == 1


class Integers(Integer[T]):
    description, opening = "a list of integers", "["

    def __set__(self, operation: Operation, value: T | list[int]) -> None:
        super().__set__(operation, cast(T, tuple(value) if isinstance(value, list) else value))

    def accepts(self, value: Any) -> bool:
        return isinstance(value, tuple) and all(map(super().accepts, value))

    def decode(self, generic: Any) -> Any:
        if isinstance(generic, list):
            return tuple(map(super().decode, generic))
        return generic.values if isinstance(generic, DenseArray) else generic

    def encode(self, value: Any) -> Any:
        return DenseArray(value, self._type)

    def spell(self, value: Any) -> str:
        return str(list(value))

    def parse(self, parser: Parser) -> Any:
        return tuple(parser.bracketed("[]", parser.integer))


class Keyword(Attribute[T]):
    """One of some words. Generically it is put in `wrapper`, or else numbered as in `cases`."""

    def __init__(self, cases: Collection[str], wrapper: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._cases, self._wrapper = list(cases), wrapper
        self.description = f"one of {', '.join(cases)}"

    def accepts(self, value: Any) -> bool:
        return isinstance(value, str) and value in self._cases

    def decode(self, generic: Any) -> Any:
        if isinstance(generic, Literal) and not self._wrapper:
            return dict(enumerate(self._cases)).get(cast(int, generic.value), generic)
        if isinstance(generic, Spelled) and self._wrapper:
            # Older versions quoted what is between the angle brackets.
            pattern = re.escape(self._wrapper).replace(r"\{\}", r"\s*(\w+)\s*")
            if found := re.fullmatch(pattern, generic.text.replace('"', "")):
                return found[1]
        return generic

    def encode(self, value: Any) -> Any:
        if self._wrapper:
            return Spelled(self._wrapper.format(value))
        return Literal(self._cases.index(value), i64)

    def spell(self, value: Any) -> str:
        return str(value)

    def parse(self, parser: Parser) -> Any:
        is_generic = parser.sees('"') or parser.sees("#")
        return super().parse(parser) if is_generic else parser.word(self.description)

    def is_next(self, parser: Parser) -> bool:
        return parser.sees_word()


class AngledKeyword(Keyword[T]):
    """A keyword that custom forms spell `<add>`."""

    def spell(self, value: Any) -> str:
        return f"<{value}>"

    def parse(self, parser: Parser) -> Any:
        if not parser.accept("<"):
            return super().parse(parser)
        word = parser.word(self.description)
        parser.expect(">")
        return word


class QuotedKeyword(Keyword[str]):
    """A keyword that the generic form holds as a string."""

    def decode(self, generic: Any) -> Any:
        return generic

    def encode(self, value: Any) -> Any:
        return value


class Visibility(QuotedKeyword):
    def __init__(self) -> None:
        super().__init__(VISIBILITIES, default="public")


class ArithFlags(Attribute[str]):
    """Flags such as `fastmath<nnan,ninf>`. They are kept, and never acted on."""

    def __init__(self, family: str, cases: str, *, key: str = "") -> None:
        super().__init__(key=key, default="none")
        self._prefix, self._cases = f"#arith.{family}", ["none", *cases.split()]
        self.description = f"flags among {', '.join(self._cases)}"

    def accepts(self, value: Any) -> bool:
        return isinstance(value, str) and all(flag in self._cases for flag in value.split(","))

    def decode(self, generic: Any) -> Any:
        if isinstance(generic, Spelled) and generic.text.startswith(f"{self._prefix}<"):
            return "".join(generic.text.removeprefix(self._prefix)[1:-1].split())
        return generic

    def encode(self, value: Any) -> Any:
        return Spelled(f"{self._prefix}<{value}>")

    def spell(self, value: Any) -> str:
        return f"<{value}>"

    def parse(self, parser: Parser) -> str:
        return ",".join(parser.bracketed("<>", lambda: parser.word(self.description)))


class SymbolName(Text[T]):
    """The name that an op defines."""

    description, opening = "a name that is not empty", "@"

    def accepts(self, value: Any) -> bool:
        return super().accepts(value) and value != ""

    def spell(self, value: Any) -> str:
        return str(SymbolPath((value,)))

    def parse(self, parser: Parser) -> str:
        return parser.symbol_name()


class Symbol(Attribute[T]):
    """A reference to a symbol: its names, outermost first."""

    opening = "@"

    def __init__(self, depth: int = 1, **options: Any) -> None:
        super().__init__(**options)
        self._depth = depth
        self.description = f"a symbol such as {'::'.join(['@name'] * depth)}"

    def accepts(self, value: Any) -> bool:
        is_path = isinstance(value, tuple) and all(isinstance(name, str) for name in value)
        return is_path and len(value) == self._depth

    def decode(self, generic: Any) -> Any:
        return generic.names if isinstance(generic, SymbolPath) else generic

    def encode(self, value: Any) -> Any:
        return SymbolPath(value)


class OfClass(Attribute[T]):
    """A type or a literal of the given class."""

    def __init__(self, kind: type, description: str, **options: Any) -> None:
        super().__init__(**options)
        self.kind, self.description = kind, description
