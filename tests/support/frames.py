"""Holds a fused function of pandas's objects against the plain one."""

import warnings

import numpy as np
import pandas as pd

import warpfold as wf


def assert_same(got, expected, tolerance=1e-9):
    """In class, dtypes, labels, names, attributes and values."""
    if isinstance(expected, pd.Series | pd.DataFrame):
        assert type(got) is type(expected) and got.attrs == expected.attrs
        is_series = expected.ndim == 1
        dtypes = [expected.dtype] if is_series else list(expected.dtypes)
        tolerance = max(tolerance, 2e-4 * (np.dtype("f4") in dtypes))
        same = pd.testing.assert_series_equal if is_series else pd.testing.assert_frame_equal
        if not got.equals(expected):
            same(got, expected, rtol=tolerance, atol=tolerance)
        else:  # Equal values need no comparing one by one.
            same(got.iloc[:2], expected.iloc[:2], check_exact=True)
    elif isinstance(expected, pd.Index):
        pd.testing.assert_index_equal(got, expected)
    elif isinstance(expected, tuple | list):
        assert type(got) is type(expected)
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other, tolerance)
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()), tolerance)
    elif isinstance(expected, float) and expected != expected:
        # For too few elements, pandas has Python's NaN or NumPy's.
        assert isinstance(got, float | np.floating) and got != got
    elif isinstance(expected, np.ndarray | np.number | float) and np.asarray(got).dtype.kind == "f":
        assert type(got) is type(expected)
        tolerance = max(tolerance, 2e-4 * (np.asarray(got).dtype == "f4"))
        np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)
    else:
        assert type(got) is type(expected)
        assert got is expected or np.array_equal(got, expected)
    if isinstance(expected, np.ndarray):
        assert (got.dtype, got.flags.writeable) == (expected.dtype, expected.flags.writeable)


def outcome(function, args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*args)
        except wf.TraceError:
            raise
        except Exception as error:
            return type(error), str(error)


def check(function, make, *, strict=False, runs=1, tolerance=1e-9):
    """Compares the results or the errors, and the arguments afterwards. Gives the plain outcome."""
    fused, plain_args = wf.fuse(function, strict=strict), make()
    expected = outcome(function, plain_args)
    for _ in range(runs):
        args = make()
        assert_same(outcome(fused, args), expected, tolerance)
        assert_same(args, plain_args, tolerance)
    return expected


def is_error(found):
    return type(found) is tuple and isinstance(found[0], type)
