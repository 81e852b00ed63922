"""The bodies of the kernels for order statistics and windows, and their run-time sizes."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from warpfold.graph import ops
from warpfold.graph.ops import Node, Nodes
from warpfold.plan.routines.work import Monoid
from warpfold.plan.stages import Store

#: A long slice is walked in stretches of so many elements, whose counts fit `Order.tally`.
STRETCH = 2048
#: The counts in front of a chunk's collected keys: of the keys below the bracket, up to its lower
#: end, inside it, and up to its upper end; of the elements and the NaNs; and 1 if it overflowed.
HEADER = 7
#: The spare places before the first group's, since a short stretch's vector reaches back.
LEAD = 16
#: A network sorts so many vectors of keys in registers.
GROUP = 16
#: The words of one element in two heaps: a key and a slot in each heap, and the slot's place.
HEAP_WORDS = 5
#: A tally has the count of NaNs above this many bits.
TALLY_BITS = 16
#: The spare positions behind a staged piece. They fill its last block, and keep tiles off the same
#: sets of the cache.
PADDING = 17


class Order(NamedTuple):
    """An order statistic of the element at hand, which counts only where it is `live`."""

    #: NaN, and what is not selected, have the last key.
    key: Node
    #: An int32 to add up: 1 if the element is selected, and 1 << TALLY_BITS more if it is NaN.
    tally: Node
    #: The `state` leaves for the two keys, the count, and whether there is a NaN.
    found: Nodes
    #: The two ranks, and the result, in terms of those.
    ranks: Nodes
    result: Node

    @property
    def expressions(self) -> list[Node]:
        return [self.key, self.tally, *self.found, *self.ranks, self.result]


class Sorting(NamedTuple):
    """Sorts a slice in each lane. The kept axes end in the marked one and the lanes'."""

    order: Order
    target: int
    #: A condition for all the lanes, without which a position is skipped.
    gate: Node | None
    lanes: int
    #: Whether slices are read along their span and transposed, in blocks of this width. Else 0.
    width: int
    #: The keys that are sorted in registers, and for how many vectors there is room.
    group: int
    capacity: int

    @property
    def expressions(self) -> list[Node]:
        return [*self.order.expressions, *filter(None, [self.gate])]

    def in_words(self, sizes: SortingSizes) -> list[str]:
        return [
            f"the slices are short, so a network sorts {self.lanes} at a time, one in each lane"
        ]


class SortingSizes(NamedTuple):
    items: int
    strip: int
    strips: int
    #: The vectors from one tile's keys to the next one's.
    pitch: int


class Narrowing(NamedTuple):
    """Narrows a long slice down to the keys near a rank. The last kept axis is the marked one."""

    purpose: ops.Purpose
    order: Order
    target: int
    #: For "select", whether the slice is wanted, and perhaps the start and length of the stretch to
    #: take. For "bracket", whether it is the upper end. For "collect", the two ends and the chunk.
    given: Nodes
    lanes: int
    #: The keys that each list has room for.
    capacity: int
    #: Whether a list is partitioned in place, which pays if it may serve many quantiles.
    in_place: bool

    @property
    def expressions(self) -> list[Node]:
        return [*self.order.expressions, *self.given]

    def in_words(self, sizes: NarrowingSizes) -> list[str]:
        if self.purpose == "collect":
            return [f"{sizes.chunks:,} chunks each keep the few elements inside the bracket"]
        if sizes.chunks:
            return ["each group's keys are gathered, and partitioned in the cache"]
        if not sizes.sample:
            return ["a slice's keys fit the cache, where they are partitioned"]
        then = ", and one walk keeps the elements inside" * (self.purpose == "select")
        return [f"a sample of {sizes.sample:,} elements brackets the result{then}"]


class NarrowingSizes(NamedTuple):
    items: int
    #: The positions of the marked axis in one item, and the items that cover that axis.
    strip: int
    strips: int
    #: As `sample_for` gives them. With no sample, the whole slice fits a list.
    sample: int
    step: int
    margin: int
    chunks: int


