"""The accuracy contract, against exact arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import exact
from support.exact import FLOATS
from support.tracing import fuse_strictly

import warpfold as wf

NAMES = ["sum", "mean", "var", "std", "norm"]
MOST_CANCELLATION = 10**4

SMALL = {
    "whole": ((1531,), None),
    "few": ((7,), 0),
    "rows": ((9, 2311), 1),
    "columns": ((523, 37), 0),
    "short rows": ((101, 3), 1),
    "few columns": ((2003, 3), 0),
    "outer and inner axes": ((11, 5, 67), (0, 2)),
}
LONG = {
    "whole": ((1_600_001,), None),
    "rows": ((2, 800_001), 1),
    "columns": ((48_017, 33), 0),
    "outer and inner axes": ((523, 3, 1009), (0, 2)),
}


def bound(name, dtype):
    return 1 if dtype.itemsize < 8 else 2 if name in ("sum", "mean") else 8


def noise(draw, random, shape, info):
    return random.normal(1, 1, shape)


def positive(draw, random, shape, info):
    return random.uniform(0, 1, shape)


def offset(draw, random, shape, info):
    return 1 + random.normal(0, 2.0 ** -draw(st.integers(1, info.nmant + 2)), shape)


def constant(draw, random, shape, info):
    return np.full(shape, random.uniform(-2, 2))


def outlier(draw, random, shape, info):
    """One element of each slice stands far from the rest, or one ulp from them."""
    x = draw(st.sampled_from([positive, offset, constant]))(draw, random, shape, info)
    last = shape[1] - 1
    at = draw(st.sampled_from([0, last]) | st.integers(0, last))
    x[:, at] *= draw(st.sampled_from([1 + float(info.eps), -3, 2**12, 2**30, 2.0**200]))
    return x


def drift(draw, random, shape, info):
    slope = draw(st.sampled_from([-1, 1, 2**-10, 2**-30]))
    return 1 + slope * np.linspace(0, 1, shape[1]) * random.uniform(0.5, 1, (shape[0], 1))


def many_magnitudes(draw, random, shape, info):
    x = 2 ** random.uniform(-draw(st.sampled_from([10, 60, 1000])), 0, shape)
    return np.sort(x)[:, :: draw(st.sampled_from([1, -1]))] if draw(st.booleans()) else x


def cancelling(draw, random, shape, info):
    x = random.normal(0, 1, shape)
    x -= x.mean(1, keepdims=True)
    x += abs(x).mean(1, keepdims=True) / draw(st.sampled_from([9900, 1000, -9000]))
    return np.sort(x) if draw(st.booleans()) else x


KINDS = [noise, positive, offset, constant, outlier, drift, many_magnitudes, cancelling]


@st.composite
def hard_arrays(draw, dtype, shape, axis):
    """An array in C order whose every slice along `axis` is hard in the same way."""
    info = ml_dtypes.finfo(dtype)
    places = exact.slices(np.arange(math.prod(shape)).reshape(shape), axis)
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    rows = draw(st.sampled_from(KINDS))(draw, random, places.shape, info)
    low, high = int(info.minexp), int(info.maxexp) - 1
    edges = [0, high, high // 2, low // 2, low, low - info.nmant // 2]
    exponent = draw(st.sampled_from(edges) | st.integers(low - info.nmant, high))
    x = np.empty(shape, dtype)
    with np.errstate(under="ignore"):
        x.flat[places] = np.ldexp(rows, exponent + 1 - np.frexp(abs(rows).max())[1]) * 0.99
    return x


def check(results, x, axis, ddof=0, where=None):
    rows = exact.slices(x, axis)
    for at in np.unique(np.linspace(0, len(rows) - 1, 3 if x.size < 10**5 else 2).astype(int)):
        row = rows[at] if where is None else rows[at][exact.slices(where, axis)[at]]
        expected = exact.statistics(row, ddof)
        cancels = exact.power_sums(abs(row))[0] > MOST_CANCELLATION * abs(expected["sum"])
        for name, result in results.items():
            assert result.dtype == x.dtype
            if not (cancels and name in ("sum", "mean")):
                assert exact.ulps(np.ravel(result)[at], expected[name]) <= bound(name, x.dtype), (
                    name
                )


def test_the_reference_agrees_with_plain_fractions():
    x = np.random.default_rng(0).normal(size=50) * np.logspace(-320, 300, 50)
    terms = list(map(Fraction, x))
    assert exact.power_sums(x) == (sum(terms), sum(term**2 for term in terms))
    assert exact.ulps(np.float32(1 + 2**-22), Fraction(1)) == 2
    assert exact.ulps(np.float16(2**-24), Fraction(0)) == 1
    assert exact.ulps(np.float16(np.inf), Fraction(65472)) == 2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("geometry", SMALL)
@settings(max_examples=40)
@given(data=st.data(), ddof=st.integers(0, 1))
def test_statistics_together(dtype, geometry, data, ddof):
    shape, axis = SMALL[geometry]
    x = data.draw(hard_arrays(dtype, shape, axis))
    check(wf.reduce(x, NAMES, axis, ddof=ddof)._asdict(), x, axis, ddof)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=30)
@given(data=st.data())
def test_each_statistic_alone(dtype, name, data):
    shape, axis = SMALL["rows"]
    x = data.draw(hard_arrays(dtype, shape, axis))
    check({name: getattr(wf, name)(x, axis=axis)}, x, axis)


@pytest.mark.parametrize(
    ("dtype", "geometry"),
    [*((x, name) for x in FLOATS[2:] for name in LONG), *((x, "whole") for x in FLOATS[:2])],
    ids=str,
)
@settings(max_examples=8)
@given(data=st.data())
def test_long_axes(dtype, geometry, data):
    shape, axis = LONG[geometry]
    x = data.draw(hard_arrays(dtype, shape, axis))
    check(wf.reduce(x, NAMES, axis)._asdict(), x, axis)


@pytest.mark.parametrize("geometry", LONG)
def test_the_long_axes_are_long_enough_to_be_split(geometry):
    shape, axis = LONG[geometry]
    statistics = fuse_strictly(lambda x: wf.reduce(x, NAMES, axis))
    assert "K is split" in statistics.explain(np.empty(shape, "f4")).details


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
@pytest.mark.parametrize("geometry", ["rows", "columns"])
@settings(max_examples=30)
@given(data=st.data(), filler=st.sampled_from([np.nan, np.inf, 0, -1e38]))
def test_elements_that_are_left_out_cost_no_accuracy(dtype, geometry, data, filler):
    shape, axis = SMALL[geometry]
    x = data.draw(hard_arrays(dtype, shape, axis))
    where = np.random.default_rng(0).random(shape) < 0.6
    np.moveaxis(where, axis, 0)[: data.draw(st.sampled_from([0, 1, shape[axis] - 40]))] = False
    x[~where] = filler
    check(wf.reduce(x, NAMES, axis, where=where)._asdict(), x, axis, where=where)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_an_outlier_at_every_position(dtype):
    x = (1e6 + np.random.default_rng(0).normal(size=(300, 300))).astype(dtype)
    np.fill_diagonal(x, -3e13)
    variances = [exact.statistics(row)["var"] for row in x]
    for result in (wf.var(x, 1), wf.var(x.T.copy(), 0)):
        assert max(map(exact.ulps, result, variances)) <= bound("var", dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("geometry", ["rows", "columns", "short rows", "long"])
@settings(max_examples=25)
@given(bits=st.integers(0, 2**64 - 1))
def test_a_constant_is_its_own_mean_and_has_no_variance(dtype, geometry, bits):
    shape, axis = SMALL.get(geometry, LONG["whole"])
    value = np.array([bits * 0x9E3779B97F4A7C15 % 2**64], "u8").view(dtype)[0]
    value = value if exact.quietly(np.isfinite, value) else ml_dtypes.finfo(dtype).max
    result = wf.reduce(np.full(shape, value, dtype), NAMES, axis)
    assert np.all(result.mean == value)
    assert not np.any(result.var)
    assert not np.any(result.std)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "i8"])
@settings(max_examples=10)
@given(seed=st.integers(0, 99), spread=st.sampled_from([1, 100, 2**62]))
def test_statistics_of_integers(dtype, seed, spread):
    top = min(np.iinfo(dtype).max, 2**53)
    bottom = max(top - spread, np.iinfo(dtype).min // 2, -top // 2)
    x = np.random.default_rng(seed).integers(bottom, top, 70_001, dtype, endpoint=True)
    expected = exact.statistics(x)
    for name, result in wf.reduce(x, NAMES[1:])._asdict().items():
        assert exact.ulps(result, expected[name]) <= bound(name, result.dtype), name


def as_fraction(value):
    sign, mantissa, exponent, _ = value._mpf_
    return (-1) ** sign * int(mantissa) * Fraction(2) ** int(exponent)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
@settings(max_examples=20)
@given(seed=st.integers(0, 999), reach=st.sampled_from([0, 0.1, 0.9]), ordered=st.booleans())
def test_prod_never_overflows_on_the_way(dtype, axis, seed, reach, ordered):
    random = np.random.default_rng(seed)
    powers = random.uniform(0, reach * ml_dtypes.finfo(dtype).maxexp, (9, 100))
    powers = np.hstack([powers, -powers]) + random.normal(0, 0.1, (9, 200))
    rows = 2 ** (np.sort(powers) if ordered else powers) * random.choice([-1, 1], powers.shape)
    rows = rows.astype(dtype)
    result = wf.prod(rows if axis else rows.T.copy(), axis)
    # float64 has no wider type to multiply in, so each factor may cost a rounding.
    allowed = 1 if dtype.itemsize < 8 else rows.shape[1]
    for got, row in zip(result, rows.astype("f8"), strict=True):
        assert exact.ulps(got, math.prod(map(Fraction, row))) <= allowed


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("geometry", ["rows", "columns", "short rows"])
@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    centre=st.sampled_from([3, 800, -800, 30_000]),
    width=st.sampled_from([0, 1e-3, 1, 30]),
    ordered=st.booleans(),
)
def test_logsumexp(dtype, geometry, seed, centre, width, ordered):
    shape, axis = SMALL[geometry]
    x = np.random.default_rng(seed).uniform(centre, centre + width, shape).astype(dtype)
    x = np.sort(x.astype("f8"), axis).astype(dtype) if ordered else x
    with mpmath.workprec(120):
        expected = mpmath.log(mpmath.fsum(map(mpmath.exp, exact.slices(x, axis)[-1].tolist())))
    assert exact.ulps(wf.logsumexp(x, axis)[-1], as_fraction(expected)) <= 4


def test_logsumexp_of_slowly_rising_data_does_not_drift():
    x = np.linspace(-1, 0, 3000)
    with mpmath.workprec(120):
        expected = as_fraction(mpmath.log(mpmath.fsum(map(mpmath.exp, x.tolist()))))
    by_group = wf.reduce(x.repeat(2), "logsumexp", by=np.arange(6000) % 2, groups=20_000)
    down_columns = wf.scan(x[:, None].repeat(8, 1), "logsumexp", 0)
    assert exact.ulps(by_group[0], expected) <= 4
    assert exact.ulps(down_columns[-1, 0], expected) <= 4


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_logsumexp_keeps_a_small_rest_beside_its_peak(dtype):
    x = np.full(1_000_003, -60, dtype)
    x[777_777] = 0
    with mpmath.workprec(120):
        expected = mpmath.log1p((x.size - 1) * mpmath.exp(-60))
    assert exact.ulps(wf.logsumexp(x), as_fraction(expected)) <= 4
