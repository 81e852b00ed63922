"""The flow of control between the blocks of a region."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from warpfold.ir.core import Block, Region

#: Blocks in an order to run them in. A list inside the list is a loop.
Schedule = list["Block | Schedule"]


def reverse_postorder(start: Block, among: set[Block]) -> list[Block]:
    """The blocks that `start` leads to, each before its successors except around a loop."""
    order, seen, path = [], {start}, [(start, iter(start.successors[::-1]))]
    while path:
        following = next((x for x in path[-1][1] if x in among and x not in seen), None)
        if following:
            seen.add(following)
            path.append((following, iter(following.successors[::-1])))
        else:
            order.append(path.pop()[0])
    return order[::-1]


def predecessors(blocks: Sequence[Block]) -> dict[Block, list[Block]]:
    found = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            found[successor].append(block)
    return found


def immediate_dominators(region: Region) -> dict[Block, Block]:
    """For each reachable block but the entry, the last block on every path to it."""
    order = reverse_postorder(region.entry, set(region.blocks))
    rank, sources = {block: at for at, block in enumerate(order)}, predecessors(order)
    dominators = {region.entry: region.entry}

    def meet(a: Block, b: Block) -> Block:
        while a is not b:
            a, b = (dominators[a], b) if rank[a] > rank[b] else (a, dominators[b])
        return a

    is_changing = True
    while is_changing:
        is_changing = False
        for block in order[1:]:
            # Latest first, so that many branches from one chain climb it once, not once each.
            common, *others = (source for source in sources[block][::-1] if source in dominators)
            for other in others:
                common = meet(common, other)
            is_changing |= dominators.get(block) is not common
            dominators[block] = common
    del dominators[region.entry]
    return dominators


def schedule(start: Block, among: set[Block], depth_limit: int) -> Schedule:
    """Blocks after all that lead to them, and the whole of a loop before what follows it.

    Threads that run in this order meet again as early as they can. Edges back to `start` are
    ignored. Raises RecursionError if loops nest deeper than the limit.
    """
    if depth_limit < 0:
        raise RecursionError
    order = reverse_postorder(start, among)
    sources, unplaced = predecessors(order), set(order[1:])
    result: Schedule = [start]
    for head in order[1:]:
        if head not in unplaced:
            continue
        # In this order, the unplaced blocks that lead to `head` are the loop that it starts.
        loop, frontier = set(), [head]
        while frontier:
            new = [x for x in sources[frontier.pop()] if x in unplaced and x not in loop]
            loop.update(new)
            frontier += new
        result.append(schedule(head, loop, depth_limit - 1) if loop else head)
        unplaced -= loop | {head}
    return result
