"""The `vector` ops that cut vectors apart and put them together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from warpfold.ir.attributes import Integers
from warpfold.ir.core import Operation
from warpfold.ir.fields import Operand, Result, Results
from warpfold.ir.location import Location
from warpfold.ir.types import Type, VectorType
from warpfold.ir.value import Value

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser


class _IntegerList(Integers[tuple[int, ...]]):
    """Generically `[1, 2]`, and not `array<i64: 1, 2>`."""

    def encode(self, value: Any) -> Any:
        return list(value)


class _SliceOp(Operation):
    offsets, strides = _IntegerList(), _IntegerList()

    def verify_window(self, whole: Value, sizes: Sequence[int], stride_count: int) -> None:
        """Check that the slice, which spans the leading dimensions, lies inside `whole`."""
        self.require(self.strides == (1,) * stride_count, f"needs {stride_count} strides of 1")
        is_matched = len(self.offsets) == len(sizes) <= len(whole.shape)
        triples = zip(self.offsets, sizes, whole.shape, strict=False)
        is_inside = all(0 <= first < first + size <= extent for first, size, extent in triples)
        self.require(is_matched and is_inside, f"needs a slice that lies inside {whole.type}")


class ExtractStridedSliceOp(_SliceOp):
    name = "vector.extract_strided_slice"
    form = "$source attr-dict : type($source) to type($res)"
    source = Operand(VectorType)
    res = Result()
    sizes = _IntegerList()

    def __init__(
        self,
        source: Value,
        offsets: Sequence[int],
        sizes: Sequence[int],
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__([source], (), offsets=tuple(offsets), loc=loc)
        self.sizes, self.strides = tuple(sizes), (1,) * len(sizes)
        self.set_results(self.infer_types())

    def infer_types(self) -> Sequence[Type]:
        shape = self.sizes + self.source.shape[len(self.sizes) :]
        return [VectorType(shape, self.source.element)]

    def verify(self) -> None:
        self.verify_window(self.source, self.sizes, len(self.sizes))
        self.require_inferred_types()


class InsertStridedSliceOp(_SliceOp):
    """Put `source` along the last dimensions of `dest`."""

    name = "vector.insert_strided_slice"
    form = "$source, $dest attr-dict : type($source) into type($dest)"
    source, dest = Operand(VectorType), Operand(VectorType)
    res = Result()

    def __init__(
        self, source: Value, dest: Value, offsets: Sequence[int], *, loc: Location | None = None
    ) -> None:
        super().__init__((source, dest), offsets=tuple(offsets), loc=loc)
        self.strides = (1,) * len(source.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        return (1,) * (len(self.dest.shape) - len(self.source.shape)) + self.source.shape

    def infer_types(self) -> Sequence[Type]:
        return [self.dest.type]

    def verify(self) -> None:
        is_alike = self.source.element == self.dest.element and bool(self.source.shape)
        self.require(is_alike, "needs a source with dimensions, and the elements of its dest")
        self.verify_window(self.dest, self.sizes, len(self.source.shape))
        self.require_inferred_types()


class ToElementsOp(Operation):
    name = "vector.to_elements"
    form = "$source attr-dict : type($source)"
    source = Operand(VectorType)
    elements = Results()

    def __init__(self, source: Value, *, loc: Location | None = None) -> None:
        super().__init__([source], loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.source.element] * math.prod(self.source.shape)

    def verify(self) -> None:
        self.require_inferred_types()


class InterleaveOp(Operation):
    """Elements from each vector in turn, along the last dimension."""

    name = "vector.interleave"
    form = "$lhs, $rhs attr-dict : type($lhs) -> type($res)"
    lhs, rhs = Operand(VectorType), Operand(VectorType)
    res = Result()

    def __init__(self, lhs: Value, rhs: Value, *, loc: Location | None = None) -> None:
        super().__init__((lhs, rhs), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        *outer, last = self.lhs.shape or (1,)
        return [VectorType((*outer, 2 * last), self.lhs.element)]

    def verify(self) -> None:
        self.require(self.lhs.type == self.rhs.type, "needs operands of one type")
        self.require_inferred_types()


class DeinterleaveOp(Operation):
    """The elements at even and at odd positions along the last dimension."""

    name = "vector.deinterleave"
    form = "$source attr-dict : type($source) -> type($even)"
    source = Operand(VectorType)
    even, odd = Result(), Result()

    def __init__(self, source: Value, *, loc: Location | None = None) -> None:
        super().__init__([source], loc=loc)

    def infer_types(self) -> Sequence[Type]:
        *outer, last = self.source.shape or (1,)
        self.require(last % 2 == 0, "needs an even extent in the last dimension")
        return [VectorType((*outer, last // 2), self.source.element)] * 2

    def parse(self, parser: Parser) -> None:
        super().parse(parser)
        self.set_results([self.even.type] * 2)

    def verify(self) -> None:
        self.require_inferred_types()
