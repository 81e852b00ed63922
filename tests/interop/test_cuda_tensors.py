"""What only the real PyTorch on a real GPU can show: autograd, CUDA graphs and large sizes."""

import subprocess
import sys

import numpy as np
import pytest
from support.gpus import open_for_test
from support.tracing import fuse_strictly

import warpfold as wf


@pytest.fixture
def torch():
    open_for_test("cuda")
    return pytest.importorskip("torch")


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@pytest.mark.parametrize(
    "function",
    [
        softmax,
        lambda x: (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5),
        lambda x: wf.logsumexp(x, 1),
        lambda x: np.cumsum(x * x, 1),
        lambda x: ((x[:, None] - x[:5]) ** 2).sum(-1).min(1),
    ],
)
def test_gradients_are_those_on_the_cpu(torch, function):
    values, found = torch.randn(67, 1031, generator=torch.manual_seed(0)), []
    for device in ("cpu", "cuda"):
        result = fuse_strictly(function)(x := values.to(device, copy=True).requires_grad_())
        result.sin().sum().backward()
        found.append((result.cpu(), x.grad.cpu()))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-3)


def test_torchs_own_idioms(torch):
    from support import corpus_torch, tensors

    for function in corpus_torch.COMPILED[::4]:
        fused = wf.fuse(function, strict=True)
        for seed in range(3):
            torch.manual_seed(seed)
            args = corpus_torch.arguments(function)
            moved = (
                x.detach().cuda().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x
                for x in args
            )
            tensors.compare(fused, function, *moved)


def test_a_result_can_be_changed_in_place(torch):
    x = torch.ones(100, device="cuda", requires_grad=True)
    loss = wf.fuse(lambda x: (x * x).sum())(x)
    loss /= 4
    loss.backward()
    assert loss.item() == 25 and x.grad.eq(0.5).all()


def test_a_graph_replays_a_call_on_new_values(torch):
    x, graph = torch.zeros(3, 1_000_003, device="cuda"), torch.cuda.CUDAGraph()
    spread = fuse_strictly(lambda x: (x.max(1) - x.mean(1)) * 2.5)
    with torch.cuda.graph(graph):
        result = spread(x)
    for _ in range(2):
        x.uniform_()
        graph.replay()
        assert result.equal(spread(x))


def test_a_graph_cannot_wait_for_a_check(torch):
    x = torch.zeros(9, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(wf.DeviceError, match="graph"):
        wf.nanargmax(x)


def test_inside_torch_compile(torch):
    x = torch.rand(50, 70, device="cuda")
    step = torch.compile(lambda x: wf.sum(x * 2, 1) + 1, backend="eager")
    torch.testing.assert_close(step(x), (x * 2).sum(1) + 1)


def test_offsets_beyond_32_bits(torch):
    x = torch.zeros(2**32 + 2**16 + 3, dtype=torch.uint8, device="cuda")
    x[-2] = 7
    assert [n.item() for n in wf.reduce(x[1:], ["sum", "argmax"])] == [7, len(x) - 3]
    columns = wf.max(x[3:].view(2**16 + 1, 2**16), 0)
    assert columns.nonzero().tolist() == [[2**16 - 2]]


FAILING = """
import numpy as np
from warpfold import gpu

@gpu.kernel
def checked(x):
    assert x[gpu.thread_id()] < 5, "too large"
    x[gpu.thread_id()] = 0

checked(np.arange(8), block=8, device="cuda")
"""


def test_a_failed_assertion_names_its_line(tmp_path):
    open_for_test("cuda")
    (script := tmp_path / "failing.py").write_text(FAILING)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "failing.py:7" in done.stderr and "too large" in done.stderr
    assert "DeviceError: an assertion failed" in done.stderr
