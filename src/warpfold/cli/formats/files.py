"""What the formats do alike with a file: check that it has data, and map an array in it."""

import os
import stat

import numpy as np

from warpfold.cli.formats.stored import BadFile
from warpfold.graph.dtypes import Array, DType, Shape

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def require_data(path: str) -> None:
    """Raises BadFile or OSError for what no format could read."""
    if os.path.islink(path) and not os.path.exists(path):
        raise BadFile(f"is a link to {os.readlink(path)}, which is missing")
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise BadFile("not a regular file")
    with open(path, "rb") as file:
        start = file.read(len(_LFS_POINTER))
    if not start:
        raise BadFile("the file is empty")
    if start == _LFS_POINTER:
        raise BadFile("is a Git LFS pointer, not the data: fetch that with `git lfs pull`")


def mapped(path: str, offset: int, dtype: DType, shape: Shape) -> Array:
    """Maps an array in a file. A mapping for each piece keeps resident memory bounded."""
    try:
        return np.asarray(np.memmap(path, dtype, "r", offset, shape))
    except ValueError as error:  # It has too many axes, or the file has shrunk.
        raise BadFile(str(error)) from None
