"""Indexing by arrays and by computed positions gives NumPy's elements, bit for bit."""

import operator

import numpy as np
import pytest
from support.exact import assert_fuses
from support.tracing import fuse_strictly

import warpfold as wf

X = np.random.default_rng(0).standard_normal((4, 5, 6)).astype(np.float32)
I = np.array([3, -1, 0, -4, 2])  # noqa: E741
ROWS, COLUMNS = np.indices((5, 6))


def assert_same(result, expected):
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


READS = {
    "a computed scalar": lambda x, i: x[x.sum((1, 2)).argmax()],
    "an element": lambda x, i: x[np.unravel_index(x.argmax(), x.shape)],
    "an argument": lambda x, i: x[:, i],
    "a list": lambda x, i: x[..., [5, 0, -2]],
    "an even list": lambda x, i: x[[3, 2, 1, 0], None, 1:],
    "no index at all": lambda x, i: x[i[:, None] + 9, []],
    "one for each row": lambda x, i: x[0, np.arange(5), i],
    "one for each column": lambda x, i: x[x.argmax(0), ROWS, COLUMNS],
    "an index grid with a spare axis": lambda x, i: x[ROWS % 4, :, 2],
    "a run with a spare axis": lambda x, i: x[:, ROWS],
    "indices apart": lambda x, i: x[None, i, ::2, i[::-1]],
    "indices apart by nothing": lambda x, i: x[:, i, ..., 1],
    "an outer index": lambda x, i: x[:, i[:, None], np.arange(1, 6, 2)],
    "a diagonal": lambda x, i: x[np.arange(4), np.arange(4)],
    "take": lambda x, i: np.take(x, i) + x.take(i * 3, 2, mode="wrap")[0, 0],
    "take with clip": lambda x, i: np.take(x, i * 3, axis=-2, mode="clip"),
    "along an axis": lambda x, i: np.take_along_axis(x, x.argmin(1, keepdims=True), 1),
    "along an axis, broadcast": lambda x, i: np.take_along_axis(x[:1], i[:4, None, None], 2),
    "flat positions": lambda x, i: np.ravel_multi_index((i, 2), (4, 3), ("wrap", "raise"), "F"),
    "positions in Fortran order": lambda x, i: np.stack(np.unravel_index(i + 9, (2, 3, 4), "F")),
}


@pytest.mark.parametrize("name", READS)
def test_reads(name):
    assert_same(fuse_strictly(READS[name])(X, I), READS[name](X, I))


WRITES = {
    "one in each row": lambda d, i: operator.setitem(d, (0, np.arange(5), i), d[1, :, 0]),
    "one value in many places": lambda d, i: operator.setitem(d, (slice(None), i), d[:, :1]),
    "no place": lambda d, i: operator.setitem(d, (i[:0], 1), 7),
    "a run": lambda d, i: operator.setitem(d, [2, 0], d[1] * 2),
    "through a view": lambda d, i: operator.isub(d[:, i[0]][1:], 1),
    "along an axis": lambda d, i: np.put_along_axis(d, d.argmax(2, keepdims=True), 0, 2),
    "a diagonal": lambda d, i: np.fill_diagonal(d[1], np.inf),
}


@pytest.mark.parametrize("name", WRITES)
def test_writes(name):
    def function(x, i):
        d = x * 2
        WRITES[name](d, i)
        return d

    assert_same(fuse_strictly(function)(X, I), function(X, I))


def test_only_a_scalar_index_gives_a_view():
    def function(x, i):
        d = x * 2
        view, copied, element = d[i[0]], d[i[:1]], d[i[0], 0, 0]
        d += 1
        return np.stack([view, copied[0]]) + element

    assert_same(fuse_strictly(function)(X, I), function(X, I))


@pytest.mark.parametrize(
    ("dtype", "device"),
    [("?", "cpu"), ("i1", "cpu"), ("f2", "cpu"), (">f8", "cpu"), ("f4", "sim")],
)
def test_every_bit_is_kept(dtype, device):
    x = np.array([-0.0, np.nan, -np.inf, -3, 0] if "f" in dtype else [-128, 0, -1, 127, 5])
    x, i = x.astype(dtype), np.array([4, 3, 2, 1, 0, 0], "u1")
    with wf.options(device=device):
        picked = fuse_strictly(operator.getitem)(x, i)
    assert picked.tobytes() == x[i].astype(picked.dtype).tobytes()


def test_a_pick_of_strided_float64_that_llvm_must_not_see_as_a_masked_or():
    x = np.arange(333.0).reshape(3, 37, 3)
    assert_same(fuse_strictly(lambda x: x[:, [0, 36, 0]])(x), x[:, [0, 36, 0]])


