"""Under `fuse`, the arrays of Dask, JAX, pint and unknown classes give the plain answer."""

import numpy as np
import pytest
from support.exact import run_python
from support.libraries import need

import warpfold as wf

da, xr, pd, _ = map(need, ["dask.array", "xarray", "pandas", "pint"])

from support.corpus_others import COMPILED, PARTLY, RAISING, arguments_of  # noqa: E402
from support.same_answer import assert_same_answer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EVERY = {name: (function, {"strict": True}) for name, function in COMPILED.items()}
EVERY |= {name: (function, {}) for name, function in PARTLY.items()}
EVERY |= {name: (function, {"raises": error}) for name, (function, error) in RAISING.items()}


@pytest.mark.parametrize("name", EVERY)
def test_the_plain_answer(name):
    function, options = EVERY[name]
    assert_same_answer(function, lambda: arguments_of(function), **options)


@pytest.mark.parametrize("name", ["written beside", "magnitudes", "a subclass", "a duck array"])
def test_beside_large_arrays(name):
    function = PARTLY[name]
    assert_same_answer(function, lambda: arguments_of(function, rows=4000), calls=1)


def chunked():
    return arguments_of(lambda x: None)[0]


def test_dasks_steps_become_kernels():
    function = COMPILED["dask's functions"]
    ours, own = (f(chunked()).dask.layers for f in (wf.fuse(function), function))
    assert len(ours.keys() & own.keys()) == 1, "only the argument's chunks are shared"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(0, where=x > 0),
        lambda x: np.maximum.accumulate(x, axis=0),
        lambda x: x[np.arange(8), x.argmax(1)],
        lambda x: x.take([1, 0], axis=1),
    ],
)
def test_a_numpy_spelling_that_dask_refuses_keeps_numpys_meaning(function):
    x = chunked()
    with pytest.raises((AttributeError, NotImplementedError, TypeError)):
        function(x)
    np.testing.assert_allclose(wf.fuse(function)(x).compute(), function(x.compute()))


def test_a_dask_frame():
    dd = need("dask.dataframe")
    frame = pd.DataFrame({"a": [1.0, np.nan, 4, 2], "b": [1, 2, 3, 4]})

    def function(table, a):
        return (table - table.mean()).std(), table.a * (a * 2).max(), table.b.values.sum()

    assert_same_answer(function, lambda: [dd.from_pandas(frame, 2), np.arange(3.0)])


def test_a_tensors_size_as_a_shape():
    size = need("torch").Size([3, 2])
    assert wf.fuse(lambda x: x.reshape(size))(da.ones(6)).shape == (3, 2)


def test_tensors_beside_dask():
    torch = need("torch")

    def function(t, x):
        return t.var(1), (x * 2).var(1), t.sum() * float(x.max()), (x + t.numpy()).mean(0)

    assert_same_answer(function, lambda: [torch.tensor(chunked().compute()), chunked()])


def test_each_function_keeps_its_own_rule_inside_the_other():
    array = xr.DataArray([[1.0, np.nan], [3, 4]], dims=["t", "x"])
    own, numpys = wf.fuse(lambda v: v.mean()), wf.fuse(lambda v: v.mean(), as_numpy=True)
    for as_numpy in False, True:
        skipped, spread = wf.fuse(lambda v: (own(v * 3), numpys(v * 3)), as_numpy=as_numpy)(array)
        assert type(skipped) is type(spread) is xr.DataArray
        assert skipped == 8 and spread.isnull()


def test_jax():
    """In a process of its own, since JAX's threads make a later fork warn."""
    need("jax", load=False)
    code = """
        import jax, jax.numpy as jnp, numpy as np, warpfold as wf

        def loss(x, w):
            return jnp.sum((x - x.mean(0)) ** 2 * (w / w.sum())) + x.at[0].set(1).max()

        def mixed(x, w):
            whole = np.full(2, 2**40) + 5 * (w[:2] >= 0)
            return whole.max(), x.astype(int) / 2, np.sum(x), np.exp(x), w * 2 * x, jnp.sin(w + 1)

        def refused(x, w):
            try:
                x[0] = w * 2
            except TypeError:
                return (x,)

        x, w = jnp.arange(6.0).reshape(2, 3), np.arange(3.0)
        ways = [
            (mixed, lambda f: f(x, w)),
            (refused, lambda f: f(x, w)),
            (loss, lambda f: [f(x, w), jax.jit(f)(x, w), jax.grad(f)(x, w)]),
            (loss, lambda f: [jax.jit(lambda x: f(x, w))(x), jax.vmap(f, (0, None))(x, w)]),
            (lambda x, w: jax.grad(lambda y: loss(y, w * 2))(x), lambda f: [f(x, w)]),
            (lambda x, w: jax.jit(lambda y: y * w)(x), lambda f: [f(x, w)]),
        ]
        for function, call in ways:
            fused = wf.fuse(function)
            for _ in range(3):
                for got, wanted in zip(call(fused), call(function), strict=True):
                    assert (type(got), got.dtype) == (type(wanted), wanted.dtype)
                    np.testing.assert_allclose(got, wanted, rtol=1e-6)
        print(mixed(x, w)[0], isinstance(wf.fuse(lambda x: x.sum(0), as_numpy=True)(x), jax.Array))
    """
    assert run_python(code) == f"{2**40 + 5} True"
