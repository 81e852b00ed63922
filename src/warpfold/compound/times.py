"""The stand-in for an array of dates or time spans."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.compound.base import Build, Compound
from warpfold.graph import views
from warpfold.graph.dtypes import (
    INT64,
    Array,
    DType,
    Shape,
    element_dtype,
    is_time,
    real_of,
    supported,
)
from warpfold.graph.ops import Node
from warpfold.tracing.errors import call_as_numpy, cannot_compile
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced


def to_ticks(array: Array) -> Array:
    """An int64 view of dates or time spans."""
    return array.view(INT64.newbyteorder(array.dtype.byteorder))


def from_ticks(dtype: DType, ticks: Any) -> Any:
    if library := library_of(ticks):
        return library.from_ticks(ticks, dtype)
    return ticks.view(dtype)


class Times(Compound):
    """Its `ticks` are int64 counts of the dtype's unit. It takes only views and statistics."""

    __slots__ = ("_dtype", "ticks")

    def __init__(self, ticks: Traced, dtype: DType) -> None:
        self.trace, self.is_argument = ticks.trace, ticks.is_argument
        self.ticks, self._dtype = ticks, element_dtype(dtype)

    def _refuse(self, operation: str) -> NoReturn:
        raise cannot_compile(
            f"{operation} on {self.dtype}, of which kernels only take statistics",
            "Do this before the call or to the result, or pass the array as numbers.",
        )

    @property
    def node(self) -> Node:
        self._refuse("this step")

    @property
    def numbers(self) -> Sequence[Traced]:
        return (self.ticks,)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def imag(self) -> Traced:
        self._refuse("ndarray.imag")

    def conj(self) -> Traced:
        self._refuse("ndarray.conj")

    def rearranged(self, function: Callable[[Traced], Traced]) -> Times:
        return Times(function(self.ticks), self.dtype)

    def taken_apart(self) -> tuple[Build, Sequence[Traced]]:
        return functools.partial(from_ticks, self.dtype), [self.ticks]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        self._refuse(f"np.{ufunc.__name__}")

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if not (rule := self.trace.frontend.time_rules.get(function)):
            self._refuse(f"np.{function.__name__}")
        return call_as_numpy(function.__name__, rule, args, keywords)


def placeholder(trace: Trace, dtype: DType, shape: Shape) -> Traced:
    """An array of any dtype that `element_dtype` takes, for where its elements play no part."""
    # Not a constant, or the fields of two such arrays in one state would pass for the same.
    one = trace.scalar(1, INT64 if is_time(dtype) else supported(real_of(dtype)))
    ones = Traced(trace, views.broadcast_to(one, shape))
    return Times(ones, dtype) if is_time(dtype) else ones.astype(dtype)
