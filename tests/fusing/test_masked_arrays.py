"""Inside `fuse`, a masked array means what it means outside, down to the data under its mask."""

import copy
import warnings

import numpy as np
import pytest
from fusing.oracle import compiled, outcome

import warpfold as wf
from warpfold.frontends.numpy.table import NUMPY

ma = np.ma

VALUES = np.array([[3, 9, -2, 0, 7], [1, 2, 3, 4, 5], [8, 8, 1, -4, 2], [5, -1, 6, 6, 0]])
#: A row and a column are masked whole, and one row keeps a single element.
SOME = np.array([[0, 1, 0, 0, 1], [1, 1, 1, 1, 1], [1, 1, 1, 0, 1], [0, 0, 0, 0, 1]], bool)
WILD = np.where(VALUES == 6, np.nan, np.where(VALUES == -2, np.inf, VALUES / 2))
ARRAYS = {
    "float64": ma.array(VALUES / 2, mask=SOME),
    "float32": ma.array(VALUES / 2, np.float32, mask=SOME, fill_value=-99),
    "int16": ma.array(VALUES, np.int16, mask=SOME),
    "not finite": ma.array(WILD, mask=np.eye(4, 5)),
    "nomask": ma.array(WILD),
    "float32, nomask": ma.array(VALUES / 2, np.float32),
    "float32, none masked": ma.array(VALUES / 2, np.float32, mask=False),
    "none masked": ma.array(WILD, mask=False),
    "all masked": ma.array(VALUES / 2, np.float32, mask=True),
    "hard": ma.array(VALUES / 2, mask=SOME, hard_mask=True),
}
OTHER = ma.array(VALUES[::-1] / 4, mask=np.eye(4, 5)[::-1])

