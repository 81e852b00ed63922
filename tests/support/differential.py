"""Holds a fused function against the same function undecorated."""

import contextlib
import io
import warnings
from collections import deque, namedtuple
from types import ModuleType

import numpy as np

import warpfold as wf

Outcome = namedtuple("Outcome", "result error arguments printed warned")

# By a float's size in bytes. They allow for NumPy's own rounding, which is the larger.
TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}


def assert_does_the_same(function, *makers, keywords=None, raises=(), **options):
    """Calls both on fresh arguments from each maker, and compares all that a caller can see.

    `raises` is the error that the undecorated function is meant to end in, so that a mistake in a
    test cannot pass as two equal errors.
    """
    fused = wf.fuse(function, **options)
    for make in makers:
        expected = observe(function, make(), keywords or {}, raises)
        assert not raises or expected.error, f"the undecorated function did not raise {raises}"
        actual = observe(fused, make(), keywords or {}, raises)

        # A float64 result is no more exact than the narrowest float that it was computed from.
        tolerance = max(map(tolerance_of, arrays_in(expected.arguments)), default=0)
        for field in Outcome._fields:
            assert_alike(getattr(actual, field), getattr(expected, field), tolerance, field)
        assert aliases(actual) == aliases(expected), "results alias the arguments differently"


def observe(function, arguments, keywords, raises):
    result = error = None
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        warnings.simplefilter("always")
        # Compiled steps give no floating-point or empty-slice warnings.
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            result = function(*arguments, **keywords)
        except raises as raised:
            error = type(raised).__name__
    warned = [each.category.__name__ for each in caught]
    return Outcome(result, error, arguments, output.getvalue(), warned)


def assert_alike(actual, expected, tolerance, path):
    assert type(actual) is type(expected), f"{path}: {type(actual)}, not {type(expected)}"
    if type(expected) is float and actual == expected:
        return
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        assert_close(np.asanyarray(actual), np.asanyarray(expected), tolerance, path)
    elif (parts := parts_of(expected)) is not None:
        found = parts_of(actual)
        assert list(found) == list(parts), f"{path}: holds {list(found)}, not {list(parts)}"
        for key, part in parts.items():
            assert_alike(found[key], part, tolerance, f"{path}[{key!r}]")
    else:
        assert actual == expected, f"{path}: {actual!r}, not {expected!r}"


def assert_close(actual, expected, tolerance, path):
    assert actual.dtype == expected.dtype, f"{path}: {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"{path}: {actual.shape}, not {expected.shape}"
    assert actual.flags.writeable == expected.flags.writeable, f"{path}: the writeable flag"
    if isinstance(expected, np.ma.MaskedArray):
        masks = np.ma.getmaskarray(actual), np.ma.getmaskarray(expected)
        np.testing.assert_array_equal(*masks, err_msg=path)
    actual, expected = (np.asarray(np.ma.filled(x, 0)) for x in (actual, expected))
    if expected.dtype.kind in "fc":
        rtol = max(tolerance, tolerance_of(expected))
        # Elements that cancel are as exact as the typical one is large.
        sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
        atol = rtol * float(np.median(sizes)) if sizes.size else 0
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=path)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=path)


def tolerance_of(array):
    return TOLERANCES[np.finfo(array.dtype).bits // 8] if array.dtype.kind in "fc" else 0


def parts_of(value):
    """What a container or an object holds, by key. None for anything else."""
    if isinstance(value, dict):
        return value
    items = dict(enumerate(value)) if isinstance(value, tuple | list | deque) else None
    if hasattr(value, "__dict__") and not isinstance(value, type | ModuleType):
        return (items or {}) | vars(value)
    return items


def arrays_in(value):
    if isinstance(value, np.ndarray):
        return [value]
    return [array for part in (parts_of(value) or {}).values() for array in arrays_in(part)]


def aliases(outcome):
    """For each array in the result, the arguments' arrays that it is, and those that it views."""
    given = arrays_in(outcome.arguments)
    return [
        [(array is other, np.may_share_memory(array, other)) for other in given]
        for array in arrays_in(outcome.result)
    ]
