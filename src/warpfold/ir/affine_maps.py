"""Reads the text of an affine map, and evaluates it on any kind of number."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from warpfold.ir.core import Operation
from warpfold.ir.literals import Spelled
from warpfold.ir.location import ParseError
from warpfold.ir.scanner import Scanner

T = TypeVar("T")

_NUMBER = re.compile(r"0x[0-9A-Fa-f]+|[0-9]+")
_SUMS = {"+": "arith.addi", "-": "arith.subi"}
_PRODUCTS = {
    "*": "arith.muli",
    "floordiv": "arith.floordivsi",
    "ceildiv": "arith.ceildivsi",
    "mod": "mod",
}


class Input(NamedTuple):
    """A dimension or a symbol. The dimensions are numbered first."""

    position: int


#: In postfix order, so that a long sum needs no deep recursion. A string names an operator.
Expression = Sequence[Input | int | str]


class AffineMap(NamedTuple):
    dimension_count: int
    symbol_count: int
    results: Sequence[Expression]

    @property
    def picked(self) -> list[int] | None:
        """The dimension that each result is, or None unless each is a different one."""
        found = [x[0].position for x in self.results if len(x) == 1 and isinstance(x[0], Input)]
        return found if len(set(found)) == len(self.results) and not self.symbol_count else None


def evaluate(
    expression: Expression,
    inputs: Sequence[T],
    constant: Callable[[int], T],
    apply: Callable[[str, T, T], T],
) -> T:
    """`apply` computes an `arith` op, given its name and its operands."""
    stack: list[T] = []
    for term in expression:
        if not isinstance(term, str):
            stack.append(inputs[term.position] if isinstance(term, Input) else constant(term))
            continue
        right, left = stack.pop(), stack.pop()
        if term == "mod":
            multiple = apply("arith.muli", apply("arith.floordivsi", left, right), right)
            stack.append(apply("arith.subi", left, multiple))
        else:
            stack.append(apply(term, left, right))
    return stack.pop()


class _Reader(Scanner):
    def affine_map(self) -> AffineMap:
        self.expect("affine_map", "<")
        dimensions = self.bracketed("()", self._name)
        symbols = self.bracketed("[]", self._name) if self.sees("[") else []
        self._inputs = {name: Input(at) for at, name in enumerate(dimensions + symbols)}
        self._dimension_count = len(dimensions)
        if len(self._inputs) < len(dimensions + symbols):
            self.fail("a name is declared twice")
        self.expect("->")
        results = self.bracketed("()", self._expression)
        self.expect(">")
        return AffineMap(len(dimensions), len(symbols), results)

    def _name(self) -> str:
        return self.word("a name")

    def _expression(self) -> Expression:
        self._terms: list[Input | int | str] = []
        self._sum()
        return self._terms

    # Each of these adds its terms, and returns whether they hold a dimension.

    def _sum(self) -> bool:
        varies = self._product()
        while operator := next(filter(self.accept, _SUMS), None):
            varies |= self._product()
            self._terms.append(_SUMS[operator])
        return varies

    def _product(self) -> bool:
        varies = self._factor()
        while operator := next(filter(self.accept, _PRODUCTS), None):
            right_varies = self._factor()
            if right_varies and (varies or operator != "*"):
                self.fail(f"'{operator}' by a dimension is not affine")
            varies |= right_varies
            self._terms.append(_PRODUCTS[operator])
        return varies

    def _factor(self) -> bool:
        if self.accept("("):
            with self.nested():
                varies = self._sum()
            self.expect(")")
            return varies
        if self.accept("-"):
            with self.nested():
                varies = self._factor()
            self._terms += [-1, "arith.muli"]
            return varies
        if digits := self.match(_NUMBER):
            if (number := self.to_integer(digits[0], digits.start())) >> 63:
                self.fail(f"{number} does not fit in an index")
            self._terms.append(number)
            return False
        if (name := self._name()) not in self._inputs:
            self.fail(f"'{name}' is not declared")
        self._terms.append(self._inputs[name])
        return self._inputs[name].position < self._dimension_count


@functools.lru_cache(maxsize=256)
def _read(text: str) -> AffineMap:
    return _Reader(text, "<map>").affine_map()


def read_map(owner: Operation, spelled: Spelled) -> AffineMap:
    """The map in one of an op's attributes. A mistake in it is reported at the op."""
    try:
        return _read(spelled.text)
    except ParseError as error:
        owner.require(False, f"has an invalid affine map: {error.message}")
        raise
