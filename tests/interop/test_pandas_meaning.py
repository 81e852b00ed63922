"""pandas's conventions under `fuse`: labels, errors, writes, shared memory and passes."""

import re

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

pd = need("pandas")

from support.corpus_frames import prices, sales  # noqa: E402
from support.frames import assert_same, check, is_error  # noqa: E402

from warpfold.fusing.session import SMALL  # noqa: E402
from warpfold.interop.pandas import dialect  # noqa: E402

ROWS = SMALL + 37


@pytest.fixture(autouse=True)
def these_frames_are_recorded(monkeypatch):
    monkeypatch.setattr(dialect, "_FEWEST", SMALL)


def frame():
    return [prices(ROWS).copy()]


def table():
    return [sales(ROWS).copy()]


def function_of(parameters, text):
    """Statements, of which the last gives the result."""
    *steps, result = text.split("; ")
    names = {"np": np, "pd": pd, "wf": wf}
    exec(f"def function({parameters}): {'; '.join([*steps, f'return {result}'])}", names)
    return names["function"]


def passes(function, *args):
    return len(set(re.findall(r"^pass \d+", wf.fuse(function).explain(*args), re.MULTILINE)))


@pytest.mark.parametrize("strict", [False, True])
def test_pandas_is_not_read_as_numpy(strict):
    s, df = pd.Series([1.0, np.nan, 5], [2, 1, 0]), pd.DataFrame({"a": [1.0, 3], "b": [10, 30]})
    assert wf.fuse(lambda s: np.mean(s), strict=strict)(s) == 3
    assert wf.fuse(lambda s: s[0], strict=strict)(s) == 5
    centred = wf.fuse(lambda df: df - df.mean(), strict=strict)(df)
    assert_same(centred, pd.DataFrame({"a": [-1.0, 1], "b": [-10.0, 10]}))


def test_nullable_columns_keep_their_logic_and_their_infinity():
    a, b = pd.Series([None], dtype="Int64"), pd.Series([9], dtype="Int64")
    assert wf.fuse(lambda a, b: (a > 5) | (b > 5))(a, b).tolist() == [True]
    assert wf.fuse(lambda s: (s / 2).max())(pd.Series([1, np.inf], dtype="Float64")) == np.inf


def test_integers_beside_floats_are_not_rounded():
    df = pd.DataFrame({"n": [2**60, 2**60 + 1], "x": [0.5, 0.25]})
    both = wf.fuse(lambda df: (df.idxmax(), df + 1), strict=True)
    assert both(df)[0].tolist() == [1, 0] and both(df)[1]["n"].tolist() == [2**60 + 1, 2**60 + 2]
    assert wf.fuse(lambda df: wf.argmax(df, axis=0))(df).tolist() == [1, 0]


def test_a_sum_is_more_accurate():
    s = pd.Series(np.r_[2.0**24, np.ones(ROWS), -(2.0**24)].astype("f4"))
    assert wf.fuse(lambda s: s.cumsum().iloc[-1])(s) == ROWS != s.cumsum().iloc[-1]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "df.sum(axis=0, keepdims=True)",
        "df.max(axis=(0, 1))",
        "(df * 2).reshape(-1)",
        "(df.sum(axis=1) + 1)[:, None]",
        "np.mean(df, axis=1, keepdims=True)",
    ],
)
def test_a_numpy_spelling_that_pandas_refuses_keeps_its_meaning(text, strict):
    df, function = pd.DataFrame({"a": [1.0, 2], "b": [4.0, 8]}), function_of("df", text)
    with pytest.raises((AttributeError, TypeError, ValueError)):
        function(df)
    assert_same(wf.fuse(function, strict=strict)(df), wf.fuse(function, as_numpy=True)(df))


@pytest.mark.parametrize(
    "text",
    [
        "(df * 2)['nothing']",
        "(df * 2).nothing",
        "z = df.mean(); z[z > np.inf].w",
        "(df * 2).drop(columns='nothing')",
        "df.sum(axis=2)",
        "df.mean(nothing=1)",
        "(df.w * 2).iloc[10**6]",
        "df.w.astype(int)",
        "(df.w * np.nan).idxmax()",
        "df.w.idxmin(skipna=False)",
        "(df.w * 2) == df.w.iloc[1:]",
        "(df > 0) - (df > 1)",
        "df.w.between(1, 2, 'some')",
        "bool(df.w > 0)",
        "df.fillna(0).astype(int) ** -1",
        "z = df * 2; z['v'] = np.ones(3); z",
        "z = df * 2; z.columns = ['a']; z",
        "z = df.w * 2; z.values[0] = 1; z",
        "z = (df.w * 2).to_numpy(); z *= 2; z",
    ],
)
def test_errors_are_pandas_own(text):
    assert is_error(check(function_of("df", text), frame))


