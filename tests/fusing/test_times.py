"""Dates and time spans under `fuse`, against the undecorated function."""

import warnings

import numpy as np
import pytest
from support.times import NAT, TOP, assert_identical, exact, times
from support.tracing import fuse_strictly

import warpfold as wf

TICKS = [[5, NAT, -8, 2], [1, 7, 7, -18], [NAT] * 4]
MASK = np.array([True, False, True, True])
COMPILED = """
t.min()
np.max(t, 0)
np.amax(a=t, axis=1, keepdims=True)
t[1].max()
t[:, ::-2].min(1)
t.max(1)[1:]
t.max(1).argmin()
np.nanmin(t, 1)
np.nanmax(t)
np.ptp(t, 1)
t.argmax(1)
t.argmin()
np.nanargmax(t, 1)
t.sum(1)
np.nansum(t, 1)
t.mean(1)
np.nanmean(t, 1)
t.mean(1, where=mask)
t.sum(1, where=~mask, initial=3)
t.max(1, where=mask, initial=np.array(4500, t.dtype.char + "8[ms]")[()])
t.max(1, where=mask, initial=t[1].min())
t.max(1, where=mask)
t.max(initial=1.5)
t.argmax((0, 1))
t.max(2)
t[:0].max()
t[:0].argmax()
t[:0].sum(0)
t[:0].mean(0)
"""
LEFT_TO_NUMPY = """
t.var()
t.any()
t.sum(dtype="i8")
t.max(0, out=t[0].copy())
t.max(1) - t.min(1)
t[1].max() > t[1, 0]
t.max(1).astype("i8")
t.max(1).view("i8")
t.max(1).imag
t.max(1).conj()
np.isnat(t.max(1))
np.nansum(t.max(0)[mask])
np.count_nonzero(t.max(1))
np.where(mask, t.max(0), t[1])
np.concatenate([t.max(0), t[1]])
np.maximum.reduce(t, 1)
max(t[1])
t[:, mask].max(1)
t[t.argmax(0)].T
np.diff(t[1]).max()
"""


def outcome(function, *args):
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(*args)
        except Exception as error:
            return error


def assert_as_numpy(fuse, expression, dtype):
    function, args = eval(f"lambda t, mask: {expression}"), (times(TICKS, dtype), MASK)
    got, expected = outcome(fuse(function), *args), outcome(function, *args)
    if isinstance(expected, Exception):
        assert (type(got), str(got)) == (type(expected), str(expected))
    else:
        assert_identical(got, expected)


@pytest.mark.parametrize("dtype", ["M8[s]", ">m8[s]"])
@pytest.mark.parametrize("expression", COMPILED.strip().splitlines())
def test_numpys_spellings_compile(expression, dtype):
    assert_as_numpy(fuse_strictly, expression, dtype)
    assert_as_numpy(wf.fuse, expression, dtype)


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[s]"])
@pytest.mark.parametrize("expression", LEFT_TO_NUMPY.strip().splitlines())
def test_other_steps_run_in_numpy(expression, dtype):
    assert_as_numpy(wf.fuse, expression, dtype)


@pytest.mark.parametrize("fuse", [wf.fuse, fuse_strictly])
def test_nothing_wraps(fuse):
    x = times([TOP, TOP - 2, -5], "m8[ns]")
    assert_identical(fuse(lambda x: x[:2].mean())(x), times(TOP - 1, "m8[ns]")[()])
    for function in (lambda x: x.sum()), (lambda x: np.ptp(x)):
        with pytest.raises(OverflowError):
            fuse(function)(x)


@pytest.mark.parametrize("fuse", [wf.fuse, fuse_strictly])
def test_named_functions_keep_their_meaning(fuse):
    t, held = times(TICKS, "M8[s]"), times(TICKS, "m8[s]")

    def function(t, x):
        r = wf.reduce(t, ["mean", "argmax"], 1, where=x > 0, skipna=True)
        return r.mean, r.argmax, wf.nanmean(t[0]), wf.nansum(held, 1, where=x > 0)

    options = {"where": MASK, "skipna": True}
    expected = (
        *(exact(t, name, 1, **options) for name in ("mean", "argmax")),
        exact(t[0], "mean", skipna=True),
        exact(held, "sum", 1, **options),
    )
    for pair in zip(fuse(function)(t, MASK - 0.5), expected, strict=True):
        assert_identical(*pair)


def test_a_statistic_is_taken_before_a_later_write():
    @wf.fuse
    def replace_latest(t):
        latest = t.max()
        t[1:][0] = t[0]
        return latest, t.max()

    t = times([1, 9, 4], "M8[D]")
    assert replace_latest(t) == tuple(times([9, 4], "M8[D]")) and t[1] == t[0]


def test_results_have_numpys_layout():
    t = np.asfortranarray(times(np.arange(24).reshape(2, 3, 4), "M8[D]"))
    assert fuse_strictly(lambda t: t.max(1))(t).strides == t.max(1).strides
