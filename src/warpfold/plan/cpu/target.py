"""The last steps of planning, for a CPU."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from warpfold.plan.cpu.launch import Launch, launch, launch_rest, shifted, specialise
from warpfold.plan.cpu.pieces import interruptible
from warpfold.plan.cpu.scratch import with_scratch
from warpfold.plan.cpu.split import split
from warpfold.plan.cpu.tiling import tile
from warpfold.plan.jobs import Buffer
from warpfold.plan.nest import Nest
from warpfold.plan.own_loops import launch_own_loops
from warpfold.plan.passes import PassLoops
from warpfold.plan.plans import Piece
from warpfold.plan.schedule import Schedule


class Cpu:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._planned: dict[Nest, tuple[Nest, list[Launch]]] = {}

    def cut_into_pieces(self, loops: PassLoops) -> list[Piece]:
        nest = loops.nest
        pieces = [nest] if nest.has_own_loops else interruptible(nest, self.schedule)
        return list(map(Piece, pieces))

    def split_and_tile(self, piece: Piece, results: Sequence[Buffer]) -> list[Any]:
        if piece.nest.has_own_loops:
            return launch_own_loops(piece.nest, self.schedule)
        # The bands and pieces of a pass mostly differ only in where they start.
        if twin := self._planned.get(shape := replace(piece.nest, offsets=())):
            shifts = list(map(operator.sub, piece.nest.offsets, twin[0].offsets))
            return [shifted(x, shifts) for x in twin[1]]
        launches = []
        for nest, rest in split(piece.nest, self.schedule):
            tiling = tile(nest, self.schedule)
            kernel = specialise(nest, tiling, self.schedule)
            kernel = with_scratch(kernel, tiling.scratch) if tiling.scratch else kernel
            main = launch(kernel, nest, tiling)
            launches += [main, launch_rest(main, rest)] if rest else [main]
        self._planned[shape] = piece.nest, launches
        return launches
