"""The key of a CPU kernel on disk: a digest of all that its machine code depends on."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import time
from typing import Any

import llvmlite

from warpfold.graph.nodes import postorder, walk
from warpfold.graph.ops import Node
from warpfold.plan.cpu.kernel import Kernel
from warpfold.plan.items import ItemKernel
from warpfold.targets.host import Processor

#: These make machine code of a `Kernel`. The layers above them only decide what the kernel is, so
#: the key needs their own source and that of what they import, and no more.
_GENERATORS = ("warpfold.generate.cpu", "warpfold.targets.cpu")
_IMPORT = re.compile(rb" (warpfold\.[\w.]+)(?: import (\([^)]*|.*))?")
_SITE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def key(kernel: Kernel | ItemKernel, processor: Processor) -> str:
    numbers = {x: n for n, x in enumerate(walk(kernel.expressions))}

    def plain(part: Any) -> Any:
        if isinstance(part, Node):
            return numbers[part]
        return [type(part).__name__, *map(plain, part)] if isinstance(part, tuple) else part

    nodes = [(x.op, plain(x.args)) for x in numbers]
    description = repr((processor, plain(kernel), nodes)).encode()
    return hashlib.sha256(_compiler_version() + description).hexdigest()


def describes_this_process(imported_at: float) -> bool:
    """Not after an upgrade or an edit under a running process, nor without source files."""
    try:
        # An installer may keep a file's old time of modification, but not its time of change.
        times = [max(x.st_mtime, x.st_ctime) for x in map(os.stat, _sources())]
    except OSError:
        return False
    now = time.time()  # A file from the future only shows a wrong clock.
    return bool(times) and not any(imported_at < changed <= now for changed in times)


@functools.cache
def _sources() -> dict[str, bytes]:
    """The text of those modules, by path. They are not imported, which a cache hit must avoid."""
    sources: dict[str, bytes] = {}

    def imported_by(module: str) -> list[str]:
        stem = os.path.join(_SITE, *module.split("."))
        path = os.path.join(stem, "__init__.py") if _is_package(module) else f"{stem}.py"
        if module == "warpfold" or not os.path.isfile(path):
            return []
        with open(path, "rb") as file:
            text = sources[path] = file.read()
        found = [module.rpartition(".")[0]]
        for origin, names in _IMPORT.findall(text):
            found.append(name := origin.decode())
            if _is_package(name):
                found += (f"{name}.{x}" for x in re.findall(r"\w+", names.decode()))
        return found

    list(postorder(_GENERATORS, imported_by))
    imported_by("warpfold.runtime.compiler")  # It calls them. Its other imports make no code.
    return sources


@functools.cache
def _is_package(module: str) -> bool:
    return os.path.isdir(os.path.join(_SITE, *module.split(".")))


@functools.cache
def _compiler_version() -> bytes:
    """Changes with the source, so that an edited checkout never loads an older one's code."""
    versions = f"{llvmlite.__version__} {object.__basicsize__}".encode()
    return hashlib.sha256(b"".join([versions, *_sources().values()])).digest()
