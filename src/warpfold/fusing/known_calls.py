"""A call of a pure function that came to one run of kernels, kept so that it can run again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.compound.complex import to_pairs
from warpfold.fusing.purity import MOST_BYTES, Guards, float_mode, is_immutable
from warpfold.fusing.recording import Run
from warpfold.fusing.session import local
from warpfold.fusing.standins import LAZY, Cell, Keywords, map_arguments
from warpfold.fusing.variables import Formulas
from warpfold.graph.dtypes import Array
from warpfold.runtime.shortcuts import MISSED, Shortcut, Writer, as_tuple, no_shortcut
from warpfold.staging.remembered import Remembered
from warpfold.tracing.traced import Traced


class _Place(NamedTuple):
    """Stands for a result: which of the kernels' values it is made of, and how."""

    at: int
    finish: Callable[[Any], Any]


class KnownCall:
    def __init__(
        self, guards: Guards, call: Remembered, results: Any, formulas: Formulas | None
    ) -> None:
        self._guards, self._call, self._results, self._formulas = guards, call, results, formulas
        #: The latest of NumPy's objects for a float mode that was seen to be this call's.
        self._mode = [None]

    @property
    def shortcut(self) -> Shortcut:
        return self._call.shortcut or no_shortcut

    def run(self, args: Sequence[Any], keywords: Keywords, arrays: Sequence[Any]) -> Any:
        """`arrays` has what a slot holds for each argument. Gives `MISSED` if the call is stale."""
        given, call = (*args, *keywords.values()), self._call
        scalars = self._formulas.evaluate(given) if self._formulas else ()
        if scalars is None or not self._guards.hold(given):
            return MISSED
        self._mode[0], values = float_mode(None), call.run(given, [*arrays, *scalars])
        result = _built(values, self._results)
        if call.shortcut is None:
            can_write = call.can_be_written(given) and all(map(operator.is_, given, arrays))
            call.shortcut = self._written(args, keywords, values) if can_write else no_shortcut
        return result

    def _written(self, args: Sequence[Any], keywords: Keywords, values: Sequence[Any]) -> Shortcut:
        formulas = self._formulas
        writer = Writer(args, keywords, formulas.varying if formulas else ())
        writer.require(f"{writer.name(local)}.session is None")
        writer.require(f"{writer.call(float_mode, None)} is {writer.name(self._mode)}[0]")
        self._guards.write(writer)
        arrays = writer.arguments.copy()
        if formulas:
            scalars = writer.let(f"{writer.name(formulas.evaluate)}({as_tuple(arrays)})")
            writer.require(f"{scalars} is not None")
            arrays += [f"{scalars}[{at}]" for at in range(len(formulas.arrays))]
        computed = writer.let(self._call.write(writer, arrays))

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


def is_plain(result: Any, seen: set[int]) -> bool:
    """Whether `_built` could make another like it."""
    if type(result) in LAZY:
        return isinstance(result._cell.inner, Traced)
    if is_immutable(result):
        return True
    if type(result) not in (tuple, list, dict) or id(result) in seen:
        return False
    seen.add(id(result))
    if type(result) is dict:
        return all(is_immutable(key) and is_plain(x, seen) for key, x in result.items())
    return all(is_plain(x, seen) for x in result)


def known_call(
    guards: Guards, run: Run, given: Sequence[Any], returned: Any, formulas: Formulas | None
) -> KnownCall | None:
    """`returned` has a cell for each array. None if the call cannot be kept."""
    staged, cells, scalars = run.staged, list[Cell](), formulas.arrays if formulas else []
    map_arguments(cells.append, Cell, returned)
    if len(set(cells)) < len(cells) or run.finishes.keys() != set(cells):
        return None
    places = {id(x): at for at, x in enumerate((*given, *scalars)) if not is_immutable(x)}
    complexes = {id(x): x for x in given if type(x) is np.ndarray and x.dtype.kind == "c"}
    slots = [
        x if id(x) in places or guards.loads(x) else _whole(x, complexes.values())
        for x in staged.given()
    ]
    if not set(map(id, scalars)) <= set(map(id, slots)):
        return None  # NumPy has read one.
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
    return KnownCall(guards, Remembered(staged, sources), results, formulas)


def _whole(slot: Any, complexes: Iterable[Array]) -> Any:
    """The one complex argument whose parts a slot holds, or else the slot's own array."""
    layout = slot.__array_interface__ if type(slot) is np.ndarray else None
    found = [x for x in complexes if to_pairs(x).__array_interface__ == layout]
    return found[0] if len(found) == 1 else slot


def _built(values: Sequence[Any], result: Any) -> Any:
    kind = type(result)
    if kind is _Place:
        return result.finish(values[result.at])
    if kind is dict:
        return {key: _built(values, x) for key, x in result.items()}
    return kind([_built(values, x) for x in result]) if kind in (tuple, list) else result
