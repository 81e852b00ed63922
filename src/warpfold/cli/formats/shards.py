"""Reads the shards of a checkpoint through its index, such as model.safetensors.index.json."""

import json
import os
from pathlib import Path, PureWindowsPath

from warpfold.cli.formats.files import require_data
from warpfold.cli.formats.safetensors import read_safetensors
from warpfold.cli.formats.stored import BadFile, BadMember, Entry


def tensors_by_shard(index: str) -> dict[str, list[str]]:
    """The names that an index lists under each shard's path, which starts from its folder."""
    try:
        document = json.loads(Path(index).read_bytes())
    except (ValueError, RecursionError) as error:
        raise BadFile(f"truncated, or not in JSON format ({error})") from None
    shards = document.get("weight_map") if isinstance(document, dict) else None
    if not isinstance(shards, dict) or not all(map(_is_path, shards.values())):
        raise BadFile('not an index of shards: it needs a "weight_map" from names to files')
    listed: dict[str, list[str]] = {}
    for name, shard in shards.items():
        listed.setdefault(shard, []).append(name)
    return listed


def _is_path(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


def read_shards(index: str) -> list[Entry]:
    """All that the shards hold, listed or not. A bad shard does not hide the others."""
    entries: list[Entry] = []
    for shard, listed in sorted(tensors_by_shard(index).items()):
        try:
            held = _read_shard(os.path.dirname(index), shard)
        except (BadFile, OSError) as error:
            entries.append(
                BadMember(f"shard {shard}", getattr(error, "strerror", "") or f"{error}")
            )
            continue
        lacking = sorted(set(listed).difference(x.name for x in held))
        entries += held
        entries += [BadMember(x, f"the index lists it in {shard}, which lacks it") for x in lacking]
    return entries


def _read_shard(folder: str, shard: str) -> list[Entry]:
    # Only the spelling counts, since the links in a Hugging Face cache do lead out of the folder.
    # Windows' rules know both kinds of slash, and drives.
    spelled = PureWindowsPath(shard)
    if spelled.anchor or ".." in spelled.parts:
        raise BadFile("its path leaves the index's folder, so it is not read")
    if spelled.suffix.lower() != ".safetensors":
        raise BadFile("only .safetensors shards are read")
    require_data(path := os.path.join(folder, shard))
    return read_safetensors(path)
