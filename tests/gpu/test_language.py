import math

import ml_dtypes
import numpy as np
import pytest
from support.kernels import from_text, in_each_thread, run_both_ways
from support.mlir_tools import mlir_opt, needs_mlir

import warpfold as wf
from warpfold import gpu, vector

EXPRESSIONS = [
    lambda x: x * 3 - 1,
    lambda x: x / 4,
    lambda x: x // 3 + x % 3,
    lambda x: x**2,
    lambda x: x * 0.5,
    lambda x: x + np.float32(2),
    lambda x: x > 4,
    lambda x: np.where(x > 4, x, 1),
    lambda x: np.minimum(x, 100),
    lambda x: np.sqrt(abs(x)),
    lambda x: x.astype(np.int16),
    lambda x: np.float32(x),
    lambda x: divmod(x, 7)[1],
]
DTYPES = ["i1", "u1", "i4", "u8", "f2", "f4", "f8", ml_dtypes.bfloat16]


@pytest.mark.parametrize("dtype", DTYPES)
def test_arithmetic_is_numpys(dtype):
    x = np.array([0, 1, 5, 100, 127, -3]).astype(dtype)
    for expression in EXPRESSIONS:
        expected = expression(x)

        def typed(item, expression=expression, expected=expected):
            result = expression(item)
            assert result.dtype == expected.dtype
            return result

        np.testing.assert_array_equal(in_each_thread(typed, x, dtype=expected.dtype), expected)


def test_ids_lengths_and_counters_are_python_numbers():
    @gpu.kernel
    def scale(x, out, factor):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * (i + gpu.thread_id()) * factor
        mean = total / x.shape[0] * math.sqrt(x.size)
        assert mean.dtype == np.float32
        out[gpu.thread_id()] = mean

    x, out = np.float32([0.1, 0.7, 1e-3, 9]), np.zeros(3)
    run_both_ways(scale, x, out, 0.3, block=3)
    for thread in range(3):
        assert out[thread] == sum(x[i] * (i + thread) * 0.3 for i in range(4)) / 4 * 2.0


def test_a_narrow_integer_compares_with_the_whole_of_a_python_int():
    below = in_each_thread(lambda x: x < gpu.thread_id() * 200, np.uint8([250] * 3), dtype=bool)
    assert below.tolist() == [False, False, True]


def test_builtins():
    def builtins(x):
        return (
            int(x),
            round(x),
            math.floor(x),
            max(x, 0, -x),
            any((x > 2, x < -2)),
            math.log(4, x**2),
        )

    x = np.array([-2.5, -0.5, 2.0, 3.5])
    expected = np.array([builtins(item) for item in x.tolist()], float).T
    np.testing.assert_allclose(in_each_thread(builtins, x, fields=6), expected, rtol=1e-15)


def test_ids_in_three_dimensions():
    @gpu.kernel
    def where_am_i(out):
        z, y, x = [gpu.global_id(axis) for axis in "zyx"]
        assert x == gpu.block_id() * gpu.block_dim() + gpu.thread_id()
        linear = gpu.thread_id(0) + 3 * (gpu.thread_id(1) + 2 * gpu.thread_id(2))
        assert divmod(linear, 8)[0] == gpu.subgroup_id() and linear % 8 == gpu.lane_id()
        out[z, y, x] += 100 * gpu.grid_dim("y") + 10 * gpu.num_subgroups() + gpu.block_id("z")

    out = np.zeros((10, 8, 6), int)
    run_both_ways(where_am_i, out, grid=(2, 4, 2), block=(3, 2, 5), warp_size=8)
    assert (out[:5] == 440).all() and (out[5:] == 441).all()


@gpu.kernel
def double(x, out):
    row, target = x[gpu.block_id()], out[gpu.block_id()]
    target[gpu.thread_id()] = row[gpu.thread_id()] * 2 + row[-1]


def packed(x):
    records = np.zeros(x.shape, "u1, f8")
    records["f1"] = x
    return records["f1"]


