"""The functions of scipy.special, against SciPy, mpmath and finite differences."""

import itertools

import mpmath
import numpy as np
import pytest
from support.exact import assert_same, quietly, run_python, sample
from support.libraries import need
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold.frontends.scipy import rule_for

special = need("scipy.special")


INF, NAN = np.inf, np.nan
EXACT = {
    "expit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "logit": lambda x: mpmath.log(x / (1 - x)),
    "erf": mpmath.erf,
    "erfc": mpmath.erfc,
    "entr": lambda x: -x * mpmath.log(x),
    "xlogy": lambda x, y: x * mpmath.log(y),
    "xlog1py": lambda x, y: x * mpmath.log1p(y),
    "rel_entr": lambda x, y: x * mpmath.log(x / y),
}
BINARY = ["xlogy", "xlog1py", "rel_entr"]
OVER_AXES = ["logsumexp", "softmax", "log_softmax"]


def assert_as_scipy(name, *args, within=4, **keywords):
    function = getattr(special, name)
    expected = quietly(lambda: function(*args, **keywords))
    assert_same(fuse_strictly(function)(*args, **keywords), expected, within=within)


def test_only_scipys_own_objects_have_rules():
    class Unhashable:
        __hash__ = None

        def __getattr__(self, name):
            raise AssertionError(name)

    def softmax(x):
        return x

    assert all(rule_for(getattr(special, name)) for name in (*EXACT, *OVER_AXES))
    assert not any(map(rule_for, [Unhashable(), softmax, np.exp, special.gamma, len, int, None]))


def test_scipy_is_not_imported():
    code = """
        import sys
        from warpfold.frontends.scipy import rule_for
        def expit(x): ...
        print(rule_for(expit), "scipy" in sys.modules)
    """
    assert run_python(code).split() == ["None", "False"]


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", EXACT)
def test_special_points(name, dtype, device):
    x = np.array([-INF, -1000, -2, -1, -0.5, -0.0, 0, 0.25, 0.5, 1, 2, 1000, INF, NAN], dtype)
    with wf.options(device=device):
        assert_as_scipy(name, *((x[:, None], x) if name in BINARY else (x,)))


def hard_points(name, dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    unit = random.random(300)
    tiny = np.exp(unit * np.log(float(limits.smallest_subnormal)))
    near = 1 + random.choice([-1, 1], 300) * limits.eps**unit / 2
    positive = np.concatenate([unit, tiny, near, near / 2, limits.max ** (0.9 * unit)])
    if name in BINARY:
        x = np.tile(positive, 3)
        return x, np.concatenate(
            [random.permutation(positive), *(positive * np.tile([near, 4 * unit], 5))]
        )
    if name in ("logit", "entr"):
        return (positive[positive < (1 - limits.eps if name == "logit" else INF)],)
    return (np.concatenate([tiny, 8 * unit - 4, 54 * unit - 27, -unit * np.log(limits.max)]),)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", EXACT)
def test_accuracy(name, dtype):
    args = [x.astype(dtype) for x in hard_points(name, dtype)]
    args = [x[args[-1] != 0] for x in args]
    with mpmath.workprec(200):
        exact = [float(EXACT[name](*map(mpmath.mpf, x))) for x in np.transpose(args).tolist()]
    got = fuse_strictly(getattr(special, name))(*args)
    assert_same(got, np.array(exact).astype(dtype), within=4, signed_zeros=False)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2"])
@pytest.mark.parametrize("name", [*EXACT, *OVER_AXES])
def test_other_dtypes(name, dtype):
    x = np.array([0, 1, 3, 2], dtype)
    if dtype == "?" and "softmax" in name:
        with pytest.raises(TypeError, match="boolean subtract"):
            fuse_strictly(getattr(special, name))(x)
    else:
        assert_as_scipy(name, *[x, x[::-1]][: 1 + (name in BINARY)])


@pytest.mark.parametrize("other", [2, 0.1, True, np.float32(3), np.arange(3, dtype="i1"), [[1.5]]])
@pytest.mark.parametrize("name", ["xlogy", "rel_entr"])
def test_scalars_and_mixed_dtypes(name, other):
    x = np.array([0, 0.7, 5], "f4")
    assert_as_scipy(name, x, other)
    assert_as_scipy(name, other, x)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)], ids=str)
def test_scalar_and_empty_arrays(shape):
    assert_as_scipy("expit", np.ones(shape))
    assert_as_scipy("rel_entr", np.ones(shape), 2)


ROWS = np.array(list(itertools.product([-INF, -3, 1, 1000, INF, NAN], repeat=2)))


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("name", OVER_AXES)
def test_special_rows(name, device):
    with wf.options(device=device):
        assert_as_scipy(name, ROWS, axis=1, within=32 if name == "log_softmax" else 4)


@pytest.mark.parametrize("return_sign", [False, True])
def test_special_rows_with_factors(return_sign):
    b = np.array(list(itertools.product([-INF, -1, 0, 1, 2, INF, NAN], repeat=2)))
    assert_as_scipy("logsumexp", ROWS[:, None], -1, b, return_sign=return_sign)
    assert_as_scipy("logsumexp", ROWS, -1, return_sign=return_sign)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_axes(axis, dtype):
    x = (np.random.default_rng(0).random((5, 6, 7)) + 3).astype(dtype)
    assert_as_scipy("softmax", x, axis)
    assert_as_scipy("log_softmax", x, axis)
    for b, keepdims in [(None, False), (None, True), (x[0], False), (-2, True)]:
        assert_as_scipy("logsumexp", x, axis, b, keepdims, True)


