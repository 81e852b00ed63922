"""Finds the `Dialect` of a value, or None. Dialects import sessions, so this imports none of them.

A library's dialect is `DIALECT` in `warpfold.interop.<library>.dialect`, which is loaded when one
of the library's objects first appears.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import ADAPTED, library_of
from warpfold.fusing.standins import LAZY
from warpfold.tracing.nesting import PLAIN

_NEVER_FOREIGN = PLAIN | {np.ndarray, slice, np.float32, np.float64}


def dialect_of_package(package: str) -> Any:
    return _loaded(package) if package in ADAPTED else None


@functools.cache
def _loaded(package: str) -> Any:
    return importlib.import_module(f"warpfold.interop.{package}.dialect").DIALECT


@functools.lru_cache(maxsize=1024)
def dialect_of_class(kind: Any) -> Any:
    """The dialect of the library that defines this class or a base, be it an array or not."""
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    return next(filter(None, map(dialect_of_package, packages)), None)


def dialect_of(value: Any) -> Any:
    """The dialect that takes steps on this value, real or pending. None for NumPy and CuPy."""
    kind: Any = type(value)
    if kind in _NEVER_FOREIGN:
        return None
    kind = value._cell.kind if kind in LAZY else kind
    if (dialect := dialect_of_class(kind)) and dialect.owns(kind):
        return dialect
    is_other = type(value) is kind and hasattr(kind, "__dlpack__") and library_of(value)
    return _loaded("dlpack") if is_other else None


def dialect_among(values: Sequence[Any]) -> Any:
    """The dialect of highest rank among these operands, and those in their lists and tuples."""
    found = None
    for value in values:
        if type(value) in (list, tuple):
            dialect = None if PLAIN.issuperset(map(type, value)) else dialect_among(value)
        else:
            dialect = dialect_of(value)
        if dialect and (not found or dialect.rank > found.rank):
            found = dialect
    return found
