"""A kernel's arguments, in the form that a driver passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.devices.base import DeviceError, View
from warpfold.lower.parameters import Parameter


def bind(parameters: Sequence[Parameter], arguments: Sequence[Any]) -> list[Any]:
    """For each parameter but "status", a view's memory or a NumPy scalar."""
    return [_bound(x, arguments[x.argument]) for x in parameters if x.role != "status"]


def _bound(parameter: Parameter, given: Any) -> Any:
    if isinstance(given, View):
        if parameter.role == "buffer":
            return given.memory
        numbers = {"offset": (given.offset,), "size": given.shape, "stride": given.strides}
        given = np.int64(numbers[parameter.role][parameter.axis])
    elif given.ndim:
        given = given.flat[parameter.axis]
    if given.dtype.kind not in "biu" or given.itemsize == parameter.element.bytes:
        return given
    narrowed = given.astype(f"i{parameter.element.bytes}")
    if narrowed != given:
        raise DeviceError(f"{parameter.name} is {given}, which does not fit in {parameter.element}")
    return narrowed


def pack(values: Sequence[Any]) -> bytes:
    """The scalars among bound values, each aligned to its size, padded to a multiple of 16."""
    packed = b""
    for value in values:
        if isinstance(value, np.generic):
            packed += bytes(-len(packed) % value.itemsize) + value.tobytes()
    return packed + bytes(-len(packed) % 16 if packed else 16)
