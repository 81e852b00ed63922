"""Dominators, against their definition."""

import random

import pytest

from warpfold.ir import flow
from warpfold.ir.core import Block, Region
from warpfold.ir.dialects import cf, func
from warpfold.ir.types import i1


def random_region(generator):
    blocks = [Block([i1]), *(Block() for _ in range(generator.randint(1, 14)))]
    for block in blocks:
        a, b = ((generator.choice(blocks[1:]), []) for _ in range(2))
        ends = [func.ReturnOp(), cf.BranchOp(a), cf.CondBranchOp(blocks[0].arguments[0], a, b)]
        block.operations = generator.choices(ends, weights=[1, 4, 8])
    return Region(*blocks)


def reachable(region, without=None):
    found, frontier = set(), {region.entry} - {without}
    while frontier:
        found |= frontier
        frontier = {x for block in frontier for x in block.successors} - found - {without}
    return found


@pytest.mark.parametrize("seed", range(3))
def test_a_block_is_cut_off_by_exactly_its_dominators(seed):
    generator = random.Random(seed)
    for _ in range(300):
        region = random_region(generator)
        dominators = flow.immediate_dominators(region)
        assert set(dominators) == reachable(region) - {region.entry}
        cut = {x: reachable(region) - reachable(region, without=x) for x in region.blocks}
        for block in dominators:
            chain = [block]
            while chain[-1] in dominators:
                chain.append(dominators[chain[-1]])
            assert set(chain) == {x for x in region.blocks if block in cut[x]}
