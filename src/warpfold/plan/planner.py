"""From the results of a graph to the launches that compute them, on any device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from warpfold.graph.ops import Node
from warpfold.plan.bands import in_bands
from warpfold.plan.cutter import cut_into_jobs
from warpfold.plan.jobs import Buffer
from warpfold.plan.keyed.tables import with_tables
from warpfold.plan.passes import PassLoops, group_into_passes, to_loops
from warpfold.plan.plans import Piece, Plan, PlannedPass
from warpfold.plan.routines.lowering import with_routines
from warpfold.plan.schedule import Schedule
from warpfold.plan.storage import Storage

Launch = TypeVar("Launch")


class Target(Protocol[Launch]):
    """The steps of planning that differ between a CPU (`plan.cpu`) and a GPU (`plan.grid`)."""

    @property
    def schedule(self) -> Schedule: ...
    def cut_into_pieces(self, loops: PassLoops) -> Iterable[Piece]: ...
    def split_and_tile(self, piece: Piece, results: Sequence[Buffer]) -> list[Launch]: ...


def lowered(outputs: Sequence[Node], schedule: Schedule) -> Sequence[Node]:
    """The same values, with routines and tables for windows, order statistics and groups."""
    return with_tables(with_routines(outputs, schedule), schedule)


def make_plan(outputs: Sequence[Node], target: Target[Launch]) -> Plan[Launch]:
    schedule = target.schedule
    outputs = lowered(outputs, schedule)
    # 1. Choose the values that are stored and not computed again.
    storage = Storage(outputs, schedule)
    while True:
        # 2. Make a job of each reduction and each stored array, with its views pushed down.
        jobs, results = cut_into_jobs(outputs, storage.stored, storage.reuses, schedule)
        # 3. Let jobs over the same axes share a pass.
        passes = group_into_passes(jobs, schedule)
        # 4. Write each pass as loops over M kept and K reduced positions.
        loops = to_loops(passes)
        # 5. Make and use large temporaries a band at a time.
        loops = in_bands(loops, schedule)
        # 6. Put the axes in memory order, and merge them.
        loops = [x._replace(nest=x.nest.simplified()) for x in loops]
        if not storage.revise(passes, loops):
            break
    planned = []
    for each in loops:
        # 7. Cut what would not fit a GPU's buffers, or would keep Ctrl-C waiting on a CPU.
        pieces = target.cut_into_pieces(each)
        # 8. Split K for parallelism, tile, and part the kernel from its run-time arguments.
        launches = [(piece, target.split_and_tile(piece, results)) for piece in pieces]
        planned.append(PlannedPass(*each, launches))
    return Plan(planned, results, schedule)
