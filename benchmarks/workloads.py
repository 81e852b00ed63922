"""The benchmark's workloads, and how each library spells them best."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import calls
import numpy as np

import warpfold as wf


@dataclass(frozen=True)
class Workload:
    #: Statistic names, or the name of one of the expressions below.
    work: tuple[str, ...] | str
    shape: tuple[int, ...]
    axis: int | tuple[int, ...] | None
    odd_shape: tuple[int, ...]
    dtype: str = "float32"

    @property
    def title(self):
        work = self.work if isinstance(self.work, str) else ", ".join(self.work)
        dtype = "" if self.dtype == "float32" else f" of {self.dtype}"
        axis = "" if self.axis is None else f", axis {self.axis}"
        return f"{work}{dtype}; {'x'.join(map(str, self.shape))}{axis}"

    @property
    def array_count(self):
        return 3 if self.work == "weighted squared error" else 1

    def odd(self):
        return replace(self, shape=self.odd_shape)

    def arrays(self):
        random = np.random.default_rng(0)
        if self.dtype == "uint8":
            return [random.integers(0, 256, self.shape, np.uint8)]
        arrays = [random.random(self.shape).astype(self.dtype) for _ in range(self.array_count)]
        if "nanmean" in self.work:
            arrays[0][random.random(self.shape, np.float32) < 0.1] = np.nan
        return arrays

    def numpy_function(self, xp=np) -> Callable:
        """The workload in NumPy's words, which are also JAX's and what `fuse` compiles."""
        axis = self.axis

        def logsumexp(x):
            peak = x.max(axis, keepdims=True)
            return (xp.log(xp.exp(x - peak).sum(axis)) + peak.squeeze(axis),)

        expressions = {
            "weighted squared error": lambda a, b, w: (((a - b) ** 2 * w).sum(axis),),
            "logsumexp": logsumexp,
            "max(abs(x))": lambda x: (xp.abs(x).max(axis),),
        }
        if isinstance(self.work, str):
            return expressions[self.work]
        return lambda x: tuple(getattr(xp, name)(x, axis=axis) for name in self.work)


FOUR = ("mean", "var", "min", "max")
WORKLOADS = [
    Workload(("sum",), (2**26,), None, (67_000_003,)),
    Workload(("sum",), (16384, 4096), 1, (16001, 4191)),
    Workload(("sum",), (16384, 4096), 0, (16001, 4191)),
    Workload(("sum",), (2**24, 4), 1, (13_400_003, 5)),
    Workload(("sum",), (64, 128, 256, 32), (1, 3), (61, 131, 251, 33)),
    Workload(FOUR, (16384, 4096), 1, (16001, 4191)),
    Workload(FOUR, (16384, 4096), 0, (16001, 4191)),
    Workload(("mean", "var"), (256, 64, 64, 64), (0, 2, 3), (251, 67, 63, 63)),
    Workload(("mean", "var"), (512, 256, 256, 3), (0, 1, 2), (509, 251, 263, 3), "uint8"),
    Workload(("nanmean", "nanstd"), (1024, 180, 360), 0, (1021, 181, 359)),
    Workload(("sum",), (2**25,), None, (33_500_003,), "float64"),
    Workload(("mean", "var"), (8192, 4096), 0, (8001, 4191), "float64"),
    Workload(("argmax",), (2048, 32768), 1, (2039, 32911)),
    Workload("weighted squared error", (8192, 4096), 1, (8001, 4191)),
    Workload("logsumexp", (2048, 32768), 1, (2039, 32911)),
    Workload("max(abs(x))", (32768, 4096), 1, (32003, 4191), "float16"),
]


def warpfold_spellings(workload, arrays):
    return calls.bound([wf.fuse(workload.numpy_function())], arrays)


def numpy_spellings(workload, arrays):
    functions = [workload.numpy_function()]
    if workload.work == "weighted squared error":
        functions.append(lambda a, b, w: (np.vecdot(np.square(d := a - b, out=d), w),))
    if workload.work == ("sum",) and len(workload.shape) > 1:
        axes = range(len(workload.shape))
        kept = [at for at in axes if at not in np.atleast_1d(workload.axis)]
        functions.append(lambda x: (np.einsum(x, axes, kept),))
    return calls.bound(functions, arrays)


def torch_functions(workload):
    import torch

    dim = tuple(range(len(workload.shape))) if workload.axis is None else workload.axis

    def real(x):
        return x if x.is_floating_point() else x.float()

    def extremes(x):
        return (x.amin(dim), x.amax(dim)) if "min" in workload.work else ()

    def together(x):
        var, mean = torch.var_mean(real(x), dim, correction=0)
        return mean, var, *extremes(x)

    def in_two_steps(x):
        mean = real(x).mean(dim, keepdim=True)
        return mean.squeeze(dim), (real(x) - mean).square().mean(dim), *extremes(x)

    def skipping_nan(x):
        mean = x.nanmean(dim, keepdim=True)
        return mean.squeeze(dim), (x - mean).square().nanmean(dim).sqrt()

    return {
        ("sum",): [lambda x: (x.sum(dim),)],
        FOUR: [together, in_two_steps],
        ("mean", "var"): [together, in_two_steps],
        ("nanmean", "nanstd"): [skipping_nan],
        ("argmax",): [lambda x: (x.argmax(dim),)],
        "weighted squared error": [lambda a, b, w: (((a - b) ** 2 * w).sum(dim),)],
        "logsumexp": [lambda x: (x.logsumexp(dim),)],
        "max(abs(x))": [lambda x: (x.abs().amax(dim),)],
    }[workload.work]


def torch_spellings(workload, arrays):
    return calls.on_torch(torch_functions(workload), arrays)


def compiled_torch_spellings(workload, arrays):
    return calls.on_compiled_torch(torch_functions(workload), arrays)


def jax_spellings(workload, arrays):
    import jax

    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    functions = [workload.numpy_function(jax.numpy)]
    if workload.work == "logsumexp":
        functions.append(lambda x: (jax.nn.logsumexp(x, workload.axis),))
    return calls.on_jax(functions, arrays)


def numbagg_spellings(workload, arrays):
    import numbagg

    if isinstance(workload.work, str):
        return []

    def statistic(name, x):
        name = name.removeprefix("nan")
        keywords = {"ddof": 0} if name in ("var", "std") else {}
        return getattr(numbagg, f"nan{name}")(x, axis=workload.axis, **keywords)

    return calls.bound([lambda x: tuple(statistic(name, x) for name in workload.work)], arrays)


def numba_spellings(workload, arrays):
    from written_loops import LOOPS

    loop = LOOPS.get((workload.work, workload.axis))
    return calls.bound([loop] if loop else [], arrays)


def numexpr_spellings(workload, arrays):
    """It has sums over one axis or all, and is at its best on the elementwise steps before them."""
    from numexpr import evaluate

    axis = workload.axis

    def logsumexp(x):
        peak = x.max(axis, keepdims=True)
        return (np.log(evaluate("exp(x - peak)").sum(axis)) + peak.squeeze(axis),)

    functions = {
        ("sum",): [] if isinstance(axis, tuple) else [lambda x: (evaluate(f"sum(x, {axis})"),)],
        "weighted squared error": [
            lambda a, b, w: (evaluate(f"sum((a - b) ** 2 * w, {axis})"),),
            lambda a, b, w: (evaluate("(a - b) ** 2 * w").sum(axis),),
        ],
        "logsumexp": [logsumexp],
    }
    return calls.bound(functions.get(workload.work, []), arrays)


PEERS = {
    "NumPy": numpy_spellings,
    "PyTorch": torch_spellings,
    "torch.compile": compiled_torch_spellings,
    "JAX": jax_spellings,
    "numbagg": numbagg_spellings,
    "Numba": numba_spellings,
    "numexpr": numexpr_spellings,
}


def reference(workload, arrays):
    """The results in a wider float, and how many ulp the contract allows from each."""
    function = workload.numpy_function()
    if workload.work == "weighted squared error":
        a, b, w = arrays  # Elementwise steps round to float32 by contract.
        return [((a - b) ** 2 * w).sum(workload.axis, dtype=np.float64)], [1]
    if isinstance(workload.work, str):
        return function(arrays[0].astype(np.float64)), [4 if workload.work == "logsumexp" else 0]
    if workload.dtype == "float32":
        return function(arrays[0].astype(np.float64)), [1] * len(workload.work)
    # NumPy sums pairwise only along a contiguous last axis.
    reduced = np.atleast_1d(0 if workload.axis is None else workload.axis)
    x = np.moveaxis(arrays[0], reduced, range(-len(reduced), 0))
    x = x.astype(np.longdouble, order="C").reshape(-1, math.prod(x.shape[-len(reduced) :]))
    results = [getattr(np, name)(x, axis=1) for name in workload.work]
    return results, [8 if name == "var" else 2 for name in workload.work]
