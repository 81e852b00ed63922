"""Gradients of medians, quantiles and the k best, against those of a sort."""

import math

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

torch = need("torch")
tensors = need("support.tensors")
NAN = math.nan


def tensor(*shape, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1)).to(dtype).requires_grad_()


def by_sort(x, q, method="linear"):
    """Of one slice. Among 0, 1, 2, ... a quantile is its own place."""
    place = float(np.quantile(np.arange(len(x), dtype="f8"), q, method=method))
    ordered, share = x.sort().values, place % 1
    return ordered[math.floor(place)] * (1 - share) + ordered[math.ceil(place)] * share


def gradient_of(function, values):
    x = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    y = function(x)
    return torch.autograd.grad(y, x, torch.ones_like(y))[0].tolist()


@pytest.mark.parametrize("method", ["linear", "nearest", "midpoint", "hazen"])
def test_several_quantiles(method):
    q = [0, 0.31, 0.5, 1]
    tensors.compare(
        lambda x: wf.quantile(x, q, 1, method=method).contiguous(),
        lambda x: torch.stack([torch.stack([by_sort(y, p, method) for y in x]) for p in q]),
        tensor(3, 10),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_median_of_several_axes(dtype):
    x = torch.randperm(60).reshape(3, 5, 4).to(dtype).requires_grad_()
    tensors.compare(
        lambda x: wf.median(x, (0, 2)),
        lambda x: torch.stack([by_sort(x[:, at].flatten(), 0.5) for at in range(5)]),
        x,
    )


def test_ties_and_nans_share():
    found = gradient_of(lambda x: wf.median(x, 1), [[1, 1, 2, 5], [3, 3, 3, 3], [NAN, 0, 1, NAN]])
    assert found == [[0.25, 0.25, 0.5, 0], [0.25] * 4, [0.5, 0, 0, 0.5]]


def test_what_is_left_out_gets_nothing():
    taken = torch.tensor([True, True, True, True, False])
    values = [[4, NAN, 1, 2, 2], [NAN, NAN, 1, 2, 3], [NAN] * 5, [1, 2, 3, np.inf, NAN]]
    found = gradient_of(
        lambda x: wf.reduce(x, "median", 1, where=taken, skipna=True, min_count=3), values
    )
    assert found == [[0, 0, 0, 1, 0], [0] * 5, [0] * 5, [0, 0.5, 0.5, 0, 0]]


def test_groups():
    by = torch.tensor([0, 2, 2, -1, 0, 2, 2, 0, 1])
    tensors.compare(
        lambda x: wf.reduce(x, "median", 0, by=by, groups=3),
        lambda x: torch.stack([x[by == n].quantile(0.5, 0) for n in range(3)]),
        tensor(9, 2),
    )


def test_weights_repeat_elements_and_get_no_gradient():
    x, w = tensor(2, 5), torch.tensor([1.0, 0, 2, 2, 1], dtype=torch.float64, requires_grad=True)
    tensors.compare(
        lambda x, w: wf.reduce(x, "median", 1, weights=w),
        lambda x, w: x.repeat_interleave(w.long(), 1).quantile(0.5, 1) + 0 * w.sum(),
        x,
        w,
    )


@pytest.mark.parametrize("q", [0.3, [0.3, 0.85]])
def test_by_q_and_a_second_time(q):
    x, q = tensor(6, 3), torch.tensor(q, dtype=torch.float64, requires_grad=True)

    def slopes(quantile):
        first = torch.autograd.grad((quantile(x, q, 0) ** 2).sum(), (x, q), create_graph=True)
        return first, torch.autograd.grad(sum((y**2).sum() for y in first), (x, q))

    torch.testing.assert_close(slopes(wf.quantile), slopes(torch.quantile))
    tensors.compare(
        lambda q: wf.percentile(x, 100 * q, 0).contiguous(),
        lambda q: x.quantile(q, 0).contiguous(),
        q,
    )


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_no_elements(shape):
    x = tensor(*shape)
    assert torch.autograd.grad(wf.median(x, 0).sum(), x)[0].shape == shape


@pytest.mark.parametrize(("k", "axis", "largest"), [(2, 0, True), (7, 1, False)])
def test_the_k_best(k, axis, largest):
    tensors.compare(
        lambda x: wf.top_k(x, k, axis=axis, largest=largest)[0].contiguous(),
        lambda x: x.topk(k, axis, largest).values,
        tensor(6, 40),
    )