LAYOUTS = [
    np.asfortranarray,
    lambda x: x.astype(">f8"),
    lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    lambda x: x.repeat(2, axis=1)[:, ::2],
    packed,
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written(layout):
    x = np.arange(12.0).reshape(3, 4)
    out = layout(np.zeros_like(x))
    double(layout(x), out, grid=3, block=4)
    np.testing.assert_array_equal(out, x * 2 + x[:, -1:])


def test_bool_and_zero_dimensional_arrays():
    @gpu.kernel
    def flip(flags, count):
        flags[gpu.thread_id()] = not flags[gpu.thread_id()]
        count[()] = gpu.all_reduce(flags[gpu.thread_id()])

    flags, count = np.array([True, False, False]), np.zeros((), int)
    run_both_ways(flip, flags, count, block=3)
    assert (flags.tolist(), count) == ([False, True, True], 2)


def test_arrays_swap_in_a_loop():
    @gpu.kernel
    def prefix_sums(x):
        me = gpu.thread_id()
        old, new = gpu.shared(16, x.dtype), gpu.shared(16, x.dtype)
        old[me] = x[me]
        step = 1
        while step < 16:
            gpu.barrier()
            new[me] = old[me] + (old[me - step] if me >= step else 0)
            old, new, step = new, old, step * 2
        x[me] = old[me]

    x = np.arange(16)
    run_both_ways(prefix_sums, x, block=16)
    np.testing.assert_array_equal(x, np.arange(16).cumsum())


def test_threads_may_choose_different_arrays():
    @gpu.kernel
    def sort_out(evens, odds):
        me = gpu.thread_id()
        (odds if me % 2 else evens)[me // 2] = me

    evens, odds = np.zeros(3, int), np.zeros(3, int)
    run_both_ways(sort_out, evens, odds, block=6)
    assert (evens.tolist(), odds.tolist()) == ([0, 2, 4], [1, 3, 5])


def test_private_arrays_inner_functions_and_comprehensions():
    def reversed_digits(x):
        digits = gpu.private(3, np.int8)

        def put(at, *, base=10):
            digits[at] = x // base**at % base

        for at in (0, 1, 2):
            put(at)
        first, *rest = [digits[at].astype(int) * 10 ** (2 - at) for at in range(3)]
        return first + sum(rest)

    assert in_each_thread(reversed_digits, np.array([123, 907, 40])).tolist() == [321, 709, 40]


def test_a_buffer_in_a_loop_is_made_once():
    @gpu.kernel
    def retyped(x):
        total = 0
        for i in range(4):
            scratch = gpu.shared(8, x.dtype)
            scratch[0] = x[i]
            total += scratch[0]

    header = retyped.source(np.ones(4, np.float32), block=1).partition("kernel attributes")[0]
    assert header.count("memref<8xf32") == 1


def test_atomics():
    @gpu.kernel
    def tally(x, counts, extremes, order, owner):
        i = gpu.global_id()
        order[i] = gpu.atomic(counts, x[i] % 4, "add", 1)
        gpu.atomic(extremes, 0, "min", x[i])
        gpu.atomic(extremes, 1, "max", x[i])
        if gpu.atomic_cas(owner, 0, -1, i) == -1:
            gpu.atomic(owner, 1, "add", 1)

    x = np.random.default_rng(0).integers(3, 250, 600).astype(np.uint8)
    counts, extremes, order = np.zeros(4, "i4"), np.uint8([255, 0]), np.zeros(600, "i4")
    owner = np.array([-1, 0])
    run_both_ways(tally, x, counts, extremes, order, owner, grid=6, block=100)
    np.testing.assert_array_equal(counts, np.bincount(x % 4))
    assert sorted(order[x % 4 == 1]) == list(range(counts[1]))
    assert (extremes.tolist(), owner[1]) == ([x.min(), x.max()], 1)


def test_float_atomics_round_at_every_turn():
    @gpu.kernel
    def add_ones(total):
        gpu.atomic(total, 0, "add", 1)

    total = np.float32([2**24 - 3])
    add_ones(total, block=100)
    assert total[0] == 2**24


def test_vectors():
    @gpu.kernel
    def work(x, sums, scans, picks):
        me = gpu.thread_id()
        tile = vector.load(x, (me, 0, 0), (3, 4))
        vector.store(vector.multi_reduction(tile, "add", 0, acc=100, mask=tile > 4), sums, (me, 0))
        vector.store(vector.scan(tile.T, "max", 0).T, scans, (me, 0, 0, 0))
        vector.store(vector.scan(tile, exclusive=True, first=me), scans, (me, 1, 0, 0))
        row = vector.insert(-1, tile[me] + vector.from_elements((0, 1, me, 3)), 1)
        picks[me, 0] = vector.reduction(row, "mul")
        picks[me, 1] = vector.scan(gpu.warp_sum(tile.reshape(-1)))[-1]

    x = np.random.default_rng(0).integers(0, 10, (2, 3, 4))
    sums, scans, picks = np.zeros((2, 4), int), np.zeros((2, 2, 3, 4), int), np.zeros((2, 2), int)
    run_both_ways(work, x, sums, scans, picks, block=2)
    np.testing.assert_array_equal(sums, x.sum(1, where=x > 4, initial=100))
    np.testing.assert_array_equal(scans[:, 0], np.maximum.accumulate(x, 2))
    np.testing.assert_array_equal(scans[1, 1], x[1].cumsum(1) - x[1] + 1)
    assert picks[1].tolist() == [-x[1, 1, 0] * (x[1, 1, 2] + 1) * (x[1, 1, 3] + 3), x.sum()]


@pytest.mark.parametrize("width", [8, 32, 64])
@pytest.mark.parametrize(("given", "wide"), [("f2", "f4"), ("i1", "i4"), ("u1", "i4")])
def test_matrices(given, wide, width):
    @gpu.kernel
    def multiply(a, b, out):
        total = gpu.mma_constant(0, (8, 4), "C", out.dtype)
        for k in range(0, a.shape[1], 16):
            left = gpu.mma_load(a, (0, k), (8, 16), "A")
            right = gpu.mma_load(b, (0, k), (16, 4), "B", transpose=True)
            total = gpu.mma_compute(left, right, total)
        total = gpu.mma_compute(
            left_ones(a.dtype), gpu.mma_constant(1, (2, 4), "B", a.dtype), total
        )
        gpu.mma_store(1 - total * 2, out, (0, 1))

    def left_ones(dtype):
        return gpu.mma_constant(1, (8, 2), "A", dtype)

    a, b = (np.random.default_rng(n).integers(-99, 99, (n, 32)).astype(given) for n in (8, 4))
    out = np.zeros((8, 6), wide)
    run_both_ways(multiply, a, b, out, block=width, warp_size=width)
    np.testing.assert_array_equal(out[:, 1:5], 1 - 2 * (a.astype(wide) @ b.T.astype(wide) + 2))
    assert not out[:, [0, 5]].any()


def test_print(capsys):
    @gpu.kernel
    def talk(x):
        me = gpu.thread_id()
        print(f"{me}: {x[me]:.2f} is 100%", (x[me] > 1, "s"), sep=" | ")

    talk(np.float32([0.5, 1.25]), block=2)
    assert capsys.readouterr().out == "0: 0.50 is 100% | (0, s)\n1: 1.25 is 100% | (1, s)\n"


def test_closures_are_never_stale():
    @gpu.kernel
    def fill(x):
        x[0] = number

    x = np.zeros(1)
    for number in (3, 4):
        fill(x, block=1)
        assert x[0] == number


def test_an_empty_grid_does_nothing():
    out = np.zeros((0, 4))
    double(out, out, grid=0, block=4)
    with pytest.raises(gpu.SimulationError, match="out of bounds"):
        double(out, out, grid=1, block=4)


def test_the_device_is_never_changed_quietly():
    x = np.ones((1, 1))
    with wf.options(device="sim"):
        double(x, x, block=1)
    with wf.options(device="cpu"), pytest.raises(ValueError, match="'cpu' cannot run a GPU"):
        double(x, x, block=1)
    assert x[0, 0] == 3


@needs_mlir
@pytest.mark.parametrize("target", ["mlir", "lowered"])
def test_any_name_and_text_make_valid_mlir(target, tmp_path):
    text = (
        "@gpu.kernel\n"
        "def größe(données, _1):\n"
        "    наш = gpu.workgroup_scan((données[0], _1), ('add', 'max'))\n"
        "    assert наш[0] > 0, 'a \"quote\"\\n\\x1b'\n"
        "    print('%s \\\\', наш)\n"
    )
    source = from_text(tmp_path, text)["größe"].source(np.ones(4), 2, block=64, target=target)
    assert "wf." not in source and source.isascii() and "\x1b" not in source
    assert "gpu.shuffle" in mlir_opt(source)


def test_rsqrt_keeps_a_float_dtype_and_takes_vectors_and_constants():
    @gpu.kernel
    def roots(x, out):
        assert gpu.rsqrt(x[0]).dtype == (gpu.rsqrt(4) * x[0]).dtype == np.float16
        assert gpu.rsqrt(np.int8(4)).dtype == np.float64
        vector.store(gpu.rsqrt(vector.load(x, 0, 2)) * gpu.rsqrt(0.25), out, 0)

    roots(np.array([4, 16], np.float16), out := np.zeros(2), block=1)
    assert out.tolist() == [1, 0.5]
