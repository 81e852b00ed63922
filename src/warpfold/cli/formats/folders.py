"""Finds the files of arrays in a folder, such as a model's."""

import os
from contextlib import suppress
from fnmatch import fnmatch

from warpfold.cli.formats import EXTENSIONS
from warpfold.cli.formats.files import require_data
from warpfold.cli.formats.shards import tensors_by_shard
from warpfold.cli.formats.stored import BadFile

# A variant's index has a name such as model.safetensors.index.fp16.json.
_INDEX = "*.safetensors.index*.json"
_PICKLES = (".bin", ".pt", ".pth", ".ckpt")


def files_in(folder: str) -> list[str]:
    """The paths to report, at any depth. An index stands for its shards. Raises BadFile."""
    paths = sorted(_visible_files(folder))
    indexes = {x for x in paths if fnmatch(os.path.basename(x).lower(), _INDEX)}
    shards = set[str]()
    for index in indexes:
        with suppress(BadFile, OSError):  # The index's own report names the cause.
            require_data(index)
            beside = os.path.dirname(index)
            shards |= {os.path.normpath(os.path.join(beside, x)) for x in tensors_by_shard(index)}
    arrays = {x for x in paths if x.lower().endswith(EXTENSIONS)}
    if found := indexes | {x for x in arrays if os.path.normpath(x) not in shards}:
        return sorted(found)
    cause = f"holds no file whose name ends in one of {', '.join(EXTENSIONS)}"
    if pickle := next((x for x in paths if x.lower().endswith(_PICKLES)), None):
        cause += f". PyTorch's pickles, such as {os.path.basename(pickle)}, are never loaded"
    raise BadFile(cause)


def _visible_files(folder: str) -> list[str]:
    """The files at any depth, except hidden ones, such as a Hugging Face cache's `.no_exist`."""
    try:
        entries = [x for x in os.scandir(folder) if not x.name.startswith(".")]
    except OSError as error:
        raise BadFile(f"cannot list {folder}: {error.strerror}") from None
    # A link to a folder is not followed, as it may lead back up.
    nested = (
        _visible_files(x.path) if x.is_dir(follow_symlinks=False) else [x.path] for x in entries
    )
    return [path for paths in nested for path in paths]
