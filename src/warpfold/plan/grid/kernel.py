"""All that a GPU kernel is generated from, and so the key that it is cached under.

A workgroup is `m_cluster` by `k_cluster` threads. Each thread has `m_slice` positions of the last
kept axis. Along K, with the reduced axes taken as one, it folds *blocks* of up to
so many *slices* of `k_slice` elements, and merges each block into its state. The states of a K
cluster are then combined. Where one slice is all of a thread's share, it is *held*: it is loaded
once for every stage, with no loop.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from warpfold.graph.dtypes import DType
from warpfold.plan.stages import Stage, Store


class GridTile(NamedTuple):
    m_cluster: int
    k_cluster: int
    m_slice: int
    k_slice: int
    #: The axis along which neighbouring threads lie.
    load_axis: Literal["m", "k"]
    #: A slice is made of runs of this many consecutive elements of K.
    run: int
    #: The most slices in one block.
    slices: int
    #: Whether each thread has one stretch of K, and not every `k_cluster`th run.
    is_ordered: bool
    #: The M slice is this many runs of neighbours, or *items*, which lie `m_cluster` items apart.
    m_runs: int = 1
    #: Whether runs begin at each row's first aligned address. The *edge*, which is the elements
    #: before that and after the last whole run, then goes to one thread each.
    is_peeled: bool = False

    @property
    def m_run(self) -> int:
        return self.m_slice // self.m_runs

    @property
    def items_in_group(self) -> int:
        return self.m_cluster * self.m_runs

    @property
    def block_size(self) -> int:
        return self.m_cluster * self.k_cluster

    @property
    def step(self) -> int:
        """How far along K a thread's next slice is."""
        return self.k_slice * (1 if self.is_ordered else self.k_cluster)

    @property
    def gap(self) -> int:
        """How far along K a thread's next run is."""
        return self.run * (1 if self.is_ordered else self.k_cluster)

    def place(self, at: int) -> int:
        """How far along K an element of a slice is from the first."""
        return at // self.run * self.gap + at % self.run


class GridOperand(NamedTuple):
    #: A "scalar" is passed by value, "coordinates" equal their offset, and an "idle" one is unused.
    role: Literal["array", "scalar", "coordinates", "idle"]
    dtype: DType
    #: Along each axis, in elements; None where it is a run-time argument.
    strides: tuple[int | None, ...]
    #: Aligned accesses take this many elements: along M, along K, or with "km" along both, where a
    #: run of K by the whole M slice is contiguous.
    width: int = 1
    along: Literal["m", "k", "km"] = "m"
    #: Whether the kernel writes nothing to its buffer.
    is_constant: bool = False


class GridKernel(NamedTuple):
    #: The chunks of K, the kept axes, then the reduced ones; None for a run-time extent.
    extents: tuple[int | None, ...]
    #: The number of kept axes, with the chunks' axis.
    kept_count: int
    tile: GridTile
    #: Whether the last kept axis is whole runs, and whether the last reduced axis is.
    has_whole_slices: bool
    has_whole_runs: bool
    #: If slices are held, how many elements of one every thread has. Otherwise None.
    held: int | None
    #: For a peeled tile, the operand whose alignment counts, and how many elements its buffer
    #: begins past an aligned address.
    leader: tuple[int, int] | None
    operands: tuple[GridOperand, ...]
    index_operand: int | None
    stages: tuple[Stage, ...]
    stores: tuple[Store, ...]
    #: Whether `stores` add to what is there. A stage's full-size stores never do.
    is_atomic: bool
    warp_size: int
    index_bits: int
    #: Whether blocks are summed in float32 pairs, since float64 is slow or emulated.
    is_paired: bool

    @property
    def passed(self) -> list[GridOperand]:
        """The operands that are arguments."""
        return [operand for operand in self.operands if operand.role in ("array", "scalar")]


class Sizes(NamedTuple):
    """The run-time numbers that follow a kernel's arrays and scalars.

    Then come the run-time extents, and for each array or coordinates the index of its first
    element and its run-time strides.
    """

    #: The first workgroup of this launch: 0 unless the grid is too large for one launch.
    first_group: int
    #: The number of runs along M.
    items: int
    k: int
    #: The part of K for one workgroup, and for one thread if the tile is ordered.
    chunk: int
    stretch: int
