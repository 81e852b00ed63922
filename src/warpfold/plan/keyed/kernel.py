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
#: Those whose vectors lie along K, where each element has a label of its own.
BY_ELEMENT = ("staged", "scattered", "buckets")


_HOW = {
    "direct": "each element is merged into its group's state",
    "rows": "the label is the same along each row, so a group's rows are folded in blocks",
    "staged": "a state is small, so each element is merged into its group's at once",
    "scattered": "the groups are many, so states are fetched ahead of time and merged in vectors",
    "buckets": "the groups are few enough for their elements to wait in cache, and fold in blocks",
    "along": "each range is folded by itself",
    "across": "each range is folded by itself, for many kept positions at once",
}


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


class Teams(NamedTuple):
    """How the lanes of a team fill its table."""

    #: The tiles of labels, and the elements of one lane, that are loaded together.
    tiles: int
    depth: int
    #: For how many rows there is room in shared memory. With none, it works in the table itself.
    shared_rows: int
    #: For peers, the bits that tell its rows apart.
    row_bits: int


class Threads(NamedTuple):
    """How a GPU's threads share the work."""

    phase: Phase
    #: Whether neighbouring threads take neighbouring kept positions, or else neighbouring chunks.
    has_columns: bool
    #: Whether the elements go to the chunks round-robin, and not in stretches.
    is_cyclic: bool
    is_resumed: bool
    #: Set if each item is a team.
    teams: Teams | None = None

    def in_words(self, sizes: Sizes) -> list[str]:
        who = "subgroups" if self.teams else "threads"
        lines = [f"{sizes.items:,} {who}, each with its own part of a table"]
        if self.has_columns:
            lines.append("neighbouring threads take neighbouring columns")
        elif self.teams:
            lines.append("the lanes that have the same label combine their elements first")
        elif self.is_cyclic and sizes.chunks > 1:
            lines.append("neighbouring threads take neighbouring elements")
        if sizes.owners > 1:
            lines.append(
                f"each label is read by {sizes.owners:,} {who}, which share out the groups"
            )
        if self.phase == "results":
            lines.append("the chunks are folded first, to give each its scan's start")
        return lines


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

    def in_words(self, sizes: Sizes) -> list[str]:
        method, keying = self.keyed.method, self.keyed.keying
        lines = [_HOW[method]]
        if method in BY_ELEMENT and keying.commutative:
            lines.append("where labels come in runs, as sorted ones do, each run is folded at once")
        if self.keyed.groups is not None:
            tables = (
                "one table" if sizes.chunks == 1 else f"{sizes.chunks:,} tables, merged in order"
            )
            size = 8 * len(keying.start)
            lines.append(f"{sizes.groups:,} groups with states of {size} B, in {tables}")
        return lines + (self.threads.in_words(sizes) if self.threads else [])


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
