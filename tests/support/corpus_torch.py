"""Functions in PyTorch's own idioms. Each parameter's name says what it is given."""

import math

import numpy as np
import torch
import torch.nn.functional as F

ROWS, COLUMNS = 12, 20


def _normal(*shape):
    return lambda: torch.randn(shape).requires_grad_()


MAKERS = {
    **dict.fromkeys(("x", "y", "z"), _normal(ROWS, COLUMNS)),
    **dict.fromkeys(("w", "b"), _normal(COLUMNS)),
    "scale": _normal(),
    "images": _normal(3, 4, 6, 5),
    "last": lambda: torch.randn(3, 6, 5, 4).permute(0, 3, 1, 2).requires_grad_(),
    "tokens": _normal(3, 7, COLUMNS),
    "scores": _normal(2, 3, 7, 7),
    "half": lambda: torch.randn(ROWS, COLUMNS).bfloat16().requires_grad_(),
    "data": lambda: torch.randn(ROWS, COLUMNS),
    "gappy": lambda: torch.randn(ROWS, COLUMNS).masked_fill(torch.rand(COLUMNS) < 0.2, math.nan),
    "ties": lambda: torch.randint(-2, 3, (ROWS, COLUMNS)).float().requires_grad_(),
    **dict.fromkeys(("p", "q"), lambda: torch.randn(ROWS, COLUMNS).softmax(1).requires_grad_()),
    **dict.fromkeys(("boxes", "others"), lambda: torch.rand(9, 4).cumsum(1).requires_grad_()),
    "mask": lambda: torch.rand(ROWS, COLUMNS) < 0.7,
    "padding": lambda: torch.arange(7) < torch.randint(1, 8, (3, 1)),
    "labels": lambda: torch.randint(COLUMNS, (ROWS,)),
    "counts": lambda: torch.randint(-9, 10, (ROWS, COLUMNS), dtype=torch.int32),
    "pixels": lambda: torch.randint(256, (3, 6, 5, 4), dtype=torch.uint8),
    "rate": lambda: torch.rand(()).item(),
}
#: Those that pass `strict=True`, and those with a step that runs in torch.
COMPILED, PARTLY = [], []


def compiled(function):
    COMPILED.append(function)
    return function


def partly(function):
    PARTLY.append(function)
    return function


def arguments(function):
    code = function.__code__
    return [MAKERS[name]() for name in code.co_varnames[: code.co_argcount]]


@compiled
def unlike_numpy(x, w, counts):
    return x.var(1), x.transpose(0, 1), x.max(1)[0], w.repeat(2), counts / 2, x.size(0)


@compiled
def scaled_without_gradient(x):
    with torch.no_grad():
        peak = x.max()
    return (x / peak).sum()


@compiled
def guarded_roots(x):
    return x.clamp(min=0).sqrt().sum() + (x * 200).exp().clamp(max=5).sum() + (x**0).sum()


@compiled
def written_layer_norm(x, w, b):
    mean = x.mean(-1, keepdim=True)
    var = x.var(-1, keepdim=True, unbiased=False)
    return (x - mean) / torch.sqrt(var + 1e-5) * w + b


@compiled
def written_rms_norm(half, w):
    h = half.to(torch.float32)
    h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)
    return w * h.type_as(half)


@compiled
def residual_norm(x, y, w, b):
    return F.layer_norm(x + F.dropout(y, 0.1, training=False), x.shape[-1:], w, b)


@compiled
def written_softmax(x):
    e = (x - x.max(dim=1, keepdim=True).values).exp()
    return e / e.sum(dim=1, keepdim=True)


@compiled
def masked_attention_weights(scores, padding):
    scores = scores / math.sqrt(scores.size(-1))
    return scores.masked_fill(~padding[:2, None, None, :], float("-inf")).softmax(dim=-1)


@compiled
def causal_weights(scores):
    future = torch.ones_like(scores, dtype=torch.bool).triu(1)
    return F.softmax(scores.masked_fill(future, torch.finfo(scores.dtype).min), dim=-1)


@compiled
def mean_pooling(tokens, padding):
    weights = padding.unsqueeze(-1).expand_as(tokens).float()
    return torch.sum(tokens * weights, 1) / torch.clamp(weights.sum(1), min=1e-9)