@pytest.mark.parametrize(
    "text",
    [
        # A write changes one object, whatever shares its memory.
        "z = df * 2; w = z['w']; z.iloc[0, 0] = 7; z, w",
        "z = df * 2; w = z['w']; w.iloc[0] = 7; z, w",
        "z = df * 2; y = z.copy(deep=False); y.iloc[1] = 7; z.sum(), y.sum()",
        "z = df.assign(v=1); z.iloc[0, 0] = 7; z",
        "z = df.assign(v=1); df.iloc[0, 0] = 7; z",
        "z = df.copy(); y = z; y['w'] = z.x + 1; z, y is z",
        "z = df.w * 2; y = z; y += 1; z, y is z",
        "z = df.w * 2; v = z.to_numpy(); z.iloc[0] = 7; v",
        "z = df * 2; v = z['w'].to_numpy(); z.loc[z.x > 0, 'w'] = 7; v, z",
        "z = df * 2; v = z.values; early = v + 1; z.loc[z.x > 0, 'w'] = 7; early, v + 1",
        "m = df.w > 100; z = df[m]; m.iloc[:] = False; z",
        "z = df.sum(); df.iloc[:] = 0; z",
        "z = df.sum(); df['w'] = 0.0; z, df.sum()",
        "z = df.sum(); df.clip(0, 1, inplace=True); z",
        "z = df.sum(); df.w.array[:] = 0; z",
        "z = df * 2; z.insert(0, 'v', z.pop('z') + 1); z",
        "v = np.ones(len(df)); z = df.assign(v=v); y = df.w * v; v[:] = 2; z, y",
        "v = df.to_numpy(copy=True); t = pd.DataFrame(v, copy=False); z = t[t[0] > 0]; v[:] = 0; z",
        "v = np.ones(len(df)); z = df.w * v; np.add(df.x, 1, v); z, v",
        # Labels.
        "(df.w * 2).rename(str), (df * 2).drop(columns=df.columns), df.mean().rename(str.upper)",
        "z = df * 2; z.index.name = 'when'; z.columns.name = 'what'; z",
        "z = df.abs(); z.index.name = 'when'; z.columns.name = 'what'; z",
        "z = df.abs(); df.index.name = 'when'; z",
        "z = df.w * 2; z.name = 'twice'; z.attrs['unit'] = 'm'; z + 1, z - df.x",
        "z = df * 2; z.index = range(len(z)); z.w = 3; z",
        "df.attrs['unit'] = 'm'; df.mean(), df.max(axis=1), df[['w']], df.idxmax(), df.diff()",
        "df.w + df.x.rename_axis('other')",
        "df - df.mean().iloc[::-1]",
        "df + df[['x', 'w']]",
        "df.columns = list('aabb'); z = df - df.mean(); z['a'], z.sum(), z.drop(columns='a')",
        "df.index = np.arange(len(df)) // 2; (df.w - df.x).idxmax(), df.sub(df.w, axis=0)",
        "df.columns = range(4); z = df * 2; z[4] = z[0]; z[[4, 1]], z.mean()[1]",
        "z = df * 2; z[['z', 'w', 'w', 'y']] - 1, z.loc[:, 'x':'y'], z.iloc[2:, [3, 0]]",
        "z = df.set_flags(allows_duplicate_labels=False) * 2; z.flags.allows_duplicate_labels",
        # Nothing to compute.
        "df.dropna(subset=[]), (df * 2).dropna(subset=[])",
        "df.iloc[:0].mean(), df[[]].sum(axis=1), (df * 2)[[]], (df * 2).iloc[:0].max()",
        "z = df[df.w < 0]; z.mean(), z.sum(), z.empty, z.w.fillna(0).astype(int).max(), z",
        # Dtypes that depend on the values.
        "n = df.w.isna() * 1; n // n, n % n, n // 0, n.where(n > 0), n.where(n > -1)",
        "z = df.w.astype('f4'); z // z.round(-3), z - df.x.mean(), z.fillna(df.x.mean())",
        "np.cumsum(df.w.astype('Float64')), np.clip(df.fillna(0), 0, 1j)",
        # What Python sees.
        "m, z = df.w.mean(), df.x * 2; df.apply(lambda c: c.fillna(m).sub(z).max())",
        "z = df * 2; isinstance(z, pd.DataFrame), type(z.w) is pd.Series, hasattr(z, 'v'), repr(z)",
        "wf.mean((df * 2).fillna(0), axis=0), np.median(df.w * 2), divmod(df.w * 2, 7)",
    ],
)
def test_a_function_does_the_same(text):
    assert not is_error(check(function_of("df", text), frame, runs=2))


