"""Stands in for `wf` in a case's text, from the documents and with NumPy alone.

A result is an array if there is one right answer, and otherwise a `Near`. What warpfold must
refuse raises here too.
"""

import functools
import math

import numpy as np
from support.exact import is_float

from fuzz import reducers, running
from fuzz.bounds import Near, wide
from fuzz.moments import BOUNDS, moment


def _moved(result, move):
    if type(result) is tuple:
        return tuple(_moved(part, move) for part in result)
    return result.moved(move) if isinstance(result, Near) else move(result)


def _nan_where(condition, result):
    if isinstance(result, Near):
        exact = np.where(condition, np.nan, result.exact)
        return Near(exact, np.where(condition, 0, result.slack), result.dtype)
    return np.where(condition, np.array(np.nan, result.dtype), result)


def _last(result):
    return _moved(result, lambda x: x[:, -1])


class _Rows:
    """A row for each result, with its elements in logical order."""

    def __init__(self, x, axis, where=True, skipna=False, weights=None):
        inputs = x if type(x) is tuple else (x,)
        self.domain = np.broadcast_shapes(*(y.shape for y in inputs))
        every = range(len(self.domain))
        self.axes = sorted(every[at] for at in (every if axis is None else np.atleast_1d(axis)))
        self.kept = [at for at in every if at not in self.axes]
        self.inputs = [self.of(y) for y in inputs]
        self.x, self.taken = self.inputs[0], self.of(where)
        if axis is not None and 0 < np.ndim(weights) == len(self.axes) < len(self.domain):
            weights = self._along(weights, [every[at] for at in np.atleast_1d(axis)])
        self.weights = None if weights is None else self.of(weights)
        self.skips_nan = skipna and np.any([is_float(y.dtype) for y in inputs])
        for y in self.inputs * skipna:
            self.taken = self.taken & (y == y)
        if weights is not None:
            w = self.weights
            if (self.taken & (w < 0)).any():
                raise ValueError("a weight is negative")
            self.taken = self.taken & (w != 0) & ((w == w) | (not skipna))

    def labels(self, by, axis):
        if by.ndim != len(self.domain):
            listed = self.axes if axis is None else np.atleast_1d(axis) % len(self.domain)
            if by.shape != tuple(self.domain[at] for at in listed):
                raise ValueError("the labels do not fit the axes")
            by = self._along(by, list(listed))
        if not self.axes:
            raise ValueError("groups need an axis")
        return self.of(by)

    def repeat(self, masks):
        """Takes all the rows once under each of these masks."""
        self.inputs = [np.tile(y, (len(masks), 1)) for y in self.inputs]
        self.x, self.taken = self.inputs[0], np.concatenate(self.taken & masks)
        self.weights = None if self.weights is None else np.tile(self.weights, (len(masks), 1))

    def _along(self, weights, axes):
        if weights.shape == tuple(self.domain[at] for at in axes):
            return np.expand_dims(weights.transpose(np.argsort(axes)), self.kept)
        if len(axes) == 1 and weights.size != 1 and axes[0] != len(self.domain) - 1:
            raise ValueError("the weights do not fit the axis")
        return weights

    def of(self, x):
        shape = [math.prod(self.domain[at] for at in axes) for axes in (self.kept, self.axes)]
        return np.broadcast_to(x, self.domain).transpose(self.kept + self.axes).reshape(shape)

    def shaped(self, result, keepdims, groups=None):
        kept = [n if at in self.kept else 1 for at, n in enumerate(self.domain)]
        shape = kept if keepdims else [self.domain[at] for at in self.kept]
        if groups is None:
            return _moved(result, lambda x: x.reshape(shape))
        first = self.axes[0]
        shape = [groups, *shape[:first], *shape[first + keepdims :]]
        return _moved(result, lambda x: np.moveaxis(x.reshape(shape), 0, first))

    def float_dtype(self):
        dtypes = {x.dtype if is_float(x.dtype) else np.dtype("f8") for x in self.inputs}
        if self.weights is not None and is_float(self.weights.dtype):
            dtypes.add(self.weights.dtype)
        if len(dtypes) == 1:
            return dtypes.pop()
        return np.dtype("f8" if np.dtype("f8") in dtypes else "f4")

    def folded(self, name, x=None, initial=None, dtype=None):
        x = self.x if x is None else x
        return _last(running.prefixes(name, x, self.taken, initial, dtype))

    def extreme(self, name, x, may_be_empty):
        is_empty = ~self.taken.any(1)
        if not may_be_empty and (not x.shape[1] or (is_empty.any() and not is_float(x.dtype))):
            raise ValueError("nothing to take an extreme of")
        result = self.folded(name, x)
        return _nan_where(is_empty, result) if is_float(x.dtype) else result

    def position(self, name):
        x = self.x.astype("f8") if is_float(self.x.dtype) else self.x
        is_best = self.taken & ((x == self.folded(name[3:], x)[:, None]) | (x != x))
        return np.where(is_best.any(1), is_best.argmax(1), -1)

    def statistic(self, name, ddof, may_be_empty):
        x, w = self.x, self.weights
        if name in ("count", "count_nonzero"):
            counted = self.taken if name == "count" else x != 0
            if w is None:
                return (counted & self.taken).sum(1)
            terms = np.where(counted, w, w.dtype.type(0))
            return self.folded("sum", terms, dtype="f8" if is_float(w.dtype) else "i8")
        if name in ("argmin", "argmax"):
            return self.position(name)
        if name in ("min", "max"):
            return self.extreme(name, x, may_be_empty)
        if name == "absmax":
            sizes = abs(x.astype("i8") if x.dtype.kind == "i" else x)
            if x.dtype.kind == "i" and (self.taken & (sizes < 0)).any():
                raise ValueError("the size does not fit")
            return self.extreme("max", sizes, may_be_empty)
        if name == "ptp":
            return self.extreme("max", x, may_be_empty) - self.extreme("min", x, may_be_empty)
        if w is not None and name in ("prod", "logsumexp", "bitwise_xor"):
            raise ValueError(f"{name} takes no weights")
        if name not in BOUNDS or (name == "sum" and w is None):
            return self.folded(name)
        if name == "sum" and not (is_float(x.dtype) or is_float(w.dtype)):
            dtype = running.result_dtype(name, x.dtype)
            return self.folded(name, x.astype(dtype) * w.astype(dtype))
        if name in ("var", "std", "cov") and ddof and w is not None and is_float(w.dtype):
            total = np.where(self.taken, wide(w), 0).sum(1)
            if ((total <= 1.02 * ddof) & (self.taken.sum(1) > 1)).any():
                raise ValueError("the weights may leave no freedom")
        return moment(name, self.inputs, self.taken, w, self.float_dtype(), ddof, self.skips_nan)

    def counted(self, name, ddof, min_count):
        result = self.statistic(name, ddof, min_count > 0)
        if not min_count or name.startswith("count"):
            return result
        if name in ("any", "all") or name.startswith("bitwise"):
            raise ValueError(f"{name} has no NaN to give")
        is_short = self.taken.sum(1) < min_count
        if name.startswith("arg"):
            return np.where(is_short, -1, result)
        return _nan_where(is_short, result if is_float(result.dtype) else result.astype("f8"))


