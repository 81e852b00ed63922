"""Cuts a pass with very long items into pieces along K, since Ctrl-C has to wait for an item."""

from __future__ import annotations

import itertools

from warpfold.plan.chunks import can_cut_k, sequential_phases
from warpfold.plan.cpu.split import split
from warpfold.plan.cpu.tiling import tile
from warpfold.plan.nest import Nest
from warpfold.plan.schedule import Schedule
from warpfold.plan.work import effort_of


def interruptible(nest: Nest, schedule: Schedule) -> list[Nest]:
    """Cuts a pass into pieces that run in order, or keeps it whole if its items are short."""
    if effort_of(nest) <= schedule.longest_item or not can_cut_k(nest) or not nest.reduced:
        return [nest]
    if nest.stages[0].is_final:
        return [nest]  # An answer that one piece had found would not stop the next.
    # Items are longest on one core, and the pieces must be the same for any number.
    phases = [x.nest for x in split(nest, schedule)]
    longest = max(effort_of(x) // tile(x, schedule._replace(cores=1)).item_count for x in phases)
    extent = nest.reduced[0].extent
    count = min(-(-longest // schedule.longest_item), extent, schedule.most_pieces)
    if count < 2:
        return [nest]
    edges = [extent * n // count for n in range(count + 1)]
    pieces = []
    for whole, slots in sequential_phases(nest, count):
        if slots is None:
            pieces.append(whole)
            continue
        for slot, (start, end) in enumerate(itertools.pairwise(edges)):
            pieces.append(whole.restricted(whole.reduced[0], start, end - start).moved(slots, slot))
    return pieces
