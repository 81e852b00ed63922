"""Functions of Dask's arrays, pint's quantities and ndarray's subclasses, and of mixtures."""

import inspect

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pint
import xarray as xr

import warpfold as wf

UNITS = pint.UnitRegistry()


class Tagged(np.ndarray):
    """Its sums mean something else."""

    def sum(self, *args, **keywords):
        return super().sum(*args, **keywords) + 100


class Doubling(np.lib.mixins.NDArrayOperatorsMixin):
    """A duck array that warpfold has never heard of."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return Doubling(2 * getattr(ufunc, method)(*map(np.asarray, inputs), **keywords))

    def __array_function__(self, function, types, args, keywords):
        return Doubling(np.asarray(2 * function(np.asarray(args[0]), *args[1:], **keywords)))


class Biased(xr.DataArray):
    __slots__ = ()

    def mean(self, *args, **keywords):
        return super().mean(*args, **keywords) + 1

    @property
    def twice(self):
        return self * 2


def arguments_of(function, rows=8):
    random = np.random.default_rng(0)
    a, b = random.normal(1, 2, (2, rows, 6))
    gaps = np.where(b > 3, np.nan, b)

    def chunked(values):
        return da.from_array(values, (rows // 2, 6))

    makers = {
        "a": lambda: a,
        "row": lambda: b[0].copy(),
        "x": lambda: chunked(a),
        "y": lambda: da.from_array(gaps, (rows, 3)),
        "k": lambda: chunked(random.integers(0, 9, a.shape, np.int16)),
        "days": lambda: da.from_array(np.datetime64("2024-03-01") + random.permutation(rows), 4),
        "unknown": lambda: chunked(a)[chunked(a) > 0],
        "masked": lambda: da.ma.masked_greater(chunked(a), 2),
        "q": lambda: UNITS.Quantity(b, "m"),
        "matrix": lambda: b[:6].view(np.matrix),
        "tagged": lambda: b.view(Tagged),
        "duck": lambda: Doubling(b),
        "labelled": lambda: xr.DataArray(gaps, dims=["t", "x"]),
        "biased": lambda: Biased(gaps, dims=["t", "x"]),
        "variable": lambda: xr.Variable(["t", "x"], gaps),
        "measured": lambda: xr.DataArray(UNITS.Quantity(b, "m"), dims=["t", "x"]),
        "series": lambda: pd.Series(gaps[:, 0]),
    }
    return [makers[name]() for name in inspect.signature(function).parameters]


def assigned(x):
    before, copy, twice = x + 1, x.copy(), x * 2
    part = twice[1:]
    x[0] = 5
    copy[1] = 6
    twice[twice < 0] = 0
    return before, copy, twice, part, x


def augmented(x):
    alias = x
    x += 1
    x *= x
    return x, alias


def equal_results(x):
    one, other = x + 1, x + 1
    one[0] = 0
    return one, other


def computed_inside(x):
    mean = x.mean().compute()
    spread, peak = dask.compute((x - mean).std(0), x.max())
    return (x - mean) / spread if peak > 0 else x


def written_beside(x, a):
    total = (x * a).sum(0)
    a[:] = 0
    return total, a.sum()


def one_result_fails(y):
    position = np.nanargmax(y * np.nan, axis=0)
    return position.shape, y.sum(0)


def unit_error(q, a):
    try:
        return q + a * 2
    except pint.DimensionalityError:
        return (a * 2).sum()


_by_position = wf.fuse(lambda v: v.mean(0), as_numpy=True)
_by_name = wf.fuse(lambda v: v.mean("t"))

#: They compile whole, under `strict`.
COMPILED = {
    "statistics": lambda x: (x.mean(0), x.std(axis=0, ddof=1), x.argmax(1), x.sum()),
    "dask's functions": lambda x: da.log(da.exp(x - da.max(x, axis=1, keepdims=True)).sum(1)),
    "numpy's functions": lambda y: (np.nanmean(y, axis=0), np.where(np.isnan(y), 0, y).sum()),
    "other chunks": lambda x, y: (x * y, da.nansum(x - y, axis=1)),
    "integers": lambda k: (k.sum(0), k.mean(), k // 2, (k > 3).any(1)),
    "scans": lambda x: (x.cumsum(axis=0), da.diff(x, axis=0)),
    "views": lambda x: ((x * 2).T[1:, ::2], (x + 1)[:, None].sum(0), (-x).reshape(-1).max()),
    "joins": lambda x: (da.concatenate([x, x * 2]), da.stack([x, -x]).max(0)),
    "beside numpy": lambda x, row: ((row * x).sum(1), da.where(row > 0, x, row / row.sum())),
    "its own results": lambda x: (x.map_blocks, x.T, (x * 2).chunks, (x * 2).numblocks)[1:],
    "itself": lambda x: (x, x.astype(float), x.copy(), x[:], x.conj()),
    "a selection": lambda x: (x[x > 0].mean(), str(x[x > 0].shape)),
    "unknown sizes": lambda unknown: (unknown.mean(), unknown.max()),
    "warpfold's functions": lambda x: tuple(wf.reduce(x * 2, ["mean", "max"], 0)),
    "augmented": augmented,
    "one result fails": one_result_fails,
}
PARTLY = {
    "made by dask": lambda x: (x + da.ones(6, chunks=3) * da.arange(6)).sum(0),
    "by blocks": lambda x: (x * 2).map_blocks(np.sort).rechunk(3).mean(0),
    "dask's keywords": lambda x: (x.sum(0, None, True), (x * 2).mean(axis=0, split_every=2)),
    "dask's default axis": lambda x: da.take(x * 2, [1, 0]),
    "order statistics": lambda x: (da.median(x * 2, axis=0), (x + 1).topk(2), x @ x.T),
    "fancy indices": lambda x, k: ((x * 2)[[3, 1]], (x + 1)[k[:, 0] > 3], x.vindex[[0, 1], [1, 2]]),
    "a selection is returned": lambda x: (x * 2)[x > 0],
    "steps on unknown sizes": lambda unknown: (unknown * 2 - unknown.mean(), unknown.shape),
    "masked chunks": lambda masked, x: (masked.mean(0), (masked + x * 2).sum()),
    "numpy computes": lambda x: (np.asarray(x * 2).sum(), float(x.max()), len(x * 2)),
    "dates": lambda days, x: (days.max() - days.min(), days[1:].argmin(), days[x.argmax(0)]),
    "assigned": assigned,
    "equal results": equal_results,
    "computed inside": computed_inside,
    "written beside": written_beside,
    "quantities": lambda q: (np.sqrt((q**2).mean(0)), np.std(q).to("cm"), q.max() > 0),
    "quantities beside numpy": lambda q, a: (a * 2 * q, q / a.sum(0), (a - 1) * UNITS.s),
    "magnitudes": lambda q: UNITS.Quantity((q.magnitude * 2).sum(0), q.units),
    "a unit error": unit_error,
    "a matrix": lambda matrix: (matrix * matrix, matrix.sum(0), matrix[0], matrix**2),
    "a matrix beside numpy": lambda matrix, a: ((a * 2) * matrix, np.mean(a[:6] + matrix, axis=1)),
    "a subclass": lambda tagged, a: (tagged.sum(), (a * 2 + tagged).sum(0), np.sum(tagged * 2)),
    "a duck array": lambda duck, a: (duck + a * 2, a.sum(0) * duck, np.mean(duck), np.exp(duck)),
    "a subclass of xarray's": lambda biased, a: (biased.mean("t"), (biased * (a + 1)).twice),
    "a variable": lambda variable, labelled: (variable.mean(), labelled * 2 - variable),
    "xarray over pint": lambda measured, labelled: (measured * (labelled + 1)).mean("t"),
    "xarray and pandas": lambda labelled, series: (labelled.mean("x") * series, series.mean()),
    "pandas and xarray": lambda labelled, series: series - labelled.max("x").values,
    "xarray and dask": lambda labelled, x: ((labelled * (x + 1)).sum("t"), x * labelled),
    "numpy's rules inside": lambda labelled: _by_position(labelled * 2) - labelled.mean("t"),
    "its own rules inside": lambda labelled: _by_name(labelled * 2),
}
#: With the error that each ends in.
RAISING = {
    "shapes differ": (lambda x: x * 2 + x.T, ValueError),
    "no such axis": (lambda x: x.sum(2), np.exceptions.AxisError),
    "out of bounds": (lambda x: (x * 2)[100], IndexError),
    "an unknown length": (lambda x: len(x[x > 0]), ValueError),
    "no such attribute": (lambda x: (x * 2).colour, AttributeError),
    "units differ": (lambda q, a: np.add(a * 2, q), pint.DimensionalityError),
}
