"""Statistics of dates and time spans in Python's integers, and hard data for them."""

import math
from fractions import Fraction

import numpy as np

NAT, TOP = -(2**63), 2**63 - 1
OF_DATES = ["min", "max", "mean", "argmin", "argmax", "count"]


def times(ticks, dtype):
    dtype = np.dtype(dtype)
    return np.array(ticks, np.dtype("i8").newbyteorder(dtype.byteorder)).view(dtype)


def hard_times(shape, dtype, *, limit=TOP, nats=0.0, seed=0):
    """A third are at the limits, where they also tie."""
    rng = np.random.default_rng(seed)
    ticks = rng.integers(-limit, limit, shape, endpoint=True)
    ticks = np.where(rng.random(shape) < 1 / 3, rng.choice([-limit, limit], shape), ticks)
    return times(np.where(rng.random(shape) < nats, NAT, ticks), dtype)


def _of_slice(name, ticks, kind):
    """`ticks` has the selected elements by their positions."""
    values = list(ticks.values())
    if name == "count":
        return len(values)
    if name.startswith("arg"):
        best = _of_slice(name[3:], ticks, kind)
        return next((at for at, x in ticks.items() if x == best), -1)
    if NAT in values or not (values or name == "sum"):
        return NAT
    if name == "mean":
        return (math.floor if kind == "M" else math.trunc)(Fraction(sum(values), len(values)))
    return {"min": min, "max": max, "sum": sum, "ptp": lambda x: max(x) - min(x)}[name](values)


def exact(x, name, axis=None, *, where=True, skipna=False):
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    ticks = x.astype(np.int64)
    selected = np.broadcast_to(where, x.shape) & ((ticks != NAT) | (not skipna))
    kept = [n for at, n in enumerate(x.shape) if at not in axes]
    rows, masks = (
        np.moveaxis(y, axes, range(-len(axes), 0)).reshape(math.prod(kept), -1).tolist()
        for y in (ticks, selected)
    )
    found = [
        _of_slice(name, {at: tick for at, tick in enumerate(row) if mask[at]}, x.dtype.kind)
        for row, mask in zip(rows, masks, strict=True)
    ]
    dtype = x.dtype.newbyteorder("=").str
    dtype = dtype.replace("M", "m", 1) if name == "ptp" else dtype
    return times(found, "i8" if name.startswith(("arg", "count")) else dtype).reshape(kept)[()]


def assert_identical(got, expected):
    assert type(got) is type(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.astype(np.int64).tolist() == expected.astype(np.int64).tolist()


def assert_exact(results, x, axis=None, **options):
    for name, got in results._asdict().items():
        assert_identical(got, exact(x, name, axis, **options))
