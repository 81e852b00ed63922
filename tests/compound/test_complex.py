"""Complex arrays, against NumPy and against exact arithmetic."""

import itertools
import operator
import pickle
import tracemalloc

import numpy as np
import pytest
from support.exact import square_root, statistics, ulps
from support.tracing import fuse_strictly

import warpfold as wf


def sample(shape, dtype="c16", seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(dtype)


Z, W = sample((4, 6)), sample((4, 6), seed=1)
X = Z.real.copy()


def assert_close(got, expected, within=16):
    """In units of the last place of the modulus. Parts that are not finite must be the same."""
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair, within)
        return
    assert type(got) is type(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if got.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, expected)
        return
    parts = np.stack([expected.real, expected.imag])
    size = np.where(np.isfinite(parts), abs(parts), 0).max(0)
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        for own, wanted in zip((got.real, got.imag), parts, strict=True):
            is_near = abs(own - wanted) <= within * (info.eps * size + info.smallest_subnormal)
            is_right = is_near | (own == wanted) | (np.isnan(own) & np.isnan(wanted))
            assert is_right.all(), (got[~is_right], expected[~is_right])


def check(function, *arrays, within=16):
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    assert_close(fuse_strictly(function)(*arrays), expected, within)


STEPS = {
    "arithmetic": lambda z, w: (z + w, z - w[0], z * w, z / w, -z, z.conj(), np.reciprocal(z)),
    "with reals": lambda z, w: (z.real - w, 2 / z, z * w.imag, w / z.real, z.real * 1j, z + 1),
    "parts": lambda z, w: (z.real, z.imag, abs(z), np.angle(z), z.real.imag, z.round(1)),
    "powers": lambda z, w: (np.square(z), z**3, z**-2, z**0, z**0.5, z**1.5, 2**z),
    "tests": lambda z, w: (z == w, z != z, np.isfinite(z), np.logical_and(z, w), z.astype(bool)),
    "choices": lambda z, w: (np.where(z.real > 0, z, 1j), np.where(z, 1, w.real), np.ones_like(z)),
    "views": lambda z, w: (z.T[::-2], z.reshape(-1)[3], z[[2, 0]], z[abs(z[:, 0]).argmax()]),
    "joins": lambda z, w: (np.stack([z, w.real]), np.diff(z), np.pad(z, 1, constant_values=1j)),
    "held": lambda z, w: (z.real * W, W - z, z * [1j, 2, 3, 4, 5, 6], np.complex64(1j) * w.imag),
    "products": lambda z, w: (z @ w[0], np.vdot(z, w), np.vecdot(z, w), np.dot(z.real, w[0])),
    "contractions": lambda z, w: (np.einsum("ij,ij->j", z, w), np.inner(z[0], w), z[0].prod()),
    "norms": lambda z, w: [np.linalg.norm(z, order, axis=1) for order in (None, 1, np.inf)],
    "scans": lambda z, w: (z.cumsum(1), z.cumprod(1), np.add.accumulate(z, 1)),
}


@pytest.mark.parametrize("name", STEPS)
def test_steps(name):
    check(STEPS[name], Z, W)


def test_promotion():
    def dtypes(z, *others):
        results = [z * other for other in (*others, 2, 2.5, 1j, True, np.float64(2))]
        results += [other + 1j for other in others]
        results += [np.add(z.real, 1, dtype="c16"), z.sum(dtype="c16"), z.real.mean(dtype="c8")]
        return [x.dtype for x in (*results, z.var(), np.cumsum(z.real, dtype="c8"))]

    arrays = [np.ones(2, dtype) for dtype in ("c8", "?", "i1", "i4", "f2", "f4", "f8", "c16")]
    assert fuse_strictly(dtypes)(*arrays) == dtypes(*arrays)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_whole_range(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-9, 0.6, 0.8, 1, np.log(info.max) + 0.2]
    parts = [sign * x for x in (*sizes, info.max, np.inf) for sign in (1.0, -1.0)] + [np.nan]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    check(lambda z: (np.sqrt(z), np.exp(z), np.log(z), abs(z), np.angle(z), np.isinf(z)), z)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_division_overflows_only_if_the_quotient_does(dtype):
    info = np.finfo(dtype)
    z = np.array([info.max, info.tiny, info.smallest_subnormal], dtype) * (1 + 1j)
    divide = fuse_strictly(operator.truediv)
    assert divide(z, z.conj()).tolist() == [1j] * 3
    check(operator.truediv, *np.array([[1 - 2j, 0, 1], [0, 0, np.inf]], dtype))


def test_a_real_factor_scales_the_parts():
    assert fuse_strictly(lambda z: z * 2.0)(np.array([complex(np.inf, 1)])) == complex(np.inf, 2)


