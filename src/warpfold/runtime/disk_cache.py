"""Object code on disk. The cache is disposable: any failure to use it means compiling again.

No process locks it. A file appears whole, by a rename, and may vanish at any moment.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import stat
from typing import NamedTuple

from warpfold.runtime.options import whole_number_from

_DIGEST_BYTES = hashlib.sha256().digest_size
# Room for some ten thousand kernels. Every write lists the directory, so more would slow it.
_DEFAULT_MIB = 32
# Keys with the same first digit share this part of the limit, so a write examines few files.
_SHARE = 1 / 16
# With the longer ending it is being written, or its writer was killed.
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.kernel(\.[0-9a-f]{16})?")


class Entry(NamedTuple):
    last_used: float
    size: int
    path: str


def directory() -> str:
    if chosen := os.environ.get("WARPFOLD_CACHE_DIR"):
        return chosen
    import platformdirs

    # For a user without a home, as in many containers, platformdirs fails or leaves the "~".
    with contextlib.suppress(RuntimeError):
        if os.path.isabs(default := platformdirs.user_cache_dir("warpfold", appauthor=False)):
            return default
    raise OSError("this user has no cache directory: set WARPFOLD_CACHE_DIR")


def limit() -> int:
    """In bytes."""
    mebibytes = whole_number_from("WARPFOLD_CACHE_MIB", least=0)
    return (_DEFAULT_MIB if mebibytes is None else mebibytes) << 20


def read(key: str) -> bytes | None:
    """The key is a SHA-256 digest, in hexadecimal."""
    room = limit() * _SHARE
    try:
        with open(path := _path(key), "rb") as file:
            status = os.fstat(file.fileno())
            if not _is_trusted(status) or status.st_size > room:
                return None
            checksum, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Many file systems keep no time of access.
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    content, room = _checksum(key, code) + code, limit() * _SHARE
    if len(content) > room:
        return
    with contextlib.suppress(OSError):
        os.makedirs(directory(), mode=0o700, exist_ok=True)
        _write_whole(_path(key), content)
        _prune(key[0], room)


def entries(prefix: str = "") -> list[Entry]:
    """Our own files, whatever else the directory holds."""
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(directory()) as files:
        for file in files:
            if file.name.startswith(prefix) and _OWN_NAME.fullmatch(file.name):
                with contextlib.suppress(FileNotFoundError):
                    status = file.stat()
                    found.append(Entry(status.st_mtime, status.st_size, file.path))
    return found


def _path(key: str) -> str:
    return os.path.join(directory(), f"{key}.kernel")


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_trusted(status: os.stat_result) -> bool:
    """The checksum only shows damage: whoever can write the file can write that too."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _write_whole(path: str, content: bytes) -> None:
    # Not the process id, which containers that share a directory have in common.
    partial = f"{path}.{os.urandom(8).hex()}"
    try:
        with open(partial, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.remove(partial)


def _prune(prefix: str, room: float) -> None:
    """Keeps the files that were used last."""
    for entry in sorted(entries(prefix), reverse=True):
        room -= entry.size
        if room < 0:
            with contextlib.suppress(OSError):
                os.remove(entry.path)
