"""torch's medians, quantiles and topk, where its own samples do not reach."""

import math

import pytest
from support.libraries import need

import warpfold as wf

torch = need("torch")
tensors = need("support.tensors")


def check(function, *args):
    tensors.compare(wf.fuse(function, strict=True), function, *args)


def with_nans():
    x = torch.randn(4, 6)
    x[1, 2], x[2, 0], x[2, 3] = math.nan, -math.nan, math.inf
    return x.requires_grad_()


CALLS = {
    "median": lambda x: x.median(1),
    "median of all": lambda x: (x.median(), x[0].median(), x.nanmedian()),
    "nanmedian": lambda x: torch.nanmedian(x, dim=0, keepdim=True),
    "kthvalue": lambda x: (x.kthvalue(6), torch.kthvalue(input=x, k=2, dim=0)),
    "topk": lambda x: (x.topk(k=5), x.T.topk(6, 0, largest=False)),
    "nanquantile": lambda x: x.nanquantile(0.3, 1, keepdim=True),
    "no axes": lambda x: [f(x[0, 0], *k, -1, True) for f, *k in [(torch.median,), (torch.topk, 1)]],
}


@pytest.mark.parametrize("name", CALLS)
def test_nan_is_largest(name):
    check(CALLS[name], with_nans())


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_places_are_rounded_as_in_torch(interpolation):
    q = torch.tensor([0, 0.1, 0.25, 0.35, 0.7, 0.77, 1], requires_grad=True)
    x = torch.randn(11, 3, requires_grad=True)
    check(lambda x, q: x.quantile(q, 0, interpolation=interpolation), x, q)


def test_ties():
    x = torch.tensor([[1.0, 0, 1, 1, 2], [0, -0.0, 0, 0, 0]], requires_grad=True)
    check(lambda x: x.median(), x)
    for function in (lambda x: x.median(1, True), lambda x: x.kthvalue(2, 1, True)):
        values, indices = wf.fuse(function, strict=True)(x)
        assert values.equal(function(x).values) and values.equal(x.gather(1, indices))
        (gradient,) = torch.autograd.grad(values.sum(), x)
        assert gradient.equal(torch.zeros(2, 5).scatter(1, indices, 1.0))


def test_k_and_q_may_change_between_calls():
    def function(x, k, q):
        return x.kthvalue(k), x.topk(k), x.quantile(q)

    fused, x = wf.fuse(function, strict=True), torch.randn(2, 9)
    for k, q in [(1, 0.2), (1, 0.2), (1, 0.9), (5, 0.4), (5, 1.5), (10, 0.4)]:
        tensors.compare(fused, function, x, k, q)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.kthvalue(7),
        lambda x: x.kthvalue(0),
        lambda x: x.topk(7),
        lambda x: x.topk(-1),
        lambda x: x.median(2),
        lambda x: x.quantile(1.5),
        lambda x: x.quantile(x[0].abs() + 1),
        lambda x: x.long().quantile(0.5),
        lambda x: x.quantile(0.5, interpolation="hazen"),
        lambda x: x[0, 0].expand(2**24 + 1).quantile(0.5),
    ],
)
def test_errors(function):
    with pytest.raises((RuntimeError, IndexError)):
        function(torch.randn(4, 6))
    check(function, torch.randn(4, 6))