def test_a_pick_shares_the_pass_that_found_its_index():
    @fuse_strictly
    def partner(x, y):
        return (y * 2)[np.arange(len(x)), x.argmax(1)]

    plan = partner.explain(*np.ones((2, 300, 200), np.float32))
    assert plan.startswith("1 pass") and "with 0 B of temporaries" in plan


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, i: x[i + 1], IndexError, "out of bounds for an axis with size 4"),
        (lambda x, i: x[i - 1], IndexError, "out of bounds"),
        (lambda x, i: x[i + 2**32], IndexError, "out of bounds"),
        (lambda x, i: x[:0][i], IndexError, "size 0"),
        (lambda x, i: x[[2, 3, 4]], IndexError, "out of bounds"),
        (lambda x, i: x[:2][abs(i).argmax()], IndexError, "size 2"),
        (lambda x, i: operator.setitem(x * 1, i + 1, 0), IndexError, "out of bounds"),
        (lambda x, i: x[i * 1.0], IndexError, "integers"),
        (lambda x, i: x[i, i[:2]], IndexError, r"\(5,\) \(2,\)"),
        (lambda x, i: x[i, i, i, i], IndexError, "too many"),
        (lambda x, i: np.take_along_axis(x, i, 0), ValueError, "dimensions"),
        (lambda x, i: np.unravel_index(i, (2, 3)), ValueError, "out of bounds"),
        (lambda x, i: np.ravel_multi_index((i, i), (9, 9)), ValueError, "out of bounds"),
    ],
)
def test_a_bad_index_raises_what_numpy_does(function, error, message):
    with pytest.raises(error):
        function(X, I)
    with pytest.raises(error, match=message):
        fuse_strictly(function)(X, I)


def test_a_table_of_any_size_is_indexed():
    table = np.arange(100_000.0)
    assert_fuses(operator.getitem, table, np.arange(50_000) ** 2 % 100_000)


def test_a_small_table_may_be_held():
    table = X.ravel()
    assert_fuses(lambda i: (table[i], np.take(table, i), np.sort(table).searchsorted(i)), I)


def test_a_long_arange_is_still_a_slice():
    def function(x, j):
        rows, d = np.arange(len(x)), x.copy()
        d[rows, j] = 0
        return x[rows, j], d

    x, j = np.arange(60_000.0).reshape(-1, 3), np.arange(20_000) % 3
    assert_fuses(function, x, j)
    assert "groups" not in wf.fuse(function, strict=True).explain(x, j).details


DATES = np.datetime64("2024-02-27") + np.arange(6)


@pytest.mark.parametrize(
    "labels", [DATES, DATES - DATES[0], *(DATES.astype("U").astype(kind) for kind in "SUTO")]
)
def test_labels_are_looked_up(labels):
    def function(x, labels):
        assert (len(labels), labels.shape, labels[1:].size) == (6, (6,), 5)
        best = x.argmax(1)
        found = {"rows": labels[::-1][best], "all": labels[1:][x[0, 1:].argmin()]}
        best -= 1
        return found, np.take(labels, best), labels[2:4], labels[0], x.max()

    (found, *rest), (expected, *others) = (
        fuse_strictly(function)(X[0], labels),
        function(X[0], labels),
    )
    for pair in zip([*found.values(), *rest], [*expected.values(), *others], strict=True):
        assert_same(*pair)
    assert np.shares_memory(rest[1], labels)


def test_labels_pass_through_an_inner_fused_function():
    later = fuse_strictly(lambda dates: dates[1:])
    assert fuse_strictly(lambda x, dates: later(dates)[x.argmax()])(I, DATES) == DATES[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, dates: dates - dates[0],
        lambda x, dates: dates == dates[0],
        lambda x, dates: x * dates,
        lambda x, dates: np.diff(dates),
        lambda x, dates: np.where(x, dates, dates),
        lambda x, dates: dates.astype("M8[M]"),
        lambda x, dates: wf.max(dates[x]),
        lambda x, dates: dates[x.argmax()] - dates[0],
        lambda x, dates: dates[x][0],
    ],
)
def test_anything_else_on_labels_is_refused(function):
    with pytest.raises(wf.TraceError, match=r"(?s)datetime64\[D\].*to the result"):
        fuse_strictly(function)(np.arange(6), DATES)


@pytest.mark.parametrize(
    "function",
    [
        lambda t, i: t[i],
        lambda t, i: (t[i], t * 2),
        lambda t, i: np.searchsorted(t, i),
        lambda t, i: np.add.reduceat(np.arange(20.0) * i[0], t),
    ],
)
def test_a_table_may_be_a_field_of_packed_records(function):
    records = np.zeros(5, [("flag", "u1"), ("value", "i8")])
    records["value"] = 0, 1, 3, 7, 12
    assert_fuses(function, records["value"], I)
