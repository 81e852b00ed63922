"""The structure of the IR: values, operations, blocks and regions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from warpfold.ir.types import MemRefType, ScalarType, Type

if TYPE_CHECKING:
    from warpfold.ir.printer import Printer

T = TypeVar("T")


class VerificationError(Exception):
    """An operation breaks one of its rules."""


class Value:
    """An SSA value. Operators emit `arith` ops at the builder's insertion point.

    Integers are signless, so `<`, `>>`, `//` and `%` mean the signed op. A Python number takes
    the type of the other operand. `==` stays identity: compare with `build.compare("eq", ...)`.
    """

    __slots__ = ("hint", "owner", "type")

    def __init__(self, type_: Type, owner: Operation | Block, hint: str | None = None) -> None:
        self.type = type_
        self.owner = owner
        self.hint = hint

    @property
    def element(self) -> ScalarType:
        return self.type.element

    @property
    def shape(self) -> tuple[int, ...]:
        assert not isinstance(self.type, MemRefType)
        return self.type.shape

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth value until the kernel runs")

    def __add__(self, other: Value | float) -> Value:
        return _operator("+", self, other)

    def __radd__(self, other: float) -> Value:
        return _operator("+", other, self)

    def __sub__(self, other: Value | float) -> Value:
        return _operator("-", self, other)

    def __rsub__(self, other: float) -> Value:
        return _operator("-", other, self)

    def __mul__(self, other: Value | float) -> Value:
        return _operator("*", self, other)

    def __rmul__(self, other: float) -> Value:
        return _operator("*", other, self)

    def __truediv__(self, other: Value | float) -> Value:
        return _operator("/", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return _operator("/", other, self)

    def __floordiv__(self, other: Value | int) -> Value:
        return _operator("//", self, other)

    def __mod__(self, other: Value | int) -> Value:
        return _operator("%", self, other)

    def __and__(self, other: Value | int) -> Value:
        return _operator("&", self, other)

    def __or__(self, other: Value | int) -> Value:
        return _operator("|", self, other)

    def __xor__(self, other: Value | int) -> Value:
        return _operator("^", self, other)

    def __lshift__(self, other: Value | int) -> Value:
        return _operator("<<", self, other)

    def __rshift__(self, other: Value | int) -> Value:
        return _operator(">>", self, other)

    def __lt__(self, other: Value | float) -> Value:
        return _operator("lt", self, other)

    def __le__(self, other: Value | float) -> Value:
        return _operator("le", self, other)

    def __gt__(self, other: Value | float) -> Value:
        return _operator("gt", self, other)

    def __ge__(self, other: Value | float) -> Value:
        return _operator("ge", self, other)

    def __neg__(self) -> Value:
        return _operator("neg", self, 0)

    def __invert__(self) -> Value:
        return _operator("^", self, -1)


def _operator(symbol: str, left: Value | float, right: Value | float) -> Value:
    from warpfold.ir.build import operator  # The builder is made of the classes defined here.

    return operator(symbol, left, right)


class Block:
    def __init__(self, argument_types: Sequence[Type] = ()) -> None:
        self.arguments = [Value(type_, self) for type_ in argument_types]
        self.operations: list[Operation] = []


class Region:
    def __init__(self, *blocks: Block) -> None:
        self.blocks = list(blocks)

    @property
    def entry(self) -> Block:
        return self.blocks[0]


class Operation:
    """The base of every op. A subclass names its parts, verifies them and spells them."""

    name: str
    is_terminator = False
    #: Whether the op's regions may not use values from outside it.
    is_isolated = False

    def __init__(
        self,
        operands: Sequence[Value] = (),
        result_types: Sequence[Type] = (),
        regions: Sequence[Region] = (),
        **attributes: Any,
    ) -> None:
        self.operands = list(operands)
        self.results = [Value(type_, self) for type_ in result_types]
        self.regions = list(regions)
        self.attributes = attributes

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def verify(self) -> None:
        """Raise VerificationError if the op breaks a rule of its own."""

    def syntax(self, printer: Printer) -> str:
        """What follows the op's name in MLIR's custom form."""
        raise NotImplementedError

    def require(self, condition: bool, rule: str) -> None:
        if not condition:
            raise VerificationError(f"'{self.name}' op {rule}")

    def walk(self) -> Iterator[Operation]:
        """This op and all that it holds, outermost first."""
        yield self
        for region in self.regions:
            for block in region.blocks:
                for operation in block.operations:
                    yield from operation.walk()


class Operand:
    """Names the operand at a fixed position."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __get__(self, operation: Operation, owner: type) -> Value:
        return operation.operands[self.position]


class Operands:
    """Names all the operands from a position on."""

    def __init__(self, start: int) -> None:
        self.start = start

    def __get__(self, operation: Operation, owner: type) -> list[Value]:
        return operation.operands[self.start :]


class Body:
    """Names the single block of a region."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __get__(self, operation: Operation, owner: type) -> Block:
        return operation.regions[self.position].entry


class Attribute(Generic[T]):
    """Names an attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = name

    def __get__(self, operation: Operation, owner: type) -> T:
        return cast(T, operation.attributes[self.key])

    def __set__(self, operation: Operation, value: T) -> None:
        operation.attributes[self.key] = value


def types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]
