"""wgpu with the 8 storage buffers that it has on Metal."""

import copy

import numpy as np
import pytest
from support.exact import assert_same
from support.gpus import open_for_test

import warpfold as wf
from warpfold import gpu, vector
from warpfold.lower.errors import LoweringError

A, B, W = np.random.default_rng(0).random((3, 20, 1000), np.float32)


@pytest.fixture
def device():
    return open_for_test("wgpu8buffers")


@wf.fuse
def score(a, b, w):
    d = (a - b) ** 2 * w
    return d.sum(1), d.max(1), d.argmax(1)


@pytest.mark.parametrize(
    ("call", "tuning"),
    [
        (lambda: score(A, B, W), wf.Tuning(k_groups=2)),
        (lambda: wf.reduce(A, ["mean", "std", "min", "max"], 0), wf.Tuning(k_groups=2)),
        (lambda: wf.median(np.tile(A, 9)), None),
    ],
    ids=["readme", "moments", "median"],
)
def test_states_share_a_buffer(device, call, tuning):
    expected = call()
    with wf.options(device=device, tuning=tuning):
        np.testing.assert_allclose(call(), expected, 1e-6)


def test_many_large_operands_go_in_pieces(device):
    small = copy.copy(device)
    small._limits = device._limits | {"max-storage-buffer-binding-size": 4096}
    small.traits = device.traits._replace(max_buffer_bytes=4096)
    with wf.options(device=small):
        assert_same(wf.fuse(lambda xs: sum(xs))(list(A[:12])), sum(A[:12]))


@gpu.kernel
def mixed(a, b, c, d, e, f, g, h, flags, halves, total, counts, again):
    i = gpu.thread_id()
    assert i < 8
    vector.store(vector.load(a, 4 * i, 4) * b[i] + c[i] + d[i] + e[i] + f[i], a, 4 * i)
    flags[i], halves[i], h[i] = g[i] > 3, halves[i] * 2, h[i] << 33
    gpu.atomic(total, 0, "add", g[i])
    gpu.atomic(counts, i % 2, "max", g[i])
    c[i] += 1
    d[i] = again[i]


@pytest.mark.parametrize("name", ["wgpu8buffers", "wgpu_least"])
def test_a_kernel_takes_any_number_of_arrays(name):
    def arrays():
        return [np.arange(32, dtype="f4"), *(np.arange(8).astype(x) for x in "dBhfiiq?efi")]

    actual, expected = arrays(), arrays()
    mixed(*expected, expected[2], block=8, device="sim")
    mixed(*actual, actual[2], block=8, device=open_for_test(name))
    assert_same(actual, expected)


def test_64_bit_atomics_keep_their_own_buffers(device):
    if "long_atomics" in device.dialect.lacks:
        pytest.skip("needs an adapter with 64-bit atomics")

    @gpu.kernel
    def count(a, b, c, d, e, f, g, h, i):
        for array in (a, b, c, d, e, f, g, h, i):
            gpu.atomic(array, 0, "add", 1)

    arrays = [np.zeros(1, "i8"), *np.zeros((8, 100), "i4")]
    count(*arrays, block=5, device=device)
    assert [x[0] for x in arrays] == [5] * 9
    with pytest.raises(LoweringError, match=r"(?s)test_few_buffers.py.*too few buffers"):
        count(*np.zeros((9, 1), "i8"), block=5, device=device)
