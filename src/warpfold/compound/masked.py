"""The stand-in for a masked array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.compound.base import Build, Compound, spread
from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, INTP, DType, not_unmasked, real_of
from warpfold.graph.ops import Node, Nodes
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.primitives import full_like, where
from warpfold.tracing.traced import Traced, converted


class MaskOptions(NamedTuple):
    """What a masked array hands on to those that are made from it, element by element."""

    #: None for the dtype's default. A 0-d array is shared, as numpy.ma shares it.
    fill_value: Any = None
    is_hard: bool = False
    #: The dtype of the array that they come from, if that has a fill value of its own.
    dtype: DType | None = None

    def for_dtype(self, dtype: DType) -> MaskOptions:
        fits = self.fill_value is None or self.fill_value.dtype == dtype
        return self if fits else self._replace(fill_value=None)


def fill_value_of(options: MaskOptions, dtype: DType) -> Any:
    if options.fill_value is None:
        return np.ma.MaskedArray(np.empty(0, dtype)).fill_value
    return options.fill_value[()]


def data_and_mask(array: Any) -> list[Any]:
    """Views of a real masked array's data and, unless it has `nomask`, of its mask."""
    mask = np.ma.getmask(array)
    return [array.data] if mask is np.ma.nomask else [array.data, mask.view()]


def union(*masks: Traced | None) -> Traced | None:
    given = [x for x in masks if x is not None]
    return functools.reduce(operator.or_, given) if given else None


def _put_together(
    build: Build | None,
    options: MaskOptions,
    form: str,
    numbers: Any,
    mask: Any = False,
    *others: Any,
) -> Any:
    """The caller's masked array, from what the kernels computed.

    `form` says when it keeps its mask: always for "plain" and for "array", which may also be 0-d;
    if one of the `others` has an element set for "asks"; and also if the mask has for "shrinks".
    """
    if library := library_of(numbers):
        raise TypeError(
            f"a masked array cannot be combined with a {library.name} array, which has no mask: "
            "pass x.filled(value), or x.data with where=~np.ma.getmaskarray(x)"
        )
    data = numbers if build is None else build(numbers)
    if not data.ndim and form != "array":
        return np.ma.masked if mask else data[()]
    has_mask = (
        form in ("array", "plain") or any(map(np.any, others)) or (form == "shrinks" and mask.any())
    )
    mask = mask if has_mask and mask is not False else np.ma.nomask
    result = np.ma.MaskedArray(data, mask, hard_mask=options.is_hard)
    if options.fill_value is not None:
        # The public ways cast it to the dtype, which numpy.ma's own steps do not.
        result._fill_value = np.asarray(options.fill_value)  # type: ignore[attr-defined]
    return result


class Masked(Compound):
    """Its data may be complex. Its mask has the data's shape, or is None for `nomask`."""

    __slots__ = ("_data", "_missing", "is_0d_array", "options", "witnesses")

    def __init__(
        self, data: Traced, missing: Traced | None, options: MaskOptions, witnesses: Nodes = ()
    ) -> None:
        self.trace, self.is_argument = data.trace, data.is_argument
        self._data, self._missing = data, missing
        self.options = options if options.fill_value is None else options._replace(dtype=data.dtype)
        #: Bool arrays. If there are any, the result gets `nomask` unless one has an element set.
        self.witnesses = witnesses if missing is not None and data.ndim else ()
        #: Whether it is a 0-d array. Otherwise no axes mean a scalar, or `np.ma.masked`.
        self.is_0d_array = False

    @staticmethod
    def of(data: Traced, *masks: Traced | None, options: MaskOptions | None = None) -> Masked:
        """A new array, masked wherever one of the masks is set. They broadcast to the data."""
        mask = union(*masks)
        mask = None if mask is None else spread(mask, data.shape)
        return Masked(data.__copy__(), mask, (options or MaskOptions()).for_dtype(data.dtype))

    @staticmethod
    def over(data: Traced) -> Masked:
        """The same array with nothing masked yet. The mask is its own, even on an argument."""
        result = Masked(data, None, MaskOptions())
        result.is_argument = False
        return result

    @staticmethod
    def like(array: Any, data: Traced, missing: Traced | None) -> Masked:
        """Takes the options of a real masked array. Reading `fill_value` would set a default."""
        return Masked(data, missing, MaskOptions(array._fill_value, array.hardmask))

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
        result = Masked(function(self._data), missing, self.options, self.witnesses)
        result.is_argument &= self.is_argument
        return result

    def with_each_part(self, function: Callable[[Traced], Traced]) -> Traced:
        return self.with_data(self._data.with_each_part(function))

    def with_data(self, data: Traced) -> Traced:
        """A new array of these data, under this array's mask and any of their own."""
        if isinstance(data, Masked):
            return Masked.of(data._data, self._missing, data._missing, options=self.options)
        return Masked.of(data, self._missing, options=self.options)

    def taken_apart(self) -> tuple[Build, Sequence[Traced]]:
        data = self._data
        build, parts = data.taken_apart() if isinstance(data, Compound) else (None, [data])
        masks = [] if self._missing is None else [self._missing]
        others = [x for x in self.witnesses if x is not masks[0].node]
        form = "shrinks" if len(others) < len(self.witnesses) else "asks" if others else "plain"
        form = "array" if self.is_0d_array else form
        # The results of a reduction are few, and searching them would be a pass of its own.
        flags = [Traced(self.trace, x) for x in others]
        flags = [x if isinstance(x.node.op, ops.Reduce) else x.any() for x in flags]
        return functools.partial(_put_together, build, self.options, form), [*parts, *masks, *flags]

    def decide(self, has_mask: bool) -> None:
        """Settles whether it has a mask, once its witnesses have been computed."""
        self._missing, self.witnesses = self._missing if has_mask else None, ()

    def replace_mask(self, mask: Traced) -> None:
        if self.is_argument:
            raise cannot_compile("a write to the mask of an argument", "Start from x.copy().")
        if self._missing is None:
            self._missing = spread(mask, self.shape)
        else:
            self._missing[...] = mask

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def real(self) -> Traced:
        return Masked(self._data.real, self._missing, self.options.for_dtype(real_of(self.dtype)))

    @property
    def imag(self) -> Traced:
        return Masked(self._data.imag, self._missing, self.options.for_dtype(real_of(self.dtype)))

    def conj(self) -> Traced:
        return self.with_data(self._data.conj())

    def view(self, dtype: Any) -> Traced:
        data = self._data if dtype is np.ma.MaskedArray else self._data.view(dtype)
        return Masked(data, self._missing, self.options.for_dtype(data.dtype))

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
        if self._missing is None and (value is False or value is np.ma.nomask):
            return
        before = full_like(self.numbers[0], False, BOOL) if self._missing is None else self._missing
        mask = before.__copy__()
        mask[key] = value
        self.replace_mask(mask | before if self.options.is_hard else mask)

    @property
    def fill_value(self) -> Any:
        return fill_value_of(self.options, self.dtype)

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
            "Use the method, the operator or the plain NumPy function, such as x.sum().",
        )
