"""A 4x8x16x32 vector, reduced over dimensions 1 and 3, and then to a scalar."""

import numpy as np

from warpfold import gpu, vector


@gpu.kernel
def reduce_twice(x, partial, total):
    whole = vector.load(x, (0, 0, 0, 0), (4, 8, 16, 32))
    kept = vector.multi_reduction(whole, "add", dims=(1, 3))
    vector.store(kept, partial, (0, 0))
    total[0] = vector.multi_reduction(kept, "add")


def main():
    x = np.arange(4 * 8 * 16 * 32).reshape(4, 8, 16, 32)
    partial, total = np.zeros((4, 16), np.int64), np.zeros(1, np.int64)
    reduce_twice(x, partial, total, block=1)
    print("equal to NumPy:", np.array_equal(partial, x.sum((1, 3))))
    print("total:", total[0])


if __name__ == "__main__":
    main()
