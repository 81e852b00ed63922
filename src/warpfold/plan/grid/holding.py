"""Shares a row among threads so that each holds its part in registers.

Such a kernel has no loop. Its loads are all in flight at once, and no later stage repeats them.
"""

from __future__ import annotations

from typing import NamedTuple

from warpfold.plan.grid.alignment import lowest_bit
from warpfold.plan.grid.kernel import GridTile
from warpfold.plan.nest import Nest, ceil_power_of_two, floor_power_of_two
from warpfold.plan.stages import takes_states, written_operands
from warpfold.plan.work import work_of

# Half the registers of a thread in the largest workgroup.
_HELD_BYTES = 128
# A scan's thread has one stretch of the row, so with more its neighbours would read far apart.
_HELD_SCAN_ELEMENTS = 16
# The slice is unrolled.
_HELD_INSTRUCTIONS = 4096
# A row that is read only once gains nothing from more threads than combine by shuffles alone.
_MOST_HOLDERS = 32
# Neighbouring threads read a whole cache line, if each still has elements to pay for its merges.
_LINE_BYTES, _LEAST_HELD = 128, 16
# Small workgroups wait less at their barriers. A few rows may each take a larger one.
_BLOCK_SIZE, _LARGE_BLOCK_SIZE = 128, 256


class Room(NamedTuple):
    #: The most elements in a slice, and threads in a workgroup.
    elements: int
    threads: int
    #: How many threads keep the whole device busy.
    wanted_threads: int


def holding(nest: Nest, tile: GridTile, room: Room) -> GridTile | None:
    """A tile like this one along K whose slices hold the whole row. None if they cannot."""
    if takes_states(nest.stages) or (nest.k <= tile.k_slice and tile.k_cluster == 1):
        return None
    work = work_of(nest.stages, nest.stores)
    read = set(nest.streamed) - written_operands(nest.stages, nest.stores)
    elements = min(
        _HELD_BYTES // max(sum(nest.buffers[number].dtype.itemsize for number in read), 1),
        _HELD_INSTRUCTIONS // max(work.cost, 1),
        min(room.elements, _HELD_SCAN_ELEMENTS) if work.scan_cost else room.elements,
    )
    run = tile.run if tile.is_peeled else lowest_bit(nest.reduced[-1].extent, tile.run)
    runs = nest.k // run
    threads = ceil_power_of_two(-(-runs // max(elements // (tile.m_slice * run), 1)))
    is_read_again = work.scan_cost or len(nest.stages) > 1
    if threads > (room.threads if is_read_again else min(_MOST_HOLDERS, room.threads)):
        return None
    for_lines = min(_LINE_BYTES // (run * nest.itemsize), nest.k // _LEAST_HELD)
    for_device = min(room.wanted_threads * tile.m_slice // nest.m, _LARGE_BLOCK_SIZE)
    threads = max(threads, floor_power_of_two(min(max(for_lines, for_device), runs, room.threads)))
    return tile._replace(
        m_cluster=max(min(_BLOCK_SIZE, room.threads) // threads, 1),
        k_cluster=threads,
        k_slice=-(-nest.k // (threads * run)) * run,
        run=run,
    )
