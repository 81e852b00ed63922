"""`wf.Groups`: what it makes of keys, and its use as `by=` inside and outside `fuse`."""

import pickle

import numpy as np
import pytest
from support.exact import assert_same, sample
from support.libraries import need

import warpfold as wf
from warpfold.api import entry
from warpfold.fusing import running

DAYS = np.array(["2024-03-01", "NaT", "2023-01-05", "2024-03-01"], "M8[D]")
X, CITY = sample(6), np.array(["Rome", "Oslo", "Rome", "Lima", "Oslo", "Rome"])


def assert_groups(groups, keys, codes):
    assert (groups.keys.tolist(), groups.codes.tolist(), len(groups)) == (keys, codes, len(keys))
    assert groups.codes.dtype == np.int32 and not groups.codes.flags.writeable


@pytest.mark.parametrize(
    ("given", "keys", "codes"),
    [
        (["b", "a", "b"], ["a", "b"], [1, 0, 1]),
        (["b", None, np.nan, "a"], ["a", "b"], [1, -1, -1, 0]),
        (["b", np.nan], ["b"], [0, -1]),
        (np.array(["b", None], np.dtypes.StringDType(na_object=None)), ["b"], [0, -1]),
        ([[0.5, np.nan], [-np.inf, 0.5]], [-np.inf, 0.5], [[1, -1], [0, 1]]),
        (np.array([127, -128, 5, 127], "i1"), [-128, 5, 127], [2, 0, 1, 2]),
        (np.array([2**64 - 1, 2**64 - 9], ">u8"), [2**64 - 9, 2**64 - 1], [1, 0]),
        ([2**62, -(2**62), 2**62], [-(2**62), 2**62], [1, 0, 1]),
        ([True, False], [False, True], [1, 0]),
        (DAYS, DAYS[[2, 0]].tolist(), [1, -1, 0, 1]),
        (np.ma.masked_equal([7, 9, 3], 9), [3, 7], [1, -1, 0]),
        ([np.nan], [], [-1]),
        ([], [], []),
    ],
)
def test_keys_are_sorted_and_missing_ones_left_out(given, keys, codes):
    assert_groups(wf.Groups(given), keys, codes)


def test_bins():
    age = [0, 17.9, 18, 120, 121, -1, np.nan]
    assert_groups(wf.Groups(age, bins=[0, 18, 65, 120]), [0, 18, 65], [0, 0, 1, 2, -1, -1, -1])
    assert_groups(wf.Groups([0, 4, np.nan, 2], bins=2), [0, 2], [0, 1, -1, 1])
    assert wf.Groups(DAYS, bins=np.arange("2023", "2026", dtype="M8[Y]")).codes.tolist() == [
        *(1, -1, 0, 1)
    ]


def test_several_keys_give_the_combinations_that_occur():
    groups = wf.Groups(CITY, [30, 70, 5, np.nan, 80, 31], bins=[None, [0, 18, 65, 120]])
    assert [x.tolist() for x in groups.keys] == [["Oslo", "Rome", "Rome"], [65, 0, 18]]
    assert groups.codes.tolist() == [2, 0, 1, -1, 0, 2]
    assert wf.Groups([[1], [0]], ["b", "a"]).codes.tolist() == [[3, 2], [1, 0]]
    assert pickle.loads(pickle.dumps(groups)).keys[1].tolist() == [65, 0, 18]


def test_keys_of_pandas_and_xarray():
    pd, xr = need("pandas"), need("xarray")
    assert_groups(wf.Groups(pd.Series(["b", None, "a"])), ["a", "b"], [1, -1, 0])
    assert_groups(wf.Groups(pd.array([2**60 + 1, None, 3])), [3, 2**60 + 1], [1, -1, 0])
    sizes = pd.Categorical(["large", "small", None], ["small", "medium", "large"])
    assert_groups(wf.Groups(sizes), ["small", "large"], [1, 0, -1])
    assert_groups(
        wf.Groups(pd.Series([5, None, 1], dtype="Int8"), bins=[0, 2, 9]), [0, 2], [1, -1, 0]
    )
    time = xr.DataArray(DAYS.astype("M8[ns]"), dims="time")
    assert_groups(wf.Groups(time.dt.month), [1, 3], [1, -1, 0, 1])
    assert wf.reduce(pd.Series(X), "count", by=wf.Groups(pd.Series(CITY))).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: wf.Groups(), TypeError, "at least one"),
        (lambda: wf.Groups(X, bins=[2, 1]), ValueError, "edges that increase"),
        (lambda: wf.Groups(X, X, bins=[0, 1, 2]), ValueError, "each of the 2 keys"),
        (lambda: wf.Groups(X, X[1:]), ValueError, "broadcast"),
        (lambda: wf.reduce(X, "sum", by=wf.Groups(CITY), groups=4), ValueError, "by has 3"),
        (lambda: wf.reduce(X, "sum", by=CITY), TypeError, "wf.Groups"),
    ],
)
def test_bad_keys(make, error, message):
    with pytest.raises(error, match=message):
        make()


def centred(x, groups):
    return x - wf.reduce(x, "mean", by=groups)[groups.codes], wf.scan(x, "sum", by=groups)


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("the call was traced again"))


def test_a_repeated_call_is_not_traced(monkeypatch):
    first, second = wf.Groups(CITY), wf.Groups(CITY[::-1])
    wf.reduce(X, "sum", by=first), wf.histogram(X, 3, (0.0, 9.0))
    forbid(monkeypatch, entry, "stage")
    assert_same(wf.reduce(X, "sum", by=second), np.bincount(second.codes, X))
    assert_same(wf.histogram(-X, 3, (0.0, 9.0)), np.histogram(-X, 3, (0.0, 9.0)))


def test_a_pure_function_that_takes_or_holds_groups_is_taped(monkeypatch):
    first, second = wf.Groups(CITY), wf.Groups(CITY[::-1])
    takes, holds = wf.fuse(centred, strict=True), wf.fuse(lambda x: centred(x, first), strict=True)
    expected = centred(X, second), centred(-X, first)
    for _ in range(2):
        takes(X, first), holds(X)
    with monkeypatch.context() as patch:
        forbid(patch, running, "run")
        assert_same((takes(X, second), holds(-X)), expected)
    fewer = wf.Groups(CITY == "Rome")
    assert_same(takes(X, fewer), centred(X, fewer))


def test_keys_are_read_at_each_call():
    best = wf.fuse(lambda x, g: g.keys[wf.reduce(x, "count", by=g).argmax()])
    found = [best(X, wf.Groups(np.arange(6) // 4 + n)) for n in range(4)]
    assert found == [0, 1, 2, 3]


def test_groups_may_be_made_inside():
    def totals(x):
        groups = wf.Groups(np.sign(x) * 10)
        return groups.keys, len(groups), wf.reduce(x, "sum", by=groups)

    assert_same(wf.fuse(totals)(X), totals(X))
    with pytest.raises(wf.TraceError, match="Groups"):
        wf.fuse(totals, strict=True)(X)


def test_the_number_of_groups_may_depend_on_the_data():
    def both(x, by):
        return (
            wf.reduce(x, "sum", by=by // 2),
            wf.reduce(x, "max", by=by),
            wf.reduce(x, "sum", by=by),
        )

    fused = wf.fuse(both, strict=True)
    for top in (4, 4, 4, 6):
        assert_same(fused(X, np.arange(6) % top), both(X, np.arange(6) % top))
    assert fused.explain(X, np.arange(6)).details.count("groups with states of") == 2
