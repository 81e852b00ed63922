"""The `math` dialect. All its ops are elementwise."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.core import OPERATIONS, Operation
from warpfold.ir.dialects.arith import ElementwiseOp, fastmath_flags
from warpfold.ir.fields import NUMBER, Operand, Result
from warpfold.ir.location import Location
from warpfold.ir.types import Type, i1, index, with_element
from warpfold.ir.value import Value, types_of

__all__ = ["ClampFOp", "ClassifyOp", "FPowIOp", "SinCosOp"]

ElementwiseOp.define("math", "absi ctlz cttz ctpop", arity=1, on_floats=False)
ElementwiseOp.define("math", "ipowi", arity=2, on_floats=False)
ElementwiseOp.define(
    "math",
    "absf sqrt rsqrt cbrt floor ceil trunc round roundeven exp exp2 expm1 log log2 log10 log1p "
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc",
    arity=1,
    on_floats=True,
)
ElementwiseOp.define("math", "copysign powf atan2", arity=2, on_floats=True)
ElementwiseOp.define("math", "fma", arity=3, on_floats=True)


class _FloatOp(Operation):
    """An op on a float `value` whose other operands, or results, may be of other types."""

    form = "$value {fastmath$fastmath} attr-dict : type($value)"
    value = Operand(*NUMBER)
    res = Result()
    fastmath = fastmath_flags()

    def infer_types(self) -> Sequence[Type]:
        return [self.value.type] * len(self.result_fields)

    def verify(self) -> None:
        self.require(self.value.element.is_float, "needs a float operand")
        self.require_inferred_types()


class ClassifyOp(_FloatOp):
    """Whether a float is of some class, such as "math.isnan"."""

    form = "$value attr-dict : type($value)"

    def __init__(self, name: str, value: Value, *, loc: Location | None = None) -> None:
        self.name = name
        super().__init__([value], loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [with_element(self.value.type, i1)]


OPERATIONS.update({f"math.is{x}": ClassifyOp for x in ("nan", "inf", "finite", "normal")})


class SinCosOp(_FloatOp):
    name = "math.sincos"
    sin, cos = Result(), Result()

    def __init__(self, value: Value, *, loc: Location | None = None) -> None:
        super().__init__([value], loc=loc)


class FPowIOp(_FloatOp):
    name = "math.fpowi"
    form = "$value, $power {fastmath$fastmath} attr-dict : type($value), type($power)"
    value, power = Operand(*NUMBER), Operand(*NUMBER)

    def __init__(self, value: Value, power: Value, *, loc: Location | None = None) -> None:
        super().__init__((value, power), loc=loc)

    def verify(self) -> None:
        super().verify()
        element = self.power.element
        is_integer = element.is_signless and not element.is_float and element != index
        fits = self.power.type == with_element(self.value.type, element)
        self.require(is_integer and fits, "needs a signless integer power for each element")


class ClampFOp(_FloatOp):
    name = "math.clampf"
    form = "$value to [$low, $high] {fastmath$fastmath} attr-dict : type($value)"
    value, low, high = Operand(*NUMBER), Operand(), Operand()

    def __init__(
        self, value: Value, low: Value, high: Value, *, loc: Location | None = None
    ) -> None:
        super().__init__((value, low, high), loc=loc)

    def verify(self) -> None:
        super().verify()
        self.require(len(set(types_of(self.operands))) == 1, "needs operands of one type")
