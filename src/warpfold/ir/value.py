"""SSA values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from warpfold.ir.types import (
    FunctionType,
    MatrixType,
    ScalarType,
    TokenType,
    Type,
    VectorType,
)

if TYPE_CHECKING:
    from warpfold.ir.core import Block, Operation

T = TypeVar("T")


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

    def __repr__(self) -> str:
        return f"Value({self.type})"

    @property
    def element(self) -> ScalarType:
        assert not isinstance(self.type, (TokenType, FunctionType))
        return self.type.element

    @property
    def shape(self) -> tuple[int, ...]:
        assert isinstance(self.type, (ScalarType, VectorType, MatrixType))
        return self.type.shape

    def type_as(self, kind: type[T]) -> T:
        """The type, which the op's declaration has already limited to this kind."""
        assert isinstance(self.type, kind)
        return self.type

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


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]
