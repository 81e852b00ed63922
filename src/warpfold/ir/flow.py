"""The flow of control between the blocks of a region."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from warpfold.ir import limits
from warpfold.ir.core import Block, Region

#: Blocks in an order to run them in. A list inside the list is a loop.
Schedule = list["Block | Schedule"]


T = TypeVar("T")


def reachable(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> list[T]:
    """These nodes of any graph, then all that they lead to, each once and breadth first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for other in following(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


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
    """For each reachable block but the entry, the last block on every path to it.

    This is Lengauer and Tarjan's method. The simpler iterative one takes minutes on some regions
    of a few thousand blocks.
    """
    parents = _search_tree(region)
    order = [region.entry, *parents]
    sources = predecessors(order)
    # The earliest place in `order` with a path to the block through later blocks only.
    semidominator = {block: at for at, block in enumerate(order)}
    forest = _Forest(semidominator.__getitem__)
    undecided: dict[Block, list[Block]] = defaultdict(list)
    dominators: dict[Block, Block] = {}
    for block, parent in reversed(parents.items()):
        semidominator[block] = min(semidominator[forest.least_above(x)] for x in sources[block])
        undecided[order[semidominator[block]]].append(block)
        forest.link(block, parent)
        for below in undecided.pop(parent, ()):
            least = forest.least_above(below)
            dominators[below] = least if semidominator[least] < semidominator[below] else parent
    for block in parents:
        if dominators[block] is not order[semidominator[block]]:
            dominators[block] = dominators[dominators[block]]
    return {block: dominators[block] for block in parents}


def _search_tree(region: Region) -> dict[Block, Block]:
    """The block from which a depth-first search finds each other one, in the order found."""
    unseen, parents = set(region.blocks[1:]), {}
    edges = [(region.entry, block) for block in region.entry.successors[::-1]]
    while edges:
        parent, block = edges.pop()
        if block in unseen:
            unseen.remove(block)
            parents[block] = parent
            edges += [(block, following) for following in block.successors[::-1]]
    return parents


class _Forest:
    """Finds the least block by `key` on the way up to a root, and shortens that way as it goes."""

    def __init__(self, key: Callable[[Block], int]) -> None:
        self._key = key
        self._above: dict[Block, Block] = {}
        #: Of the blocks from this one up to, and without, the one in `_above`.
        self._least: dict[Block, Block] = {}

    def link(self, block: Block, parent: Block) -> None:
        self._above[block], self._least[block] = parent, block

    def least_above(self, block: Block) -> Block:
        way = [block]
        while self._above.get(way[-1]) in self._above:
            way.append(self._above[way[-1]])
        for upper, lower in itertools.pairwise(reversed(way)):
            self._least[lower] = min(self._least[lower], self._least[upper], key=self._key)
            self._above[lower] = self._above[upper]
        return self._least.get(block, block)


def schedule(region: Region) -> Schedule:
    """Blocks after all that lead to them, and the whole of a loop before what follows it.

    Threads that run in this order meet again as early as they can. Raises RecursionError if loops
    nest deeper than the limit.
    """
    return _schedule(region.entry, set(region.blocks), limits.NESTING)


def blocks_of(steps: Schedule) -> list[Block]:
    return [x for step in steps for x in ([step] if isinstance(step, Block) else blocks_of(step))]


def _schedule(start: Block, among: set[Block], depth_limit: int) -> Schedule:
    """The schedule of some blocks, with the edges back to `start` ignored."""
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
        result.append(_schedule(head, loop, depth_limit - 1) if loop else head)
        unplaced -= loop | {head}
    return result
