"""Repeats a call of a pure function without its Python, which would be most of a small call."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.groups import Groups
from warpfold.fusing import rewriting, running
from warpfold.fusing.loads import FLOATS, MOST_ITEMS
from warpfold.fusing.purity import is_immutable
from warpfold.fusing.session import local
from warpfold.fusing.standins import Keywords, as_call
from warpfold.fusing.tape import Untapable, float_mode
from warpfold.fusing.taping import TapedSession
from warpfold.runtime import journal
from warpfold.runtime.options import placement
from warpfold.runtime.shortcuts import MISSED, Shortcut, Writer, exactly, no_shortcut
from warpfold.staging.mixing import by_parameter
from warpfold.staging.remembered import foreign_slot
from warpfold.tracing.replay import REMEMBERED_CALLS

# Each path through a function's branches takes one, and a call may try them all.
_MOST_TAPES = 8


class _Family:
    """The calls whose arguments look alike. Their shortcuts test all else."""

    def __init__(self) -> None:
        #: The one that last served comes first.
        self.shortcuts: list[Shortcut] = []
        #: The shortcuts that have served after another one missed.
        self.recurring: set[Shortcut] = set()
        self.has_run, self.tapes_left = False, _MOST_TAPES
        #: The last `float_mode` object that was seen to have this family's `np.geterr()`.
        self.mode = [None]
        #: The value of each float that the calls load, in turn. None for one that has changed.
        self._floats: dict[int, Hashable] = {}

    def has_changed(self, places: Iterator[int], value: Any) -> bool:
        if self._floats.setdefault(at := next(places), exactly(value)) != exactly(value):
            self._floats[at] = None
        return self._floats[at] is None


class Repeats:
    """Calls one function under `fuse`. A call that comes a second time is taped."""

    def __init__(self, function: Any, **options: Any) -> None:
        self._function, self._options = function, options
        #: The shortcut that served last, which the caller tries first.
        self.shortcut: Shortcut = no_shortcut

    @functools.cached_property
    def _family(self) -> Callable[[Hashable], _Family]:
        return functools.lru_cache(REMEMBERED_CALLS)(lambda key: _Family())

    def call(self, args: Sequence[Any], keywords: Keywords) -> Any:
        """Runs a call that `shortcut` has missed: by another shortcut, on a tape, or plainly."""
        function = self._function
        if not rewriting.IS_SUPPORTED:
            return function(*args, **keywords)
        if local.session:
            return running.join(local.session, function, args, keywords, **self._options)
        looks = itertools.islice(_looks((*args, *keywords.values())), MOST_ITEMS)
        family = self._family((*looks, placement(), *np.geterr().values(), *keywords))
        tried = self.shortcut if family.mode[0] is float_mode(None) else None
        family.mode[0] = float_mode(None)
        for shortcut in (shortcuts := family.shortcuts):
            if shortcut is not tried and (result := shortcut(args, keywords)) is not MISSED:
                family.shortcuts = [shortcut, *(x for x in shortcuts if x is not shortcut)]
                family.recurring.add(shortcut)
                self.shortcut = shortcut
                return result
        if len(shortcuts) == _MOST_TAPES:
            # The function takes many paths, and each shortcut may do most of the work in vain.
            family.shortcuts = [x for x in shortcuts if x in family.recurring]
            self.shortcut = no_shortcut
        if family.has_run and family.tapes_left > 0:
            family.tapes_left -= 1
            if (result := self._taped(family, args, keywords)) is not MISSED:
                return result
        family.has_run = True
        session = running.new_session(function, args, keywords, **self._options)
        return running.run(session, function, args, keywords)

    def _taped(self, family: _Family, args: Sequence[Any], keywords: Keywords) -> Any:
        """Runs the call on a tape. Gives `MISSED`, with no effect, if it is impure or raises."""
        function, writer = self._function, Writer(args, keywords)
        if not {"ignore", "warn", "raise"}.issuperset(np.geterr().values()):
            return MISSED
        writer.require(f"{writer.name(local)}.session is None")
        writer.require(f"{writer.call(float_mode, None)} is {writer.name(family.mode)}[0]")
        names = functools.partial(by_parameter, function, args, keywords)
        has_changed = functools.partial(family.has_changed, itertools.count())
        session = TapedSession(names, writer, has_changed, **self._options)
        given = (*args, *keywords.values())

        def admitted() -> Any:
            entered, named = as_call([*map(session.loads.admit, writer.arguments, given)], keywords)
            copy = session.loads.admit(writer.name(function), function)
            return running.entry(copy)(*entered, **named)

        try:
            running.run(session, function, args, keywords, admitted, session.end)
            result, self.shortcut = session.finished()
        except (Untapable, Exception) as error:
            journal.undo(session.tape.journal)
            if type(error) is Untapable:
                family.tapes_left = 0
            error.__traceback__ = error.__context__ = None
            return MISSED
        finally:
            session.clear()
        family.shortcuts = [self.shortcut, *family.shortcuts]
        return result


def _looks(values: Sequence[Any], *, in_object: bool = False) -> Iterator[Hashable]:
    """The key of a call's family: layouts, classes, and all plain values but floats."""
    waiting = list(values)
    while waiting:
        kind: Any = type(value := waiting.pop())
        if kind is np.ndarray:
            yield value.shape, value.strides, value.dtype
        elif kind in (tuple, list, dict) and not in_object:
            waiting += value.values() if kind is dict else value
            yield kind, len(value)
        elif kind not in FLOATS and is_immutable(value) and not in_object:
            yield exactly(value)
        elif kind is Groups:
            yield value.codes.shape, len(value)
        elif found := foreign_slot(value):
            yield found[1]
        elif not in_object:
            yield kind
            # Any other attribute may be one that the function does not read, such as a counter.
            has_attributes = kind.__getattribute__ is object.__getattribute__
            attributes = getattr(value, "__dict__", {}) if has_attributes else {}
            yield from _looks(list(attributes.values()), in_object=True)
