"""`groupby` and `resample` against pandas, over keys, options, dtypes and missing values."""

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
ROWS = 12
SOURCES = ["df", "df", "df.assign(a=df.a * 2, i=df.i + 1)", "df.assign(b=-df.a)[df.i > 0]"]
KEYS = """"i"; "text"; "gappy"; "kind"; ["text", "i"]; ["kind", "gappy"]; x.i % 2; x.text; "when"
level=0; [x.a > 0, "text"]; np.array(x.i); pd.Grouper(freq="5D")"""
SELECTIONS = ['["a"]', ".b", '[["b", "a"]]', '[["a", "b"]]']
# `g` has a selection, and `whole` none.
STEPS = """
g.sum(); g.sum(min_count=k, skipna=skip); g.prod(min_count=k); g.mean(skipna=skip); g.var(ddof=k)
g.std(skipna=skip); g.sem(ddof=k); g.min(skipna=skip); g.max(); g.count(); g.size(); whole.size()
g.any(skipna=skip); g.all(); g.idxmax(); g.idxmin(); whole.mean(numeric_only=True); whole.count()
g.agg("std", ddof=k); g.agg(["sum", "size", "max"]); whole.agg({"b": "min", "a": "mean"})
whole.agg({"a": ["count", "var"], "i": "sum"}); whole.a.agg(low="min", total="sum")
whole.agg(n=("text", "count"), top=pd.NamedAgg("b", "max"), rows=("i", "size"))
g.transform("mean"); g.transform("sum", min_count=k); g.transform("max"); g.transform("size")
g.transform("count"); g.transform("cumsum"); g.cumsum(skipna=skip); g.cumprod(); g.cummin()
g.median(skipna=skip); g.transform("median"); g.agg(["median", "max"]); g.cummax(skipna=skip)
whole.cumsum(numeric_only=True); x.a.groupby(x.text).mean()
x[["a", "b"]].resample(rule).sum(); x.a.resample(rule).max(); x.resample(rule).b.mean()
x.resample(rule).size(); x.b.resample(rule).agg(["count", "std"]); x.a.resample(rule).count()
x.resample(rule).agg({"a": "sum", "b": "var"}); x.resample(rule)[["a", "b"]].min()
"""
IN_PANDAS = """
g.quantile(); g.first(); g.agg(lambda v: v.max()); g.transform("rank"); whole.ngroups; len(g)
list(g); g.obj; g.head(1); g.shift(); whole.sum(); whole["none"]; whole.none; g.sum(wrong=1)
g.min(min_count=2)
"""


def listed(text):
    return [step.strip() for line in text.split("\n") for step in line.split(";") if line]


def drawn(random, step):
    """A function that takes the step, and its frame."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def column():
        values = random.integers(0, pick(4, 4, 120), ROWS).astype(
            pick("f8", "f8", "f4", "i8", "i1", "?")
        )
        if values.dtype.kind == "f":
            values[random.random(ROWS) < pick(0, 0.3)] = np.nan
        return values

    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(random.integers(0, 16, ROWS)), "D")
    columns = {
        "a": column(),
        "text": random.choice(list("zxy"), ROWS),
        "b": column(),
        "i": random.integers(0, 3, ROWS),
        "gappy": random.choice([2.5, 1, np.nan], ROWS),
        "kind": pd.Categorical(random.choice(list("ca"), ROWS), list("cba")),
    }
    frame = pd.DataFrame(columns, when.rename("when"))
    frame.attrs["source"] = "drawn"
    options = [
        f"{name}={pick(True, True, False)}" for name in ("sort", "dropna", "observed", "as_index")
    ]
    rule = pick("2D", "W")
    text = f"""def function(df):
    x, k, skip, rule = {pick(*SOURCES)}, {pick(0, 1, 3)}, {pick(True, True, False)}, {rule!r}
    whole = x.groupby({pick(*listed(KEYS))}, {", ".join(options)})
    g = whole{pick(*SELECTIONS)}
    return {step}"""
    exec(text, scope := {"np": np, "pd": pd})
    return scope["function"], frame, text


def compiles(random, step, **options):
    function, frame, text = drawn(random, step)
    try:
        return not is_error(check(function, lambda: [frame.copy()], tolerance=1e-6, **options))
    except wf.TraceError:
        return False
    except AssertionError as error:
        error.add_note(f"{text}\n{frame.dtypes.to_dict()}")
        raise


@pytest.mark.parametrize("step", listed(STEPS))
def test_a_step_is_right_or_refused(step):
    random, compiled = np.random.default_rng(zlib.crc32(step.encode())), 0
    for _ in range(2 * DRAWS + 8):
        compiled += compiles(random, step, strict=True)
        if compiled == DRAWS:
            break
    assert compiled


@pytest.mark.parametrize("step", listed(IN_PANDAS))
def test_any_other_step_has_pandas_answer(step, monkeypatch):
    monkeypatch.setattr("warpfold.interop.pandas.dialect._FEWEST", 0)
    random = np.random.default_rng(zlib.crc32(step.encode()))
    for _ in range(DRAWS):
        function, frame, _ = drawn(random, step)
        check(function, lambda frame=frame: [frame.copy()], tolerance=1e-6)


@pytest.mark.parametrize("keys", [[0, 0, 1, 1], [1, 0, 1, 0]])
@pytest.mark.parametrize("last", [4, np.nan, np.inf, 1e6 + 0.5])
def test_float32_dtypes_that_depend_on_the_data(keys, last, monkeypatch):
    monkeypatch.setattr("warpfold.interop.pandas.dialect._FEWEST", 0)

    def function(s):
        groups = s.groupby(np.array(keys))
        return groups.mean(), groups.std(), groups.sum(), groups.cumsum(), groups.var()

    assert not is_error(check(function, lambda: [pd.Series([1, 2, 3, last], dtype="f4")]))


def test_a_transform_stores_only_its_result():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"k": random.integers(0, 5, 300_000), "x": random.random(300_000)})
    fused = wf.fuse(lambda df: df["x"] - df.groupby("k")["x"].transform("mean"), strict=True)
    assert (
        fused.explain(frame).splitlines()[0].endswith((" B of temporaries", " KiB of temporaries"))
    )


def test_groups_that_are_returned_are_pandas_own():
    def function(df):
        df = df.assign(b=df.a * 2)
        groups = df.groupby("k")
        df["c"] = df.b + 1
        return groups, groups.b, groups["c"].sum()

    frame = pd.DataFrame({"k": [1, 0, 1], "a": [1.0, 2, 3]})
    found, expected = wf.fuse(function, strict=True)(frame), function(frame)
    assert [*map(type, found)] == [*map(type, expected)]
    assert found[2].equals(expected[2])
    assert all(found[at].median().equals(expected[at].median()) for at in (0, 1))
