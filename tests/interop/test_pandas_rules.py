"""Each rule against pandas, over dtypes, missing values and axes."""

import os
import re
import zlib

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

pd = need("pandas")

from support.frames import check, is_error, outcome  # noqa: E402

#: How many draws each step gets.
DRAWS = int(os.environ.get("WARPFOLD_PANDAS_DRAWS", "2"))
DTYPES = ["f8", "f8", "f4", "i8", "i8", "i4", "i1", "u1", "u8", "?"]
NUMBERS = [2, 0, -1, 300, 0.1, 2.0, np.nan, True, np.float64(0.1), np.float32(3), np.int64(2)]

# `x` and `y` are two Series or two frames, `s` a Series along their rows, and `c` a number.
STEPS = """
x + y; x - c; c * x; x / y; x // y; c // x; x % y; x % c; x ** c; x ** abs(y); x - s.max()
s.mean() / x; x * s.sum(); x == y; x < c; c >= x; x > s.mean(); x & y; x | c; x ^ (y > 0); ~x; -x
+x; abs(x); x.abs(); x.rsub(c); x.div(s, axis=0); x.rfloordiv(s, axis=0); x.ge(s, axis=0)
x - x.mean(); x.max() - x; x == x.min(); x * np.array(y); np.exp(x); np.maximum(x, y)
np.add(x, c); np.hypot(c, x); np.isnan(x); np.logical_and(x, y); np.sign(x); np.floor_divide(x, y)
x.round(); round(x / 7, 2); x.round(-1); x.isna(); pd.notna(x); x.astype("f4"); x.astype(int)
x.astype(bool); x.astype("u1"); s.between(c, 3, inclusive=side); x.clip(c, 2); x.clip(upper=y)
x.clip(s.max(), s.min()); x.clip(s, axis=0); x.clip(x.min() + 1, axis=last); np.clip(x, 0, c)
x.where(y > 0); x.where(x > -9, c); x.mask(y > 0, c); x.mask(x < 0, y); x.where(y > 0, s, axis=0)
x.where(y > 0, s.max()); x.fillna(c); x.fillna(x.mean()); x.fillna(y); x.shift(n); x.diff(n)
x.shift(n, fill_value=c); x.pct_change(n); x.cumsum(axis=axis, skipna=skip); np.cumsum(x)
x.cumprod(axis=axis, skipna=skip); x.cummax(axis=axis, skipna=skip); x.cummin(axis, skip)
x.sum(axis=axis, skipna=skip, min_count=k); x.prod(axis=axis, skipna=skip, min_count=k)
x.mean(axis=axis, skipna=skip); x.var(axis=axis, skipna=skip, ddof=k); x.std(axis=axis, ddof=k)
x.sem(axis=axis, skipna=skip, ddof=k); x.min(axis=axis, skipna=skip); x.max(axis=axis); x.count()
x.any(axis=axis, skipna=skip); x.all(axis=axis, skipna=skip); x.skew(axis=axis, skipna=skip)
x.kurt(axis=axis, skipna=skip); x.idxmax(axis=axis, skipna=skip); x.idxmin(axis=axis)
x.agg(["sum", "count", "std"]); x.agg(["min", "max"]); x.agg("mean", axis=axis); np.mean(x)
np.std(x, axis); np.sum(x); np.all(x); np.nanmax(x); np.where(x > 0, x, y); np.array(x * 1)
s.cov(s * s, ddof=k); s.corr(s.shift(), min_periods=k); s.dot(s); x @ x.max(); x[s > c]
x[s > c].sum(axis=axis, min_count=k); x[s > c].max(); x[s > c].var(); x[s > 0].cummin()
x.loc[s > c].idxmax(); x[(m := s > 0)].where(y[m] > 0); x[(m := s != 0)].div(s[m], axis=0).mean()
x.dropna(); x.dropna().mean(axis=axis); x[s > c].agg(["count", "sum"]); x[s > 0].astype(int)
(x * 1).iloc[n:]; (s * 1).iloc[n]; (x * 1).tail(n); (x * 1)[::-2]; x.copy(); (x * 1).values
"""
STEPS = [step.strip() for line in STEPS.split("\n") for step in line.split(";") if line]


