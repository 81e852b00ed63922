"""Runs a staged call again, on other arguments with the same layouts, without tracing it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.arrays.device_array import DeviceArray
from warpfold.arrays.libraries import Library, library_of
from warpfold.arrays.resident import Resident, as_resident
from warpfold.compound.entering import slots_of
from warpfold.graph.dtypes import is_viewed
from warpfold.runtime.shortcuts import MOST_PARTS, Shortcut, Writer
from warpfold.staging.staged import Program, Staged
from warpfold.tracing.traced import is_masked


def foreign_slot(value: Any) -> tuple[Any, Any] | None:
    """What a trace's slot would hold for a tensor or an array on a device, and its layout's key."""
    package = type(value).__module__.partition(".")[0]
    if package not in ("torch", "cupy") and type(value) is not DeviceArray:
        return None
    try:
        array: Any = library.unwrap(value) if (library := library_of(value)) else as_resident(value)
    except TypeError:  # Tracing meets it again, and knows what to do about it.
        return None
    if array is None or is_viewed(array.dtype):
        return None
    home = array.home if type(array) is Resident else None
    modes = library and library.modes(value)
    return array, (type(value), home, array.shape, array.strides, array.dtype, modes)


class Remembered:
    """A staged call that keeps its constants and none of its arguments."""

    def __init__(self, staged: Staged, sources: Sequence[tuple[int, int]]) -> None:
        """`sources` has each slot that an argument fills, with the argument's place."""
        places = dict(sources)
        self._sources = sources
        #: Its owner sets this when the call is first repeated.
        self.shortcut: Shortcut | None = None
        constants: list[Any] = [None if n in places else x for n, x in enumerate(staged.arrays)]
        self._staged = staged._replace(arrays=constants, held={}, name_of=str)
        self._held = [(x, slot, places[slot]) for x, own in staged.held.items() for slot in own]
        # On a GPU, results already are the library's arrays, so the library only adds gradients.
        self._is_on_gpu = any(isinstance(x, Resident) for x in staged.arrays)

    @functools.cached_property
    def _program(self) -> Program:
        """Compiled on first use, since a call with gradients runs another program."""
        return self._staged.program()

    def run(self, given: Sequence[Any], arrays: Sequence[Any]) -> Any:
        """`arrays` has what a slot holds for each of the arguments."""
        staged, slots = self._staged, self._staged.arrays.copy()
        for slot, at in self._sources:
            slots[slot] = arrays[at]
        if not self._held or (
            self._is_on_gpu and not any(x.needs_gradient(given[at]) for x, _, at in self._held)
        ):
            return staged.run(self._program, slots)
        held: dict[Library, dict[int, Any]] = {}
        for library, slot, at in self._held:
            held.setdefault(library, {})[slot] = given[at]
        return staged.run(staged.through(held), slots)

    def can_be_written(self, given: Sequence[Any]) -> bool:
        """Whether it is only a few kernels on the CPU, for a few of NumPy's arrays."""
        parts = math.inf if self._held else getattr(self._program, "part_count", math.inf)
        return max(parts, len(given)) <= MOST_PARTS

    def write(self, writer: Writer, arrays: Sequence[str]) -> str:
        """Adds `run` to a shortcut. Gives the expression of its result."""
        program: Any = self._program
        places = dict(self._sources)
        slots = [
            arrays[places[slot]] if slot in places else writer.name(x)
            for slot, x in enumerate(self._staged.arrays)
        ]
        return self._staged.spelled(writer, program.write(writer, slots))


def in_slots(arrays: list[Any]) -> tuple[list[Any], Any]:
    """The plain arrays that a trace would put in its slots, and a cache key for their layouts.

    The key is None unless the arguments are NumPy's.
    """
    are_ndarrays = set(map(type, arrays)) == {np.ndarray}
    if are_ndarrays and not any(is_viewed(x.dtype) for x in arrays):
        return arrays, tuple([(x.shape, x.strides, x.dtype) for x in arrays])
    if not all(type(x.data if is_masked(x) else x) is np.ndarray for x in arrays):
        return arrays, None
    split = [(x, slots_of(x)) for x in arrays]
    layouts = tuple([(type(x), x.dtype, x.shape, *[y.strides for y in own]) for x, own in split])
    return [part for _, own in split for part in own], layouts
