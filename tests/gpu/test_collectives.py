import functools
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from support.kernels import WIDTHS, in_each_thread, run_both_ways

import warpfold as wf
from warpfold import gpu

RAGGED = (1, 7, 31, 33, 45, 63, 65)


def by_subgroup(function, x, width):
    pieces = [x[at : at + width] for at in range(0, len(x), width)]
    return np.concatenate([np.broadcast_to(function(piece), piece.shape) for piece in pieces])


def shifted(running, first):
    return lambda x: np.append(first, running(x)[:-1])


WARP_FUNCTIONS = {
    gpu.warp_sum: np.sum,
    gpu.warp_prod: np.prod,
    gpu.warp_max: np.max,
    gpu.warp_min: np.min,
    gpu.warp_all: np.all,
    gpu.warp_any: np.any,
    gpu.warp_inclusive_sum: np.cumsum,
    gpu.warp_inclusive_prod: np.cumprod,
    gpu.warp_exclusive_sum: shifted(np.cumsum, 0),
    gpu.warp_exclusive_prod: shifted(np.cumprod, 1),
}


def ten(x):
    return tuple(function(x) for function in WARP_FUNCTIONS)


@pytest.mark.parametrize(("count", "width"), [*itertools.product(RAGGED, (32, 64)), (13, 4)])
def test_ten_warp_functions_on_a_partly_filled_subgroup(count, width):
    x = np.random.default_rng(count).choice([-3, -1, 1, 2, 5], count)
    x[20:21] = 0
    x[32:36] = 0
    rows = in_each_thread(ten, x, fields=10, warp_size=width)
    for row, reference in zip(rows, WARP_FUNCTIONS.values(), strict=True):
        np.testing.assert_array_equal(row, by_subgroup(reference, x, width))


def test_warp_functions_take_only_the_lanes_that_reach_them():
    def among_odd(x):
        return ten(x) if x % 2 else (0,) * 10

    x = np.random.default_rng(0).integers(1, 5, 50)
    rows = in_each_thread(among_odd, x, fields=10)
    for start in (0, 32):
        odd = start + np.flatnonzero(x[start : start + 32] % 2)
        for row, reference in zip(rows, WARP_FUNCTIONS.values(), strict=True):
            np.testing.assert_array_equal(row[odd], reference(x[odd]))


def test_extremes_follow_the_dtype():
    def extremes(x):
        return gpu.warp_min(x), gpu.all_reduce(x, "max")

    assert in_each_thread(extremes, np.uint8([200, 3]), fields=2).tolist() == [[3, 3], [200, 200]]
    assert np.isnan(in_each_thread(extremes, np.float16([1, np.nan, 2]), fields=2)).all()
    zeros = in_each_thread(extremes, np.float32([0.0, -0.0]), fields=2)
    assert np.signbit(zeros).tolist() == [[True, True], [False, False]]


def test_a_sum_of_bools_counts():
    counts = in_each_thread(lambda x: gpu.warp_sum(x > 2), np.arange(10))
    assert counts.tolist() == [7] * 10


@pytest.mark.parametrize("block", [1, 45, (5, 3, 7), 1024])
def test_all_reduce_has_the_same_bits_at_every_width(block):
    x = np.random.default_rng(1).normal(size=np.prod(block)).astype(np.float32)
    sums = {in_each_thread(gpu.all_reduce, x, block=block, warp_size=w).tobytes() for w in WIDTHS}
    (only,) = sums
    np.testing.assert_allclose(np.frombuffer(only, np.float32), x.sum(dtype=float), atol=1e-4)


def test_all_reduce_repeats_in_a_loop():
    def settle(x):
        for _ in range(5):
            x = (x + gpu.all_reduce(x, "add")) % 1009
        return x

    x = expected = np.arange(100)
    for _ in range(5):
        expected = (expected + expected.sum()) % 1009
    np.testing.assert_array_equal(in_each_thread(settle, x, warp_size=8), expected)


def test_clusters():
    def clustered(x):
        return gpu.subgroup_reduce(x, "add", cluster_size=4, cluster_stride=2)

    assert in_each_thread(clustered, np.arange(11)).tolist() == [12, 16] * 4 + [18, 9, 18]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("xor", [12, 13, 10, 11, -1, -1]),
        ("up", [-1, -1, 10, 11, 12, 13]),
        ("down", [12, 13, 14, 15, -1, -1]),
        ("idx", [12] * 6),
    ],
)
def test_shuffle_is_valid_for_the_lanes_that_exist(mode, expected):
    def exchange(x):
        other, is_valid = gpu.shuffle(x, mode, 2)
        return other if is_valid else -1

    assert in_each_thread(exchange, np.arange(10, 16)).tolist() == expected
    behind_a_full_subgroup = in_each_thread(exchange, np.arange(2, 16), warp_size=8)
    assert behind_a_full_subgroup[8:].tolist() == expected


