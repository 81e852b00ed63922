"""Kernels whose loops are written for one task, such as groups or windows, and their launches.

Such a kernel does one numbered *item*. A CPU's threads claim items. On a GPU each thread is one,
or else each *team*: a workgroup of a single subgroup.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from warpfold.graph.ops import Node
from warpfold.plan.cpu.kernel import Operand
from warpfold.plan.grid.kernel import GridOperand
from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.nest import Axis, Nest

#: The threads of a workgroup.
BLOCK_SIZE = 64
# Half the range, since these kernels add one size or offset to another.
_MOST_32_BIT_INDEX = 1 << 30


class ItemKernel(NamedTuple):
    """Its arguments are the item, the arrays, the sizes and the extents.

    Then come, for each operand, the index of its first element and its run-time strides.
    """

    #: What the loops do. It has `expressions` and `in_words`, and its class picks the generator.
    body: Any
    #: The names of the sizes, of which the first is the number of items.
    sizes: tuple[str, ...]
    kept_count: int
    reduced_count: int
    operands: tuple[Operand, ...]
    index_operand: int | None
    #: For a GPU, the operands that are passed by value. None for a CPU.
    scalars: frozenset[int] | None
    index_bits: int
    #: The threads that do one item together, and the int64 words of memory that they share.
    team: int = 1
    shared_words: int = 0

    @property
    def expressions(self) -> list[Node]:
        return list(self.body.expressions)

    @property
    def number_count(self) -> int:
        strides = sum(1 + x.strides.count(None) for x in self.operands)
        return len(self.sizes) + self.kept_count + self.reduced_count + strides

    @property
    def passed(self) -> list[GridOperand]:
        """The operands that are a GPU kernel's arguments."""
        return [
            GridOperand("scalar" if at in (self.scalars or ()) else "array", x.dtype, x.strides)
            for at, x in enumerate(self.operands)
            if x.is_stored
        ]


class ItemLaunch(NamedTuple):
    kernel: ItemKernel
    sizes: Any
    #: The extents, and each operand's numbers.
    layout: tuple[int, ...]
    effort: int
    nest: Nest

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(x for x in self.nest.buffers if x is not COORDINATES)

    @property
    def starts(self) -> tuple[int, ...]:
        """Where in each buffer the kernel's array starts, in bytes."""
        return tuple(x.start for x in self.buffers)

    @property
    def arguments(self) -> tuple[int, ...]:
        return *self.sizes, *self.layout

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.arguments

    @property
    def item_count(self) -> int:
        return int(self.sizes[0])

    @property
    def groups(self) -> int:
        """Its workgroups."""
        return self.item_count if self.kernel.team > 1 else -(-self.item_count // BLOCK_SIZE)

    def in_words(self) -> list[str]:
        """Which method the kernel uses, and why."""
        return list(self.kernel.body.in_words(self.sizes))


def launch_items(
    nest: Nest,
    body: Any,
    sizes: Any,
    kept: Sequence[Axis],
    reduced: Sequence[Axis],
    *,
    vector_axis: Axis,
    effort: int,
    scalars: Collection[Buffer] | None,
) -> ItemLaunch:
    """The axes are the nest's, in the order of the loops. A GPU gets `scalars` by value."""
    axes = [*kept, *reduced]
    operands = tuple(_operand(nest, at, axes, vector_axis) for at in range(len(nest.buffers)))
    layout = [x.extent for x in axes]
    for at, (x, buffer) in enumerate(zip(operands, nest.buffers, strict=True)):
        steps = (axis.strides[at] for axis, own in zip(axes, x.strides, strict=True) if own is None)
        layout += [n // x.unit for n in (nest.offsets[at] - buffer.start, *steps)]
    largest = max(*map(abs, (*sizes, *layout)), *(x.reach for x in nest.buffers), nest.k)
    by_value = frozenset(at for at, x in enumerate(nest.buffers) if x in (scalars or ()))
    kernel = ItemKernel(
        body=body,
        sizes=sizes._fields,
        kept_count=len(kept),
        reduced_count=len(reduced),
        operands=operands,
        index_operand=nest.index_operand,
        scalars=None if scalars is None else by_value,
        index_bits=32 if scalars is not None and largest < _MOST_32_BIT_INDEX else 64,
    )
    return ItemLaunch(kernel, sizes, tuple(layout), effort, nest)


def _operand(nest: Nest, number: int, axes: Sequence[Axis], vector_axis: Axis) -> Operand:
    buffer = nest.buffers[number]
    is_stored, strides = buffer is not COORDINATES, [axis.strides[number] for axis in axes]
    distances = (nest.offsets[number] - buffer.start, *strides)
    is_irregular = is_stored and any(x % buffer.dtype.itemsize for x in distances)
    plain = Operand(buffer.dtype, (), is_stored, buffer.is_swapped, is_irregular, False)
    fixed = (
        n // plain.unit if not n or (axis is vector_axis and n == plain.unit) else None
        for axis, n in zip(axes, strides, strict=True)
    )
    return plain._replace(strides=tuple(fixed))
