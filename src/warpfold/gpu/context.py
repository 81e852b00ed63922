"""The kernel that is being compiled."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from warpfold.gpu.reads import Reads
from warpfold.ir.dialects.gpu import FuncOp
from warpfold.ir.location import LocatedError


class CompileError(LocatedError):
    """A kernel's Python cannot be compiled. `location` is the expression or statement at fault.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[0] = missing
        >>> try:
        ...     example(np.ones(4), block=1)
        ... except gpu.CompileError as error:
        ...     print(error.message)
        'missing' is not defined
    """

    section = "a-kernel-does-not-compile"


@dataclass
class Compilation:
    function: FuncOp
    block: tuple[int, int, int]
    warp_size: int
    #: Calls a user's function as the kernel would: (function, *arguments) -> result.
    call: Callable[..., Any]
    #: Every look-up outside the kernel goes through it.
    reads: Reads
    #: How many calls are being inlined.
    depth: int = 0

    @property
    def threads(self) -> int:
        return math.prod(self.block)


_current: ContextVar[Compilation] = ContextVar("compilation")


@contextmanager
def compiling(compilation: Compilation) -> Iterator[None]:
    token = _current.set(compilation)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> Compilation:
    compilation = _current.get(None)
    if compilation is None:
        raise RuntimeError("this works only inside a function marked @gpu.kernel")
    return compilation
