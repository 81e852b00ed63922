"""`ufunc.reduceat` and `ufunc.at`, which reduce the parts of an array that indices mark."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.frontends.numpy.picking import Picking, as_positions
from warpfold.frontends.numpy.scans import as_statistic
from warpfold.frontends.numpy.searching import loaded
from warpfold.graph.dtypes import BOOL, INT64, bounds_of, is_float
from warpfold.graph.ops import Node
from warpfold.statistics.arguments import complex_if_wanted
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.grouping import Ranging
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.indices import is_basic
from warpfold.tracing.primitives import as_traced, coordinates, fail_if, where
from warpfold.tracing.traced import Traced, is_weak, traced

RULES = Rules()
implements = RULES.implements


def _stretches(indices: Traced, length: int) -> tuple[Node, Node, Node]:
    """The starts, the ends, and whether an index is out of bounds. No stretch is empty."""
    given = indices.astype(INT64, casting="safe")
    starts = where(given < 0, 0, where(given < length, given, length - 1))
    after = coordinates(indices.trace, len(indices)) + 1
    is_last = after == len(indices)
    following = where(is_last, length, loaded(given, where(is_last, 0, after)).clip(0, length))
    ends = where(following > starts, following, starts + 1)
    return starts.node, ends.node, ((given < 0) | (given >= length)).any().node


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    target = out[0] if out else None
    array, *_ = as_traced(array, *(x for x in (indices, target) if isinstance(x, Traced)))
    trace = array.trace
    indices = traced(trace, as_positions(trace, indices))
    if not array.ndim:
        raise TypeError("cannot reduceat on a scalar")
    if indices.ndim != 1:
        raise ValueError(f"the indices must have one dimension, not {indices.ndim}")
    axis = normalize_axis_index(axis, array.ndim)
    length = array.shape[axis]
    message = f"an index is out of bounds in {ufunc.__name__}.reduceat [0, {length})"
    if not length:
        fail_if(indices.size, message, IndexError)
        array = np.zeros_like(array, shape=[n or 1 for n in array.shape])
    key = "stretches", indices.node, length
    starts, ends, has_stray = (
        Traced(trace, x) for x in trace.once(key, lambda: _stretches(indices, length))
    )
    fail_if(has_stray, message, IndexError)
    array = complex_if_wanted(array, dtype, target)
    name, skipna, array, dtype = as_statistic(ufunc, array, dtype, "reduceat")
    if name in ("min", "max") and dtype is not None:
        array, dtype = array.astype(dtype), None
    ranging = Ranging(array, starts, ends, axis, skipna=skipna, dtype=dtype, out=target)
    return ranging.delivered(STATISTICS[name](ranging))


#: The ufunc that combines the operands sent to one element, where it is not the ufunc itself.
_GATHERED_BY: dict[np.ufunc, np.ufunc] = {np.subtract: np.add}


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    what = f"np.{ufunc.__name__}.at"
    if not isinstance(a, Traced):
        raise cannot_compile("a write to an ordinary array", "Make it with np.zeros.")
    operands = [] if b is None else [b if is_weak(b) else traced(a.trace, b)]
    picking = None if is_basic(indices) else Picking(a, indices)
    if not (picking and picking.may_collide):
        a[indices] = ufunc(a[indices], *operands).astype(a.dtype)
        return
    values = np.asarray(b) if is_weak(b) else operands[0] if operands else a
    loop = np.result_type(a.dtype, values.dtype)
    name, skipna, values, _ = as_statistic(
        _GATHERED_BY.get(ufunc, ufunc), traced(a.trace, values), None, "at"
    )
    # NumPy casts after each step. That must come to the same as one cast of the total.
    wraps_alike = name not in ("min", "max") and loop.kind in "iu" and a.dtype.kind in "iu"
    is_exact = loop == a.dtype or wraps_alike or (is_float(loop) and is_float(a.dtype))
    is_logical = ufunc.__name__.startswith("logical")
    if (
        not is_exact
        or (is_logical and loop != BOOL)
        or (name == "logsumexp" and not is_float(loop))
    ):
        raise cannot_compile(
            f"{what} of {values.dtype} into {a.dtype}", "Cast the values to the array's dtype."
        )
    given = picking.laid_over(values.astype(loop).node)
    if 0 in picking.domain:
        return
    options: Any = {"dtype": loop} if name in ("sum", "prod") else {}
    if name in ("min", "max") and not (skipna and is_float(loop)):
        options["initial"] = bounds_of(loop)[name != "max"]
    total, old = picking.gathered(name, given, skipna=skipna, **options), picking.view
    new = ufunc(old, total).astype(a.dtype)
    # Adding the 0 of no values would change a -0.
    old.store((where(total == 0, old, new) if name == "sum" else new).node)
