"""The derived backward pass, against finite differences and PyTorch's own."""

import itertools
import tracemalloc

import numpy as np
import pytest
from support.libraries import need
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.arrays.host import snapshot

torch = need("torch")
inf, nan = np.inf, np.nan
as_numpy = wf.fuse(as_numpy=True)


def leaf(*shape, seed=0, low=0.2, high=0.9):
    values = np.random.default_rng(seed).uniform(low, high, shape)
    return torch.tensor(values, requires_grad=True)


def check(function, *tensors):
    """All the results as one, so that one backward kernel serves."""

    def joined(*arrays):
        return sum((n + 1) * x for n, x in enumerate(function(*arrays)))

    assert torch.autograd.gradcheck(fuse_strictly(joined), tensors, rtol=1e-5, atol=1e-7)


def gradient(function, values, dtype=torch.float64):
    x = torch.tensor(values, dtype=dtype, requires_grad=True)
    fuse_strictly(function)(x).sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize(
    "names",
    [
        "negative positive absolute square reciprocal sqrt cbrt deg2rad rad2deg floor sign rint",
        "exp exp2 expm1 log log2 log10 log1p tanh",
        "sin cos tan sinh cosh",
        "arcsin arccos arctan arcsinh arctanh",
    ],
)
def test_functions_of_one_argument(names):
    check(lambda x: [getattr(np, name)(x) for name in names.split()], leaf(3))


@pytest.mark.parametrize(
    "names",
    [
        "add subtract multiply divide maximum minimum fmax fmin copysign hypot heaviside nextafter",
        "power arctan2 logaddexp logaddexp2 remainder fmod floor_divide",
    ],
)
def test_functions_of_two_that_broadcast(names):
    a, b = leaf(2, 1), leaf(3, seed=1)
    check(lambda a, b: [getattr(np, name)(a, b) for name in names.split()], a, b)


def test_other_elementwise_steps():
    def steps(x):
        parts = np.modf(3 * x)[0], np.frexp(x)[0], np.ldexp(x, 3), np.arccosh(x + 1)
        return *parts, x**3, np.where(x > 0.5, x, -x), x.clip(0.3, 0.6), np.nan_to_num(x)

    check(steps, leaf(4))


def test_views_writes_joins_and_indexing():
    def rearranged(x):
        d = x * x
        d[1:, ::2] = x[:-1, ::-2]
        d[d > 0.6] = 0
        joined = np.concatenate([d.T.reshape(3, 4), x[::-1, ::-1]])
        picked = x[np.arange(3), x.argmax(1)]
        return np.diff(joined, axis=0)[:3], picked[:, None], np.broadcast_to(x[0], (3, 4))

    check(rearranged, leaf(3, 4))


@pytest.mark.parametrize(
    "names", ["sum mean var std norm", "min max ptp absmax prod logsumexp", "skew kurtosis"]
)
@pytest.mark.parametrize(("axis", "where"), [(1, True), ((0, 2), np.array([1, 0, 1], bool))])
def test_statistics(names, axis, where):
    check(lambda x: wf.reduce(x, names.split(), axis, where=where, ddof=1), leaf(2, 4, 3, low=-1))


@pytest.mark.parametrize("names", ["sum mean var std norm count", "skew kurtosis", "cov corr"])
def test_weighted_statistics(names):
    def statistics(x, y, w):
        inputs = (x, y) if "cov" in names else x * y
        return wf.reduce(inputs, names.split(), 1, weights=w, ddof=0.5)

    check(statistics, leaf(2, 5), leaf(2, 5, seed=1), leaf(5, seed=2))


def test_a_weight_of_zero_has_a_gradient():
    assert gradient(lambda w: wf.reduce(w * 0 + [1, 3, 8], "mean", weights=w), [1, 1, 0]) == [
        -0.5,
        0.5,
        3,
    ]


def test_initial_dot_and_average():
    def reductions(x, w, start):
        named = (np.sum, np.prod, np.max, wf.logsumexp)
        return *(f(x, 1, initial=start) for f in named), x @ w, np.average(x, 1, weights=w)

    check(
        reductions, leaf(3, 4), leaf(4, seed=1), torch.tensor(0.8, dtype=float, requires_grad=True)
    )


