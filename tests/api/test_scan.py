"""Scans: NumPy's answers, the numerical contract, and reducers of one's own."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from numpy import array, inf, nan
from support.exact import (
    DTYPES,
    FLOATS,
    assert_fuses,
    assert_same,
    edge_values,
    quietly,
    sample,
    ulps,
)
from support.layouts import HASH
from support.tracing import fuse_strictly

import warpfold as wf

AFFINE = wf.Reducer(
    identity=(1.0, 0.0),
    combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]),
    finish=lambda state: state[1],
)


@pytest.fixture(params=["cpu", "sim"])
def on_each_device(request):
    with wf.options(device=request.param):
        yield


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_cumsum_and_cumprod_have_numpys_dtypes(dtype):
    x = (sample((3, 13), int) % 2 + 1).astype(dtype)
    assert_fuses(lambda x: (x.cumsum(1), np.cumprod(x, 1)), x)


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "nancumsum", "nancumprod"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_numpy_named(name, axis):
    x = 2.0 ** (sample((9, 19)) % 3 - 1)
    x[0, :2] = x[4, 5] = nan
    assert_same(getattr(wf, name)(x, axis), getattr(np, name)(x, axis))


@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 3), (3, 0), (1, 4), (4, 1)], ids=str)
def test_short_and_empty_axes(shape, on_each_device):
    x = sample(shape, "f4")
    for axis in (None, *range(max(x.ndim, 1))):
        assert_same(wf.cumsum(x, axis), np.cumsum(x, axis))
    assert_fuses(lambda x: x.cumsum().sum(), x)


@pytest.mark.parametrize(
    ("given", "dtype"), [("i1", "i1"), ("u1", "f4"), ("f4", "f8"), ("f8", "i4"), ("i4", bool)]
)
def test_dtype(given, dtype):
    x = sample(70, given)
    assert_same(wf.cumsum(x, dtype=dtype), np.cumsum(x, dtype=dtype))


def test_out_may_be_the_input():
    x = sample(5000)
    expected = np.cumsum(x[::-1])
    assert wf.cumsum(x[::-1], out=x) is x
    assert_same(x, expected)


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("i2"), np.dtype("u8")], ids=str)
def test_running_extremes_of_edge_values(dtype):
    values = edge_values(dtype)
    x = array(list(itertools.product(values, repeat=2)), dtype)
    x = np.concatenate([x, x[:, ::-1]] * 3, axis=1)
    ufuncs = (np.maximum, np.minimum, np.fmax, np.fmin)
    assert_fuses(lambda x: [f.accumulate(x, 1) for f in ufuncs], x, signed_zeros=False)


def test_other_ufuncs():
    def accumulated(n, x):
        bitwise = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.add, np.multiply)
        logical = (np.logical_and, np.logical_or, np.logical_xor)
        return [f.accumulate(n) for f in bitwise + logical], np.logaddexp.accumulate(x, axis=1)

    x = sample((5, 30)) / 7 + 9
    x[0, :3], x[1, 4], x[2, 9] = -inf, inf, nan
    assert_fuses(accumulated, sample((20, 9), "i1") // 20, x, within=8)
    assert_same(wf.scan(x, np.fmax, 1), np.fmax.accumulate(x, 1))


@pytest.mark.parametrize("include_initial", [False, True])
def test_the_array_api_forms(include_initial):
    def both(x):
        functions = (np.cumulative_sum, np.cumulative_prod)
        return [f(x, axis=-1, include_initial=include_initial) for f in functions]

    assert_fuses(both, sample((3, 20), "i4"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_signed_zeros_and_infinities(dtype, on_each_device):
    x = array([-0.0] * 20 + [0.0, -0.0, inf, 1, -inf, 1], dtype)
    for name, ufunc in (("sum", np.add), ("prod", np.multiply)):
        assert_same(wf.scan(x, name), quietly(ufunc.accumulate, x))
    assert_same(wf.scan(x[19:22], "max"), array([-0.0, 0, 0], dtype))
    assert_same(wf.scan(x[20:23], "min"), array([0, -0.0, -0.0], dtype))
    assert_same(wf.scan(x[:1], "sum", exclusive=True), array([0], dtype))
    assert_same(wf.nancumsum(array([nan, -0.0], dtype)), array([0, 0], dtype))
    assert_same(wf.scan(x[:20], wf.Reducer(identity=0.0, combine=np.add)), x[:20])


@pytest.mark.parametrize(("dtype", "limit"), [("f4", 1), ("f8", 2)])
@pytest.mark.parametrize("shape", [(1_200_007,), (300_001, 3), (2003, 70)], ids=str)
def test_cumsum_does_not_drift(dtype, limit, shape):
    x = np.full(shape, 0.1, dtype)
    x[0] = 2**24
    got, first, each = wf.cumsum(x, 0), Fraction(2**24), Fraction(float(x.flat[-1]))
    for at in np.linspace(0, len(x) - 1, 200).astype(int).tolist():
        assert ulps(got[at].flat[-1], first + at * each) <= limit


def test_nothing_overflows_inside(on_each_device):
    big = np.finfo("f8").max
    assert wf.cumsum(array([big, big, -big, -big, 1])).tolist() == [big, inf, big, 0, 1]
    x = np.tile([2.0**-900, 2.0**900, 2.0**900, 2.0**-900], 9)
    assert_same(wf.cumprod(x), np.cumprod(x))


@pytest.mark.parametrize(
    ("name", "ufunc", "identity"),
    [("sum", np.add, 0), ("min", np.minimum, inf), ("logsumexp", np.logaddexp, -inf)],
)
@pytest.mark.parametrize(("exclusive", "reverse"), [(False, True), (True, False), (True, True)])
def test_exclusive_and_reversed(name, ufunc, identity, exclusive, reverse):
    x = sample((5, 43)) + 60
    for initial in (None, 7.0, x[:, 0] + 1):
        start = np.broadcast_to(identity if initial is None else initial, 5)[:, None]
        whole = ufunc.accumulate(np.hstack([start, x[:, ::-1] if reverse else x]), 1)
        expected = (whole[:, :-1] if exclusive else whole[:, 1:])[:, :: -1 if reverse else 1]
        got = wf.scan(x, name, 1, exclusive=exclusive, reverse=reverse, initial=initial)
        assert_same(got, expected, within=4 * (name == "logsumexp"))


def test_a_scan_goes_on_from_the_piece_before(on_each_device):
    x = sample((50, 6), "i2")
    head = wf.scan(x[:20], "sum", 0)
    for initial in (head[-1], head[-1:]):
        assert_same(wf.scan(x[20:], "sum", 0, initial=initial), np.cumsum(x, 0)[20:])


def test_where_and_skipna(on_each_device):
    x, taken = array([nan, 3, 9, nan, 2, 5], "f4"), array([1, 1, 0, 1, 1, 1], bool)
    assert_same(wf.scan(x, "max", where=taken, skipna=True), array([nan, 3, 3, 3, 3, 5], "f4"))
    assert_same(wf.scan(x, "prod", where=taken, skipna=True), array([1, 3, 3, 3, 6, 30], "f4"))
    assert wf.scan(x > 4, "any", where=taken).tolist() == [False] * 5 + [True]
    latest = wf.Reducer(identity=nan, combine=lambda p, q: q)
    assert_same(wf.scan(x, latest, skipna=True), array([nan, 3, 9, 9, 2, 5], "f4"))


def test_operands_are_not_swapped(on_each_device):
    a, b = array([2.0, 3, 1, 2]), array([1.0, 1, 5, 0])
    assert wf.scan((a, b), AFFINE, axis=0).tolist() == [1, 4, 9, 18]
    assert wf.scan((a, b), AFFINE, axis=0, reverse=True).tolist() == [33, 16, 5, 0]
    assert wf.scan((a, b), AFFINE, initial=(1, 10), exclusive=True).tolist() == [10, 21, 64, 69]
    assert wf.scan((0.5, b), AFFINE).tolist() == [1, 1.5, 5.75, 2.875]


def hashes(x, axis):
    """With wrapping arithmetic, each prefix's hash is 31**n times a sum over its inverse powers."""
    x = np.moveaxis(x, axis, -1).astype(np.uint32)
    rising, falling = (
        np.cumprod(np.full(x.shape[-1], factor, np.uint32), dtype=np.uint32)
        for factor in (31, pow(31, -1, 2**32))
    )
    return np.moveaxis(np.cumsum(x * falling, -1, np.uint32) * rising, -1, axis).astype(np.int32)