#: `x` is each of the arrays in turn, `y` another masked array, and `p` a plain one.
COMPILED = """
x + y, x - 273.15, 2 * x, p - x, x[0] * y, x * np.float32(2), HELD + x, p * HELD
x / y, 1 / x, x // y, x % y, x % 2, p / x
x**2, x**y, y**0.5, 2.0**x, p**x
x > y, x == 1, x != y, p <= x, 1 < x, (x > 0) & (y > 0), ~(x > 0)
np.float32(2) - x, p.sum() / x, p.max() > x
x + ma.masked, p - ma.masked
-x, abs(x), np.exp(x), np.isnan(x), x.round(1), x.conj(), x.real, x.imag
np.sqrt(x), np.log(x), np.arcsin(x), np.arctanh(x), np.arccosh(x), np.tan(x)
np.add(x, 2), np.add(x, x), np.maximum(x, y), np.divide(y, x), np.power(y, 0.5), np.hypot(p, x)
ma.exp(x), ma.abs(x), ma.sqrt(x), ma.log(p), ma.add(p, 2), ma.divide(p, x), ma.power(p, 2)
x.clip(0, 1), np.clip(x, None, y), np.diff(x), ma.diff(x, 2, 0), x.astype("f4")
x.sum(), x.sum(0), np.sum(x, 1, keepdims=True), x.prod(1), ma.sum(x, 1), ma.sum(p, 0)
x.min(), x.max(1), np.min(x, 0), ma.max(x, 0), x.ptp(1), x.argmin(), np.argmax(x, 1)
x.any(), x.all(1), np.any(x > 2, 0), x.count(), x.count(0), x[0].count(0), ma.count_masked(x, 1)
x.mean(), x.mean(0), np.mean(x, 1), ma.mean(x, 1), x.mean(1, float)
x.var(), x.var(0), np.var(x, 1, ddof=1), x.std(), x.std(1), ma.std(x, 0, ddof=1)
x.cumsum(), x.cumsum(0), np.cumprod(x, 1), x.anom(), x.anom(1)
np.nansum(x), np.nansum(x, 1), np.nanmax(x), np.nanmax(x, 0), np.nanmin(x, 1), np.nanmean(x, 0)
np.nanmean(x)
np.average(x, 0), np.average(x, 1, p[0]), np.average(x, weights=p), np.average(p * x, 0)
ma.average(x, 0), ma.average(x, 1, p[0]), ma.average(x, weights=y), ma.average(p, 0, x)
(x - x.mean()) / x.std(), x - x.max(), x.min() - x, p * x.sum(), x > x.mean()
x.sum() / x.count(), np.sqrt(x.var()), x.max() - y.min() > 1, -x[0, 1], x[0, 0] * 2
((x - x.mean(0)) ** 2).sum(1), (x**2).mean(1), (x**2).var(0), (x**2).std(0), (x > 0).mean(1)
(x**2).mean(), (x**2).std(), (x**2).var(), (x**2).min(0), (x**2)[0], (x > 0).count(), (x > 0).mask
np.maximum(x, 0).mean(0), np.maximum(x, 0).std(1), (x > 1).max(0)
x.T[1:], x.reshape(2, 10), x[[2, 0]], x[1, 1], x[0, 0], x.ravel(), x[:, None], np.flip(x, 0)
np.roll(y, 2), x.take([1, 0], 1), x.repeat(2, 0), x.copy(), x.flatten(), np.swapaxes(x * 2, 0, 1)
np.take_along_axis(x, x.data.argmax(1)[:, None], 1), np.take_along_axis(y, np.array([[1, 0]]), 1)
x.mask, x.data, x.fill_value, x.filled(), x.filled(-1), ma.getmaskarray(x), ma.getdata(x * 2)
(x * 2).filled(), (x / y).filled(0), x.mean(0).filled(np.nan), (x.min(0) / 2).filled()
np.zeros_like(x), np.ones_like(x, bool), np.asarray(x * 2), np.array(x), np.asanyarray(x)
np.where(x > 0, x, 0), np.where(p > 0, ma.masked, p), np.select([x > 1], [x * 2], -1)
np.linalg.norm(x), np.linalg.norm(x - y, axis=1), np.dot(x[0], y[3]), np.outer(x[0], y[0])
np.count_nonzero(x), np.count_nonzero(x, axis=0), p[x > 1].sum()
ma.where(x > 0, x, 0), ma.where(p > 0, ma.masked, x), ma.where(y > 0, p, -p).mean(0)
ma.dot(x, y[0]), ma.dot(x[0], y[3]), x.dot(p[0]), np.sqrt(ma.dot(y[0], y[0]))
ma.concatenate([x, p]), ma.vstack([x, y]), ma.stack([x, p], 1), ma.column_stack([x[0], p[0]])
ma.masked_less(x, 0), ma.masked_equal(p, 6), ma.masked_where(y > 1, x), ma.masked_invalid(x)
ma.masked_greater(x.data, 99).mean(0), ma.masked_outside(x, 3, 0), ma.masked_inside(p, 0, 3).std()
ma.array(p, mask=p > 2), ma.masked_array(p * 2, p > 2, fill_value=0).mean(0), ma.array(p + 1)
d = x * 1.0; d += y; d -= 1; d *= p; d /= y; r = d
d = x * 1.0; d -= d.mean(); d /= p; r = d
d = x.copy(); d[d < 0] = ma.masked; d[1, 0] = 5; d[0, 0] = ma.masked; d[2:] = y[2:]; r = d
d = y.copy(); d[x < 1] = 0; d[p > 5] = 1; d[2:] += x[2:]; r = d
d = x.copy(); d.mask = p > 1; r = d
d = p * 1.0; d += x; d[x > 1] = 0; d[0] = y[0]; r = d
"""
OTHERS = """
np.concatenate([x, y]), np.stack([x, y]), np.column_stack([x[0], y[0]]), np.append(x, y)
np.dot(x, y[0]), np.einsum("ij,ij->i", x, y), np.tensordot(x, y[0], 1), np.trapezoid(x)
x @ y[0]
((x[:, :4] @ y[0, :4]) % 7)[1:]
np.ptp(x, 0), np.add.reduce(x), np.maximum.accumulate(x), np.nanstd(y, 0), np.nan_to_num(x)
np.isclose(x, y), np.allclose(x, x), np.array_equal(x, x), np.tile(x, 2), np.pad(x, 1), np.tril(x)
np.fft.rfft(x - x.mean()), np.sort(x * 2), ma.median(x, 0) + 1, x.compressed(), x[x > 1]
x.sum(where=p > 0)
x[0, 0, ...], (x * 2)[:1, :1].squeeze(), ma.array(p.sum()), ma.where(p.sum() > 0, p.max(), 0)
ma.array(p * 2, mask=None), ma.array(p * 2, mask=False), ma.array(p * 2, mask=ma.nomask)
d = np.array(x, copy=None); d[0] = 1; r = x.sum(out=None)
wf.sum(x**2, 1), wf.cumsum(np.maximum(x, 0)), wf.max(x, 0) + 1, hasattr(x * 2, "_mask")
x.var(1, ddof=2), x.max(0, fill_value=0), x.astype("f2").sum(0), np.full_like(x, 3), divmod(x, 2)
x.view(np.ndarray), (x * 2).view(ma.MaskedArray), np.array([x, y]), p[y.astype(int) % 2]
sum(x), max(x[0]), any(x[1]), [*x[0]], x.tolist(), np.add(x, 1, out=p * 1.0)
s = x.max(); r = type(s), isinstance(s, np.floating), s.dtype, np.isscalar(s), s is ma.masked
s = x.sum(); r = ma.is_masked(s), ma.isMaskedArray(s), hasattr(s, "mask"), bool(s), str(s)
r = (x > 0).any() & (y > 0).all()
r = 3 ** ma.array([2, -1], mask=[0, 1]) ** (p[0, :2] > 0)
d = x.astype("u1"); d += 1; r = d
d = x * 1.0; d **= 2; d %= 3; r = d
d = x.copy(); d[d < 3] = 0; d[p > 4] = 1; r = d
d = x.copy(); e = d[1:]; e[0] = ma.masked; r = d, e
d = x.copy(); e = d[1:]; d[2] = ma.masked; r = d, e
d = np.exp(x); d[0] = ma.masked; r = d, x.count()
d = x * 2; e = np.abs(-d); e[0] = 1; f = np.log(d); f[3] = ma.masked; r = d, e, f
d = x * 2; e = d.round(); d[0] = ma.masked; r = d, e
d = x.filled(0); d[0] = 1; r = d, x.sum()
d = x * 2; e = d.filled(0); e += 1; r = d, e
m = p > 2; d = ma.array(p * 2, mask=m); d[0] = ma.masked; r = d, m
m = p > 2; d = ma.array(p, mask=m); m[0] = True; r = d.sum()
d = x * 2; d.data[0] = 1; ma.getmaskarray(d)[1] = False; r = d
a = x.sum(); float(a); x[0] = ma.masked; r = x.sum()
a = x * 2; x.fill_value = 7; ma.harden_mask(x); r = a, x * 2
"""


