"""The `arith` dialect. Every op is strict: fast-math and overflow flags change nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

from warpfold.ir.attributes import ArithFlags, Flag, Keyword, OfClass
from warpfold.ir.core import OPERATIONS, Operation
from warpfold.ir.fields import NUMBER, Operand, Operands, Result
from warpfold.ir.literals import Literal
from warpfold.ir.location import Location
from warpfold.ir.types import (
    Number,
    ScalarType,
    Type,
    VectorType,
    i1,
    index,
    lane_count,
    with_element,
)
from warpfold.ir.value import Value

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

__all__ = [
    "AddUIExtendedOp",
    "CastOp",
    "CmpFOp",
    "CmpIOp",
    "ConstantOp",
    "ElementwiseOp",
    "MulSIExtendedOp",
    "MulUIExtendedOp",
    "SelectOp",
]


def fastmath_flags() -> ArithFlags:
    return ArithFlags("fastmath", "reassoc nnan ninf nsz arcp contract afn fast")


class _Number(OfClass[Literal]):
    def decode(self, generic: object) -> object:
        return Literal(int(generic), i1) if isinstance(generic, bool) else generic


class ConstantOp(Operation):
    """A scalar, a vector with one number in every lane, or a tuple of the lanes in C order."""

    name = "arith.constant"
    form = "attr-dict $literal"
    res = Result(*NUMBER)
    literal = _Number(Literal, "a number or dense<...>", key="value")

    def __init__(
        self, value: float | tuple[float, ...], type_: Number, *, loc: Location | None = None
    ) -> None:
        super().__init__(literal=Literal(value, type_), loc=loc)

    @property
    def value(self) -> float | tuple[float, ...]:
        return self.literal.value

    def infer_types(self) -> Sequence[Type]:
        self.attribute_fields["value"].check(self)
        return [self.literal.type]

    def verify(self) -> None:
        type_ = self.literal.type
        self.require(type_ == self.res.type, "needs a value of its result type")
        self.require(type_.element.is_signless or type_ != type_.element, "needs a signless type")
        numbers = self.value if isinstance(self.value, tuple) else (self.value,)
        if isinstance(self.value, tuple):
            fits = isinstance(type_, VectorType) and lane_count(type_) == len(numbers)
            self.require(fits, "needs one number for each lane")
        if not type_.element.is_float:
            self.require(all(isinstance(n, int) for n in numbers), "needs an integer value")


def known_integer(value: Value) -> int | None:
    """The number, if the value is an integer constant."""
    number = value.owner.value if isinstance(value.owner, ConstantOp) else None
    return number if isinstance(number, int) and not value.element.is_float else None


class _FlaggedOp(Operation):
    fastmath = fastmath_flags()
    overflow = ArithFlags("overflow", "nsw nuw", key="overflowFlags")
    exact = Flag(key="isExact")

    _MAY_OVERFLOW = ("addi", "subi", "muli", "shli", "trunci")
    _MAY_BE_EXACT = ("divsi", "divui", "shrsi", "shrui")

    def verify_flags(self, *, on_floats: bool) -> None:
        if self.attributes:
            stem = self.stem
            self.require(self.fastmath == "none" or on_floats, "takes no fastmath flags")
            self.require(self.overflow == "none" or stem in self._MAY_OVERFLOW, "cannot overflow")
            self.require(not self.exact or stem in self._MAY_BE_EXACT, "cannot be exact")


class ElementwiseOp(_FlaggedOp):
    """A lane-by-lane op whose operands and result share one type, such as "math.sqrt"."""

    form = "$inputs $exact {overflow$overflow} {fastmath$fastmath} attr-dict : type($res)"
    inputs = Operands()
    res = Result(*NUMBER)

    #: For each op name, its operand count and whether it works on floats.
    signatures: ClassVar[dict[str, tuple[int, bool]]] = {}

    def __init__(self, name: str, first: Value, *rest: Value, loc: Location | None = None) -> None:
        self.name = name
        super().__init__([(first, *rest)], loc=loc)

    @classmethod
    def define(cls, dialect: str, names: str, *, arity: int, on_floats: bool) -> None:
        for name in names.split():
            cls.signatures[f"{dialect}.{name}"] = arity, on_floats
            OPERATIONS[f"{dialect}.{name}"] = cls

    def infer_types(self) -> Sequence[Type]:
        return [self.operands[0].type]

    def verify(self) -> None:
        self.require(self.name in self.signatures, "is not a known elementwise op")
        arity, on_floats = self.signatures[self.name]
        type_, element = self.res.type, self.res.element
        self.require(len(self.operands) == arity, f"takes {arity} operands")
        for operand in self.operands:
            if operand.type != type_:
                self.require(False, f"needs operands of one type: {type_}, not {operand.type}")
        suits = element.is_float == on_floats and element.is_signless
        self.require(suits, f"needs {'float' if on_floats else 'signless integer'} operands")
        self.verify_flags(on_floats=on_floats)


ElementwiseOp.define(
    "arith",
    "addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui "
    "andi ori xori shli shrsi shrui minsi maxsi minui maxui",
    arity=2,
    on_floats=False,
)
ElementwiseOp.define(
    "arith", "addf subf mulf divf remf minimumf maximumf minnumf maxnumf", arity=2, on_floats=True
)
ElementwiseOp.define("arith", "negf", arity=1, on_floats=True)


class ExtendedOp(Operation):
    """An integer op that also gives what does not fit in its first result."""

    form = "$lhs, $rhs attr-dict : type($lhs)"
    lhs, rhs = Operand(*NUMBER), Operand()
    low, high = Result(), Result()

    def __init__(self, lhs: Value, rhs: Value, *, loc: Location | None = None) -> None:
        super().__init__((lhs, rhs), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type] * 2

    def verify(self) -> None:
        element = self.lhs.element
        suits = element.is_signless and not element.is_float and self.lhs.type == self.rhs.type
        self.require(suits, "needs signless integer operands of one type")
        self.require_inferred_types()


class AddUIExtendedOp(ExtendedOp):
    name = "arith.addui_extended"
    form = "$lhs, $rhs attr-dict : type($low), type($high)"

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type, with_element(self.lhs.type, i1)]


class MulSIExtendedOp(ExtendedOp):
    name = "arith.mulsi_extended"


class MulUIExtendedOp(ExtendedOp):
    name = "arith.mului_extended"


class CompareOp(_FlaggedOp):
    form = "$predicate, $lhs, $rhs {fastmath$fastmath} attr-dict : type($lhs)"
    lhs, rhs = Operand(*NUMBER), Operand(*NUMBER)
    res = Result()
    predicate = Keyword[str](())

    def __init__(
        self, predicate: str, lhs: Value, rhs: Value, *, loc: Location | None = None
    ) -> None:
        super().__init__((lhs, rhs), predicate=predicate, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [with_element(self.lhs.type, i1)]

    def verify(self) -> None:
        on_floats, element = isinstance(self, CmpFOp), self.lhs.element
        suits = element.is_float == on_floats and element.is_signless
        self.require(suits, f"needs {'float' if on_floats else 'signless integer'} operands")
        self.require(self.lhs.type == self.rhs.type, "needs operands of one type")
        self.require_inferred_types()
        self.verify_flags(on_floats=on_floats)


class CmpIOp(CompareOp):
    name = "arith.cmpi"
    predicate = Keyword[str](("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"))


class CmpFOp(CompareOp):
    name = "arith.cmpf"
    predicate = Keyword[str](
        (
            *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
            *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
        )
    )


class SelectOp(Operation):
    name = "arith.select"
    form = "$condition, $true_value, $false_value attr-dict : custom(types)"
    condition, true_value, false_value = Operand(*NUMBER), Operand(), Operand()
    res = Result()

    def __init__(
        self,
        condition: Value,
        true_value: Value,
        false_value: Value,
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__((condition, true_value, false_value), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.true_value.type]

    def verify(self) -> None:
        alike = self.true_value.type == self.false_value.type == self.res.type
        self.require(alike, "needs choices and a result of one type")
        suits = self.condition.type in (i1, with_element(self.res.type, i1))
        self.require(suits, "needs an i1 condition, scalar or of the result's shape")

    def spell_types(self, printer: Printer) -> str:
        return f"{'' if self.condition.type == i1 else f'{self.condition.type}, '}{self.res.type}"

    def parse_types(self, parser: Parser) -> None:
        start, type_ = parser.position, parser.type()
        is_mask = parser.accept(",")
        parser.declare(self.condition, type_ if is_mask else i1, start)
        self.set_results([parser.type() if is_mask else type_])


def _is_sized_integer(element: ScalarType) -> bool:
    return not element.is_float and element != index


def _widens_integer(source: ScalarType, target: ScalarType) -> bool:
    return _is_sized_integer(source) and _is_sized_integer(target) and source.bits < target.bits


def _widens_float(source: ScalarType, target: ScalarType) -> bool:
    return source.is_float and target.is_float and source.bits < target.bits


def _integer_to_float(source: ScalarType, target: ScalarType) -> bool:
    return _is_sized_integer(source) and target.is_float


def _to_or_from_index(source: ScalarType, target: ScalarType) -> bool:
    return index in (source, target) and (_is_sized_integer(source) or _is_sized_integer(target))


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
    "arith.index_cast": _to_or_from_index,
    "arith.index_castui": _to_or_from_index,
}


class CastOp(_FlaggedOp):
    """A lane-by-lane change of element type, such as "arith.extf"."""

    form = "$source {overflow$overflow} {fastmath$fastmath} attr-dict : type($source) to type($res)"
    source = Operand(*NUMBER)
    res = Result(*NUMBER)

    def __init__(
        self, name: str, source: Value, element: ScalarType, *, loc: Location | None = None
    ) -> None:
        self.name = name
        super().__init__([source], (), loc=loc)
        self.set_results([with_element(source.type, element)])

    def verify(self) -> None:
        source, target = self.source.element, self.res.element
        legal = self.name in _CASTS and _CASTS[self.name](source, target)
        is_signless = source.is_signless and target.is_signless
        self.require(legal and is_signless, f"cannot cast {source} to {target}")
        self.require(self.res.type == with_element(self.source.type, target), "must keep the shape")
        self.verify_flags(on_floats=self.name in ("arith.extf", "arith.truncf"))


OPERATIONS.update(dict.fromkeys(_CASTS, CastOp))
