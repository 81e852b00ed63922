"""Row sums on the matrix units: multiply each tile by a constant matrix of ones."""

import numpy as np

from warpfold import gpu

TILE = (16, 16)


@gpu.kernel
def row_sums(x, sums):
    """One subgroup for every 16 rows. Both of x's lengths are multiples of 16."""
    top = 16 * gpu.block_id()
    ones = gpu.mma_constant(1, TILE, "B", np.float16)
    total = gpu.mma_constant(0, TILE, "C", np.float32)
    for left in range(0, x.shape[1], 16):
        total = gpu.mma_compute(gpu.mma_load(x, (top, left), TILE, "A"), ones, total)

    # Every column of the product holds the sums.
    product = gpu.shared(TILE, np.float32)
    gpu.mma_store(total, product, (0, 0))
    gpu.barrier()
    for row in range(gpu.lane_id(), 16, gpu.subgroup_size()):
        sums[top + row] = product[row, 0]


def main():
    x = np.random.default_rng(0).integers(0, 100, (64, 256)).astype(np.float16)
    sums = np.zeros(len(x), np.float32)
    row_sums(x, sums, grid=len(x) // 16, block=32)
    print("equal to NumPy:", np.array_equal(sums, x.sum(1, np.float32)))


if __name__ == "__main__":
    main()
