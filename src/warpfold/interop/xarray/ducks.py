"""The data of a pending DataArray: a stand-in that xarray takes for a duck array.

A stand-in itself passes for an ndarray, so xarray would hand it to numbagg or bottleneck.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from warpfold.fusing.standins import ARITHMETIC, Lazy, Method, map_arguments
from warpfold.graph.dtypes import DType, Shape, is_numeric

LABELLED = (xr.DataArray, xr.Dataset)


class _Local(threading.local):
    is_recording = False


_local = _Local()


@contextlib.contextmanager
def recording(is_on: bool = True) -> Iterator[None]:
    """Steps on ducks are recorded only in here, where the caller watches what xarray makes.

    Any other code that reaches a duck, such as `repr`, gets its value.
    """
    outer, _local.is_recording = _local.is_recording, is_on
    try:
        yield
    finally:
        _local.is_recording = outer


def is_dask(data: Any) -> bool:
    """Whether it is a Dask array, real or pending, or the duck of one."""
    kind = (data.lazy if isinstance(data, Duck) else data).__class__
    return (kind.__module__, kind.__name__) == ("dask.array.core", "Array")


class Duck:
    """Forwards NumPy's protocols to a stand-in while `recording`, and otherwise to its value."""

    __slots__ = ("lazy",)
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 100

    def __init__(self, lazy: Any) -> None:
        self.lazy = lazy

    def computed(self) -> Any:
        """The data that it stands for."""
        value = self.lazy._cell.owner.real(self.lazy)
        return np.asarray(value) if isinstance(value, np.generic) else value

    def operand(self) -> Any:
        return self.lazy if _local.is_recording else self.computed()

    @property
    def shape(self) -> Shape:
        shape: Shape = (self.lazy if _local.is_recording else self.computed()).shape
        return shape

    ndim, size, dtype = (
        property(operator.attrgetter(f"lazy.{x}")) for x in ("ndim", "size", "dtype")
    )
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    #: A Dask array's, which a new DataArray takes.
    name = property(operator.attrgetter("lazy.name"))
    real = property(lambda self: self._step(getattr, "real"))
    imag = property(lambda self: self._step(getattr, "imag"))

    def _apply(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        if any(isinstance(x, (*LABELLED, xr.Variable)) for x in args):
            return NotImplemented
        args, keywords = map_arguments(lambda x: x.operand(), Duck, (args, keywords))
        if not _local.is_recording:
            return function(*args, **keywords)
        return map_arguments(as_duck, Lazy, self.lazy._cell.owner.apply(function, args, keywords))

    def _step(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return self._apply(function, self, *args, **keywords)

    def _reflected(self, function: Any, other: Any) -> Any:
        return self._apply(function, other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._apply(function, *inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function is np.result_type:
            return function(*(x.dtype if isinstance(x, Duck) else x for x in args))
        return self._apply(function, *args, **keywords)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if _local.is_recording and is_dask(self):
            raise TypeError("it would compute a Dask array")
        self.lazy._cell.owner.value_of(self.lazy)
        return np.array(self.computed(), dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.lazy)

    def __bool__(self) -> bool:
        """Computes even under `strict`: xarray tests arguments this way, as for NaN weights."""
        return bool(self.computed())

    def __deepcopy__(self, memo: Any) -> Any:
        return self._step(Method("copy"), *([] if is_dask(self) else ["K"]))


class LookedUp(Duck):
    """The labels at positions that are pending. They are looked up when they are first used."""

    __slots__ = ("_found", "_look_up", "dtype")

    def __init__(self, positions: Any, look_up: Callable[[Any], Any], dtype: DType) -> None:
        super().__init__(positions)
        self._look_up, self._found, self.dtype = look_up, None, dtype

    def computed(self) -> Any:
        if self._found is None:
            self._found = self._look_up(super().computed())
        return self._found

    operand = computed


_OPERATORS = "lt le gt ge eq ne neg pos abs invert getitem"
for _name in (*ARITHMETIC, *_OPERATORS.split(), *(f"i{x}" for x in ARITHMETIC)):
    _function = getattr(operator, f"__{_name}__")
    setattr(Duck, f"__{_name}__", functools.partialmethod(Duck._step, _function))
    if _name in ARITHMETIC:
        setattr(Duck, f"__r{_name}__", functools.partialmethod(Duck._reflected, _function))
_METHODS = "astype reshape transpose squeeze ravel copy clip round conj conjugate all any sum"
for _name in _METHODS.split():
    setattr(Duck, _name, functools.partialmethod(Duck._step, Method(_name)))


def as_duck(lazy: Any) -> Any:
    """The duck of a stand-in. One that xarray treats specially, as a masked array, is computed."""
    cell = lazy._cell
    is_scalar = issubclass(cell.kind, np.generic) and not cell.may_be_masked
    if is_scalar and cell.value is None:  # xarray holds a 0-d array, which its copies share.
        return map_arguments(Duck, Lazy, cell.owner.apply(np.asarray, [lazy]))
    has_shape = cell.kind is np.ndarray or (is_dask(lazy) and not math.isnan(lazy.size))
    return Duck(lazy) if has_shape and is_numeric(cell.dtype) else cell.owner.real(lazy)
