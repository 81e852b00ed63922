"""Puts real data in the place of the ducks in a DataArray or a Dataset, once they are computed."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import xarray as xr

from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Lazy, map_arguments
from warpfold.interop.xarray.ducks import LABELLED, Duck


def variables_of(labelled: Any) -> Iterable[xr.Variable]:
    """Those of a DataArray or a Dataset, coordinates included. Anything else has none."""
    if isinstance(labelled, xr.DataArray):
        return labelled.variable, *labelled._coords.values()
    return labelled.variables.values() if isinstance(labelled, xr.Dataset) else ()


def ducks_in(labelled: Any) -> list[Duck]:
    return [x._data for x in variables_of(labelled) if isinstance(x._data, Duck)]


def compute(session: Session, *values: Any) -> None:
    """Computes the stand-ins among these values, and the ducks in the DataArrays and Datasets."""
    lazies = [x for x in values if type(x) in LAZY]
    session.real(lazies + [duck.lazy for x in values for duck in ducks_in(x)])


def watch(labelled: Any) -> None:
    """Arranges for each duck in a DataArray or Dataset to be replaced once it is computed.

    The object is held weakly, so that data which the function has dropped are never stored.
    """
    _replace_ducks(reference := weakref.ref(labelled))
    for duck in ducks_in(labelled):
        duck.lazy._cell.listeners += (functools.partial(_replace_ducks, reference),)
    for owner in (labelled, *variables_of(labelled)):
        if attrs := getattr(owner, "_attrs", None):
            _watch_attributes(attrs)


def _replace_ducks(reference: weakref.ref[Any]) -> None:
    for variable in variables_of(reference()):
        if isinstance(duck := variable._data, Duck) and duck.lazy._cell.value is not None:
            variable._data = duck.computed()


def _watch_attributes(attrs: dict[Any, Any]) -> None:
    """Has the session replace the stand-ins in these `attrs`, which may be xarray's own copy."""

    def stand_in(value: Any) -> Any:
        lazy = value.lazy if isinstance(value, Duck) else value
        lazy._cell.owner.recording.holders.add(attrs)
        return lazy._cell.owner.known(lazy)

    for key, value in attrs.items():
        found: list[Any] = []
        map_arguments(found.append, (Duck, Lazy), value)
        map_arguments(watch, LABELLED, value)
        if found:
            attrs[key] = map_arguments(stand_in, (Duck, Lazy), value)
