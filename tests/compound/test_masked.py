"""Masked arrays, against numpy.ma."""

import copy
import operator
import pickle
import warnings

import numpy as np
import pytest
from support.exact import run_python
from support.layouts import HASH
from support.tracing import fuse_strictly

import warpfold as wf

ma = np.ma

#: A row and a column are masked whole, and one row keeps a single element.
MASK = np.array([[0, 1, 0, 0, 1], [1, 1, 1, 1, 1], [1, 1, 1, 0, 1], [0, 0, 0, 0, 1]], bool)
VALUES = np.array([[3, 9, -2, 0, 7], [1, 2, 3, 4, 5], [8, 8, 1, -4, 2], [5, -1, 6, 6, 0]])
X = ma.array(np.where(MASK, np.resize([np.nan, np.inf, -1e308], MASK.shape), VALUES / 2), mask=MASK)
N = ma.array(np.where(MASK, -(2**62), VALUES), mask=MASK)
Y = ma.array(VALUES[::-1] / 4, mask=np.eye(4, 5, dtype=bool))
Z = ma.array(X.data + 1j * Y.data, mask=MASK)


def assert_same(got, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
        return
    assert type(got) is type(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(ma.getmaskarray(got), ma.getmaskarray(expected))
    np.testing.assert_allclose(ma.filled(got, 0), ma.filled(expected, 0), 1e-14, 1e-15)


def check(function, *arrays, oracle=None):
    with np.errstate(all="ignore"):
        expected = (oracle or function)(*arrays)
    assert_same(fuse_strictly(function)(*arrays), expected)


METHODS = ("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all")


@pytest.mark.parametrize(("x", "axis"), [(X, None), (X, 0), (N, 1), (N[1], None)])
def test_the_methods(x, axis):
    check(lambda x: [getattr(x, name)(axis) for name in METHODS], x)
    assert_same(wf.ptp(x, axis), x.ptp(axis) if x.count() else ma.masked)


@pytest.mark.parametrize("name", ["mean", "min", "argmax", "cumsum"])
def test_a_repeated_call_reads_the_new_mask(name):
    for x in (N, ma.array(VALUES, mask=~MASK), ma.array(VALUES), VALUES):
        assert_same(getattr(wf, name)(x, 1), getattr(x, name)(1))


def test_too_few_elements_for_a_variance():
    assert_same(wf.var(X, 1, ddof=1), X.var(1, ddof=1))
    assert wf.std(X[2], ddof=1) is ma.masked
    assert wf.var(ma.array([[1.0], [2.0]]), 1, ddof=1).mask.tolist() == [True, True]
    assert_same(wf.std(X, 1, ddof=1, mean=X.mean(1, keepdims=True)), X.std(1, ddof=1))


def test_nomask_costs_nothing():
    function = fuse_strictly(lambda x: ((x * x).sum(1), wf.var(x, 1), x.min(1)))
    x = ma.array(VALUES / 2)
    assert function.source(x) == function.source(x.data)
    assert all(type(y) is ma.MaskedArray and y.mask is ma.nomask for y in function(x))


@pytest.mark.parametrize("mask", [np.resize(MASK, (300, 400)), False, ma.nomask], ids=np.ndim)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.mean(1), x.std(1), x.max(1), np.var(x, 1), ma.sum(x, 1)),
        lambda x: ((x - x.mean(1, keepdims=True)) ** 2).sum(1),
        lambda x: ma.masked_invalid(np.log(x)).mean(),
        lambda x: ma.where(x > 0, x, 0).sum(1),
    ],
)
def test_statistics_of_a_masked_array_share_a_pass(function, mask):
    text = fuse_strictly(function).explain(ma.array(np.ones((300, 400)), mask=mask))
    assert text.startswith("1 pass") and "with 0 B of temporaries" in text


