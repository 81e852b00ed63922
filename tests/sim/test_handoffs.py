"""An atomic orders accesses only by a release and an acquire of one address."""

import itertools

import numpy as np
import pytest
from support.kernel_bodies import launch

from warpfold import gpu
from warpfold.ir.dialects.memref.access import ORDERINGS
from warpfold.sim.handoffs import Atomics, Handoffs


def in_turn(*steps):
    """Thread 0 of each workgroup does one step, after the first has written what the last reads."""
    steps = [f"x[0] = 7; {steps[0]}", *steps[1:-1], f"{steps[-1]}; x[1] = x[0]"]
    body = "".join(f"if me == 0 and group == {n}:\n    {x}\n" for n, x in enumerate(steps))
    return body, len(steps)


def is_race(folder, *steps):
    try:
        assert launch(folder, *in_turn(*steps))[1] == 7
    except gpu.SimulationError as report:
        assert report.kind == "race"
        return True
    return False


@pytest.mark.parametrize(("first", "second"), list(itertools.product(ORDERINGS, repeat=2)))
def test_one_must_release_and_the_other_acquire(first, second, tmp_path):
    give = f"gpu.atomic(count, 0, 'add', 1, ordering='{first}')"
    take = f"assert gpu.atomic_cas(count, 0, 1, 2, ordering='{second}')"
    is_ordered = first in ("release", "acq_rel") and second in ("acquire", "acq_rel")
    assert is_race(tmp_path, give, take) != is_ordered


RAISE, SEE = "gpu.atomic_store(count, {}, 1)".format, "assert gpu.atomic_load(count, {})".format
CHAINS = {
    "one address": (False, RAISE(0), SEE(0)),
    "another element": (True, RAISE(0), "assert not gpu.atomic_load(count, 1)"),
    "another array": (True, RAISE(0), "assert gpu.atomic_load(x, 9)"),
    "passed on": (False, RAISE(0), f"{SEE(0)}; {RAISE(1)}", SEE(1)),
    "passed on too early": (True, RAISE(0), f"{RAISE(1)}; {SEE(0)}", SEE(1)),
    "past a relaxed update": (
        False, RAISE(0), "gpu.atomic(count, 0, 'add', 1, ordering='relaxed')", SEE(0),
    ),
    "a load releases nothing": (True, "gpu.atomic_load(x, 9)", "assert gpu.atomic_load(x, 9)"),
    "a store acquires nothing": (True, RAISE(0), RAISE(0)),
}  # fmt: skip


@pytest.mark.parametrize("name", CHAINS)
def test_chain(name, tmp_path):
    expected, *steps = CHAINS[name]
    assert is_race(tmp_path, *steps) == expected


def test_an_atomic_load_races_only_with_a_plain_write(tmp_path):
    launch(tmp_path, "y = gpu.atomic_load(count, 0) + count[0]", grid=2)
    with pytest.raises(gpu.SimulationError, match=r"writes count\[0\], which .* atomically read"):
        launch(tmp_path, "gpu.atomic_load(count, 0)\nif me == 9:\n    count[0] = 1")


@pytest.mark.parametrize("seed", range(10))
def test_the_search_agrees_with_vector_clocks(seed):
    random, groups, size, addresses = np.random.default_rng(seed), 3, 4, 6
    threads, handoffs = groups * size, Handoffs(2, size)
    # For each thread and address, the time up to which it knows of each thread.
    known, held = np.zeros((threads, threads), int), np.zeros((addresses, threads), int)
    barriers = np.zeros((threads, 2), int)
    for time in range(2, 160, 2):
        np.fill_diagonal(known, time)
        thread, cell = random.integers([threads, addresses])
        acquires, releases, is_barrier, is_whole = random.random(4) < [0.6, 0.6, 0.3, 0.5]
        if is_barrier:
            count = size if is_whole else 2
            members = np.s_[thread - thread % count : thread - thread % count + count]
            known[members], barriers[members, int(is_whole)] = known[members].max(axis=0), time
            continue
        if acquires:
            known[thread] = np.maximum(known[thread], held[cell])
        if releases:
            held[cell] = np.maximum(held[cell], known[thread])
        columns = np.array([[cell], [thread], [time]])
        handoffs.log.append(Atomics(0, *columns, barriers[[thread]], acquires, releases))
        for giver, taker, half in random.integers([threads, threads, time // 2], size=(20, 3)):
            if giver // size != taker // size:
                pair = np.array([[giver], [2 * half + 1], [taker]])
                is_ordered = handoffs.first_unordered(*pair, barriers[[taker]]) is None
                assert is_ordered == (known[taker, giver] > 2 * half)
