"""Stands in for `wf` in a case's text, from the documents and with NumPy alone.

A result is an array if there is one right answer, and otherwise one of the forms in `bounds.py`.
What warpfold must refuse raises here too.
"""

import functools
import math

import numpy as np
from support.exact import is_float
from support.order import best_of
from support.windows import by_count, by_time

from fuzz import decay, order, reducers, running
from fuzz.bounds import WIDE, Near, each_part, is_inexact, masked, nominal, part_dtype, ulp, wide
from fuzz.moments import BOUNDS, moment

#: Each window is reduced by itself, so all of them together have this many elements at most.
_MOST_IN_WINDOWS = 300_000
_OF_COMPLEX = ("sum", "prod", "mean", "var", "std", "norm", "absmax", "any", "all")


def _moved(result, move):
    return each_part(result, lambda x: x.moved(move) if isinstance(x, Near) else move(x))


def _nan_where(condition, result):
    if isinstance(result, Near):
        exact = np.where(condition, np.nan, result.exact)
        return Near(exact, np.where(condition, 0, result.slack), result.dtype)
    result = result if is_float(result.dtype) else result.astype("f8")
    return np.where(condition, np.array(np.nan, result.dtype), result)


def _has_no_nan(name):
    return name in ("any", "all") or name.startswith("bitwise")


def _last(result):
    return _moved(result, lambda x: x[:, -1])


def _unmasked(x):
    """The data of one input or a tuple, and where any is masked. That is None if none can be."""
    inputs = x if type(x) is tuple else (x,)
    masks = [np.ma.getmaskarray(y) for y in inputs if np.ma.isMaskedArray(y)]
    return list(map(np.ma.getdata, inputs)), functools.reduce(np.logical_or, masks or [None])


class _Rows:
    """A row for each result, with its elements in logical order."""

    def __init__(self, x, axis, where=True, skipna=False, weights=None):
        inputs, self.missing = _unmasked(x)
        self.gives_masked = self.missing is not None
        self.domain = np.broadcast_shapes(*(y.shape for y in inputs))
        every = range(len(self.domain))
        self.axes = sorted(every[at] for at in (every if axis is None else np.atleast_1d(axis)))
        self.kept = [at for at in every if at not in self.axes]
        self.inputs = [self.of(y) for y in inputs]
        self.given = self.of(np.ma.filled(where, False)) & self.of(np.logical_not(self.missing))
        self.x, self.taken = self.inputs[0], self.given
        weights = None if weights is None else np.ma.filled(weights, 0)
        if axis is not None and 0 < np.ndim(weights) == len(self.axes) < len(self.domain):
            weights = self._along(weights, [every[at] for at in np.atleast_1d(axis)])
        self.weights = None if weights is None else self.of(weights)
        self.skips_nan = skipna and np.any([is_inexact(y.dtype) for y in inputs])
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

    def as_lines(self, result, axis):
        """For a result at each element, which is masked where the element is."""
        result = masked(result, self.of(self.missing)) if self.gives_masked else result
        if axis is None:
            return _moved(result, np.ravel)
        shape = [self.domain[at] for at in self.kept + self.axes]
        return _moved(result, lambda x: np.moveaxis(x.reshape(shape), -1, axis))

    def float_dtype(self):
        dtypes = {part_dtype(x.dtype if is_inexact(x.dtype) else "f8") for x in self.inputs}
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
        has_stand_in = is_float(x.dtype) or self.gives_masked
        if not may_be_empty and (not x.shape[1] or (is_empty.any() and not has_stand_in)):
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
        if x.dtype.kind == "c" and name not in _OF_COMPLEX:
            raise TypeError(f"{name} takes no complex numbers")
        if name in ("argmin", "argmax"):
            return self.position(name)
        if name == "median":
            method = "linear" if w is None else "averaged_inverted_cdf"
            return order.quantile(x, self.taken, w, 0.5, method, self.float_dtype())
        if name in ("min", "max"):
            return self.extreme(name, x, may_be_empty)
        if name == "absmax" and x.dtype.kind == "c":
            sizes = abs(x.astype(np.clongdouble)).astype("f8")
            return Near.within(2, wide(self.extreme("max", sizes, may_be_empty)), x.real.dtype)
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
        if name == "sum" and not (is_inexact(x.dtype) or is_float(w.dtype)):
            dtype = running.result_dtype(name, x.dtype)
            return self.folded(name, x.astype(dtype) * w.astype(dtype))
        if name in ("var", "std", "cov") and ddof and w is not None and is_float(w.dtype):
            total = np.where(self.taken, wide(w), 0).sum(1)
            if ((total <= 1.02 * ddof) & (self.taken.sum(1) > 1)).any():
                raise ValueError("the weights may leave no freedom")
        return moment(name, self.inputs, self.taken, w, self.float_dtype(), ddof, self.skips_nan)

    def counted(self, name, ddof, min_count):
        result = self.statistic(name, ddof, min_count > 0)
        if name.startswith("count"):
            return result
        if name.startswith("arg"):
            return np.where(self.taken.sum(1) < min_count, -1, result)
        if min_count and _has_no_nan(name) and not self.gives_masked:
            raise ValueError(f"{name} has no NaN to give")
        return self.unless_short(result, min_count, ddof if name in ("var", "std", "cov") else 0)

    def unless_short(self, result, min_count, ddof=0):
        is_short = self.taken.sum(1) < min_count
        if self.gives_masked:
            weights = np.where(self.taken, 1 if self.weights is None else wide(self.weights), 0)
            return masked(result, is_short | (weights.sum(1) <= ddof))
        return each_part(result, functools.partial(_nan_where, is_short)) if min_count else result


