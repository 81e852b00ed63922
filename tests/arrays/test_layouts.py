"""Inputs are read in place, whatever their strides, and give the same bits every time."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.exact import BFLOAT16, assert_fuses, assert_same, sample, slices
from support.tracing import fuse_strictly

import warpfold as wf

NAMES = ["sum", "min", "argmax"]


def stepped(x):
    larger = np.full([3 * n for n in x.shape], 99, x.dtype)
    view = larger[(slice(1, None, 3),) * x.ndim]
    view[...] = x
    return view


def padded(x):
    larger = np.full([n + 2 for n in x.shape], 99, x.dtype)
    view = larger[(slice(1, -1),) * x.ndim]
    view[...] = x
    return view


def misaligned(x, by=1):
    memory = np.empty(x.nbytes + 128, "u1")
    view = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 64 + by)
    view[...] = x
    return view


def packed(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


LAYOUTS = {
    "fortran": np.asfortranarray,
    "rotated": lambda x: np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0),
    "stepped": stepped,
    "padded": padded,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "rows reversed": lambda x: x[::-1],
    "repeated rows": lambda x: np.broadcast_to(x[:1], x.shape),
    "repeated elements": lambda x: np.broadcast_to(x[..., :1], x.shape),
    "overlapping": lambda x: np.lib.stride_tricks.as_strided(x, strides=[x.itemsize] * x.ndim),
    "misaligned": misaligned,
    "packed": packed,
    "swapped": swapped,
    "swapped, packed and reversed": lambda x: packed(swapped(x))[..., ::-1],
}


def check(x, axis):
    rows = slices(x, axis).astype("f8")
    result = wf.reduce(x, NAMES, axis)
    for name, got in result._asdict().items():
        assert got.shape == x.sum(axis).shape
        assert got.dtype.isnative
        assert_same(np.ravel(got), getattr(rows, name)(1).astype(got.dtype), label=name)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", [None, 0, 2, (0, 2)], ids=str)
def test_every_layout(layout, axis):
    check(LAYOUTS[layout](sample((19, 5, 43), "f4")), axis)


@pytest.mark.parametrize("dtype", ["i2", "f2", "u4", "f8"])
@pytest.mark.parametrize("layout", ["swapped", "swapped, packed and reversed"])
def test_irregular_layouts_of_other_widths(dtype, layout):
    check(LAYOUTS[layout](sample((21, 43), dtype)), 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_elementwise_results_of_every_layout(layout):
    x = sample((19, 5, 43), "f4")
    assert_fuses(lambda a, b: a * 2 + b, LAYOUTS[layout](x), x)


@pytest.mark.parametrize("layout", ["fortran", "reversed", "padded", "packed"])
@pytest.mark.parametrize("axis", [None, 0], ids=str)
def test_long_axes_keep_the_first_logical_index(layout, axis):
    x = sample((60_013, 13), "f4")
    x[[41_234, 41_235, 59_000], :] = 77
    x[41_234, :5] = 0
    check(LAYOUTS[layout](x), axis)


@st.composite
def views(draw):
    lengths = st.sampled_from([1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 33, 64, 67, 130, 1025, 20_000])
    shape = draw(st.lists(lengths, min_size=1, max_size=4))
    while np.prod(shape) > 2_000_000:
        shape[np.argmax(shape)] //= 7
    dtype = draw(st.sampled_from(["f4", "f8", "i1", "u2", "?", "i8", BFLOAT16]))
    x = sample(shape, dtype).transpose(draw(st.permutations(range(len(shape)))))
    x = x[tuple(slice(None, None, draw(st.sampled_from([1, 1, 1, -1, 2, -3]))) for _ in shape)]
    return x, tuple(draw(st.sets(st.integers(0, x.ndim - 1), min_size=1)))


@settings(max_examples=100)
@given(views())
def test_any_view_along_any_axes(view):
    check(*view)


@pytest.mark.parametrize("axis", [0, 1])
def test_every_short_length(axis):
    for length in [*range(1, 20), 31, 32, 33]:
        check(sample((37, length), "f4"), axis)


def test_every_ragged_tail():
    x = sample(400, "f4")
    for length in range(17, 400):
        x[length - 1] = length + 50
        check(x[:length], None)


def test_bytes_other_than_one_are_true():
    x = np.array([0, 2, 255, 1] * 9, "u1").view(bool)
    assert wf.reduce(x, ["sum", "count_nonzero", "argmax"]) == (27, 27, 1)


def test_a_read_only_memory_map(tmp_path):
    x = sample((300, 70), "f4")
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same(wf.sum(mapped, 0), x.sum(0))
    assert_same(fuse_strictly(lambda a: (a * a).max(1))(mapped), (x * x).max(1))


def test_more_than_2_to_the_31_elements():
    rows = np.zeros((2**16 + 1, 1), "u1")
    rows[-1] = 3
    x = np.broadcast_to(rows, (2**16 + 1, 2**15))
    result = wf.reduce(x, ["sum", "count", "argmax"])
    assert result == (3 * 2**15, 2**31 + 2**15, 2**31)


@pytest.mark.parametrize("layout", ["fortran", "misaligned", "packed", "swapped"])
def test_no_layout_is_copied(layout):
    x = LAYOUTS[layout](sample((1000, 1000), "f4"))
    spread = fuse_strictly(lambda a: (a * a + 1).var())
    spread(x)
    tracemalloc.start()
    try:
        spread(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.05 * x.nbytes


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((900_001,), None), ((701, 1303), 1), ((701, 1303), 0), ((301, 3, 1009), (0, 2))],
    ids=str,
)
def test_the_same_bits_for_every_thread_count_and_alignment(shape, axis):
    # Sums that cancel this badly, and products, show any change in the order of operations.
    random = np.random.default_rng(0)
    x = random.normal(size=shape) * 10 ** random.uniform(0, 30, shape)
    x = np.concatenate([x, -x], np.ravel(axis or 0)[0])
    statistics = fuse_strictly(lambda a: (a.sum(axis), (1 + a * 1e-33).prod(axis)))
    with wf.options(threads=1):
        expected = statistics(x)
    for threads, by in [(2, 0), (2, 0), (3, 8), (7, 1), (16, 40)]:
        with wf.options(threads=threads):
            assert_same(statistics(misaligned(x, by)), expected)
