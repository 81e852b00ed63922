"""Loads and stores of warp matrices, in which each lane moves its own elements."""

from __future__ import annotations

from contextlib import nullcontext

from warpfold.ir import build
from warpfold.ir.dialects import gpu, memref, vector
from warpfold.ir.dialects.gpu.matrices import MatrixAccessOp
from warpfold.ir.types import MemRefType, Strided, VectorType, lane_count
from warpfold.ir.value import Value
from warpfold.lower.errors import refusal
from warpfold.lower.fragments import FragmentLayout, fetch, slots_spanned, tabulate


class _Tile:
    """The memory of a matrix: lines of neighbouring elements, `lead_dimension` items apart."""

    def __init__(self, operation: MatrixAccessOp, layout: FragmentLayout) -> None:
        self._operation, self._layout = operation, layout
        self.item = operation.memref_type.item
        self.item_size = lane_count(self.item)
        lines, self.line_size = layout.matrix.shape[:: -1 if operation.transpose else 1]
        extent = (lines - 1) * operation.lead_dimension - (-self.line_size // self.item_size)
        self.items = _flat_view(operation, extent)

    def locate(self, element: Value) -> tuple[Value, Value]:
        """The item that holds an element, and the element's position in its line."""
        row, column = element // self._layout.columns, element % self._layout.columns
        line, position = (column, row) if self._operation.transpose else (row, column)
        items = position if self.item_size == 1 else position // self.item_size
        return line * self._operation.lead_dimension + items, position


def load_matrix(operation: gpu.SubgroupMmaLoadMatrixOp, layout: FragmentLayout) -> Value:
    tile, element_type = _Tile(operation, layout), layout.fragment_type.element

    def read(element: Value) -> Value:
        at, position = tile.locate(element)
        item = build.emit(memref.LoadOp(tile.items, at)).result
        if not isinstance(tile.item, VectorType):
            return item
        return build.extract(item, *(position % size for size in item.shape))

    def fill(slot: Value) -> Value:
        element = layout.element_in(slot)
        if not layout.is_padded:
            return read(element)
        return build.if_else(
            element < layout.size,
            lambda: [read(element)],
            lambda: [build.constant(0, element_type)],
        )[0]

    return tabulate(layout.slots, element_type, fill)


def store_matrix(operation: gpu.SubgroupMmaStoreMatrixOp, layout: FragmentLayout) -> None:
    """In a memref of vectors, the lane that has an item's first element stores all of it."""
    tile, fragment, width = _Tile(operation, layout), operation.value, layout.warp_size
    if tile.line_size % tile.item_size:
        raise refusal(
            operation,
            f"stores lines of {tile.line_size} elements, which end inside a {tile.item}; use a "
            "memref of scalars, or of vectors whose length divides that",
        )

    def collect(slot: Value, element: Value) -> Value:
        step = layout.columns if operation.transpose else 1
        span = slots_spanned(step, width - 1, width)
        return tabulate(
            tile.item_size,
            fragment.element,
            lambda n: fetch(fragment, element + n * step, slot * width + n * step, span, width),
        )

    with build.for_range(0, layout.slots, hint="slot") as slot:
        element = layout.element_in(slot)
        at, position = tile.locate(element)
        stores = element < layout.size if layout.is_padded else None
        if tile.item_size > 1:
            item = collect(slot, element)
            is_first = build.compare("eq", position % tile.item_size, 0)
            stores = is_first if stores is None else stores & is_first
        else:
            item = build.extract(fragment, slot)
            if isinstance(tile.item, VectorType):
                item = build.emit(vector.BroadcastOp(item, tile.item.shape)).result
        with nullcontext() if stores is None else build.only_if(stores):
            build.emit(memref.StoreOp(item, tile.items, at))


def _flat_view(operation: MatrixAccessOp, extent: int) -> Value:
    """The items of memory from the indexed one on, whatever the memref's shape and strides."""
    type_ = operation.memref_type
    metadata = build.emit(memref.ExtractStridedMetadataOp(operation.base))
    start = metadata.offset
    for at, stride in zip(operation.indices, metadata.strides, strict=True):
        start += at * stride
    flat = MemRefType((extent,), type_.item, Strided((1,), None), type_.space)
    return build.emit(memref.ReinterpretCastOp(operation.base, flat, start, [extent], [1])).result
