"""A trace gathers the arrays and scalars that one call hands to its kernels."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import Array, DType, supported
from warpfold.graph.errors import cannot_compile
from warpfold.graph.foreign import as_resident
from warpfold.graph.nodes import Node, constant, node

PLAIN_ARRAYS = (np.ndarray, np.memmap, np.recarray)
_SCALARS = (bool, int, float, complex, np.generic)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "__cuda_array_interface__")
_FLOAT16_MAX = 65504
# A trace may copy this many bytes, and this share of its arguments' size on top.
_SNAPSHOT_BYTES, _SNAPSHOT_SHARE = 1 << 20, 1 / 32
_SAMPLES = 1024


def is_array(value: Any) -> bool:
    """Of any library."""
    is_scalar = isinstance(value, np.generic | type)
    return not is_scalar and any(hasattr(type(value), name) for name in _ARRAY_PROTOCOLS)


def as_array(value: Any) -> Array:
    """An ndarray for the value, without a copy. Refuses types whose meaning would be lost."""
    if type(value) is np.ndarray:
        return value
    _refuse_foreign(value)
    return np.asarray(value)


def _refuse_foreign(value: Any) -> None:
    if isinstance(value, list | tuple):
        if not all(issubclass(kind, _SCALARS) for kind in set(map(type, value))):
            for item in value:
                _refuse_foreign(item)
    elif isinstance(value, np.ndarray) and hasattr(value, "mask") and hasattr(value, "filled"):
        raise TypeError(
            "masked arrays are not supported, and the mask will not be dropped: "
            "pass x.data with where=~np.ma.getmaskarray(x)"
        )
    elif isinstance(getattr(value, "trace", None), Trace):
        np.asarray(value)  # A traced value has its own error.
    elif type(value) not in PLAIN_ARRAYS and not isinstance(value, (*_SCALARS, range)):
        kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
        way_out = "x.detach().numpy()" if hasattr(value, "requires_grad") else "np.asarray(x)"
        raise TypeError(
            f"{kind} is not supported: warpfold takes NumPy arrays. "
            f"If its plain values are all you need, pass {way_out}"
        )


def _sample(array: Array) -> bytes:
    return array.flat[:: array.size // _SAMPLES | 1].tobytes()


def _typed_scalar(value: Any, dtype: DType) -> Array:
    if abs(value) <= _FLOAT16_MAX:
        return np.array(value, dtype)
    with np.errstate(over="ignore"):
        return np.array(value, dtype)


class Check(NamedTuple):
    """A bool scalar, and what to raise once the kernels have run if it came out true."""

    flag: Node
    message: str
    error: type[Exception] = ValueError


class Trace:
    """Turns concrete values into input nodes. Kernels read them when the trace is over."""

    can_check = True
    #: False where the call is for a device that only emulates it.
    has_float64 = True
    #: Whether an array was passed that lies on a GPU, and one that lies on the host.
    has_residents = has_host_arrays = False

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.checks: list[Check] = []
        self.is_open = True
        #: What an array holds after each write, and what it held before, whose layout it keeps.
        self.writes: list[tuple[Node, Node]] = []
        self._known: dict[int, tuple[Any, Node]] = {}
        self._snapshot_bytes = 0
        self._watched: list[tuple[Array, bytes]] = []

    def scalar(self, value: Any, dtype: DType) -> Node:
        """A Python scalar, as a run-time argument of the given dtype."""
        return self._input(_typed_scalar(value, dtype))

    def argument(self, value: Any) -> Node:
        """An array that was passed in. The traced function cannot write to it."""
        known = self._known.get(id(value))
        if known is None:
            known = self._known[id(value)] = (value, self._input(self._in_place(value)))
        return known[1]

    def _in_place(self, value: Any) -> Any:
        if type(value) is not np.ndarray and (resident := as_resident(value)):
            self.has_residents = True
            return resident
        array = as_array(value)
        self.has_host_arrays |= array.ndim > 0 and isinstance(value, np.ndarray)
        return array

    def require_float64(self, work: str) -> None:
        if not self.has_float64:
            raise cannot_compile(
                f"{work} in float64 for a device that lacks it",
                "Cast first, with x.astype(np.float32).",
            )

    def captured(self, value: Any) -> Node:
        """An array that the traced function holds itself, and so could change before we read it.

        It is copied if that is cheap. Otherwise a sample of it is watched.
        """
        if as_resident(value):
            return self.argument(value)
        array = as_array(value)
        if id(value) not in self._known:
            passed_bytes = sum(getattr(known, "nbytes", 0) for known, _ in self._known.values())
            spare = _SNAPSHOT_BYTES + passed_bytes * _SNAPSHOT_SHARE - self._snapshot_bytes
            if array.nbytes <= max(spare, _SAMPLES) or not isinstance(value, np.ndarray):
                self._snapshot_bytes += array.nbytes
                return self._input(array.copy("K"))
        self._watched.append((array, _sample(array)))
        return self.argument(value)

    def require_unchanged(self) -> None:
        for array, sample in self._watched:
            if _sample(array) != sample:
                raise cannot_compile(
                    f"a change to an array of shape {array.shape} after the function used it",
                    "Kernels read it when the function has returned. Make a new array instead.",
                )

    def _input(self, array: Array) -> Node:
        layout = (len(self.arrays), array.strides, not array.dtype.isnative)
        self.arrays.append(array)
        return node("input", (), supported(array.dtype), array.shape, layout)


class ConstantTrace(Trace):
    """A trace of scalar code, whose numbers become constants of the kernel."""

    can_check = False

    def scalar(self, value: Any, dtype: DType) -> Node:
        return constant(_typed_scalar(value, dtype), dtype)

    def captured(self, value: Any) -> Node:
        array = as_array(value)
        if array.ndim:
            raise cannot_compile(
                "an array inside a reducer's function",
                "Pass the array to wf.reduce beside the others, and take its elements in `lift`.",
            )
        return self.scalar(array.item(), supported(array.dtype))
