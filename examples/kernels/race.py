"""A kernel that lacks a barrier, and the report that it gets."""

import numpy as np

from warpfold import gpu


@gpu.kernel
def reverse(x):
    me = gpu.thread_id()
    tile = gpu.shared(gpu.block_dim(), x.dtype)
    tile[me] = x[me]
    # gpu.barrier() belongs here.
    x[me] = tile[gpu.block_dim() - 1 - me]


def main():
    try:
        reverse(np.arange(64), block=64)
    except gpu.SimulationError as report:
        print(report)


if __name__ == "__main__":
    main()
