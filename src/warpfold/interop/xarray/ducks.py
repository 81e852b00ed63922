"""The data of a pending DataArray: a stand-in that xarray takes for a duck array.

A stand-in itself passes for an ndarray, so xarray would hand it to numbagg or bottleneck.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from warpfold.fusing.standins import ARITHMETIC, Lazy, Method, map_arguments


class Duck:
    __slots__ = ("lazy",)
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 100

    def __init__(self, lazy: Any) -> None:
        self.lazy = lazy

    shape, ndim, size, dtype, nbytes = (
        property(operator.attrgetter(f"lazy.{x}"))
        for x in ("shape", "ndim", "size", "dtype", "nbytes")
    )

    def _apply(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        args, keywords = map_arguments(operator.attrgetter("lazy"), Duck, (args, keywords))
        return as_ducks(self.lazy._cell.owner.apply(function, args, keywords))

    def _step(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return self._apply(function, self, *args, **keywords)

    def _reflected(self, function: Any, other: Any) -> Any:
        return self._apply(function, other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._apply(function, *inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function is np.result_type:
            return function(*(x.dtype if type(x) is Duck else x for x in args))
        return self._apply(function, *args, **keywords)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.lazy._cell.owner.value_of(self.lazy), dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.lazy)

    def __bool__(self) -> bool:
        return bool(self.lazy)

    def __deepcopy__(self, memo: Any) -> Any:
        return self._step(Method("copy"), "K") if self.ndim else self._step(Method("copy"))

    @property
    def real(self) -> Any:
        return as_ducks(self.lazy.real)

    @property
    def imag(self) -> Any:
        return as_ducks(self.lazy.imag)


_OPERATORS = "lt le gt ge eq ne neg pos abs invert getitem"
for _name in (*ARITHMETIC, *_OPERATORS.split()):
    _function = getattr(operator, f"__{_name}__")
    setattr(Duck, f"__{_name}__", functools.partialmethod(Duck._step, _function))
    if _name in ARITHMETIC:
        setattr(Duck, f"__r{_name}__", functools.partialmethod(Duck._reflected, _function))
_METHODS = "astype reshape transpose squeeze ravel copy clip round conj conjugate all any sum"
for _name in _METHODS.split():
    setattr(Duck, _name, functools.partialmethod(Duck._step, Method(_name)))


def as_ducks(values: Any) -> Any:
    return map_arguments(Duck, Lazy, values)


def variables_of(labelled: Any) -> Iterator[xr.Variable]:
    if isinstance(labelled, xr.DataArray):
        yield labelled.variable
    yield from labelled.coords.variables.values() if isinstance(labelled, xr.DataArray) else ()
    yield from labelled.variables.values() if isinstance(labelled, xr.Dataset) else ()


def lazies_in(labelled: Any) -> list[Any]:
    return [x._data.lazy for x in variables_of(labelled) if type(x._data) is Duck]


def watch(labelled: Any) -> None:
    """Lets each duck in a DataArray or a Dataset give way to its value, as soon as it has one."""
    _replace_ducks(own := weakref.ref(labelled))
    for lazy in lazies_in(labelled):
        lazy._cell.listeners += (functools.partial(_replace_ducks, own),)


def _replace_ducks(reference: weakref.ref[Any]) -> None:
    for variable in variables_of(reference()):
        if type(duck := variable._data) is Duck and (value := duck.lazy._cell.value) is not None:
            variable._data = np.asarray(value) if isinstance(value, np.generic) else value
