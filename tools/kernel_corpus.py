"""The calls that `kernel_diff.py` compares. Writes the plans and kernels of each to a file.

It runs on other commits too, so beside the public API it uses only `program.plan_for`,
`program.processor`, `options.core_count` and `compiler.source` of `warpfold.runtime`.
"""

import contextlib
import functools
import hashlib
import importlib
import itertools
import math
import operator
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import ml_dtypes
import numpy as np

import warpfold as wf

program, options, compiler = (
    importlib.import_module(f"warpfold.runtime.{x}") for x in ("program", "options", "compiler")
)

OF_ONE = """sum prod mean var std skew kurtosis min max ptp argmin argmax any all count
count_nonzero absmax norm logsumexp bitwise_and bitwise_or bitwise_xor""".split()  # noqa: SIM905
RUNNING = ["sum", "prod", "min", "max", "logsumexp", "any", "all", "bitwise_xor", "mean"]
#: With "m" in front, a masked array.
DTYPES = ["?", "i1", "u8", "f2", "bf", "f4", "f8", "c8", "mi4", "mf4", "mc16"]
LINEAR = wf.Reducer(identity=(1.0, 0.0), combine=lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]))
NAMES = {"np": np, "wf": wf, "LINEAR": LINEAR}

#: Functions of two matrices, x and y.
SPELLINGS = """
np.sum(x, 1, initial=2), np.prod(x, 0, initial=2, where=y != 0)
np.nansum(x, 0, dtype="f8"), np.nanprod(x, 1), np.nanmean(x, 1, keepdims=True)
x.sum(0, dtype="?"), x.prod(0, dtype="?")
x.sum(1, dtype="c16"), x.mean(1, dtype="c8")
x.mean(1, dtype="i4")
np.nanvar(x, 1, ddof=1), np.nanstd(x, 0, dtype="f8"), x.var(1, dtype="f4")
np.var(x, 1, mean=y[:, :1], keepdims=True), np.nanstd(x, 0, mean=y[:1])
np.max(x, 1, initial=1, where=y > 0), np.nanmin(x, 0, initial=3), abs(x).max()
wf.absmax(x, 1, initial=1), np.ptp(x, 0)
np.nanargmax(x, 1), x.argmin(), np.count_nonzero(x, 0)
x.any(0, where=y != 0), x.all()
wf.logsumexp(x, 1, initial=0), np.hypot.reduce(x, 1), np.logaddexp.reduce(x)
np.logical_xor.reduce(x, 1), np.fmax.reduce(x, 0), np.add.outer(x[0], y[0])
np.sum(x, 1, out=np.zeros_like(y[:, 0])), np.std(x, 0, out=np.zeros_like(y[0]))
np.average(x, 1, y, returned=True), np.average(x, 0, returned=True)
np.average(x, 1, abs(y[0]))
wf.cov(x, y, 1), wf.corr(x, y, 0, skipna=True), wf.cov(x, y, 0, weights=abs(y))
np.linalg.norm(x), np.linalg.norm(x, 1), np.linalg.norm(x, 3, 1), np.linalg.norm(x, np.inf, 0)
x @ y[0], np.vdot(x, y), np.vecdot(x, y.real), np.einsum("ij,ij,j->i", x, y, y[0])
np.einsum("ij->j", x), np.tensordot(x, y), np.outer(x[0], y[1])
wf.reduce((x, y), LINEAR, 1), wf.reduce((x, y), LINEAR, 0, where=y != 1, min_count=2)
wf.scan((x, y), LINEAR, 1, exclusive=True, initial=(1.0, y[:, 0]))
np.cumsum(x, 1, dtype="f8"), np.nancumprod(x, 0), np.cumulative_sum(x[0], include_initial=True)
np.fmin.accumulate(x, 1), np.logaddexp.accumulate(x), np.logical_xor.accumulate(x)
x.cumsum(1)[:, 0], x.cumsum(1)[:, -1], x.cumsum(0)[::2].sum(0)
x[np.arange(len(x)), abs(y).argmax(1)], x[abs(y[:, 0]).argmin()], x[[0, 3, 1]]
np.take_along_axis(x, abs(y).argmax(1)[:, None], 1), np.isin(x.real, [1, 2])
np.unravel_index(abs(x).argmax(), x.shape)
np.where(x != y, x, 0).sum(1), np.clip(x.real, 0, 3), np.round(x * 1.0, 1), np.nan_to_num(x)
x / y, x**2, x**3, x**0.5, x**y, np.exp(x), np.log(y)
divmod(x, y), np.frexp(x), np.modf(y), np.isclose(x, y), np.signbit(x)
np.concatenate([x, y * 2]).sum(0), np.pad(x, 1), np.roll(x, 2, 1), np.stack([x, y], -1)
np.diff(x, 2), np.diff(x, prepend=0), np.trapezoid(x, y), np.tril(x), np.tile(x, 2)
x.T.ravel() * y.ravel(), x.reshape(-1, 8)[1:].sum(1), x[::-1, None, ::3] + 1
(z := x.copy(), z.__setitem__(np.s_[1:, ::2], y[1:, ::2]), z.T.__setitem__(0, 1), z.sum(1))[::3]
(z := x * 1, z.__setitem__(y != 0, 2), z.reshape(-1).__imul__(2), z)[-1]
wf.multi_reduce(x, [wf.Output("sum", pre=np.square), wf.Output("max", alpha=2)], 1)
""".strip().splitlines()