def reduce(
    x, statistics, axis=None, *, keepdims=False, ddof=0, min_count=0, by=None, groups=None,
    **selection,
):  # fmt: skip
    rows = _Rows(x, axis, **selection)
    if by is not None:
        rows.repeat(rows.labels(by, axis) == np.arange(groups)[:, None, None])
    if isinstance(statistics, dict):
        result = _last(reducers.prefixes(statistics, rows.inputs, rows.taken))
    elif isinstance(statistics, str):
        result = rows.counted(statistics, ddof, min_count)
    else:
        result = tuple(rows.counted(name, ddof, min_count) for name in statistics)
    return rows.shaped(result, keepdims, groups)


def in_ranges(x, statistics, starts, ends, axis):
    at, after = np.arange(x.shape[axis]), (1,) * (x.ndim - axis - 1)
    where = (starts[:, None] <= at) & (at < ends[:, None])
    x, where = np.broadcast_arrays(np.expand_dims(x, axis), where.reshape(where.shape + after))
    return reduce(x, statistics, axis + 1, where=where)


def average(x, axis, weights):
    """As NumPy's: weights may be negative, and one of 0 hides nothing."""
    rows, dtype = _Rows((x, weights), axis), np.average(x[:0], (), weights[:0]).dtype
    w = wide(rows.inputs[1])
    total = moment("sum", [w], rows.taken, None, dtype).exact
    if (abs(total) <= abs(w).sum(1) / 2).any():
        raise ValueError("nothing is promised of weights that cancel")
    return rows.shaped(moment("mean", [rows.x], rows.taken, w, dtype), False)


