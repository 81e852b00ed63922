"""Slides windows of one length over a vector of pieces: by folding blocks, or by sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warpfold.generate import casts
from warpfold.generate.indices import smaller
from warpfold.generate.items import NOTHING, Known
from warpfold.generate.order.keys import at_ranks, counted, counts_in, greater, last_keys, lesser
from warpfold.generate.scratch import Fields, Scratch
from warpfold.generate.windows.pieces import WindowFrame
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.types import VectorType, i32
from warpfold.ir.value import Value
from warpfold.plan.routines.bodies import Order
from warpfold.plan.routines.work import Monoid

_UNROLLED = 4


class Tile(NamedTuple):
    """Elements are numbered from the start of the first window, without those in the gap."""

    lanes: int
    #: How many windows are wanted.
    windows: Value
    #: The values of some expressions at an element. One that lies beyond the axis is not `live`.
    element: Callable[[Sequence[Node], Value, Known], list[Value]]
    #: Takes what is known of one window.
    finish: Callable[[Value, Known], None]
    middle: list[Value]


def fold_blocks(frame: WindowFrame, monoid: Monoid, capacity: int, tile: Tile) -> None:
    """Each window is the end of its block's lead and the start of what follows, after van Herk.

    So nothing is ever subtracted, and no element outside a window plays a part in it.
    """
    block, lead, window = (frame.sizes[name] for name in ("block", "lead", "window"))
    suffixes, empty = Fields(monoid.empty, capacity, tile.lanes), frame.empty(monoid, tile.lanes)
    suffixes[smaller(lead, block)] = empty
    with build.for_range(0, tile.windows, block, "block") as first:

        def backwards(done: Value, later: list[Value]) -> list[Value]:
            at = lead - 1 - done
            state = tile.element(monoid.prepend, first + at, frame.as_left(monoid, later))
            suffixes[smaller(at, block)] = state
            return state

        def forwards(own: Value, earlier: list[Value]) -> list[Value]:
            at = first + own + window - 1
            state = tile.element(monoid.append, at, frame.as_left(monoid, earlier))
            with build.only_if(own >= 0):
                whole = frame.joined(monoid, suffixes[own], state)
                tile.finish(first + own, frame.as_state(monoid, whole))
            return state

        build.for_loop(0, lead, 1, empty, backwards)
        end = smaller(block, tile.windows - first)
        build.for_loop(lead + 1 - window, end, 1, tile.middle or empty, forwards)


def keep_sorted(frame: WindowFrame, order: Order, capacity: int, tile: Tile) -> None:
    """Each step takes one key out of a sorted list and puts one in, with no branch."""
    lanes, window, last = tile.lanes, frame.sizes["window"], last_keys(order.key, tile.lanes)
    keys = Scratch(casts.element_type(order.key.dtype), capacity * lanes)
    lowest = -last if last.element.is_float else ~last
    with build.for_range(0, window + _UNROLLED + 1) as at:
        keys[at * lanes] = last

    def step(at: Value, carried: list[Value]) -> list[Value]:
        new, added = tile.element([order.key, order.tally], at, NOTHING)
        old, removed = tile.element([order.key, order.tally], at - window, NOTHING)

        def shift(row: Value, neighbours: list[Value]) -> list[Value]:
            before, own = neighbours
            for place in (row * lanes + n * lanes for n in range(_UNROLLED)):
                following = keys.vector(place + lanes, lanes)
                kept = build.select(own < old, own, following)
                keys[place] = greater(lesser(kept, new), before)
                before, own = kept, following
            return [before, own]

        filled = smaller(at + 1, window)
        build.for_loop(0, filled, _UNROLLED, [lowest, keys.vector(0, lanes)], shift)
        tally = carried[0] + added - removed
        with build.only_if(at + 1 >= window):
            known = counted(order, *counts_in(tally))
            ranks = frame.values(order.ranks, frame.origin, frame.lane_axis, lanes, known)
            found = (at_ranks(keys, 0, x) for x in ranks)
            tile.finish(at + 1 - window, {**known, **dict(zip(order.found, found, strict=False))})
        return [tally]

    zeros = build.constant(0, VectorType((lanes,), i32))
    build.for_loop(0, tile.windows + window - 1, 1, [zeros], step)
