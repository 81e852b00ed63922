import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpfold as wf
from warpfold.graph.dtypes import FLOAT8_FORMATS

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
CODES = np.arange(256, dtype=np.uint8)


def sample(dtype, shape=(6, 50), seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def assert_same(got, expected):
    assert (type(got), got.dtype) == (type(expected), expected.dtype)
    assert_array_equal(np.asarray(got, np.float64), np.asarray(expected, np.float64), strict=True)


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("name", FLOAT8_FORMATS)
def test_every_value_is_read_exactly(name, device):
    x = CODES.view(getattr(ml_dtypes, name))
    expected = x.astype(np.float32)
    with wf.options(device=device):
        got = wf.max(x[:, None], axis=1)
    assert_array_equal(got, expected, strict=True)
    numbers = ~np.isnan(expected)
    assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(
    "call",
    [
        wf.sum,
        lambda x: wf.median(x.T[::-2], axis=1),
        lambda x: wf.reduce(x, ["mean", "argmax"], axis=0).mean,
        lambda x: wf.average(x, weights=abs(x)),
        lambda x: wf.cumsum(x, axis=1),
        lambda x: wf.min(np.ma.array(x, mask=np.eye(*x.shape, dtype=bool)), axis=1),
        lambda x: wf.sum(x[0, 0]),
    ],
)
def test_results_are_those_of_float32(call):
    for seed in range(3):  # Later calls take shortcuts.
        x = sample(E5M2, seed=seed)
        assert_same(call(x), call(x.astype(np.float32)))


def test_formats_of_one_layout_are_told_apart():
    for dtype in (E4M3, ml_dtypes.float8_e4m3fnuz, np.uint8) * 2:
        x = CODES[:100].view(dtype)
        assert wf.max(x) == x.astype(np.float32).max()


def test_accumulator():
    x, accumulator = sample(E4M3), wf.Accumulator("mean")
    for row in x:
        accumulator.update(row, weights=2.0)
    assert_allclose(accumulator.result(), wf.mean(x), rtol=1e-6, strict=True)


def test_float8_is_never_a_result():
    x = sample(E4M3)
    for keywords in ({"dtype": E4M3}, {"out": np.zeros((), E4M3)}):
        with pytest.raises(TypeError, match="float8_e4m3fn is not supported here"):
            wf.sum(x, **keywords)


def overwritten(x):
    wide = x.astype(np.float32, copy=False)
    x[0] = 0.3
    wide += 1
    return np.stack([wide, x.astype(np.float32)])


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: x.sum(axis=1),
        lambda x: np.exp(x * x + x).astype(np.float32).max(),
        lambda x: x.T[1:].astype(np.float16),
        lambda x: (x.astype(np.float32) / 3).astype(x.dtype),
        lambda x: np.where(x > 0, x, x.dtype.type(1)),
        lambda x: x.astype(np.float32) * x[0, 0],
        lambda x: x.view(np.uint8).max(),
        lambda x: x - wf.max(x),
        overwritten,
    ],
)
def test_fuse_gives_what_the_function_gives(function, dtype):
    fused = wf.fuse(function)
    for seed in range(3):
        assert_same(fused(sample(dtype, seed=seed)), function(sample(dtype, seed=seed)))


def test_strict_takes_casts_and_named_functions():
    x, held = sample(E4M3), sample(E5M2)

    def function(x):
        return (x.astype(np.float32) * 2).max() + wf.max(x) + wf.max(held)

    assert_same(wf.fuse(function, strict=True)(x), function(x))
    with pytest.raises(wf.TraceError, match="float8 other than a cast"):
        wf.fuse(lambda x: x + x, strict=True)(x)


@pytest.mark.parametrize("call", [wf.sum, wf.fuse(lambda x: x.T.astype(np.float32).sum())])
def test_arrays_are_read_in_place(call):
    x = np.ones((2048, 2048), E4M3)
    call(x), call(x)
    tracemalloc.start()
    try:
        assert call(x) == x.size
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", FLOAT8_FORMATS)
def test_every_value_of_a_tensor(name):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(CODES).view(getattr(torch, name))
    for got in (wf.max(x[:, None], axis=1), wf.fuse(lambda x: x.float(), strict=True)(x)):
        torch.testing.assert_close(got, x.float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.T.to(x.double().dtype) * 2).amax(0),
        lambda x: (x.float() / 3).to(x.dtype),
        lambda x: x.clone()[1:],
        lambda x: x.to("cpu"),
        lambda x: x.float() - wf.max(x),
    ],
)
def test_fuse_gives_what_torch_gives(function):
    torch = pytest.importorskip("torch")
    fused = wf.fuse(function)
    for seed in range(3):
        x = torch.from_numpy(sample(np.float32, seed=seed)).to(torch.float8_e4m3fn)
        torch.testing.assert_close(fused(x), function(x), rtol=0, atol=0)


def test_no_gradient_is_dropped():
    torch = pytest.importorskip("torch")
    x = torch.ones(4).to(torch.float8_e4m3fn).requires_grad_()
    with pytest.raises(TypeError, match="would drop its gradient"):
        wf.sum(x)
    scale = torch.tensor(2.0, requires_grad=True)
    fused = wf.fuse(lambda x, scale: (x.float() * scale).sum())
    fused(x, scale).backward()
    fused(x.detach(), scale).backward()
    assert x.grad.float().tolist() == [2] * 4 and scale.grad == 8