@pytest.mark.parametrize("name", ["sum", "prod", "max", "logsumexp"])
def test_scans(name):
    def scans(x, start):
        taken = np.array([1, 1, 0, 1], bool)
        return wf.scan(x, name, 1, initial=start), wf.scan(
            x, name, 1, exclusive=True, reverse=True, initial=start, where=taken
        )

    check(scans, leaf(2, 4), leaf(2, seed=3))


def test_several_results_of_which_some_are_unused_or_integers():
    fused = fuse_strictly(lambda x, y: (x.argmax(1), np.cumsum(x * y), x.var(1), y.sum()))
    x, y = leaf(2, 3), torch.ones(3, dtype=float)
    assert [result.requires_grad for result in fused(x, y)] == [False, True, True, False]
    assert torch.autograd.gradcheck(lambda x: fused(x, y)[1:3], [x])


def test_second_derivatives():
    def norm(x):
        return np.cumsum((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), 1) ** 2

    assert torch.autograd.gradgradcheck(fuse_strictly(norm), [leaf(2, 3)])


def test_ties_share_the_gradient():
    assert gradient(np.max, [3, 1, 3, 3, 3]) == [0.25, 0, 0.25, 0.25, 0.25]
    assert gradient(np.max, [3, nan]) == [0, 1]
    assert gradient(lambda x: np.maximum(x, 0), [-1, 0, 1]) == [0, 0.5, 1]


def test_kinks_have_gradient_zero():
    assert gradient(np.std, [0.1] * 3) == gradient(wf.norm, [0] * 3) == [0, 0, 0]
    assert gradient(lambda x: wf.norm(x, 3), [0] * 3) == [0, 0, 0]
    assert gradient(lambda x: wf.logsumexp(x, 1), [[-inf, 5], [-inf, -inf]]) == [[0, 1], [0, 0]]
    assert gradient(lambda x: x.prod(1), [[2, 0, 3], [0, 0, 3]]) == [[0, 6, 0], [0, 0, 0]]


def test_what_is_left_out_cannot_spoil_a_gradient():
    assert gradient(lambda x: np.nanmean(x * x), [1, nan, 3]) == [1, 0, 3]
    assert gradient(lambda x: np.where(x > 0, np.sqrt(x), 0), [-1, 0, 4]) == [0, 0, 0.25]


@pytest.mark.parametrize(("dtype", "offset"), [(torch.float32, 2**23), (torch.float64, 2**52)])
def test_a_common_offset_does_not_spoil_a_gradient(dtype, offset):
    got = gradient(np.var, [offset, offset + 1, offset + 1], dtype)
    np.testing.assert_allclose(got, [-4 / 9, 2 / 9, 2 / 9], rtol=2.5 / offset)


def test_bfloat16():
    x = torch.linspace(-2, 2, 4096).bfloat16().requires_grad_()
    fuse_strictly(lambda x: wf.logsumexp(x * x))(x).backward()
    wide = x.detach().double()
    expected = 2 * wide * (x * x).detach().double().softmax(0)
    torch.testing.assert_close(x.grad, expected.bfloat16())


def test_parameters_that_a_function_holds_are_trained():
    weight = torch.nn.Parameter(torch.zeros(3))
    loss, x = fuse_strictly(lambda x: ((x - weight) ** 2).mean()), torch.rand(50, 3) + 1
    optimiser = torch.optim.SGD([weight], lr=1.5)
    for _ in range(3):
        optimiser.zero_grad()
        loss(x).backward()
        optimiser.step()
    torch.testing.assert_close(weight.detach(), x.mean(0))


def test_no_broadcast_is_stored():
    q, c = (torch.rand(n, 64, requires_grad=True) for n in (4000, 100))

    def inertia(q, c):
        return ((q[:, None] - c) ** 2).sum(-1).mean()

    fused = fuse_strictly(inertia)
    fused(q, c).backward()
    tracemalloc.start()
    got = torch.autograd.grad(fused(q, c), (q, c))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * q.nbytes
    torch.testing.assert_close(got, torch.autograd.grad(inertia(q, c), (q, c)))


def test_an_input_that_changes_before_backward_is_noticed():
    x = leaf(3) * 1
    total = wf.norm(x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


def test_on_a_gpu_device():
    x = leaf(5, 7)
    with wf.options(device="sim"):
        spread = wf.std(x, 1)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sum(), x) for y in (spread, x.std(1, False)))
    )


