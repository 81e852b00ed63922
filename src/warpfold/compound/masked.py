"""The stand-in for a masked array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.compound.base import Build, Compound, spread
from warpfold.graph.dtypes import BOOL, INTP, DType, not_unmasked
from warpfold.graph.ops import Node
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.primitives import full_like, where
from warpfold.tracing.traced import Traced, converted


class MaskOptions(NamedTuple):
    """What a masked array hands on to those that are made from it, element by element."""

    #: None for the dtype's default.
    fill_value: Any = None
    is_hard: bool = False

    def for_dtype(self, dtype: DType) -> MaskOptions:
        fits = self.fill_value is None or self.fill_value.dtype == dtype
        return self if fits else self._replace(fill_value=None)


def data_and_mask(array: Any) -> list[Any]:
    """Views of its memory. There is no mask if it is `nomask`."""
    mask = np.ma.getmask(array)
    return [array.data] if mask is np.ma.nomask else [array.data, mask.view()]


def _put_together(
    build: Build | None, options: MaskOptions, numbers: Any, mask: Any = False
) -> Any:
    if library := library_of(numbers):
        raise TypeError(
            f"a masked array cannot be combined with a {library.name} array, which has no mask: "
            "pass x.filled(value), or x.data with where=~np.ma.getmaskarray(x)"
        )
    data = numbers if build is None else build(numbers)
    if not data.ndim:
        return np.ma.masked if mask else data[()]
    mask = np.ma.nomask if mask is False else mask
    return np.ma.MaskedArray(data, mask, fill_value=options.fill_value, hard_mask=options.is_hard)


class Masked(Compound):
    """Its data may be complex. Its mask has the data's shape, or is None for `nomask`."""

    __slots__ = ("_data", "_missing", "options")

    def __init__(self, data: Traced, missing: Traced | None, options: MaskOptions) -> None:
        self.trace, self.is_argument = data.trace, data.is_argument
        self._data, self._missing, self.options = data, missing, options.for_dtype(data.dtype)

    @staticmethod
    def of(data: Traced, *masks: Traced | None, options: MaskOptions | None = None) -> Masked:
        """A new array, masked wherever one of the masks is set. They broadcast to the data."""
        given = [mask for mask in masks if mask is not None]
        union = spread(functools.reduce(operator.or_, given), data.shape) if given else None
        return Masked(data.__copy__(), union, options or MaskOptions())

    @staticmethod
    def over(data: Traced) -> Masked:
        """The same array with nothing masked yet. The mask is its own, even on an argument."""
        result = Masked(data, None, MaskOptions())
        result.is_argument = False
        return result

    @staticmethod
    def like(array: Any, data: Traced, missing: Traced | None) -> Masked:
        """With the options of one of NumPy's. Asking for `fill_value` would set a default."""
        own = array._fill_value
        fill_value = None if own is None else np.asarray(own)[()]
        return Masked(data, missing, MaskOptions(fill_value, array.hardmask))

    @property
    def node(self) -> Node:
        raise not_unmasked()

    @property
    def numbers(self) -> Sequence[Traced]:
        return self._data.numbers

    @property
    def missing(self) -> Traced | None:
        return self._missing

    def rearranged(self, function: Callable[[Traced], Traced]) -> Masked:
        missing = None if self._missing is None else function(self._missing)
        result = Masked(function(self._data), missing, self.options)
        result.is_argument &= self.is_argument
        return result

    def with_each_part(self, function: Callable[[Traced], Traced]) -> Traced:
        return self.with_data(self._data.with_each_part(function))

    def with_data(self, data: Traced) -> Traced:
        """Under this mask, and under their own if they have one."""
        if isinstance(data, Masked):
            return Masked.of(data._data, self._missing, data._missing, options=self.options)
        return Masked.of(data, self._missing, options=self.options)

    def taken_apart(self) -> tuple[Build, Sequence[Traced]]:
        data = self._data
        build, parts = data.taken_apart() if isinstance(data, Compound) else (None, [data])
        masks = [] if self._missing is None else [self._missing]
        return functools.partial(_put_together, build, self.options), [*parts, *masks]

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def real(self) -> Traced:
        return Masked(self._data.real, self._missing, self.options)

    @property
    def imag(self) -> Traced:
        return Masked(self._data.imag, self._missing, self.options)

    def conj(self) -> Traced:
        return self.with_data(self._data.conj())

    def view(self, dtype: Any) -> Traced:
        data = self._data if dtype is np.ma.MaskedArray else self._data.view(dtype)
        return Masked(data, self._missing, self.options)

    @property
    def data(self) -> Traced:
        return self._data

    @property
    def mask(self) -> Any:
        return np.ma.nomask if self._missing is None else self._missing

    @mask.setter
    def mask(self, value: Any) -> None:
        self.write_mask(..., True if value is np.ma.masked else value)

    def write_mask(self, key: Any, value: Any) -> None:
        if self.is_argument:
            raise cannot_compile(
                "a write to the mask of an argument",
                "Start from x.copy().",
            )
        if self._missing is None:
            if value is False or value is np.ma.nomask:
                return
            self._missing = full_like(self.numbers[0], False, BOOL)
        before = self._missing.__copy__()
        self._missing[key] = value
        if self.options.is_hard:
            self._missing |= before

    # numpy.ma's functions look for these three on anything that they are given. Without `_mask`
    # they would take this for an array with nothing masked.
    @property
    def _mask(self) -> Any:
        return self.mask

    @_mask.setter
    def _mask(self, value: Any) -> None:
        self.mask = value

    def _update_from(self, source: Any) -> None:
        if isinstance(source, Masked):
            self.options = source.options.for_dtype(self.dtype)

    @property
    def fill_value(self) -> Any:
        like = np.ma.MaskedArray(np.empty(0, self.dtype), fill_value=self.options.fill_value)
        return like.fill_value

    def filled(self, fill_value: Any = None) -> Traced:
        if self._missing is None:
            return self._data
        if fill_value is None:
            with np.errstate(over="ignore"):
                fill_value = np.asarray(self.fill_value).astype(self.dtype)
        return where(self._missing, converted(self.trace, fill_value, self.dtype), self._data)

    def count(self, axis: Any = None, keepdims: bool = False) -> Any:
        if self._missing is not None:
            return np.count_nonzero(~self._missing, axis, keepdims=keepdims)
        return full_like(self._data, 1, INTP).sum(axis, keepdims=keepdims)

    def anom(self, axis: Any = None, dtype: Any = None) -> Any:
        return self - self.mean(axis, dtype, keepdims=True)

    def __getattr__(self, name: str) -> Any:
        if (
            name.startswith("_")
            or hasattr(np.ndarray, name)
            or not hasattr(np.ma.MaskedArray, name)
        ):
            return super().__getattr__(name)
        raise cannot_compile(
            f"MaskedArray.{name}",
            "Reductions skip masked elements. Otherwise, use x.filled(value).",
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise cannot_compile(
            "np.asarray of a masked value, or a function of np.ma that converts it",
            "Use the method, the operator or the plain NumPy function, such as x.sum() or "
            "np.where: here they all honour the mask.",
        )


def _comparing(function: Callable[..., Any]) -> Callable[..., Any]:
    """numpy.ma's methods that compare elements have a `fill_value`, which its functions pass."""

    def method(
        self: Masked, axis: Any = None, out: Any = None, fill_value: Any = None, **keywords: Any
    ) -> Any:
        if fill_value is not None:
            raise cannot_compile(
                f"{function.__name__} with fill_value=", "Take it of x.filled(fill_value)."
            )
        return function(self, axis, out=out, **keywords)

    return method


for _name in ("min", "max", "ptp"):
    setattr(Masked, _name, _comparing(getattr(np, _name)))
