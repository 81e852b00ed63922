"""Arguments that hold dates or names, in which results are looked up after the kernels have run."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.arrays.libraries import holds_times, unwrapped
from warpfold.graph.dtypes import Array, DType, Shape
from warpfold.graph.shapes import stand_in
from warpfold.tracing.errors import call_as_numpy, cannot_compile
from warpfold.tracing.nesting import map_leaves
from warpfold.tracing.trace import PLAIN_ARRAYS, Trace
from warpfold.tracing.traced import Traced, traced

#: datetime64, timedelta64, the three kinds of string, and objects, which pandas keeps strings as.
LABEL_KINDS = "MmSUTO"

_OPERATORS = (
    "add radd sub rsub mul rmul truediv rtruediv floordiv rfloordiv mod rmod pow neg abs "
    "lt le gt ge eq ne bool contains setitem"
)


def labels_in(value: Any) -> Array | None:
    """The labels in an array, a pandas column or a coordinate. None if it holds numbers."""
    if getattr(getattr(value, "dtype", None), "kind", "f") not in LABEL_KINDS:
        return None
    array = unwrapped(value)[0]
    if type(array) not in PLAIN_ARRAYS:
        return None
    # Only pandas's own scalars have a time zone.
    return np.asarray(value) if holds_times(value) and array.dtype != value.dtype else array


class Labels:
    """An array of labels or, with a `key`, those of them at positions that are yet to be found.

    Kernels read it only for a statistic of dates or time spans.
    """

    __slots__ = ("array", "given", "key", "trace")

    def __init__(
        self, trace: Trace, array: Array, key: tuple[Any, ...] | None = None, *, given: Any = None
    ) -> None:
        self.trace, self.array, self.key = trace, array, key
        #: The array in its library's wrapping.
        self.given = array if given is None else given

    def as_times(self, operation: str) -> Traced:
        """The `Times` stand-in that statistics take. Labels that are not times raise."""
        if self.key is not None or not holds_times(self.given):
            self._refuse(operation)
        return traced(self.trace, self.given, is_argument=True)

    def _refuse(self, operation: str) -> NoReturn:
        if self.key is not None:
            raise cannot_compile(
                f"{operation} on {self.dtype} labels that are looked up after the kernels have run",
                "Return them as they are, and do this to the result.",
            )
        uses = "sliced, indexed and reduced" if holds_times(self.given) else "sliced and indexed"
        raise cannot_compile(
            f"{operation} on an array of {self.dtype}, which can only be {uses}",
            "Do this before the call or to the result, or pass the array as numbers.",
        )

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def shape(self) -> Shape:
        if self.key is not None:
            self._refuse("a use of the shape")
        return tuple(self.array.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return stand_in(self.shape).size

    def __len__(self) -> int:
        return len(stand_in(self.shape))

    def __getitem__(self, key: Any) -> Any:
        # NumPy indexes its own arrays just as fast, and the result's shape is then known.
        if self.key is not None or (self.trace.has_fallback and type(self.given) is np.ndarray):
            self._refuse("indexing")
        items = key if isinstance(key, tuple) else (key,)
        if any(isinstance(item, Traced) for item in items):
            # The copies keep what the indices hold now.
            return Labels(self.trace, self.array, tuple(map(copy.copy, items)))
        taken = self.array[key]
        return Labels(self.trace, taken) if isinstance(taken, np.ndarray) else taken

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def take(self, indices: Any, axis: int | None = None) -> Any:
        if self.key is not None:
            self._refuse("indexing")
        if axis is None:
            return Labels(self.trace, self.array.ravel())[indices]
        return self[(*[slice(None)] * normalize_axis_index(axis, self.ndim), indices)]

    def __repr__(self) -> str:
        return f"Labels({self.dtype})"

    def __str__(self) -> str:
        return repr(self) if self.key is None else self._refuse("str() or formatting")

    def __format__(self, specification: str) -> str:
        return str(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if getattr(np, name, None) not in self.trace.frontend.time_rules:
            self._refuse(f"ndarray.{name}")
        return getattr(self.as_times(f"ndarray.{name}"), name)

    def __array_ufunc__(self, ufunc: np.ufunc, *args: Any, **keywords: Any) -> NoReturn:
        self._refuse(f"np.{ufunc.__name__}")

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function is np.take:
            return call_as_numpy("take", Labels.take, args, keywords)
        if function not in self.trace.frontend.time_rules:
            self._refuse(f"np.{function.__name__}")
        times = self.as_times(f"np.{function.__name__}")
        args, keywords = map_leaves(lambda x: times if x is self else x, (args, keywords))
        return times.__array_function__(function, types, args, keywords)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._refuse("arithmetic or a conversion")


for _name in _OPERATORS.split():
    setattr(Labels, f"__{_name}__", lambda self, *others: self._refuse("an operator"))
