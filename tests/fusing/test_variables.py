"""A pure function that only passes a float on is not traced again when the float changes."""

import gc
import math
import weakref

import numpy as np
import pytest
from support.exact import assert_same

import warpfold as wf

X = np.linspace(-2, 3, 12).reshape(3, 4)
HALF = 0.5
VALUES = [0.25, 1.5, 2.5, 3.0, 2.0, HALF, 1.0, 0.0, -0.0, -1.0, 1e-320, 1e300, math.inf, math.nan]


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            return function(*args)
    except (ArithmeticError, ValueError, TypeError) as error:
        return type(error).__name__


def assert_as_if_traced(function, x, values):
    fused = wf.fuse(function)
    found = [outcome(fused, x, value) for value in values]
    for value, result in zip(values, found, strict=True):
        expected = outcome(wf.fuse(function), x, value)
        assert type(result) is type(expected)
        if isinstance(expected, str):
            assert result == expected
        else:
            assert_same(np.asarray(result), np.asarray(expected))


def scaled_in_place(x, a):
    y = x + 1.0
    y *= a
    return y


PASSING_ON = [
    lambda x, a: x * a,
    lambda x, a: (1 - a) * x + a / 3,
    lambda x, a: (a > x).sum(),
    lambda x, a: np.where(x > a, x, -a),
    lambda x, a: np.clip(x, -abs(a), a).max(),
    lambda x, a: x.clip(max=a),
    lambda x, a: np.maximum(x, np.exp(a)) * float(a),
    lambda x, a: x - math.atan(a) if isinstance(a, float) else x,
    lambda x, a: x.sum() if a is None else (x - a).sum(),
    scaled_in_place,
]


@pytest.mark.parametrize("function", PASSING_ON)
@pytest.mark.parametrize(("dtype", "kind"), [("f4", float), ("i2", float), ("f8", np.float64)])
def test_a_float_that_is_passed_on_is_a_variable(function, dtype, kind, traces):
    assert_as_if_traced(function, X.astype(dtype), list(map(kind, VALUES)))
    assert len(traces) == 3 + len(VALUES)


def guarded(x, a):
    try:
        return x * int(a)
    except BaseException:
        return x * 1


def with_a_default(x, a):
    try:
        gain = math.log(a - 1.5)
    except ValueError:
        gain = 7.0
    return x * gain


def raising_inside(x, a):
    with np.errstate(all="raise"):
        gain = np.sqrt(a)
    return x * gain


@pytest.mark.parametrize(
    "function",
    [
        with_a_default,
        raising_inside,
        lambda x, a: x * a if a < 2.2 else x + a,
        lambda x, a: x * (a or 7.0),
        lambda x, a: x * max(a, 2.0),
        lambda x, a: abs(x) ** a,
        lambda x, a: x * (a is HALF) * a,
        lambda x, a: x * (a in (2.0, 3.0)),
        lambda x, a: x * {2.0: 5}.get(a, 1),
        lambda x, a: x * len(f"{a:.0f}"),
        lambda x, a: x * np.array([a]),
        lambda x, a: x * (np.ones(4) * a),
        lambda x, a: x * np.float32(a),
        lambda x, a: x + np.full(4, a),
        lambda x, a: x * math.floor(a / 2),
        lambda x, a: x * (a // 2),
        lambda x, a: x * a.real,
        lambda x, a: x.var(ddof=a),
        lambda x, a: (x.sum(), a * 2)[1:] + (x.sum() * a,),  # noqa: RUF005
        lambda x, a: x * (1 / a),
        lambda x, a: x * a**0.5,
        lambda x, a: (math.log(a), x * a)[1],
        guarded,
    ],
)
def test_any_other_use_gives_what_tracing_does(function):
    assert_as_if_traced(function, X, VALUES)


def test_a_float_that_stays_the_same_may_be_used_in_any_way(traces):
    fused = wf.fuse(lambda x, power, *, gain: abs(x) ** power * gain)
    for power in (2.0, 0.5):
        for gain in VALUES[:6]:
            assert_same(fused(X, power, gain=gain), abs(X) ** power * gain)
    assert len(traces) == 4


def test_a_warning_that_the_function_silences_stays_silent():
    def quiet(x, a):
        with np.errstate(all="ignore"):
            return x * np.log(a)

    fused = wf.fuse(quiet)
    assert [fused(np.ones(1), a)[0] for a in (1.0, np.e, 0.0)] == [0, 1, -np.inf]


def test_the_second_trace_keeps_no_argument_alive():
    fused, x = wf.fuse(lambda x, a: (x * a).sum()), np.ones(3)
    alive = weakref.ref(x)
    gc.disable()
    try:
        assert [fused(x, 1.0), fused(x, 2.0)] == [3, 6]
        del x
        assert alive() is None
    finally:
        gc.enable()
