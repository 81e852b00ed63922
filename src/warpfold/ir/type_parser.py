"""Reads MLIR's types and attribute values, and the aliases that stand for them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from warpfold.ir import limits, literals, types
from warpfold.ir.literals import BARE_NAME, UNIT, DenseArray, Literal, Spelled, SymbolPath
from warpfold.ir.scanner import Scanner
from warpfold.ir.type_rules import type_problem
from warpfold.ir.types import (
    Extents,
    FunctionType,
    MatrixType,
    MemRefType,
    ScalarType,
    Strided,
    TensorType,
    TokenType,
    Type,
    UnrankedMemRefType,
    VectorType,
)

_SCALARS = {str(x): x for x in (types.index, types.f16, types.bf16, types.f32, types.f64)}
_INTEGER_TYPE = re.compile(r"([su]?i)0*([0-9]{1,9})")
_EXTENT = re.compile(r"([0-9]+|\?)\s*x")
_UNRANKED = re.compile(r"\*\s*x")
_NUMBER = re.compile(r"-?(?:0x[0-9A-Fa-f]+|[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?)|true\b|false\b")
_PREFIXED = re.compile(rf"[#!]{BARE_NAME}")
_ALIAS = re.compile(r"[#!][A-Za-z_][A-Za-z0-9_$]*+(?![.<])")
#: Values that nothing here looks into.
_KEPT_AS_TEXT = ("affine_map", "affine_set", "loc")
_SPACE = re.compile(r"#gpu\.address_space<(global|workgroup|private)>")

#: A number's text and its position, before its type is known.
_Token = tuple[str, int]


class _Alias(NamedTuple):
    value: Any
    #: What the value would take if it were written out, so that the limits can apply to each use.
    length: int
    depth: int


class TypeParser(Scanner):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self._aliases: dict[str, _Alias] = {}
        self._aliased_bytes = 0

    def alias_definition(self) -> None:
        start, name = self.position, self.token(_ALIAS, "an alias")
        if name in self._aliases:
            self.fail(f"the alias {name} is defined twice", start)
        self.expect("=")
        self.deepest, before = 0, self.position + self._aliased_bytes
        value = self.type() if name[0] == "!" else self.attribute()
        length = self.previous_end + self._aliased_bytes - before
        self._aliases[name] = _Alias(value, length, self.deepest)

    def _aliased(self) -> Any:
        """What the alias that comes next stands for, or None if none comes."""
        found = _ALIAS.match(self.text, self.position)
        if not found:
            return None
        alias = self._aliases.get(found[0]) or self.fail(f"the alias {found[0]} is not defined")
        self.reach(self.depth + alias.depth)
        self._aliased_bytes += alias.length
        if self._aliased_bytes > limits.ALIASED_BYTES:
            self.fail(f"aliases expand to more than the limit of {limits.ALIASED_BYTES >> 20} MiB")
        self.move_to(found.end())
        return alias.value

    def skip_location(self) -> None:
        """Skip a `loc(...)`, since errors point into the text that was read."""
        if self.accept("loc"):
            self._group("(")

    def _group(self, opening: str) -> str:
        return self.group() if self.sees(opening) else self.fail_expecting(f"'{opening}'")

    def type(self) -> Type:
        start = self.position
        if self.sees("!") and (aliased := self._aliased()):
            return cast(Type, aliased)
        type_ = self._plain_type()
        if problem := type_problem(type_):
            self.fail(problem, start)
        return type_

    def type_of_kind(self, what: str, *kinds: Any) -> Any:
        start, type_ = self.position, self.type()
        if not isinstance(type_, kinds):
            self.fail(f"expected {what}, found {type_}", start)
        return type_

    def result_types(self) -> list[Type]:
        """One type, or any number in parentheses."""
        return self.bracketed("()", self.type) if self.sees("(") else [self.type()]

    def arrow_types(self) -> list[Type]:
        """The types after `->`, or none if no arrow comes next."""
        return self.result_types() if self.accept("->") else []

    def _plain_type(self) -> Type:
        if self.sees("("):
            inputs = self.bracketed("()", self.type)
            self.expect("->")
            return FunctionType(tuple(inputs), tuple(self.result_types()))
        start = self.position
        name = self.token(_PREFIXED, "a type") if self.sees("!") else self.word("a type")
        if integer := _INTEGER_TYPE.fullmatch(name):
            return ScalarType(integer[1] + integer[2], int(integer[2]))
        if name in (types.token.name, types.async_token.name):
            return TokenType(name)
        if name in _SCALARS:
            return _SCALARS[name]
        if name not in ("vector", "tensor", "memref", "!gpu.mma_matrix", "!async.value"):
            self.fail(f"the type '{name}' is not supported", start)
        self.expect("<")
        with self.nested():
            if name == "!async.value":
                type_: Type = TokenType(name, self.type())
            else:
                type_ = self._memref() if name == "memref" else self._static_type(name)
        self.expect(">")
        return type_

    def _extents(self) -> Extents:
        extents = []
        while found := self.match(_EXTENT):
            extents.append(None if found[1] == "?" else self.to_integer(found[1], found.start()))
        return tuple(extents)

    def _static_type(self, name: str) -> Type:
        start, extents = self.position, self._extents()
        if self.sees("["):
            self.fail("scalable vectors are not supported")
        shape = tuple(extent for extent in extents if extent is not None)
        if shape != extents:
            self.fail(f"a {name} needs a static shape", start)
        element = self.type_of_kind("a scalar type", ScalarType)
        if name == "!gpu.mma_matrix":
            if element == types.bf16:
                self.fail("MLIR has no warp matrices of bf16; only Python kernels do", start)
            self.expect(",")
            return MatrixType(shape, element, self.string())
        return VectorType(shape, element) if name == "vector" else TensorType(shape, element)

    def _memref(self) -> Type:
        shape = None if self.match(_UNRANKED) else self._extents()
        item = self.type_of_kind("a scalar or vector type", ScalarType, VectorType)
        layout = space = None
        while space is None and self.accept(","):
            start, part = self.position, self.attribute()
            if isinstance(part, Strided) and layout is None and shape is not None:
                layout = part
            elif isinstance(part, Literal) and type(part.value) is int and part.value >= 0:
                space = str(part.value) if part.value else ""
            elif isinstance(part, Spelled) and _SPACE.fullmatch(part.text):
                space = part.text
            else:
                self.fail("only a strided<...> layout and a memory space are supported here", start)
        if shape is None:
            return UnrankedMemRefType(item, space or None)
        return MemRefType(shape, item, layout, space or None)

    def _strided(self) -> Strided:
        def number() -> int | None:
            return None if self.accept("?") else self.integer()

        self.expect("<")
        strides = tuple(self.bracketed("[]", number))
        offset: int | None = 0
        if self.accept(","):
            self.expect("offset", ":")
            offset = number()
        self.expect(">")
        return Strided(strides, offset)

    def attribute(self) -> Any:
        """A value as `literals` holds it."""
        if self.sees("#"):
            return self._dialect_attribute()
        if self.sees('"'):
            return self.string()
        if self.sees("["):
            return self.bracketed("[]", self.attribute)
        if self.sees("{"):
            return self.dictionary()
        if self.sees("@"):
            names = [self.symbol_name()]
            while self.accept("::"):
                names.append(self.symbol_name())
            return SymbolPath(tuple(names))
        if found := self.match(_NUMBER):
            return self._scalar((found[0], found.start()))
        if self.accept("unit"):
            return UNIT
        if self.accept("dense"):
            return self.dense(self._dense_type)
        if self.accept("array"):
            return self._array()
        if self.accept("strided"):
            return self._strided()
        for name in _KEPT_AS_TEXT:
            if self.accept(name):
                return Spelled(name + self._group("(" if name == "loc" else "<"))
        if not (self.sees_word() or self.sees("!") or self.sees("(")):
            self.fail_expecting("an attribute value")
        return self.type()

    def _dialect_attribute(self) -> Any:
        if (aliased := self._aliased()) is not None:
            return aliased
        name = self.token(_PREFIXED, "an attribute value")
        return Spelled(name + (self.group() if self.sees("<") else ""))

    def dictionary(self) -> dict[str, Any]:
        entries: dict[str, Any] = {}

        def entry() -> None:
            start, key = self.position, self.name_or_string("an attribute's name")
            if not key:
                self.fail("an attribute's name cannot be empty", start)
            if key in entries:
                self.fail(f"the attribute {literals.spell_name(key)} is given twice", start)
            entries[key] = self.attribute() if self.accept("=") else UNIT

        self.bracketed("{}", entry)
        return entries

    def _number_token(self) -> _Token:
        start = self.position
        return self.token(_NUMBER, "a number"), start

    def _scalar(self, token: _Token) -> Literal | bool:
        if token[0] in ("true", "false"):
            return token[0] == "true"
        if self.accept(":"):
            type_ = self.type_of_kind("a scalar type", ScalarType)
        else:
            type_ = types.f64 if "." in token[0] else types.i64
        return Literal(self._number(token, type_), type_)

    def _number(self, token: _Token, element: ScalarType) -> float:
        text, start = token
        if text in ("true", "false") and element.bits == 1:
            return int(text == "true")
        is_bits = text.startswith("0x")
        is_integer = "x" in text or text.removeprefix("-").isdigit()
        suits = "." in text if element.is_float else is_integer
        if not (suits or is_bits):
            wanted = "a float, such as 1.0," if element.is_float else "an integer"
            self.fail(f"expected {wanted} for {element}, found {text:.30}", start)
        if element.is_float and not is_bits:
            return float(text)
        number = self.to_integer(text, start)
        half = 1 << element.bits - 1
        is_signed = element.name.startswith("s") or element == types.index
        if not (0 if element.is_unsigned else -half) <= number < (half if is_signed else 2 * half):
            self.fail(f"{text} does not fit in {element}", start)
        return literals.float_from_bits(number, element) if element.is_float else number

    def _array(self) -> DenseArray:
        self.expect("<")
        start, element = self.position, self.type_of_kind("a scalar type", ScalarType)
        if element == types.index or (element.bits % 8 and element != types.i1):
            self.fail(f"an array cannot hold {element}", start)
        tokens = self.separated(self._number_token) if self.accept(":") else []
        self.expect(">")
        return DenseArray(tuple(self._number(token, element) for token in tokens), element)

    def _dense_type(self) -> Any:
        self.expect(":")
        return self.type_of_kind("a vector or tensor type", VectorType, TensorType)

    def dense(self, read_type: Callable[[], VectorType | TensorType]) -> Literal:
        """What follows the word `dense`."""
        start = self.position
        self.expect("<")
        data = self.string() if self.sees('"') else None
        is_listed = data is None and not self.sees(">")
        shape, tokens = self._nested_numbers() if is_listed else ((0,), [])
        self.expect(">")
        type_ = read_type()
        if data is not None:
            return Literal(self._from_hex(data, type_, start), type_)
        numbers = tuple(self._number(token, type_.element) for token in tokens)
        if shape and shape != type_.shape and (numbers or types.lane_count(type_)):
            self.fail(f"the elements have shape {list(shape)}, which is not that of {type_}", start)
        return Literal(numbers if shape else numbers[0], type_)

    def _nested_numbers(self) -> tuple[tuple[int, ...], list[_Token]]:
        if not self.sees("["):
            return (), [self._number_token()]
        start, rows = self.position, self.bracketed("[]", self._nested_numbers)
        shapes = {shape for shape, _ in rows} or {()}
        if len(shapes) > 1:
            self.fail("the rows have different shapes", start)
        return (len(rows), *shapes.pop()), [token for _, row in rows for token in row]

    def _from_hex(
        self, text: str, type_: VectorType | TensorType, start: int
    ) -> float | tuple[float, ...]:
        """Large constants are printed as the bytes of their elements, with i1 packed."""
        if not re.fullmatch(r"0x(?:[0-9A-Fa-f]{2})*+", text):
            self.fail("expected a string of hex digits after 0x", start)
        data, element, count = bytes.fromhex(text[2:]), type_.element, types.lane_count(type_)
        if element == types.i1 and len(data) == (count + 7) // 8:
            return tuple(data[at // 8] >> at % 8 & 1 for at in range(count))
        width = (element.bits + 7) // 8
        if len(data) not in (width, width * count):
            self.fail(f"the string has {len(data)} bytes, which do not fill {type_}", start)
        starts = range(0, len(data), width)
        patterns = [int.from_bytes(data[at : at + width], "little") for at in starts]
        numbers = tuple(literals.number_from_bits(bits, element) for bits in patterns)
        return numbers[0] if len(numbers) == 1 else numbers
