"""Reads .safetensors files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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
        yield [_array(name, file.get_slice(name)) for name in file.keys()]  # noqa: SIM118


def _array(name: str, tensor: Any) -> StoredArray:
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
    return StoredArray(name, shape, _SUPPORTED_DTYPES[code], read)
