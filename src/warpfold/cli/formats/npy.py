"""Reads .npy files, and the header that .npz members share with them."""

import functools
import math
import os
import tokenize
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from warpfold.cli.formats.stored import BadFile, Box, Entry, StoredArray, box_shape
from warpfold.graph.dtypes import Array, DType, Shape, supported

# Version 3 differs from 2 only in the encoding of field names, which are never shown.
_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    (3, 0): npy_format.read_array_header_2_0,
}
_MAX_RANK = 64


@contextmanager
def open_npy(path: str) -> Iterator[list[Entry]]:
    with open(path, "rb") as file:

        def map_piece(offset: int, dtype: DType, shape: Shape) -> Array:
            # A mapping for each piece, gone with the piece, keeps resident memory bounded.
            return np.asarray(np.memmap(file, dtype, "r", offset, shape))

        yield [npy_array(Path(path).stem, file, os.path.getsize(path), map_piece, is_mapped=True)]


def npy_array(
    name: str,
    stream: IO[bytes],
    length: int,
    load: Callable[[int, DType, Shape], Array],
    *,
    is_mapped: bool = False,
) -> StoredArray:
    """The array in a stream of `length` bytes. `load` gives the piece at a byte offset."""
    shape, is_fortran, dtype = _read_header(stream)
    if dtype.hasobject:
        raise BadFile("holds pickled Python objects, which are never loaded")
    offset, needed = stream.tell(), math.prod(shape) * dtype.itemsize
    if length - offset < needed:
        raise BadFile(f"truncated: has {length - offset:,} of {needed:,} bytes of data")

    def read(box: Box) -> Array:
        nonlocal offset
        piece = load(offset, dtype, box_shape(box))
        offset += piece.nbytes
        return piece

    try:
        supported(dtype)
    except TypeError:
        return StoredArray(name, shape, _unsupported_name(dtype), None)
    whole = functools.partial(load, offset, dtype, shape[::-1] if is_fortran else shape)
    is_in_place = is_mapped and dtype.isnative and not offset % dtype.itemsize
    return StoredArray(name, shape, dtype.name, read, is_fortran, whole if is_in_place else None)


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
    except (ValueError, TypeError, IndexError, SyntaxError, RecursionError, tokenize.TokenError):
        raise BadFile("the .npy header is truncated or damaged") from None
    if len(shape) > _MAX_RANK or any(type(n) is not int or n < 0 for n in shape):
        raise BadFile(f"the .npy header has the impossible shape {shape}")
    return shape, is_fortran, dtype


def _unsupported_name(dtype: DType) -> str:
    if dtype.names is not None:
        return "structured"
    # NumPy's name for five characters is "str160"; people know it as U5.
    return dtype.str[1:] if dtype.kind in "SUV" else dtype.name