def test_writes():
    def function(z, w):
        d = z.copy()
        d[abs(d) > 1] = 1j
        d[1:] *= w[1:]
        d.imag[0] = 7
        d[:, 2] = w.real[:, 0]
        e = np.zeros_like(z)
        e.real = w.imag
        np.add(z.real, 1j, out=e, where=w.real > 0)
        return d, e

    check(function, Z, W)


@pytest.mark.parametrize(("dtype", "bounds"), [("c8", (1, 1)), ("c16", (2, 8))])
@pytest.mark.parametrize("axis", [0, 1])
def test_accuracy(dtype, bounds, axis):
    part = np.finfo(dtype)
    lines = sample((12, 3000), dtype) + np.array(1e4 - 300j, dtype)
    lines[1] *= float(part.max) ** 0.45 / 1e3
    lines[2] *= float(part.tiny) ** 0.45
    z = lines if axis else np.ascontiguousarray(lines.T)
    results = wf.reduce(z, ["sum", "mean", "var", "std", "norm"], axis, ddof=1)
    for line, r in zip(lines, zip(*results, strict=True), strict=True):
        real, imag = statistics(line.real, 1), statistics(line.imag, 1)
        for got, name in zip(r[:2], ("sum", "mean"), strict=True):
            assert max(ulps(got.real, real[name]), ulps(got.imag, imag[name])) <= bounds[0]
        var, squares = real["var"] + imag["var"], real["norm"] ** 2 + imag["norm"] ** 2
        exact = var, square_root(var), square_root(squares)
        assert max(map(ulps, r[2:], exact)) <= bounds[1]


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_nothing_overflows_inside(dtype):
    unit = 2.0 ** (np.finfo(dtype).maxexp - 4)
    z = np.array([[3 + 4j, -3 - 4j], [complex(np.inf, np.nan), 0]], dtype)
    z[0] *= unit
    assert_close(wf.std(z, 1), np.array([5 * unit, np.nan], z.real.dtype), 0)
    assert_close(wf.norm(z[:, :1], axis=1), np.array([5 * unit, np.nan], z.real.dtype), 0)


def test_an_inner_product_of_complex64_is_rounded_once():
    z, w = sample(5000, "c8"), sample(5000, "c8", 1)
    exact = np.vdot(z.astype("c16"), w).astype("c8")
    assert fuse_strictly(np.vdot)(z, w) == exact


def test_a_product_of_complex64_is_rounded_after_its_initial():
    z = np.array([2.0**100, 2.0**100 * 1j], "c8")
    assert_close(wf.prod(z, initial=2.0**-120), np.complex64(2.0**80 * 1j), 0)


def test_nan_in_either_part_is_skipped():
    z = Z.copy()
    z[0, 0], z[1, 1] = complex(np.nan, 1), complex(1, np.nan)
    functions = (np.nansum, np.nanmean, np.nanvar, np.nanstd, np.nanprod, np.nancumsum)
    check(lambda z: [function(z, 1) for function in functions], z)


def test_counts_and_truth():
    z = np.array([[0, 0, 0], [1j, 0, 2], [1, 1j, np.nan]])
    check(lambda z: (np.count_nonzero(z, 1), z.any(1), z.all(1)), z)
    assert wf.reduce(z, ["count", "absmax"], skipna=True) == (8, 2)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_weights(dtype):
    z, weights = Z.astype(dtype), np.array([1, 0, 3, 2, 1, 1])
    names = ["sum", "mean", "var", "std", "norm"]
    repeated = np.repeat(z.astype("c16"), weights, 1)
    expected = [getattr(repeated, name)(1) for name in names[:4]]
    expected.append(np.linalg.norm(repeated, axis=1))
    narrow = [x.astype(dtype if x.dtype.kind == "c" else z.real.dtype) for x in expected]
    assert_close(wf.reduce(z, names, 1, weights=weights), narrow)


@pytest.mark.parametrize(("a", "weights"), [(Z, X[0]), (Z, W), (X, W[0])])
def test_average(a, weights):
    assert_close(wf.average(a, 1, weights, True), np.average(a, 1, weights, True))


def test_options_of_a_statistic():
    keywords = {"initial": 2j, "where": X > 0, "keepdims": True}
    assert_close(wf.sum(Z, 1, **keywords), np.sum(Z, 1, **keywords))
    assert_close(wf.prod(X, 1, initial=2j), np.prod(X + 0j, 1, initial=2j))
    assert_close(wf.var(Z, mean=1j), np.var(Z, mean=1j))
    assert_close(wf.scan(Z, "sum", 0, initial=W[0]), Z.cumsum(0) + W[0])
    too_few = wf.reduce(Z, "mean", min_count=99)
    assert np.isnan(too_few.real) and np.isnan(too_few.imag)
    out = np.zeros(4, "c8")
    assert wf.mean(Z, 1, out=out) is out
    assert_close(out, Z.mean(1).astype("c8"))


