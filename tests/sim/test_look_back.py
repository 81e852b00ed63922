"""The look-back scan is right under any schedule, and its classic mistakes are caught."""

from pathlib import Path

import numpy as np
import pytest
from support.kernels import from_text

import warpfold as wf
from warpfold import gpu

SOURCE = (Path(__file__).parents[2] / "examples/kernels/look_back_scan.py").read_text("utf-8")
X = np.random.default_rng(0).integers(-99, 99, 93, np.int32)


def verdict(cumsum, seed):
    try:
        with wf.options(schedule=seed, warp_size=4):
            return "right" if (cumsum(X, block=8) == X.cumsum()).all() else "wrong"
    except gpu.SimulationError as report:
        return report.kind


def test_it_is_right(tmp_path):
    cumsum = from_text(tmp_path, SOURCE)["cumsum"]
    assert {verdict(cumsum, seed) for seed in (None, *range(8))} == {"right"}


# What is replaced and by what, then the verdicts in rising order and under some schedule.
MISTAKES = {
    "a relaxed store of the flag": ('"release"', '"relaxed"', "race", "race"),
    "a relaxed load of the flag": ('"acquire"', '"relaxed"', "race", "race"),
    "tiles by block_id": ("= take_tile(counter)", "= gpu.block_id()", "right", "deadlock"),
    "the prefix is read before its flag": (
        "flag, value = wait_for(flags, sums, end - 1 - lane)",
        "prefix = sums[end - 1 - lane, 1]\n"
        "            flag, value = wait_for(flags, sums, end - 1 - lane)\n"
        "            value = prefix if flag == PREFIX else value",
        "race", "race",
    ),
    "no wait for the flag": (
        "while flag == NOTHING", "if flag == NOTHING", "right", "out-of-bounds",
    ),
    "one slot for both sums": ("flag - AGGREGATE]", "0]", "right", "race"),
    "an aggregate is taken for a prefix": ("if flag == PREFIX", "if flag", "right", "wrong"),
}  # fmt: skip


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_caught(name, tmp_path):
    old, new, in_order, shuffled = MISTAKES[name]
    assert old in SOURCE
    cumsum = from_text(tmp_path, SOURCE.replace(old, new))["cumsum"]
    assert verdict(cumsum, None) == in_order
    assert any(verdict(cumsum, seed) == shuffled for seed in range(8))
