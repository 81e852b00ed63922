"""Autograd, modes and modules behave inside a fused function as they do outside."""

import copy

import numpy as np
import pytest
from support.libraries import need

import warpfold as wf

torch = need("torch")
tensors, F, nn = need("support.tensors"), torch.nn.functional, torch.nn
checkpoint = need("torch.utils.checkpoint").checkpoint


def leaf(*shape):
    return torch.randn(shape or (4, 6), requires_grad=True)


def check(function, *args, strict=False):
    fused = wf.fuse(function, strict=strict)
    for _ in range(3):
        tensors.compare(fused, function, *(args or [leaf()]))


def nested_modes(x):
    before = x.exp()
    with torch.no_grad():
        fixed = before * 2
        with torch.enable_grad():
            inner = x * fixed
    return before + fixed, fixed, inner


def switched_mode(x):
    before = x.exp()
    torch.set_grad_enabled(False)
    fixed = before.sum()
    torch.set_grad_enabled(True)
    return before * fixed


def inferred(x):
    with torch.inference_mode():
        total = x.sum(0)
    return total, total.is_inference(), x.sum(1).is_inference()


@torch.no_grad()
def decorated(x):
    return (x * 2).sum(0)


def hooked(x):
    h = x.exp()
    total = (h * h).sum()
    h.register_hook(lambda gradient: gradient.clamp(max=1))
    return total


def retained(x):
    h = x.tanh()
    h.retain_grad()
    (h * h).sum().backward()
    return h.grad, x.grad


def by_intermediates(x):
    one, twin, copied, row = x.exp(), x.exp(), x.clone(), x[0]
    mean = x.mean(1, keepdim=True)
    total = (one + 2 * twin + 3 * copied + row + F.layer_norm(x, (6,)) ** 3 + mean + x).sum()
    return torch.autograd.grad(total, [one, twin, copied, row, mean])


def gradient_penalty(x):
    (slope,) = torch.autograd.grad(F.gelu(x).softmax(1).var(), x, create_graph=True)
    return (slope.norm(dim=1) - 1).square().mean()


def changed_after_its_use(x):
    h = x.sort().values
    h += torch.relu(h)  # torch's own relu saves its result, and not h.
    return h


def leaf_made_inside(x):
    h = (x * 2).detach()
    h.requires_grad = True
    h.square().sum().backward()
    return h.grad, h.is_leaf, (x + 1).is_leaf, (x + 1).grad_fn is None


def checkpointed(x):
    return checkpoint(wf.fuse(lambda x: (x.T.softmax(1) * 2).log()), x, use_reentrant=False)


def autocast_inside(x):
    with torch.autocast("cpu"):
        h = x.exp() @ x.T
        return h.softmax(1), F.mse_loss(h, h * 2), x @ x[0], x.sum(1)


@pytest.mark.parametrize(
    "function",
    [
        *(nested_modes, switched_mode, inferred, decorated, hooked, retained, by_intermediates),
        *(gradient_penalty, changed_after_its_use, leaf_made_inside, checkpointed),
        autocast_inside,
        lambda x: x.add_(1),
        lambda x: F.dropout(x * 2, inplace=True),
        lambda x: (x.exp().long().add_(0.5),),
        lambda x: (x * 2).gt_(1) * x,
        lambda x: (x * 2).zero_() + (x * 3).copy_(x[0]) + (x * 4).fill_(1),
        lambda x: (x.float() is x, x.contiguous() is x, x.to("cpu") is x, x.clone() is x),
    ],
)
def test_as_undecorated(function):
    check(function)


def test_a_decorated_function_compiles():
    assert "1 pass on" in wf.fuse(decorated, strict=True).explain(leaf())


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_a_mode_around_a_repeated_call(mode):
    def function(x):
        return (x @ x[0]).exp(), x.sum(0)

    fused, x = wf.fuse(function), leaf()
    for _ in range(3):
        fused(x)
    with mode():
        tensors.assert_same(fused(x), function(x))


def test_the_default_dtype_is_seen_by_a_repeated_call():
    halved, x = wf.fuse(lambda x: x / 2), torch.arange(3)
    assert {halved(x).dtype for _ in range(3)} == {torch.float32}
    torch.set_default_dtype(torch.float64)
    try:
        assert halved(x).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_default_device_compiles():
    with torch.device("cpu"):
        check(lambda x: x.softmax(0), strict=True)


def test_each_result_has_a_backward_pass_of_its_own():
    x, y = leaf(), leaf()
    fused = wf.fuse(lambda x, h: (x.square().sum(), x.sin().sum(), (h * h).sum()))
    results = fused(x, y.exp())
    for result in results:
        result.backward()
    tensors.assert_close(x.grad, 2 * x + x.cos())
    tensors.assert_close(y.grad, 2 * (2 * y).exp())
    with pytest.raises(RuntimeError, match="a second time"):
        results[0].backward()


