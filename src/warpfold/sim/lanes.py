"""How the simulator holds a value: one NumPy array for all the threads.

The first axis is the thread, or has length 1 if all threads hold the same. The rest is a vector's
shape, a warp matrix's fragment or a memref's descriptor. i1 is bool, and any other integer is kept
sign-extended in the narrowest signed dtype that fits.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.ir.literals import Literal, signed_value
from warpfold.ir.types import ScalarType, bf16

Array = np.ndarray[Any, np.dtype[Any]]


class Lanes(NamedTuple):
    data: Array
    #: Where an element is unspecified, the number of the op that made it so; elsewhere 0.
    #: It has the dimensions of `data`. None if every element is sound.
    taint: Array | None = None

    def taint_or_zeros(self) -> Array:
        return np.zeros(self.data.shape, np.int32) if self.taint is None else self.taint


class RankMismatchError(Exception):
    """One value cannot hold unranked memrefs whose descriptors differ in length."""


@functools.cache
def dtype_of(element: ScalarType) -> np.dtype[Any]:
    if element == bf16:
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    if element.bits == 1:
        return np.dtype(bool)
    return np.dtype(f"{'f' if element.is_float else 'i'}{element.bytes}")


def as_signed(x: Array, element: ScalarType) -> Array:
    return -x.astype(np.int8) if element.bits == 1 else x


def as_unsigned(x: Array, element: ScalarType) -> Array:
    bits = x.view(f"u{element.bytes}")
    return bits if element.bits == 8 * element.bytes else bits & ((1 << element.bits) - 1)


def wrap(x: Array, element: ScalarType) -> Array:
    """The low bits of any integers, as this type holds them."""
    if element.bits == 1:
        return (x & 1).astype(bool)
    spare, x = 8 * element.bytes - element.bits, x.astype(dtype_of(element), copy=False)
    return (x << spare) >> spare if spare else x


def bits_of(x: Array) -> Array:
    """A view as unsigned integers, to compare exactly, NaN and signed zeros included."""
    return x.view(f"u{x.itemsize}")


def from_literal(literal: Literal) -> Array:
    element, shape = literal.type.element, literal.type.shape
    numbers: Sequence[float] = (
        literal.value if isinstance(literal.value, tuple) else [literal.value]
    )
    if not element.is_float:
        numbers = [signed_value(int(number), element) for number in numbers]
    data = np.array(numbers).astype(dtype_of(element))
    return data.reshape(1, *shape) if len(data) != 1 else np.full((1, *shape), data[0])


def aligned(per_thread: Array, model: Array) -> Array:
    """The array with axes of length 1 at the end, so that it broadcasts against `model`."""
    return per_thread.reshape(per_thread.shape + (1,) * (model.ndim - per_thread.ndim))


def choose(condition: Array, if_true: Lanes, if_false: Lanes) -> Lanes:
    if len({if_true.data.shape[-1], if_false.data.shape[-1]} - {1}) > 1 and if_true.data.ndim > 1:
        raise RankMismatchError
    condition = aligned(condition, if_true.data)
    data = np.where(condition, if_true.data, if_false.data)
    if if_true.taint is None and if_false.taint is None:
        return Lanes(data)
    taint = np.where(condition, if_true.taint_or_zeros(), if_false.taint_or_zeros())
    return Lanes(data, taint if taint.any() else None)


def choose_each(condition: Array, new: Sequence[Lanes], old: Sequence[Lanes]) -> list[Lanes]:
    return [a if a is b else choose(condition, a, b) for a, b in zip(new, old, strict=True)]


def take(data: Array, threads: Array) -> Array:
    """Each of these threads' part of the data."""
    return data[threads] if len(data) > 1 else np.broadcast_to(data, threads.shape + data.shape[1:])


def with_taints(data: Array, sources: Sequence[Lanes], *, is_elementwise: bool) -> Lanes:
    """A result that is unspecified wherever what it was computed from is."""
    taints = [source.taint for source in sources if source.taint is not None]
    if not taints:
        return Lanes(data)
    if not is_elementwise:
        taints = [taint.reshape(len(taint), -1).max(axis=1) for taint in taints]
    taint = functools.reduce(np.maximum, (aligned(taint, data) for taint in taints))
    return Lanes(*np.broadcast_arrays(data, taint))
