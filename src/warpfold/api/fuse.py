"""`wf.fuse`."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from warpfold.arrays.libraries import TORCH_COMPILER, never_compiled_by_torch
from warpfold.runtime.shortcuts import MISSED, Shortcut, no_shortcut

if TYPE_CHECKING:
    from warpfold.api.explanation import Explanation
    from warpfold.fusing.rehearsal import Rehearsal
    from warpfold.fusing.repeats import Repeats

_NO_FUNCTION: Any = object()
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Fused(Generic[Parameters, Result]):
    """A function whose steps on arrays are recorded, and run as compiled kernels."""

    __qualname__: str
    #: Tells a fused function that calls this one to let it join its own steps.
    __fused__ = True

    def __init__(
        self, function: Callable[Parameters, Result], strict: bool = False, as_numpy: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self._function, self._options = function, {"is_strict": strict, "as_numpy": as_numpy}
        self._repeats: Repeats | None = None
        self._shortcut: Shortcut = no_shortcut

    def __call__(self, /, *args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        result: Result
        if TORCH_COMPILER in sys.modules or (result := self._shortcut(args, keywords)) is MISSED:
            result = self._call(args, keywords)
        return result

    @never_compiled_by_torch
    def _call(self, args: Any, keywords: Any) -> Any:
        if self._repeats is None:
            from warpfold.fusing.repeats import Repeats  # This keeps `import warpfold` quick.

            self._repeats = Repeats(self._function, **self._options)
        if (
            TORCH_COMPILER not in sys.modules
            or (result := self._shortcut(args, keywords)) is MISSED
        ):
            result, self._shortcut = self._repeats.call(args, keywords), self._repeats.shortcut
        return result

    def around(self, function: Callable[..., Any]) -> Fused[..., Any]:
        """Another function, fused with the same options."""
        return Fused(function, *self._options.values())

    def explain(self, /, *args: Parameters.args, **keywords: Parameters.kwargs) -> Explanation:
        """For people: which pass computes each source line, what is not compiled, and why.

        The function runs, up to its last kernels. Its `details` also say how passes are tiled.

        Args:
            *args: The function's arguments.
            **keywords: Its keyword arguments.

        Examples:
            >>> @wf.fuse
            ... def energy(x):
            ...     return (x * x).sum(axis=1)
            >>> "1 pass" in energy.explain(np.ones((2, 3)))
            True
        """
        from warpfold.api.explanation import explain

        return explain(self._rehearsed(args, keywords))

    def source(self, /, *args: Any, target: Any = "mlir", **keywords: Any) -> str:
        """The kernels for these arguments, as text.

        Args:
            *args: The function's arguments.
            target: "cuda", "hip", "metal", "opencl" or "wgsl" for a GPU, or "llvm" for the CPU.
                "mlir" gives the kernels of the device that the call would run on.
            **keywords: Its keyword arguments.

        Examples:
            >>> @wf.fuse
            ... def energy(x):
            ...     return (x * x).sum(axis=1)
            >>> "__global__" in energy.source(np.ones((2, 3)), target="cuda")
            True
        """
        from warpfold.api.sources import source

        return source(functools.partial(self._rehearsed, args, keywords), target)

    @never_compiled_by_torch
    def _rehearsed(self, args: Any, keywords: Any, **options: Any) -> Rehearsal:
        from warpfold.fusing.rehearsal import Rehearsal

        return Rehearsal(self._function, args, keywords, **self._options, **options)

    def __get__(self, instance: object, owner: type | None = None) -> Fused[..., Result]:
        if instance is None or isinstance(self._function, types.MethodType):
            return self
        return _Bound(self, instance)

    def __reduce__(self) -> Any:
        """A decorated function is pickled by name, as it would be without the decorator."""
        import pkgutil

        method = self._function if isinstance(self._function, types.MethodType) else None
        if method and isinstance(getattr(type(method.__self__), method.__name__, None), Fused):
            return getattr, (method.__self__, method.__name__)
        try:
            if pkgutil.resolve_name(f"{self.__module__}:{self.__qualname__}") is self:
                return self.__qualname__
        except (AttributeError, ImportError, ValueError):
            pass
        return Fused, (self._function, *self._options.values())


class _Bound(Fused[..., Any]):
    """A fused method of an object. It is made anew for each call, so it shares what was taped."""

    def __init__(self, unbound: Fused[..., Any], instance: object) -> None:
        self.__func__, self.__self__ = unbound, instance

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.__func__(self.__self__, *args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name in ("_function", "__wrapped__"):
            return types.MethodType(self.__func__._function, self.__self__)
        return getattr(self.__func__, name)

    __doc__ = property(lambda self: self.__func__.__doc__)


@overload
def fuse(
    function: Callable[Parameters, Result], *, strict: bool = False, as_numpy: bool = False
) -> Fused[Parameters, Result]: ...
@overload
def fuse(
    *, strict: bool = False, as_numpy: bool = False
) -> Callable[[Callable[Parameters, Result]], Fused[Parameters, Result]]: ...
def fuse(function: Any = _NO_FUNCTION, *, strict: bool = False, as_numpy: bool = False) -> Any:
    """Makes a function of arrays faster and more accurate, and changes nothing else.

    Its steps on arrays are recorded, and run as fused kernels when Python needs a value. A step
    that does not compile runs in the arrays' own library. Use it as `@fuse`, or with options, as
    `@fuse(strict=True)`.

    Args:
        function: Any callable. Its side effects happen once in a call.
        strict: Whether to raise `TraceError` for a step that would run in NumPy, and for a value
            that Python needs before the function returns.
        as_numpy: Whether tensors, DataArrays and other libraries' arrays follow NumPy's rules
            inside the function, and not their own. Results are still of their kind.

    Examples:
        >>> @wf.fuse
        ... def energy(x):
        ...     return (x * x).sum(axis=1)
        >>> x = np.array([[1.0, 2.0, 6.0], [4.0, 0.0, 2.0]])
        >>> energy(x)
        array([41., 20.])
    """
    return (
        functools.partial(Fused, strict=strict, as_numpy=as_numpy)
        if function is _NO_FUNCTION
        else Fused(function, strict, as_numpy)
    )
