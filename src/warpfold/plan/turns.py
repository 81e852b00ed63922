"""Cuts a pass with very long items into turns along K, since Ctrl-C has to wait for an item."""

from __future__ import annotations

import itertools

from warpfold.plan.nest import Nest
from warpfold.plan.partials import can_cut_k, relay
from warpfold.plan.split import split
from warpfold.plan.tiling import Machine, tile
from warpfold.plan.work import effort_of

# Up to a third of a second, where the item stores to fresh pages.
_LONGEST_ITEM = 1 << 29
# Each is planned and launched, in about 0.1 ms.
_MOST_TURNS = 4096


def in_turns(nest: Nest, vector_bytes: int) -> list[Nest]:
    """The same work, to be done in order."""
    if effort_of(nest) <= _LONGEST_ITEM or not can_cut_k(nest) or not nest.reduced:
        return [nest]
    if nest.stages[0].settled:
        return [nest]  # An answer that one turn had found would not stop the next.
    # Items are longest on one core, and the turns must be the same for any number.
    parts = [part.nest for part in split(nest, vector_bytes)]
    longest = max(effort_of(x) // tile(x, Machine(vector_bytes, 1)).item_count for x in parts)
    extent = nest.reduced[0].extent
    count = min(-(-longest // _LONGEST_ITEM), extent, _MOST_TURNS)
    if count < 2:
        return [nest]
    edges = [extent * n // count for n in range(count + 1)]
    turns = []
    for whole, slots in relay(nest, count):
        if slots is None:
            turns.append(whole)
            continue
        for slot, (start, end) in enumerate(itertools.pairwise(edges)):
            turns.append(whole.part(whole.reduced[0], start, end - start).moved(slots, slot))
    return turns
