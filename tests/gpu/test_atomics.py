"""Orderings, and atomic loads and stores, reach the text of each GPU."""

import re

import numpy as np
import pytest
from support.kernels import run_both_ways

from warpfold import gpu

#: A pattern for the fence, and the load.
SPELLINGS = {
    "cuda": (r"__threadfence\(", "volatile"),
    "hip": (r"__builtin_amdgcn_fence\(", "__hip_atomic_load("),
    "metal": (r"atomic_thread_fence\(", "atomic_load_explicit("),
    "opencl": (r"wf_fence\(\)", "atomic_add("),
    "wgsl": (None, "atomicLoad("),
}


@gpu.kernel
def update(x, *, ordering):
    gpu.atomic(x, 12345, "add", 1, ordering=ordering)


@gpu.kernel
def copy(x, *, load="relaxed", store="relaxed"):
    gpu.atomic_store(x, 1, gpu.atomic_load(x, 0, ordering=load), ordering=store)


@pytest.mark.parametrize("target", ["cuda", "hip", "metal", "opencl"])
@pytest.mark.parametrize("dtype", ["i4", "f2"])
def test_a_fence_comes_before_a_release_and_after_an_acquire(target, dtype):
    sides = {"relaxed": [0, 0], "release": [1, 0], "acquire": [0, 1], "acq_rel": [1, 1]}
    for ordering, expected in sides.items():
        text = update.source(np.zeros(1, dtype), block=1, target=target, ordering=ordering)
        parts = text.split("12345", 1)
        assert [len(re.findall(SPELLINGS[target][0], part)) for part in parts] == expected


@pytest.mark.parametrize("target", SPELLINGS)
def test_a_load_of_a_word_needs_no_loop(target):
    text = copy.source(np.zeros(2, "i4"), block=1, target=target)
    assert SPELLINGS[target][1] in text
    assert "break" not in text


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "i4", "f4", "i8", "f8"])
def test_loads_and_stores_move_any_dtype(dtype):
    x = np.array([3, 0], dtype)
    run_both_ways(copy, x, grid=2, block=3)
    assert x[1] == x[0] != 0


def test_an_ordering_must_suit_its_atomic():
    x = np.zeros(2, int)
    with pytest.raises(gpu.CompileError, match="'relaxed', 'acquire', not 'release'"):
        copy(x, block=1, load="release")
    with pytest.raises(gpu.CompileError, match="'relaxed', 'release', not 'acq_rel'"):
        copy(x, block=1, store="acq_rel")
    with pytest.raises(gpu.CompileError, match="'acq_rel', not 'seq_cst'"):
        update(x, block=1, ordering="seq_cst")
