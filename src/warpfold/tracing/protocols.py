"""NumPy's protocols on a stand-in: operators, methods and functions look up the trace's rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np

from warpfold.graph.dtypes import BOOL
from warpfold.tracing.errors import OUTSIDE, call_as_numpy, cannot_compile
from warpfold.tracing.trace import Trace

Array = TypeVar("Array")
_METHODS = (
    "sum prod mean var std min max argmin argmax cumsum cumprod any all clip round dot squeeze "
    "swapaxes copy take repeat searchsorted"
)


class Operator(Protocol):
    """The type of an operator's method, which gives an array of the class it is called on."""

    def __get__(self, instance: Array, owner: Any = None) -> Callable[..., Array]: ...


def _operator(ufunc: np.ufunc) -> Operator:
    return lambda self, *other: self.trace.frontend.ufunc(ufunc, self, *other, is_operator=True)


def _operators(ufunc: np.ufunc) -> tuple[Operator, ...]:
    """The plain, reflected and in-place forms of a binary operator."""

    def reflected(self: Any, other: Any) -> Any:
        return self.trace.frontend.ufunc(ufunc, other, self, is_operator=True)

    def in_place(self: Any, other: Any) -> Any:
        out = None if self.is_scalar() else (self,)
        return self.trace.frontend.ufunc(ufunc, self, other, out=out)

    return _operator(ufunc), reflected, in_place


class _OnClassOnly:
    """A method that reads as None on an instance.

    Ufuncs look for `__array_ufunc__` on the class. The operators of numpy.ma look on the instance,
    and leave `masked + traced` to ours only if they find None.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._function if instance is None else None


class NumpyProtocols:
    """The base of `Traced`. Each protocol finds a rule in the trace's front end, or refuses."""

    __slots__ = ()
    trace: Trace
    __hash__ = None  # type: ignore[assignment]
    # Above a DataFrame's, whose operators then leave `frame + traced` to ours.
    __pandas_priority__ = 5000

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")

        def refuse(*args: Any, **keywords: Any) -> NoReturn:
            is_swap = name == "byteswap"
            remedy = "Leave it out: both byte orders are read in place." if is_swap else OUTSIDE
            raise cannot_compile(f"ndarray.{name}", remedy)

        # A method fails only when called, so that `hasattr` works as on an array.
        return refuse if callable(getattr(np.ndarray, name)) else refuse()

    @_OnClassOnly
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        frontend = self.trace.frontend
        if method != "__call__":
            rule = frontend.rules.get(getattr(np.ufunc, method))
        elif ufunc in frontend.rules:
            return self.__array_function__(ufunc, (), inputs, keywords)
        else:
            rule = frontend.ufunc
        if not rule:
            raise cannot_compile(f"np.{ufunc.__name__}.{method}", OUTSIDE)
        return call_as_numpy(ufunc.__name__, rule, (ufunc, *inputs), keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if not (rule := self.trace.frontend.rules.get(function)):
            module = function.__module__.replace("numpy", "np")
            raise cannot_compile(f"{module}.{function.__name__}", OUTSIDE)
        return call_as_numpy(function.__name__, rule, args, keywords)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        # NumPy comes here for `table[i]` too, and gives no way to tell the two apart.
        if self.dtype.kind in "iu":
            raise cannot_compile(
                "a list of traced values as an array, np.asarray or np.array of one, or indexing "
                "an ordinary array by one",
                "Use np.stack([a, b]) for a list, and x.astype(dtype) or x.copy() for a "
                "conversion. Pass an indexed array as an argument of the fused function.",
            )
        raise cannot_compile(
            "a list of traced values as an array, or np.asarray or np.array of one",
            "Use np.stack([a, b]) for a list. Leave a conversion out, or use x.astype(dtype).",
        )

    def __bool__(self) -> NoReturn:
        raise cannot_compile(
            "`if`, `while`, `and`, `or`, min() or max() on a value that depends on the data",
            "Use np.where, &, |, np.minimum or np.maximum, or decide outside the fused function.",
        )

    def __format__(self, specification: str) -> str:
        return self._as_number() if specification else repr(self)

    def _as_number(self) -> NoReturn:
        raise cannot_compile(
            "a conversion to a Python number, such as float(x), int(x) or math.sqrt(x)",
            "Use x.astype(...) and NumPy's functions, or convert the fused function's result.",
        )

    __float__ = __int__ = __complex__ = _as_number

    def __index__(self) -> NoReturn:
        raise cannot_compile(
            "a traced value as a length, as the bound of a slice, or as an index into a list",
            "For x[:i], use where=np.arange(len(x)) < i or np.where. For a list, pass it to the "
            "fused function as an array.",
        )

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)

    def __matmul__(self, other: Any) -> Any:
        return self.trace.frontend.rules[np.matmul](self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.trace.frontend.rules[np.matmul](other, self)

    def __pow__(self, exponent: Any) -> Any:
        # NumPy's operator squares an array itself, which gives a bool array another dtype.
        if type(exponent) is int and exponent == 2 and self.dtype == BOOL and self.shape:
            return self.trace.frontend.ufunc(np.square, self)
        return self.trace.frontend.ufunc(np.power, self, exponent, is_operator=True)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __rpow__, __ipow__ = _operators(np.power)[1:]
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)


def _method(function: Any) -> Callable[..., Any]:
    return lambda *args, **keywords: args[0].__array_function__(function, (), args, keywords)


for _name in _METHODS.split():
    setattr(NumpyProtocols, _name, _method(getattr(np, _name)))
