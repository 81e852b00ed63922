"""`median`, `quantile` and `rolling` against pandas, over options, dtypes and missing values."""

import os
import zlib

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

pd = need("pandas")

from support.frames import check, is_error  # noqa: E402

#: How many draws of each step must compile.
DRAWS = int(os.environ.get("WARPFOLD_PANDAS_DRAWS", "1"))
ROWS = 24
SOURCES = ["df", "df", "df.assign(a=df.a * 2)", "df.assign(b=df.b * 1)[df.i > 0]"]
# `s` is a Series, `x` a frame, and `w` a window's arguments.
STEPS = """
s.median(skipna=skip); x.median(skipna=skip); x.median(axis=1); x.median(axis=None)
x.agg(["median", "max"]); df.median(numeric_only=True); np.median(s); np.nanquantile(s, q)
s.quantile(q, how); s.quantile([q, 0.5], how); s.quantile(np.array([q]))
x.quantile(q, 0, False, how); s.rolling(**w).kurt()
x.quantile([1, q], interpolation=how); x.quantile(q, axis=1); x.quantile([q, 0.2], axis="columns")
df.quantile(numeric_only=True); s.rolling(**w).sum(); x.rolling(**w).mean(); s.rolling(**w).var(k)
s.rolling(**w).std(); s.rolling(**w).min(); x.rolling(**w).b.max(); x.rolling(**w).count()
s.rolling(**w).median(); s.rolling(**w).quantile(q, how); s.rolling(**w).skew()
s.rolling(**w).cov(x.b, ddof=k); x.rolling(**w).corr(s); df.rolling(**w).sum(numeric_only=True)
df[["a", "then", "b"]].rolling(on="then", **w).mean(); df.rolling(on="then", **w)["a"].median()
"""


def listed(text):
    return [step.strip() for line in text.split("\n") for step in line.split(";") if line]


def drawn(random, step):
    """A function that takes the step, and its frame."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def column():
        dtype = np.dtype(pick("f8", "f8", "f8", "f4", "i8", "i1", "?"))
        values = random.integers(0, pick(3, 120), ROWS).astype(dtype)
        if dtype.kind == "f":
            values[random.random(ROWS) < pick(0, 0.3)] = np.nan
            values[5] = pick(1, np.inf) if "rolling" in step else 1
        return values

    def times():
        seconds = np.sort(random.integers(0, pick(12, 60), ROWS))
        return pd.to_datetime(seconds, unit="s", utc=True).as_unit(pick("s", "ns"))

    frame = pd.DataFrame({"a": column(), "then": times(), "b": column()}, times().rename("when"))
    frame["i"], frame.attrs["source"] = random.integers(0, 4, ROWS), "drawn"
    window = {"window": pick(1, 4, 5, 40, "1s", "5s", "6s"), "center": pick(False, False, True)}
    window |= {"closed": pick(None, None, "left", "both", "neither")}
    window |= {"min_periods": pick(None, None, 0, 1, 3)}
    how = pick("linear", "linear", "lower", "higher", "midpoint", "nearest")
    text = f"""def function(df):
    df, k, skip, q = {pick(*SOURCES)}, {pick(0, 1, 2)}, {pick(True, False)}, {pick(0, 0.25, 0.7, 1)}
    s, x, w, how = df.a, df[["b", "a"]], {window}, {how!r}
    return {step}"""
    exec(text, scope := {"np": np, "pd": pd})
    return scope["function"], frame, text


def compiles(random, step):
    function, frame, text = drawn(random, step)
    try:
        return not is_error(check(function, lambda: [frame.copy()], strict=True, tolerance=1e-6))
    except wf.TraceError:
        return False
    except AssertionError as error:
        error.add_note(f"{text}\n{frame.dtypes.to_dict()}")
        raise


@pytest.mark.parametrize("step", listed(STEPS))
def test_a_step_is_right_or_refused(step):
    random, compiled = np.random.default_rng(zlib.crc32(step.encode())), 0
    for _ in range(2 * DRAWS + 8):
        compiled += compiles(random, step)
        if compiled == DRAWS:
            break
    assert compiled


def series():
    random = np.random.default_rng(0)
    times = pd.to_datetime(np.sort(random.integers(0, 40, 50)), unit="s").as_unit("s")
    return [pd.Series(random.normal(size=50), times, name="s")]


@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
@pytest.mark.parametrize("center", [False, True])
def test_the_ends_of_windows(center, closed):
    def sums(s):
        return [s.rolling(w, 0, center, closed=closed).sum() for w in (3, 4, "3s", "4s")]

    assert not is_error(check(sums, series, strict=True))


@pytest.mark.parametrize(
    "function",
    [
        lambda s: (s * 2).rolling(-1).mean(),
        lambda s: (s * 2).rolling(3, min_periods=4).mean(),
        lambda s: (s * 2).rolling("1ME").mean(),
        lambda s: s.rolling(3).cov(3),
        lambda s: (s * 2).quantile(2),
        lambda s: (s * 2).quantile(0.5, "middle"),
    ],
)
def test_errors_are_those_of_pandas(function):
    assert is_error(check(function, series, strict=True))


@pytest.mark.parametrize(
    "function",
    [
        lambda s: (s * 2).rolling(0).sum(),
        lambda s: (s * 2).rolling(3, step=2).sum(),
        lambda s: (s * 2).rolling(3).apply(np.ptp, raw=True),
        lambda s: (s * 2)[::-1].rolling("3s").sum(),
        lambda s: (s * 2).to_frame().assign(n=s + 1).rolling(3, on="n").sum(),
        lambda s: (s * 2).to_frame().assign(n=s + 1).rolling(3).corr(),
        lambda s: (s * 2).groupby(s > 0).rolling(3).sum(),
        lambda s: (s * 2).to_frame().quantile(0.5, interpolation="lower", method="table"),
        lambda s: (s * 2).quantile([]),
    ],
)
def test_the_rest_runs_in_pandas(function, monkeypatch):
    monkeypatch.setattr("warpfold.interop.pandas.dialect._FEWEST", 0)
    assert not is_error(check(function, series))
    with pytest.raises(wf.TraceError):
        wf.fuse(function, strict=True)(*series())


def test_what_would_be_slower_is_left_to_pandas(monkeypatch):
    monkeypatch.setattr("warpfold.interop.pandas.dialect._FEWEST", 0)
    by_count = wf.fuse(lambda s, count: s.groupby(np.arange(len(s)) % count).median())
    assert "pandas's median" not in by_count.explain(*series(), 2)
    assert "pandas's median of groups that" in by_count.explain(*series(), 25)
    assert "pandas's std over" in wf.fuse(lambda s: s.rolling("3s").std()).explain(*series())