@pytest.mark.parametrize("b", [None, 2.0])
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"), [((), None), ((), 0), ((0,), None), ((3, 0), 1), ((3, 0), 0)], ids=str
)
def test_logsumexp_of_scalars_and_empty_axes(shape, axis, keepdims, b):
    assert_as_scipy("logsumexp", np.ones(shape), axis, b, keepdims, True)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_of_an_empty_axis(name):
    assert_as_scipy(name, np.ones((0, 3)), 1)
    with pytest.raises(ValueError):
        fuse_strictly(getattr(special, name))(np.ones((0, 3)), 0)


@pytest.mark.parametrize(("a", "b"), [("f2", "f2"), ("i1", "f4"), ("i4", "f4"), ("?", "i1")])
def test_dtypes_of_factors(a, b):
    assert_as_scipy("logsumexp", np.array([0, 1, 3], a), b=np.array([2, 1, 0], b))
    assert_as_scipy("logsumexp", 1.5, b=np.array([2, 1, 0], b))


def test_a_small_term_beside_the_peak_is_kept():
    assert_as_scipy("logsumexp", np.array([0, -50.0]), b=np.array([1, 3.0]))


X = sample(3)
REFUSED = {
    "out": ("expit", (X,), {"out": np.empty(3)}),
    "out by position": ("erf", (X, np.empty(3)), {}),
    "where": ("xlogy", (X, X), {"where": X > 0}),
    "complex": ("erf", (X * 1j,), {}),
    "complex scalar": ("xlogy", (X, 1j), {}),
    "complex factors": ("logsumexp", (X,), {"b": X * 1j}),
    "masked": ("entr", (np.ma.masked_less(X, 0),), {}),
    "masked rows": ("softmax", (np.ma.masked_less(X, 0),), {}),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    name, args, keywords = REFUSED[case]
    with pytest.raises(wf.TraceError, match=f"scipy.special.{name} "):
        fuse_strictly(getattr(special, name))(*args, **keywords)


def tensor(values):
    torch = need("torch")
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


ROW = [[0.5, 0.5, -1], [2, -INF, 0]]
SMOOTH = [
    ("expit", [[-800, -3, 0, 2, 800]], {}),
    ("logit", [[0.01, 0.25, 0.5, 0.99]], {}),
    ("erf", [[-30, -1, 0, 0.5, 30]], {}),
    ("erfc", [[-30, -1, 0, 0.5, 30]], {}),
    ("entr", [[0.01, 1, 7]], {}),
    ("xlogy", [[0, -2, 3, 0], [3, 1, 0.1, 1]], {}),
    ("xlog1py", [[0, -2, 3, 0], [3, 0, -0.9, 0]], {}),
    ("rel_entr", [[1, 0.5, 3, 0.01, 2, 0.99], [1, 2, 0.1, 0.011, 1, 1.01]], {}),
    ("softmax", [ROW], {"axis": 1}),
    ("log_softmax", [[[0.5, 0.5, -1], [2, -900, 0]]], {"axis": 1}),
    ("logsumexp", [ROW], {"axis": 1}),
]


@pytest.mark.parametrize(("name", "args", "keywords"), SMOOTH, ids=[x[0] for x in SMOOTH])
def test_gradients(name, args, keywords):
    function = fuse_strictly(getattr(special, name))
    assert need("torch").autograd.gradcheck(
        lambda *x: function(*x, **keywords), [tensor(x) for x in args]
    )


def test_gradients_by_factors():
    function = fuse_strictly(special.logsumexp)
    a, b = tensor([*ROW, [900, 901, 899]]), tensor([[1, 2, 0], [0, 1, -3], [0.5, 0, 1]])
    assert need("torch").autograd.gradcheck(lambda a, b: function(a, 1, b, False, True)[0], [a, b])


TINY = 2.0**-1040


@pytest.mark.parametrize(
    ("name", "args", "slopes"),
    [
        ("expit", [-INF], [0]),
        ("expit", [40], [np.exp(-40)]),
        ("erf", [INF], [0]),
        ("logit", [1e-300], [1e300]),
        ("entr", [TINY], [-np.log(TINY) - 1]),
        ("xlogy", [TINY, TINY], [np.log(TINY), 1]),
        ("xlogy", [0, 0], [0, 0]),
        ("xlog1py", [0, -1], [0, 0]),
        ("rel_entr", [0, 2], [0, 0]),
        ("rel_entr", [TINY, TINY], [1, -1]),
        ("rel_entr", [1e-100, 1e-300], [np.log(1e200) + 1, -1e200]),
    ],
    ids=str,
)
def test_gradients_at_the_edges(name, args, slopes):
    args = [tensor([x]) for x in args]
    fuse_strictly(getattr(special, name))(*args).sum().backward()
    np.testing.assert_allclose([x.grad.item() for x in args], slopes, rtol=1e-9)
