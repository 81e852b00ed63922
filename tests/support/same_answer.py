"""Holds a fused function of xarray's, Dask's or pint's arrays against the undecorated one."""

import sys

import numpy as np

import warpfold as wf
from support.differential import (
    Outcome,
    aliases,
    arrays_in,
    assert_alike,
    observe,
    parts_of,
    tolerance_of,
)


def assert_same_answer(function, make, *, raises=(), calls=3, **options):
    """Calls it several times, since a repeated call may take another way."""
    fused = wf.fuse(function, **options)
    expected, identities = _outcome(function, make, raises)
    assert not raises or expected.error, f"the undecorated function did not raise {raises}"
    tolerance = max(map(tolerance_of, arrays_in(expected.arguments)), default=0)
    for _ in range(calls):
        actual, found = _outcome(fused, make, raises)
        for field in Outcome._fields:
            assert_alike(getattr(actual, field), getattr(expected, field), tolerance, field)
        assert aliases(actual) == aliases(expected), "results alias the arguments differently"
        assert found == identities, "other results are the same object"


def _outcome(function, make, raises):
    outcome = observe(function, make(), {}, raises)
    results = outcome.result if isinstance(outcome.result, tuple) else [outcome.result]
    objects = [
        x for x in (*results, *outcome.arguments) if hasattr(x, "dtype") or hasattr(x, "dims")
    ]
    identities = [[x is y for y in objects] for x in objects if not isinstance(x, np.generic)]
    plain = outcome._replace(result=spelled(outcome.result), arguments=spelled(outcome.arguments))
    return plain, identities


def spelled(value):
    """All that a caller can see of a value, as NumPy's arrays in dicts."""
    kind = type(value)
    package = next((x for x in map(_package, kind.__mro__) if x in _SPELLINGS), None)
    if package:
        parts = _SPELLINGS[package](value)
    elif isinstance(value, np.ndarray) or (parts := parts_of(value)) is None:
        return value
    return {"class": kind.__name__, **{key: spelled(x) for key, x in parts.items()}}


def _package(kind):
    return kind.__module__.partition(".")[0]


def _of_xarray(value):
    xr = sys.modules["xarray"]
    parts = {"attrs": value.attrs, "encoding": value.encoding, "sizes": [*value.sizes.items()]}
    if isinstance(value, xr.Variable):
        # An index cannot be written, and data in a file have no memory to share.
        is_wrapped = _package(type(value._data)) == "xarray"
        dtype = value.dtype if isinstance(value.dtype, np.dtype) else object
        data = np.array(value.data, dtype) if is_wrapped else value._data
        return parts | {"data": data, "dtype": str(value.dtype)}
    parts |= {"indexes": sorted(map(str, value.xindexes))}
    parts |= {"coords": dict(sorted(value.coords.variables.items()))}
    if isinstance(value, xr.Dataset):
        return parts | {"variables": {name: value.variables[name] for name in value}}
    return parts | {"name": value.name, "variable": value.variable}


def _of_dask(value):
    parts = {"values": value.compute(scheduler="sync")}
    if hasattr(value, "chunks"):
        parts |= {"chunks": repr(value.chunks), "dtype": str(value.dtype)}
        parts |= {"meta": type(value._meta).__name__}
        # The one chunk of a 0-d array may be a scalar.
        is_scalar = isinstance(parts["values"], np.generic)
        parts["values"] = np.array(parts["values"]) if is_scalar else parts["values"].copy()
    return parts


_SPELLINGS = {
    "xarray": _of_xarray,
    "dask": _of_dask,
    "pandas": lambda x: {"values": np.array(x), "axes": repr(getattr(x, "axes", x))},
    "pint": lambda x: {"magnitude": x.magnitude, "units": str(x.units)},
    "sparse": lambda x: {"values": x.todense()},
    "torch": lambda x: {"values": x.detach().numpy()},
    "jax": lambda x: {"values": np.array(x)},
}