def sample_for(length: int, capacity: int) -> tuple[int, int, int]:
    """The size of a sample, its step, and how many ranks a bracket reaches to either side.

    That is 3.5 standard deviations, so one bracket in 2,000 misses.
    """
    step = -(-length // min(int(length ** (2 / 3)), capacity))
    return length // step, step, int(1.75 * math.sqrt(length // step)) + 1


class Bisecting(NamedTuple):
    """Selects from each of a team's slices in registers. A quantile is a slice of its own."""

    order: Order
    target: int
    #: The lanes that share a slice, and the keys that each holds.
    lanes: int
    keys: int

    @property
    def expressions(self) -> list[Node]:
        return self.order.expressions

    def in_words(self, sizes: BisectingSizes) -> list[str]:
        return [f"each thread holds {self.keys} of a slice's keys, whose range is bisected"]


class BisectingSizes(NamedTuple):
    items: int
    slices: int


class Best(NamedTuple):
    """Keeps the k best of a slice in a heap. The last kept axis is the marked one."""

    key: Node
    target: int
    lanes: int

    @property
    def expressions(self) -> list[Node]:
        return [self.key]

    def in_words(self, sizes: BestSizes) -> list[str]:
        return [f"each element is compared with the worst of the {sizes.k:,} best so far"]


class Inserting(NamedTuple):
    """Keeps the k best of a slice in order, in a team's registers. The axes are as in `Best`."""

    key: Node
    target: int
    #: The entries of one lane, and the elements that it loads at a time.
    registers: int
    tiles: int

    @property
    def expressions(self) -> list[Node]:
        return [self.key]

    def in_words(self, sizes: BestSizes) -> list[str]:
        return [f"a subgroup keeps the {sizes.k:,} best so far in order, in its registers"]


class Sifting(NamedTuple):
    """Sorts the k best of a slice, given the key of the last of them. The axes are as in `Best`."""

    key: Node
    threshold: Node
    target: int
    lanes: int

    @property
    def expressions(self) -> list[Node]:
        return [self.key, self.threshold]

    def in_words(self, sizes: BestSizes) -> list[str]:
        return [f"the {sizes.k:,} elements that reach the threshold are collected, and sorted"]


class BestSizes(NamedTuple):
    items: int
    k: int


class Distributing(NamedTuple):
    """Sorts a slice's positions by label. The axes are as in `Best`.

    The result has where each bucket ends, and then the list, which starts with `LEAD` zeros. The
    first bucket takes the negative labels.
    """

    label: Node
    target: int

    @property
    def expressions(self) -> list[Node]:
        return [self.label]

    def in_words(self, sizes: DistributingSizes) -> list[str]:
        return [f"a counting sort lists the positions of each of {sizes.buckets - 1:,} groups"]


class DistributingSizes(NamedTuple):
    items: int
    buckets: int


class Sliding(NamedTuple):
    """Windows of one length, a piece in each lane. The kept axes end in the marked one and a strip.

    "along": the lanes are any pieces, each read along the axis and transposed. "across": they are
    neighbours in the strip. "direct": there is one lane, and nothing is staged.
    """

    walk: Literal["along", "across", "direct"]
    #: Windows are either folded or kept sorted.
    work: Monoid | Order
    #: What is staged of the elements, and of the results.
    inputs: Nodes
    outputs: Nodes
    stores: tuple[Store, ...]
    lanes: int
    #: The positions in a block that is transposed.
    width: int
    #: For how many vectors there is room: of inputs, of outputs, and of a block's states.
    capacities: tuple[int, int, int]

    @property
    def expressions(self) -> list[Node]:
        work = self.work
        own = work.expressions if isinstance(work, Order) else [x for part in work for x in part]
        return [*own, *self.inputs, *self.outputs, *(value for _, value in self.stores)]

    def in_words(self, sizes: WindowSizes) -> list[str]:
        how = "each window joins the end of one block to the start of the next"
        lines = ["each window is kept sorted" if isinstance(self.work, Order) else how]
        if sizes.gap:
            lines.append(f"the {sizes.gap:,} elements between those come from earlier passes")
        return [*lines, f"{self.lanes} pieces of {sizes.piece:,} at a time, one in each lane"]


class Spanning(NamedTuple):
    """Folds windows that have bounds. The axes are as in `Sliding`."""

    monoid: Monoid
    bounds: Nodes
    stores: tuple[Store, ...]
    lanes: int
    #: With one lane, how many neighbouring windows are finished in a vector.
    width: int
    capacity: int

    @property
    def expressions(self) -> list[Node]:
        states = (x for part in self.monoid for x in part)
        return [*states, *self.bounds, *(value for _, value in self.stores)]

    def in_words(self, sizes: WindowSizes) -> list[str]:
        return ["the windows that share an element are folded outwards from it"]


class Balancing(NamedTuple):
    """Keeps a window in two heaps that meet at the wanted rank. The axes are as in `Sliding`."""

    order: Order
    bounds: Nodes
    target: int
    #: The operand that has room for each item's heaps.
    scratch: int

    @property
    def expressions(self) -> list[Node]:
        return [*self.order.expressions, *self.bounds]

    def in_words(self, sizes: WindowSizes) -> list[str]:
        return ["each window is kept in two heaps, which meet at its median"]


class WindowSizes(NamedTuple):
    items: int
    #: The length of the whole axis, and the first position whose results this launch stores.
    length: int
    first: int
    #: The positions in a piece, how many pieces of a line it touches, and of all lines.
    piece: int
    pieces: int
    all_pieces: int
    #: Where a window starts, from its own position, and how many elements of it the kernel takes.
    low: int = 0
    window: int = 0
    #: The windows in a block. For heaps, the room in each.
    block: int = 0
    #: The elements at the start of a block's first window, which are folded backwards.
    lead: int = 0
    #: The elements after the lead that the state of the middle stands for.
    gap: int = 0
    strip: int = 1
    strips: int = 1


def whole_pieces(reach: tuple[int, int], piece: int) -> tuple[int, int]:
    """The reach, in pieces, of the whole ones that lie in every window of a piece."""
    return -((1 - piece - reach[0]) // piece), (reach[1] - 1) // piece
