"""Puts real arrays in the place of the stand-ins that a function has stored or returned."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Sized
from typing import Any

from warpfold.fusing.standins import LAZY, Lazy

_SKIPPED = frozenset((int, float, bool, str, type(None)))
# Going through this many items in each round of a loop is cheap. More would be quadratic.
_FEW = 64


class Holders:
    """The containers and objects that the function has stored to. Each may hold a stand-in."""

    def __init__(self) -> None:
        self._by_id: dict[int, Any] = {}
        #: How many items at the start of a long container are known to hold no stand-in.
        self._clean: dict[int, int] = {}

    def add(self, holder: Any, *, at_end: bool = False) -> None:
        """Notes a holder that is about to be stored to. `at_end` says that it is appended to."""
        self._by_id[id(holder)] = holder
        if (clean := self._clean.pop(id(holder), None)) and at_end:
            self._clean[id(holder)] = min(clean, len(holder))

    def drop_unreachable(self) -> None:
        """Forgets the latest holders that nothing else refers to, and so their stand-ins."""
        held = self._by_id
        # The two references are the dict's and getrefcount's own.
        while dead := [
            key for key in itertools.islice(reversed(held), _FEW) if sys.getrefcount(held[key]) <= 2
        ]:
            for key in dead:
                del held[key]
                self._clean.pop(key, None)

    def replace_all(self, convert: Callable[[Lazy], Any], is_done: Callable[[], bool]) -> None:
        """Replaces the stand-ins in every holder, newest items first, until none is left."""
        replacer = _Replacer(self._by_id, convert, is_done=is_done)
        for holder in list(self._by_id.values()):
            if not is_done():
                replacer.replaced(holder)

    def replaced(self, value: Any, convert: Callable[[Lazy], Any]) -> Any:
        """The value with its stand-ins converted: in place where it can change, else in a copy."""
        return _Replacer(self._by_id, convert).replaced(value)

    def replaced_lately(self, value: Any, convert: Callable[[Lazy], Any]) -> Any:
        """As `replaced`, but skips the start of a long container that an earlier call went through.

        Else a loop that hands a growing list to a function would take quadratic time.
        """
        return _Replacer(self._by_id, convert, clean=self._clean).replaced(value)


def with_items(old: Any, items: list[Any]) -> Any:
    """A tuple of the same class and attributes, or itself if the items are the same."""
    if all(map(operator.is_, items, old)):
        return old
    if hasattr(old, "n_fields"):  # A struct sequence, such as what torch.max gives.
        return type(old)(items)
    new = tuple.__new__(type(old), items)
    getattr(new, "__dict__", {}).update(getattr(old, "__dict__", {}))
    return new


class _Replacer:
    def __init__(
        self,
        holders: dict[int, Any],
        convert: Callable[[Lazy], Any],
        *,
        is_done: Callable[[], bool] = bool,
        clean: dict[int, int] | None = None,
    ) -> None:
        self._holders, self._convert, self._is_done = holders, convert, is_done
        self._clean, self._seen, self._waiting = clean, set[int](), list[Any]()

    def replaced(self, value: Any) -> Any:
        value = self._visit(value)
        while self._waiting:
            self._replace_within(self._waiting.pop())
        return value

    def _visit(self, value: Any) -> Any:
        """Queues mutable values, so that a long chain of objects needs no recursion."""
        kind = type(value)
        if kind in LAZY:
            return self._convert(value)
        if kind in _SKIPPED or id(value) in self._seen:
            return value
        if issubclass(kind, tuple):
            self._visit(getattr(value, "__dict__", None))
            return with_items(value, [*map(self._visit, value)])
        if kind is frozenset:
            items = [*map(self._visit, value)]
            return value if all(map(operator.is_, items, value)) else frozenset(items)
        self._seen.add(id(value))
        self._waiting.append(value)
        return value

    def _replace_within(self, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, dict):
            keys = list(itertools.islice(reversed(value), self._count(value)))
            self._replace_items(value, keys)
            self._replace_keys(value, keys)
        elif issubclass(kind, set):
            self._replace_keys(value, list(value))
        elif issubclass(kind, list | collections.deque):
            self._replace_items(value, range(len(value))[::-1][: self._count(value)])
        elif kind is types.FunctionType:
            self._replace_variables(value)
        if id(value) in self._holders or dataclasses.is_dataclass(kind):
            self._replace_attributes(value)

    def _count(self, container: Sized) -> int:
        """How many of its last items to look at."""
        if self._clean is None or len(container) <= _FEW:
            return len(container)
        self._holders[id(container)] = container  # Its id must stay its own.
        clean, self._clean[id(container)] = self._clean.get(id(container), 0), len(container)
        return max(len(container) - clean, 0)

    def _replace_items(self, container: Any, keys: Iterable[Any]) -> None:
        for key in keys:
            if (new := self._visit(container[key])) is not container[key]:
                container[key] = new
                if self._is_done():
                    return

    def _replace_keys(self, container: Any, keys: Iterable[Any]) -> None:
        if all(self._visit(key) is key for key in keys):
            return
        items = container.items() if isinstance(container, dict) else None
        new = {self._visit(k): x for k, x in items} if items else {*map(self._visit, container)}
        container.clear()
        container.update(new)

    def _replace_variables(self, function: Any) -> None:
        """Replaces the stand-ins in a function's closure, and in the globals that it has set."""
        if id(function) in self._holders:
            names = function.__globals__
            self._replace_items(names, names.keys() & function.__code__.co_names)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable is not set.
                cell.cell_contents = self._visit(cell.cell_contents)

    def _replace_attributes(self, holder: Any) -> None:
        if isinstance(holder, type):
            for name, value in list(vars(holder).items()):
                if (new := self._visit(value)) is not value:
                    setattr(holder, name, new)
            return
        self._visit(getattr(holder, "__dict__", None))
        for base in type(holder).__mro__:
            for slot in vars(base).values() if "__slots__" in vars(base) else ():
                if type(slot) is types.MemberDescriptorType and hasattr(holder, slot.__name__):
                    slot.__set__(holder, self._visit(slot.__get__(holder)))
