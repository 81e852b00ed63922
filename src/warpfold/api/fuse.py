"""`wf.fuse`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from warpfold.api.staging import holds_traced, stage_call
from warpfold.runtime import compiler
from warpfold.runtime.program import plan_for

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Fused(Generic[Parameters, Result]):
    """A function that is traced on every call, and runs as compiled kernels."""

    __qualname__: str

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self._function = function

    def __call__(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if holds_traced((*args, *keywords.values())):
            return self._function(*args, **keywords)
        staged = stage_call(self._function, args, keywords)
        return cast(Result, staged.run(staged.program(), staged.arrays))

    def explain(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> str:
        """The plan for these arguments, for people: passes, loop order and bytes read."""
        from warpfold.plan.explain import explain

        return explain(plan_for(stage_call(self._function, args, keywords).outputs))

    def source(self, *args: Any, target: str = "mlir", **keywords: Any) -> str:
        """The kernels for these arguments, as "mlir" or "llvm" text."""
        plan = plan_for(stage_call(self._function, args, keywords).outputs)
        return compiler.source([launch.kernel for launch in plan.launches], target)

    def __get__(self, instance: object, owner: type | None = None) -> Fused[..., Result]:
        if instance is None:
            return self
        return Fused(self._function.__get__(instance, owner))

    def __reduce__(self) -> Any:
        """A decorated function is pickled by name, as it would be without the decorator."""
        import pkgutil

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
