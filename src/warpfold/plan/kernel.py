"""All that a CPU kernel is generated from, and so the key that it is cached under.

A kernel does one *item* of a pass: a strip of positions along the lane axis, at one position of
every other kept axis. It walks the reduced axes in blocks. For each block, and each tile of
`lanes` positions in the strip, it folds the block and merges that into the tile's state.

Its expressions have two more leaves than an algebra's: `load`, whose attribute is an operand's
number, and `state`, whose attribute is (stage, field).
"""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from warpfold.graph.dtypes import DType
from warpfold.graph.nodes import Node, constant, node, postorder, substitute, walk
from warpfold.reducers.algebra import Nodes, carries_in

#: An operand's number, and what to write to it.
Store = tuple[int, Node]
#: Whether an item stops once its states are settled. Where the kept positions are chunks of one
#: answer, the first to know it stops the launch. The states of the others are then never stored,
#: which is safe: no bits could change the answer.
Settles = Literal["never", "by row", "at once"]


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

    @property
    def unit(self) -> int:
        """The bytes in one step of an index."""
        return self.dtype.itemsize if self.is_stored and not self.is_irregular else 1


class Stage(NamedTuple):
    """One walk over the reduced axes. It may use the states of earlier stages."""

    block: Nodes
    combine: Nodes
    #: Full-size results, written element by element.
    stores: tuple[Store, ...]
    #: As in `Algebra`.
    settled: Node | None = None


class Dealt(NamedTuple):
    """The row or span axis, whose positions are dealt out to the blocks like cards.

    Each position in a block is then a stream of memory, which the next block goes on with.
    """

    axis: int
    #: The positions in a full block. They are unrolled: a load that jumped from stream to stream
    #: would make the processor prefetch streams that do not exist, and take twice as long.
    size: int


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
    is_woven: bool
    vector_bytes: int
    dealt: Dealt | None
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
    settles: Settles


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
    """The stage where no block has more than `SHORT_BLOCK` elements."""
    zeros = {x: constant(0, x.dtype) for x in walk(stage.block) if x.op == "unless_short"}
    return stage._replace(block=substitute(stage.block, zeros))


def state_leaves(stage: int, fields: Nodes) -> Nodes:
    return tuple(node("state", (), x.dtype, (), (stage, at)) for at, x in enumerate(fields))


def _outside_scans(source: Node) -> Nodes:
    return () if source.op == "running" else source.args


def sweeps(stage: Stage) -> list[list[Node]]:
    """A stage's folds, grouped so that each needs only the results of earlier groups."""
    depth: dict[Node, int] = {}
    groups: list[list[Node]] = [[]] if stage.stores else []
    for source in postorder(stage.block, _outside_scans):
        depth[source] = max((depth[arg] for arg in _outside_scans(source)), default=0)
        if source.op == "fold":
            if depth[source] == len(groups):
                groups.append([])
            groups[depth[source]].append(source)
            depth[source] += 1
    return groups


def carries(stage: Stage) -> list[Node]:
    """The scans that run in a stage, each after those that it uses."""
    return carries_in((*stage.block, *(value for _, value in stage.stores)))


def written_operands(stages: tuple[Stage, ...], stores: tuple[Store, ...]) -> set[int]:
    full_size = (store for stage in stages for store in stage.stores)
    return {number for number, _ in (*stores, *full_size)}


def takes_states(stages: tuple[Stage, ...]) -> bool:
    """Whether the pass merges stored states, each of which is a block of its own."""
    fields = [field for stage in stages for field in stage.block]
    return bool(fields) and all(field.op == "first" for field in fields)


def expressions(stages: tuple[Stage, ...], stores: tuple[Store, ...]) -> list[Node]:
    """The root of every expression in a kernel."""
    roots = [value for _, value in stores]
    for stage in stages:
        roots += [*stage.block, *stage.combine, *(value for _, value in stage.stores)]
        roots += [stage.settled] if stage.settled else []
    return roots
