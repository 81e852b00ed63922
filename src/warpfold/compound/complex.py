"""The stand-in for a complex array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from warpfold.arrays.libraries import library_of
from warpfold.compound.base import Build, Compound, spread
from warpfold.graph.dtypes import Array, DType, complex_of, not_real, real_of
from warpfold.graph.ops import Node
from warpfold.graph.shapes import broadcast_shapes
from warpfold.tracing.primitives import concatenate
from warpfold.tracing.traced import Traced


def to_pairs(array: Array) -> Array:
    """A real view with a last axis of 2. The new axis makes the view legal for any strides."""
    return array[..., None].view(real_of(array.dtype).newbyteorder(array.dtype.byteorder))


def from_pairs(pairs: Any) -> Any:
    if library := library_of(pairs):
        return library.from_pairs(pairs)
    return pairs.view(complex_of(pairs.dtype))[..., 0][()]


class Complex(Compound):
    """Its real and imaginary parts have one shape and dtype. As in NumPy, they are views."""

    __slots__ = ("_imag", "_real")

    def __init__(self, real: Traced, imag: Traced) -> None:
        self.trace, self.is_argument = real.trace, real.is_argument
        self._real, self._imag = real, imag

    @staticmethod
    def of(real: Traced, imag: Traced) -> Complex:
        """A new array, from parts that broadcast together."""
        shape = broadcast_shapes((real.shape, imag.shape))
        return Complex(spread(real, shape), spread(imag, shape))

    @staticmethod
    def of_pairs(pairs: Traced) -> Complex:
        return Complex(pairs[..., 0], pairs[..., 1])

    @property
    def node(self) -> Node:
        raise not_real(self.dtype)

    @property
    def numbers(self) -> Sequence[Traced]:
        return self._real, self._imag

    @property
    def dtype(self) -> DType:
        return complex_of(self._real.dtype)

    @property
    def real(self) -> Traced:
        return self._real

    @real.setter
    def real(self, value: Any) -> None:
        self._real[...] = value

    @property
    def imag(self) -> Traced:
        return self._imag

    @imag.setter
    def imag(self, value: Any) -> None:
        self._imag[...] = value

    def conj(self) -> Traced:
        return Complex.of(self._real, -self._imag)

    def rearranged(self, function: Callable[[Traced], Traced]) -> Complex:
        return Complex(function(self._real), function(self._imag))

    def with_each_part(self, function: Callable[[Traced], Traced]) -> Traced:
        return Complex.of(function(self._real), function(self._imag))

    def taken_apart(self) -> tuple[Build, Sequence[Traced]]:
        return from_pairs, [concatenate([x.reshape((*x.shape, 1)) for x in self.numbers], -1)]
