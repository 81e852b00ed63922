"""Gradients of rolling statistics, against those of each window by itself."""

import math

import numpy as np
import pytest
from support.libraries import need
from support.windows import by_count, by_time

import warpfold as wf

torch = need("torch")
tensors = need("support.tensors")

PLAIN = {
    "sum": torch.sum,
    "mean": torch.mean,
    "var": torch.var,
    "std": torch.std,
    "min": torch.amin,
    "max": torch.amax,
    "cov": lambda x, y: torch.cov(torch.stack([x, y]))[0, 1],
    "corr": lambda x, y: torch.corrcoef(torch.stack([x, y]))[0, 1],
}
TIMES = np.cumsum(np.random.default_rng(0).choice([0, 1, 2, 9], 40))


def tensor(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape)).requires_grad_()


def each_window(name, lines, edges, least, taken=True):
    """With a ddof of 1."""
    taken, results = torch.as_tensor(taken).expand(len(lines[0])), []
    for start, end in zip(*edges, strict=True):
        window = [x[start:end][taken[start:end]] for x in lines]
        is_enough = len(window[0]) >= least
        results.append(PLAIN[name](*window) if is_enough else lines[0].new_tensor(math.nan))
    return torch.stack(results)


def assert_same_gradients(found, expected, inputs, tolerance=1e-11):
    """Under a loss that leaves out the NaNs, and has weights of both signs."""
    seed = tensor(*found.shape, seed=9).detach().to(found.dtype) * ~expected.isnan()
    own, right = (torch.autograd.grad(y, inputs, seed.to(y.dtype)) for y in (found, expected))
    torch.testing.assert_close(own, right, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("is_timed", [False, True])
def test_each_statistic_under_a_mask(name, is_timed):
    lines = [tensor(40, seed=n) for n in range(1 + name.startswith("co"))]
    is_centred, taken = (len(name) + ord(name[2])) % 2 == 0, torch.arange(40) % 7 != 3
    with torch.no_grad():
        lines[0][[5, 20]] = math.nan
    found = wf.rolling(
        tuple(lines) if len(lines) > 1 else lines[0],
        name,
        6,
        center=is_centred,
        min_count=2,
        where=taken,
        skipna=True,
        ddof=1,
        times=TIMES if is_timed else None,
    )
    edges = by_time(TIMES, 6, is_centred) if is_timed else by_count(40, 6, is_centred)
    expected = each_window(name, lines, edges, 2, taken & ~lines[0].isnan())
    assert_same_gradients(found, expected, lines)


@pytest.mark.parametrize(("shape", "window"), [((30, 5), 4), ((3000, 1), 1300)])
def test_several_statistics_down_columns(shape, window):
    @wf.fuse(strict=True)
    def scores(x):
        r = wf.rolling(x, ["mean", "std"], window, axis=0)
        return ((x - r.mean) / r.std)[window - 1 :]

    x = tensor(*shape).detach().float().requires_grad_()
    found, whole = scores(x), x.double().unfold(0, window, 1)
    expected = (x[window - 1 :] - whole.mean(-1)) / whole.std(-1, correction=0)
    assert_same_gradients(found, expected, [x], 1e-5)


def test_a_window_longer_than_the_axis():
    x = tensor(5)
    assert_same_gradients(wf.rolling(x, "sum", 99, min_count=1), x.cumsum(0), [x])


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize(("dtype", "offset"), [(torch.float32, 2**20), (torch.float64, 2**48)])
def test_no_offset_and_no_spike_costs_accuracy(name, dtype, offset):
    small = (tensor(60).detach() * 8).round() / 8
    small[30] = 2.0**60
    x, small = (small + offset).to(dtype).requires_grad_(), small.requires_grad_()
    seed = tensor(56).detach().to(dtype)
    (own,) = torch.autograd.grad(wf.rolling(x, name, 5, ddof=1)[4:], x, seed)
    (right,) = torch.autograd.grad(PLAIN[name](small.unfold(0, 5, 1), -1), small, seed.double())
    tolerance = 30 * torch.finfo(dtype).eps
    torch.testing.assert_close(own, right.to(dtype), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["mean", "var", "std", "max"])
def test_a_window_that_is_not_used_spoils_nothing(name):
    clean = tensor(60)
    x = clean.detach().index_put((torch.tensor([20, 40]),), clean.new_tensor([np.nan, np.inf]))
    found = wf.rolling(x.requires_grad_(), name, 5, ddof=1)[4:]
    is_used = found.isfinite().double()
    (right,) = torch.autograd.grad(PLAIN[name](clean.unfold(0, 5, 1), -1), clean, is_used)
    torch.testing.assert_close(torch.autograd.grad(found, x, is_used, retain_graph=True)[0], right)
    (spoilt,) = torch.autograd.grad(found, x, torch.ones_like(found))
    assert {*spoilt.isfinite().logical_not().nonzero().ravel().tolist()} <= {
        *range(16, 25),
        *range(36, 45),
    }


def test_a_nan_at_the_edge_hands_nothing_on():
    """The square's own gradient is NaN there."""
    x = tensor(60)
    for least in (None, 1):
        loss = wf.rolling(x, "std", 5, min_count=least, ddof=1).square().nansum()
        assert torch.autograd.grad(loss, x)[0].isfinite().all()


def test_ties_share_and_constant_windows_give_zero():
    x = torch.tensor([2.0, 2, 2, 0, 0, 1] * 10, dtype=torch.float64, requires_grad=True)
    assert_same_gradients(wf.rolling(x, "max", 5)[4:], x.unfold(0, 5, 1).amax(-1), [x])
    flat = torch.ones_like(x, requires_grad=True)
    assert not torch.autograd.grad(wf.rolling(flat, "std", 5, ddof=1)[4:].sum(), flat)[0].any()


def test_second_derivatives():
    x = tensor(6)
    assert torch.autograd.gradgradcheck(lambda x: wf.rolling(x, "mean", 3, min_count=1) ** 2, [x])
    with pytest.raises(wf.TraceError, match="backward pass"):
        torch.autograd.grad(wf.rolling(x, "var", 3)[2:].sum(), x, create_graph=True)


@pytest.mark.parametrize("name", ["median", "skew"])
def test_other_statistics_are_refused(name):
    with pytest.raises(wf.TraceError, match=f"gradient of a rolling {name}"):
        wf.rolling(tensor(6), name, 3)
