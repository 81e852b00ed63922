"""The `vector` ops that rearrange elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from warpfold.ir.attributes import Integers
from warpfold.ir.core import Operation
from warpfold.ir.fields import NUMBER, Operand, Operands, Result
from warpfold.ir.form import DYNAMIC, join_mixed, split_mixed
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, Type, VectorType, index, shaped
from warpfold.ir.value import Value

_FROM_ONE_TYPE_TO_ANOTHER = "$source attr-dict : type($source) to type($res)"


class _ReshapeOp(Operation):
    form = _FROM_ONE_TYPE_TO_ANOTHER
    source = Operand(VectorType)
    res = Result(VectorType)

    def __init__(
        self, source: Value, shape: tuple[int, ...], *, loc: Location | None = None
    ) -> None:
        super().__init__([source], (), loc=loc)
        self.set_results([VectorType(shape, source.element)])

    def verify(self) -> None:
        self.require(self.source.element == self.res.element, "must keep the element type")


class BroadcastOp(_ReshapeOp):
    """Repeat a scalar, or a vector along new leading dimensions and those of extent 1."""

    name = "vector.broadcast"
    source = Operand(*NUMBER)

    def verify(self) -> None:
        super().verify()
        given, shape = self.source.shape, self.res.shape
        pairs = zip(given[::-1], shape[::-1], strict=False)
        fits = len(given) <= len(shape) and all(old in (1, new) for old, new in pairs)
        self.require(fits, "may only add leading dimensions and stretch those of extent 1")


class ShapeCastOp(_ReshapeOp):
    name = "vector.shape_cast"

    def verify(self) -> None:
        super().verify()
        before, after = math.prod(self.source.shape), math.prod(self.res.shape)
        self.require(before == after, "must keep the number of elements")


class TransposeOp(Operation):
    name = "vector.transpose"
    form = "$source, $permutation attr-dict : type($source) to type($res)"
    source = Operand(VectorType)
    res = Result()
    permutation = Integers[tuple[int, ...]]()

    def __init__(
        self, source: Value, permutation: Sequence[int], *, loc: Location | None = None
    ) -> None:
        super().__init__([source], permutation=tuple(permutation), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        shape = self.source.shape
        is_permutation = sorted(self.permutation) == list(range(len(shape)))
        self.require(is_permutation, "needs a permutation of its dimensions")
        return [VectorType(tuple(shape[dim] for dim in self.permutation), self.source.element)]

    def verify(self) -> None:
        self.require_inferred_types()


class _PositionedOp(Operation):
    dynamic_position = Operands(index)
    static_position = Integers[tuple[int, ...]]()

    @property
    def position(self) -> list[Value | int]:
        return join_mixed(self.static_position, self.dynamic_position)

    def verify_part(self, whole: Value, part: Value) -> None:
        numbers, shape = self.static_position, whole.shape
        self.require(numbers.count(DYNAMIC) == len(self.dynamic_position), "lacks a position")
        is_inside = all(at == DYNAMIC or 0 <= at < n for at, n in zip(numbers, shape, strict=False))
        self.require(is_inside and len(numbers) <= len(shape), "position is out of range")
        fits = part.type == shaped(shape[len(numbers) :], whole.element)
        self.require(fits, f"needs one slice of {whole.type} at that position, not {part.type}")


class ExtractOp(_PositionedOp):
    """One element, or one slice along the leading dimensions."""

    name = "vector.extract"
    form = (
        "$source mixed($static_position, $dynamic_position) attr-dict "
        ": type($res) from type($source)"
    )
    source, dynamic_position = Operand(VectorType), Operands(index)
    res = Result(*NUMBER)

    def __init__(self, source: Value, *position: Value | int, loc: Location | None = None) -> None:
        numbers, values = split_mixed(position)
        super().__init__((source, values), static_position=numbers, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [shaped(self.source.shape[len(self.static_position) :], self.source.element)]

    def verify(self) -> None:
        self.verify_part(self.source, self.res)


class InsertOp(_PositionedOp):
    name = "vector.insert"
    form = (
        "$source, $dest mixed($static_position, $dynamic_position) attr-dict "
        ": type($source) into type($dest)"
    )
    source, dest, dynamic_position = Operand(*NUMBER), Operand(VectorType), Operands(index)
    res = Result()

    def __init__(
        self, source: Value, dest: Value, *position: Value | int, loc: Location | None = None
    ) -> None:
        numbers, values = split_mixed(position)
        super().__init__((source, dest, values), static_position=numbers, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.dest.type]

    def verify(self) -> None:
        self.verify_part(self.dest, self.source)
        self.require_inferred_types()


class FromElementsOp(Operation):
    name = "vector.from_elements"
    form = "$elements attr-dict : type($res)"
    elements = Operands(ScalarType)
    res = Result(VectorType)

    def __init__(
        self, elements: Sequence[Value], type_: VectorType, *, loc: Location | None = None
    ) -> None:
        super().__init__([elements], [type_], loc=loc)

    def verify(self) -> None:
        fits = [x.type for x in self.elements] == [self.res.element] * math.prod(self.res.shape)
        self.require(fits, "needs one value of the element type for each element")


class ShuffleOp(Operation):
    """Pick slices from two vectors laid end to end."""

    name = "vector.shuffle"
    form = "$first, $second $mask attr-dict : type($first), type($second)"
    first, second = Operand(VectorType), Operand(VectorType)
    res = Result()
    mask = Integers[tuple[int, ...]]()

    def __init__(
        self, first: Value, second: Value, mask: Sequence[int], *, loc: Location | None = None
    ) -> None:
        super().__init__((first, second), mask=tuple(mask), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [VectorType((len(self.mask), *self.first.shape[1:]), self.first.element)]

    def verify(self) -> None:
        a, b = self.first, self.second
        alike = (a.element, len(a.shape), a.shape[1:]) == (b.element, len(b.shape), b.shape[1:])
        self.require(alike, "needs vectors that differ only in their first extent")
        slices = sum(x.shape[0] if x.shape else 1 for x in (a, b))
        self.require(all(0 <= at < slices for at in self.mask), "mask is out of range")
        self.require_inferred_types()


class BitCastOp(Operation):
    """Read the bits of the last dimension as another element type."""

    name = "vector.bitcast"
    form = _FROM_ONE_TYPE_TO_ANOTHER
    source = Operand(VectorType)
    res = Result(VectorType)

    def __init__(self, source: Value, element: ScalarType, *, loc: Location | None = None) -> None:
        super().__init__([source], (), loc=loc)
        last = (lanes * source.element.bits // element.bits for lanes in source.shape[-1:])
        self.set_results([VectorType((*source.shape[:-1], *last), element)])

    def verify(self) -> None:
        before, after = (
            (len(x.shape), x.shape[:-1], math.prod(x.shape) * x.element.bits)
            for x in (self.source, self.res)
        )
        self.require(before == after, "must keep the number of bits in each row")
