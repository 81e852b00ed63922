"""The `ub` dialect."""

from __future__ import annotations

from warpfold.ir.attributes import OfClass
from warpfold.ir.core import Operation
from warpfold.ir.fields import NUMBER, Result
from warpfold.ir.literals import Spelled
from warpfold.ir.location import Location
from warpfold.ir.types import Type

__all__ = ["PoisonOp"]

_POISON = Spelled("#ub.poison")


class PoisonOp(Operation):
    """A value that may be computed with and passed on, but must not have an effect."""

    name = "ub.poison"
    form = "attr-dict {<$value>} : type($res)"
    res = Result(*NUMBER)
    value = OfClass[Spelled](Spelled, str(_POISON), default=_POISON)

    def __init__(self, type_: Type, *, loc: Location | None = None) -> None:
        super().__init__((), [type_], loc=loc)

    def verify(self) -> None:
        self.require(self.value == _POISON, f"takes no value but {_POISON}")
