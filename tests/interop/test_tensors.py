"""PyTorch's tensors and JAX's arrays, in and out."""

import inspect
import tracemalloc

import numpy as np
import pytest
from support.exact import run_python
from support.libraries import need

import warpfold as wf

torch = need("torch")
same, as_numpy = torch.testing.assert_close, wf.fuse(as_numpy=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "bfloat16", "float64"])
def test_views_of_each_dtype(dtype):
    x = torch.arange(360).remainder(7).reshape(6, 60).to(getattr(torch, dtype))
    view = x.T[1::2, None].expand(-1, 2, -1)
    same(wf.max(view, 0), view.amax(0))
    same(wf.argmax(view), view.double().argmax())


def test_every_entry_point_answers_with_tensors():
    x = torch.rand(5, 7)
    same(tuple(wf.reduce(x, ["mean", "min"], 0, where=x > -1)), (x.mean(0), x.amin(0)))
    same(wf.reduce(x, "sum", 1, weights=x[0]), x @ x[0])
    same(wf.scan(x, "sum", 1, initial=x[:, 0]), x.cumsum(1) + x[:, :1])
    same(wf.multi_reduce(x, [wf.Output("sum", pre=np.square)], 1), ((x * x).sum(1),))
    same(as_numpy(lambda x, y: {"d": x - y})(x, x.numpy()), {"d": 0 * x})
    same(wf.sum(x[:0], 0), torch.zeros(7))


