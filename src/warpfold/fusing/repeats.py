"""Repeats a call of a pure function without its Python, which would be most of a small call."""

from __future__ import annotations

import contextvars
import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.caches import Cache
from warpfold.fusing import rewriting, running
from warpfold.fusing.purity import MOST_BYTES, Guards, is_immutable
from warpfold.fusing.recording import Run
from warpfold.fusing.session import local
from warpfold.fusing.standins import LAZY, Cell, Keywords, Lazy, map_arguments
from warpfold.runtime.options import placement
from warpfold.runtime.shortcuts import Shortcut, Writer, as_tuple, no_shortcut
from warpfold.staging.remembered import Remembered, foreign_slot
from warpfold.tracing.replay import REMEMBERED_CALLS
from warpfold.tracing.traced import Traced


class _Place(NamedTuple):
    """Stands for a result: which of the kernels' values it is made of, and how."""

    at: int
    finish: Callable[[Any], Any]


def _float_mode_variable() -> contextvars.ContextVar[Any]:
    """The one that np.errstate sets. Reading it is twenty times quicker than np.geterr."""

    def set_by_errstate() -> contextvars.Context:
        with np.errstate(all="ignore"):
            return contextvars.copy_context()

    (variable,) = contextvars.Context().run(set_by_errstate)
    return variable


_float_mode = _float_mode_variable().get


class _Repeat:
    def __init__(self, guards: Guards, call: Remembered, results: Any) -> None:
        self.guards, self.call, self._results = guards, call, results
        #: The latest of NumPy's objects for a float mode that was seen to be this call's.
        self._mode = [None]

    def run(self, args: Sequence[Any], keywords: Keywords, arrays: Sequence[Any]) -> Any:
        call, self._mode[0] = self.call, _float_mode(None)
        values = call.run((*args, *keywords.values()), arrays)
        result = _built(values, self._results)
        if call.shortcut is None:
            is_plain = call.can_be_written(arrays)
            call.shortcut = self._shortcut(args, keywords, values) if is_plain else no_shortcut
        return result

    def _shortcut(self, args: Sequence[Any], keywords: Keywords, values: Sequence[Any]) -> Shortcut:
        writer = Writer(args, keywords)
        writer.require(f"{writer.name(local)}.session is None")
        writer.require(f"{writer.call(_float_mode, None)} is {writer.name(self._mode)}[0]")
        self.guards.write(writer)
        computed = writer.let(self.call.write(writer))

        def spelled(result: Any) -> str:
            """As `_built` makes it."""
            if type(result) is _Place:
                value, text = values[result.at], f"{computed}[{result.at}]"
                is_writeable = type(value) is not np.ndarray or value.flags.writeable
                is_final = result.finish(value) is value and is_writeable
                return text if is_final else f"{writer.name(result.finish)}({text})"
            if type(result) is dict:
                items = (f"{writer.name(key)}: {spelled(x)}" for key, x in result.items())
                return f"{{{', '.join(items)}}}"
            if type(result) is list:
                return f"[*{as_tuple(map(spelled, result))}]"
            return as_tuple(map(spelled, result)) if type(result) is tuple else writer.name(result)

        return writer.returning(spelled(self._results))


