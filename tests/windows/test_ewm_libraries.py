"""`wf.ewm` with pandas, xarray, Dask and PyTorch."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.libraries import need

import warpfold as wf

pd, xr, da = need("pandas"), need("xarray"), need("dask.array")
frames, labelled = map(importlib.import_module, ["support.frames", "support.labelled"])
importlib.import_module("warpfold.xarray")

ROWS = 80
TIMES = pd.Timestamp("2026-01-01", tz="CET") + pd.to_timedelta(np.arange(ROWS) ** 2 // 50, "h")


def gappy(*shape):
    random = np.random.default_rng(0)
    return np.where(random.random(shape) < 0.2, np.nan, random.normal(size=shape))


def frame():
    made = pd.DataFrame(gappy(ROWS, 2), np.arange(ROWS) * 2, ["b", "a"])
    made.iloc[7, 0] = np.inf
    return (made.assign(n=np.arange(ROWS) % 7, f=made["a"].astype("f4"), t=made["a"] > 0),)


COMPILED = [
    lambda df: df.ewm(span=5).mean(),
    lambda df: df.ewm(span=5, min_periods=3).mean(numeric_only=True),
    lambda df: df["b"].ewm(0.5, ignore_na=True).sum(),
    lambda df: (df["b"] * 2).ewm(halflife=3).var() + 1,
    lambda df: df["b"].ewm(alpha=0.3, adjust=False).std(bias=True),
    lambda df: df["b"].ewm(alpha=1, adjust=False, ignore_na=True).mean(),
    lambda df: (df * 2).ewm(span=5)[["a", "b"]].mean(),
    lambda df: (df * 2).ewm(halflife="3h", times=TIMES).a.mean(),
    lambda df: df["b"].ewm(halflife="3h", times=TIMES, adjust=False).mean(),
    lambda df: df["b"].ewm(span=5).cov(df["a"] + 1),
    lambda df: df["b"].ewm(span=5).cov(bias=True),
    lambda df: df["b"].ewm(span=5).corr(df[["a", "b"]] * 2),
    lambda df: df[["b", "a"]].ewm(span=5).cov(df[["b", "a"]] ** 2),
    # pandas has an error for each of these.
    lambda df: (df * 2).ewm(span=0.5).mean(),
    lambda df: (df * 2).ewm(span=5, adjust=False).sum(),
    lambda df: df.ewm(span=5).cov(3),
    lambda df: (df * 2).ewm(span=5)["missing"],
]
IN_PANDAS = [
    lambda df: (df * 2).ewm(span=5).corr(),
    lambda df: df.ewm(span=5).agg(["mean", "std"]),
    lambda df: df["b"].ewm(span=5).cov(df["a"].iloc[5:]),
    lambda df: df["b"].ewm(halflife="90h", times=TIMES[::-1]).mean(),
    lambda df: df["b"].astype("Float64").ewm(span=5).mean(),
    lambda df: (df * 2).groupby("n").ewm(span=5).mean(),
]


@pytest.mark.parametrize("function", COMPILED)
def test_pandas_compiles(function):
    frames.check(function, frame, strict=True)


@pytest.mark.parametrize("function", IN_PANDAS)
def test_the_rest_runs_in_pandas(function, monkeypatch):
    monkeypatch.setattr("warpfold.interop.pandas.dialect._FEWEST", 0)
    assert not frames.is_error(frames.check(function, frame))
    with pytest.raises(wf.TraceError):
        wf.fuse(function, strict=True)(*frame())


def test_pandas_steps_share_a_pass():
    def score(s):
        window = (s * 2).ewm(span=9)
        return (s - window.mean()) / window.std()

    assert str(wf.fuse(score, strict=True).explain(frame()[0]["a"])).startswith("1 pass")
    frames.check(lambda df: df[df["n"] > 2]["a"].ewm(span=3).mean(), frame, strict=True)


def test_a_frame_keeps_its_labels():
    df = frame()[0][["a", "n"]]
    got = wf.ewm(df, ["mean", "var"], 0, span=5, skipna=True, ddof=1)
    frames.assert_same(tuple(got), (df.ewm(span=5).mean(), df.ewm(span=5).var()))
    got = wf.ewm(df, "mean", 0, halflife=pd.Timedelta("3h"), times=TIMES, skipna=True)
    frames.assert_same(got, df.ewm(halflife="3h", times=TIMES).mean())


def field():
    coords = {"time": TIMES.tz_localize(None), "x": [5, 6, 7]}
    return xr.DataArray(gappy(ROWS, 3), coords, name="t", attrs={"units": "K"})


def test_the_accessor():
    data = field()
    window = data.to_pandas().ewm(span=5)
    got = data.warpfold.ewm(["mean", "std"], "time", span=5)
    labelled.assert_same(got["std"], data.copy(data=window.std()).rename("std"))
    other = data.isel(x=0, drop=True)
    got = data.T.warpfold.ewm("cov", "time", other=other, span=5)
    labelled.assert_same(got.T, data.copy(data=window.cov(other.to_pandas())))
    both = xr.Dataset({"t": data, "height": data.x * 2})
    got = both.warpfold.ewm(["mean"], "time", halflife=np.timedelta64(3, "h"), times="time")
    expected = data.to_pandas().ewm(halflife="3h", times=TIMES).mean()
    labelled.assert_same(got["mean"], both.assign(t=data.copy(data=expected)))
    with pytest.raises(ValueError, match="one dimension"):
        data.warpfold.ewm("mean", span=5)


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.rolling_exp(time=5).mean(),
        lambda t: (t[:9] > 0).astype("f4").rolling_exp(time=0.5, window_type="alpha").sum(False),
        lambda t: t.rolling_exp(time=5).std().max("time"),
        lambda t: xr.Dataset({"t": t, "n": t > 0, "h": t.x}).rolling_exp(time=5).var(),
        lambda t: t.rolling_exp(time=5).cov(t.isel(x=0, drop=True) * 2),
        lambda t: t.rolling_exp(time=5).corr(t * t),
    ],
)
def test_rolling_exp(function):
    pytest.importorskip("numbagg")
    labelled.assert_same(wf.fuse(function, strict=True)(field()), function(field()))


def test_rolling_exp_with_a_least_weight_runs_in_xarray():
    def smooth(t):
        return (t + 1).rolling_exp(time=5, min_weight=0.5).mean() * 2

    pytest.importorskip("numbagg")
    labelled.assert_same(wf.fuse(smooth)(field()), smooth(field()))


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.2, "skipna": True, "min_count": 3, "ddof": 1},
        {"alpha": 1, "adjust": False},
        {"halflife": 4, "times": np.arange(30) ** 2 // 20, "skipna": True, "adjust": False},
    ],
)
def test_dask_with_the_axis_in_chunks(options):
    x = 1e9 + gappy(30, 4)
    got = wf.ewm(da.from_array(x, ((1, 12, 0, 17), 4)), ["mean", "var"], 0, **options)
    assert isinstance(got.var, da.Array)
    assert_allclose(da.compute(*got), wf.ewm(x, ["mean", "var"], 0, **options), 1e-12)


def by_formula(torch, name, x, y, weights, ddof):
    """With a row of weights for each result."""
    shares = weights / weights.sum(1, keepdim=True)

    def cov(a, b):
        products = (a - (shares @ a)[:, None]) * (b - (shares @ b)[:, None])
        return (shares * products).sum(1) / (1 - ddof * (shares**2).sum(1))

    if name in ("sum", "mean"):
        return (weights if name == "sum" else shares) @ x
    if name in ("var", "std"):
        return cov(x, x) if name == "var" else cov(x, x).sqrt()
    return cov(x, y) if name == "cov" else cov(x, y) / (cov(x, x) * cov(y, y)).sqrt()


@pytest.mark.parametrize(
    ("name", "ddof", "adjust"),
    [
        ("sum", 0, True),
        ("mean", 0, False),
        ("var", 1, True),
        ("std", 0, True),
        ("cov", 1, True),
        ("corr", 0, True),
    ],
)
def test_gradients(name, ddof, adjust):
    torch, random, steps = need("torch"), np.random.default_rng(0), np.arange(30)
    is_taken = (steps % 5 != 3) | (not adjust)
    weights = np.tril(0.8 ** abs(np.subtract.outer(steps, steps))) * is_taken
    weights[:, 1:] *= 1 if adjust else 0.2
    # Sixteenths keep their value under the offset.
    values = random.integers(-50, 50, (2, 30)) / 16
    plain, seed = torch.tensor(values, requires_grad=True), torch.tensor(random.normal(size=29))
    by_formula(torch, name, *plain, torch.tensor(weights[1:]), ddof).backward(seed)
    own = torch.tensor(np.where(is_taken, values + 1e9, np.nan), requires_grad=True)
    inputs = tuple(own) if name in ("cov", "corr") else own[0]
    wf.ewm(inputs, name, alpha=0.2, skipna=True, ddof=ddof, adjust=adjust)[1:].backward(seed)
    assert_allclose(own.grad, plain.grad, 1e-10, 1e-12)


def test_gradients_of_a_single_row():
    torch = need("torch")
    x = torch.tensor([[1.0, 2, 4]], requires_grad=True)
    r = wf.ewm(x, ["mean", "var"], 0, alpha=0.5)
    (r.mean + r.var).sum().backward()
    assert x.grad.tolist() == [[1, 1, 1]]


def test_float32_gradients_and_none_for_times():
    torch = need("torch")
    x = torch.ones(4, requires_grad=True)
    wf.ewm(x, "mean", alpha=0.5).sum().backward()
    assert x.grad.dtype == torch.float32 and float(x.grad.sum()) == pytest.approx(4)
    with pytest.raises(wf.TraceError, match="by a parameter"):
        wf.ewm(x, "mean", halflife=1, times=x.cumsum(0)).sum().backward()
