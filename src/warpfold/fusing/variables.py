"""What a function that is being taped gets for a Python number that another call may change."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from warpfold.fusing.standins import ARITHMETIC, COMPARISONS, UNARY
from warpfold.fusing.trust import IS_INERT


class Variable:
    """Arithmetic on it goes on the tape. A use that needs its value ties the tape to that value."""

    __slots__ = ("_name", "_session", "_value")
    __array_ufunc__ = None

    def __init__(self, session: Any, name: str, value: float) -> None:
        self._session, self._name, self._value = session, name, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        getattr(type(self._value), name)  # One that it lacks says nothing of its value.
        return getattr(self._session.tape.pinned(self), name)

    def _step(self, function: Any, *others: Any) -> Any:
        return self._session.apply(function, (self, *others))

    def _reflected(self, function: Any, other: Any) -> Any:
        return self._session.apply(function, (other, self))

    def _demanding(self, function: Any, *others: Any) -> Any:
        return self._session.tape.pinned(self._step(function, *others))


_function: Any
for _function in (*(getattr(operator, f"__{x}__") for x in ARITHMETIC), divmod):
    _name = _function.__name__.rstrip("_")
    setattr(Variable, f"__{_name}__", functools.partialmethod(Variable._step, _function))
    setattr(Variable, f"__r{_name}__", functools.partialmethod(Variable._reflected, _function))
_OPERATORS = [getattr(operator, x) for x in (*UNARY, *COMPARISONS)]
for _function in (*_OPERATORS, round, math.trunc, math.floor, math.ceil):
    _method = functools.partialmethod(Variable._step, _function)
    setattr(Variable, f"__{_function.__name__}__", _method)
for _function in (bool, int, float, complex, operator.index, hash, repr, str, format):
    _method = functools.partialmethod(Variable._demanding, _function)
    setattr(Variable, f"__{_function.__name__}__", _method)
IS_INERT[Variable] = True
