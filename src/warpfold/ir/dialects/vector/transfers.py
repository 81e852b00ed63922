"""The `vector` ops that move a block which may be transposed, or hang over its memref's end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpfold.ir.attributes import Attribute, OfClass
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.fields import Operand, Operands, OptionalOperand, Result
from warpfold.ir.literals import Spelled
from warpfold.ir.location import Location
from warpfold.ir.types import MemRefType, VectorType, i1, index
from warpfold.ir.value import Value


class _Booleans(Attribute[list[bool] | None]):
    description = "a list of true or false"

    def accepts(self, value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(item, bool) for item in value)


class TransferOp(AccessOp):
    """Elements past the end of a dimension are left out, unless `in_bounds` denies there are any.

    `mask` has the dimensions of the block in memory, in the memref's order.
    """

    mask = OptionalOperand(VectorType)
    in_bounds = _Booleans(default=None)
    permutation_map = OfClass[Spelled | None](Spelled, "an affine map", default=None)

    @property
    def vector(self) -> Value:
        raise NotImplementedError

    @property
    def dimensions(self) -> list[int | None]:
        """The memref's dimension along each of the vector's. Along None, an element repeats."""
        rank, count = len(self.indices), len(self.vector.shape)
        if self.permutation_map is None:
            self.require(count <= rank, "has more dimensions than its memref")
            return list(range(rank - count, rank))
        from warpfold.ir.affine_maps import read_map  # The CPU compiler has no use for it.

        whole = read_map(self, self.permutation_map)
        picked = whole._replace(results=[x for x in whole.results if x != [0]]).picked
        fits = picked is not None and (whole.dimension_count, len(whole.results)) == (rank, count)
        rule = f"needs a map from {rank} dimensions to {count}, each a different one of them or 0"
        self.require(fits, rule)
        remaining = iter(picked or ())
        return [None if x == [0] else next(remaining) for x in whole.results]

    @property
    def extents(self) -> dict[int, int]:
        """The block in memory: its extent along each dimension that it spans, in order."""
        pairs = zip(self.dimensions, self.vector.shape, strict=True)
        return dict(sorted((dim, extent) for dim, extent in pairs if dim is not None))

    def verify(self) -> None:
        super().verify()
        is_alike = self.vector.element == self.memref_type.item
        self.require(is_alike, "needs a memref of the vector's scalars")
        wanted = VectorType(tuple(self.extents.values()) or (1,), i1)
        fits = self.mask is None or self.mask.type == wanted
        self.require(fits, f"needs a mask of type {wanted}")
        is_complete = self.in_bounds is None or len(self.in_bounds) == len(self.vector.shape)
        self.require(is_complete, "needs one entry of in_bounds for each dimension")


class TransferReadOp(TransferOp):
    name = "vector.transfer_read"
    form = "$base[$indices], $padding{, $mask} attr-dict : type($base), type($res)"
    base, indices = Operand(MemRefType), Operands(index)
    padding, mask = Operand(), OptionalOperand(VectorType)
    res = Result(VectorType)

    def __init__(
        self,
        type_: VectorType,
        base: Value,
        indices: Sequence[Value],
        padding: Value,
        mask: Value | None = None,
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__((base, indices, padding, mask), [type_], loc=loc)

    @property
    def vector(self) -> Value:
        return self.res

    def verify(self) -> None:
        super().verify()
        self.require(self.padding.type == self.res.element, "needs padding of the element type")


class TransferWriteOp(TransferOp):
    name = "vector.transfer_write"
    form = "$value, $base[$indices]{, $mask} attr-dict : type($value), type($base)"
    value, base, indices = Operand(VectorType), Operand(MemRefType), Operands(index)
    mask = OptionalOperand(VectorType)

    def __init__(
        self,
        value: Value,
        base: Value,
        indices: Sequence[Value],
        mask: Value | None = None,
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__((value, base, indices, mask), loc=loc)

    @property
    def vector(self) -> Value:
        return self.value

    def verify(self) -> None:
        super().verify()
        self.require(None not in self.dimensions, "cannot write several elements to one place")