ADD = wf.Reducer(identity=0.0, combine=np.add)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: wf.reduce(x, ADD), "a wf.Reducer"),
        (lambda x: wf.scan(x, ADD), "a scan with a wf.Reducer"),
        (lambda x: (x.view(np.int64) >> 1).view(np.float64), "the bits of a float"),
        (lambda x: x.var(ddof=x[0]), "var by a parameter"),
    ],
)
def test_a_gradient_that_is_not_defined_is_an_error(function, message):
    with pytest.raises(wf.TraceError, match=f"(?s){message}.*detach"):
        fuse_strictly(function)(leaf(3))
    with torch.no_grad():
        assert not fuse_strictly(function)(leaf(3)).requires_grad


def test_a_narrow_result_does_not_round_the_elements():
    got = gradient(lambda x: x.var(dtype=np.float32), [1e9, 1e9 + 1, 1e9 + 5])
    np.testing.assert_allclose(got, [-4 / 3, -2 / 3, 2], rtol=1e-6)


def test_the_second_derivative_of_a_product_with_two_zeros():
    hessian = torch.autograd.functional.hessian(wf.prod, torch.tensor([0.0, 0, 3]))
    assert hessian.tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]


def test_an_input_that_backward_does_not_read_may_change():
    x = leaf(4)
    h = x * 1
    h += wf.mean(h)
    h.sum().backward()
    assert x.grad.tolist() == [2] * 4


def test_initial_outside_fuse():
    x, start = np.ones((2, 3)), leaf(2)
    (wf.scan(x, "sum", 1, initial=start).sum() + wf.sum(x, initial=start[0])).backward()
    assert start.grad.tolist() == [4, 3]


def test_cross_entropy_with_indices_that_are_tensors():
    x, labels = leaf(4, 3), torch.tensor([2, 0, 0, 1])
    loss = fuse_strictly(lambda x: (wf.logsumexp(x, 1) - x[torch.arange(4), labels]).mean())
    expected = torch.nn.functional.cross_entropy(x, labels)
    torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in (loss(x), expected)))


def test_the_gradient_of_a_covariance_with_large_integers():
    times = 1_700_000_000_000_000_000 + np.arange(3)
    assert gradient(lambda y: wf.cov(times, y), [1, 5, 2]) == [-0.5, 0, 0.5]


@pytest.mark.parametrize(
    "view",
    [
        lambda w: w[:3],
        lambda w: w[::-2],
        lambda w: w[0, ...],
        lambda w: np.broadcast_to(w[:1], (2, 3)),
        lambda w: np.lib.stride_tricks.sliding_window_view(w, 3),
    ],
)
@pytest.mark.parametrize("dtype", ["<f8", ">i4"])
def test_a_numpy_array_that_is_reused_before_backward(view, dtype):
    x, buffer, total, expected = leaf(3), np.zeros(6, dtype), 0, 0
    weighted = as_numpy(lambda x, w: (x * w).sum())
    for step in 1, 2, 3:
        buffer[:] = step * np.arange(1, 7)
        total = total + weighted(x, view(buffer))
        expected += (np.ones(3) * view(buffer)).reshape(-1, 3).sum(0)
    buffer[:] = 0
    total.backward()
    assert x.grad.tolist() == expected.tolist()


def test_a_mask_and_weights_that_are_reused_before_backward():
    x, mask, weights = leaf(3), np.array([True, True, False]), np.array([1.0, 2, 3])
    total = wf.reduce(x, "sum", where=mask, weights=weights)
    mask[:], weights[:] = True, 9
    total.backward()
    assert x.grad.tolist() == [1, 2, 0]


def test_a_snapshot_is_no_larger_than_the_memory_under_its_array():
    line = np.arange(1000.0)
    for view in (
        np.broadcast_to(line, (500, 1000)),
        np.lib.stride_tricks.sliding_window_view(line, 9),
    ):
        copy = snapshot(view)
        low, high = np.lib.array_utils.byte_bounds(copy)
        assert high - low == line.nbytes and not np.shares_memory(copy, line)
        assert np.array_equal(copy, view)