def test_multi_reduce():
    running = np.ones(4, "c16")
    outputs = [wf.Output("sum", alpha=1j, beta=2, out=running), wf.Output("max", pre=np.abs)]
    assert_close(wf.multi_reduce(Z, outputs, 1), (1j * Z.sum(1) + 2, abs(Z).max(1)))


def packed(z):
    records = np.zeros(z.shape, [("pad", "u1"), ("z", z.dtype)])
    records["z"] = z
    return records["z"]


LAYOUTS = {
    "transposed": lambda z: z.T,
    "stepped": lambda z: z[::-1, ::2],
    "swapped": lambda z: z.astype(z.dtype.newbyteorder()),
    "unaligned": packed,
    "broadcast": lambda z: np.broadcast_to(z[0], (3, 6)),
    "0-d": lambda z: z[1, 1, ...],
    "empty": lambda z: z[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    check(lambda z: (z.sum(), z * z), LAYOUTS[layout](Z))


def test_a_repeated_call_reads_the_new_array():
    for z in (Z, W, X, Z.astype(">c16")):
        assert_close(wf.sum(z, 0), z.sum(0))


@pytest.mark.parametrize(
    "function", [lambda z: z.sum(), lambda z: z.sum(0), lambda z: z.sum(1), lambda z: z * z.conj()]
)
def test_one_pass_and_no_copy(function):
    z, fused = sample((300, 1000), "c8"), fuse_strictly(function)
    assert fused.explain(z).startswith("1 pass on the cpu, reading 2.3 MiB")
    size = fused(z).nbytes
    tracemalloc.start()
    try:
        fused(z)
        assert tracemalloc.get_traced_memory()[1] < size + z.nbytes / 8
    finally:
        tracemalloc.stop()


def test_on_a_gpu():
    with wf.options(device="sim"):
        check(lambda z: (z.mean(1), z.std(1), z * z), Z.astype("c8"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        *(
            (getattr(wf, name), f"{name.removeprefix('nan')} of complex numbers")
            for name in ("max", "nanmin", "argmax", "ptp", "skew", "logsumexp", "bitwise_or")
        ),
        (lambda z: wf.cov(z.real, z), "cov of complex numbers"),
        (lambda z: wf.scan(z, "max"), "running max of complex numbers"),
        (lambda z: z < 0, "np.less of complex numbers"),
        (np.sin, "np.sin of complex numbers"),
        (np.floor, "floor"),
        (lambda z: z.view("f8"), "view of complex128 as float64"),
        (lambda z: wf.reduce(z, wf.Reducer(identity=0, combine=np.add)), r"\(z.real, z.imag\)"),
        (lambda z: wf.reduce(z, "sum", weights=z), "weights cannot hold complex numbers"),
        (lambda z: z.sum(dtype="f8"), "sum gives complex numbers"),
        (lambda z: z.mean(0, out=z.real[0] * 1), "mean gives complex numbers"),
        (lambda z: operator.imul(z.real * 1, z), "cannot cast the result from complex128"),
        (lambda z: operator.setitem(z.real * 1, 0, 1j), "cannot write complex values"),
        (lambda z: operator.imul(z, 2), "write to an argument"),
        (lambda z: z.astype(np.clongdouble), "is not supported"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(TypeError, match=message):
        fuse_strictly(function)(Z)


def test_a_cast_to_real_warns_as_numpys_does():
    with pytest.warns(np.exceptions.ComplexWarning):
        assert_close(fuse_strictly(lambda z: z.astype("f8"))(Z), X)


def test_an_accumulator():
    names = ["sum", "mean", "std", "count_nonzero"]
    first, later = wf.Accumulator(names, 0), wf.Accumulator(names, 0)
    first.update(Z)
    first.update(X)
    later.update(W[:1])
    later.update(W[1:].tolist())
    first.merge(pickle.loads(pickle.dumps(later)))
    assert_close(first.result(), wf.reduce(np.concatenate([Z, X, W]), names, 0))
    with pytest.raises(TypeError, match=r"were complex128, which cannot hold .* int64"):
        first.update(np.ones((1, 6), int))
    real = wf.Accumulator("sum")
    real.update(X)
    with pytest.raises(TypeError, match=r"were float64, which cannot hold .* complex128"):
        real.update(Z)


def test_a_real_divisor_of_minus_zero_counts_as_zero():
    z = np.array([1 + 1j, -2 + 3j])
    for zero in (-0.0, np.array([-0.0, 0.0])):
        with np.errstate(all="ignore"):
            assert wf.fuse(lambda z, w: z / w)(z, zero).tolist() == (z / zero).tolist()
