"""The casts that change a vector's type, or a memref's, and none of its bits."""

from __future__ import annotations

from warpfold.ir.core import Operation
from warpfold.ir.fields import NUMBER, Operand, Result
from warpfold.ir.location import Location
from warpfold.ir.types import MemRefType, Type, index, with_element
from warpfold.ir.value import Value


class _CastOp(Operation):
    def __init__(self, source: Value, type_: Type, *, loc: Location | None = None) -> None:
        super().__init__([source], [type_], loc=loc)


class TypeCastOp(_CastOp):
    """Move the last dimensions of a memref into its items, or out of them."""

    name = "vector.type_cast"
    form = "$source attr-dict : type($source) to type($res)"
    source = Operand(MemRefType)
    res = Result(MemRefType)

    def verify(self) -> None:
        types = self.source.type_as(MemRefType), self.res.type_as(MemRefType)
        is_plain = not any(x.layout or None in x.shape for x in types)
        self.require(is_plain, "needs contiguous memrefs of static shape")
        before, after = ((x.shape + x.item.shape, x.element, x.space) for x in types)
        self.require(before == after, "must keep the whole shape, the elements and the space")


class SignCastOp(_CastOp):
    """The one use of MLIR's catch-all cast that has a meaning: between i4, si4 and ui4, say."""

    name = "builtin.unrealized_conversion_cast"
    form = "$source : type($source) to type($res) attr-dict"
    source = Operand(*NUMBER)
    res = Result(*NUMBER)

    def verify(self) -> None:
        a, b = self.source.element, self.res.element
        are_integers = not (a.is_float or b.is_float or index in (a, b))
        is_alike = a.bits == b.bits and self.res.type == with_element(self.source.type, b)
        rule = "is supported only between integers of one width and shape"
        self.require(are_integers and is_alike, rule)
