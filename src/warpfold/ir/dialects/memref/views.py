"""The `memref` ops that describe a buffer, or look at it anew, and touch none of its items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from warpfold.ir.attributes import Integer
from warpfold.ir.core import Operation
from warpfold.ir.dialects.memref.buffers import may_be_equal, require_alike
from warpfold.ir.fields import ANY_MEMREF, Operand, Operands, Result
from warpfold.ir.location import Location
from warpfold.ir.types import MemRefType, Type, UnrankedMemRefType, i8, i32, index
from warpfold.ir.value import Value


class RankOp(Operation):
    name = "memref.rank"
    form = "$source attr-dict : type($source)"
    source = Operand(*ANY_MEMREF)
    res = Result(index)

    def __init__(self, source: Value, *, loc: Location | None = None) -> None:
        super().__init__([source], loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [index]


class DimOp(Operation):
    name = "memref.dim"
    form = "attr-dict $source, $dimension : type($source)"
    source, dimension = Operand(*ANY_MEMREF), Operand(index)
    res = Result(index)

    def __init__(self, source: Value, dimension: Value, *, loc: Location | None = None) -> None:
        super().__init__((source, dimension), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [index]

    def verify(self) -> None:
        self.require(
            getattr(self.source.type, "shape", None) != (), "needs a memref with dimensions"
        )


class _RetypeOp(Operation):
    form = "$source attr-dict : type($source) to type($dest)"
    source = Operand(*ANY_MEMREF)
    dest = Result(*ANY_MEMREF)

    def __init__(
        self, source: Value, type_: MemRefType | UnrankedMemRefType, *, loc: Location | None = None
    ) -> None:
        super().__init__([source], [type_], loc=loc)


class CastOp(_RetypeOp):
    """Forget, or assert, a memref's rank, extents or strides."""

    name = "memref.cast"

    def verify(self) -> None:
        a, b = self.source.type, self.dest.type
        assert isinstance(a, ANY_MEMREF) and isinstance(b, ANY_MEMREF)
        require_alike(self, a, b)
        self.require(a.space == b.space, "must keep the memory space")
        self.require(MemRefType in (type(a), type(b)), "needs one of its memrefs to be ranked")
        if isinstance(a, MemRefType) and isinstance(b, MemRefType):
            self.require(
                may_be_equal(*map(_layout_numbers, (a, b))), "needs layouts that may agree"
            )


def _layout_numbers(type_: MemRefType) -> list[int | None]:
    """The offset and strides. The stride of an extent of 1 could be anything."""
    pairs = zip(type_.shape, type_.strided.strides, strict=True)
    return [type_.strided.offset, *(None if extent == 1 else stride for extent, stride in pairs)]


class MemorySpaceCastOp(_RetypeOp):
    """Another name for the same memory, which stays where it is."""

    name = "memref.memory_space_cast"

    def verify(self) -> None:
        a, b = self.source.type, self.dest.type
        assert isinstance(a, ANY_MEMREF) and isinstance(b, ANY_MEMREF)
        self.require(replace(a, space=b.space) == b, "may change only the memory space")


class AssumeAlignmentOp(Operation):
    """A promise about the buffer's address. It is kept, and never acted on."""

    name = "memref.assume_alignment"
    form = "$source, $alignment attr-dict : type($source)"
    source = Operand(MemRefType)
    res = Result()
    alignment = Integer[int](i32)

    def __init__(self, source: Value, alignment: int, *, loc: Location | None = None) -> None:
        super().__init__([source], alignment=alignment, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.source.type]

    def verify(self) -> None:
        is_power = self.alignment > 0 and self.alignment.bit_count() == 1
        self.require(is_power, "needs an alignment that is a power of two")
        self.require_inferred_types()


class ViewOp(Operation):
    """A contiguous memref of any type, inside a buffer of bytes."""

    name = "memref.view"
    form = "$source[$byte_shift][$sizes] attr-dict : type($source) to type($res)"
    source, byte_shift, sizes = Operand(MemRefType), Operand(index), Operands(index)
    res = Result(MemRefType)

    def __init__(
        self,
        source: Value,
        byte_shift: Value,
        type_: MemRefType,
        *sizes: Value,
        loc: Location | None = None,
    ) -> None:
        super().__init__((source, byte_shift, sizes), [type_], loc=loc)

    def verify(self) -> None:
        source, view = self.source.type_as(MemRefType), self.res.type_as(MemRefType)
        self.require(len(source.shape) == 1 and source.item == i8, "needs a 1-D memref of i8")
        self.require(not source.layout and not view.layout, "needs contiguous memrefs")
        self.require(source.space == view.space, "must keep the memory space")
        self.require(len(self.sizes) == view.shape.count(None), "needs one size for each ?")
