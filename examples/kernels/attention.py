"""Fused attention, softmax(Q K^T / sqrt(d)) V, on the matrix units.

The scores exist one tile at a time. Each row keeps its greatest score so far and its sum of
weights, and what it has accumulated is scaled down whenever the greatest score rises.
"""

import numpy as np

from warpfold import gpu, vector

SIDE = 16
TILE = (SIDE, SIDE)
#: The lanes that share a row of scores, and the columns that each takes.
QUAD, COLUMNS = 4, 4


@gpu.kernel
def attention(q, k, v, out, *, head_size):
    """One subgroup for every 16 queries. All lengths are multiples of 16.

    q, k and v are float16 or bfloat16, and out is float32.
    """
    warp, warps = gpu.subgroup_id(), gpu.num_subgroups()
    top = SIDE * (gpu.block_id() * warps + warp)
    scores = gpu.shared((warps, *TILE), np.float32)[warp]
    weights = gpu.shared((warps, *TILE), v.dtype)[warp]
    factors = gpu.shared((warps, *TILE), np.float32)[warp]

    # No device says which lane holds which row of a matrix, so the softmax reads shared memory.
    quads, left = gpu.subgroup_size() // QUAD, gpu.lane_id() % QUAD * COLUMNS
    rows = [first + gpu.lane_id() // QUAD for first in range(0, SIDE, quads)]
    peaks, sums = gpu.private(len(rows), np.float32), gpu.private(len(rows), np.float32)
    for i in range(len(rows)):
        peaks[i], sums[i] = -np.inf, 0

    def across_row(part, kind):
        return gpu.subgroup_reduce(vector.reduction(part, kind), kind, cluster_size=QUAD)

    features = tuple(range(0, head_size, SIDE))
    queries = [gpu.mma_load(q, (top, d), TILE, "A") for d in features]
    totals = [gpu.mma_constant(0, TILE, "C", np.float32) for _ in features]
    for key in range(0, k.shape[0], SIDE):
        product = gpu.mma_constant(0, TILE, "C", np.float32)
        for query, d in zip(queries, features, strict=True):
            keys = gpu.mma_load(k, (key, d), TILE, "B", transpose=True)
            product = gpu.mma_compute(query, keys, product)
        gpu.mma_store(product * head_size**-0.5, scores, (0, 0))
        gpu.barrier()

        for i, row in enumerate(rows):
            part = vector.load(scores, (row, left), COLUMNS)
            peak = max(peaks[i], across_row(part, "max"))
            part, factor = np.exp(part - peak), np.exp(peaks[i] - peak)
            peaks[i], sums[i] = peak, sums[i] * factor + across_row(part, "add")
            vector.store(part, weights, (row, left))
            vector.store(vector.broadcast(factor, COLUMNS), factors, (row, left))
        gpu.barrier()

        p = gpu.mma_load(weights, (0, 0), TILE, "A")
        decay = gpu.mma_load(factors, (0, 0), TILE, "C")
        totals = [
            gpu.mma_compute(p, gpu.mma_load(v, (key, d), TILE, "B"), total * decay)
            for total, d in zip(totals, features, strict=True)
        ]

    gpu.barrier()
    for i, row in enumerate(rows):
        vector.store(vector.broadcast(sums[i], COLUMNS), factors, (row, left))
    gpu.barrier()
    divisors = gpu.mma_load(factors, (0, 0), TILE, "C")
    for total, d in zip(totals, features, strict=True):
        gpu.mma_store(total / divisors, out, (top, d))


def reference(q, k, v):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    scores = q @ k.T / np.sqrt(q.shape[1])
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True) @ v


def main():
    random = np.random.default_rng(0)
    q, k, v = (random.normal(size=(n, 32)).astype(np.float16) for n in (64, 80, 80))
    out = np.zeros(q.shape, np.float32)
    attention(q, k, v, out, head_size=32, grid=2, block=64)
    print("close to NumPy:", np.allclose(out, reference(q, k, v), rtol=0, atol=1e-3))


if __name__ == "__main__":
    main()