def test_results_that_share_memory_can_be_written_afterwards():
    def function(df):
        doubled = df * 2
        return doubled, doubled["w"], df.assign(v=doubled["w"]), df[["x", "y"]]

    (df,), expected = frame(), function(*frame())
    for at in range(4):
        results = wf.fuse(function, strict=True)(df)
        results[at].iloc[:2] = -1
        assert_same(results[:at] + results[at + 1 :], expected[:at] + expected[at + 1 :])
    assert_same([df], frame())
    assert np.shares_memory(results[2]["w"].to_numpy(), df["w"].to_numpy())


def test_a_result_that_escapes_is_real():
    class Model:
        def fit(self, df):
            self.centre, self.parts = df.mean(), [df * 2]

    (df,), model = frame(), Model()
    wf.fuse(model.fit)(df)
    assert_same([model.centre, *model.parts], [df.mean(), df * 2])


def test_a_subclass_runs_its_own_code():
    class Prices(pd.DataFrame):
        _constructor = property(lambda self: Prices)

        def mean(self):
            return super().mean() + 1

    check(lambda df: (df - df.mean(), df.std()), lambda: [Prices(*frame())])


def test_an_errstate_that_raises_keeps_its_meaning():
    def function(df):
        with np.errstate(all="raise"):
            return (df.w / 0).max(), np.log(df.w - 1000)

    assert check(function, frame)[0] is FloatingPointError


def test_without_copy_on_write_all_runs_in_pandas(monkeypatch):
    monkeypatch.setattr(dialect, "_HAS_COPY_ON_WRITE", False)
    function = function_of("df", "z = df.assign(v=df.w * 2); (z - z.mean()).abs().max()")
    check(function, frame)
    assert passes(function, *frame()) == 0


@pytest.mark.parametrize(
    "text",
    [
        "len(z), z.shape, z.columns, z.dtypes, z.index[0], z.w.name, z.w.dtype, z.ndim",
        "'w' in z, 'w' in df, 'w' in z.columns, [x for x in z], list(z.columns.str.upper())",
        "df['w'], df.x, df.index.hour, df.iloc[:3], df.groupby('w').first(), df.rank()",
    ],
)
def test_a_read_does_not_compute_what_is_pending(text):
    function = function_of(
        "df", f"z = df * 2; first = z.max(); seen = {text}; first, z.min(), seen"
    )
    check(function, frame)
    assert passes(function, *frame()) == 1


def test_a_wide_frame_takes_as_many_passes_as_a_narrow_one():
    def function(df):
        return ((df - df.mean()) / df.std()).max(axis=1)

    wide = pd.DataFrame(np.random.default_rng(0).random((300, 1000)))
    assert 0 < passes(function, wide) == passes(function, *frame())
    check(function, lambda: [wide], strict=True)


def test_interleaved_dtypes_are_a_block_each():
    random = np.random.default_rng(0)
    dtypes = random.choice(["f8", "i8"], 300)
    df = pd.DataFrame({n: random.integers(0, 9, 60).astype(x) for n, x in enumerate(dtypes)})
    check(lambda df: (df.max(), df.sum(axis=1), (df * 2).std()), lambda: [df], strict=True)
    check(lambda df: (df - df.mean(), df.idxmax(axis=1)), lambda: [df])


def test_columns_of_several_dtypes_share_a_pass():
    function = function_of("df", "(df.price * df.units)[df.member].sum(), df.weight.std()")
    assert passes(function, *table()) == 1


def test_few_elements_are_left_to_pandas(monkeypatch):
    monkeypatch.undo()
    function = function_of("s", "(s * 2).sum()")
    assert [passes(function, pd.Series(np.ones(n))) for n in (2**18 - 1, 2**18)] == [0, 1]


def test_strict_and_explain_name_what_runs_in_pandas():
    function = function_of("df", "(df * 2).rank()")
    assert "pandas's rank" in wf.fuse(function).explain(*frame())
    with pytest.raises(wf.TraceError, match="pandas's rank"):
        wf.fuse(function, strict=True)(*frame())
    with pytest.raises(wf.TraceError, match="pandas's mul of a column of dtype Int64"):
        wf.fuse(lambda df: df.rating * 2, strict=True)(*table())


def test_explain_does_not_write_to_an_argument():
    (df,) = frame()
    wf.fuse(function_of("df", "df['v'] = df.w * 2; df.iloc[0] = 0; df.sum()")).explain(df)
    assert_same([df], frame())