def test_a_change_between_two_backward_passes_is_noticed():
    h = leaf() * 1
    first, second = wf.fuse(lambda x: (x.square().sum(), x.sin().sum()))(h)
    torch.autograd.grad(first, h)
    h += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        second.backward()


def test_second_derivatives():
    def function(x, labels):
        return F.cross_entropy(F.layer_norm(F.silu(x), (3,)), labels, label_smoothing=0.1)

    x = leaf(2, 3).detach().double().requires_grad_()
    assert torch.autograd.gradgradcheck(wf.fuse(function, strict=True), [x, torch.tensor([2, 0])])


EDGES = [0, 1, -1, 0.5, 3, -3, 6, 20, 100, -100, torch.inf, -torch.inf, torch.nan]


@pytest.mark.parametrize(
    "functions",
    [
        [F.relu, F.relu6, F.leaky_relu, F.hardtanh, F.elu, F.selu, F.celu, F.hardshrink],
        [torch.sigmoid, F.silu, F.softplus, F.mish, F.logsigmoid, F.hardswish, F.hardsigmoid],
        [torch.rsqrt, torch.frac, torch.sign, torch.nan_to_num, torch.logit, F.softshrink],
        [lambda x: x.clamp(-1, 3), lambda x: x**-0.5, lambda x: 2**x, lambda x: x.xlogy(x.flip(0))],
    ],
)
def test_values_and_gradients_at_the_edges(functions):
    inputs = [torch.tensor(EDGES, requires_grad=True) for _ in functions]
    results = wf.fuse(lambda: [f(x) for f, x in zip(functions, inputs, strict=True)], strict=True)()
    slopes = torch.autograd.grad(sum(y.sum() for y in results), inputs)
    for function, x, result, slope in zip(functions, inputs, results, slopes, strict=True):
        torch.testing.assert_close(result, function(x), equal_nan=True, msg=str(function))
        (right,) = torch.autograd.grad(function(x).sum(), x)
        is_defined = ~right.isnan() & ~result.isnan() & ~x.isnan()
        torch.testing.assert_close(slope[is_defined], right[is_defined], msg=str(function))


def test_binary_cross_entropy_at_its_ends():
    x, target = torch.tensor([0.0, 0, 1, 1], requires_grad=True), torch.tensor([0.0, 1, 0, 1])
    check(lambda x, y: F.binary_cross_entropy(x, y, reduction="none"), x, target, strict=True)
    check(F.binary_cross_entropy, x.detach() * 2, target, strict=True)


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.rand(6)), 1e-6

    @wf.fuse(strict=True)
    def forward(self, x):
        return self.weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)


def test_a_fused_forward_is_repeated_without_its_python(traces):
    norm = Norm()
    for _ in range(5):
        norm.weight = nn.Parameter(torch.rand(6))
        result, expected = norm(x := leaf()), F.rms_norm(x, (6,), norm.weight, 1e-6)
        tensors.assert_close(result, expected)
        slopes = (tensors.gradients(y, [x, norm.weight]) for y in (result, expected))
        torch.testing.assert_close(*slopes)
    assert len(traces) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.cross_entropy(x, x.argmin(1)),
        lambda x: x.max(1),
        lambda x: x.max(1).indices + x.size(0) + x.shape[-1],
        lambda x: (x.T[1:], torch.zeros_like(x, device=x.device).to(torch.float64)),
        lambda x: (h := x.exp(), h.sum(), h[0]),
        lambda x: F.layer_norm(x, x.shape[1:]).add_(torch.finfo(x.dtype).eps),
    ],
)
def test_a_pure_function_is_repeated_without_its_python(function, traces):
    fused = wf.fuse(function)
    for _ in range(4):
        tensors.compare(fused, function, leaf())
    assert len(traces) == 2


class Doubled(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x) * 2


def test_modules_compile():
    layers = Doubled(6), nn.GELU(), nn.Dropout(), nn.BatchNorm1d(6), Norm(), nn.Softmax(1)
    model = nn.Sequential(*layers).eval()
    tensors.compare(wf.fuse(model, strict=True), model, leaf())
    assert "1 pass on" in wf.fuse(lambda x: model(x)).explain(leaf())


def test_small_steps_after_one_in_torch_stay_there(monkeypatch):
    monkeypatch.undo()
    fused = wf.fuse(lambda x: ((s := x.sort().values)[:, None] - s).exp().sum())
    assert "0 passes" in fused.explain(leaf(20)) and "1 pass on" in fused.explain(leaf(200))
    tensors.compare(fused, fused.__wrapped__, leaf(20))


