"""The `vector` ops that make masks and indices."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.attributes import Integers
from warpfold.ir.core import Operation
from warpfold.ir.fields import Operands, Result
from warpfold.ir.location import Location
from warpfold.ir.types import VectorType, i1, index
from warpfold.ir.value import Value


class _CornerOp(Operation):
    """True where every index is below its size. A 0-D mask takes one size."""

    res = Result(VectorType)

    def verify_sizes(self, count: int) -> None:
        self.require(self.res.element == i1, "needs a result of i1")
        self.require(count == max(len(self.res.shape), 1), "needs one size for each dimension")


class ConstantMaskOp(_CornerOp):
    name = "vector.constant_mask"
    form = "$sizes attr-dict : type($res)"
    sizes = Integers[tuple[int, ...]](key="mask_dim_sizes")

    def __init__(
        self, sizes: Sequence[int], shape: tuple[int, ...], *, loc: Location | None = None
    ) -> None:
        super().__init__((), [VectorType(shape, i1)], sizes=tuple(sizes), loc=loc)

    def verify(self) -> None:
        self.verify_sizes(len(self.sizes))
        pairs = zip(self.sizes, self.res.shape or (1,), strict=True)
        self.require(all(0 <= size <= extent for size, extent in pairs), "size is out of range")
        self.require(all(self.sizes) or not any(self.sizes), "needs all its sizes to be 0, or none")


class CreateMaskOp(_CornerOp):
    name = "vector.create_mask"
    form = "$sizes attr-dict : type($res)"
    sizes = Operands(index)

    def __init__(
        self, sizes: Sequence[Value], shape: tuple[int, ...], *, loc: Location | None = None
    ) -> None:
        super().__init__([sizes], [VectorType(shape, i1)], loc=loc)

    def verify(self) -> None:
        self.verify_sizes(len(self.sizes))


class StepOp(Operation):
    """0, 1, 2 and so on."""

    name = "vector.step"
    form = "attr-dict : type($res)"
    res = Result(VectorType)

    def __init__(self, length: int, *, loc: Location | None = None) -> None:
        super().__init__((), [VectorType((length,), index)], loc=loc)

    def verify(self) -> None:
        is_row = len(self.res.shape) == 1 and self.res.element == index
        self.require(is_row, "needs a 1-D result of index")