class Repeats:
    """Calls one function under `fuse`, and remembers the calls that were one run of kernels."""

    def __init__(self, function: Any, *, is_strict: bool) -> None:
        self._function, self._is_strict = function, is_strict
        #: For the call that was last repeated.
        self.shortcut: Shortcut = no_shortcut

    @functools.cached_property
    def _known(self) -> Cache[_Repeat]:
        return Cache(REMEMBERED_CALLS)

    def call(self, args: Sequence[Any], keywords: Keywords) -> Any:
        function = self._function
        if not rewriting.IS_SUPPORTED:
            return function(*args, **keywords)
        if local.session:
            return running.join(local.session, function, args, keywords, is_strict=self._is_strict)
        given = (*args, *keywords.values()) if keywords else args
        arrays = list(given)
        # A method is bound anew for each call, and its object is mutable.
        if (key := None if type(function) is types.MethodType else _key(arrays)) is not None:
            key = key, placement(), *np.geterr().values(), *keywords
            if (known := self._known.get(key)) and known.guards.hold(given):
                result = known.run(args, keywords, arrays)
                self.shortcut = known.call.shortcut or no_shortcut
                return result
        session = running.new_session(function, args, keywords, is_strict=self._is_strict)
        if key is None or not (guards := Guards(function)).is_pure:
            return running.run(session, function, args, keywords)
        session.guards = guards
        returned, runs = list[Any](), list[Run]()

        def on_return(result: Any) -> None:
            is_repeatable = guards.is_pure and not session.recording.has_read_values
            if is_repeatable and _is_plain(result, set()):
                returned.append(map_arguments(lambda x: x._cell, Lazy, result))
                session.recording.on_run = runs.append

        result = running.run(session, function, args, keywords, on_return)
        session.recording.on_run = None
        if runs and guards.hold(given) and (repeat := _repeat(guards, runs[0], given, returned[0])):
            self._known[key] = repeat
        return result


def _key(arguments: list[Any]) -> Hashable | None:
    """All that Python can see of these without reading an array's elements.

    Each array of another library is replaced by what a slot holds for it.
    """
    key: list[Any] = []
    places: dict[int, int] = {}
    for at, value in enumerate(arguments):
        if type(value) is np.ndarray and value.ndim and value.dtype.kind in "biuf":
            key += value.shape, value.strides, value.dtype, places.setdefault(id(value), len(key))
        elif is_immutable(value):
            key.append(_exactly(value))
        elif found := foreign_slot(value):
            arguments[at] = found[0]
            key += found[1], places.setdefault(id(value), len(key))
        else:
            return None
    return tuple(key)


def _exactly(value: Any) -> tuple[Any, ...]:
    """Keeps apart the values that compare equal, such as 0, False, 0.0 and -0.0."""
    if type(value) is tuple:
        return tuple, *map(_exactly, value)
    is_inexact = isinstance(value, float | complex | np.inexact)
    return type(value), np.array(value).tobytes() if is_inexact else value


def _is_plain(result: Any, seen: set[int]) -> bool:
    """Whether `_built` could make another like it."""
    if type(result) in LAZY:
        return isinstance(result._cell.inner, Traced)
    if is_immutable(result):
        return True
    if type(result) not in (tuple, list, dict) or id(result) in seen:
        return False
    seen.add(id(result))
    if type(result) is dict:
        return all(is_immutable(key) and _is_plain(x, seen) for key, x in result.items())
    return all(_is_plain(x, seen) for x in result)


def _repeat(guards: Guards, run: Run, given: Sequence[Any], returned: Any) -> _Repeat | None:
    staged, cells = run.staged, list[Cell]()
    map_arguments(cells.append, Cell, returned)
    if len(set(cells)) < len(cells) or run.finishes.keys() != set(cells):
        return None
    places = {id(x): at for at, x in enumerate(given) if not is_immutable(x)}
    slots = staged.given()
    sources = [(slot, places[id(x)]) for slot, x in enumerate(slots) if id(x) in places]
    # It would keep the arrays that the function built, such as np.arange(n), alive.
    kept = [x for x in slots if id(x) not in places]
    hosted = [x for slot, _ in sources if type(x := staged.arrays[slot]) is np.ndarray]
    hosted += [x for x in given if type(x) is np.ndarray]
    if any(type(x) is not np.ndarray for x in kept) or sum(x.nbytes for x in kept) > MOST_BYTES:
        return None
    if any(np.may_share_memory(x, y) for x in kept for y in hosted):
        return None
    by_cell = {cell: _Place(at, finish) for at, (cell, finish) in enumerate(run.finishes.items())}
    results = map_arguments(by_cell.get, Cell, returned)
    return _Repeat(guards, Remembered(staged, sources), results)


def _built(values: Sequence[Any], result: Any) -> Any:
    kind = type(result)
    if kind is _Place:
        return result.finish(values[result.at])
    if kind is dict:
        return {key: _built(values, x) for key, x in result.items()}
    return kind([_built(values, x) for x in result]) if kind in (tuple, list) else result
