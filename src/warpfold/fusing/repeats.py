"""Repeats a call of a pure function without its Python, which would be most of a small call."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from warpfold.caches import Cache
from warpfold.compound.complex import to_pairs
from warpfold.fusing import rewriting, running
from warpfold.fusing.known_calls import KnownCall, is_plain, known_call
from warpfold.fusing.purity import Guards, is_immutable
from warpfold.fusing.recording import Run
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import Keywords, Lazy, map_arguments
from warpfold.fusing.variables import FLOATS, Formulas, Observed
from warpfold.runtime.options import placement
from warpfold.runtime.shortcuts import MISSED, Shortcut, no_shortcut
from warpfold.staging.remembered import foreign_slot
from warpfold.staging.staged import Staged
from warpfold.tracing.replay import REMEMBERED_CALLS

#: By their places among the arguments, in a form that tells -0.0 from 0.0.
_Floats = dict[int, Hashable]


class _Family:
    """The calls that differ only in the values of their floats."""

    def __init__(self) -> None:
        #: The places of the floats that may have any value, and the choices that have failed.
        self.varying, self.failed = frozenset[int](), set[frozenset[int]]()
        #: The floats of the last call that was traced.
        self.latest: _Floats = {}

    def key(self, floats: _Floats) -> Hashable:
        return self, self.varying, *(x for at, x in floats.items() if at not in self.varying)

    def choices(self, floats: _Floats) -> list[frozenset[int]]:
        """The floats to try as variables: those that have changed too, and then the usual ones."""
        changed = {at for at, x in self.latest.items() if x != floats[at]}
        self.latest, choices = floats, (self.varying | changed, self.varying)
        return [x for x in dict.fromkeys(choices) if x not in self.failed]


class _Traced(NamedTuple):
    """A call that came to one run of kernels."""

    guards: Guards
    run: Run
    #: Its result, with a cell for each array.
    returned: Any


class Repeats:
    """Calls one function under `fuse`, and remembers the calls that were one run of kernels."""

    def __init__(self, function: Any, *, is_strict: bool) -> None:
        self._function, self._is_strict = function, is_strict
        #: For the call that was last repeated.
        self.shortcut: Shortcut = no_shortcut

    @functools.cached_property
    def _known(self) -> Cache[KnownCall]:
        return Cache(REMEMBERED_CALLS)

    @functools.cached_property
    def _family(self) -> Callable[[Hashable], _Family]:
        return functools.lru_cache(REMEMBERED_CALLS)(lambda key: _Family())

    def call(self, args: Sequence[Any], keywords: Keywords) -> Any:
        function = self._function
        if not rewriting.IS_SUPPORTED:
            return function(*args, **keywords)
        if local.session:
            return running.join(local.session, function, args, keywords, is_strict=self._is_strict)
        arrays, floats = [*args, *keywords.values()], _Floats()
        # A method is bound anew for each call, and its object is mutable.
        if type(function) is types.MethodType or (key := _key(arrays, floats)) is None:
            return running.run(self._session(args, keywords), function, args, keywords)
        family = self._family((key, placement(), *np.geterr().values(), *keywords))
        known = self._known.get(family.key(floats))
        if known and (result := known.run(args, keywords, arrays)) is not MISSED:
            self.shortcut = known.shortcut
            return result
        result, traced = self._trace(args, keywords)
        if traced is None:
            return result
        for varying in family.choices(floats):
            if known := self._generalised(traced, args, keywords, varying):
                family.varying = varying
                self._known[family.key(floats)] = known
                break
            family.failed |= {varying} - {family.varying}
        return result

    def _session(self, args: Sequence[Any], keywords: Keywords) -> Session:
        return running.new_session(self._function, args, keywords, is_strict=self._is_strict)

    def _trace(self, args: Sequence[Any], keywords: Keywords) -> tuple[Any, _Traced | None]:
        function, session = self._function, self._session(args, keywords)
        if not (guards := Guards(function)).is_pure:
            return running.run(session, function, args, keywords), None
        session.guards = guards
        returned, runs = list[Any](), list[Run]()

        def on_return(result: Any) -> None:
            if _is_repeatable(session, result):
                returned.append(map_arguments(lambda x: x._cell, Lazy, result))
                session.recording.on_run = runs.append

        result = running.run(session, function, args, keywords, on_return)
        session.recording.on_run = None
        is_kept = runs and guards.hold((*args, *keywords.values()))
        return result, _Traced(guards, runs[0], returned[0]) if is_kept else None

    def _generalised(
        self, traced: _Traced, args: Sequence[Any], keywords: Keywords, varying: frozenset[int]
    ) -> KnownCall | None:
        """The call for any values of these floats, if the function only passes them on."""
        (guards, run, returned), given = traced, (*args, *keywords.values())
        if not varying:
            return known_call(guards, run, given, returned, None)
        if guards.tests_identity:
            return None
        with np.errstate(all="ignore"):  # The real call has warned.
            formulas = Formulas(len(given), varying)
            staged = self._staged(traced, formulas, args, keywords)
        if staged is None or formulas.is_observed or staged.outputs != run.staged.outputs:
            return None
        return known_call(guards, run._replace(staged=staged), given, returned, formulas)

    def _staged(
        self, traced: _Traced, formulas: Formulas, args: Sequence[Any], keywords: Keywords
    ) -> Staged | None:
        """Traces the function with variables, and stops before its kernels."""
        given, found = formulas.with_variables((*args, *keywords.values())), list[Staged]()
        args, keywords = given[: len(args)], dict(zip(keywords, given[len(args) :], strict=True))
        session = self._session(args, keywords)
        session.guards, session.formulas, is_repeatable = traced.guards, formulas, False

        def on_return(result: Any) -> None:
            nonlocal is_repeatable
            is_repeatable = _is_repeatable(session, result)

        def stop(staged: Staged, translate: Any) -> NoReturn:
            found.append(staged)
            session.fail(Observed())

        session.recording.run = stop
        try:
            running.run(session, self._function, args, keywords, on_return)
        except (Observed, Exception) as error:
            error.__traceback__ = None
        del session.recording.run  # Like the traceback, it would keep the arguments in a cycle.
        return found[0] if found and is_repeatable else None


def _is_repeatable(session: Session, result: Any) -> bool:
    is_pure = session.guards is not None and session.guards.is_pure
    return is_pure and not session.recording.has_read_values and is_plain(result, set())


def _key(arguments: list[Any], floats: _Floats) -> Hashable | None:
    """All that Python can see of these without reading an array's elements.

    The values of floats go to `floats` instead. Each array that is complex or foreign is
    replaced by what a slot holds for it.
    """
    key: list[Any] = []
    places: dict[int, int] = {}
    for at, value in enumerate(arguments):
        if type(value) is np.ndarray and value.ndim and value.dtype.kind in "biufc":
            key += value.shape, value.strides, value.dtype, places.setdefault(id(value), len(key))
            if value.dtype.kind == "c":
                arguments[at] = to_pairs(value)
        elif type(value) in FLOATS:
            floats[at] = _exactly(value)
            key.append(type(value))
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
