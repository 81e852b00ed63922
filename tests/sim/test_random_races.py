"""Seeded random accesses are reported exactly when a comparison of every pair finds a race."""

import itertools

import numpy as np
import pytest

from warpfold import gpu
from warpfold.sim.rules import kernels

GROUPS, THREADS, STEPS, CELLS = 3, 6, 6, 40
NOTHING, READ, WRITE, ATOMIC = range(4)


@gpu.kernel
def follow(memory, kinds, cells, barriers):
    me = gpu.global_id()
    for step in range(STEPS):
        kind, cell = kinds[step, me], cells[step, me]
        if kind == READ:
            memory[cell]
        elif kind == WRITE:
            memory[cell] = (1 + step * 100 + me) * 1000
        elif kind == ATOMIC:
            gpu.atomic(memory, cell, "add", 1)
        if barriers[step, gpu.block_id()]:
            gpu.barrier()


def has_race(kinds, cells, barriers):
    for (step, a), (later, b) in itertools.combinations(np.argwhere(kinds).tolist(), 2):
        pair = {kinds[step, a], kinds[later, b]}
        conflicts = cells[step, a] == cells[later, b] and pair not in ({READ}, {ATOMIC})
        is_ordered = a // THREADS == b // THREADS and barriers[step:later, a // THREADS].any()
        if conflicts and a != b and not is_ordered:
            return True
    return False


def random_plan(random):
    """Grown one harmless access at a time, so that at most the last few can race."""
    kinds = np.zeros((STEPS, GROUPS * THREADS), int)
    cells, barriers = np.zeros_like(kinds), random.random((STEPS, GROUPS)) < 0.5
    tries = random.permutation(np.argwhere(kinds == NOTHING))[:40]
    for number, (step, thread) in enumerate(tries):
        kinds[step, thread] = random.choice([READ, READ, WRITE, ATOMIC])
        cells[step, thread] = (thread // THREADS * 2 + random.choice(3, p=[0.6, 0.3, 0.1])) % CELLS
        if number < len(tries) - 1 and has_race(kinds, cells, barriers):
            kinds[step, thread] = NOTHING
    return kinds, cells, barriers


@pytest.mark.parametrize("batch_threads", [1, 1 << 15])
def test_races_are_found_exactly(batch_threads, monkeypatch):
    monkeypatch.setattr(kernels, "_BATCH_THREADS", batch_threads)
    random, verdicts = np.random.default_rng(batch_threads), []
    for _ in range(80):
        plan = random_plan(random)
        verdicts.append(has_race(*plan))
        try:
            follow(np.zeros(CELLS, int), *plan, grid=GROUPS, block=THREADS, warp_size=4)
            assert not verdicts[-1]
        except gpu.SimulationError as report:
            assert verdicts[-1] and report.kind == "race"
    assert 20 < sum(verdicts) < 60
