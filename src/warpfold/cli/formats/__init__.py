"""Opens a file of arrays, in the format that its extension names."""

import os
from contextlib import AbstractContextManager, nullcontext

from warpfold.cli.formats.files import require_data
from warpfold.cli.formats.npy import read_npy
from warpfold.cli.formats.npz import open_npz
from warpfold.cli.formats.safetensors import read_safetensors
from warpfold.cli.formats.shards import read_shards
from warpfold.cli.formats.stored import BadFile, Entry

EXTENSIONS = (".npy", ".npz", ".safetensors")


def open_arrays(path: str) -> AbstractContextManager[list[Entry]]:
    """The file's entries, with no data read yet. Raises BadFile or OSError."""
    require_data(path)
    match os.path.splitext(path)[1].lower():
        case ".npy":
            return nullcontext(read_npy(path))
        case ".npz":
            return open_npz(path)
        case ".safetensors":
            return nullcontext(read_safetensors(path))
        case ".json":
            return nullcontext(read_shards(path))
    endings = f"{', '.join(EXTENSIONS)}, .safetensors.index.json"
    raise BadFile(f"unknown file type: the name must end in one of {endings}")
