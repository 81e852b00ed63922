"""`wf.multi_reduce`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from warpfold.api.entry import blank_like
from warpfold.api.reduce import reduce
from warpfold.api.result_types import gives_arrays
from warpfold.arrays.libraries import never_compiled_by_torch
from warpfold.devices.outputs import store
from warpfold.fusing.standins import Lazy
from warpfold.graph.dtypes import DType, is_float, numeric, working_dtype
from warpfold.reducers.custom import Reducer, widened
from warpfold.reducers.origins import needs_origin
from warpfold.staging.staged import stage
from warpfold.statistics.arguments import Axes
from warpfold.tracing.nesting import traced_leaves
from warpfold.tracing.primitives import hand_over
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced, traced

_EXTREMES = ("min", "max", "absmax", "ptp", "argmin", "argmax")
_MOMENTS = ("var", "std", "skew", "kurtosis")


@dataclass(frozen=True, eq=False)
class Output:
    """One result of `multi_reduce`: `alpha * post(statistic(pre(x))) + beta * out`.

    Args:
        statistic: A name that `wf.reduce` knows, or a `Reducer` with one result.
        pre: Elementwise NumPy code, applied to the input.
        post: Likewise, applied to the statistic.
        alpha: The weight of the new value.
        beta: The weight of what `out` holds. If it is 0, `out` is not read.
        out: An array to receive the result.
        dtype: The result's, where there is no `out`.

    Examples:
        >>> x = np.array([[1.0, 2.0, 6.0], [4.0, 0.0, 2.0]])
        >>> root_mean_square = wf.Output("mean", pre=np.square, post=np.sqrt)
        >>> wf.multi_reduce(x, [root_mean_square], axis=1)[0].round(2)
        array([3.7 , 2.58])
    """

    statistic: str | Reducer
    _: KW_ONLY
    pre: Callable[[Any], Any] | None = None
    post: Callable[[Any], Any] | None = None
    alpha: float = 1
    beta: float = 0
    out: Any = None
    dtype: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.statistic, str | Reducer):
            raise TypeError(f"statistic must be a name or a Reducer, not {self.statistic!r}")
        for name in ("pre", "post"):
            if (function := getattr(self, name)) is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}")
        for name in ("alpha", "beta"):
            if not isinstance(number := getattr(self, name), int | float | complex | np.generic):
                raise TypeError(f"{name} must be a number, not {number!r}")
        if self.beta != 0 and self.out is None:
            raise ValueError("beta weighs what out holds, so it needs an out")


@gives_arrays
@never_compiled_by_torch
def multi_reduce(
    x: Any,
    outputs: Sequence[Output],
    axis: Axes = None,
    *,
    keepdims: bool = False,
    propagate_nan: bool = True,
    acc_dtype: Any = None,
) -> tuple[Any, ...]:
    """Several reductions, each with its own steps before and after, from one read of `x`.

    Args:
        x: An array.
        outputs: What to compute. The result is a tuple with an array for each.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        propagate_nan: If false, min, max and their kin skip NaN. Sums spread it either way.
        acc_dtype: What `x` is cast to before `pre`. By default its own dtype, widened to hold the
            output's, and to float32 from a half float. Narrow integers then become int64 for
            `pre`, `post`, `alpha` and `beta`. Sums accumulate more widely still.

    Examples:
        >>> x = np.array([[1.0, 2.0, 6.0], [4.0, 0.0, 2.0]])
        >>> wf.multi_reduce(x, [wf.Output("sum", pre=np.square), wf.Output("max")], axis=1)
        (array([41., 20.]), array([6., 4.]))
    """
    if not isinstance(outputs, Sequence) or not all(isinstance(y, Output) for y in outputs):
        raise TypeError(f"outputs must be a list of wf.Output, not {outputs!r}")
    if not outputs:
        raise ValueError("outputs must not be empty")
    for output in outputs:
        if isinstance(output.out, np.ndarray) and not output.out.flags.writeable:
            raise ValueError("out is read-only")

    def compute(source: Traced, output: Output, old: Traced | None) -> Traced:
        dtype = _result_dtype(output, old)
        work = _accumulating_dtype(source.dtype, output, dtype) if acc_dtype is None else acc_dtype
        terms = source.astype(work)
        terms = traced(source.trace, output.pre(terms)) if output.pre else terms
        skipna = not propagate_nan and output.statistic in _EXTREMES
        value = reduce(terms, output.statistic, axis, keepdims=keepdims, skipna=skipna)
        has_steps = output.post or output.alpha != 1 or output.beta != 0
        if has_steps and acc_dtype is None and isinstance(value, Traced):
            value = value.astype(widened(value.dtype))
        value = output.post(value) if output.post else value
        if isinstance(value, tuple):
            raise TypeError("an Output is one array: have post, or the reducer's finish, pick one")
        result = _blended(traced(source.trace, value), output, old)
        if dtype is None and acc_dtype is None and result.dtype == work and is_float(work):
            dtype = source.dtype
        return result.astype(result.dtype if dtype is None else dtype)

    if stand_ins := traced_leaves((x, outputs), (Lazy,)):
        options = {"keepdims": keepdims, "propagate_nan": propagate_nan, "acc_dtype": acc_dtype}
        return tuple(stand_ins[0]._cell.owner.apply(multi_reduce, (x, outputs, axis), options))
    if isinstance(x, Traced):
        results = [compute(x, output, output.out) for output in outputs]
        pairs = zip(results, outputs, strict=True)
        return tuple(hand_over(result, output.out) for result, output in pairs)

    def record(trace: Trace) -> tuple[Traced, ...]:
        source = traced(trace, x, is_argument=True)
        return tuple(compute(source, output, _old(trace, output)) for output in outputs)

    staged = stage(record, names=lambda: {"x": x})
    # Only now is any `out` written, so one may overlap the input and no error half-writes it.
    results = list(staged.run(staged.program(), staged.arrays))
    for at, output in enumerate(outputs):
        if output.out is not None:
            results[at] = store(output.out, results[at])
    return tuple(results)


def _old(trace: Trace, output: Output) -> Traced | None:
    if output.out is None:
        return None
    blank = blank_like(trace, output.out)
    return blank if output.beta == 0 else traced(trace, output.out, is_argument=True)


def _result_dtype(output: Output, old: Traced | None) -> DType | None:
    asked = None if output.dtype is None else numeric(np.dtype(output.dtype))
    if old is not None and asked is not None and asked != old.dtype:
        raise TypeError(f"dtype is {asked}, but out holds {old.dtype}")
    return asked if old is None else old.dtype


def _accumulating_dtype(given: DType, output: Output, result: DType | None) -> DType:
    work = working_dtype(given)
    # A position is not a value, so its dtype says nothing of how to hold the input.
    is_position = output.statistic in ("argmin", "argmax")
    keeps_bits = needs_origin(given) and output.statistic in _MOMENTS and not output.pre
    if result is not None and not is_position and not keeps_bits:
        common = np.result_type(work, working_dtype(result))
        # An integer result, such as a count, is no reason to change floats or to make any.
        work = common if is_float(result) or not is_float(common) else work
    return widened(work) if output.pre else work


def _blended(value: Traced, output: Output, old: Traced | None) -> Traced:
    if old is not None and old.shape != value.shape:
        raise ValueError(f"out has shape {old.shape}, but the result has {value.shape}")
    if output.alpha != 1:
        value = value * output.alpha
    if old is not None and output.beta != 0:
        value = value + old.astype(np.result_type(old.dtype, value.dtype)) * output.beta
    return value
