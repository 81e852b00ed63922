"""A kernel that takes as much shared memory as it is told to."""

import numpy as np

from warpfold import gpu


@gpu.kernel
def mirror(x, *, count):
    i, small, large = gpu.thread_id(), gpu.shared(65, np.int8), gpu.shared(count, np.float64)
    small[i], large[count - 1 - i], large[i] = i, x[i], 1000
    gpu.barrier()
    x[i] = large[count - 64 + i] + small[63 - i] + large[63 - i]


def check_mirror(kibibytes):
    """It takes 96 bytes more."""
    x = np.arange(64.0)
    mirror(x, count=kibibytes << 7, block=64)
    assert (x == 1000 + 2 * np.arange(64)[::-1]).all()
