"""Runs traced work on arrays, and traces it only once for each layout of those arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.api.mixing import Names
from warpfold.api.staging import Program, Staged, checked, in_slots, stage
from warpfold.graph.nodes import Node, walk
from warpfold.graph.trace import Trace
from warpfold.graph.traced import Traced, traced
from warpfold.reducers.algebra import product
from warpfold.runtime.options import placement

#: From the traced arrays to the results, and a note of what tracing found out.
Record = Callable[[Trace, list[Traced]], tuple[Any, Any]]

# Each length of piece is a program of its own, though not a kernel of its own.
_REMEMBERED_STEPS = 512
_ONLY_NUMPY = frozenset([np.ndarray])


class _Step(NamedTuple):
    #: Without the arrays that it was traced on.
    staged: Staged
    program: Program
    note: Any


class Steps:
    def __init__(self) -> None:
        self._known: dict[Hashable, _Step] = {}

    def run(
        self, name: Hashable, record: Record, arrays: list[Any], names: Names = dict
    ) -> tuple[Any, Any]:
        """The results and the note. `name` stands for all that `record` depends on."""
        key = None
        if _ONLY_NUMPY.issuperset(map(type, arrays)):
            key = (name, placement(), *[(x.shape, x.strides, x.dtype) for x in arrays])
        if (step := self._known.get(key)) is not None:
            return step.staged.run(step.program, arrays + step.staged.arrays), step.note
        # Masked and complex arrays are known by the plain ones that they are read through.
        slots, layouts = in_slots(arrays)
        if slots is not arrays:
            key = (name, placement(), layouts)
        if (step := self._known.get(key)) is None:
            step, slots = _compile(record, arrays, names)
            if key is not None:
                if len(self._known) >= _REMEMBERED_STEPS:
                    self._known.clear()
                self._known[key] = step
        return step.staged.run(step.program, slots + step.staged.arrays), step.note


def _compile(record: Record, arrays: list[Any], names: Names) -> tuple[_Step, list[Any]]:
    """The step, and the arrays in the form that its program takes."""
    note, count = None, 0

    def recorded(trace: Trace) -> Any:
        nonlocal note, count
        # An array that comes twice needs two slots, since the next call may have two arrays.
        distinct = [
            _alias(x) if id(x) in map(id, arrays[:at]) else x for at, x in enumerate(arrays)
        ]
        given = [traced(trace, x, is_argument=True) for x in distinct]
        count = len(trace.arrays)
        results, note = record(trace, given)
        return results

    staged = stage(recorded, names=names)
    step = _Step(staged._replace(arrays=staged.arrays[count:]), _program(staged), note)
    return step, staged.arrays[:count]


def _alias(array: Any) -> Any:
    return array.view() if isinstance(array, np.ndarray) else array


def _program(staged: Staged) -> Program:
    """Each field of a state is a buffer, and WebGPU binds few: there a step may run in parts."""
    if staged.placement is None or staged.placement.device in (None, "cuda"):
        return staged.program()
    from warpfold.devices.registry import device_for

    most = device_for(staged.placement, (), "sim").traits.max_buffers
    parts: list[tuple[Node, ...]] = []
    for output in staged.outputs:
        if parts and _buffers((*parts[-1], output)) <= most:
            parts[-1] += (output,)
        else:
            parts.append((output,))
    programs = [staged._replace(outputs=outputs, checks=[]).program() for outputs in parts]
    return checked(lambda arrays: [x for run in programs for x in run(arrays)], staged.checks)


def _buffers(outputs: Sequence[Node]) -> int:
    """At most how many one kernel binds, with the partial states of a reduction that is split."""
    sources = list(walk(outputs))
    reducers = [(x.attribute.algebra, x.args) for x in sources if x.op == "reduce"]
    inputs = sum(x.op == "input" and x.shape != () for x in sources)
    return inputs + len(outputs) + len(product(reducers).block)