def test_a_modules_hooks_run():
    layer, seen = nn.ReLU(), []
    layer.register_forward_hook(lambda module, args, result: seen.append(result) or result + 1)
    check(lambda x: layer(x * 2).sum())
    assert [type(x) for x in seen] == [torch.Tensor] * 6


def test_a_whole_training_step():
    def step(model, optimiser, x, labels):
        optimiser.zero_grad()
        loss = F.cross_entropy(model(x), labels) + 0.01 * model[0].weight.square().sum()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()
        return loss.item()

    layers = nn.Linear(6, 5), nn.BatchNorm1d(5), nn.ReLU(inplace=True), nn.Linear(5, 3), nn.Tanh()
    models = [model := nn.Sequential(*layers), copy.deepcopy(model)]
    x, labels, losses = torch.randn(8, 6), torch.randint(3, (8,)), []
    for function, model in zip((wf.fuse(step), step), models, strict=True):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        losses.append([function(model, optimiser, x, labels) for _ in range(3)])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    torch.testing.assert_close(*(x.state_dict() for x in models))


def test_tensors_that_escape_are_real():
    holder, log = nn.Module(), []

    @wf.fuse
    def function(x):
        holder.mean = x.mean(0)
        log.append(h := x.exp())
        log.append(x.max(0))
        return h.sum()

    total = function(x := leaf())
    tensors.assert_same([holder.mean, *log], [x.mean(0), x.exp(), x.max(0)])
    assert torch.autograd.grad(total, log[0])[0].eq(1).all()


def test_a_view_shares_its_memory():
    x = torch.zeros(2, 3)
    row, whole, part = wf.fuse(lambda x: (x[0], h := x + 1, h.T[1]))(x)
    row += 5
    part += 5
    assert (x[0].tolist(), whole[0].tolist()) == ([5, 5, 5], [1, 6, 1])


@pytest.mark.parametrize(
    ("spelling", "meaning"),
    [
        (lambda x: np.exp(x), torch.exp),
        (lambda x: np.sum(x), torch.sum),
        (lambda x: np.var(x, axis=1), lambda x: x.var(1, correction=0)),
        (lambda x: np.where(x > 0, x, 0), torch.relu),
        (lambda x: x.astype(np.float64), torch.Tensor.double),
        (lambda x: wf.std(x.exp(), 0), lambda x: x.exp().std(0, correction=0)),
    ],
)
def test_a_spelling_that_torch_refuses_keeps_numpys_meaning(spelling, meaning):
    fused = wf.fuse(spelling, strict=True)
    for _ in range(3):
        tensors.compare(fused, meaning, leaf())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.exp().sort(), "torch's sort"),
        (lambda x: x @ x.T, "a product of matrices"),
        (lambda x: x.detach().mul_(2), "a write to a tensor"),
        (lambda x: x.sum().item(), "item"),
        (lambda x: F.dropout(x), "dropout in training"),
    ],
)
def test_strict_and_explain_name_what_runs_in_torch(function, message):
    with pytest.raises(wf.TraceError, match=message):
        wf.fuse(function, strict=True)(leaf())
    before = (x := leaf()).clone()
    assert message in wf.fuse(function).explain(x) and x.equal(before)


def test_a_mistake_gets_torchs_own_error_under_strict():
    with pytest.raises(RuntimeError, match=r"tensor a \(60\) must match the size of tensor b \(70"):
        wf.fuse(lambda x, y: x.exp() + y, strict=True)(leaf(60), leaf(70))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_under_a_transform_the_steps_run_in_torch():
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x):
        return (x * x).sum(-1)

    fused, x, y = wf.fuse(function), torch.rand(3), torch.rand(3)
    for _ in range(3):
        fused(x)
    for transform in (
        lambda f: torch.vmap(f)(torch.stack([x, y])),
        lambda f: torch.func.grad(f)(x),
        lambda f: torch.func.jvp(f, (x,), (y,)),
        lambda f: torch.jit.trace(lambda x: f(x), x)(y),
        lambda f: make_fx(lambda x: f(x))(x)(y),
    ):
        tensors.assert_same(transform(fused), transform(function))


def test_a_subclass_keeps_its_own_steps():
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(3).as_subclass(Tagged)
    assert type(wf.fuse(lambda x: (x * 2).sum())(x)) is Tagged


def test_leaves_with_equal_gradients_each_accumulate_their_own():
    fused, x, y = wf.fuse(lambda x, y: (x + y).square().sum(), strict=True), leaf(), leaf()
    for _ in range(2):
        fused(x, y).backward()
    x.grad.zero_()
    tensors.assert_close(y.grad, 4 * (x + y).detach())
