"""All that a CPU kernel is generated from, and so the key that it is cached under.

A kernel does one *item* of a pass: a strip of positions along the lane axis, at one position of
every other kept axis. It walks the reduced axes in blocks. For each block, and each tile of
`lanes` positions in the strip, it folds the block and merges that into the tile's state.
"""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from warpfold.graph import ops
from warpfold.graph.dtypes import DType
from warpfold.graph.nodes import constant, find, substitute
from warpfold.graph.ops import Node
from warpfold.plan.stages import Stage, Store, expressions

#: Whether an item stops once its states are final. Where the kept positions are chunks of one
#: answer, the first to know it stops the launch. The states of the others are then never stored,
#: which is safe: no bits could change the answer.
Exit = Literal["never", "by row", "at once"]


class Operand(NamedTuple):
    dtype: DType
    #: Along each axis, in elements; None where it is a run-time argument.
    strides: tuple[int | None, ...]
    #: False for coordinates, whose value is their offset.
    is_stored: bool
    is_swapped: bool
    #: Whether strides are in bytes, because they are no multiple of the item size.
    is_irregular: bool
    is_prefetched: bool
    #: For an operand that is no argument, but room for this many elements of an item's rows.
    scratch: int = 0

    @property
    def unit(self) -> int:
        """The bytes in one step of an index."""
        return self.dtype.itemsize if self.is_stored and not self.is_irregular else 1


class Streams(NamedTuple):
    """The row or span axis, if each of its positions in a block is a stream of memory."""

    axis: int
    #: The positions in a full block. They are unrolled: a load that jumped from stream to stream
    #: would make the processor prefetch streams that do not exist, and take twice as long.
    size: int
    #: Whether positions go to the blocks round-robin and not in runs, so that the next block goes
    #: on with the same streams.
    is_cyclic: bool


class Kernel(NamedTuple):
    #: The kept axes, then the reduced ones, outermost first; None for a run-time extent.
    #: A block has part of the last axis, its span, in each of some rows of the axis before.
    extents: tuple[int | None, ...]
    kept_count: int
    lane_axis: int
    #: A tile has `lanes` positions of the lane axis by `span_lanes` of the span.
    lanes: int
    span_lanes: int
    #: Whether the lanes are channels that can be folded without taking them apart.
    is_interleaved: bool
    vector_bytes: int
    streams: Streams | None
    #: The longest strip, for whose states the kernel has room.
    capacity: int
    operands: tuple[Operand, ...]
    #: The coordinates that give argmin and argmax their index.
    index_operand: int | None
    #: The stage whose first sweep asks for operands ahead of time.
    prefetching_stage: int
    stages: tuple[Stage, ...]
    #: Results with one element for each kept position.
    stores: tuple[Store, ...]
    #: Groups of those whose lanes alternate in memory, as the parts of complex numbers do.
    alternating: tuple[tuple[int, ...], ...]
    early_exit: Exit

    @property
    def expressions(self) -> list[Node]:
        return expressions(self.stages, self.stores)


class Sizes(NamedTuple):
    """The run-time arguments that every kernel takes first.

    Then come the run-time extents, and for each operand the index of its first element, how far
    ahead it is prefetched, and its run-time strides.
    """

    strip: int
    strip_count: int
    #: Tiles this far apart are visited in turn, which gives memory several streams to serve.
    stream_tiles: int
    block_rows: int
    block_span: int


@functools.lru_cache(maxsize=256)
def for_short_blocks(stage: Stage) -> Stage:
    """Simplifies a stage for blocks of at most `SHORT_BLOCK` elements."""
    zeros = {x: constant(0, x.dtype) for x in find(stage.block, ops.UnlessShort)}
    return stage._replace(block=substitute(stage.block, zeros))