def test_a_tensor_is_read_in_place_and_left_as_it_was():
    x = torch.ones(1 << 22, dtype=torch.bfloat16)
    wf.sum(x[::2])
    tracemalloc.start()
    total = wf.sum(x[::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 1 << 21 and peak < x.nbytes / 20
    x.resize_(1 << 23)


def test_out():
    x, out = torch.ones(2, 3, requires_grad=True), torch.empty(3, dtype=torch.float64)
    assert wf.sum(x, 0, out=out) is out
    out.sum().backward()
    assert out.tolist() == [2, 2, 2] and x.grad.eq(1).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_inside_torch_compile():
    loss = wf.fuse(lambda x: ((x - x.mean(0)) ** 2).sum(1))

    def step(x):
        return loss(x.sin()) * wf.reduce(x, ["std", "max"]).std + wf.cumsum(x, 1)[:, -1]

    compiled = torch.compile(step, backend="aot_eager")
    for rows in (4, 9, 11):
        x = torch.rand(rows, 5, requires_grad=True)
        same(compiled(x), step(x))
        same(*(torch.autograd.grad(f(x).sum(), x) for f in (compiled, step)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_an_accumulator_inside_torch_compile():
    accumulator, x = wf.Accumulator("sum", 0), torch.rand(4, 5)

    @torch.compile(backend="aot_eager")
    def step(x):
        accumulator.update(x.sin())
        return accumulator.result() / 2

    step(x)
    same(step(x), x.sin().sum(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: wf.sum(x.to_sparse()), "to_dense"),
        (lambda x: wf.sum(x.to("meta")), "is on meta"),
        (lambda x: wf.sum(x.to(torch.float8_e8m0fnu)), "float8_e8m0fnu is not supported"),
        (torch.vmap(wf.sum), "no memory of its own"),
        (torch.func.grad(wf.sum), "no memory of its own"),
    ],
)
def test_tensors_that_cannot_be_read(call, message):
    with pytest.raises(TypeError, match=message):
        call(torch.ones(2, 3))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tangent_is_never_dropped():
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(TypeError, match="forward-mode"):
        wf.sum(forward.make_dual(torch.ones(2), torch.ones(2)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jit_trace_does_not_record_a_constant():
    with pytest.raises(TypeError, match=r"jit\.trace"):
        torch.jit.trace(lambda x: wf.sum(x) + 1, torch.ones(3))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx_does_not_record_a_constant(mode):
    from torch.fx.experimental.proxy_tensor import make_fx

    with pytest.raises(TypeError, match="make_fx"):
        make_fx(lambda x: wf.sum(x) + 1, tracing_mode=mode)(torch.ones(3))
    assert wf.sum(torch.ones(3)) == 3


def test_a_held_tensor_may_change_after_its_use():
    held = torch.ones(3)
    product, _ = as_numpy(lambda x: (x * held, held.add_(1)))(torch.ones(3))
    assert (product.tolist(), held.tolist()) == ([1] * 3, [2] * 3)


def test_a_write_under_a_held_mask():
    mask = torch.tensor([True, False, True])

    @as_numpy
    def cleared(x):
        d = x + 1
        d[mask] = 0
        return d

    assert cleared(torch.ones(3)).tolist() == [0, 2, 0]


def test_labels_at_one_position_keep_their_axis():
    names = as_numpy(lambda x, names: names[x.argmax(1)])(torch.eye(2)[1:], np.array(["a", "b"]))
    assert names.tolist() == ["b"]


def test_a_fused_method_has_the_signature_that_torch_looks_for():
    class Norm(torch.nn.Module):
        @wf.fuse
        def forward(self, x):
            return x / x.std()

    assert list(inspect.signature(Norm().forward).parameters) == ["x"]


def test_an_error_names_the_users_line_and_not_one_of_torchs():
    need("torch._dynamo")
    with pytest.raises(wf.TraceError, match=r"wf\.max\(torch"):
        wf.max(torch.ones(2, dtype=torch.complex64))


def test_jax():
    """In a process of its own, since JAX's threads make a later fork warn."""
    need("jax", load=False)
    code = """
        import jax, jax.numpy as jnp, numpy as np, warpfold as wf

        x = jnp.arange(12.0).reshape(3, 4)
        accumulator = wf.Accumulator("argmax", 1)
        accumulator.update(x)
        results = [wf.mean(x, 1), accumulator.result(), wf.cumsum(x.astype("bfloat16"))[-1]]
        print([(isinstance(y, jax.Array), y.dtype.name, y.tolist()) for y in results])
        try:
            jax.grad(wf.sum)(x)
        except TypeError as error:
            print(error)
    """
    results, error, *_ = run_python(code).splitlines()
    expected = [("float32", [1.5, 5.5, 9.5]), ("int32", [3, 3, 3]), ("bfloat16", 66.0)]
    assert results == str([(True, *x) for x in expected])
    assert "being traced" in error


def test_a_result_that_jax_would_narrow_to_another_value_raises():
    need("jax", load=False)
    code = """
        import jax, jax.numpy as jnp, numpy as np, warpfold as wf

        def total(last):
            try:
                return wf.reduce(np.array([5, last]), "sum", where=jnp.ones(2, bool)).item()
            except OverflowError as error:
                return "jax_enable_x64" in str(error)

        print(*map(total, [2**40, 1e300, 1e300j, 2, np.inf, 1e-300]))
        jax.config.update("jax_enable_x64", True)
        print(total(2**40))
    """
    assert run_python(code).splitlines() == ["True True True 7 inf 5.0", str(2**40 + 5)]


class Producer:
    def __init__(self, array):
        self.__array = array

    def __dlpack__(self, **keywords):
        return self.__array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.__array.__dlpack_device__()


def test_a_bare_dlpack_producer_gets_numpy_arrays():
    assert wf.sum(Producer(np.ones((2, 3))), 0).tolist() == [2, 2, 2]


def test_two_libraries_in_one_call_are_named():
    with pytest.raises(TypeError, match=r"argument a belongs to PyTorch and argument rest\[1\] to"):
        as_numpy(lambda a, *rest: a + rest[1])(torch.ones(3), 0, Producer(np.ones(3)))


def test_no_library_is_loaded_until_its_arrays_appear():
    code = """
        import sys, warpfold as wf

        wf.sum([1, 2])
        print({"torch", "jax", "dask", "xarray", "pandas"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


def test_a_method_that_only_tensors_have_runs_in_torch():
    def function(x):
        total = x.sum()
        x.mul_(2)
        return total, (x + 1).clamp(0, 3)

    x = torch.arange(3.0)
    total, clamped = as_numpy(function)(x)
    assert (total, clamped.tolist(), x.tolist()) == (3, [1, 3, 3], [0, 2, 4])
    with pytest.raises(wf.TraceError, match="mul_"):
        wf.fuse(function, strict=True, as_numpy=True)(x)


def test_no_grad_applies_inside_a_fused_function():
    def function(x):
        with torch.no_grad():
            mean = x.mean()
        return ((x * mean) ** 2).sum()

    x = torch.arange(4.0, requires_grad=True)
    as_numpy(function)(x).backward()
    assert x.grad.tolist() == [0, 4.5, 9, 13.5]
