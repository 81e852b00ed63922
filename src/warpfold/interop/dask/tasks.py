"""What runs on a worker: one step of the work, on one cell of a grid of chunks.

A step is a *template*: scalar nodes, among them `reduce` and `scan` nodes with no shape yet. Its
leaves, beside constants:

- `operand`: part of a chunk, or a scalar.
- `left`, `right`, `start`: a field of a state that another task made.
- `coordinate`: 0, 1, 2, ... from the start of the cell, along the axis in `attribute`.
- `origin`, `extent`: where the cell starts along that axis, and how long it is.
"""

from __future__ import annotations

import functools
import hashlib
import multiprocessing
import pickle
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.api.streaming.steps import Steps
from warpfold.graph import views
from warpfold.graph.dtypes import INT64, Array, DType, Shape
from warpfold.graph.nodes import Node, node, walk
from warpfold.graph.trace import PLAIN_ARRAYS, Trace
from warpfold.graph.traced import Traced
from warpfold.interop.dask import packing
from warpfold.reducers.algebra import Nodes
from warpfold.runtime import options

_steps = Steps()


class Window(NamedTuple):
    """The part of a chunk that lies in a cell. None stands for a length that is not known."""

    array: str
    dtype: DType
    chunk_shape: tuple[int | None, ...]
    slices: tuple[slice, ...]

    def of(self, chunk: Any) -> Array:
        """A Dask array only promises what its chunks will be, so each is checked."""
        if problem := foreign_chunk(chunk):
            raise TypeError(f"the Dask array {self.array} {problem}")
        array = np.asarray(chunk)
        pairs = zip(array.shape, self.chunk_shape, strict=False)
        if array.ndim != len(self.slices) or any(own not in (None, n) for n, own in pairs):
            raise ValueError(
                f"the Dask array {self.array} has a chunk of shape {array.shape} where its chunks "
                f"say {self.chunk_shape}: pass the right chunks= where it is made"
            )
        if array.size and not np.can_cast(array.dtype, self.dtype):
            raise TypeError(
                f"the Dask array {self.array} of {self.dtype} has a chunk of {array.dtype}: pass "
                "the right dtype= where it is made"
            )
        return array[self.slices] if self.slices else array


def foreign_chunk(chunk: Any) -> str | None:
    """Why a chunk, or an array's meta, cannot be read as it is."""
    if type(chunk) in PLAIN_ARRAYS or isinstance(chunk, np.generic | int | float):
        return None
    if isinstance(chunk, np.ma.MaskedArray):
        return (
            "has masked chunks, and the mask will not be dropped: pass da.ma.getdata(x) with "
            "where=~da.ma.getmaskarray(x)"
        )
    return (
        f"has chunks of type {type(chunk).__module__}.{type(chunk).__qualname__}, and warpfold "
        "takes NumPy's: convert them with map_blocks"
    )


class Cell(NamedTuple):
    origin: Shape
    #: None for a length that only the chunks can tell.
    shape: tuple[int | None, ...]
    #: One for each chunk that the step takes.
    windows: tuple[Window, ...]


class State(NamedTuple):
    """What a step gives: results, or the fields of a state."""

    fields: tuple[Array, ...]
    #: An empty cell's state must not be merged, since a reducer without a mask has none for it.
    is_empty: bool