def test_reduce_joins_the_mask_with_where_skipna_and_weights():
    x = X.copy()
    x[3, 0] = np.nan
    where = ma.array(VALUES != 6, mask=VALUES == -2)
    weights = ma.array([1, 2, 3, -7, 1], mask=[0, 0, 0, 1, 0])
    names = ["sum", "mean", "max", "argmax", "count"]
    r = wf.reduce(x, names, 1, where=where, weights=weights, skipna=True)
    left = ma.array([1.5, 0, 0, -0.5], mask=[0, 1, 1, 0])
    counts = np.array([1, 0, 0, 2])
    assert_same(r, (left * counts, left, left, np.array([0, -1, -1, 1]), counts))


def test_a_masked_where_or_weight_leaves_a_plain_result_plain():
    assert_same(wf.sum(VALUES, 1, where=N > 0), np.sum(VALUES, 1, where=(N > 0).filled(False)))
    assert_same(wf.reduce(VALUES, "sum", 1, weights=abs(N)), (VALUES * abs(N)).sum(1).filled(0))


def test_min_count_masks_and_keeps_the_dtype():
    r = wf.reduce(N, ["sum", "any", "argmin"], 1, min_count=2)
    too_few = [False, True, True, False]
    expected = [ma.array(y, mask=too_few) for y in (N.sum(1), N.any(1))]
    assert_same(r, (*expected, np.where(too_few, -1, N.argmin(1))))


def test_initial_gives_every_slice_a_value():
    assert_same(wf.max(N, 1, initial=0), ma.array([3, 0, 0, 6]))


def test_statistics_that_numpy_ma_lacks():
    kept, is_empty = ~MASK, MASK.all(1)
    names = ["skew", "norm", "logsumexp", "absmax"]
    plain = wf.reduce(X.data, names, 1, where=kept)
    assert_same(wf.reduce(X, names, 1), [ma.array(y, mask=is_empty) for y in plain])
    hashes = wf.reduce(N.data, HASH, 1, where=kept)
    assert_same(wf.reduce(N, HASH, 1), ma.array(hashes, mask=is_empty))
    both = ~(MASK | Y.mask)
    assert_same(wf.cov(X, Y), np.cov(X.data[both], Y.data[both])[0, 1])
    for order in (3, np.inf):
        norms = np.linalg.norm(X.filled(0), order, 1)
        assert_same(wf.norm(X, order, 1), ma.array(norms, mask=is_empty))


@pytest.mark.parametrize("weights", [None, Y, np.array([1.0, 5, -1, 0, 2])], ids=type)
def test_average(weights):
    with np.errstate(all="ignore"):
        mean, total = ma.average(X, 1, weights, returned=True)
    got = wf.average(X, 1, weights, returned=True)
    assert_same(got, (mean, total))


def test_scans_skip_masked_elements_and_keep_the_mask():
    assert_same(wf.cumsum(X), X.cumsum())
    assert_same(wf.cumprod(N, 0), N.cumprod(0))
    peaks = np.maximum.accumulate(N.filled(-99)[:, ::-1], 1)[:, ::-1]
    assert_same(wf.scan(N, "max", 1, reverse=True), ma.array(peaks, mask=MASK))
    assert_same(wf.scan(N, HASH, 1), ma.array(wf.scan(N.data, HASH, 1, where=~MASK), mask=MASK))


