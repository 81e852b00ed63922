"""The `memref` ops that merge and split dimensions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from warpfold.ir.attributes import Attribute, Integers
from warpfold.ir.core import Operation
from warpfold.ir.dialects.memref.buffers import require_same_items
from warpfold.ir.dialects.memref.strides import Mixed, known, product
from warpfold.ir.fields import Operand, Operands, Result
from warpfold.ir.form import DYNAMIC, join_mixed, split_mixed
from warpfold.ir.location import Location
from warpfold.ir.types import Extents, MemRefType, Strided, index, static_size
from warpfold.ir.value import Value

Groups = Sequence[Sequence[int]]

_GROUP = Integers[tuple[int, ...]]()


class _Groups(Attribute[Groups]):
    description = "a list of lists of dimensions"

    def accepts(self, value: Any) -> bool:
        return isinstance(value, list) and all(map(_GROUP.accepts, value))

    def decode(self, generic: Any) -> Any:
        return list(map(_GROUP.decode, generic)) if isinstance(generic, list) else generic

    def encode(self, value: Any) -> Any:
        return [list(group) for group in value]


class _ReshapeOp(Operation):
    """Each of `groups` lists neighbouring dimensions of one memref that are one of the other."""

    source = Operand(MemRefType)
    res = Result(MemRefType)
    groups = _Groups(key="reassociation")

    def verify_shapes(self, merged: MemRefType, split: MemRefType) -> None:
        require_same_items(self, merged, split)
        listed = [dim for group in self.groups for dim in group]
        # A memref of one item needs no groups to lose, or to gain, all its dimensions.
        is_single = not self.groups and set(split.shape) <= {1}
        covers = all(self.groups) and listed == list(range(len(split.shape)))
        self.require(covers or is_single, "needs groups that list each dimension once, in order")
        shape = tuple(static_size(_pick(split.shape, group)) for group in self.groups)
        self.require(merged.shape == shape, "needs each merged extent to be its group's product")

    def require_strides(self, strides: Extents) -> None:
        source, result = self.source.type_as(MemRefType), self.res.type_as(MemRefType)
        layout = source.layout and Strided(strides, source.layout.offset)
        self.require(result.layout == layout, f"must give a memref with {layout or 'no layout'}")


def _pick(numbers: Extents, group: Sequence[int]) -> Extents:
    return tuple(numbers[dim] for dim in group)


class CollapseShapeOp(_ReshapeOp):
    name = "memref.collapse_shape"
    form = "$source $groups attr-dict : type($source) into type($res)"

    def __init__(
        self, source: Value, groups: Groups, type_: MemRefType, *, loc: Location | None = None
    ) -> None:
        super().__init__([source], [type_], groups=list(map(tuple, groups)), loc=loc)

    def verify(self) -> None:
        source = self.source.type_as(MemRefType)
        self.verify_shapes(self.res.type_as(MemRefType), source)
        self.require_strides(tuple(self._merged_stride(source, group) for group in self.groups))

    def _merged_stride(self, source: MemRefType, group: Sequence[int]) -> int | None:
        shape, strides = source.shape, source.strided.strides
        *outer, inner = [dim for dim in group if shape[dim] != 1] or group[:1]
        # A dynamic extent may turn out to be 1, and then its stride means nothing.
        stride = None if shape[inner] is None and inner != group[0] else strides[inner]
        for dim in outer:
            span = functools.reduce(product, shape[dim + 1 : inner + 1], stride)
            is_dense = None in (span, strides[dim]) or span == strides[dim]
            self.require(is_dense, "cannot merge dimensions that have gaps between them")
        return stride


class ExpandShapeOp(_ReshapeOp):
    name = "memref.expand_shape"
    form = (
        "$source $groups output_shape mixed($static_output_shape, $dynamic_output_shape) "
        "attr-dict : type($source) into type($res)"
    )
    source, dynamic_output_shape = Operand(MemRefType), Operands(index)
    static_output_shape = Integers[tuple[int, ...]]()

    def __init__(
        self,
        source: Value,
        groups: Groups,
        type_: MemRefType,
        output_shape: Mixed,
        *,
        loc: Location | None = None,
    ) -> None:
        numbers, values = split_mixed(output_shape)
        super().__init__((source, values), [type_], static_output_shape=numbers, loc=loc)
        self.groups = list(map(tuple, groups))

    @property
    def output_shape(self) -> Mixed:
        return join_mixed(self.static_output_shape, self.dynamic_output_shape)

    def verify(self) -> None:
        source, result = self.source.type_as(MemRefType), self.res.type_as(MemRefType)
        self.verify_shapes(source, result)
        numbers = self.static_output_shape
        is_complete = numbers.count(DYNAMIC) == len(self.dynamic_output_shape)
        fits = is_complete and known(numbers) == result.shape
        self.require(fits, "needs an output_shape like its result's, with a value for each ?")
        strides = tuple(
            functools.reduce(product, result.shape[dim + 1 : group[-1] + 1], stride)
            for group, stride in zip(self.groups, source.strided.strides, strict=True)
            for dim in group
        )
        self.require_strides(strides or (1,) * len(result.shape))
