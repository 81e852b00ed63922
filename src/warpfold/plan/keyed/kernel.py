"""All that a kernel which fills a table of states is generated from.

An item has one chunk of K, one strip of kept positions, and the rows of one *owner*. It alone
writes to that part of the table, and takes its elements in order, so the threads change no result.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from warpfold.graph.ops import Keying, Node, Nodes

#: "direct": each element is merged into its state, for a vector of kept positions at a time.
#: "rows": likewise, but each group's rows wait until they make a block.
#: "staged": a vector along K is evaluated at a time, and then each element is merged.
#: "scattered": likewise, but elements of different groups are merged a vector at a time.
#: "buckets": likewise, but the elements wait until a vector of groups can fold a block.
#: "along", "across": a range is folded with vectors along K, or across kept positions.
Method = Literal["direct", "rows", "staged", "scattered", "buckets", "along", "across"]


class Keyed(NamedTuple):
    """The expressions of a pass that fills a table, over the `load` leaves of its operands."""

    method: Method
    keys: Nodes
    #: The values of the keying's `argument` leaves.
    arguments: Nodes
    keying: Keying
    groups: int | None
    #: Which operands the table and a scan's results are.
    table: int = 0
    result: int | None = None

    @property
    def expressions(self) -> list[Node]:
        return [*self.keys, *self.arguments]

    @property
    def written(self) -> set[int]:
        return {self.table} if self.result is None else {self.table, self.result}


#: A GPU scans its chunks at the same time, in three launches. It folds them to "totals", scans
#: those to "starts", and walks the chunks again for the "results". All else is done "whole".
Phase = Literal["whole", "totals", "starts", "results"]


class Threads(NamedTuple):
    """How a GPU's threads share the work."""

    phase: Phase
    #: Whether neighbouring threads take neighbouring kept positions, or else neighbouring chunks.
    has_columns: bool
    #: Whether the elements go to the chunks round-robin, and not in stretches.
    is_cyclic: bool
    is_resumed: bool


class Filling(NamedTuple):
    """The body of the kernel. Its last kept axis is cut into strips."""

    #: Without its number of groups, which is a run-time argument.
    keyed: Keyed
    lanes: int
    #: How many elements of a group wait for their block, and how many groups there is room for.
    depth: int
    capacity: int
    #: How many copies of each row there are, so that equal labels do not wait for each other.
    copies: int
    threads: Threads | None = None

    @property
    def expressions(self) -> list[Node]:
        start, term, block, combine, _, running, identity = self.keyed.keying
        states = (*start, *term, *block, *combine, *identity)
        return [*self.keyed.expressions, *states, *filter(None, [running])]


class Sizes(NamedTuple):
    items: int
    groups: int
    #: The rows of each owner, and their number.
    owned: int
    owners: int
    #: The part of the first reduced axis in a chunk, and their number.
    chunk: int
    chunks: int
    strip: int
    strips: int
    #: The table's rows, and its strides in words.
    rows: int
    chunk_stride: int
    row_stride: int
    field_stride: int
