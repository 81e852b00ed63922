"""Traces a function on concrete arguments, and runs what it recorded.

All this happens on every call, so the common shapes of arguments and results take short cuts.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.libraries import (
    Call,
    Check,
    Labeller,
    LabellingLibrary,
    Library,
    Runner,
    Unsuitable,
    lazy_library_of,
    unwrapped,
)
from warpfold.arrays.resident import Resident, as_resident
from warpfold.devices.outputs import on_host
from warpfold.frontends.numpy.table import NUMPY
from warpfold.graph.dtypes import Array
from warpfold.graph.ops import Node
from warpfold.reducers.first_use import guarded
from warpfold.runtime import options
from warpfold.runtime.options import Placement
from warpfold.runtime.shortcuts import Writer, as_tuple
from warpfold.staging.mixing import Names, name_of_slot, name_where, require_combinable
from warpfold.tracing.labels import Labels
from warpfold.tracing.nesting import map_leaves
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced, node_of

#: From the arrays of a call to its results.
Program = Callable[[list[Any]], list[Any]]

#: Stand for a kernel's result, and for a tuple of all of them, in what a function returned.
_RESULT, _ALL_RESULTS = object(), object()


class _Built:
    """A result that is made from others: labels, or a masked, complex or labelled array.

    The parts hold `_RESULT` for each that the kernels compute.
    """

    def __init__(self, build: Callable[..., Any], parts: list[Any]) -> None:
        self._build, self._parts = build, parts

    def resolved(self, results: Iterator[Any]) -> Any:
        return self._build(*[_filled(results, part) for part in self._parts])


def _filled(results: Iterator[Any], leaf: Any) -> Any:
    if type(leaf) is _Built:
        return leaf.resolved(results)
    return next(results) if leaf is _RESULT else leaf


def _labelled(
    labeller_for: Callable[[Sequence[Node], bool], Labeller],
    collect: Callable[[Any], Any],
    leaf: Any,
) -> Any:
    """What `collect` makes of a result, with the labels of the arrays that give it its axes."""
    collected, parts = collect(leaf), []
    if isinstance(leaf, Traced):
        parts = [*leaf.numbers, leaf.missing]
    elif type(leaf) is Labels and leaf.array.ndim == len(leaf.key or ()) == 1:
        parts = list(leaf.key or ())
    nodes = [part.node for part in parts if part is not None]
    return _Built(labeller_for(nodes, type(leaf) is Labels), [collected]) if nodes else collected


def _look_up(labels: Array, *key: Any) -> Any:
    if lazy := next(filter(None, map(lazy_library_of, key)), None):
        return lazy.look_up(labels, key)
    return labels[tuple(on_host(x) if as_resident(x) else unwrapped(x)[0] for x in key)]


class Staged(NamedTuple):
    """One call, traced."""

    arrays: list[Array]
    #: The function's results, then the flag of each check.
    outputs: tuple[Node, ...]
    checks: list[Check]
    structure: Any
    #: None for the CPU.
    placement: Placement | None
    #: The arrays of other libraries, by slot.
    held: Mapping[Library, Mapping[int, Any]]
    #: Names a slot in a library's errors. Without `held` it is `str`, and holds no argument.
    name_of: Callable[[int], str]

    def program(self) -> Program:
        """Compiles the call. The program gives its results, or raises for a check that fails."""
        if self.held:
            return self.through(self.held)
        return _program(self.outputs, self.checks, self.placement)

    def through(self, held: Mapping[Library, Mapping[int, Any]]) -> Program:
        """The program as the libraries of these arrays run it."""
        run: Runner = functools.partial(run_call, placement=self.placement)
        for library, own in held.items():
            run = functools.partial(library.run, held=own, inner=run)
        return lambda arrays: run(self.call(arrays))

    def given(self) -> list[Any]:
        """For each slot, the caller's own array."""
        found = [x.original if isinstance(x, Resident) else x for x in self.arrays]
        for own in self.held.values():
            for slot, array in own.items():
                found[slot] = array
        return found

    def call(self, arrays: Sequence[Any]) -> Call:
        count = len(self.outputs) - len(self.checks)
        # A later run of a fused call has renumbered the slots of its outputs alone.
        pairs = zip(self.checks, self.outputs[count:], strict=True)
        checks = [check._replace(flag=flag) for check, flag in pairs]
        return Call(self.outputs[:count], checks, arrays, self.name_of)

    def run(self, program: Program, arrays: list[Array]) -> Any:
        results = [x if x.ndim or type(x) is not np.ndarray else x[()] for x in program(arrays)]
        return results[0] if self.structure is _RESULT else self._assembled(results)

    def _assembled(self, results: Sequence[Any]) -> Any:
        if self.structure is _ALL_RESULTS:
            return tuple(results)
        return map_leaves(functools.partial(_filled, iter(results)), self.structure)

    def spelled(self, writer: Writer, arrays: Sequence[str]) -> str:
        """The expression for what `run` gives, in a shortcut whose kernels have filled these."""
        pairs = zip(arrays, self.outputs, strict=True)
        results = [name if source.shape else f"{name}[()]" for name, source in pairs]
        if self.structure is _RESULT:
            return results[0]
        if self.structure is _ALL_RESULTS:
            return as_tuple(results)
        return f"{writer.name(self._assembled)}({as_tuple(results)})"


