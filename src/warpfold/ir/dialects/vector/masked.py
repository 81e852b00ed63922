"""The `vector` ops that read or write only the elements that a mask enables."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.attributes import Alignment
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.fields import Operand, Operands, Result
from warpfold.ir.location import Location
from warpfold.ir.types import MemRefType, Type, VectorType, i1, index, with_element
from warpfold.ir.value import Value

#: On a `vector.compressstore`: what lies behind the stored elements, up to a whole vector, may be
#: overwritten with anything. Some processors are many times faster for it.
MAY_OVERRUN = "wf.may_overrun"


class MaskedAccessOp(AccessOp):
    """`value` is what a store writes, and what a load gives where the mask is false."""

    base, indices = Operand(MemRefType), Operands(index)
    mask, value = Operand(VectorType), Operand(VectorType)
    alignment = Alignment()

    def __init__(
        self,
        base: Value,
        indices: Sequence[Value],
        mask: Value,
        value: Value,
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__((base, indices, mask, value), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.value.type] * len(self.result_fields)

    def verify(self) -> None:
        super().verify()
        has_dimensions = bool(self.value.shape and self.indices)
        self.require(has_dimensions, "needs a vector and a memref that have dimensions")
        is_alike = self.value.element == self.memref_type.item
        self.require(is_alike, "needs a vector of the element type")
        wanted = with_element(self.value.type, i1)
        self.require(self.mask.type == wanted, f"needs a mask of type {wanted}")
        self.require_inferred_types()


_STORE = "$base[$indices], $mask, $value attr-dict : type($base), type($mask), type($value)"
_RESULT = " into type($res)"


class _BlockAccessOp(MaskedAccessOp):
    def verify(self) -> None:
        super().verify()
        fits = len(self.value.shape) <= len(self.indices)
        self.require(fits, "has more dimensions than its memref")


class MaskedStoreOp(_BlockAccessOp):
    name = "vector.maskedstore"
    form = _STORE


class MaskedLoadOp(_BlockAccessOp):
    name = "vector.maskedload"
    form = _STORE + _RESULT
    res = Result()


class PackedAccessOp(MaskedAccessOp):
    """The enabled elements lie side by side in memory."""

    def verify(self) -> None:
        super().verify()
        self.require(len(self.value.shape) == 1, "needs a 1-D vector")


class CompressStoreOp(PackedAccessOp):
    name = "vector.compressstore"
    form = _STORE


class ExpandLoadOp(PackedAccessOp):
    name = "vector.expandload"
    form = _STORE + _RESULT
    res = Result()


class IndexedAccessOp(MaskedAccessOp):
    """Each element lies its own one of `offsets` further along the last dimension."""

    base, indices, offsets = Operand(MemRefType), Operands(index), Operand(VectorType)
    mask, value = Operand(VectorType), Operand(VectorType)

    def __init__(
        self,
        base: Value,
        indices: Sequence[Value],
        offsets: Value,
        mask: Value,
        value: Value,
        *,
        loc: Location | None = None,
    ) -> None:
        AccessOp.__init__(self, (base, indices, offsets, mask, value), loc=loc)

    def verify(self) -> None:
        super().verify()
        suits = self.offsets.shape == self.value.shape and not self.offsets.element.is_float
        self.require(suits, "needs an integer offset for each element")


_SCATTER = (
    "$base[$indices] [$offsets], $mask, $value attr-dict "
    ": type($base), type($offsets), type($mask), type($value)"
)


class ScatterOp(IndexedAccessOp):
    name = "vector.scatter"
    form = _SCATTER


class GatherOp(IndexedAccessOp):
    name = "vector.gather"
    form = _SCATTER + _RESULT
    res = Result()
