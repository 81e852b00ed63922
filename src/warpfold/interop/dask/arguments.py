"""What a trace sees of a Dask array."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import dask.array as da

from warpfold.arrays.libraries import Placeholder, Unsuitable


@dataclass(frozen=True)
class Unknown:
    """Stands in a shape for the length of an axis whose chunk sizes are unknown.

    Code that never uses it as a number cannot depend on it. As in Dask, two such axes match if
    they have as many chunks, and the chunks themselves are compared once they are there.
    """

    chunk_count: int

    def __repr__(self) -> str:
        return "unknown"

    def refuse(self, *_: Any) -> NoReturn:
        raise Unsuitable(
            ValueError,
            "has unknown chunk sizes, and this call needs its length: call its "
            "compute_chunk_sizes(), or select with where= instead of x[mask]",
            lambda given: isinstance(given, da.Array) and self in shape_of(given),
        )

    __index__ = __float__ = __bool__ = __neg__ = __array__ = refuse
    __lt__ = __le__ = __gt__ = __ge__ = __pow__ = __rpow__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __rmod__ = refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = refuse


def shape_of(array: da.Array) -> tuple[Any, ...]:
    pairs = zip(array.shape, array.numblocks, strict=True)
    return tuple(Unknown(count) if math.isnan(n) else int(n) for n, count in pairs)


def placeholder(array: Any) -> Placeholder:
    """Describes a Dask array for tracing, in C order, which Dask's own reshapes use."""
    if not isinstance(array, da.Array):
        problem = f"is a Dask {type(array).__name__}, not an array: pass its to_dask_array()"
        raise Unsuitable(TypeError, problem, lambda given: given is array)
    shape = shape_of(array)
    lengths = [1 if isinstance(n, Unknown) else n for n in shape]
    strides = tuple(array.itemsize * math.prod(lengths[at + 1 :]) for at in range(len(shape)))
    return Placeholder(array.dtype, shape, strides)