def reduce(
    x, statistics, axis=None, *, keepdims=False, ddof=0, min_count=0, by=None, groups=None,
    **selection,
):  # fmt: skip
    rows = _Rows(x, axis, **selection)
    if by is not None:
        rows.repeat(rows.labels(by, axis) == np.arange(groups)[:, None, None])
    if isinstance(statistics, dict):
        result = _last(reducers.prefixes(statistics, rows.inputs, rows.taken))
        result = rows.unless_short(result, min_count)
    elif isinstance(statistics, str):
        result = rows.counted(statistics, ddof, min_count)
    else:
        result = tuple(rows.counted(name, ddof, min_count) for name in statistics)
    return rows.shaped(result, keepdims, groups)


def accumulated(seed, x, statistics, axis, **options):
    if "min_count" in options and any(_has_no_nan(str(y)) for y in np.ravel(statistics)):
        raise ValueError("an Accumulator cannot know that its results will be masked")
    if axis == () or "median" in statistics:
        raise ValueError("an Accumulator needs an axis, and a state of a fixed size")
    return reduce(x, statistics, axis, **options)


def received(name, x, whole, key, *, axis, **options):
    """Sums and their kin are worked out in a dtype that holds that of `out`."""
    x, skipna, name = whole if x is None else x, name.startswith("nan"), name.removeprefix("nan")
    is_total, common = name.endswith(("sum", "prod", "xor")), np.result_type(x, whole)
    if is_total or (name in ("mean", "var", "std", "logsumexp") and is_float(x.dtype)):
        x = x.astype(common)
    if name.startswith("cum"):
        result = scan(x, name[3:], axis, skipna=skipna)
    else:
        result = reduce(x, name, axis, skipna=skipna, **options)
    cast = nominal(result).astype(whole.dtype)
    if cast.shape != whole[key].shape or is_float(result.dtype) > is_float(whole.dtype):
        raise ValueError("the result does not fit")
    if name.startswith("arg") and whole.dtype.kind not in "iu":
        raise TypeError("out must hold integers")
    whole = whole.copy()
    whole[key] = cast
    if not isinstance(result, Near):
        return whole
    near, rounds = Near(wide(whole), np.zeros(whole.shape, WIDE), whole.dtype), result.slack > 0
    again = ulp(result.exact, whole.dtype) / 2 * (result.dtype != whole.dtype)
    near.exact[key] = np.where(rounds, result.exact, near.exact[key])
    near.slack[key] = np.where(rounds, result.slack + again, 0)
    return near


def in_ranges(x, statistics, starts, ends, axis):
    at, after = np.arange(x.shape[axis]), (1,) * (x.ndim - axis - 1)
    where = (starts[:, None] <= at) & (at < ends[:, None])
    x, where = np.broadcast_arrays(np.expand_dims(x, axis), where.reshape(where.shape + after))
    return reduce(x, statistics, axis + 1, where=where)


def rolling(
    x, statistics, window, axis, *, center=False, min_count=None, where=True, times=None, **options
):
    if isinstance(statistics, list):
        options |= {"center": center, "min_count": min_count, "where": where, "times": times}
        return tuple(rolling(x, name, window, axis, **options) for name in statistics)
    inputs, missing = _unmasked(x)
    shape = np.broadcast_shapes(*(y.shape for y in inputs))
    axis, where = axis % len(shape), np.ma.filled(where, False) & np.logical_not(missing)
    if times is None:
        starts, ends = by_count(shape[axis], window, center)
    elif len(times) == shape[axis]:
        starts, ends = by_time(times, window, center)
    else:
        raise ValueError("the times do not fit the axis")
    longest = (ends - starts).max(initial=1)
    if math.prod(shape) * longest > _MOST_IN_WINDOWS:
        raise ValueError("too slow")
    at, after = starts[:, None] + np.arange(longest), (1,) * (len(shape) - axis - 1)
    *windows, taken = (y.take(at, axis, mode="clip") for y in np.broadcast_arrays(*inputs, where))
    taken = taken & (at < ends[:, None]).reshape(at.shape + after)
    if missing is not None:
        windows[0] = np.ma.array(windows[0], mask=~taken)
    if min_count is None:
        has_no_nan = isinstance(statistics, str) and _has_no_nan(statistics)
        min_count = 0 if has_no_nan else window if times is None else 1
    result = reduce(
        tuple(windows), statistics, axis + 1, where=taken, min_count=min_count, **options
    )
    if statistics in ("argmin", "argmax"):
        return np.where(result < 0, -1, result + starts.reshape(-1, *after))
    return result


