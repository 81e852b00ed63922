"""Dask arrays. A call's graph becomes Dask tasks, each of which runs a kernel on its chunks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from warpfold.graph.libraries import Call, Library, Placeholder, Run
from warpfold.interop.dask.arguments import placeholder
from warpfold.interop.dask.translation import Translation


class _Dask(Library):
    name = "Dask"

    def unwrap(self, value: Any) -> Placeholder:
        return placeholder(value)

    def run(self, call: Call, held: Mapping[int, Any], inner: Run) -> list[Any]:
        return Translation(call, held).results


_DASK = _Dask()


def library(kind: type) -> Library:
    return _DASK
