"""What is known of scalars before a kernel runs, and the ops that this makes needless."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import arith
from warpfold.ir.literals import Literal, float_bits, number_from_bits
from warpfold.ir.types import ScalarType, f64, i1, index
from warpfold.ir.value import Value
from warpfold.lower.core_form import bounds
from warpfold.lower.core_form.bounds import Bounds
from warpfold.sim import numbers
from warpfold.sim.lanes import bits_of, from_literal

#: The right operand that leaves the left as it is, and the one that is the result.
_NEUTRAL = {"muli": 1, "divsi": 1, "divui": 1, "andi": -1} | dict.fromkeys(
    ("addi", "subi", "ori", "xori", "shli", "shrsi", "shrui"), 0
)
_ABSORBING = {"muli": 0, "andi": 0, "ori": -1}
_COMMUTATIVE = ("addi", "muli", "andi", "ori", "xori")
_IDEMPOTENT = ("andi", "ori", "minsi", "maxsi", "minui", "maxui")
_EXTENSIONS = ("arith.extsi", "arith.extui")


def _maker(value: Value, *names: str) -> Operation | None:
    owner = value.owner
    return owner if isinstance(owner, Operation) and owner.name in names else None


class Facts:
    """The constants of one function, each made once, and the bounds of its integers."""

    def __init__(self, given: Mapping[Value, Bounds]) -> None:
        self.constants = Block()
        self.bounds = dict(given)
        self._made: dict[tuple[ScalarType, int], Value] = {}
        self._literals: dict[Value, Literal] = {}

    def constant(self, number: float, type_: ScalarType) -> Value:
        bits = float_bits(number, f64) if type_.is_float else int(number) % (1 << type_.bits)
        if (type_, bits) not in self._made:
            made = arith.ConstantOp(number_from_bits(bits, f64 if type_.is_float else type_), type_)
            self.constants.operations.append(made)
            self._made[type_, bits], self._literals[made.res] = made.res, made.literal
            if not type_.is_float:
                self.bounds[made.res] = bounds.exactly(bits, type_)
        return self._made[type_, bits]

    def of(self, value: Value) -> Bounds:
        return self.bounds.get(value) or bounds.anything(value.element)

    def integer(self, value: Value) -> int | None:
        """The signed number, if the value is an integer constant."""
        is_known = value in self._literals and value in self.bounds
        return self.bounds[value].low if is_known else None

    def fold(self, operation: Operation) -> Value | None:
        """A simpler value for an `arith` or `math` op, made of ops that this may emit."""
        operands, result = operation.operands, operation.result
        if isinstance(operation, arith.ConstantOp):
            assert not isinstance(operation.value, tuple)
            return self.constant(operation.value, result.element)
        if isinstance(operation, arith.SelectOp):
            found = self._select(*operands)
        elif result.type == index:
            return None
        elif all(x in self._literals for x in operands):
            return self._evaluate(operation)
        elif operands[0].element.is_float or result.element.is_float:
            return self._undo_bitcast(operation)
        elif isinstance(operation, arith.CmpIOp):
            found = self._compare(operation.predicate, *operands)
        elif isinstance(operation, arith.CastOp):
            found = self._cast(operation)
        else:
            found = self._binary(operation) if len(operands) == 2 else None
        if found is not None or result.element.is_float:
            return found
        span = self.bounds[result] = bounds.of_result(operation, [*map(self._span, operands)])
        return self.constant(span.low, result.element) if span.low == span.high else None

    def _span(self, value: Value) -> Bounds:
        return bounds.anything(i1) if value.element.is_float else self.of(value)

    def _evaluate(self, operation: Operation) -> Value | None:
        operands, type_ = operation.operands, operation.result.element
        if operation.name in numbers.DIVISIONS and self.integer(operands[1]) == 0:
            return None
        given, source = [from_literal(self._literals[x]) for x in operands], operands[0].element
        with np.errstate(all="ignore"):
            if isinstance(operation, arith.CompareOp):
                made = numbers.compare(operation.predicate, source, given[0], given[1])
            elif isinstance(operation, arith.CastOp):
                made = numbers.convert(operation.name, source, type_, given[0])
            else:
                made = numbers.apply(operation.name, type_, *given)
        return self.constant(number_from_bits(int(bits_of(made)[0]), type_), type_)

    def _undo_bitcast(self, operation: Operation) -> Value | None:
        inner = _maker(operation.operands[0], "arith.bitcast")
        if inner and operation.name == "arith.bitcast":
            return build.bitcast(inner.operands[0], operation.result.element)
        return None

    def _select(self, condition: Value, a: Value, b: Value) -> Value | None:
        if (holds := self.integer(condition)) is not None:
            return a if holds else b
        if a is b:
            return a
        if a.type == i1 and (first := self.integer(a)) is not None:
            return condition | b if first else ~condition & b
        if a.type == i1 and (second := self.integer(b)) is not None:
            return ~condition | a if second else condition & a
        return None

    def _compare(self, predicate: str, a: Value, b: Value) -> Value | None:
        if a is b:
            return self.constant(predicate == "eq" or predicate[1:] in ("le", "ge"), i1)
        if (holds := bounds.decide(predicate, self.of(a), self.of(b))) is not None:
            return self.constant(holds, i1)
        number = self.integer(b)
        if predicate in ("eq", "ne") and number is not None:
            # A test of a widened flag, or of a choice between constants, is a test of the flag.
            if (made := _maker(a, "arith.extui")) and made.operands[0].type == i1:
                flag = made.operands[0]
                return flag if (number == 1) == (predicate == "eq") else ~flag
            if (made := _maker(a, "arith.select")) and made.operands[1] in self._literals:
                flag, *choices = made.operands
                if choices[1] in self._literals:
                    return build.select(flag, *(build.compare(predicate, x, b) for x in choices))
        return None

    def _cast(self, operation: arith.CastOp) -> Value | None:
        target, inner = operation.res.element, _maker(operation.source, *_EXTENSIONS)
        if inner is None:
            return None
        (source,) = inner.operands
        if operation.name == "arith.trunci" and source.element.bits >= target.bits:
            return source if source.type == target else build.cast("trunci", source, target)
        if operation.name in ("arith.trunci", inner.name):
            return build.cast(inner.stem, source, target)
        return None

    def _remainder(self, x: Value, multiple: Value) -> Value | None:
        """x - x // n * n, which is how Python's `%` is built."""
        if not (product := _maker(multiple, "arith.muli")):
            return None
        quotient, n = product.operands
        if (made := _maker(quotient, "arith.divsi")) and made.operands == [x, n]:
            return x % n
        if (made := _maker(quotient, "arith.shrsi")) and made.operands[0] is x:
            shift, factor = self.integer(made.operands[1]), self.integer(n)
            if shift and 0 < shift < x.element.bits and factor == 1 << shift:
                return x & factor - 1
        return None

    def _binary(self, operation: Operation) -> Value | None:
        stem, (a, b) = operation.stem, operation.operands
        if stem in _COMMUTATIVE and a in self._literals:
            a, b = operation.operands = [b, a]
        if a is b and stem in (*_IDEMPOTENT, "subi", "xori"):
            return a if stem in _IDEMPOTENT else self.constant(0, a.element)
        if stem == "subi" and (rest := self._remainder(a, b)) is not None:
            return rest
        left, right = self.of(a), self.of(b)
        if stem in ("minsi", "maxsi") and (left.high <= right.low or right.high <= left.low):
            return a if (left.high <= right.low) == (stem == "minsi") else b
        if stem in ("remsi", "remui") and 0 <= left.low <= left.high < right.low:
            return a
        if (number := self.integer(b)) is None:
            return None
        if number == _NEUTRAL.get(stem):
            return a
        if number == _ABSORBING.get(stem):
            return b
        if stem == "andi" and number & number + 1 == 0 and 0 <= left.low <= left.high <= number:
            return a
        inner = _maker(a, operation.name) if stem in _COMMUTATIVE else None
        if inner and inner.operands[1] in self._literals:
            x, earlier = inner.operands
            return build.apply(operation.name, x, build.apply(operation.name, earlier, b))
        is_unsigned = stem.endswith("ui") or left.low >= 0
        if stem[:3] in ("div", "rem") and is_unsigned and number > 0 and number.bit_count() == 1:
            if stem[:3] == "rem":
                return a & number - 1
            shift = "arith.shrsi" if left.low >= 0 else "arith.shrui"
            return build.apply(shift, a, number.bit_length() - 1)
        return None
