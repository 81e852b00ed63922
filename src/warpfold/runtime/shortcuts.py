"""Writes a Python function that repeats one small call, in about a microsecond.

It tests its arguments and settings, allocates, and calls the kernels, with no loop and no look-up.
Its text holds only names that are made here: every value reaches it as a constant.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.runtime import options

#: Takes a call's arguments and keywords. It gives `MISSED` unless they are those that it knows.
Shortcut = Callable[[Sequence[Any], Mapping[str, Any]], Any]
MISSED = object()
#: A call with more arguments, arrays or launches than this would gain little, for a long text.
MOST_PARTS = 32


def no_shortcut(args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    return MISSED


def as_tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class Writer:
    def __init__(
        self, args: Sequence[Any], keywords: Mapping[str, Any], varying: Collection[int] = ()
    ) -> None:
        """Begins a function for these arguments, or for any arrays that are laid out like them.

        Those in the places `varying` may have any value of their type.
        """
        self._constants: list[Any] = []
        self._lines: list[str] = []
        given = [*args, *keywords.values()]
        #: The name of each argument, with the keywords last.
        self.arguments = [f"argument{at}" for at in range(len(given))]
        names = f"tuple(keywords) == {self.name(tuple(keywords))}" if keywords else "not keywords"
        self.require(f"len(args) == {len(args)} and {names}")
        self.add(f"{as_tuple(self.arguments[: len(args)])} = args")
        if keywords:
            self.add(f"{as_tuple(self.arguments[len(args) :])} = keywords.values()")
        arrays: dict[str, Any] = {}
        for at, (name, value) in enumerate(zip(self.arguments, given, strict=True)):
            self.require((self._is_kind if at in varying else self._is_like)(name, value))
            if type(value) is np.ndarray:
                for other, earlier in arrays.items():
                    self.require(f"{name} {'is' if earlier is value else 'is not'} {other}")
                arrays[name] = value
        self.require(f"{self.name(options.chosen_placement)}() == {self.name(options.placement())}")
        self.require(f"{self.name(options.DEVICE_KEY)} not in {self.name(options.ENVIRONMENT)}")

    def _is_kind(self, name: str, value: Any) -> str:
        return f"type({name}) is {self.name(type(value))}"

    def _is_like(self, name: str, value: Any) -> str:
        is_kind = self._is_kind(name, value)
        if type(value) is np.ndarray:
            return (
                f"{is_kind} and {name}.dtype is {self.name(value.dtype)} "
                f"and {name}.shape == {self.name(value.shape)} "
                f"and {name}.strides == {self.name(value.strides)}"
            )
        if type(value) in (tuple, list):
            items = (self._is_like(f"{name}[{at}]", x) for at, x in enumerate(value))
            return " and ".join([is_kind, f"len({name}) == {len(value)}", *items])
        # Equal zeros can differ in sign, and so can the parts of equal complex numbers.
        if isinstance(value, int | float | str | np.integer | np.floating) and value:
            return f"{is_kind} and {name} == {self.name(value)}"
        return f"{name} is {self.name(value)}"

    def name(self, constant: Any) -> str:
        self._constants.append(constant)
        return f"constant{len(self._constants) - 1}"

    def call(self, function: Callable[..., Any], *constants: Any) -> str:
        return f"{self.name(function)}({', '.join(map(self.name, constants))})"

    def add(self, statement: str) -> None:
        self._lines.append(statement)

    def let(self, expression: str) -> str:
        name = f"value{len(self._lines)}"
        self.add(f"{name} = {expression}")
        return name

    def require(self, condition: str) -> None:
        self.add(f"if not ({condition}): return MISSED")

    def returning(self, expression: str) -> Shortcut:
        body = "\n        ".join([*self._lines, f"return {expression}"])
        return _maker(len(self._constants), body)(*self._constants)


@functools.lru_cache(maxsize=256)
def _maker(count: int, body: str) -> Callable[..., Shortcut]:
    constants = ", ".join(f"constant{at}" for at in range(count))
    text = f"def make({constants}):\n    def shortcut(args, keywords):\n        {body}\n"
    found: dict[str, Any] = {"MISSED": MISSED}
    exec(compile(f"{text}    return shortcut", "<warpfold shortcut>", "exec"), found)
    make: Callable[..., Shortcut] = found["make"]
    return make