def vecdot(x, y):
    """Products of narrow floats are exact. Others round, or wrap, as elementwise steps do."""
    if not (x.ndim and y.ndim) or x.shape[-1] != y.shape[-1]:
        raise ValueError("the vectors differ in length")
    dtype = np.result_type(x, y)
    rows = _Rows((x.astype(dtype), y.astype(dtype)), -1)
    if is_float(dtype) and dtype != np.float64:
        return rows.shaped(moment("sum", [rows.x], rows.taken, rows.inputs[1], dtype), False)
    return rows.shaped(rows.folded("sum", np.multiply(*rows.inputs), dtype=dtype), False)


def _from_initial(name, skipna, x, axis, *, initial, keepdims=False, where=True, dtype=None):
    rows = _Rows(x, axis, where, skipna)
    return rows.shaped(rows.folded(name, None, initial, dtype), keepdims)


def __getattr__(name):
    """`sum`, `nanmax` and the others that take `initial`."""
    if name.removeprefix("nan") not in running.RUNNING:
        raise AttributeError(name)
    return functools.partial(_from_initial, name.removeprefix("nan"), name.startswith("nan"))


def _prefixes(name, x, taken, initial, exclusive, skips_nan):
    """An inclusive scan of floats starts from its first element, and a max of none is NaN."""
    is_bare = initial is None and not exclusive and is_float(x.dtype)
    if name not in ("min", "max") or not is_float(x.dtype):
        return running.prefixes(name, x, taken, -0.0 if is_bare and name == "sum" else initial)
    nothing = running.identity(name, x.dtype)
    start = np.full((len(x), 1), nothing if initial is None else initial, x.dtype)
    has_start = ((start == start) | (not skips_nan)) & (not is_bare)
    result = running.prefixes(name, x, taken, np.where(has_start, start, nothing))
    return _nan_where(np.hstack([has_start, taken]).cumsum(1) == 0, result)


def scan(
    x, statistic, axis=None, *, exclusive=False, reverse=False, initial=None, by=None, groups=0,
    **selection,
):  # fmt: skip
    rows = _Rows(x, axis, **selection)
    count, length = rows.x.shape
    if np.ndim(initial):
        initial = np.broadcast_to(initial, rows.shaped(rows.taken.any(1), True).shape)
        initial = np.tile(initial.reshape(-1, 1), (groups + 1, 1))
    if by is not None:
        # A first group holds the elements that are left out.
        labels = np.maximum(rows.labels(by, axis).astype("i8"), -1) + 1
        is_own = labels == np.arange(groups + 1)[:, None, None]
        rows.repeat(is_own & (labels > 0))
        if statistic == "sum" and is_float(rows.x.dtype):
            # Only a group's own elements count as +0 where they are left out.
            is_other = ~np.concatenate(is_own)
            rows.inputs, rows.taken = (
                [np.where(is_other, -0.0, rows.x).astype(rows.x.dtype)],
                rows.taken | is_other,
            )
    order = np.s_[:, :: -1 if reverse else 1]
    inputs, taken = [y[order] for y in rows.inputs], rows.taken[order]
    if isinstance(statistic, dict):
        result = reducers.prefixes(statistic, inputs, taken)
    else:
        result = _prefixes(statistic, inputs[0], taken, initial, exclusive, rows.skips_nan)

    def restored(lines):
        lines = (lines[:, :-1] if exclusive else lines[:, 1:])[order]
        if by is not None:
            lines = np.take_along_axis(lines.reshape(groups + 1, count, length), labels[None], 0)
        if axis is None:
            return lines.reshape(-1)
        shape = [rows.domain[at] for at in rows.kept + rows.axes]
        return np.moveaxis(lines.reshape(shape), -1, axis)

    return _moved(result, restored)
