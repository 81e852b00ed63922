"""Times a million-element grid reduction on the simulator, with every check on."""

import sys
import time

import numpy as np

from warpfold import gpu

ELEMENTS, BLOCK, LIMIT_SECONDS = 1 << 20, 256, 5


def by_collective(mine):
    return gpu.all_reduce(mine, "add")


def by_shuffles(mine):
    def over_lanes(x):
        for step in (16, 8, 4, 2, 1):
            x += gpu.shuffle(x, "down", step)[0]
        return x

    partials = gpu.shared(32, mine.dtype)
    mine = over_lanes(mine)
    if gpu.lane_id() == 0:
        partials[gpu.subgroup_id()] = mine
    gpu.barrier()
    return over_lanes(partials[gpu.thread_id()] if gpu.thread_id() < gpu.num_subgroups() else 0)


def by_shared_memory(mine):
    me, tile = gpu.thread_id(), gpu.shared(BLOCK, mine.dtype)
    tile[me] = mine
    half = BLOCK // 2
    while half:
        gpu.barrier()
        if me < half:
            tile[me] += tile[me + half]
        half //= 2
    return tile[me]


@gpu.kernel
def grid_sum(x, total, *, over_workgroup):
    partial = over_workgroup(x[gpu.global_id()])
    if gpu.thread_id() == 0:
        gpu.atomic(total, 0, "add", partial)


def seconds(over_workgroup):
    x, total = np.random.default_rng(0).integers(0, 8, ELEMENTS).astype("f4"), np.zeros(1, "f4")
    start = time.perf_counter()
    grid_sum(x, total, grid=ELEMENTS // BLOCK, block=BLOCK, over_workgroup=over_workgroup)
    elapsed = time.perf_counter() - start
    assert total[0] == x.sum(dtype=float)
    return elapsed


def main():
    slowest = 0
    for method in (by_collective, by_shuffles, by_shared_memory):
        median = np.median([seconds(method) for _ in range(3)])
        print(f"{method.__name__:18} {median:5.2f} s  (limit {LIMIT_SECONDS} s)")
        slowest = max(slowest, median)
    return int(slowest > LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
