"""A pass as loops: M kept positions by K reduced ones, with a stride for each operand."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import find, find_leaves
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.jobs import COORDINATES, Buffer, Table
from warpfold.plan.keyed.kernel import Keyed
from warpfold.plan.routines.work import RoutineWork
from warpfold.plan.stages import Stage, Store, expressions, written_operands

CACHE_LINE = 64


class Axis(NamedTuple):
    extent: int
    #: In bytes, for each operand.
    strides: tuple[int, ...]
    #: If one kernel must also serve other extents and strides of this axis, the least such extent.
    shortest: int | None = None


def moves(roots: Sequence[Node], axis: Axis) -> bool:
    """Whether these expressions change along the axis."""
    return any(axis.strides[number] for number in find_leaves(roots, "load").values())


@dataclass(frozen=True)
class Nest:
    #: Outermost first.
    kept: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    buffers: tuple[Buffer, ...]
    offsets: tuple[int, ...]
    commutative: bool = True
    index_operand: int | None = None
    stages: tuple[Stage, ...] = ()
    stores: tuple[Store, ...] = ()
    #: Whether the kept positions are chunks of one answer, which any of them can decide.
    is_one_answer: bool = False
    #: Set for a pass that fills a table of states, which has no stages and no stores.
    keyed: Keyed | None = None
    table: Table | None = None
    #: Set for a routine, which has no stages. Its `index_operand` counts along the marked axis.
    routine: RoutineWork | None = None

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.kept + self.reduced

    @property
    def has_own_loops(self) -> bool:
        """Whether it runs as an `ItemKernel`, which no tiling or splitting applies to."""
        return bool(self.keyed or self.routine)

    def with_axes(self, axes: Iterable[Axis]) -> Nest:
        """The same pass with a replacement for each of `self.axes`."""
        new, count = tuple(axes), len(self.kept)
        return replace(self, kept=new[:count], reduced=new[count:])

    @property
    def m(self) -> int:
        return math.prod(axis.extent for axis in self.kept)

    @property
    def k(self) -> int:
        return math.prod(axis.extent for axis in self.reduced)

    @functools.cached_property
    def footprints(self) -> list[int]:
        """How many bytes of each operand the pass touches."""
        return [
            (buffer is not COORDINATES)
            * buffer.dtype.itemsize
            * math.prod(x.extent for x in self.axes if x.strides[number] or not x.extent)
            for number, buffer in enumerate(self.buffers)
        ]

    @functools.cached_property
    def streamed(self) -> list[int]:
        """The operands large enough to decide how the loops should run."""
        largest = max(self.footprints)
        return [number for number, size in enumerate(self.footprints) if 8 * size > largest]

    @functools.cached_property
    def itemsize(self) -> int:
        """The item size of the narrowest streamed operand."""
        return min((self.buffers[number].dtype.itemsize for number in self.streamed), default=8)

    @functools.cached_property
    def element_bytes(self) -> int:
        """The bytes that are read or written for each element, over the streamed operands."""
        return sum(self.buffers[number].dtype.itemsize for number in self.streamed) or 8

    @functools.cached_property
    def fetched_bytes(self) -> int:
        """The bytes that memory delivers for each element, with the gaps of a stepped view."""
        axes = [axis for axis in self.axes if axis.extent > 1]
        steps = (
            min((abs(axis.strides[n]) for axis in axes if axis.strides[n]), default=0)
            for n in self.streamed
        )
        return max(sum(min(step, CACHE_LINE) for step in steps), self.element_bytes)

    def pitch(self, axis: Axis) -> float:
        """How far a step along the axis moves in memory, averaged over the streamed operands."""
        return sum([abs(axis.strides[n]) for n in self.streamed]) / (len(self.streamed) or 1)

    @property
    def has_columns(self) -> bool:
        """Whether neighbours in memory lie along a kept axis."""
        is_mixed = bool(self.kept and self.reduced)
        return is_mixed and self.pitch(self.kept[-1]) < self.pitch(self.reduced[-1])

    def moved(self, axis: Axis, steps: int) -> Nest:
        """The same loops, begun further along an axis."""
        pairs = zip(self.offsets, axis.strides, strict=True)
        return replace(self, offsets=tuple(offset + steps * stride for offset, stride in pairs))

    def restricted(self, axis: Axis, start: int, extent: int) -> Nest:
        """The pass over some positions of one of its axes."""
        axes = (x._replace(extent=extent) if x is axis else x for x in self.axes)
        return self.with_axes(axes).moved(axis, start)

    def unit_axis(self, extent: int = 1) -> Axis:
        return Axis(extent, (0,) * len(self.buffers))

    @functools.cached_property
    def used_operands(self) -> set[int]:
        index = () if self.index_operand is None else (self.index_operand,)
        if self.has_own_loops:
            return set(range(len(self.buffers)))
        return _operands_used(self.stages, self.stores).union(index)

    @property
    def written(self) -> set[int]:
        if self.routine and self.routine.target is not None:
            return {self.routine.target}
        return self.keyed.written if self.keyed else written_operands(self.stages, self.stores)

    @property
    def marked(self) -> Axis | None:
        """A routine's marked axis, unless that has only one position."""
        counter = self.index_operand if self.routine else None
        return next((x for x in self.kept if counter is not None and x.strides[counter]), None)

    @functools.cached_property
    def tables(self) -> frozenset[int]:
        """The operands that are read beyond the loops: by index, or in windows."""
        if self.keyed:
            return _indexed(tuple(self.keyed.expressions))
        indexed = _indexed(tuple(expressions(self.stages, self.stores)))
        if not self.routine:
            return indexed
        roots = self.routine.expressions
        if self.routine.op.purpose != "window":
            return _indexed(roots)
        loaded = find_leaves(roots, "load").values()
        return indexed.union(at for at in loaded if self.buffers[at].shape)

    def without_idle_operands(self) -> Nest:
        """Zeroes the strides of unused operands, so that they do not affect the tiling."""

        def cleared(axis: Axis) -> Axis:
            strides = (n * (at in self.used_operands) for at, n in enumerate(axis.strides))
            return axis._replace(strides=tuple(strides))

        return self.with_axes(map(cleared, self.axes))

    def simplified(self) -> Nest:
        """The same pass with its axes in memory order, where that is allowed, and merged."""

        def in_memory_order(axes: Sequence[Axis]) -> list[Axis]:
            return sorted(axes, key=self.pitch, reverse=True)

        reduced = in_memory_order(self.reduced) if self.commutative else self.reduced
        return replace(
            self,
            kept=_merged(in_memory_order(self.kept)),
            reduced=_merged(reduced) if self.k else (self.unit_axis(0),),
        )


@functools.lru_cache(maxsize=256)
def _operands_used(stages: tuple[Stage, ...], stores: tuple[Store, ...]) -> set[int]:
    loaded = set(find_leaves(expressions(stages, stores), "load").values())
    return loaded | written_operands(stages, stores)


@functools.lru_cache(maxsize=256)
def _indexed(roots: Nodes) -> frozenset[int]:
    return frozenset(x.args[0].expect(ops.Leaf).number for x in find(roots, ops.Indirect))


def _merged(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].strides == tuple(axis.extent * n for n in axis.strides):
            axis = Axis(merged.pop().extent * axis.extent, axis.strides)
        merged.append(axis)
    return tuple(merged)


def ceil_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def floor_power_of_two(number: float) -> int:
    """The largest power of two that is not above the number, and at least 1."""
    return 1 << (max(int(number), 1).bit_length() - 1)
