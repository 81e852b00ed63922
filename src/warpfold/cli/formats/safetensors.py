"""Reads .safetensors files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from warpfold.cli.formats.stored import BadFile, Box, Entry, StoredArray
from warpfold.graph.dtypes import Array

_SUPPORTED_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


@contextmanager
def open_safetensors(path: str) -> Iterator[list[Entry]]:
    # The library reports every failure to open as a missing file; `open` names the real cause.
    open(path, "rb").close()
    try:
        file: Any = safe_open(path, framework="numpy")
    except SafetensorError as error:
        cause = str(error).removeprefix("Error while deserializing header: ")
        raise BadFile(f"truncated, or not in .safetensors format ({cause})") from None
    with file:
        offsets = _offsets(path)
        yield [_array(path, name, file.get_slice(name), offsets[name]) for name in file.keys()]  # noqa: SIM118


def _offsets(path: str) -> dict[str, int]:
    """Where each array starts. The library has checked the header, but does not tell."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        return {name: file.tell() + x["data_offsets"][0] for name, x in header.items()}


def _array(path: str, name: str, tensor: Any, offset: int) -> StoredArray:
    def read(box: Box) -> Array:
        try:
            piece: Array = tensor[tuple(slice(indices.start, indices.stop) for indices in box)]
        except (SafetensorError, ValueError) as error:
            raise BadFile(str(error)) from None
        return piece

    shape, code = tuple(tensor.get_shape()), tensor.get_dtype()
    if code not in _SUPPORTED_DTYPES:
        return StoredArray(name, shape, code, None)
    if code == "BF16":
        # This gives NumPy the name "bfloat16". It is too slow to import for every file.
        import ml_dtypes  # noqa: F401
    dtype = np.dtype(_SUPPORTED_DTYPES[code])

    def whole() -> Array:
        return np.asarray(np.memmap(path, dtype, "r", offset, shape))

    is_aligned = not offset % dtype.itemsize
    return StoredArray(name, shape, dtype.name, read, whole=whole if is_aligned else None)
