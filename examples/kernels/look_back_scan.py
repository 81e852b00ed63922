"""A running sum in a single pass, by decoupled look-back, checked under several schedules."""

import numpy as np

import warpfold as wf
from warpfold import gpu

#: What a tile has published: nothing yet, its own sum, or the sum of all up to its end.
NOTHING, AGGREGATE, PREFIX = range(3)


def take_tile(counter):
    """Tiles go out in the order in which workgroups start, so all earlier ones are under way."""
    tile = gpu.shared(1, np.int32)
    if gpu.thread_id() == 0:
        tile[0] = gpu.atomic(counter, 0, "add", 1, ordering="relaxed")
    gpu.barrier()
    return tile[0]


def publish(flags, sums, tile, flag, value):
    # Each flag has a slot of its own, so that a prefix never overwrites what another is reading.
    sums[tile, flag - AGGREGATE] = value
    gpu.atomic_store(flags, tile, flag, ordering="release")


def wait_for(flags, sums, tile):
    flag = NOTHING
    while flag == NOTHING:
        flag = gpu.atomic_load(flags, tile, ordering="acquire")
    return flag, sums[tile, flag - AGGREGATE]


def look_back(flags, sums, tile):
    """The sum of all earlier tiles. A subgroup reads a window of them at once, nearest first."""
    lane, lanes = gpu.lane_id(), gpu.subgroup_size()
    total, nearest_prefix, end = 0, lanes, tile
    while nearest_prefix == lanes:
        flag, value = PREFIX, 0
        if lane < end:
            flag, value = wait_for(flags, sums, end - 1 - lane)
        nearest_prefix = gpu.warp_min(lane if flag == PREFIX else lanes)
        total += gpu.warp_sum(value if lane <= nearest_prefix else 0)
        end -= lanes
    return total


@gpu.kernel
def look_back_scan(x, out, counter, flags, sums):
    tile, me = take_tile(counter), gpu.thread_id()
    i = tile * gpu.block_dim() + me
    within = gpu.workgroup_scan(x[i] if i < len(x) else 0, "add")

    # The last thread holds the tile's sum, and its subgroup looks back.
    before, is_last = gpu.shared(1, x.dtype), me == gpu.block_dim() - 1
    if gpu.subgroup_id() == gpu.num_subgroups() - 1:
        if is_last:
            publish(flags, sums, tile, AGGREGATE, within)
        earlier = look_back(flags, sums, tile)
        if is_last:
            publish(flags, sums, tile, PREFIX, earlier + within)
            before[0] = earlier
    gpu.barrier()
    if i < len(x):
        out[i] = before[0] + within


def cumsum(x, block=64):
    """`block` is a multiple of the warp size."""
    tiles = -(-len(x) // block)
    out, sums = np.empty_like(x), np.empty((tiles, 2), x.dtype)
    counter, flags = np.zeros(1, np.int32), np.full(tiles, NOTHING, np.int32)
    look_back_scan(x, out, counter, flags, sums, grid=tiles, block=block)
    return out


def main():
    x = np.arange(1, 1001, dtype=np.int32)
    for seed in range(3):
        with wf.options(schedule=seed):
            out = cumsum(x)
        assert (out == x.cumsum()).all()
        print(f"schedule {seed}:", out[:4], "...", out[-1])


if __name__ == "__main__":
    main()
