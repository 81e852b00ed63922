"""Puts real arrays in the place of the stand-ins that a function has stored or returned."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import operator
import sys
import types
from collections.abc import Callable, Container, Iterable
from typing import Any

from warpfold.fusing.standins import LAZY, Lazy

_SKIPPED = frozenset((int, float, bool, str, type(None), types.ModuleType, type))


class Holders:
    """The containers and objects that the function has stored to. Each may hold a stand-in."""

    def __init__(self) -> None:
        self._by_id: dict[int, Any] = {}

    def add(self, holder: Any) -> None:
        self._by_id[id(holder)] = holder

    def drop_unreachable(self) -> None:
        """Lets go of those that nothing else refers to, and so of the stand-ins in them."""
        # The two references are the dict's and getrefcount's own.
        while dead := [key for key in self._by_id if sys.getrefcount(self._by_id[key]) <= 2]:
            for key in dead:
                del self._by_id[key]

    def replace_all(self, convert: Callable[[Lazy], Any], is_done: Callable[[], bool]) -> None:
        """Replaces the stand-ins in every holder, newest items first, until none is left."""
        replacer = _Replacer(self._by_id, convert, None, is_done)
        for holder in list(self._by_id.values()):
            if not is_done():
                replacer.replaced(holder)

    def replaced(self, value: Any, convert: Callable[[Lazy], Any], most: int | None = None) -> Any:
        """The value with its stand-ins converted: in place where it can change, else in a copy.

        Of each list and dict, only the last `most` items are looked at.
        """
        return _Replacer(self._by_id, convert, most, bool).replaced(value)


class _Replacer:
    def __init__(
        self,
        holders: Container[int],
        convert: Callable[[Lazy], Any],
        most: int | None,
        is_done: Callable[[], bool],
    ) -> None:
        self._holders, self._convert, self._most, self._is_done = holders, convert, most, is_done
        self._seen = set[int]()

    def replaced(self, value: Any) -> Any:
        kind = type(value)
        if kind in LAZY:
            return self._convert(value)
        if kind in _SKIPPED or id(value) in self._seen:
            return value
        if issubclass(kind, tuple):
            items = [*map(self.replaced, value)]
            if all(map(operator.is_, items, value)):
                return value
            return tuple.__new__(kind, items)
        self._seen.add(id(value))
        if issubclass(kind, dict):
            self._replace_items(value, list(itertools.islice(reversed(value), self._most)))
        elif issubclass(kind, list | collections.deque):
            self._replace_items(value, range(len(value))[::-1][: self._most])
        elif id(value) in self._holders or dataclasses.is_dataclass(kind):
            self._replace_attributes(value)
        return value

    def _replace_items(self, container: Any, keys: Iterable[Any]) -> None:
        for key in keys:
            if (new := self.replaced(container[key])) is not container[key]:
                container[key] = new
                if self._is_done():
                    return

    def _replace_attributes(self, holder: Any) -> None:
        if type(holder) is types.FunctionType:  # It has set globals, or variables of its closure.
            names = holder.__globals__
            self._replace_items(names, names.keys() & holder.__code__.co_names)
            for cell in holder.__closure__ or ():
                with contextlib.suppress(ValueError):  # The variable is not set.
                    cell.cell_contents = self.replaced(cell.cell_contents)
        self.replaced(getattr(holder, "__dict__", None))
        for base in type(holder).__mro__:
            for slot in vars(base).values() if "__slots__" in vars(base) else ():
                if type(slot) is types.MemberDescriptorType and hasattr(holder, slot.__name__):
                    slot.__set__(holder, self.replaced(slot.__get__(holder)))
