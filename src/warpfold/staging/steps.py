"""Runs traced work on arrays, and traces it only once for each layout of those arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.caches import Cache
from warpfold.graph import ops
from warpfold.graph.nodes import find
from warpfold.graph.ops import Node
from warpfold.reducers.states import SharedState
from warpfold.runtime.options import placement
from warpfold.staging.mixing import Names
from warpfold.staging.remembered import in_slots
from warpfold.staging.staged import Program, Staged, checked, stage
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced, traced

#: From the traced arrays to the results, and a note of what tracing found out.
Record = Callable[[Trace, list[Traced]], tuple[Any, Any]]

# Each length of piece is a program of its own, though not a kernel of its own.
_REMEMBERED_STEPS = 512


class _Step(NamedTuple):
    #: Without the arrays that it was traced on.
    staged: Staged
    program: Program
    note: Any


class Steps:
    def __init__(self) -> None:
        self._known = Cache[_Step](_REMEMBERED_STEPS)

    def run(
        self, name: Hashable, record: Record, arrays: list[Any], names: Names = dict
    ) -> tuple[Any, Any]:
        """Gives what `record` gives for these arrays. `name` must cover all else that it uses."""
        slots, layouts = in_slots(arrays)
        key = name, placement(), layouts
        if (step := self._known.get(key)) is None:
            step, slots = _compile(record, arrays, names)
            if layouts is not None:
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
    """Each field of a state is a buffer. WebGPU binds few, so there a step may be several."""
    if staged.placement is None or staged.placement.device in (None, "cuda"):
        return staged.program()
    from warpfold.devices.registry import device_for

    most = device_for(staged.placement, (), "sim").traits.max_buffers
    groups: list[tuple[Node, ...]] = []
    for output in staged.outputs:
        if groups and _buffers((*groups[-1], output)) <= most:
            groups[-1] += (output,)
        else:
            groups.append((output,))
    programs = [staged._replace(outputs=outputs, checks=[]).program() for outputs in groups]
    return checked(lambda arrays: [x for run in programs for x in run(arrays)], staged.checks)


def _buffers(outputs: Sequence[Node]) -> int:
    """At most how many one kernel binds, with the partial states of a reduction that is split."""
    state = SharedState([(op.algebra, x.args) for x, op in find(outputs, ops.Reduce).items()])
    return sum(x.shape != () for x in find(outputs, ops.Input)) + len(outputs) + len(state.block)
