"""References for tests of the public API: exact statistics, and NumPy's own answers."""

import itertools
import math
import os
import subprocess
import sys
import textwrap
import warnings
from fractions import Fraction

import ml_dtypes
import numpy as np

from support.tracing import fuse_strictly

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]

_LIMB_BITS = 14


def is_float(dtype):
    return dtype.kind == "f" or dtype == BFLOAT16


def power_sums(values):
    """The sum of some finite floats and the sum of their squares, as Fractions."""
    # Each product of two limbs has 28 bits, so float64 adds this many of them without rounding.
    assert values.size < 2**25
    mantissas, exponents = np.frexp(values.astype("f8").ravel())
    lowest = int(exponents.min())
    bins, rest, limbs = exponents - lowest, mantissas, []
    while rest.any():
        rest, limb = np.modf(rest * 2**_LIMB_BITS)
        limbs.append(limb)

    def total(terms, power, depth):
        sums = np.bincount(bins, terms)
        whole = sum(int(sums[at]) << (power * at) for at in np.flatnonzero(sums).tolist())
        return whole * Fraction(2) ** (power * lowest - depth * _LIMB_BITS)

    numbered = list(enumerate(limbs, 1))
    pairs = itertools.combinations_with_replacement(numbered, 2)
    return (
        sum((total(limb, 1, n) for n, limb in numbered), Fraction()),
        sum(((1 + (m != n)) * total(a * b, 2, m + n) for (m, a), (n, b) in pairs), Fraction()),
    )


def square_root(value):
    """Of a Fraction, to 200 bits."""
    scaled = value.numerator * value.denominator << 400
    return Fraction(math.isqrt(scaled), value.denominator << 200)


def statistics(values, ddof=0):
    total, squares = power_sums(values)
    variance = (squares - total**2 / values.size) / (values.size - ddof)
    return {
        "sum": total,
        "mean": total / values.size,
        "var": variance,
        "std": square_root(variance),
        "norm": square_root(squares),
    }


def ulps(got, exact):
    """How far a NumPy float is from a Fraction, in units of the last place at the Fraction."""
    info = ml_dtypes.finfo(got.dtype)
    value, size = float(got), abs(exact)
    if math.isnan(value):
        return math.inf
    # Infinity stands for every number from the first power of two that is out of range.
    beyond = Fraction(2) ** int(info.maxexp)
    if math.isinf(value):
        value = beyond if value > 0 else -beyond
        exact, size = max(min(exact, beyond), -beyond), min(size, beyond - 1)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    exponent = max(exponent, int(info.minexp)) if size else int(info.minexp)
    error = abs(Fraction(value) - exact) / Fraction(2) ** (exponent - int(info.nmant))
    return float(min(error, 10**300))


def slices(x, axis):
    """A row for each result of a reduction, with its elements in logical order."""
    axes = range(x.ndim) if axis is None else sorted(np.atleast_1d(axis) % x.ndim)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(-1, math.prod(x.shape[at] for at in axes))


def sample(shape, dtype="f8", seed=0):
    """Whole numbers from -50 to 50, so that sums are exact in any order."""
    numbers = np.random.default_rng(seed).integers(-50, 51, shape)
    dtype = np.dtype(dtype)
    return np.asarray(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)


def edge_values(dtype):
    """The values of a dtype at which arithmetic tends to go wrong, and a few ordinary ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        sizes = [0, 1, 2, 3, 6, 7, 100, bits - 1, bits, bits + 1, high // 3, high // 2 + 1, high]
        values = {low, low + 1, high - 1, *sizes, *(-size for size in sizes)}
        return np.array(sorted(x for x in values if low <= x <= high), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100.3, np.inf, np.nan]
    sizes += [float(x) for x in (info.smallest_subnormal, info.tiny, info.max, 1 / info.eps)]
    return np.array([*sizes, *(-float(size) for size in sizes)]).astype(dtype)


def quietly(function, *args, **keywords):
    """Call NumPy, which warns where warpfold does not."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*args, **keywords)


def assert_same(got, expected, *, within=0, signed_zeros=True, label=""):
    """The same structure, types, dtypes, shapes and values. Floats may be `within` ulp apart."""
    assert type(got) is type(expected), label
    if isinstance(expected, dict | tuple | list):
        assert len(got) == len(expected), label
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            options = {"within": within, "signed_zeros": signed_zeros, "label": f"{label}[{key}]"}
            assert_same(got[key], expected[key], **options)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), label
        wrong = ~quietly(_agree, np.ravel(got), np.ravel(expected), within, signed_zeros)
        assert not wrong.any(), (
            f"{label} at {np.flatnonzero(wrong)[:5]} of {wrong.size}: "
            f"{np.ravel(got)[wrong][:5]} is not {np.ravel(expected)[wrong][:5]}"
        )
    else:
        assert got == expected, label


def _agree(got, expected, within, signed_zeros):
    if np.ma.isMaskedArray(expected):
        is_masked_alike = np.ma.getmaskarray(got) == np.ma.getmaskarray(expected)
        return is_masked_alike & _agree(got.filled(0), expected.filled(0), within, signed_zeros)
    if expected.dtype.kind == "c":
        parts = (got.real, expected.real), (got.imag, expected.imag)
        return np.all([_agree(*pair, within, signed_zeros) for pair in parts], 0)
    if not is_float(expected.dtype):
        return got == expected
    info = ml_dtypes.finfo(expected.dtype)
    got, expected = got.astype("f8"), expected.astype("f8")
    spacing = np.maximum(abs(expected) * float(info.eps), float(info.smallest_subnormal))
    is_near = np.isfinite(expected) & (abs(got - expected) <= within * spacing)
    same_sign = (np.signbit(got) == np.signbit(expected)) | (not signed_zeros)
    return ((got == expected) | is_near) & same_sign | np.isnan(got) & np.isnan(expected)


def assert_fuses(function, *args, **tolerance):
    """The fused function gives what the plain one gives."""
    assert_same(fuse_strictly(function)(*args), quietly(function, *args), **tolerance)


def run_python(code, **environment):
    """What a fresh interpreter prints. It must exit cleanly, and must not hang."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