def assert_identical(got, expected, path="result"):
    assert type(got) is type(expected), path
    if isinstance(expected, tuple | list):
        for at, pair in enumerate(zip(got, expected, strict=True)):
            assert_identical(*pair, f"{path}[{at}]")
    elif isinstance(expected, ma.MaskedArray) and expected is not ma.masked:
        for name in ("data", "mask", "fill_value", "hardmask"):
            assert_identical(getattr(got, name), getattr(expected, name), f"{path}.{name}")
    elif isinstance(expected, np.ndarray | np.generic) and expected is not ma.masked:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), path
        np.testing.assert_allclose(got * 1.0, expected * 1.0, 2e-6, 1e-6, err_msg=path)
    else:
        assert got is expected or got == expected or (got != got and expected != expected), path


def check(line, x, **options):
    body = line if "r = " in line else f"r = {line}"
    function = compiled(f"def f(x, y, p):\n {body}\n return r", ma=ma, wf=wf, HELD=OTHER.copy())
    observed = []
    for each in (wf.fuse(function, **options), function):
        args = copy.deepcopy((x, OTHER, VALUES))
        with warnings.catch_warnings(action="ignore"):
            observed.append((outcome(each, *args), args))
    assert_identical(*observed)
    return observed[1][0]


@pytest.mark.parametrize("line", COMPILED.strip().splitlines())
def test_an_everyday_step_compiles(line):
    assert not isinstance(check(line, ARRAYS["float64"], strict=True), type)


@pytest.mark.parametrize("kind", ARRAYS)
@pytest.mark.parametrize("line", [*COMPILED.strip().splitlines(), *OTHERS.strip().splitlines()])
def test_a_step_does_the_same(line, kind):
    check(line, ARRAYS[kind])


class Tagged(ma.MaskedArray):
    pass


def test_a_subclass_is_kept():
    check("x + 1, x[1:], x.sum(0), np.exp(x)", ARRAYS["float64"].view(Tagged))


#: Their results are unset, or cannot be compared.
SKIPPED = ("empty", "empty_like", "masked_all", "masked_all_like", "ids", "mvoid", "ndenumerate")
FUNCTIONS = [
    *(f"ma.{x}" for x in ma.__all__ if x.islower() and callable(getattr(ma, x))),
    *(f"np.{x.__name__}" for x in NUMPY.rules if getattr(np, x.__name__, None) is x),
]


@pytest.mark.parametrize("name", [x for x in sorted(set(FUNCTIONS)) if x[3:] not in SKIPPED])
def test_any_function_does_the_same(name):
    for arguments in (
        "x",
        "x, y",
        "p, x",
        "x, 1",
        "[x, p]",
        "x > 1, y, x",
        *["p"] * ("ma." in name),
    ):
        check(f"{name}({arguments})", ARRAYS["float32"])


def test_a_ufunc_of_one_array_twice_shares_its_mask():
    def masking(x):
        np.add(x, x)[0] = ma.masked
        return x.sum()

    def outcome_of(function):
        x = ma.array([1.0, 2, 3, 4], mask=[0, 1, 0, 0])
        return function(x), x.mask.tolist()

    assert outcome_of(wf.fuse(masking)) == outcome_of(masking)