#: Functions of one large array x, and an axis.
PLANS = """
x.sum(axis)
x.mean(axis), x.var(axis), x.min(axis), x.argmax(axis)
(x > 0).any(axis)
wf.logsumexp(x, axis)
x * 2 + 1, x.sum(axis)
(e := np.exp(x - x.max(axis, keepdims=True))) / e.sum(axis, keepdims=True), e.sum(0)
x.cumsum(axis)
(np.maximum.accumulate(s := np.log(x).cumsum(axis), axis or 0) - s).argmax(axis or 0)
(w := x.cumprod(axis)).max(), (w == w.max()).sum(0)
np.flip(np.flip(x).cumsum(axis)).max()
np.concatenate([x, x * 2]).std(axis)
(x * np.cos(x[:1])).sum(axis).max()
wf.reduce((x, x), LINEAR, axis)
(x.T * x.T.copy().ravel().reshape(x.T.shape)).sum(axis)
""".strip().splitlines()
SHAPES = [
    (5, 7), (300, 301), (4096, 4096), (64, 1 << 18), (1 << 22, 3), (1 << 18, 24), (3, 1 << 23),
    (50_001, 128), (129, 65, 1000), (1 << 22, 1024), (0, 9),
]  # fmt: skip
MACHINES = [(32, 2), (64, 16), (16, 1)]


def array(dtype, shape=(24, 40), seed=0):
    values = np.random.default_rng(seed).integers(0, 5, (2, *shape))
    if dtype.startswith("m"):
        return np.ma.array(array(dtype[1:], shape, seed), mask=values[1] == 0)
    if dtype.startswith("c"):
        return (values[0] + 1j * values[1]).astype(dtype)
    return values[0].astype(ml_dtypes.bfloat16 if dtype == "bf" else dtype)


def unread(dtype, shape):
    """An array in C order that is only planned for, so its memory need not exist."""
    size = np.dtype(dtype).itemsize
    strides = [size * math.prod(shape[at + 1 :]) for at in range(len(shape))]
    return np.lib.stride_tricks.as_strided(np.ones(1, dtype), shape, strides)


def fused(text, *parameters, **constants):
    function = eval(f"lambda {', '.join(parameters)}: ({text})", NAMES | constants)
    return wf.fuse(function, as_numpy=True)


def explained(function, *arrays):
    explanation = function.explain(*arrays)
    lines = getattr(explanation, "details", explanation).splitlines()
    # The source lines and the advice around the plan are no part of it.
    return "\n".join(
        x for x in lines if re.match(r"\d+ (pass|stage)|(pass|stage) \d|  [a-zA-Z0-9]", x)
    )


def on_cpu(function, *arrays, machine=MACHINES[0]):
    processor = SimpleNamespace(vector_bytes=machine[0])
    with (
        mock.patch.object(program, "processor", lambda: processor),
        mock.patch.object(options, "core_count", lambda: machine[1]),
    ):
        print(explained(function, *arrays))


def on_gpu(function, *arrays, target):
    with wf.options(device="sim"):
        print(explained(function, *arrays), function.source(*arrays, target=target), sep="\n")


def accumulated(statistics, dtype, weights, **settings):
    accumulator = wf.Accumulator(statistics, 0, **settings)
    for seed in range(2):
        accumulator.update(array(dtype, (9, 3), seed), weights=weights)
    print(accumulator.__getstate__(), pickle.loads(pickle.dumps(accumulator)).result(), sep="\n")


def on_dask(function, *arrays):
    import dask
    import dask.array as da

    chunked = [da.from_array(x, (10, 16)) for x in arrays]
    print(
        explained(function, *chunked), dask.compute(function(*chunked), scheduler="sync"), sep="\n"
    )


def with_gradients(function, *arrays):
    import torch

    tensors = [torch.tensor(x + 0.5, requires_grad=True) for x in arrays]
    results = function(*tensors)
    total = sum(x.sum() for x in (results if isinstance(results, tuple) else [results]))
    print([x.numpy() for x in torch.autograd.grad(total, tensors, materialize_grads=True)])


