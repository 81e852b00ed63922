"""Takes a Dataset apart into its variables, and puts their results together again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import xarray as xr

from warpfold.interop.accessor.keys import Keys
from warpfold.interop.xarray import keeps_attrs


class Variables:
    """The variables of a Dataset, or a DataArray as the only one."""

    def __init__(
        self, data: Any, gone: Sequence[Hashable], keep_attrs: bool | None, keys: Keys | None = None
    ) -> None:
        self.data, self._gone, self._keys = data, gone, keys
        self._keeps_attrs = keeps_attrs(keep_attrs)
        self._each = dict(data.data_vars) if isinstance(data, xr.Dataset) else {None: data}

    def items(self) -> Iterable[tuple[Hashable, Any]]:
        return self._each.items()

    def map(self, function: Callable[[Any], Any], what: str) -> Any:
        return self.joined({key: function(x) for key, x in self.items()}, what)

    def joined(self, results: Mapping[Hashable, Any], what: str) -> Any:
        """Joins the variables' results, with the data's names and attributes.

        A variable whose result is None is dropped. Results that are tuples, as a `Reducer`'s may
        be, give a tuple. `what` names the computation in errors.
        """
        if several := next((x for x in results.values() if isinstance(x, tuple)), None):
            items = [
                self.joined(
                    {k: x[at] if isinstance(x, tuple) else x for k, x in results.items()}, what
                )
                for at in range(len(several))
            ]
            return getattr(several, "_make", tuple)(items)
        named = {key: self._like(key, x) for key, x in results.items() if x is not None}
        if isinstance(self.data, xr.Dataset):
            coords = self.data.coords.to_dataset().drop_dims(self._gone, errors="ignore")
            return self._by_groups(coords.assign(named).assign_attrs(self._attrs(self.data)))
        if not named:
            raise TypeError(f"the data must be numbers for {what}, not {self.data.dtype}")
        return self._by_groups(named[None])

    def _by_groups(self, result: Any) -> Any:
        return self._keys.arranged(result) if self._keys else result

    def _like(self, key: Hashable, result: Any) -> Any:
        model, result = self._each[key], result.copy(deep=False)
        result.name, result.attrs = model.name, self._attrs(model)
        return result

    def _attrs(self, model: Any) -> dict[Any, Any]:
        return dict(model.attrs) if self._keeps_attrs else {}