@compiled
def swiglu(x):
    gate, value = x.chunk(2, dim=-1)
    return F.silu(gate) * value


@compiled
def rotary(tokens, w):
    first, second = tokens[..., : COLUMNS // 2], tokens[..., COLUMNS // 2 :]
    return tokens * w.cos() + torch.cat((-second, first), dim=-1) * w.sin()


@compiled
def written_gelu(x):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x.pow(3.0))))


@compiled
def biased_gelu(x, b):
    return F.gelu(x + b), F.gelu(x, approximate="tanh")


@compiled
def lstm_gates(x, y):
    i, f, g, o = x.split(COLUMNS // 4, 1)
    cell = f.sigmoid() * y[:, :5] + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


@compiled
def smoothed_cross_entropy(x, labels):
    return F.cross_entropy(x, labels, ignore_index=3, label_smoothing=0.1)


@compiled
def shifted_language_loss(tokens, labels):
    return F.cross_entropy(tokens[:, :4].contiguous().view(-1, tokens.size(-1)), labels.view(-1))


@compiled
def weighted_nll(x, labels, data):
    return F.nll_loss(F.log_softmax(x, dim=1), labels, weight=data[0].abs())


@compiled
def focal_loss(x, mask):
    target = mask.float()
    p = torch.sigmoid(x)
    loss = F.binary_cross_entropy_with_logits(x, target, reduction="none")
    return (loss * (1 - (p * target + (1 - p) * (1 - target))) ** 2).mean()


@compiled
def dice_loss(x, mask):
    p = x.sigmoid().flatten(1)
    overlap = (p * mask).sum(-1)
    return 1 - ((2 * overlap + 1) / (p.sum(-1) + mask.sum(-1) + 1)).mean()


@compiled
def distillation(x, y):
    student, teacher = F.log_softmax(x / 2, dim=1), F.softmax(y.detach() / 2, dim=1)
    return F.kl_div(student, teacher, reduction="batchmean") * 4


@compiled
def vae_loss(p, mask, x, y):
    error = F.binary_cross_entropy(p, mask.to(p.dtype), reduction="sum")
    return error - 0.5 * torch.sum(1 + y - x.pow(2) - y.exp())


@compiled
def regression_losses(x, y):
    return F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y, delta=0.5)


@compiled
def clipped_policy_loss(x, y, data):
    advantage = (data - data.mean()) / (data.std() + 1e-8)
    ratio = torch.exp(x - y)
    return -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()


@compiled
def preference_loss(x, y, mask):
    return -F.logsigmoid(0.1 * ((x * mask).sum(-1) - (y * mask).sum(-1))).mean()


@compiled
def triplet_loss(x, y, z):
    return F.relu(F.pairwise_distance(x, y) - F.pairwise_distance(x, z) + 1).mean()


@compiled
def cosine_loss(x, y):
    return (1 - F.cosine_similarity(x, y, dim=-1)).mean(), F.normalize(x, dim=-1)


@compiled
def total_variation(images):
    down = (images[:, :, 1:] - images[:, :, :-1]).abs().mean()
    return down + images.diff(dim=-1).abs().mean()


@compiled
def psnr(x, y):
    return 10 * torch.log10(1 / ((x - y) ** 2).mean(dim=1))


@compiled
def entropy(p, q):
    middle = (p + q) / 2
    return -(p * p.log()).sum(-1), torch.xlogy(q, q / middle).sum(1)


@compiled
def gaussian_mixture(x, y, w):
    squares = ((x[:, None] - y[None]) ** 2 * torch.exp(-w)).sum(-1)
    return torch.logsumexp(-0.5 * (squares + w.sum()), dim=1).mean()


@compiled
def nearest_centre(x, y):
    distance, index = (x.unsqueeze(1) - y.unsqueeze(0)).norm(dim=2).min(dim=1)
    return distance.mean(), index


@compiled
def box_overlap(boxes, others):
    low = torch.max(boxes[:, None, :2], others[:, :2])
    high = torch.min(boxes[:, None, 2:], others[:, 2:])
    overlap = (high - low).clamp(min=0).prod(-1)
    return overlap / (boxes[:, 2:] - boxes[:, :2]).prod(1)[:, None]


