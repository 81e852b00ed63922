"""Statistics of NumPy's `sliding_window_view` run as windows, and mean what they do in NumPy."""

import tracemalloc

import numpy as np
import pytest
from fuzz.settings import setting
from numpy.lib.stride_tricks import sliding_window_view

import warpfold as wf

X = np.random.default_rng(0).normal(5, 1, (3, 700))
GAPPY = np.where(X > 6.5, np.nan, X)

OF_WINDOWS = {
    "mean": lambda v: v.mean(-1),
    "std": lambda v: v.std(axis=-1, ddof=1, keepdims=True),
    "argmax": lambda v: v.argmax(-1),
    "nanargmin with a step": lambda v: np.nanargmin(v[:, 1::2], -1),
    "nanmax": lambda v: np.nanmax(v, -1),
    "initial": lambda v: v.max(-1, where=v < 5, initial=4.99),
    "median": lambda v: np.median(v, -1),
    "nanquantile": lambda v: np.nanquantile(v, [0.1, 0.75], -1),
    "squares": lambda v: np.sqrt((v**2).mean(-1)),
    "by row": lambda v: (v > np.array([4, 5, 6])[:, None, None]).sum(-1),
    "part": lambda v: v[1, 5:-3:2, 2:-1].sum(-1),
    "transposed": lambda v: v.T[..., None].var(0),
}


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("name", OF_WINDOWS)
def test_a_statistic_of_the_view_runs_as_windows(name, device):
    def function(x):
        return OF_WINDOWS[name](sliding_window_view(x * 1, 80, axis=1))

    x = (GAPPY if "nan" in name else X)[:, : 130 if device == "sim" else None]
    fused = wf.fuse(function, strict=True)
    with wf.options(device=device):
        found, expected = fused(x), function(x)
        assert "rolling" in fused.explain(x).details
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_windows_outside_fuse(dtype, axis):
    x = np.moveaxis(X * 100, 1, axis).astype(dtype, order="C")
    view, names = sliding_window_view(x[::-1], 101, axis), ["mean", "var", "argmin", "count"]
    with setting("cpu", as_if_large=True):
        found = wf.reduce(view, names, -1)
    for one, other in zip(found, wf.reduce(view.copy(), names, -1), strict=True):
        np.testing.assert_allclose(one, other, rtol=2e-7 if dtype == "f4" else 4e-15)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_an_argument_may_be_every_few_windows(device):
    view = sliding_window_view(np.arange(200.0), 41)[1::3]
    with wf.options(device=device):
        assert "rolling" in wf.fuse(wf.mean).explain(view, -1).details
        assert wf.mean(view, -1).tolist() == list(range(21, 180, 3))


def test_neither_time_nor_memory_grows_with_the_window():
    """Window by window, this would read 2.5e11 elements."""
    x = np.arange(1e6)
    fused = wf.fuse(lambda x: (sliding_window_view(x + 1, 500_000) * 2).mean(-1), strict=True)
    fused(x)
    tracemalloc.start()
    found, (_, peak) = fused(x), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(found, 2 * x[:500_001] + 500_001)
    assert peak < 8 * x.nbytes


@pytest.mark.parametrize(
    "use",
    [
        lambda v: v @ np.arange(40.0),
        lambda v: (v - v.mean(-1, keepdims=True)).max(-1),
        lambda v: v[::-1, ::-1].argmax(-1),
        lambda v: v[:, ::2].sum(-1),
        lambda v: v.argmax(0),
        lambda v: v.sum(),
        lambda v: (v[1:] - v[:-1]).max(-1) + v[1:, 0],
        lambda v: (v[:20] * v[:40:2]).sum(-1),
        lambda v: v.reshape(-1, 20).min(-1),
        lambda v: np.broadcast_to(v[:1], (5, 40)).sum(-1),
        lambda v: v[:0].sum(-1),
    ],
)
def test_any_other_use_means_what_it_does_in_numpy(use):
    def function(x):
        return use(sliding_window_view(-x, 40))

    np.testing.assert_allclose(wf.fuse(function, strict=True)(X[0]), function(X[0]), rtol=1e-13)


def test_the_view_is_read_only_and_sees_writes_to_its_array():
    @wf.fuse
    def function(x):
        d = x * 2
        view = sliding_window_view(d, 40)
        before = view.max(-1)
        d[0] = 100
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 0
        return before[0], view.max(-1)[0], view.flags.writeable, np.shares_memory(view, d)

    for _ in range(3):
        assert function(X[0]) == (2 * X[0, :40].max(), 100, False, True)
