"""Writes a Python function that repeats one small call, in about a microsecond.

It tests its arguments and settings, allocates, and calls the kernels, with no loop and no look-up.
Its text holds only names that are made here: every value reaches it as a constant.
"""

from __future__ import annotations

import functools
import re
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.runtime import journal, options

#: Takes a call's arguments and keywords. It gives `MISSED` unless they are those that it knows.
Shortcut = Callable[[Sequence[Any], Mapping[str, Any]], Any]
MISSED = object()
#: A call with more arguments, arrays or launches than this would gain little, for a long text.
MOST_PARTS = 32


def no_shortcut(args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    return MISSED


def as_tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def exactly(value: Any) -> tuple[Any, ...]:
    """Keeps apart the values that compare equal, such as 0, False, 0.0 and -0.0."""
    if type(value) is np.timedelta64:  # An hour is equal to 60 minutes.
        return value.dtype.str, value.tobytes()
    is_inexact = isinstance(value, float | complex | np.inexact)
    return type(value), np.array(value).tobytes() if is_inexact else value


class Writer:
    def __init__(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        """Begins a function for so many arguments, these keywords, and the present options."""
        self._constants: list[Any] = []
        self._lines: list[str] = []
        #: How many of the lines give `MISSED` for an error.
        self._tentative = 0
        #: How many lines there are up to the last test.
        self._tested = 0
        #: The lines that save what a write to an argument is about to replace.
        self._savings: list[int] = []
        #: How many tests there are of more than a value's class.
        self.test_count = 0
        #: The name of each argument, with the keywords last.
        self.arguments = [f"argument{at}" for at in range(len(args) + len(keywords))]
        names = f"tuple(keywords) == {self.name(tuple(keywords))}" if keywords else "not keywords"
        self.require(f"len(args) == {len(args)} and {names}")
        self.add(f"{as_tuple(self.arguments[: len(args)])} = args")
        if keywords:
            self.add(f"{as_tuple(self.arguments[len(args) :])} = keywords.values()")
        placement = self.name(options.placement())
        if options.DEVICE_KEY in options.ENVIRONMENT:
            self.require(f"{self.call(options.placement)} == {placement}")
        else:
            self.require(f"{self.call(options.chosen_placement)} == {placement}")
            self.require(f"{self.name(options.DEVICE_KEY)} not in {self.name(options.ENVIRONMENT)}")

    @property
    def length(self) -> int:
        return len(self._lines)

    def require_kind(self, expression: str, value: Any) -> None:
        self._miss_if(f"type({expression}) is not {self.name(type(value))}")

    def require_like(self, expression: str, value: Any) -> None:
        """Tests for this value, or for any array that is laid out like it."""
        if value is None or isinstance(value, bool | np.bool_ | type):
            self.require(f"{expression} is {self.name(value)}")
            return
        name = self.let(expression)
        self.require_kind(name, value)
        if type(value) is np.ndarray:
            dtype = self.name(value.dtype)
            self.require(
                f"({name}.dtype is {dtype} or {name}.dtype == {dtype}) "
                f"and {name}.shape == {self.name(value.shape)} "
                f"and {name}.strides == {self.name(value.strides)}"
            )
        elif type(value) in (tuple, list):
            self.require(f"len({name}) == {len(value)}")
            for at, item in enumerate(value):
                self.require_like(f"{name}[{at}]", item)
        elif type(value) is np.timedelta64:
            self.require(f"{self.name(exactly)}({name}) == {self.name(exactly(value))}")
        elif isinstance(value, float | complex | np.inexact):
            # Equal zeros can differ in sign, and a NaN is equal to nothing.
            is_usual = value.imag == 0 and value == value != 0 and np.isrealobj(value)
            known = self.name(value)
            alike = f"{self.name(exactly)}({name}) == {self.name(exactly(value))}"
            self.require(f"{name} == {known}" if is_usual else f"{name} is {known} or {alike}")
        else:
            self.require(f"{name} == {self.name(value)}")

    def name(self, constant: Any) -> str:
        self._constants.append(constant)
        return f"constant{len(self._constants) - 1}"

    def call(self, function: Callable[..., Any], *constants: Any) -> str:
        return f"{self.name(function)}({', '.join(map(self.name, constants))})"

    def add(self, statement: str) -> None:
        self._lines.append(statement)

    def let(self, expression: str) -> str:
        if expression.isidentifier():
            return expression
        name = f"value{len(self._lines)}"
        self.add(f"{name} = {expression}")
        return name

    def require(self, condition: str) -> None:
        self.test_count += 1
        self._miss_if(f"not ({condition})")

    def _miss_if(self, condition: str) -> None:
        self.add(f"if {condition}: return MISSED")
        self._tested = len(self._lines)

    def save(self, target: str, key: str) -> None:
        """Call it before a write to `target[key]`, which a later miss has to take back."""
        self._savings.append(len(self._lines))
        self.add(f"journal.append(saved({target}, {key}))")

    def miss_on_error(self, *, may_be_caught: bool) -> None:
        """Lets an error in the lines so far give `MISSED`, so that the function itself meets it.

        If it would only pass the error on, that is not worth saving arrays for.
        """
        self._tentative = self._savings[0] if self._savings and not may_be_caught else self.length

    def returning(self, expression: str) -> Shortcut:
        tentative = max(self._tentative, self._tested)
        final = {at for at in self._savings if at >= tentative}  # Nothing takes these back.
        lines = (
            *(x for at, x in enumerate(self._lines) if at not in final),
            f"return {expression}",
        )
        code = _compiled(lines, tentative, has_journal=len(final) < len(self._savings))
        constants = {f"constant{at}": x for at, x in enumerate(self._constants)}
        constants |= {"MISSED": MISSED, "saved": journal.saved, "undo": journal.undo}
        return types.FunctionType(code.replace(), constants)  # Each learns its own constants.


@functools.lru_cache(maxsize=256)
def _compiled(lines: tuple[str, ...], tentative: int, *, has_journal: bool) -> types.CodeType:
    # A value is let go after its last use, so that a long call works in little memory.
    last_uses = {
        name: at for at, line in enumerate(lines) for name in re.findall(r"value\d+", line)
    }
    steps = [[line] for line in lines]
    for name, at in last_uses.items():
        steps[at] += [f"del {name}"] * (at < len(lines) - 1)
    tried = [f"    {line}" for step in steps[:tentative] for line in step]
    tried = ["try:", *tried, "except Exception: return MISSED"]
    if has_journal:
        tried = ["journal = []", *tried, "else: journal.clear()", "finally: undo(journal)"]
    rest = [line for step in steps[tentative:] for line in step]
    text = "\n    ".join(["def shortcut(args, keywords):", *tried, *rest])
    constants = compile(text, "<warpfold shortcut>", "exec").co_consts
    return next(x for x in constants if isinstance(x, types.CodeType))
