"""Softmax, a workgroup to a row. The row's maximum and sum come from one read and one reduction."""

import numpy as np

from warpfold import gpu

# Finite, so that merging two threads that have seen nothing subtracts no infinities.
LOWEST = np.finfo(np.float32).min


def merge(p, q):
    """Joins two pairs of a maximum and the sum of exp(x - maximum)."""
    peak = max(p[0], q[0])
    return peak, p[1] * np.exp(p[0] - peak) + q[1] * np.exp(q[0] - peak)


@gpu.kernel
def softmax(x, out):
    row = gpu.block_id()
    columns = range(gpu.thread_id(), x.shape[1], gpu.block_dim())

    state = LOWEST, np.float32(0)
    for column in columns:
        state = merge(state, (x[row, column], 1))
    peak, total = gpu.all_reduce(state, merge)

    for column in columns:
        out[row, column] = np.exp(x[row, column] - peak) / total


def main():
    x = np.random.default_rng(0).normal(0, 30, (8, 1000)).astype(np.float32)
    out = np.empty_like(x)
    softmax(x, out, grid=len(x), block=128)

    exact = np.exp(x - x.max(1, keepdims=True), dtype=np.float64)
    exact /= exact.sum(1, keepdims=True)
    print("within 1e-6 of float64:", np.allclose(out, exact, rtol=0, atol=1e-6))


if __name__ == "__main__":
    main()
