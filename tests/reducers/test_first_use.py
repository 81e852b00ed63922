"""A reducer's first use finds a broken law in the data, and refuses no lawful reducer."""

import re

import numpy as np
import pytest
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.caches import Cache
from warpfold.reducers import first_use

X = np.random.default_rng(0).normal(size=(6, 500))
SMOOTHING = wf.Reducer(identity=0.0, combine=lambda p, q: 0.9 * p + 0.1 * q)


@pytest.fixture(autouse=True)
def nothing_has_passed(monkeypatch):
    monkeypatch.setattr(first_use, "_passed", Cache(64))


def on_sim():
    with wf.options(device="sim"):
        wf.reduce(X.T.reshape(-1), SMOOTHING)


def lazily(function):
    function(pytest.importorskip("dask.array").from_array(X, (6, 100)), SMOOTHING, 1).compute()


def by_dimension():
    data = pytest.importorskip("xarray").DataArray(X)
    import warpfold.xarray  # noqa: F401

    data.warpfold.reduce(SMOOTHING, "dim_1")


USES = {
    "reduce": lambda: wf.reduce(X, SMOOTHING),
    "columns": lambda: wf.reduce(X.astype(">f4"), SMOOTHING, 0, where=X > 0, skipna=True),
    "sparse": lambda: wf.reduce(1.0 * (np.arange(4000) == 1234), SMOOTHING),
    "scan": lambda: wf.scan(X, SMOOTHING, reverse=True),
    "fuse": lambda: fuse_strictly(lambda x: wf.reduce((x - x.mean(0)).T, SMOOTHING, 0))(X),
    "multi_reduce": lambda: wf.multi_reduce(X, [wf.Output(SMOOTHING, pre=np.exp)]),
    "accumulator": lambda: wf.Accumulator(SMOOTHING).update([3.0]),
    "sim": on_sim,
    "dask": lambda: lazily(wf.reduce),
    "dask scan": lambda: lazily(wf.scan),
    "xarray": by_dimension,
}


@pytest.mark.parametrize("name", USES)
def test_a_false_monoid_is_refused_every_time(name):
    for _ in range(2):
        with pytest.raises(ValueError, match=r"the Reducer's .* is not .*Counterexample"):
            USES[name]()


def test_the_counterexample_is_from_the_data():
    x = np.arange(100, 150) ** 2
    with pytest.raises(ValueError, match="not associative") as caught:
        wf.reduce(x, wf.Reducer(identity=0, combine=np.subtract))
    a, b, c, left, right = map(int, re.findall(r"= (-?\d+)", str(caught.value)))
    assert {a, b, c} < set(x) and ((a - b) - c, a - (b - c)) == (left, right)


def compose(p, q):
    return p[0] * q[0], q[0] * p[1] + q[1]


@pytest.mark.parametrize(
    ("identity", "combine", "x", "law"),
    [
        (0.0, lambda p, q: 0.9999 * p + q, X.astype("f4"), "associative"),
        (0.0, lambda p, q: np.clip(p + q, -2, 2), X, "associative"),
        (1.0, np.add, X, "neutral"),
        (0.0, np.maximum, -abs(X), "neutral"),
        ((1.0, 0.0), compose, (X, X), "commutative"),
    ],
)
def test_each_law_is_held(identity, combine, x, law):
    with pytest.raises(ValueError, match=f"is not {law}"):
        wf.reduce(x, wf.Reducer(identity=identity, combine=combine, commutative=True))


def merge_moments(p, q):
    count, gap = p[0] + q[0], q[1] - p[1]
    return count, p[1] + gap * q[0] / count, p[2] + q[2] + gap * gap * p[0] * q[0] / count


def two_sum(p, q):
    total = p[0] + q[0]
    taken = total - p[0]
    return total, p[1] + q[1] + ((p[0] - (total - taken)) + (q[0] - taken))


def guarded_mean(p, q):
    return p[0] + q[0], (p[0] * p[1] + q[0] * q[1]) / (p[0] + q[0] + 1e-9)


def best_prefix(p, q):
    is_later = p[0] + q[1] > p[1]
    best = np.where(is_later, p[0] + q[1], p[1])
    return p[0] + q[0], best, p[2] + q[2], np.where(is_later, p[2] + q[3], p[3])


LAWFUL = {
    "sum": (0.0, np.add, None),
    "product": (1.0, np.multiply, None),
    "logaddexp": (-np.inf, np.logaddexp, None),
    "hypot": (0.0, lambda p, q: np.sqrt(p * p + q * q), abs),
    "angles": (0.0, lambda p, q: (p + q) % 1, lambda x: x % 1),
    "saturation of sizes": (0.0, lambda p, q: np.minimum(p + q, 3), abs),
    "moments": ((0.0, 0.0, 0.0), merge_moments, lambda x: (x * 0 + 1, x, x * 0)),
    "compensated": ((0.0, 0.0), two_sum, lambda x: (x, x * 0)),
    "guarded": ((0.0, 0.0), guarded_mean, lambda x: (1.0, x)),
    "affine": ((1.0, 0.0), compose, lambda x: (x, 1 - x)),
    "prefix": ((0.0, -np.inf, 0, 0), best_prefix, lambda x: (x, x, 1, 1)),
}


@pytest.mark.parametrize("name", LAWFUL)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_is_no_counterexample(monkeypatch, name, dtype):
    monkeypatch.setattr(first_use, "_WEAK_USES", np.inf)
    monkeypatch.setattr(first_use._passed, "get", lambda key: 0)
    identity, combine, lift = LAWFUL[name]
    reducer, limits = wf.Reducer(identity=identity, combine=combine, lift=lift), np.finfo(dtype)
    random, root = np.random.default_rng(1), float(limits.max) ** 0.4
    samples = [X, X + 0.1 / limits.eps, X.round(1), np.exp(9 * X) * np.sign(X[::-1])]
    samples += [random.choice([root, -root, 1, 1 / root, 0], X.shape)]
    for x in samples:
        wf.reduce(x.astype(dtype), reducer)


def test_an_identity_may_clamp_some_elements():
    assert wf.reduce(X, wf.Reducer(identity=0.0, combine=np.maximum)) == X.max()


def test_only_a_telling_use_settles_it(monkeypatch):
    checks, check, decay = [], first_use._check, 1.0
    monkeypatch.setattr(first_use, "_check", lambda *args: checks.append(0) or check(*args))
    reducer = wf.Reducer(identity=0.0, combine=lambda p, q: decay * p + q)
    for x in 0 * X, X, X, X[:3]:
        wf.reduce(x, reducer)
    assert len(checks) == 2
    decay = 0.5
    with pytest.raises(ValueError, match="not associative"):
        wf.reduce(X, reducer)
