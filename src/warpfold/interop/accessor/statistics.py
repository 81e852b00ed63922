"""The statistics of one DataArray, or of one variable of a Dataset, by xarray's rules."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from warpfold.api.reduce import reduce
from warpfold.api.statistics import takes_several
from warpfold.interop.accessor import positions
from warpfold.interop.accessor.keys import GROUP, Keys
from warpfold.interop.accessor.operands import DATA, Operands, arranged, sizes_of
from warpfold.interop.accessor.positions import LABELS, POSITIONS
from warpfold.reducers.custom import Reducer
from warpfold.tracing.labels import LABEL_KINDS
from warpfold.tracing.nesting import map_leaves

#: Over no dimension, xarray gives the data itself for these: a NaN stays, and so does the dtype.
_OF_ITSELF = ("sum", "prod", "mean", "median", "min", "max")
_OF_ORDER = ("min", "max", "argmin", "argmax")
#: What compiles for dates and for time spans without weights, beside count, ptp and `_OF_ORDER`.
_OF_TIMES = {"M": ("mean",), "m": ("mean", "sum")}


def holds_numbers(data: Any) -> bool:
    return data.dtype.kind not in LABEL_KINDS


class Reduction(NamedTuple):
    """The arguments of one call of `reduce`. Its methods take each variable in turn."""

    #: The further inputs, `where` and `weights`.
    operands: Operands
    dims: Sequence[Hashable]
    skipna: bool | None
    min_count: int
    ddof: float | None
    keepdims: bool
    keys: Keys | None

    def compiled(self, data: Any, statistics: Any, **changes: Any) -> Any:
        """What `wf.reduce` gives, with some of its options changed."""
        operands = {DATA: data, **self.operands}
        # As in xarray, a variable with none of the keys' dimensions is the same for all groups.
        keys = (
            self.keys if self.keys and sizes_of(operands).keys() & self.keys.labels.dims else None
        )
        operands["by"] = keys and xr.DataArray(keys.labels)
        data, *others, where, weights, by = arranged(operands).values()
        options = {
            "keepdims": self.keepdims,
            "where": where,
            "weights": weights,
            "skipna": self.skipna is None or self.skipna,
            "min_count": self.min_count,
            "ddof": self.ddof or 0,
        }
        axes = tuple(at for at, dim in enumerate(data.dims) if dim in self.dims)
        if keys:
            options |= {"by": by.data, "groups": keys.count}
        found = reduce((data, *others) if others else data, statistics, axes, **options | changes)
        if not keys:
            return found
        dims = [
            GROUP if at == axes[0] else x for at, x in enumerate(data.dims) if at not in axes[1:]
        ]
        labelled = (x for x in operands.values() if isinstance(x, xr.DataArray))
        kept = [x.coords.to_dataset().drop_dims(self.dims, errors="ignore") for x in labelled]
        coords = xr.merge(kept, compat="minimal", join="exact").coords
        return map_leaves(lambda x: xr.DataArray(x.data, coords, dims), found)

    def lacks_dims(self, data: Any) -> bool:
        return set(data.dims).isdisjoint(self.dims)

    def named(self, data: Any, names: Sequence[str]) -> dict[str, Any]:
        """Each of these statistics that the data has. argmin and argmax are flat indices."""
        own = self
        if not holds_numbers(data) and self.lacks_dims(data):
            # Such as the bounds of each time, which a map of weights must not spread over space.
            own = self._replace(operands={"where": True, "weights": None})
        asked = [name for name in names if name in POSITIONS]
        if asked and self.dims and not own.reduced_sizes(data):
            raise ValueError(
                f"{asked[0]} finds a position along {tuple(self.dims)}, and the variable "
                f"{data.name!r} has only {data.dims}: drop it first"
            )
        found = own._values(data, list(dict.fromkeys(LABELS.get(name, name) for name in names)))
        return {
            name: own._position(data, name, result) if name in POSITIONS else result
            for name in names
            if (result := found[LABELS.get(name, name)]) is not None
        }

    def custom(self, data: Any, reducer: Reducer) -> Any:
        """A `Reducer`'s results. None for data that it cannot read, unless that stays as it is."""
        if holds_numbers(data):
            return self.compiled(data, reducer)
        return data if self.lacks_dims(data) else None

    def reduced_sizes(self, data: Any) -> dict[Hashable, int]:
        sizes = sizes_of({DATA: data, **self.operands})
        return {dim: size for dim, size in sizes.items() if dim in self.dims}

    def _values(self, data: Any, names: Sequence[str]) -> dict[str, Any]:
        found, by_skipna = {}, dict[bool, list[str]]()
        is_kept = data.ndim and self.operands["weights"] is None and not self.reduced_sizes(data)
        for name in names:
            if is_kept and name in _OF_ITSELF:
                found[name] = _masked(data, self.operands["where"])
            elif self._compiles(data, name):
                by_skipna.setdefault(self._skips(data, name), []).append(name)
            else:
                found[name] = self._of_others(data, name)
        for skipna, own in by_skipna.items():
            found |= self._together(data, own, skipna)
        return found

    def _compiles(self, data: Any, name: str) -> bool:
        if (own := _OF_TIMES.get(data.dtype.kind)) is None:
            return holds_numbers(data)
        is_weighted = self.operands["weights"] is not None
        return name in ("count", "ptp", *_OF_ORDER) or (name in own and not is_weighted)

    def _skips(self, data: Any, name: str) -> bool:
        if self.skipna is not None:
            return self.skipna
        if data.dtype.kind in _OF_TIMES:
            return name in ("mean", "count")
        return name != "any" or data.dtype.kind not in "fc"

    def _is_selective(self, data: Any) -> bool:
        """Whether any element may be left out, as far as xarray can tell from the dtype."""
        skips = data.dtype.kind in "fcO" if self.skipna is None else self.skipna
        return skips or self.operands["where"] is not True or self.operands["weights"] is not None

    def _together(self, data: Any, names: list[str], skipna: bool) -> dict[str, Any]:
        """The statistics that one read gives."""
        options: dict[str, Any] = {"skipna": skipna}
        if not takes_several(names) and self._cannot_be_too_few(data):
            options["min_count"] = 0  # So that integers stay exact.
        if "cov" not in names:
            return dict(self.compiled(data, names, **options)._asdict())
        ddof = 1 if self.ddof is None else self.ddof
        if not ddof or self.operands["weights"] is None:
            return dict(self.compiled(data, names, ddof=ddof, **options)._asdict())
        # `xr.cov` takes ddof from the number of pairs, and not from their total weight.
        found = self.compiled(data, names, ddof=0, **options)
        pairs = self.compiled(data, ["cov", "count"], weights=None, **options).count
        factor = pairs / (pairs - ddof).where(pairs > ddof)
        return {**found._asdict(), "cov": (found.cov * factor.variable).astype(found.cov.dtype)}

    def _cannot_be_too_few(self, data: Any) -> bool:
        # Dask may know no length, and a min_count that is no count is for `wf.reduce` to refuse.
        length = np.prod(list(self.reduced_sizes(data).values()))
        is_reached = isinstance(self.min_count, int) and 0 < self.min_count <= length
        is_whole = isinstance(data.dtype, np.dtype) and data.dtype.kind in "biu"
        return bool(is_reached and is_whole) and not (self.keys or self._is_selective(data))

    def _position(self, data: Any, name: str, index: Any) -> Any:
        if name not in LABELS:
            return positions.checked(name, index)
        (dim,) = self.dims
        labelled = (x for x in (data, *self.operands.values()) if dim in getattr(x, "coords", ()))
        if (coordinate := next((x[dim] for x in labelled if dim in x.dims), None)) is None:
            raise ValueError(f"{name} gives labels, and {dim!r} has none: use {LABELS[name]}")
        may_lack = self._is_selective(data) or bool(self.min_count)
        return positions.labels_at(index, coordinate, may_lack=may_lack)

    def _of_others(self, data: Any, name: str) -> Any:
        """A statistic of data that no kernel reads, such as strings. None if it has none."""
        if name == "count":
            return self.compiled(data.notnull(), "count_nonzero")
        if name in ("any", "all"):
            return self.compiled(data.astype(bool), name)
        if self.lacks_dims(data):
            return data
        where, weights = self.operands["where"], self.operands["weights"]
        is_known = name in _OF_ORDER or (name == "mean" and weights is None)
        # Categories have no order.
        if not is_known or self.keys or not isinstance(data.dtype, np.dtype):
            return None
        mask = where if weights is None else where & (weights != 0)
        return self._by_xarray(_masked(data, mask), name)

    def _by_xarray(self, data: Any, name: str) -> Any:
        dims = [dim for dim in data.dims if dim in self.dims]
        is_enough = data.count(dims) >= max(self.min_count, 1)
        if name in POSITIONS:
            if data.dtype.kind == "O":
                data = data.where(is_enough, "")  # xarray raises for a slice with nothing.
            flat = data.reset_coords(drop=True).stack({DATA: dims}, create_index=False)
            index = getattr(flat, name)(DATA, skipna=self.skipna).variable
            result = is_enough.copy(data=index.where(is_enough.variable, -1).data)
        else:
            # A Dataset drops what has no such statistic. Of objects, cftime's dates have a mean.
            reduced = getattr(data.to_dataset(name=DATA), name)(dims, skipna=self.skipna)
            if (result := reduced.get(DATA)) is None:
                return None
            result = result.where(is_enough) if self.min_count else result
        return result.expand_dims(dims).transpose(*data.dims) if self.keepdims else result


def _masked(data: Any, mask: Any) -> Any:
    return data if mask is True else data.where(mask)
