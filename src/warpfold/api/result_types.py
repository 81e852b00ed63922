"""What type checkers and editors see of the public functions. Nothing here changes a call.

A function answers in the kind of its first argument. For a plain NumPy array the result has
NumPy's type. For a masked array, a tensor, a Dask array or any other, it is `Any`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

if TYPE_CHECKING:
    import numpy as np

    from warpfold.reducers.custom import Reducer

    #: The parameters after those that decide the result's type.
    Rest = ParamSpec("Rest")
    Result = TypeVar("Result", covariant=True)

    Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
    Masked = np.ma.MaskedArray[Any, Any]
    #: With no axis left it is a scalar. `Any` stands for that, so that it need not be ruled out.
    Reduced = Array | Any
    #: `Any` stands for a bool, a date or a time span, which such input can give.
    Number = np.number[Any] | Any

    class Statistics(tuple[Reduced, ...]):
        """A named tuple, with a field for each statistic that was asked for."""

        count: Reduced  # type: ignore[assignment]

        def __getattr__(self, statistic: str) -> Reduced: ...
        def _asdict(self) -> dict[str, Reduced]: ...

    class InKind(Protocol[Rest, Result]):
        @overload
        def __call__(self, x: Masked, /, *args: Rest.args, **keywords: Rest.kwargs) -> Any: ...
        @overload
        def __call__(self, x: Array, /, *args: Rest.args, **keywords: Rest.kwargs) -> Result: ...
        @overload
        def __call__(self, x: object, /, *args: Rest.args, **keywords: Rest.kwargs) -> Any: ...

    class Reduction(Protocol[Rest, Result]):
        """`Result` is the scalar that a whole array gives."""

        @overload
        def __call__(self, a: Masked, /, *args: Rest.args, **keywords: Rest.kwargs) -> Any: ...
        @overload
        def __call__(self, a: Array, /) -> Result: ...
        @overload
        def __call__(self, a: Array, /, *args: Rest.args, **keywords: Rest.kwargs) -> Reduced: ...
        @overload
        def __call__(self, a: object, /, *args: Rest.args, **keywords: Rest.kwargs) -> Any: ...

    class OfStatistics(Protocol[Rest]):
        @overload
        def __call__(
            self,
            x: Masked,
            statistics: str | Sequence[str] | Reducer,
            *args: Rest.args,
            **keywords: Rest.kwargs,
        ) -> Any: ...
        @overload
        def __call__(
            self, x: Array, statistics: str, *args: Rest.args, **keywords: Rest.kwargs
        ) -> Reduced: ...
        @overload
        def __call__(
            self,
            x: Array,
            statistics: list[str] | tuple[str, ...],
            *args: Rest.args,
            **keywords: Rest.kwargs,
        ) -> Statistics: ...
        @overload
        def __call__(
            self,
            x: object,
            statistics: str | Sequence[str] | Reducer,
            *args: Rest.args,
            **keywords: Rest.kwargs,
        ) -> Any: ...


def gives_array(function: Callable[Concatenate[Any, Rest], Any]) -> InKind[Rest, Array]:
    return cast("InKind[Rest, Array]", function)


def gives_arrays(
    function: Callable[Concatenate[Any, Rest], Any],
) -> InKind[Rest, tuple[Reduced, ...]]:
    return cast("InKind[Rest, tuple[Reduced, ...]]", function)


def gives_pair(
    function: Callable[Concatenate[Any, Rest], Any],
) -> InKind[Rest, tuple[Array, Array]]:
    return cast("InKind[Rest, tuple[Array, Array]]", function)


def gives_reduced(function: Callable[Concatenate[Any, Rest], Any]) -> InKind[Rest, Reduced]:
    return cast("InKind[Rest, Reduced]", function)


def gives_numbers(function: Callable[Concatenate[Any, Rest], Any]) -> Reduction[Rest, Number]:
    return cast("Reduction[Rest, Number]", function)


def gives_integers(function: Callable[Concatenate[Any, Rest], Any]) -> Reduction[Rest, np.int64]:
    return cast("Reduction[Rest, np.int64]", function)


def gives_bools(function: Callable[Concatenate[Any, Rest], Any]) -> Reduction[Rest, np.bool]:
    return cast("Reduction[Rest, np.bool]", function)


def gives_statistics(function: Callable[Concatenate[Any, Any, Rest], Any]) -> OfStatistics[Rest]:
    return cast("OfStatistics[Rest]", function)
