"""Kernels on the host arrays of other libraries."""

import numpy as np
import pytest
from support.gpus import open_for_test
from support.libraries import need

from warpfold import gpu


@gpu.kernel
def doubled(x, out):
    i = gpu.thread_id()
    out[i] = 2 * x[i]


@pytest.fixture
def torch():
    return need("torch")


@pytest.mark.parametrize("name", ["sim32", "opencl32"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_a_tensor_is_written_in_place(torch, name, dtype):
    x, out = (y.to(getattr(torch, dtype)) for y in (torch.arange(3), torch.zeros(3, 2)))
    doubled(x, out[:, 1], block=3, device=open_for_test(name))
    assert out.tolist() == [[0, 0], [0, 2], [0, 4]]
    assert (x._version, out._version) == (0, 1)


def test_a_write_spoils_a_backward_pass_that_needs_the_old_elements(torch):
    weights, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weights * x).sum()
    doubled(weights, x, block=3)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_that_requires_grad_is_written_only_without_grad(torch):
    weights = torch.ones(3, requires_grad=True)
    with torch.no_grad():
        doubled(weights, weights, block=3)
    with pytest.raises(TypeError, match="writes to argument 'out', which requires grad"):
        doubled(weights, weights, block=3)
    assert weights.tolist() == [2, 2, 2]


def test_a_write_through_a_chosen_array_counts(torch):
    @gpu.kernel
    def either(a, b, unwritten):
        target = a if unwritten[0] > 0 else b
        target[0] = 1

    tensors = [torch.zeros(1) for _ in range(3)]
    either(*tensors, block=1)
    assert [x._version for x in tensors] == [1, 1, 0]


def test_an_inference_tensor_is_written(torch):
    with torch.inference_mode():
        x = torch.ones(3)
        doubled(x, x, block=3)
    assert x.tolist() == [2, 2, 2]


def test_a_pending_negation_is_only_read(torch):
    x, out = torch.tensor([1j]).conj().imag, torch.zeros(1)
    doubled(x, out, block=1)
    assert out.item() == -2
    with pytest.raises(TypeError, match="resolve_neg"):
        doubled(out, x, block=1)


class Exported:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_any_dlpack_array_is_written_in_place():
    x, out = np.arange(3.0), np.zeros(3)
    doubled(Exported(x), Exported(out), block=3)
    assert out.tolist() == [0, 2, 4]


def test_a_jax_array_is_only_read():
    x, out = need("jax.numpy").arange(3.0), np.zeros(3, np.float32)
    doubled(x, out, block=3)
    with pytest.raises(gpu.SimulationError, match="read-only"):
        doubled(out, x, block=3)
    assert (x.tolist(), out.tolist()) == ([0, 1, 2], [0, 2, 4])
