"""`wf.fuse`."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from warpfold.arrays.libraries import never_compiled_by_torch
from warpfold.staging.staged import stage_call
from warpfold.tracing.nesting import holds_traced

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Fused(Generic[Parameters, Result]):
    """A function that is traced on every call, and runs as compiled kernels."""

    __qualname__: str

    def __init__(self, function: Callable[Parameters, Result], *bound: Any) -> None:
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {type(function).__name__}")
        # A method's signature lacks its instance.
        functools.update_wrapper(self, types.MethodType(function, *bound) if bound else function)
        self._function: Callable[..., Result] = function
        #: A method's instance, which is traced like any other argument.
        self._bound = bound

    @never_compiled_by_torch
    def __call__(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        given = self._bound + args
        if holds_traced((*given, *keywords.values())):
            return self._function(*given, **keywords)
        staged = stage_call(self._function, given, keywords)
        return cast(Result, staged.run(staged.program(), staged.arrays))

    def explain(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> str:
        """The plan for these arguments, for people: passes, loop order and bytes read."""
        from warpfold.api.inspection import explain

        return explain(stage_call(self._function, self._bound + args, keywords))

    def source(self, *args: Any, target: Any = "mlir", **keywords: Any) -> str:
        """The kernels for these arguments, as text.

        `target` is "cuda", "hip", "metal", "opencl" or "wgsl" for a GPU, or "llvm" for the CPU.
        "mlir" gives the kernels of the device that the call would run on.
        """
        from warpfold.api.inspection import source

        return source(
            functools.partial(stage_call, self._function, self._bound + args, keywords), target
        )

    def __get__(self, instance: object, owner: type | None = None) -> Fused[..., Result]:
        return self if instance is None or self._bound else Fused(self._function, instance)

    def __reduce__(self) -> Any:
        """A decorated function is pickled by name, as it would be without the decorator."""
        import pkgutil

        if self._bound:
            return getattr, (*self._bound, self._function.__name__)
        try:
            if pkgutil.resolve_name(f"{self.__module__}:{self.__qualname__}") is self:
                return self.__qualname__
        except (AttributeError, ImportError, ValueError):
            pass
        return Fused, (self._function,)


def fuse(function: Callable[Parameters, Result]) -> Fused[Parameters, Result]:
    """Compile a NumPy function into kernels that read its arrays once, with no temporaries.

    The Python function runs on every call, with stand-ins for its array arguments, so shapes,
    scalars and globals behave as usual. What cannot be compiled raises `TraceError`.
    """
    return Fused(function)
