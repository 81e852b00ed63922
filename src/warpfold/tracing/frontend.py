"""How a trace reaches the rules that give meaning to calls on its stand-ins.

Those rules are written with stand-ins, so they are handed to the trace and not imported here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np

from warpfold.graph.dtypes import DType

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Rules(dict[Any, Callable[..., Any]]):
    """For each function of a library, such as `np.sum` or `np.ufunc.reduce`, how to trace it."""

    def implements(self, *functions: Any) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(functions, rule))
            return rule

        return register


class Kind(Protocol):
    """Masked or complex arrays: the primitive steps, for operands of which some are of this kind.

    Views need nothing more, and every other function is made of these steps and of statistics.
    """

    def converted(self, trace: Any, value: Any, dtype: DType) -> Any: ...
    def ufunc(self, trace: Any, call: UfuncCall) -> Any: ...
    def where(self, trace: Any, condition: Any, x: Any, y: Any) -> Any: ...
    def concatenate(self, arrays: Sequence[Any], axis: int | None, dtype: Any) -> Any: ...
    def assign(self, target: Any, key: Any, value: Any) -> None: ...


class UfuncCall(NamedTuple):
    ufunc: np.ufunc
    inputs: Sequence[Any]
    dtype: Any
    casting: Any
    #: numpy.ma masks more for `a / b` than for np.divide.
    is_operator: bool


def _plain_only(*values: Any, **keywords: Any) -> NoReturn:
    raise AssertionError("this trace has only plain real values")


class Frontend(NamedTuple):
    #: Traces a call of any elementwise ufunc.
    ufunc: Callable[..., Any]
    rules: Rules
    #: Gives the stand-in for a masked, complex or time array that is not traced yet.
    enter: Callable[..., Any] = _plain_only
    #: Gives the kind that takes over a step on these operands.
    kind_of: Callable[..., Kind] = _plain_only
    #: The only rules that dates and time spans may reach.
    time_rules: Rules = Rules()
