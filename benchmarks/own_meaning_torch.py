"""Times unchanged PyTorch functions under `fuse`, forward and backward, beside torch's own ways."""

import argparse
import functools
import statistics
import sys

import torch
import torch.nn.functional as F
from ceiling import CORES
from contest import best_times

import warpfold as wf

COLUMNS = 4096
#: For the geometric mean of the speed-ups.
TARGETS = {"Eager": 2, "torch.compile": 1}


def weighted_squared_error(x, y, weight):
    return ((x - y) ** 2 * weight).mean()


def rms_norm(x, weight):
    return weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def residual_layer_norm(x, y, weight, bias):
    return F.layer_norm(x + y, x.shape[-1:], weight, bias)


def biased_gelu(x, bias):
    return F.gelu(x + bias)


def swiglu(x, y):
    return F.silu(x) * y


def masked_softmax(x, mask):
    return (x / 8).masked_fill(mask, float("-inf")).softmax(-1)


def smoothed_cross_entropy(x, labels):
    return F.cross_entropy(x, labels, label_smoothing=0.1)


def focal_loss(x, target):
    p = torch.sigmoid(x)
    loss = F.binary_cross_entropy_with_logits(x, target, reduction="none")
    return (loss * (1 - (p * target + (1 - p) * (1 - target))) ** 2).mean()


def cosine_loss(x, y):
    return (1 - F.cosine_similarity(x, y)).mean()


FUNCTIONS = [
    *(weighted_squared_error, rms_norm, residual_layer_norm, biased_gelu, swiglu, masked_softmax),
    *(smoothed_cross_entropy, focal_loss, cosine_loss),
]


def arguments(function, mebibytes):
    """Its full-size tensors have that many MiB together."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    rows = mebibytes * 2**20 // (4 * COLUMNS * len({"x", "y", "target"}.intersection(names)))
    others = {
        "mask": lambda: torch.rand(COLUMNS) < 0.1,
        "labels": lambda: torch.randint(COLUMNS, (rows,)),
        "target": lambda: torch.rand(rows, COLUMNS).round(),
    }
    shapes = {"x": (rows, COLUMNS), "y": (rows, COLUMNS), "weight": COLUMNS, "bias": COLUMNS}
    return [others[x]() if x in others else torch.randn(shapes[x]).requires_grad_() for x in names]


def step(function, args, seed):
    result = function(*args)
    return result, *torch.autograd.grad(result, [x for x in args if x.requires_grad], seed)


def measure(function, peers, mebibytes):
    args = arguments(function, mebibytes)
    seed = torch.rand_like(function(*args))
    ways = [wf.fuse(function, strict=True), function]
    ways += [torch.compile(function, dynamic=False)] if "torch.compile" in peers else []
    calls = [functools.partial(step, x, args, seed) for x in ways]
    for own, right in zip(calls[0](), calls[1](), strict=True):
        torch.testing.assert_close(own, right, rtol=1e-3, atol=1e-4 * right.abs().max().item())
    for call in calls[2:]:
        call()
    return best_times(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="which functions, counting from 1")
    parser.add_argument("--mebibytes", type=int, default=256, help="the input of each function")
    parser.add_argument("--eager-only", action="store_true", help="leave torch.compile out")
    options = parser.parse_args()
    peers, rows = list(TARGETS)[: 1 if options.eager_only else None], []
    torch.manual_seed(0)
    print(f"Milliseconds on {CORES} cores, forward and backward, on {options.mebibytes} MiB.\n")
    columns = ["Function", "warpfold", *(x for peer in peers for x in (peer, "Speed-up"))]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for function in [FUNCTIONS[number - 1] for number in options.numbers] or FUNCTIONS:
        own, *others = measure(function, peers, options.mebibytes)
        rows.append([x / own for x in others])
        cells = " | ".join(f"{x * 1e3:.0f} | {x / own:.2f}" for x in others)
        print(f"| `{function.__name__}` | {own * 1e3:.0f} | {cells} |", flush=True)
    means = dict(zip(peers, map(statistics.geometric_mean, zip(*rows, strict=True)), strict=True))
    print()
    for peer, mean in means.items():
        print(f"Geometric mean of the speed-up on {peer}: {mean:.2f} (target {TARGETS[peer]})")
    sys.exit(0 if all(means[x] >= TARGETS[x] for x in peers) else "a target was missed")


if __name__ == "__main__":
    main()