ELEMENTWISE = {
    "unions": lambda x, y: (x + y, x[0] * y, -x, x > y, np.maximum(x, y), 2 - x, x.astype("f4")),
    "divisions": lambda x, y: (x / y, 1 / x, x // y, x % y, np.divide(y, x), y / 1e-310),
    "domains": lambda x, y: (np.sqrt(x), np.log(y), np.arcsin(y), np.arctanh(y), np.arccosh(x)),
    "operators mask more than ufuncs": lambda x, y: (y**0.5, np.power(y, 0.5), x**y),
    "held arrays": lambda x, y: (Y + x, x.data * Y, Y - y.data, VALUES * x, x + ma.masked),
    "views": lambda x, y: (x.T[1:], x.reshape(2, 10), x[[2, 0]], x[1, 1], x[0, 0], np.roll(x, 2)),
    "shorthands": lambda x, y: (np.diff(x), x.clip(0, 1), x.round(1), x.anom(0), np.ones_like(x)),
    "attributes": lambda x, y: (x.mask, y.data, x.filled(), x.filled(-1), x.count(0), x.count()),
    "np.ma": lambda x, y: (
        *(ma.getmaskarray(x), ma.getdata(y), ma.filled(x, 0), ma.count_masked(x, 1)),
        *(ma.sqrt(y), ma.exp(y), ma.max(x, 0)),
    ),
    "chains": lambda x, y: ((x - x.mean(0)) ** 2).sum(1),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_steps(name):
    check(ELEMENTWISE[name], X, Y)


def test_the_functions_that_keep_a_mask():
    def function(x, y):
        return (
            ma.where(y > 0, x, -y),
            ma.where(x.data > 0, ma.masked, y.data),
            ma.concatenate([x, y.data]),
            ma.vstack([x, y]),
            ma.stack([x, y]),
            ma.masked_where(y > 0, x),
            ma.dot(x, y[0]),
        )

    check(function, ma.array(X.filled(1), mask=MASK), Y)


def test_the_named_functions_honour_a_mask_inside_fuse():
    check(lambda x: (wf.norm(x), wf.count_nonzero(x), wf.nanstd(x, 0), wf.ptp(x, 1)), X)
    narrow = fuse_strictly(lambda x: wf.mean(x * np.float32(2), 0))(Y.astype(np.float32))
    assert narrow.dtype == np.float32
    assert fuse_strictly(lambda x: wf.norm(x))(X) == pytest.approx(np.linalg.norm(X.compressed()))


def test_the_masked_constant_forces_no_dtype():
    result = fuse_strictly(lambda x: ma.where(x > 0, ma.masked, x))(np.float32([1, -1]))
    assert_same(result, ma.array(np.float32([0, -1]), mask=[1, 0]))


def test_what_lies_under_the_mask_raises_only_where_it_does_in_numpy():
    check(lambda n: 2 ** abs(n).clip(0, 5), N)
    exponents = ma.array([2, -1], mask=[0, 1])
    assert wf.multi_reduce(exponents, [wf.Output("sum", pre=lambda n: 3**n)]) == (9,)
    for function in (lambda n: 3**n, lambda n: n**n.data):
        for each in (function, fuse_strictly(function)):
            with pytest.raises(ValueError, match="negative integer powers"):
                each(exponents)


@pytest.mark.parametrize("is_hard", [False, True])
def test_writes(is_hard):
    def function(x, y):
        d = x.copy()
        d[d < 0] = 0
        d[1, 0] = 5
        d[0, 0] = ma.masked
        d[2:] += y[2:]
        e = y.data.copy().view(ma.MaskedArray)
        e[:, 1] = x[:, 0]
        f = y * 1
        f.mask = y.data > 1
        return d, e, f

    check(function, ma.array(X, hard_mask=is_hard), Y)


def test_results_keep_the_fill_value():
    x = ma.array(VALUES, mask=MASK.copy(), fill_value=-7)
    same, filled = fuse_strictly(lambda x: (x, (x + 1).filled()))(x)
    assert same.fill_value == -7 and (filled[MASK] == -7).all()
    assert same is x


def test_out():
    out = ma.zeros(4)
    assert wf.sum(X, 1, out=out) is out
    assert_same(out, X.sum(1))
    wf.sum(VALUES, 1, out=out)
    assert_same(out, ma.array(VALUES.sum(1), float))
    plain = np.zeros(4)
    with pytest.raises(wf.TraceError, match="would drop the mask"):
        wf.sum(X, 1, out=plain)
    assert not plain.any()


def test_multi_reduce():
    outputs = [wf.Output("sum", pre=np.square, post=np.sqrt), wf.Output("max", alpha=2)]
    with np.errstate(all="ignore"):
        assert_same(wf.multi_reduce(X, outputs, 1), (np.sqrt((X * X).sum(1)), 2 * X.max(1)))


def test_masked_complex():
    check(lambda z: (z.sum(1), z.mean(1), z.var(1), z.cumsum(1), abs(z), z.imag, 1 / z), Z)


def test_lists_of_masked_arrays():
    assert_same(wf.sum([X, Y], 0), ma.stack([X, Y]).sum(0))
    assert wf.mean([1.0, ma.masked, 3.0]) == 2
    assert wf.sum(ma.masked) is ma.masked


def test_on_a_gpu():
    x = ma.array(X.filled(np.nan), np.float32, mask=MASK)
    expected = wf.reduce(x, ["mean", "max"], 1)
    with wf.options(device="sim"):
        assert_same(wf.reduce(x, ["mean", "max"], 1), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (ma.median, "np.ma.median"),
        (lambda x: np.concatenate([x, x]), "np.concatenate of a masked array"),
        (lambda x: x.compressed(), "MaskedArray.compressed"),
        (lambda x: x.max(fill_value=0), "max with fill_value="),
        (lambda x: setattr(x, "mask", True), "mask of an argument"),
        (lambda x: operator.setitem(x[0], 0, ma.masked), "mask of an argument"),
        (lambda x: operator.iadd(np.exp(x), x), "may share its mask"),
        (lambda x: wf.sum(x.data, initial=x.max()), "initial cannot hold a masked array"),
    ],
)
def test_what_is_left_to_numpy_is_refused(function, message):
    with pytest.raises(TypeError, match=message):
        fuse_strictly(function)(X)


def test_no_function_of_numpy_ma_drops_the_mask():
    """Each raises while it is traced, or gives what it gives outside."""
    # These ask about the object, or make an array whose contents are unset.
    skipped = {
        "isMA",
        "isMaskedArray",
        "isarray",
        "is_mask",
        "ids",
        "empty_like",
        "masked_all_like",
    }
    compiled = set()
    for name in set(ma.__all__) - skipped:
        function = getattr(ma, name)
        for arrays in [(Y,), (Y, X)] if callable(function) else []:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    expected = function(*copy.deepcopy(arrays))
                    fuse_strictly(function).explain(*arrays)
                except Exception:
                    continue
            compiled.add(name)
            if isinstance(expected, ma.MaskedArray):
                mask = fuse_strictly(lambda *x, f=function: ma.getmaskarray(f(*x)))(*arrays)
                assert (mask == ma.getmaskarray(expected)).all(), name
    assert {"getmask", "sqrt", "min", "filled"} <= compiled


def test_an_accumulator():
    names = ["mean", "var", "min", "count"]
    first, later = wf.Accumulator(names, 0, ddof=1), wf.Accumulator(names, 0, ddof=1)
    first.update(N[:1])
    first.update(VALUES[:1], where=~MASK[0])
    later.update(N[1:])
    later.update(ma.array(VALUES[:0]))
    first.merge(pickle.loads(pickle.dumps(later)))
    whole = ma.concatenate([N[:1], N])
    expected = whole.mean(0), whole.var(0, ddof=1), whole.min(0), whole.count(0)
    assert_same(first.result(), expected)


def test_an_accumulator_that_starts_plain_stays_plain():
    plain, masked = wf.Accumulator("sum", 0), wf.Accumulator("sum", 0)
    plain.update(VALUES)
    plain.update(N)
    assert_same(plain.result(), VALUES.sum(0) + N.filled(0).sum(0))
    masked.update(N)
    with pytest.raises(TypeError, match="were int64, and the other accumulator has masked int64"):
        plain.merge(masked)


def test_plain_calls_do_not_import_numpy_ma():
    run_python("""
        import sys, numpy as np, warpfold as wf
        x = np.ones(3)
        wf.fuse(lambda x: np.where(x > 0, x, 0).std())(x), wf.cumsum(x)
        wf.Accumulator("sum").update(x)
        assert "numpy.ma" not in sys.modules
    """)


def test_weights_whose_total_is_beyond_int64_leave_freedom():
    x = np.ma.array([1.0, 3, 9], mask=[0, 0, 1])
    assert wf.reduce(x, "var", weights=np.full(3, 2**62), ddof=1) == 1


def test_weights_whose_total_wraps_to_zero_leave_a_variance_unmasked():
    x = np.ma.array([1.0, 1.0, 3.0, 3.0, 9.0], mask=[0, 0, 0, 0, 1])
    variance = wf.reduce(x, "var", weights=np.full(5, 2**62))
    assert variance is not np.ma.masked and variance == 1
