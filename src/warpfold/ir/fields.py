"""Declarations of an op's operands, results and regions. Each is also the accessor for its part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar, overload

from warpfold.ir.types import (
    MatrixType,
    MemRefType,
    ScalarType,
    Type,
    UnrankedMemRefType,
    VectorType,
)
from warpfold.ir.value import Value

if TYPE_CHECKING:
    from warpfold.ir.core import Operation, Region

T = TypeVar("T")

NUMBER = (ScalarType, VectorType)
ANY_MEMREF = (MemRefType, UnrankedMemRefType)

_KINDS: dict[Any, str] = {
    ScalarType: "a scalar",
    VectorType: "a vector",
    MemRefType: "a memref",
    UnrankedMemRefType: "an unranked memref",
    MatrixType: "a warp matrix",
}


class Field:
    name: str
    position: int

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class Accessor(Generic[T]):
    """Gives its part on an op, and itself on the op's class."""

    def read(self, operation: Operation) -> T:
        raise NotImplementedError

    @overload
    def __get__(self, operation: None, owner: type) -> Self: ...
    @overload
    def __get__(self, operation: Operation, owner: type) -> T: ...
    def __get__(self, operation: Operation | None, owner: type) -> Self | T:
        return self if operation is None else self.read(operation)


class ValueField(Field):
    role: str
    #: How many values the field may hold.
    counts = range(1, 2)

    def __init__(self, *allowed: Type | type) -> None:
        """Each value has one of the `allowed` types or kinds of type, if any are given."""
        self._allowed = allowed
        self._kinds = {x for x in allowed if isinstance(x, type)}

    def values(self, operation: Operation) -> list[Value]:
        raise NotImplementedError

    def check(self, operation: Operation, values: Sequence[Value]) -> None:
        if len(values) not in self.counts:
            operation.require(False, f"has {len(values)} values for {self.role} '{self.name}'")
        for value in values if self._allowed else ():
            if type(value.type) not in self._kinds and value.type not in self._allowed:
                wanted = " or ".join(_KINDS.get(x) or f"of type {x}" for x in self._allowed)
                rule = f"{self.role} '{self.name}' must be {wanted}, not {value.type}"
                operation.require(False, rule)


_OPTIONAL, _ANY_NUMBER = range(2), range(1 << 31)


class OperandField(ValueField):
    role = "operand"

    def values(self, operation: Operation) -> list[Value]:
        start = sum(operation.segments[: self.position])
        return operation.operands[start : start + operation.segments[self.position]]

    def assign(self, operation: Operation, values: Sequence[Value]) -> None:
        start = sum(operation.segments[: self.position])
        operation.operands[start : start + operation.segments[self.position]] = values
        operation.segments[self.position] = len(values)

    def gather(self, operation: Operation, given: Any) -> list[Value]:
        """What a builder was given for this operand, as a checked list."""
        if self.counts is _ANY_NUMBER and isinstance(given, (list, tuple)):
            values = list(given)
        else:
            values = [] if given is None and self.counts is _OPTIONAL else [given]
        for value in values:
            if not isinstance(value, Value):
                raise TypeError(
                    f"'{operation.name}' needs a Value for operand '{self.name}', not {value!r}"
                )
        self.check(operation, values)
        return values

    def __set__(self, operation: Operation, given: Value | Sequence[Value] | None) -> None:
        self.assign(operation, self.gather(operation, given))


class Operand(OperandField, Accessor[Value]):
    def read(self, operation: Operation) -> Value:
        return operation.operands[sum(operation.segments[: self.position])]


class OptionalOperand(OperandField, Accessor[Value | None]):
    counts = _OPTIONAL

    def read(self, operation: Operation) -> Value | None:
        return next(iter(self.values(operation)), None)


class Operands(OperandField, Accessor[list[Value]]):
    counts = _ANY_NUMBER

    def read(self, operation: Operation) -> list[Value]:
        return self.values(operation)


class ResultField(ValueField):
    """Only an op's last result may be optional or variadic."""

    role = "result"

    def values(self, operation: Operation) -> list[Value]:
        is_last = self.position == len(operation.result_fields) - 1
        return operation.results[self.position : None if is_last else self.position + 1]

    def __set__(self, operation: Operation, given: NoReturn) -> None:
        raise AttributeError(f"the result '{self.name}' of '{operation.name}' cannot be replaced")


class Result(ResultField, Accessor[Value]):
    def read(self, operation: Operation) -> Value:
        return operation.results[self.position]


class OptionalResult(ResultField, Accessor[Value | None]):
    counts = _OPTIONAL

    def read(self, operation: Operation) -> Value | None:
        return next(iter(self.values(operation)), None)


class Results(ResultField, Accessor[list[Value]]):
    counts = _ANY_NUMBER

    def read(self, operation: Operation) -> list[Value]:
        return self.values(operation)


class Body(Field, Accessor["Region"]):
    """A region, left through ops of the class `exit`. With none, its block has no terminator."""

    def __init__(
        self, exit: type[Operation] | None, *, branches: bool = False, optional: bool = False
    ) -> None:
        self.exit = exit
        self._branches, self._optional = branches, optional

    def read(self, operation: Operation) -> Region:
        return operation.regions[self.position]

    def __set__(self, operation: Operation, region: Region) -> None:
        operation.regions[self.position] = region

    def check(self, operation: Operation, region: Region) -> None:
        count = len(region.blocks)
        operation.require(count > 0 or self._optional, f"needs a block in region '{self.name}'")
        operation.require(count < 2 or self._branches, f"takes one block in region '{self.name}'")
        for block in region.blocks:
            end = block.terminator
            if self.exit is None:
                operation.require(end is None, f"takes no terminator in region '{self.name}'")
            elif not (end and (end.successors or isinstance(end, self.exit))):
                rule = f"must end in {self.exit.name}"
                operation.require(bool(block.operations), f"has an empty block, which {rule}")
                last = block.operations[-1]
                last.require(False, f"ends a block of '{operation.name}', which {rule}")
