"""Finds how a pure function uses its float arguments, so that a call is repeated for any values.

The function is traced once more, with a `Variable` for each such float. Arithmetic on one is noted
as a formula, and it may be an operand of an elementwise step. Any other use could make the steps
depend on its value, and ends the attempt. No result comes from this trace.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from warpfold.fusing.purity import float_mode
from warpfold.fusing.standins import LAZY, Keywords, Method
from warpfold.fusing.trust import IS_INERT
from warpfold.graph.dtypes import Array, DType
from warpfold.tracing.trace import typed_scalar

FLOATS = (float, np.float32, np.float64)
_NUMBERS = (int, np.int32, np.int64, *FLOATS)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow")
_REFLECTED = {
    getattr(operator, name): getattr(operator, other)
    for name, other in map(str.split, ("lt gt", "le ge", "gt lt", "ge le", "eq eq", "ne ne"))
}
#: With ufuncs, these are the steps whose rules take a number as they take an array of it.
_STEPS = {
    *(getattr(operator, f"{prefix}{x}") for x in _ARITHMETIC for prefix in ("", "i")),
    *_REFLECTED,
    *(np.where, np.clip),
}
#: Their rules treat some exponents apart.
_POWERS = (operator.pow, operator.ipow, np.power)


class Observed(BaseException):
    """A variable's value was needed. The function's own handlers must not catch this."""


class Formulas:
    """Makes the kernels' scalars from a call's arguments. Each formula adds one more value."""

    def __init__(self, argument_count: int, varying: Collection[int]) -> None:
        """`varying` has the places of the arguments that become variables."""
        self._count, self.varying, self.is_observed = argument_count, varying, False
        self._mode = float_mode(None)
        #: Each has a function of all the values so far, and the type that it gave.
        self._formulas: list[tuple[Callable[[list[Any]], Any], type]] = []
        #: Each has the place of a value, and the dtype that a kernel takes it in.
        self._scalars: list[tuple[int, DType]] = []
        #: The scalars of the trace, in the same order.
        self.arrays: list[Array] = []

    def with_variables(self, given: Sequence[Any]) -> list[Any]:
        return [Variable(self, at, x) if at in self.varying else x for at, x in enumerate(given)]

    def evaluate(self, given: Sequence[Any]) -> list[Array] | None:
        """None if Python would raise, or would not get a float."""
        values = list(given)
        for formula, kind in self._formulas:
            try:
                values.append(formula(values))
            except Exception:
                return None
            if type(values[-1]) is not kind:
                return None
        return [typed_scalar(values[at], dtype) for at, dtype in self._scalars]

    def observe(self) -> NoReturn:
        self.is_observed = True
        raise Observed

    def derived(self, function: Callable[..., Any], *args: Any) -> Variable:
        """A pure function of variables and numbers."""
        if not all(type(x) is Variable or type(x) in _NUMBERS for x in args):
            self.observe()
        try:
            result = function(*(x._value if type(x) is Variable else x for x in args))
        except Exception:
            self.observe()  # The function may catch it, and go another way.
        # A formula runs in the caller's float mode, which NumPy's scalars follow.
        is_in_own_mode = type(result) is not float and float_mode(None) is not self._mode
        if type(result) not in FLOATS or is_in_own_mode:
            self.observe()
        operands = [(x._place, None) if type(x) is Variable else (None, x) for x in args]

        def formula(values: list[Any]) -> Any:
            return function(*[x if at is None else values[at] for at, x in operands])

        self._formulas.append((formula, type(result)))
        return Variable(self, self._count + len(self._formulas) - 1, result)

    def apply(
        self, step: Callable[..., Any], function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        """Hands a step on to `step`, with a 0-d array for each of its variables."""
        operands = [*args, *keywords.values()]
        arrays = [x for x in operands if issubclass(type(x), (*LAZY, np.ndarray, np.generic))]
        if type(function) is np.ufunc and not keywords and LAZY.isdisjoint(map(type, args)):
            return self.derived(function, *args)
        first = operands[0]
        if function in _REFLECTED and type(first) is Variable and type(first._value) is float:
            function, args = _REFLECTED[function], args[::-1]  # As Python does.
        is_clip = type(function) is Method and function.name == "clip"
        is_exponent = function in _POWERS and type(args[-1]) is Variable
        if is_exponent or not (type(function) is np.ufunc or is_clip or function in _STEPS):
            self.observe()

        def passed(value: Any) -> Any:
            if type(value) is not Variable:
                return value
            dtype = np.result_type(*(x.dtype for x in arrays), value._value)
            self._scalars.append((value._place, dtype))
            self.arrays.append(typed_scalar(value._value, dtype))
            return self.arrays[-1]

        return step(function, [*map(passed, args)], {x: passed(y) for x, y in keywords.items()})


def are_among(args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    return Variable in map(type, (*args, *keywords.values()))


def converted(function: Any, args: Sequence[Any]) -> Any:
    """The result of `float`, or of a function of the math module, on variables."""
    formulas = next(x._formulas for x in args if type(x) is Variable)
    if function is not float and getattr(function, "__self__", None) is not math:
        formulas.observe()
    return formulas.derived(function, *args)


class Variable:
    __slots__ = ("_formulas", "_place", "_value")
    __array_ufunc__ = None

    def __init__(self, formulas: Formulas, place: int, value: Any) -> None:
        self._formulas, self._place, self._value = formulas, place, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def _observe(self, *args: Any, **keywords: Any) -> NoReturn:
        self._formulas.observe()

    def _derive(self, function: Callable[..., Any], *others: Any) -> Variable:
        return self._formulas.derived(function, self, *others)

    def _derive_reflected(self, function: Callable[..., Any], other: Any) -> Variable:
        return self._formulas.derived(function, other, self)


for _name in (*_ARITHMETIC, "neg", "pos", "abs"):
    _function = getattr(operator, _name)
    setattr(Variable, f"__{_name}__", functools.partialmethod(Variable._derive, _function))
    if _name in _ARITHMETIC:
        _reflected = functools.partialmethod(Variable._derive_reflected, _function)
        setattr(Variable, f"__r{_name}__", _reflected)
# All that a float can do besides. NumPy's scalars can do more, but only through these.
_OTHERS = """getattr bool hash repr str format float int index complex round trunc floor ceil
eq ne lt le gt ge mod rmod floordiv rfloordiv divmod rdivmod getitem reduce_ex"""
for _name in _OTHERS.split():
    setattr(Variable, f"__{_name}__", Variable._observe)
IS_INERT[Variable] = True
