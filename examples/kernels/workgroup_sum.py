"""One sum for each workgroup, by kind and by region, then over the grid with an atomic."""

import numpy as np

from warpfold import gpu


@gpu.kernel
def workgroup_sums(x, by_kind, by_region, total):
    i = gpu.global_id()
    mine = x[i] if i < len(x) else 0

    kind_sum = gpu.all_reduce(mine, "add")
    region_sum = gpu.all_reduce(mine, lambda earlier, later: earlier + later)

    if gpu.thread_id() == 0:
        by_kind[gpu.block_id()] = kind_sum
        by_region[gpu.block_id()] = region_sum
        gpu.atomic(total, 0, "add", kind_sum)


def main():
    x = np.arange(1, 1001, dtype=np.int32)
    by_kind, by_region = np.zeros((2, 4), np.int32)
    total = np.zeros(1, np.int32)
    workgroup_sums(x, by_kind, by_region, total, grid=4, block=256)
    print("by kind:  ", by_kind)
    print("by region:", by_region)
    print("total:    ", total[0])


if __name__ == "__main__":
    main()
