"""A schedule changes the order of workgroups and subgroups, and no result that a GPU defines."""

import numpy as np
import pytest
from support.kernel_bodies import launch
from support.kernels import from_text

import warpfold as wf
from warpfold import gpu


@gpu.kernel
def arrivals(count, log):
    for _ in range(2):
        if gpu.lane_id() == 0:
            log[gpu.atomic(count, 0, "add", 1)] = gpu.global_id() // gpu.subgroup_size()


def order_of_arrival(seed):
    log = np.zeros(24, int)
    with wf.options(schedule=seed):
        arrivals(np.zeros(1, int), log, grid=4, block=12, warp_size=4)
    return tuple(log.tolist())


def test_each_seed_gives_an_order_of_its_own_every_time():
    orders = [order_of_arrival(seed) for seed in range(8)]
    assert orders == [order_of_arrival(seed) for seed in range(8)]
    assert len(set(orders)) == 8
    assert all(sorted(order) == sorted(2 * [*range(12)]) for order in orders)
    assert {order[0] % 3 for order in orders} == {0, 1, 2}
    assert any(np.count_nonzero(np.diff(np.array(order) // 3)) > 3 for order in orders)


def test_the_option_holds_for_its_block():
    with wf.options(schedule=0):
        inherited = order_of_arrival(None)
    assert inherited == order_of_arrival(0)
    assert order_of_arrival(None) == 2 * (*range(12),)


@pytest.mark.parametrize(("seed", "error"), [(-1, ValueError), (1.5, TypeError), ("1", TypeError)])
def test_a_seed_is_a_whole_number(seed, error):
    with pytest.raises(error), wf.options(schedule=seed):
        pass


def test_a_fused_reduction_keeps_its_bits():
    x = np.random.default_rng(0).normal(size=(3, 3000)).astype("f4")
    with wf.options(device="sim"):
        expected = wf.reduce(x, "var", axis=1)
        with wf.options(schedule=3):
            assert wf.reduce(x, "var", axis=1).tolist() == expected.tolist()


WAITS = {
    "a spin": "while gpu.atomic_load(count, 0) == 0:\n    pass",
    "a spin that counts its turns": (
        "turns = 0\nwhile True:\n    if gpu.atomic_load(count, 0):\n        break\n    turns += 1\n"
        "x[gpu.global_id()] = turns"
    ),
    "a spin around barriers": (
        "seen = 0\nwhile not seen:\n    if me == 0:\n        s[0] = gpu.atomic_load(count, 0)\n"
        "    gpu.barrier()\n    seen = s[0]\n    gpu.barrier()"
    ),
    "a spin by one thread": (
        "while me == 40 and gpu.atomic_cas(count, 0, 1, 1) == 0:\n    pass\ngpu.barrier()"
    ),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_lets_others_run_or_is_reported(name, tmp_path):
    with pytest.raises(gpu.SimulationError, match="endless loop"):
        launch(tmp_path, WAITS[name], 2)
    with wf.options(schedule=0):
        launch(tmp_path, f"if group == 1:\n    gpu.atomic_store(count, 0, 1)\n{WAITS[name]}", 2)
        with pytest.raises(gpu.SimulationError, match="no other subgroup can go on\n") as raised:
            launch(tmp_path, WAITS[name], 2)
    assert raised.value.kind == "deadlock"
    assert raised.value.location.text.lstrip().startswith("while")


def test_a_wait_that_gives_up_is_no_deadlock(tmp_path):
    body = "tries = 0\nwhile tries < 70 and not gpu.atomic_load(count, 0):\n    tries += 1"
    for seed in (None, 0):
        with wf.options(schedule=seed):
            assert launch(tmp_path, f"{body}\nx[me] = tries")[0] == 70


def test_a_subgroup_may_wait_for_another(tmp_path):
    body = (
        "if me == 0:\n    while not gpu.atomic_load(count, 0):\n        pass\n    x[0] = s[0]\n"
        "if me == 63:\n    s[0] = 99\n    gpu.atomic_store(count, 0, 1)"
    )
    for seed in range(4):
        with wf.options(schedule=seed):
            assert launch(tmp_path, body)[0] == 99


def test_a_barrier_over_the_grid_needs_room_for_all_of_it(tmp_path):
    text = (
        "@gpu.kernel\ndef kernel(count):\n    gpu.atomic(count, 0, 'add', 1)\n"
        "    while gpu.atomic_load(count, 0) < gpu.grid_dim():\n        pass"
    )
    with (
        wf.options(schedule=0),
        pytest.raises(gpu.SimulationError, match=r"room for 8 .* keeps 1 "),
    ):
        from_text(tmp_path, text)["kernel"](np.zeros(1, int), grid=9, block=1)
