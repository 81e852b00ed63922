"""The key of a CPU kernel on disk: a digest of all that its machine code depends on."""

from __future__ import annotations

import functools
import hashlib
import os
import time
from typing import Any

import llvmlite

from warpfold.graph.nodes import Node, walk
from warpfold.plan.kernel import Kernel, expressions
from warpfold.targets.host import Processor

#: Nothing in these shapes a CPU kernel, and reading them would slow every start.
_UNRELATED_FOLDERS = {
    "__pycache__",
    "cli",
    "core_form",
    "devices",
    "emulation",
    "gpu",
    "gradients",
    "grid",
    "interop",
    "sim",
}


def key(kernel: Kernel, processor: Processor) -> str:
    numbers = {x: n for n, x in enumerate(walk(expressions(kernel.stages, kernel.stores)))}

    def plain(part: Any) -> Any:
        if isinstance(part, Node):
            return numbers[part]
        return [plain(item) for item in part] if isinstance(part, tuple) else part

    nodes = [(x.op, plain(x.args), x.dtype.type.__name__, x.attribute) for x in numbers]
    description = repr((processor, plain(kernel), nodes)).encode()
    return hashlib.sha256(_compiler_version() + description).hexdigest()


def describes_this_process(imported_at: float) -> bool:
    """Not after an upgrade or an edit under a running process, nor without source files."""
    try:
        # An installer may keep a file's old time of modification, but not its time of change.
        times = [max(x.st_mtime, x.st_ctime) for x in map(os.stat, _source_files())]
    except OSError:
        return False
    now = time.time()  # A file from the future only shows a wrong clock.
    return bool(times) and not any(imported_at < changed <= now for changed in times)


@functools.cache
def _source_files() -> list[str]:
    paths: list[str] = []
    for folder, inner, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        inner[:] = set(inner) - _UNRELATED_FOLDERS
        paths += (os.path.join(folder, name) for name in names)
    # An editor's lock file may end in .py too.
    return sorted(x for x in paths if x.endswith(".py") and not os.path.basename(x).startswith("."))


@functools.cache
def _compiler_version() -> bytes:
    """Changes with the source, so that an edited checkout never loads an older one's code."""
    digest = hashlib.sha256(f"{llvmlite.__version__} {object.__basicsize__}".encode())
    for path in _source_files():
        with open(path, "rb") as file:
            digest.update(file.read())
    return digest.digest()