def test_an_array_of_which_backward_needs_only_a_statistic_is_not_kept():
    x, other = leaf(3), torch.arange(100.0).double()
    total = as_numpy(lambda x, other: (x * x * other.max()).sum())(x, other)
    other.zero_()
    (first,) = torch.autograd.grad(total, x, create_graph=True)
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [198] * 3


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
        (lambda x: np.sqrt(np.fmax(0, x)), [nan, 4], [0, 0.25]),
        (lambda x: np.sqrt(x.clip(0, 9)), [-1, 4, inf], [0, 0.25, 0]),
        (lambda x: np.minimum(np.exp(x), 5), [800, 0], [0, 1]),
        (lambda x: np.maximum(np.log(x), -5), [0, 1], [0, 1]),
        (lambda x: np.sqrt(x.max()), [-1, 0], [0, inf]),
        (lambda x: np.exp(x).min(), [800, 0], [0, 1]),
        (lambda x: np.sqrt(x).max(initial=5), [0, 4], [0, 0]),
        (lambda x: np.sqrt(wf.logsumexp(x)), [-inf, 0], [0, inf]),
        (lambda x: np.sqrt(x)[x.argmax()], [-1, 0, 4], [0, 0, 0.25]),
        (lambda x: np.sqrt(x)[2:], [-1, 0, 4], [0, 0, 0.25]),
        (lambda x: (1 / x[:, None] / x)[1, 1], [0, 1], [0, -2]),
        (lambda x: np.sqrt(np.maximum.accumulate(x)), [0, -1, 4], [inf, 0, 0.25]),
        (np.maximum.accumulate, [1, nan, 2, nan], [1, 3, 0, 0]),
        (lambda x: np.cumprod(x)[0], [2, inf], [1, 0]),
        (lambda x: np.floor(np.sqrt(x)), [0, 2], [0, 0]),
        (lambda x: np.sqrt(abs(x)), [0, -4], [0, -0.25]),
    ],
)
def test_an_element_that_plays_no_part_gets_zero(function, values, expected):
    assert gradient(function, values) == expected


@pytest.mark.parametrize(
    "names",
    [
        "abs sqrt square reciprocal exp log tanh arctan sign floor",
        "maximum minimum fmax fmin multiply divide copysign hypot pow logaddexp",
    ],
)
def test_edge_values_get_what_torch_gives_where_that_is_finite(names):
    names, edges = names.split(), [0, 1, -1, 0.5, 800, inf, -inf, nan]
    columns = list(zip(*itertools.product(edges, repeat=getattr(np, names[0]).nin), strict=True))
    args = {
        name: [torch.tensor(x, dtype=float, requires_grad=True) for x in columns] for name in names
    }
    results = as_numpy(lambda args: [getattr(np, name)(*x) for name, x in args.items()])(args)
    sum(y.sum() for y in results).backward()
    for name, own in args.items():
        expected = torch.autograd.grad(getattr(torch, name)(*own).sum(), own)
        for x, right in zip(own, expected, strict=True):
            is_finite = right.isfinite()
            torch.testing.assert_close(x.grad[is_finite], right[is_finite], msg=name)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x**0,
        lambda x: ((x + 1j) ** 0).real,
        lambda x: x * 0,
        lambda x: np.sign(x) + np.floor(x) + x // 2,
        lambda x: np.linalg.norm(x, 0),
        lambda x: x[:0],
    ],
)
def test_a_constant_has_a_gradient_of_zeros(function):
    assert gradient(function, [0, 2, inf, nan]) == [0] * 4


def test_an_array_that_only_lends_its_shape_gives_no_gradient():
    assert not as_numpy(lambda x: np.ones_like(x).sum())(leaf(3)).requires_grad


def test_cubes_and_fourth_powers_of_narrow_floats():
    for dtype in torch.float32, torch.bfloat16:
        assert gradient(lambda x: x**3 + x**4, [0, -1, 2], dtype) == [0, -1, 44]


def test_the_backward_pass_of_a_layer_norm_reads_its_data_twice(monkeypatch):
    from warpfold.runtime import program

    def layer_norm(x, w, b):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w + b

    args = leaf(700, 256), leaf(256), leaf(256, seed=1)
    y, seed = as_numpy(layer_norm)(*args), leaf(700, 256, seed=2).detach()
    plans, plan_for = [], program.plan_for
    monkeypatch.setattr(program, "plan_for", lambda x: plans.append(plan_for(x)) or plans[-1])
    got = torch.autograd.grad(y, args, seed)
    expected = torch.nn.functional.layer_norm(args[0], (256,), *args[1:])
    torch.testing.assert_close(got, torch.autograd.grad(expected, args, seed))
    (plan,) = plans
    assert sum(any(x.shape == y.shape for x in launch.buffers) for launch in plan.launches) == 2