def calls():
    """Yields the name of each call, and a function that prints what it shows."""
    call = functools.partial
    selections = ["", "skipna=True, where=y != 1, min_count=2", "weights=abs(y), ddof=1"]
    for name, dtype, selection in itertools.product(OF_ONE, DTYPES, selections):
        text, pair = f"wf.reduce(x, {name!r}, 1, {selection})", (array(dtype), array("f4"))
        yield f"statistic {dtype} {text}", call(on_cpu, fused(text, "x", "y"), *pair)
    ways = ["", "exclusive=True, reverse=True", "initial=1, where=y != 1, skipna=True"]
    for name, dtype, way in itertools.product(RUNNING, ["i1", "f4", "f8", "c8", "mf4"], ways):
        text, pair = f"wf.scan(x, {name!r}, 1, {way})", (array(dtype), array("f4"))
        yield f"scan {dtype} {text}", call(on_cpu, fused(text, "x", "y"), *pair)
    for text, dtype in itertools.product(SPELLINGS, ["i2", "f4", "f8", "c8", "mf4", "mc16"]):
        pair = array(dtype), array(dtype.lstrip("m"), seed=1)
        yield f"spelling {dtype} {text}", call(on_cpu, fused(text, "x", "y"), *pair)
    choices = itertools.cycle(itertools.product(MACHINES, ["f4", "f8", "u1", ">f4", "f2"]))
    for text, shape, axis in itertools.product(PLANS, SHAPES, [0, 1, None]):
        machine, dtype = next(choices)
        function, x = fused(text, "x", axis=axis), unread(dtype, shape)
        name = f"{dtype} {shape} {axis} {text}"
        yield f"plan {machine} {name}", call(on_cpu, function, x, machine=machine)
    targets = itertools.cycle(["mlir", "mlir", "mlir", "cuda", "mlir", "mlir", "wgsl"])
    for text, shape, axis in itertools.product(PLANS, [(300, 301), (1 << 22, 3)], [0, 1]):
        function, x, target = fused(text, "x", axis=axis), unread("f4", shape), next(targets)
        yield f"gpu {target} {shape} {axis} {text}", call(on_gpu, function, x, target=target)
    groups = ["sum", "mean", "var", "norm", "any", "count"], ["min", "argmax", "ptp"], "prod"
    settings = [(None, {}), (None, {"min_count": 2, "skipna": True}), (2.0, {"ddof": 1})]
    for names, dtype, (weights, chosen) in itertools.product(groups, DTYPES[5:], settings):
        name = f"accumulator {dtype} {names} {weights} {chosen}"
        yield name, call(accumulated, names, dtype, weights, **chosen)
    pair = array("f4"), array("f4", seed=1) + 1
    for text in [*SPELLINGS[7:10], *SPELLINGS[20:27], *SPELLINGS[-6:], "wf.reduce((x, y), LINEAR)"]:
        yield f"dask {text}", call(on_dask, fused(text, "x", "y"), *pair)
    derived = [f"wf.reduce(x, {name!r}, 1, {way})" for name in OF_ONE[:10] for way in selections]
    derived += [f"wf.scan(x, {name!r}, 1, {ways[2]})" for name in RUNNING[:5]]
    derived += ["wf.logsumexp(x, 0), wf.norm(x)", *(SPELLINGS[at] for at in (0, 7, 15, 16, 18, 25))]
    for text in [*derived, *SPELLINGS[-6:]]:
        yield f"gradient {text}", call(with_gradients, fused(text, "x", "y"), *pair)


def plan_text(plan):
    kernels = list(dict.fromkeys(x.kernel for x in plan.launches))
    numbers = operator.attrgetter("item_count", "effort", "starts", "arguments")
    launches = [f"launch of kernel {kernels.index(x.kernel)}: {numbers(x)}" for x in plan.launches]
    return "\n".join([*launches, *map(kernel_text, kernels)])


@functools.lru_cache(maxsize=256)
def kernel_text(kernel):
    return compiler.source([kernel], "mlir")


def main(folder, pattern, shard, shards):
    plans, plan_for = [], program.plan_for

    def noted(*arguments):
        plans.append(plan_for(*arguments))
        return plans[-1]

    program.plan_for = noted
    np.set_printoptions(threshold=sys.maxsize, floatmode="unique")
    chosen = [(name, show) for name, show in calls() if re.search(pattern, name)]
    for name, show in chosen[int(shard) :: int(shards)]:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        path = Path(folder, f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[:70]}-{digest}")
        plans.clear()
        with path.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
            print(name)
            try:
                show()
            except Exception as error:  # A refusal is behaviour too.
                print(repr(error))
            # Dask orders its tasks by hashes, which follow the source.
            print(*sorted(map(plan_text, plans)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
