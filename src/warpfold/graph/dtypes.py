"""The dtypes that kernels handle."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

DType = np.dtype[Any]
Array = np.ndarray[Any, DType]
Shape = tuple[int, ...]

BOOL, INTP, INT32, INT64 = map(np.dtype, ("bool", "intp", "int32", "int64"))
FLOAT32, FLOAT64 = map(np.dtype, ("float32", "float64"))
#: The ticks of NaT. A date or a time span is an int64 count of ticks of its unit.
NAT = -(2**63)


class Float8Format(NamedTuple):
    fraction_bits: int
    bias: int
    #: The least code that is NaN. 0x80, which would be -0, is then the only one.
    nan: int
    infinity: int | None = None


#: By the names that ml_dtypes and PyTorch share.
FLOAT8_FORMATS = {
    "float8_e4m3fn": Float8Format(3, 7, nan=0x7F),
    "float8_e5m2": Float8Format(2, 15, nan=0x7D, infinity=0x7C),
    "float8_e4m3fnuz": Float8Format(3, 8, nan=0x80),
    "float8_e5m2fnuz": Float8Format(2, 16, nan=0x80),
}


class NotPlain(TypeError):
    """Code for plain real arrays was given a masked or complex one.

    The steps that `compound` can take over catch this, so plain arrays pay for no test.
    """

    def __init__(self, message: str, what: str = "") -> None:
        super().__init__(message)
        self.what = what


class NotNumbers(TypeError):
    """Code that computes was given dates, time spans or float8, which only statistics take."""


def not_unmasked() -> NotPlain:
    return NotPlain(
        "masked arrays are not supported here, and the mask will not be dropped: "
        "pass x.filled(value)",
        "a masked array",
    )


@functools.lru_cache(maxsize=128)
def supported(dtype: DType) -> DType:
    """The native-order form of a dtype, or a TypeError if kernels cannot handle it."""
    if dtype.kind in "biu":
        # By name, since `longlong` equals int64 and would take its place in every cache.
        return np.dtype(dtype.name)
    if is_float(dtype) and dtype.itemsize <= 8:
        return np.dtype(dtype.type)
    if is_complex(dtype):
        raise not_real(dtype)
    if is_time(dtype):
        raise NotNumbers(f"dtype {dtype} is not supported here: only numbers are")
    if is_float8(dtype):
        raise NotNumbers(f"dtype {dtype} is not supported here: convert it to float32")
    raise TypeError(
        f"dtype {dtype} is not supported: warpfold takes bool, integers, float8, float16, "
        "bfloat16, float32, float64, complex64, complex128, datetime64 and timedelta64"
    )


def numeric(dtype: DType) -> DType:
    """As `supported`, for a traced value, which may also be a pair of real arrays."""
    return np.dtype(dtype.type) if is_complex(dtype) else supported(dtype)


def element_dtype(dtype: DType) -> DType:
    """As `numeric`, for the input of a statistic, which may also hold times or float8."""
    if is_float8(dtype):
        return FLOAT32
    return dtype.newbyteorder("=") if is_time(dtype) else numeric(dtype)


def not_real(dtype: DType) -> NotPlain:
    return NotPlain(
        f"dtype {dtype} is not supported: only real numbers are taken here", "complex numbers"
    )


def is_complex(dtype: DType) -> bool:
    return dtype.char in "FD" and dtype.kind == "c"


def is_time(dtype: DType) -> bool:
    """Whether it is of dates or of time spans."""
    return dtype.kind in "Mm"


def real_of(dtype: DType) -> DType:
    """The dtype of each part of a complex number. Any other stays as it is."""
    return np.dtype(dtype.char.lower()) if is_complex(dtype) else dtype


def complex_of(part: DType) -> DType:
    return np.dtype(f"c{2 * part.itemsize}")


def is_float(dtype: DType) -> bool:
    """float8 is left out, though NumPy gives one of its formats the kind of a float."""
    # bfloat16 is known by name, because ml_dtypes is slow to import.
    return (dtype.kind == "f" and dtype.itemsize > 1) or dtype.type.__name__ == "bfloat16"


def is_float8(dtype: DType) -> bool:
    return dtype.type.__name__ in FLOAT8_FORMATS


@functools.lru_cache(maxsize=128)
def is_viewed(dtype: DType) -> bool:
    """Whether its arrays reach kernels as a view of another dtype."""
    return dtype.kind in "cMm" or is_float8(dtype)


def bounds_of(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value of a real dtype, which are the identities of max and min."""
    if is_float(dtype):
        return -np.inf, np.inf
    return (False, True) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def signed(itemsize: int) -> DType:
    return np.dtype(f"i{itemsize}")


def unsigned(itemsize: int) -> DType:
    return np.dtype(f"u{itemsize}")


def float_or_default(dtype: DType) -> DType:
    """The dtype of a mean: a float stays as it is and anything else becomes float64."""
    return dtype if is_float(dtype) else FLOAT64


def working_dtype(dtype: DType) -> DType:
    """Half floats are worked on in float32. Any other dtype stays as it is."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def common_float(dtypes: Iterable[DType]) -> DType:
    """The widest dtype that a mean of one of them has. Unlike half floats meet in float32."""
    kinds = set(map(float_or_default, dtypes))
    return kinds.pop() if len(kinds) == 1 else FLOAT64 if FLOAT64 in kinds else FLOAT32


def is_numeric(dtype: DType) -> bool:
    """Whether `numeric` takes it."""
    return dtype.kind in "biu" or is_complex(dtype) or (is_float(dtype) and dtype.itemsize <= 8)
