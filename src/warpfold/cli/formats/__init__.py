"""Opens a file of arrays, in the format that its extension names."""

import os
import stat
from contextlib import AbstractContextManager

from warpfold.cli.formats.npy import open_npy
from warpfold.cli.formats.npz import open_npz
from warpfold.cli.formats.safetensors import open_safetensors
from warpfold.cli.formats.stored import BadFile, Entry

_OPENERS = {".npy": open_npy, ".npz": open_npz, ".safetensors": open_safetensors}


def open_arrays(path: str) -> AbstractContextManager[list[Entry]]:
    """The file's entries, with no data read yet. Raises BadFile or OSError."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise BadFile("is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise BadFile("not a regular file")
    extension = os.path.splitext(path)[1].lower()
    if extension not in _OPENERS:
        raise BadFile(f"unknown file type: the name must end in one of {', '.join(_OPENERS)}")
    if not status.st_size:
        raise BadFile("the file is empty")
    return _OPENERS[extension](path)