def ewm(x, statistics, axis, *, where=True, skipna=False, **options):
    if isinstance(statistics, list):
        return tuple(ewm(x, y, axis, where=where, skipna=skipna, **options) for y in statistics)
    rows = _Rows(x, axis, where, skipna)
    if rows.x.size * rows.x.shape[1] > _MOST_IN_WINDOWS:
        raise ValueError("too slow")
    result = decay.statistic(statistics, rows.inputs, rows.taken, rows.float_dtype(), **options)
    return rows.as_lines(result, axis)


def _quantiles(whole, skipna, x, q, axis, *, method="linear", keepdims=False, **selection):
    rows = _Rows(x, axis, skipna=skipna, **selection)
    if rows.weights is not None:
        if not (rows.taken.any(1).all() and np.isfinite(wide(selection["weights"])).all()):
            raise ValueError("the weights are not finite, or all 0")
        if not skipna:  # A weight of 0 hides no NaN.
            rows.taken |= (rows.x != rows.x) & rows.given
    is_empty = ~rows.taken.any(1)
    if rows.gives_masked:
        rows.taken = rows.taken | is_empty[:, None]
    is_weak = np.ndim(q) == 0 and is_float(x.dtype)
    dtype = x.dtype if method in order.PICKING or is_weak else np.dtype("f8")
    each = [
        rows.shaped(order.quantile(rows.x, rows.taken, rows.weights, y, method, dtype), keepdims)
        for y in np.ravel(q) / whole
    ]
    if isinstance(each[0], Near):
        result = Near(np.stack([y.exact for y in each]), np.stack([y.slack for y in each]), dtype)
    else:
        result = np.stack(each)
    result = _moved(result, lambda y: y.reshape(np.shape(q) + y.shape[1:]))
    return masked(result, rows.shaped(is_empty, keepdims)) if rows.gives_masked else result


quantile, nanquantile = (functools.partial(_quantiles, 1, skips) for skips in (False, True))
percentile, nanpercentile = (functools.partial(_quantiles, 100, skips) for skips in (False, True))


def top_k(x, k, *, axis, largest=True):
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    if k > x.shape[axis]:
        raise ValueError("there are too few elements")
    indices = best_of(x, k, axis, largest)
    return np.take_along_axis(x, indices, axis), indices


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
    if dtype and x.dtype.kind == "c":
        raise TypeError("a real dtype holds no complex sum")
    result = rows.shaped(rows.folded(name, None, initial, dtype), keepdims)
    return masked(result, False) if rows.gives_masked else result


def __getattr__(name):
    """`sum`, `nanmax` and the others that take `initial`."""
    if name.removeprefix("nan") not in running.RUNNING:
        raise AttributeError(name)
    return functools.partial(_from_initial, name.removeprefix("nan"), name.startswith("nan"))


def _prefixes(name, x, taken, initial, exclusive, skips_nan):
    """An inclusive scan of floats starts from its first element, and a max of none is NaN."""
    is_bare = initial is None and not exclusive and is_inexact(x.dtype)
    if name not in ("min", "max") or not is_float(x.dtype):
        initial = -np.zeros((), x.dtype) if is_bare and name == "sum" else initial
        return running.prefixes(name, x, taken, initial)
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
    if np.ma.isMaskedArray(initial):
        raise TypeError("initial cannot be masked")
    if np.ndim(initial):
        initial = np.broadcast_to(initial, rows.shaped(rows.taken.any(1), True).shape)
        initial = np.tile(initial.reshape(-1, 1), (groups + 1, 1))
    if by is not None:
        # A first group holds the elements that are left out.
        labels = np.maximum(rows.labels(by, axis).astype("i8"), -1) + 1
        is_own = labels == np.arange(groups + 1)[:, None, None]
        rows.repeat(is_own & (labels > 0))
        if statistic == "sum" and is_inexact(rows.x.dtype):
            # Only a group's own elements count as +0 where they are left out.
            is_other = ~np.concatenate(is_own)
            rows.inputs, rows.taken = (
                [np.where(is_other, -np.zeros((), rows.x.dtype), rows.x)],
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
        if by is None:
            return lines
        return np.take_along_axis(lines.reshape(groups + 1, count, length), labels[None], 0)[0]

    return rows.as_lines(_moved(result, restored), axis)