def column(random, dtype, rows):
    values = random.integers(-3, 4, rows)
    if dtype[0] != "f":
        return (abs(values) if dtype[0] == "u" else values).astype(dtype)
    values = (values + random.choice([0, 0.25, 0.3], rows)).astype(dtype)
    values[random.random(rows) < random.choice([0, 0.3, 0.3, 1])] = np.nan
    return values


def drawn(random):
    """The variables of a step."""

    def pick(choices):
        return choices[random.integers(len(choices))]

    rows, shape = pick([1, 9, 9, 9, 9]), pick(["series", "series", "block", "mixed"])
    index = pd.Index([f"r{n}" for n in range(rows)], name="row")

    def labelled(shape, name):
        if shape == "series":
            return pd.Series(column(random, pick(DTYPES), rows), index, name=name)
        dtypes = [pick(DTYPES)] * 4 if shape == "block" else [pick(DTYPES) for _ in range(4)]
        return pd.DataFrame(
            {n: column(random, x, rows) for n, x in zip("abcd", dtypes, strict=True)}, index
        )

    last = int(shape != "series")
    return {
        "x": labelled(shape, "x"),
        "y": labelled(shape if shape == "series" else pick(["block", "mixed"]), pick("xy")),
        "s": labelled("series", "s"),
        "c": pick(NUMBERS),
        "n": pick([1, 2, -1, -3]),
        "k": pick([0, 1, 1, 3]),
        "axis": pick([0, last, last, None]),
        "last": last,
        "skip": pick([True, True, False]),
        "side": pick(["both", "left", "right", "neither"]),
    }


def is_refused(step, variables):
    function = eval(f"lambda {', '.join(variables)}: {step}", {"np": np, "pd": pd})
    if step.startswith("np.") and is_error(outcome(function, variables.values())):
        return True  # It then has NumPy's meaning.
    try:
        check(function, lambda: [*variables.values()], strict=True, tolerance=1e-6)
    except wf.TraceError:
        return True
    except AssertionError as error:
        error.add_note(f"{step} with {variables}")
        raise
    return False


@pytest.mark.parametrize("step", STEPS)
def test_a_step_is_right_or_refused(step):
    """Only `strict` records steps on so few elements. Each must compile for some draw."""
    random, compiled = np.random.default_rng(zlib.crc32(step.encode())), 0
    for _ in range(DRAWS + 40):
        compiled += not is_refused(step, drawn(random))
        if compiled == DRAWS:
            break
    assert compiled


def oddities(variables):
    """Operands and options that most rules must leave to pandas."""
    s, index = variables["s"], variables["s"].index
    frame = pd.DataFrame({"a": s, "b": "text", "c": pd.Timestamp(0), "d": s.astype("Float64")})
    others = [s.astype("Float64"), s.astype(str), s.astype("f2"), s * 1j, s.iloc[::-1], s.iloc[:0]]
    others += [s, s.to_frame(), frame, frame[["b", "a"]], s.astype(object), s.astype("category")]
    constants = [None, "a", pd.NA, pd.NaT, 1j, 2**70, 1.5, -1, np.array(2), np.float16(1), (0,), {}]
    constants += [list(range(len(s))), np.arange(len(s)), np.ones((len(s), 4)), index, slice(2)]
    return (
        dict.fromkeys("xys", others)
        | dict.fromkeys(("n", "k", "axis", "skip"), constants)
        | {"c": others + constants, "y": others + constants}
    )


@pytest.mark.parametrize("step", STEPS)
def test_an_odd_operand_is_right_or_refused(step):
    random = np.random.default_rng(zlib.crc32(step.encode()))
    for _ in range(DRAWS):
        odd = oddities(variables := drawn(random))
        name = random.choice([x for x in odd if re.search(rf"\b{x}\b(?!=)", step)])
        variables[name] = odd[name][random.integers(len(odd[name]))]
        is_refused(step, variables)
