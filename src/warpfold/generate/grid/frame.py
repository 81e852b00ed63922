"""A GPU kernel's arguments, and where each thread stands in the pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.generate import casts
from warpfold.generate.indices import (
    Index,
    advanced,
    as_index,
    ceil_div,
    coordinates,
    smaller,
    split,
)
from warpfold.ir import build
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.dialects.func import NO_ALIAS
from warpfold.ir.literals import UNIT
from warpfold.ir.types import MemRefType, index
from warpfold.ir.value import Value
from warpfold.plan.grid.kernel import GridKernel, Sizes
from warpfold.plan.stages import written_operands


def named(value: Value, hint: str) -> Value:
    value.hint = value.hint or hint
    return value


def both(a: Value | None, b: Value | None) -> Value | None:
    """The AND of two conditions, where None stands for one that always holds."""
    return a if b is None else b if a is None else a & b


class Row(NamedTuple):
    """One kept position of a thread."""

    #: The offset of each operand at the start of K.
    offsets: Sequence[Value | None]
    #: False where the position lies past the end. It then repeats another, and stores nothing.
    exists: Value | None


class Frame:
    """Declares the kernel's arguments, in the order that `plan.grid.launch` gives them."""

    def __init__(self, kernel: GridKernel, function: gpu.FuncOp) -> None:
        self.kernel, self.tile, self.function = kernel, kernel.tile, function
        self.arguments = [self._argument(number) for number in range(len(kernel.operands))]
        self.sizes = {name: function.add_input(index, name) for name in Sizes._fields}
        self.extents = self._given(kernel.extents, "extent")
        self._origins: list[Value | None] = []
        self.strides: list[list[Index]] = []
        for operand in kernel.operands:
            is_strided = operand.role in ("array", "coordinates")
            self._origins.append(function.add_input(index, "origin") if is_strided else None)
            self.strides.append(self._given(operand.strides, "stride"))
        passed = ({NO_ALIAS: UNIT} if x.is_constant else {} for x in kernel.passed)
        numbers = range(function.input_count - len(kernel.passed))
        function.attributes["arg_attrs"] = [*passed, *({} for _ in numbers)]

        thread = named(build.emit(gpu.GridIdOp("gpu.thread_id", "x")).res, "thread")
        if self.tile.load_axis == "k":
            m_thread, k_thread = split(thread, self.tile.k_cluster)
        else:
            k_thread, m_thread = split(thread, self.tile.m_cluster)
        self.m_thread, self.k_thread = named(m_thread, "m_thread"), named(k_thread, "k_thread")
        group = build.emit(gpu.GridIdOp("gpu.block_id", "x")).res + self.sizes["first_group"]
        m_group, chunk = split(group, self.extents[0])
        first = m_group * (self.tile.m_cluster * self.tile.m_runs) + self.m_thread
        items = (advanced(first, at, self.tile.m_cluster) for at in range(self.tile.m_runs))
        self.rows = [row for item in items for row in self._rows(item, chunk)]
        #: For a peeled tile, the thread's element of the edge. It has none if that is past the end.
        self.edge: Value | None = None
        self.k_start, self.k_end = self._k_range(chunk)

    def _argument(self, number: int) -> Value | None:
        operand, kernel = self.kernel.operands[number], self.kernel
        element = casts.stored_type(operand.dtype)
        if operand.role == "scalar":
            return self.function.add_input(element, "scalar")
        if operand.role != "array":
            return None
        hint = "output" if number in written_operands(kernel.stages, kernel.stores) else "input"
        return self.function.add_input(MemRefType((None,), element), hint)

    def _given(self, fixed: Sequence[int | None], hint: str) -> list[Index]:
        return [self.function.add_input(index, hint) if n is None else n for n in fixed]

    def _rows(self, item: Value, chunk: Value) -> list[Row]:
        kernel, run, last = self.kernel, self.tile.m_run, self.kernel.kept_count - 1
        length = build.as_index(self.extents[last])
        exists = item < self.sizes["items"] if self.tile.items_in_group > 1 else None
        slices = length if run == 1 else ceil_div(length, run)
        item = named(smaller(item, self.sizes["items"] - 1), "item")
        *outer, first = coordinates(item, [*self.extents[1:last], slices])
        rows = []
        for at in range(run):
            position = advanced(first * run, at, 1)
            is_inside = None
            if at and not kernel.has_whole_slices:
                is_inside = position < length
                position = build.select(is_inside, position, first * run)
            offsets = [
                None if origin is None else self.moved(number, origin, [chunk, *outer, position], 0)
                for number, origin in enumerate(self._origins)
            ]
            rows.append(Row(offsets, both(exists, is_inside)))
        return rows

    def look_up(self, number: int, offset: Value, may_be_dense: bool) -> Value:
        table = self.arguments[number]
        assert table is not None
        element = build.emit(memref.LoadOp(table, as_index(offset))).result
        return casts.from_stored(element, self.kernel.operands[number].dtype)

    def moved(self, number: int, offset: Value, steps: Sequence[Index], first_axis: int) -> Value:
        """An operand's offset after these steps along consecutive axes."""
        for count, stride in zip(steps, self.strides[number][first_axis:], strict=False):
            offset = advanced(offset, count, stride)
        return offset

    def _k_range(self, chunk: Value) -> tuple[Value, Value]:
        start, end = chunk * self.sizes["chunk"], self.sizes["k"]
        if self.kernel.leader:
            (number, phase), length = self.kernel.leader, self.sizes["k"]
            offset, low_bits = self.rows[0].offsets[number], self.tile.run - 1
            assert offset is not None
            head = named((build.as_index(-phase) - offset) & low_bits, "head")
            end = length - ((length - head) & low_bits)
            place = build.select(self.k_thread < head, self.k_thread, end + self.k_thread - head)
            # The last chunk takes the edge, as it could otherwise be left with nothing.
            is_last = start + self.sizes["chunk"] >= length
            self.edge = named(build.select(is_last, place, length), "edge")
            start += head
        end = smaller(start + self.sizes["chunk"], end)
        if self.tile.is_ordered:
            start += self.k_thread * self.sizes["stretch"]
            end = smaller(start + self.sizes["stretch"], end)
        else:
            start += self.k_thread * self.tile.run
        return named(start, "k_start"), named(end, "k_end")
