"""Importing this module gives xarray's DataArray and Dataset the accessor `.warpfold`."""

import xarray as _xr

from warpfold.interop import accessor as _accessor

__all__: list[str] = []

_xr.register_dataarray_accessor("warpfold")(_accessor.Accessor)
_xr.register_dataset_accessor("warpfold")(_accessor.Accessor)