class Step(NamedTuple):
    """Its leaves take the chunks, then the fields of the states, and then the scalars."""

    token: str
    #: A worker unpacks it once, and not for each task.
    template: bytes
    scalars: tuple[Array, ...]
    settings: dict[str, Any]

    @classmethod
    def of(cls, roots: Nodes, leaves: Nodes, scalars: Mapping[Node, Array]) -> Step:
        """It will run on the device and threads that `wf.options` names now."""
        placement = options.placement()
        settings = placement._replace(device=placement.device or "cpu")._asdict()
        settings["threads"] = options.requested_threads()
        table = packing.flattened((roots, (*leaves, *scalars)))
        # A pickle's bytes depend on which of its equal parts are the same object.
        meaning = repr((table, [x.tobytes() for x in scalars.values()], settings))
        token = hashlib.sha256(meaning.encode()).hexdigest()
        return cls(token, pickle.dumps(table), tuple(scalars.values()), settings)

    def __call__(self, cell: Cell, *values: Any) -> State:
        """`values` are the chunks, and then the states."""
        parts, states = _parts(cell, values)
        shape = _shape(cell, parts)
        return State(self.on(cell.origin, shape, parts, states), 0 in shape)

    def begin(self, cell: Cell, *values: Any, axis: int) -> State:
        """For a step that gives the state before the first element along an axis."""
        parts, states = _parts(cell, values)
        shape = tuple(1 if at == axis else n for at, n in enumerate(_shape(cell, parts)))
        return State(self.on(cell.origin, shape, parts, states), 0 in shape)

    def merge(self, cell: Cell, *values: Any) -> State:
        """For a step that combines two states. Any number may be given, the earliest first."""
        parts, states = _parts(cell, values)

        def combine(p: State, q: State) -> State:
            return State(self.on(cell.origin, p.fields[0].shape, parts, [p, q]), False)

        filled = [state for state in states if not state.is_empty]
        return functools.reduce(combine, filled) if filled else states[0]

    def finish(self, cell: Cell, *values: Any) -> State:
        """For a step on one state, which has the shape of its results."""
        parts, (state,) = _parts(cell, values)
        return State(self.on(cell.origin, state.fields[0].shape, parts, [state]), False)

    def on(
        self, origin: Shape, shape: Shape, parts: list[Array], states: Sequence[State]
    ) -> tuple[Array, ...]:
        def record(trace: Trace, given: list[Traced]) -> Any:
            roots, leaves = packing.restored(*pickle.loads(self.template))
            box, *arrays = given
            known = {x: y.astype(x.dtype).node for x, y in zip(leaves, arrays, strict=True)}
            return tuple(Traced(trace, x) for x in _with_shapes(roots, known, box, shape)), None

        fields = [field for state in states for field in state.fields]
        arrays = [np.array((origin, shape), INT64), *parts, *fields, *self.scalars]
        settings = dict(self.settings)
        if not settings["threads"] and not _has_machine_to_itself():
            settings["threads"] = 1
        with options.options(**settings):
            results, _ = _steps.run((self.template, shape), record, arrays)
        return tuple(map(np.asarray, results))


def _has_machine_to_itself() -> bool:
    """Every scheduler but the synchronous one has a thread or a process of its own on each core."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and multiprocessing.parent_process() is None


def _parts(cell: Cell, values: Sequence[Any]) -> tuple[list[Array], Sequence[State]]:
    parts = [window.of(chunk) for window, chunk in zip(cell.windows, values, strict=False)]
    return parts, values[len(parts) :]


def _shape(cell: Cell, parts: Sequence[Array]) -> Shape:
    shape = list(cell.shape)
    for window, part in zip(cell.windows, parts, strict=True):
        for axis in range(-part.ndim, 0):
            if window.chunk_shape[axis] is not None:
                continue
            if shape[axis] not in (None, part.shape[axis]):
                raise ValueError(
                    f"the Dask array {window.array} has a chunk of length {part.shape[axis]} where "
                    f"another has {shape[axis]}: call compute_chunk_sizes() on both"
                )
            shape[axis] = part.shape[axis]
    return tuple(1 if extent is None else extent for extent in shape)


def _with_shapes(roots: Nodes, known: dict[Node, Node], box: Traced, shape: Shape) -> Nodes:
    """A template as a graph of arrays, for a cell of this shape."""
    new, result_shape = dict(known), shape
    for old in walk(roots):
        if old in new:
            continue
        args = tuple(new[arg] for arg in old.args)
        if old.op == "reduce":
            axes = old.attribute.axes
            result_shape = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
            reduction = old.attribute._replace(domain=shape)
            new[old] = node("reduce", args, old.dtype, result_shape, reduction)
        elif old.op == "coordinate":
            along = tuple(n if axis == old.attribute else 1 for axis, n in enumerate(shape))
            line = node("coordinate", (), INT64, (shape[old.attribute],))
            new[old] = views.View("reshape", along).of(line)
        elif old.op in ("origin", "extent"):
            new[old] = box[int(old.op == "extent"), old.attribute].node
        else:
            joint = shape if old.op == "scan" else views.broadcast_shapes([x.shape for x in args])
            new[old] = node(old.op, args, old.dtype, joint, old.attribute)
    return tuple(views.broadcast_to(new[root], result_shape) for root in roots)


def result(number: int, dropped: tuple[int, ...], state: State) -> Any:
    """One chunk of a result. As in NumPy, a 0-d one is a scalar."""
    return state.fields[number].squeeze(dropped)[()]


def verify(errors: Sequence[tuple[type[Exception], str]], *flags: Any) -> None:
    for (error, message), failed in zip(errors, flags, strict=True):
        if failed:
            raise error(message)


def after(chunk: Any, verdict: None) -> Any:
    return chunk