@pytest.mark.parametrize("shape", [(3_000_017,), (3, 700_001), (700_001, 3), (1501, 1403)], ids=str)
def test_order_holds_across_chunks_and_threads(shape):
    x = sample(shape, "i2")
    for axis in range(x.ndim):
        assert_same(wf.scan(x, HASH, axis), hashes(x, axis))
    assert_same(wf.scan(x.T, HASH, reverse=True), hashes(x.T.ravel()[::-1], 0)[::-1])


@pytest.mark.parametrize("shape", [(40_001,), (3, 1001), (1100, 65), (100, 37)], ids=str)
@pytest.mark.parametrize("tuning", [None, wf.Tuning(k_cluster=8, load_axis="k", k_groups=3)])
def test_order_holds_across_workgroups(shape, tuning):
    x = sample(shape, "i2")
    with wf.options(device="sim", tuning=tuning):
        for axis in range(x.ndim):
            assert_same(wf.scan(x, HASH, axis), hashes(x, axis))


@pytest.mark.parametrize("shape", [(2_000_003,), (4001, 517)], ids=str)
def test_the_thread_count_changes_no_bit(shape):
    a, b = np.random.default_rng(0).random((2, *shape), np.float32)
    results = set()
    for threads in (1, 2, 7):
        with wf.options(threads=threads):
            results.add(wf.scan((a, b), AFFINE, 0).tobytes())
    assert len(results) == 1


