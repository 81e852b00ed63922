"""Object code on disk. The cache is disposable: any failure to use it means compiling again."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import threading
from typing import Any

import llvmlite

from warpfold.graph.nodes import Node, walk
from warpfold.plan.kernel import Kernel, expressions
from warpfold.targets.host import Processor

_DIGEST_BYTES = hashlib.sha256().digest_size
#: Nothing in these shapes a CPU kernel, and reading them would slow every start.
_UNRELATED_FOLDERS = {
    "__pycache__",
    "cli",
    "core_form",
    "devices",
    "emulation",
    "gpu",
    "grid",
    "sim",
}


def directory() -> str:
    if chosen := os.environ.get("WARPFOLD_CACHE_DIR"):
        return chosen
    import platformdirs

    return platformdirs.user_cache_dir("warpfold", appauthor=False)


@functools.cache
def _compiler_version() -> bytes:
    """Changes with the source, so that an edited checkout never loads an older one's code."""
    package = os.path.dirname(os.path.dirname(__file__))
    digest = hashlib.sha256(f"{llvmlite.__version__} {object.__basicsize__}".encode())
    paths: list[str] = []
    for folder, inner, names in os.walk(package):
        inner[:] = set(inner) - _UNRELATED_FOLDERS
        paths += (os.path.join(folder, name) for name in names)
    for path in sorted(path for path in paths if path.endswith(".py")):
        with open(path, "rb") as file:
            digest.update(file.read())
    return digest.digest()


def key(kernel: Kernel, processor: Processor) -> str:
    numbers = {x: n for n, x in enumerate(walk(expressions(kernel.stages, kernel.stores)))}

    def plain(part: Any) -> Any:
        if isinstance(part, Node):
            return numbers[part]
        return [plain(item) for item in part] if isinstance(part, tuple) else part

    nodes = [(x.op, plain(x.args), x.dtype.type.__name__, x.attribute) for x in numbers]
    description = repr((processor, plain(kernel), nodes)).encode()
    return hashlib.sha256(_compiler_version() + description).hexdigest()


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    try:
        with open(os.path.join(directory(), f"{key}.kernel"), "rb") as file:
            checksum, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    path = os.path.join(directory(), f"{key}.kernel")
    partial = f"{path}.{os.getpid()}.{threading.get_ident()}"
    try:
        os.makedirs(directory(), mode=0o700, exist_ok=True)
        with open(partial, "wb") as file:
            file.write(_checksum(key, code) + code)
        os.replace(partial, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.remove(partial)