def _program(
    outputs: tuple[Node, ...], checks: Sequence[Check], placement: Placement | None
) -> Program:
    program: Program
    if placement is None:
        from warpfold.runtime.program import program_for  # A sixth of the time to import warpfold.

        program = program_for(outputs)
    else:
        from warpfold.devices.program import GpuProgram

        program = GpuProgram(outputs, placement)

    def compute(sources: tuple[Node, ...], arrays: list[Any]) -> list[Array]:
        results = _program(sources, (), placement)(arrays)
        return [on_host(x) if as_resident(x) else x for x in results]

    return checked(guarded(program, outputs, compute), checks)


def checked(program: Program, checks: Sequence[Check]) -> Program:
    """Wraps a program whose last outputs are the flags of these checks, to raise for them."""

    def run(arrays: list[Any]) -> list[Any]:
        values = program(arrays)
        for check, failed in zip(checks, values[-len(checks) :], strict=True):
            if on_host(failed) if as_resident(failed) else failed:
                raise check.error(check.message)
        return values[: -len(checks)]

    return run if checks else program


def run_call(call: Call, placement: Placement | None) -> list[Any]:
    """Runs a call on NumPy or CUDA arrays, which have the layouts that the graph's inputs name."""
    outputs = (*call.results, *(check.flag for check in call.checks))
    return _program(outputs, call.checks, placement)(list(call.arrays))


def _has_float64(placement: Placement) -> bool:
    from warpfold.devices.registry import device_for

    return placement.device == "cuda" or device_for(placement, (), "sim").traits.has_float64


def new_trace(*, has_float64: bool = True) -> Trace:
    """A trace for the device that `wf.options` names now."""
    trace, placement = Trace(NUMPY), options.placement()
    is_elsewhere = placement.device not in (None, "cpu")
    trace.has_float64 = has_float64 and (not is_elsewhere or _has_float64(placement))
    return trace


def stage(record: Callable[[Trace], Any], *, names: Names = dict) -> Staged:
    """Runs `record` on a new trace, and stages what it returns."""
    trace = new_trace()
    try:
        return gather(trace, record(trace), trace.checks, names)
    except Unsuitable as refusal:
        raise named_error(refusal, names) from None
    finally:
        trace.is_open = False


def named_error(refusal: Unsuitable, names: Names) -> Exception:
    error = refusal.error(f"{name_where(refusal.concerns, names())} {refusal.problem}")
    return error.with_traceback(refusal.__traceback__)


def gather(trace: Trace, returned: Any, checks: list[Check], names: Names) -> Staged:
    """The call that computes the traced values in a nested result, and these checks."""
    outputs: list[Node] = []

    def collect(leaf: Any) -> Any:
        # Not recursive: a closure that holds itself would keep the inputs alive.
        if type(leaf) is Labels:
            build, parts = functools.partial(_look_up, leaf.array), leaf.key or (...,)
        elif type(leaf) is not Traced and isinstance(leaf, Traced):
            build, parts = leaf.taken_apart()
        else:
            return collect_array(leaf)
        return _Built(build, [collect_array(part) for part in parts])

    def collect_array(leaf: Any) -> Any:
        if not isinstance(leaf, Traced):
            return leaf
        outputs.append(node_of(trace, leaf))
        return _RESULT

    named: Any = functools.partial(name_of_slot, trace, names) if trace.held else str
    if trace.held and (labelling := [x for x in trace.held if isinstance(x, LabellingLibrary)]):
        labeller_for = labelling[0].labellers(trace.held[labelling[0]], named)
        structure = map_leaves(functools.partial(_labelled, labeller_for, collect), returned)
    elif type(returned) is tuple and set(map(type, returned)) == {Traced}:
        outputs, structure = [node_of(trace, leaf) for leaf in returned], _ALL_RESULTS
    else:
        structure = map_leaves(collect, returned)
    outputs += [check.flag for check in checks]
    if trace.has_residents or trace.held:
        require_combinable(trace, names)
    placement = options.placement()
    on_gpu = placement if placement.device not in (None, "cpu") or trace.has_residents else None
    return Staged(trace.arrays, tuple(outputs), checks, structure, on_gpu, trace.held, named)