def test_a_running_mean_never_meets_an_empty_state():
    def combine(p, q):
        return p[0] + q[0], (p[0] * p[1] + q[0] * q[1]) / (p[0] + q[0])

    mean = wf.Reducer(identity=(0.0, 0.0), lift=lambda x: (1.0, x), combine=combine)
    x = sample(45) + 60
    count, got = wf.scan(x, mean)
    assert_same(count, np.arange(1.0, 46))
    assert_same(got, np.cumsum(x) / count, within=8)


@pytest.mark.parametrize("view", [lambda x: x.astype(">i4"), lambda x: x[::-1, ::3], np.transpose])
def test_layouts(view):
    x = view(sample((37, 130), "i4"))
    assert_fuses(lambda x: (x.cumsum(), x.cumsum(0), x.cumsum(1)), x)


@pytest.mark.parametrize("axis", [0, 1])
def test_statistics_of_scans(axis, on_each_device):
    def statistics(x):
        walk = np.cumsum(x, axis)
        fall = np.maximum.accumulate(walk, axis) - walk
        spread = walk.var(axis), np.std(walk, axis, where=x > 0)
        return walk, fall.argmax(axis), spread, walk / abs(walk).max(axis, keepdims=True)

    assert_fuses(statistics, sample((67, 301)), within=32)


@pytest.mark.parametrize("shape", [(5000, 100), (1_000_003,)], ids=str)
def test_a_scan_has_one_value_wherever_it_is_used(shape):
    def compared(returns):
        wealth = np.cumprod(1 + returns, axis=0)
        return (wealth == wealth.max(0)).any(0), (wealth - wealth[-1])[-1]

    def records(returns):
        wealth = np.cumprod(1 + returns, axis=0)
        return wealth, np.maximum.accumulate(wealth, axis=0)

    returns = np.random.default_rng(0).normal(0, 0.001, shape)
    has_peak, last = fuse_strictly(compared)(returns)
    assert has_peak.all() and not last.any()
    wealth, peak = fuse_strictly(records)(returns)
    assert_same(peak, np.maximum.accumulate(wealth, axis=0))


@pytest.mark.parametrize("initial", [[300], np.array([-1]), [np.nan], [0.5], 300, 0.5, -np.inf])
def test_an_initial_that_integers_cannot_hold_is_refused(initial):
    x = np.ones((3, 1), "u1")
    for statistic in "max", wf.Reducer(identity=np.uint8(0), combine=np.maximum):
        with pytest.raises(ValueError, match=r"initial has a value .* uint8, cannot hold"):
            wf.scan(x, statistic, 0, initial=initial)


@pytest.mark.parametrize("initial", [[200], np.array([200.0]), 200.0])
def test_an_initial_of_another_dtype_that_fits(initial):
    assert_same(
        wf.scan(np.ones((3, 1), "u1"), "max", 0, initial=initial), np.full((3, 1), 200, "u1")
    )


def test_a_long_series_is_scanned_band_by_band():
    def drawdown(prices):
        level = np.cumsum(np.rint(99 * np.diff(np.log2(prices))))
        fall = np.maximum.accumulate(level) - level
        return level, fall.max(), fall.argmax()

    prices = 2 ** sample(4_500_001, "f4")
    assert "bands" in fuse_strictly(drawdown).explain(prices)
    assert_fuses(drawdown, prices, signed_zeros=False)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: wf.scan(x, "var"), ValueError, "'var' has no running form"),
        (lambda x: wf.scan(x, ["sum"]), TypeError, "a name, a ufunc or a Reducer"),
        (lambda x: wf.scan(x, "sum", (0, 1)), TypeError, "one axis"),
        (lambda x: wf.cumsum(x, 2), np.exceptions.AxisError, "axis 2"),
        (lambda x: wf.scan(x, "bitwise_or"), TypeError, "integers or bool"),
        (lambda x: wf.scan(x, "sum", 0, initial=x[:, 0]), ValueError, r"shape \(3,\).*\(4,\)"),
        (lambda x: wf.scan((x, x), AFFINE, initial=1), ValueError, "initial gives 1"),
        (fuse_strictly(np.subtract.accumulate), wf.TraceError, "np.subtract.accumulate"),
        (lambda x: wf.cumsum(x, out=x), ValueError, "out has shape"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((3, 4)))
