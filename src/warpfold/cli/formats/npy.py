"""Reads .npy files, and the header that .npz members share with them."""

import functools
import math
import os
import tokenize
import warnings
from pathlib import Path
from typing import IO

from numpy.lib import format as npy_format

from warpfold.cli.formats.files import mapped
from warpfold.cli.formats.stored import BadFile, BadMember, Entry, Load, StoredArray, pieces_from
from warpfold.graph.dtypes import DType, Shape, supported

# Version 3 differs from 2 only in the encoding of field names, which are never shown.
_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    (3, 0): npy_format.read_array_header_2_0,
}
_HEADER_ERRORS = ValueError, TypeError, IndexError, SyntaxError, RecursionError, tokenize.TokenError
_MAX_RANK = 64
_SAVE_OTHERWISE = "Save it as .safetensors, or as float32"
#: The header does not say which dtype such bytes had, and a guess would give wrong figures.
_RAW_BYTES = {
    "V1": f"NumPy saves float8 as raw bytes, without its format. {_SAVE_OTHERWISE}",
    "V2": f"NumPy saves bfloat16 as raw bytes, without its name. {_SAVE_OTHERWISE}",
}


def read_npy(path: str) -> list[Entry]:
    """The arrays in a file. It has several if `np.save` was called on it repeatedly."""
    stem, length, load = Path(path).stem, os.path.getsize(path), functools.partial(mapped, path)
    with open(path, "rb") as file:
        array, end = npy_array(stem, file, length, load, is_mapped=True)
        entries: list[Entry] = [array]
        while end < length:
            file.seek(end)
            if file.read(len(npy_format.MAGIC_PREFIX)) != npy_format.MAGIC_PREFIX:
                cause = f"is followed by {length - end:,} byte(s) that are not in .npy format"
                return [*entries, BadMember(array.name, cause)]
            file.seek(end)
            name = f"{stem}#{len(entries) + 1}"
            try:
                array, end = npy_array(name, file, length, load, is_mapped=True)
            except BadFile as error:
                return [*entries, BadMember(name, str(error))]
            entries.append(array)
    return entries


def npy_array(
    name: str, stream: IO[bytes], length: int, load: Load, *, is_mapped: bool = False
) -> tuple[StoredArray, int]:
    """The next array in a stream of `length` bytes, and the offset at which its data end."""
    shape, is_fortran, dtype = _read_header(stream)
    if dtype.hasobject:
        raise BadFile("holds pickled Python objects, which are never loaded")
    offset, needed = stream.tell(), math.prod(shape) * dtype.itemsize
    if length - offset < needed:
        raise BadFile(f"truncated: has {length - offset:,} of {needed:,} bytes of data")
    try:
        supported(dtype)
    except TypeError:
        label = _unsupported_name(dtype)
        array = StoredArray(name, shape, label, None, advice=_RAW_BYTES.get(label, ""))
    else:
        whole = functools.partial(load, offset, dtype, shape[::-1] if is_fortran else shape)
        is_in_place = is_mapped and dtype.isnative and not offset % dtype.itemsize
        read = pieces_from(load, offset, dtype)
        array = StoredArray(
            name, shape, dtype.name, read, is_fortran, whole if is_in_place else None
        )
    return array, offset + needed


def _read_header(stream: IO[bytes]) -> tuple[Shape, bool, DType]:
    try:
        version = npy_format.read_magic(stream)
    except ValueError:
        raise BadFile("not in .npy format") from None
    if version not in _HEADER_READERS:
        raise BadFile(f"unknown .npy format version {version[0]}.{version[1]}")
    try:
        # NumPy warns of files from Python 2, and reads them correctly.
        with warnings.catch_warnings(action="ignore"):
            shape, is_fortran, dtype = _HEADER_READERS[version](stream)
    except _HEADER_ERRORS as error:
        if "'<f1'" in str(error):
            cause = "NumPy saves float8_e5m2 as the dtype '<f1', which it cannot read back"
            raise BadFile(f"{cause}. {_SAVE_OTHERWISE}") from None
        raise BadFile("the .npy header is truncated or damaged") from None
    if len(shape) > _MAX_RANK or any(type(n) is not int or n < 0 for n in shape):
        raise BadFile(f"the .npy header has the impossible shape {shape}")
    return shape, is_fortran, dtype


def _unsupported_name(dtype: DType) -> str:
    if dtype.names is not None:
        return "structured"
    # NumPy's name for five characters is "str160"; people know it as U5.
    return dtype.str[1:] if dtype.kind in "SUV" else dtype.name