@compiled
def box_centres(boxes):
    x0, y0, x1, y1 = boxes.unbind(-1)
    return torch.stack([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0], dim=-1)


@compiled
def accuracy(x, labels):
    return (x.argmax(dim=1) == labels).float().mean()


@compiled
def precision_and_recall(x, mask):
    found = x > 0
    hits = (found & mask).sum()
    return hits / found.sum(), hits / mask.count_nonzero(), (found ^ mask).any(dim=0)


@compiled
def prepared_images(pixels):
    images = pixels.permute(0, 3, 1, 2).float().div(255)
    return images.sub_(0.45).div_(0.225).flip(-1)


@compiled
def channel_statistics(last):
    std, mean = torch.std_mean(last, dim=(0, 2, 3), keepdim=True)
    return (last - mean) / std


@compiled
def adaptive_instance_norm(images, last):
    return F.instance_norm(images) * last.std((2, 3), keepdim=True) + last.mean((2, 3), True)


@compiled
def grouped_norm(last, w):
    return F.silu(F.group_norm(last, 2, w[:4], w[4:8]))


@compiled
def squeeze_and_excite(images):
    return images * F.hardsigmoid(images.mean(dim=[2, 3]))[..., None, None]


@compiled
def pooled_windows(images):
    n, c, h, w = images.shape
    return images.view(n, c, h // 2, 2, w).amax(3)


@compiled
def laplacian(images):
    u = F.pad(images, (1, 1, 1, 1), mode="replicate")
    return u[..., 2:, 1:-1] + u[..., :-2, 1:-1] + images.roll(1, -1) + images.roll(-1, -1)


@compiled
def fake_quantise(x):
    step = x.abs().amax(dim=1, keepdim=True).clamp_min(1e-5) / 127
    return x + ((x / step).round().clamp(-128, 127) * step - x).detach()


@compiled
def min_max_scaled(data):
    low, high = torch.aminmax(data, dim=0)
    return (data - low) / (high - low)


@compiled
def adam_update(x, y, z, rate):
    first = torch.lerp(y, x, 0.1)
    second = torch.addcmul(z.square() * 0.999, x, x, value=0.001)
    return first, second, -rate * first / (second.sqrt() + 1e-8)


@compiled
def clipped_by_norm(x, w):
    total = torch.linalg.vector_norm(torch.stack([g.norm(2) for g in (x, w)]))
    return [g * torch.clamp(1 / (total + 1e-6), max=1.0) for g in (x, w)]


@compiled
def penalty(x, y, w):
    return sum(p.abs().sum() + 0.1 * p.square().sum() for p in [x, y, w])


@compiled
def correlation(x, y):
    x, y = x - x.mean(0), y - y.mean(0)
    return torch.einsum("ij,ij->j", x, y) / (x.norm(dim=0) * torch.linalg.norm(y, dim=0))


@compiled
def linear_model(x, w, b):
    return F.softplus(x @ w + w.dot(b)).mean()


@compiled
def ray_weights(p):
    passing = torch.cat([torch.ones_like(p[:, :1]), 1 - p + 1e-10], -1)
    return p * torch.cumprod(passing, -1)[:, :-1]


@compiled
def returns_to_go(x):
    return x.flip(1).cumsum(1).flip(1), torch.logcumsumexp(x, dim=1)


@compiled
def drawdown(data):
    wealth = (1 + data / 100).cumprod(dim=0)
    peak = wealth.cummax(dim=0)
    return (wealth / peak.values - 1).min(), peak.indices


@compiled
def missing_values(gappy):
    filled = torch.where(gappy.isnan(), gappy.nanmean(), gappy)
    return filled, gappy.nansum(1), gappy.nan_to_num(), gappy.max(1).indices, gappy.sign()


@compiled
def kinks(ties):
    return ties.relu() + ties.abs() + ties.clamp(-1, 1) + F.hardtanh(ties) + F.leaky_relu(ties)


@compiled
def tied_extremes(ties):
    return ties.max(1), ties.amax(0), ties.min(), torch.maximum(ties, ties.flip(0))


@compiled
def integer_arithmetic(counts):
    rounded = torch.div(counts, 4, rounding_mode="trunc")
    return counts // 4, counts % -3, rounded, counts.sum(0), counts * 0.5, counts.cumsum(1)


@compiled
def promotions(half, scale, counts):
    return half * scale, half + counts, (half > 0.1).sum(), half.sum(1, dtype=torch.float32)


@compiled
def built_in_place(x, mask):
    out = x * 2
    out += 1
    out[mask] = 0
    out[:, 0] = x[:, 1]
    return F.relu(out.masked_fill_(x > 1, -1).mul_(3), inplace=True)


@compiled
def accumulated(x):
    total = torch.zeros_like(x[0])
    for row in x[:4]:
        total += row.tanh()
    return total


@compiled
def named_results(x, scale):
    return {"loss": (x * scale).mT.square().mean(), "peak": x.detach().abs().max(), "n": x.numel()}


@compiled
def numpy_spellings_of_torch(x):
    return x.sum(axis=0, keepdims=True), x.mean(axis=1), x * np.float32(2), np.sqrt(2) * x


@compiled
def position_weights(x):
    places = torch.arange(x.shape[1], device=x.device, dtype=x.dtype)
    return (x.softmax(1) * places).sum(1) + x.new_ones(len(x))


@compiled
def moving_average(x):
    return x.unfold(1, 4, 2).mean(-1)


@partly
def attention(tokens):
    weights = (tokens @ tokens.transpose(-2, -1) / COLUMNS**0.5).softmax(-1)
    return F.layer_norm(weights @ tokens + tokens, (COLUMNS,))


@partly
def gathered_log_probabilities(x, labels):
    logs = x.log_softmax(-1)
    return logs.gather(1, labels[:, None]).squeeze(1) + logs[torch.arange(len(x)), labels]


@partly
def top_k_routing(x):
    weights, experts = x.softmax(-1).topk(2)
    return weights / weights.sum(-1, keepdim=True), F.one_hot(experts, COLUMNS).sum((0, 1))


@partly
def robust_scale(x):
    centred = x - x.median(dim=1, keepdim=True).values
    return centred / centred.abs().quantile(0.75), (x * 2).sort(1)


@partly
def selected_mean(x, mask):
    return (x * 2)[mask].mean()


@partly
def class_sums(x, labels):
    return torch.zeros(COLUMNS, COLUMNS).index_add_(0, labels, x.exp()).mean(0)


@partly
def branch_on_a_value(x):
    norm = x.norm()
    if norm > 15.5:
        x = x / norm
    return x.sum(0), norm.item(), f"{x.mean():.2f}" != ""


@partly
def noisy(x, y):
    return F.dropout(x + torch.randn_like(y.exp()) * y, 0.5).sum(1)


@partly
def convolved(images):
    kernel = images[:2, :, :3, :3].tanh()
    return F.max_pool2d(F.conv2d(images * 2, kernel, padding=1).relu_(), 2).flatten(1).var(1)


@partly
def spectrum(x):
    return torch.fft.rfft(x - x.mean(1, keepdim=True)).abs().square().mean(0)


@partly
def updates_its_argument(data, x):
    before = data.sum(0)
    data.mul_(0.9).add_(x.detach(), alpha=0.1)
    return before, data.sum(0)


@partly
def writes_through_a_view(x):
    out = x.exp()
    row = out[0]
    before = out.sum()
    out = out.clone()
    out.view(-1)[::3] *= 2
    return before, row, out


@partly
def running_batch_norm(images, data):
    mean, var = data[0, :4], data[1, :4].abs()
    before = mean * var
    return F.batch_norm(images * 2, mean, var, training=True), before, mean + var


@partly
def with_distributions(x, y):
    return torch.distributions.Normal(x * 2, F.softplus(y)).log_prob(x).sum(-1)


@partly
def through_numpy(data):
    return (data * 2).numpy().var(1), np.where(data > 0, data, 0), data.mean(0).tolist()


@partly
def mismatched_shapes(x):
    return x.exp() + x[:, :7]


@partly
def division_by_zero(counts):
    return 100 // (counts * 0)


@partly
def class_out_of_range(x, labels):
    return F.cross_entropy(x, labels + COLUMNS - 1)
