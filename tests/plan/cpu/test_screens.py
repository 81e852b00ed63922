"""A long row's blocks are tested before they are folded, and most are skipped."""

import pickle

import numpy as np
import pytest

import warpfold as wf

LENGTH = 150_001
PLACES = (0, 1, 5_000, 77_777, LENGTH - 70, LENGTH - 1)
DTYPES = ("?", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")


def limits(dtype):
    if dtype.kind == "b":
        return False, True
    return (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def rows(dtype):
    yield np.random.default_rng(0).integers(0, 100, LENGTH).astype(dtype)
    yield np.linspace(0, 100, LENGTH).astype(dtype)
    low, high = limits(dtype)
    pairs = [(low, high), (high, low), (low, low), (high, high)]
    pairs += [(1, np.nan), (high, -np.nan), (low, np.nan), (-2, -1)] * (dtype.kind == "f")
    for usual, rare in pairs:
        for place in PLACES:
            row = np.full(LENGTH, usual, dtype)
            row[[place, (place + LENGTH) // 2]] = rare
            yield row


@pytest.mark.parametrize("dtype", [*map(np.dtype, DTYPES)], ids=str)
@pytest.mark.parametrize("name", ["argmax", "argmin", "max", "min"])
def test_no_winner_is_skipped(name, dtype):
    stack = np.stack(list(rows(dtype)))
    wanted = getattr(np, name)(stack, axis=1)
    np.testing.assert_array_equal([getattr(wf, name)(row) for row in stack], wanted)
    np.testing.assert_array_equal(getattr(wf, name)(stack, axis=1), wanted)


@pytest.mark.parametrize("place", PLACES)
def test_a_late_zero_of_the_other_sign_wins(place):
    x = np.full(LENGTH, -0.0)
    x[place] = 0.0
    assert not np.signbit(wf.max(x))
    assert np.signbit(wf.min(-x))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
@pytest.mark.parametrize("place", PLACES)
def test_the_only_selected_element_is_found_though_it_is_the_worst(place, dtype):
    x, where = np.full(LENGTH, limits(np.dtype(dtype))[0], dtype), np.arange(LENGTH) == place
    assert wf.reduce(x, "argmax", where=where) == place
    assert wf.reduce(x, "max", where=where) == x[0]


def test_statistics_that_share_a_state_each_get_their_blocks():
    x = np.ones(LENGTH)
    x[50_000], x[100_000] = 5, -5
    assert tuple(wf.reduce(x, ["min", "max", "argmin"])) == (-5, 5, 100_000)
    accumulator = wf.Accumulator(["min", "max"])
    accumulator.update(x)
    assert tuple(pickle.loads(pickle.dumps(accumulator)).result()) == (-5, 5)


def test_explain_says_which_passes_skip_blocks():
    argmax = wf.fuse(lambda x: x.argmax())
    assert "skipped" in argmax.explain(np.zeros(LENGTH)).details
    assert "skipped" not in argmax.explain(np.zeros(1000)).details


def test_the_search_for_a_first_true_is_not_split():
    search = wf.fuse(lambda x: x.argmax())
    assert "K is split" not in search.explain(np.zeros(1 << 24, bool)).details


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "f8"])
def test_the_first_of_a_tie_wins_in_any_layout(dtype):
    x = np.zeros((5, LENGTH), dtype)
    x[0, 100_000] = x[3, 70_000] = x[4, 140_000] = 1
    for view in (x, x.T, x[::-1], x[:, ::-1], x[:, 1:], np.flip(x).T):
        assert wf.argmax(view) == view.argmax()


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_winner_among_bools_or_else_the_first_that_is_selected(name, axis, device):
    random = np.random.default_rng(0)
    wins, taken = random.random((2, 67, 131)) < [[[0.01]], [[0.5]]]
    taken[5], taken[:, 7] = False, False
    x = wins == (name == "argmax")
    with wf.options(device=device):
        plain, masked = wf.reduce(x, name, axis=axis), wf.reduce(x, name, axis=axis, where=taken)
    np.testing.assert_array_equal(plain, wins.argmax(axis))
    first = (taken * (1 + wins)).argmax(axis)
    np.testing.assert_array_equal(masked, np.where(taken.any(axis), first, -1))
