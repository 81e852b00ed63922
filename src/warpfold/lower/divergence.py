"""Which blocks of a region run without all the threads, once a branch has parted them."""

from __future__ import annotations

import math

from warpfold.ir import flow
from warpfold.ir.core import Block, Region


class BlockOrder:
    """The reachable blocks in the order that `flow.schedule` runs them in.

    That order decides where threads meet again, and it is not always a post-dominator: those that
    go round a loop early wait until the others have finished the iteration.
    """

    def __init__(self, region: Region) -> None:
        self.blocks: list[Block] = []
        #: For each loop's head, a place just after its last block.
        self._latches: dict[Block, float] = {}
        self._loops: dict[float, list[Block]] = {}
        self._lay_out(flow.schedule(region))
        self._places = {block: at for at, block in enumerate(self.blocks)}

    def _lay_out(self, schedule: flow.Schedule, depth: int = 0) -> None:
        start = len(self.blocks)
        for step in schedule:
            if isinstance(step, Block):
                self.blocks.append(step)
            else:
                self._lay_out(step, depth + 1)
        # Of loops that end on one block, the inner goes round first.
        latch = len(self.blocks) - 1 + 1 / (depth + 2)
        self._latches[self.blocks[start]] = latch
        self._loops[latch] = self.blocks[start:]

    def _destinations(self, block: Block) -> set[float]:
        """The places where threads may wait after a block. Infinity is outside the region."""
        here, places = self._places[block], self._places
        found = {places[x] if places[x] > here else self._latches[x] for x in block.successors}
        return found or {math.inf}

    def divergent_after(self, branch: Block) -> set[Block]:
        """The blocks that may run before the threads that left `branch` are together again."""
        divergent: set[Block] = set()
        waiting = self._destinations(branch)
        while len(waiting) > 1:
            place = min(waiting)
            blocks = self._loops.get(place) or [self.blocks[int(place)]]
            divergent.update(blocks)
            waiting = {x for x in waiting.union(*map(self._destinations, blocks)) if x > place}
        return divergent
