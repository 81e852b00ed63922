"""Reads .safetensors files."""

import functools
import json
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from warpfold.cli.formats.files import mapped
from warpfold.cli.formats.stored import BadFile, Entry, StoredArray, pieces_from

_NUMPY_DTYPES = {
    "BOOL": "bool",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_ML_DTYPES = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}


def read_safetensors(path: str) -> list[Entry]:
    # The library checks the header, but tells no offsets and gives NumPy no float8.
    try:
        safe_open(path, framework="numpy")
    except SafetensorError as error:
        cause = str(error).removeprefix("Error while deserializing header: ")
        raise BadFile(f"truncated, or not in .safetensors format ({cause})") from None
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        return [_array(path, name, header[name], file.tell()) for name in sorted(header)]


def _array(path: str, name: str, tensor: dict[str, Any], data_start: int) -> StoredArray:
    shape, code = tuple(tensor["shape"]), tensor["dtype"]
    if code in _NUMPY_DTYPES:
        dtype = np.dtype(_NUMPY_DTYPES[code])
    elif code in _ML_DTYPES:
        import ml_dtypes  # It is too slow to import for every file.

        dtype = np.dtype(getattr(ml_dtypes, _ML_DTYPES[code]))
    else:
        return StoredArray(name, shape, code, None)
    offset, load = data_start + tensor["data_offsets"][0], functools.partial(mapped, path)
    whole = None if offset % dtype.itemsize else functools.partial(load, offset, dtype, shape)
    return StoredArray(name, shape, dtype.name, pieces_from(load, offset, dtype), whole=whole)
