"""Gradients of indexed loads, and of statistics and scans by group or by range."""

import numpy as np
import pytest
from support.layouts import HASH
from support.libraries import need
from support.ranges import in_ranges

import warpfold as wf

torch = need("torch")

RNG = np.random.default_rng(3)


def tensor(*shape, dtype="f8"):
    return torch.from_numpy(RNG.uniform(0.5, 1.5, shape).astype(dtype)).requires_grad_()


def assert_same_gradients(own, reference, *inputs):
    found, expected = own(*inputs), reference(*inputs)
    torch.testing.assert_close(found, expected)
    seed = tensor(*found.shape).detach().to(found.dtype)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, seed) for y in (found, expected)))


def as_numpy(function):
    return wf.fuse(function, as_numpy=True, strict=True)


I, J = np.array([[3, 0, 3], [-1, 3, 1]]), np.array([2, 2, 0])  # noqa: E741
LOADS = {
    "table": lambda t: t[:, 0][I],
    "rows": lambda t: t[I],
    "columns": lambda t: t[:, J],
    "two indices": lambda t: t[I, J],
    "one from each row": lambda t: t[np.arange(3), J],
    "of a computed table": lambda t: (t * t.sum(0))[I] ** 2,
    "no index": lambda t: t[I[:0]],
    "by a computed position": lambda t: t[t.sum(1).argmax()] * t[t.argmin(0), 1],
}


@pytest.mark.parametrize("load", LOADS)
def test_indexed_loads(load):
    assert_same_gradients(as_numpy(LOADS[load]), LOADS[load], tensor(5, 4))


def test_a_nan_that_is_not_loaded_spoils_no_gradient():
    t = torch.tensor([4.0, -1.0, 0.0, 1.0], requires_grad=True)
    as_numpy(lambda t: np.sqrt(t)[np.array([0, 3, 0, 0, 3])].sum())(t).backward()
    assert t.grad.tolist() == [0.75, 0, 0, 1]


def test_the_gradient_of_a_repeated_index_does_not_stall():
    t, seed = torch.ones(3, requires_grad=True), torch.ones(1001)
    seed[0] = 2**24
    as_numpy(lambda t, i: t[i])(t, torch.ones(1001, dtype=torch.int16)).backward(seed)
    assert t.grad.tolist() == [0, 2**24 + 1000, 0]


#: The data's shape, the axis and the labels. The last group has no element.
LAYOUTS = {
    "columns": ((13, 3), 0, np.array([0, 1, -1, 2, 0, 1, 2, 2, 0, 1, 1, 0, 2])[:, None]),
    "labels for each": ((2, 24), 1, RNG.permuted(np.tile(np.arange(24) % 4 - 1, (2, 1)), axis=1)),
}
WEIGHTED = ["sum", "mean", "var", "std", "skew", "kurtosis", "norm", "cov", "corr"]


def grouped_and_masked(names, layout, **options):
    """Two functions that sum these statistics, so that they share their kernels."""
    _, axis, by = LAYOUTS[layout]

    def total(x, y, w=None, **keys):
        pairs = (((x, y) if name in ("cov", "corr") else x * y, name) for name in names)
        return sum(wf.reduce(*pair, axis, weights=w, **options, **keys) for pair in pairs)

    def masked(*inputs):
        return torch.stack([as_numpy(total)(*inputs, where=by == k) for k in range(3)], axis)

    return lambda *inputs: as_numpy(total)(*inputs, by=by, groups=4).narrow(axis, 0, 3), masked


@pytest.mark.parametrize("name", [*WEIGHTED, "prod", "min", "max", "ptp", "absmax", "logsumexp"])
def test_each_statistic_is_as_under_a_mask(name):
    inputs = [tensor(13, 3) for _ in range(2 + (name in WEIGHTED))]
    assert_same_gradients(*grouped_and_masked([name], "columns"), *inputs)


def test_skipped_nan_ties_and_zeros_with_a_label_for_each_element():
    x = torch.from_numpy(RNG.integers(0, 4, (2, 24)).astype("f4"))
    x[:, ::7] = np.nan
    functions = grouped_and_masked(["std", "max", "prod"], "labels for each", skipna=True)
    assert_same_gradients(*functions, x.requires_grad_(), torch.ones(24, requires_grad=True))


def test_anomalies_against_torch():
    by = torch.from_numpy(RNG.integers(0, 5, 400))

    def own(x):
        r = wf.reduce(x, ["mean", "std"], 0, by=by, groups=5)
        return (x - r.mean[by]) / r.std[by]

    def reference(x):
        std, mean = zip(
            *(torch.std_mean(x[by == k], 0, correction=0) for k in range(5)), strict=True
        )
        return (x - torch.stack(mean)[by]) / torch.stack(std)[by]

    assert_same_gradients(as_numpy(own), reference, tensor(400, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[I] ** 2,
        lambda x: wf.reduce(x, "var", by=np.array([0, 1, 0, -1, 1, 0]), groups=2),
        lambda x: wf.scan(x, "sum", by=np.array([0, 1, 0, -1, 1, 0]), groups=2) ** 2,
    ],
)
def test_second_derivatives(function):
    assert torch.autograd.gradcheck(as_numpy(function), tensor(6))
    assert torch.autograd.gradgradcheck(as_numpy(function), tensor(6))


@pytest.mark.parametrize(
    ("name", "options"),
    [("sum", {"exclusive": True, "reverse": True}), ("max", {}), ("prod", {"exclusive": True})],
)
def test_scans(name, options):
    by, where = np.array([0, 1, 0, -1, 1, 0, 2]), np.arange(7) != 4

    def scan(x, initial):
        return wf.scan(x, name, 1, by=by, groups=4, initial=initial, where=where, **options)

    assert torch.autograd.gradcheck(scan, (tensor(2, 7), tensor(2)))


@pytest.mark.parametrize("name", ["sum", "max"])
def test_ranges_that_overlap(name):
    starts, ends = np.array([0, 2, 8]), np.array([5, 9, 9])

    def reference(x):
        fold = torch.sum if name == "sum" else torch.amax
        return torch.stack([fold(x[a:b], 0) for a, b in zip(starts, ends, strict=True)])

    assert_same_gradients(lambda x: in_ranges(x, name, starts, ends, 0), reference, tensor(10, 2))


def test_no_groups_and_no_elements():
    x, empty = tensor(4), tensor(0)
    wf.reduce(x, "mean", by=np.full(4, -1), groups=0).sum().backward()
    wf.reduce(empty, "sum", by=np.zeros(0, int), groups=2).sum().backward()
    assert x.grad.tolist() == [0] * 4 and empty.grad.shape == (0,)


def test_what_has_no_gradient_raises_at_the_call():
    x, by, many = tensor(1 << 14), np.zeros(1 << 14, int), np.arange(1 << 14)
    with pytest.raises(wf.TraceError, match=r"gradient of a wf\.Reducer"):
        wf.reduce(x, wf.Reducer(identity=0.0, combine=np.hypot), by=by)
    with pytest.raises(wf.TraceError, match="var by a parameter"):
        wf.reduce(x, "var", by=by, ddof=x[0])
    with pytest.raises(wf.TraceError, match="16,384 ranges of 16,384 elements"):
        in_ranges(x, "sum", many, many + 1, 0)
    assert not wf.reduce(x, HASH, by=by).requires_grad
