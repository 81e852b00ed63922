"""The `arith` dialect. Every op is strict: none carries fast-math flags."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from warpfold.ir.core import Attribute, Operand, Operation, Value
from warpfold.ir.types import (
    MemRefType,
    ScalarType,
    VectorType,
    bf16,
    f16,
    f32,
    i1,
    index,
    lane_count,
    shaped,
)

if TYPE_CHECKING:
    from warpfold.ir.printer import Printer


def float_bits(number: float, element: ScalarType) -> int:
    """The bit pattern of a number in a float type. A bf16 must be exactly representable."""
    if element == bf16:
        return float_bits(number, f32) >> 16
    code = {f16: "<e", f32: "<f"}.get(element, "<d")
    return int.from_bytes(struct.pack(code, number), "little")


def signed_value(number: int, element: ScalarType) -> int:
    """The number that these bits mean in two's complement."""
    half = 1 << (element.bits - 1)
    return (number + half) % (2 * half) - half


class ConstantOp(Operation):
    """A scalar, a vector with one number in every lane, or a tuple of the lanes in C order."""

    name = "arith.constant"
    value = Attribute[float | tuple[float, ...]]()

    def __init__(self, value: float | tuple[float, ...], type_: ScalarType | VectorType) -> None:
        super().__init__((), [type_], value=value)

    def verify(self) -> None:
        type_ = self.result.type
        numbers = self.value if isinstance(self.value, tuple) else (self.value,)
        if isinstance(self.value, tuple):
            fits = isinstance(type_, VectorType) and lane_count(type_) == len(numbers)
            self.require(fits, "needs one number for each lane")
        if not type_.element.is_float:
            self.require(all(isinstance(n, int) for n in numbers), "needs an integer value")

    def syntax(self, printer: Printer) -> str:
        type_ = self.result.type
        if isinstance(self.value, tuple):
            texts = [self._literal(number) for number in self.value]
            for extent in reversed(self.result.shape):
                starts = range(0, len(texts), extent)
                texts = [f"[{', '.join(texts[at : at + extent])}]" for at in starts]
            return f"dense<{texts[0]}> : {type_}"
        text = self._literal(self.value)
        if isinstance(type_, VectorType):
            return f"dense<{text}> : {type_}"
        return text if type_ == i1 else f"{text} : {type_}"

    def _literal(self, number: float) -> str:
        element = self.result.element
        if element == i1:
            return "true" if number else "false"
        if not element.is_float:
            return str(signed_value(int(number), element))
        if not math.isfinite(number):
            return f"0x{float_bits(number, element):X}"
        digits, e, exponent = repr(float(number)).partition("e")
        return f"{digits if '.' in digits else digits + '.0'}{e}{exponent}"


class ElementwiseOp(Operation):
    """A lane-by-lane op whose operands and result share one type."""

    #: For each op name, its operand count and whether it works on floats.
    signatures: ClassVar[dict[str, tuple[int, bool]]] = {}

    def __init__(self, name: str, *operands: Value) -> None:
        super().__init__(operands, [operands[0].type])
        self.name = name

    @classmethod
    def define(cls, dialect: str, names: str, *, arity: int, on_floats: bool) -> None:
        cls.signatures.update({f"{dialect}.{name}": (arity, on_floats) for name in names.split()})

    def verify(self) -> None:
        self.require(self.name in self.signatures, "is not a known elementwise op")
        arity, on_floats = self.signatures[self.name]
        type_ = self.result.type
        self.require(len(self.operands) == arity, f"takes {arity} operands")
        self.require(all(x.type == type_ for x in self.operands), "needs operands of one type")
        suits = not isinstance(type_, MemRefType) and type_.element.is_float == on_floats
        self.require(suits, f"needs {'float' if on_floats else 'integer'} operands")

    def syntax(self, printer: Printer) -> str:
        return f"{printer.names(self.operands)} : {self.result.type}"