AFFINE = wf.Reducer(
    identity=(1, 0), combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), finish=lambda s: s[1]
)


@pytest.mark.parametrize(("count", "width"), [(4, 32), (45, 4), (100, 8), (1000, 32), (70, 64)])
def test_an_ordered_reducer_sees_threads_in_order(count, width):
    def recurrence(x):
        pair = x % 3 + 1, x
        return (
            gpu.workgroup_scan(pair, AFFINE),
            gpu.workgroup_scan(pair, AFFINE, exclusive=True),
            gpu.all_reduce(pair, AFFINE),
            gpu.subgroup_scan(pair, AFFINE),
            gpu.subgroup_reduce(pair, AFFINE),
        )

    def running(x):
        steps = itertools.accumulate(x.tolist(), lambda h, b: ((b % 3 + 1) * h + b) % 2**64)
        return np.array(list(steps), np.uint64).view(np.int64)

    x = np.random.default_rng(2).integers(0, 50, count)
    rows = in_each_thread(recurrence, x, fields=5, warp_size=width)
    np.testing.assert_array_equal(rows[0], running(x))
    np.testing.assert_array_equal(rows[1], shifted(running, 0)(x))
    np.testing.assert_array_equal(rows[2], running(x)[-1])
    np.testing.assert_array_equal(rows[3], by_subgroup(running, x, width))
    np.testing.assert_array_equal(rows[4], by_subgroup(lambda y: running(y)[-1], x, width))


class Moments(NamedTuple):
    count: int
    mean: float
    spread: float


def merge_moments(p, q):
    count, step = p.count + q.count, q.mean - p.mean
    share = q.count / count
    return count, p.mean + step * share, p.spread + q.spread + step * step * p.count * share


MEAN_AND_VARIANCE = wf.Reducer(
    identity=Moments(0, np.float64(0), 0.0),
    lift=lambda x: (1, x, 0.0),
    combine=merge_moments,
    finish=lambda s: (s.mean, s.spread / s.count),
)
ARGMAX = wf.Reducer(
    identity=(-np.inf, -1),
    combine=lambda p, q: (np.maximum(p[0], q[0]), np.where(q[0] > p[0], q[1], p[1])),
    finish=lambda s: s[1],
)


def test_the_same_reducers_work_in_kernels_and_on_arrays():
    def statistics(x):
        return *gpu.all_reduce(x, MEAN_AND_VARIANCE), gpu.all_reduce((x, gpu.thread_id()), ARGMAX)

    x = np.random.default_rng(3).integers(0, 9, 333).astype(np.float32) + 1e6
    mean, variance, position = in_each_thread(statistics, x, fields=3, dtype=np.float64)
    np.testing.assert_allclose((mean[0], variance[0]), (x.mean(dtype=float), x.var(dtype=float)))
    np.testing.assert_allclose((mean[-1], variance[-1]), wf.reduce(x, MEAN_AND_VARIANCE))
    assert set(position) == {x.argmax()} == {wf.reduce((x, np.arange(333)), ARGMAX)}


def test_a_combining_function_may_branch():
    def last_nonzero(earlier, later):
        if later == 0:
            return earlier
        return later

    x = np.int32([0, 4, 0, 0, 7, 0, 0, 0, 0, 2, 0])
    filled = in_each_thread(functools.partial(gpu.workgroup_scan, op=last_nonzero), x, warp_size=4)
    assert filled.tolist() == [0, 4, 4, 4, 7, 7, 7, 7, 7, 2, 2]


def test_several_values_share_their_barriers():
    @gpu.kernel
    def summarise(x, out, *, kinds):
        results = gpu.all_reduce((x[gpu.thread_id()],) * len(kinds), kinds)
        for at, result in enumerate(results):
            out[at] = result

    x, out = np.arange(1, 201), np.zeros(3, int)
    run_both_ways(summarise, x, out, block=200, kinds=("add", "min", "max"))
    assert out.tolist() == [20100, 1, 200]
    one, three = (
        summarise.source(x, out, block=200, target="shuffles", kinds=kinds).count("gpu.barrier")
        for kinds in (("add",), ("add", "min", "max"))
    )
    assert one == three == 2