ElementwiseOp.define(
    "arith",
    "addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui minsi maxsi minui maxui",
    arity=2,
    on_floats=False,
)
ElementwiseOp.define(
    "arith", "addf subf mulf divf remf minimumf maximumf minnumf maxnumf", arity=2, on_floats=True
)
ElementwiseOp.define("arith", "negf", arity=1, on_floats=True)

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("oeq", "one", "olt", "ole", "ogt", "oge", "ord"),
    *("ueq", "une", "ult", "ule", "ugt", "uge", "uno"),
)


class CompareOp(Operation):
    """`arith.cmpi` or `arith.cmpf`, by the operands' type."""

    lhs, rhs = Operand(0), Operand(1)
    predicate = Attribute[str]()

    def __init__(self, predicate: str, lhs: Value, rhs: Value) -> None:
        super().__init__((lhs, rhs), [shaped(lhs.shape, i1)], predicate=predicate)
        self.name = "arith.cmpf" if lhs.element.is_float else "arith.cmpi"

    def verify(self) -> None:
        known = FLOAT_PREDICATES if self.lhs.element.is_float else INTEGER_PREDICATES
        self.require(self.predicate in known, f"has no predicate '{self.predicate}'")
        self.require(self.lhs.type == self.rhs.type, "needs operands of one type")

    def syntax(self, printer: Printer) -> str:
        return f"{self.predicate}, {printer.names(self.operands)} : {self.lhs.type}"


class SelectOp(Operation):
    name = "arith.select"
    condition, true_value, false_value = Operand(0), Operand(1), Operand(2)

    def __init__(self, condition: Value, true_value: Value, false_value: Value) -> None:
        super().__init__((condition, true_value, false_value), [true_value.type])

    def verify(self) -> None:
        self.require(self.true_value.type == self.false_value.type, "needs choices of one type")
        suits = self.condition.type in (i1, shaped(self.result.shape, i1))
        self.require(suits, "needs an i1 condition, scalar or of the result's shape")

    def syntax(self, printer: Printer) -> str:
        mask = f"{self.condition.type}, " if self.condition.shape else ""
        return f"{printer.names(self.operands)} : {mask}{self.result.type}"


def _is_sized_integer(element: ScalarType) -> bool:
    return not element.is_float and element != index


def _widens_integer(source: ScalarType, target: ScalarType) -> bool:
    return _is_sized_integer(source) and _is_sized_integer(target) and source.bits < target.bits


def _widens_float(source: ScalarType, target: ScalarType) -> bool:
    return source.is_float and target.is_float and source.bits < target.bits


def _integer_to_float(source: ScalarType, target: ScalarType) -> bool:
    return _is_sized_integer(source) and target.is_float


_CASTS: dict[str, Callable[[ScalarType, ScalarType], bool]] = {
    "arith.extsi": _widens_integer,
    "arith.extui": _widens_integer,
    "arith.trunci": lambda source, target: _widens_integer(target, source),
    "arith.extf": _widens_float,
    "arith.truncf": lambda source, target: _widens_float(target, source),
    "arith.sitofp": _integer_to_float,
    "arith.uitofp": _integer_to_float,
    "arith.fptosi": lambda source, target: _integer_to_float(target, source),
    "arith.fptoui": lambda source, target: _integer_to_float(target, source),
    "arith.bitcast": lambda source, target: (
        source.bits == target.bits and index not in (source, target)
    ),
    "arith.index_cast": lambda source, target: (
        (source == index and _is_sized_integer(target))
        or (target == index and _is_sized_integer(source))
    ),
}


class CastOp(Operation):
    """A lane-by-lane change of element type."""

    source = Operand(0)

    def __init__(self, name: str, source: Value, element: ScalarType) -> None:
        super().__init__([source], [shaped(source.shape, element)])
        self.name = name

    def verify(self) -> None:
        source, target = self.source.element, self.result.element
        legal = self.name in _CASTS and _CASTS[self.name](source, target)
        self.require(legal, f"cannot cast {source} to {target}")

    def syntax(self, printer: Printer) -> str:
        return f"{printer.name(self.source)} : {self.source.type} to {self.result.type}"
