"""What runs on a worker: one step of the work, on one cell of a grid of chunks.

A step is a *template*: a graph of scalars, among them statistics with no shape yet.
Its `load` leaves are chunks and scalars. `left`, `right` and `state` leaves are fields of states
that other tasks made. `origin`, `extent` and `coordinate` leaves locate the cell and its elements.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import multiprocessing
import pickle
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import INT64, Array, DType, Shape
from warpfold.graph.keys import keyed_like, keys_of, without_keys
from warpfold.graph.nodes import node, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.shapes import reduced_shape
from warpfold.interop.dask import packing
from warpfold.runtime import options
from warpfold.staging.steps import Steps
from warpfold.tracing.trace import PLAIN_ARRAYS, Trace
from warpfold.tracing.traced import Traced

_steps = Steps()

#: Steps after a template that depend on the cell's shape. It takes the template's results and that
#: shape. Its `repr` is part of keys and tokens, so it must tell all that it does.
Epilogue = Callable[[Nodes, Shape], Nodes]


@dataclass(frozen=True)
class _Unchanged:
    def __call__(self, roots: Nodes, shape: Shape) -> Nodes:
        return roots


#: The epilogue for results of different shapes, which would otherwise be broadcast to one.
unchanged = _Unchanged()


class ChunkView(NamedTuple):
    """The part of a chunk that lies in a cell. None stands for a length that is not known."""

    array: str
    dtype: DType
    chunk_shape: tuple[int | None, ...]
    slices: tuple[slice, ...]

    def of(self, chunk: Any) -> Array:
        """Takes this part of a chunk, after checking that it is what its Dask array promised."""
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
    views: tuple[ChunkView, ...]


class Fields(NamedTuple):
    """What a step gives: results, or the fields of a state."""

    fields: tuple[Array, ...]
    #: An empty cell's state must not be merged, since a reducer without a mask has none for it.
    is_empty: bool


class Step(NamedTuple):
    """A packed template. Its leaves take the chunks, the states' fields, and then the scalars."""

    token: str
    #: A worker unpacks it once, and not for each task.
    template: bytes
    scalars: tuple[Array, ...]
    settings: dict[str, Any]
    epilogue: Epilogue | None

    @classmethod
    def of(
        cls, roots: Nodes, leaves: Nodes, scalars: Mapping[Node, Array], epilogue: Epilogue | None
    ) -> Step:
        """Packs a template, to run on the device and threads that `wf.options` names now."""
        placement = options.placement()
        settings = placement._replace(device=placement.device or "cpu")._asdict()
        settings["threads"] = options.requested_threads()
        meaning, template = _packed(roots, (*leaves, *scalars))
        token = digest(meaning, [x.tobytes() for x in scalars.values()], settings, epilogue)
        return cls(token, template, tuple(scalars.values()), settings, epilogue)

    def __call__(self, cell: Cell, *values: Any) -> Fields:
        """Runs the step on one cell. `values` are the chunks, and then the states."""
        chunks, states = _read(cell, values)
        shape = _shape(cell, chunks)
        return Fields(self.on(cell.origin, shape, chunks, states), 0 in shape)

    def state(self, cell: Cell, *values: Any, axes: Shape, front: Shape = ()) -> Fields:
        """Runs a step that gives a state for these axes, and reduces nothing to get it.

        `front` has the number of groups, for a table of states.
        """
        chunks, states = _read(cell, values)
        shape = _shape(cell, chunks)
        wanted = (*front, *reduced_shape(shape, axes))
        return Fields(self.on(cell.origin, shape, chunks, states, wanted), 0 in wanted)

    def merge(self, cell: Cell, *values: Any) -> Fields:
        """Runs a step that combines two states on any number of them, the earliest first."""
        chunks, states = _read(cell, values)

        filled = [state for state in states if not state.is_empty]
        combine = functools.partial(self._of_states, chunks)
        return functools.reduce(combine, filled) if filled else states[0]

    def finish(self, cell: Cell, *values: Any) -> Fields:
        """Runs a step that turns one state into results of the same shape."""
        chunks, (state,) = _read(cell, values)
        return self._of_states(chunks, state)

    def _of_states(self, chunks: list[Array], *states: Fields) -> Fields:
        shape = states[0].fields[0].shape
        return Fields(self.on((0,) * len(shape), shape, chunks, states), False)

    def on(
        self,
        origin: Shape,
        shape: Shape,
        chunks: list[Array],
        states: Sequence[Fields],
        wanted: Shape | None = None,
    ) -> tuple[Array, ...]:
        """Runs the template. Unless a shape is `wanted`, results have the cell's, or reduce it."""

        def record(trace: Trace, given: list[Traced]) -> Any:
            roots, leaves = packing.restored(*pickle.loads(self.template))
            box, *arrays = given
            known = {x: y.astype(x.dtype).node for x, y in zip(leaves, arrays, strict=True)}
            shaped, common = _with_shapes(roots, known, box, shape)
            if self.epilogue is None:
                common = common if wanted is None else wanted
                shaped = tuple(views.broadcast_to(x, common) for x in shaped)
            else:
                shaped = self.epilogue(shaped, shape)
            return tuple(Traced(trace, x) for x in shaped), None

        fields = [field for state in states for field in state.fields]
        arrays = [np.array((origin, shape), INT64), *chunks, *fields, *self.scalars]
        settings = dict(self.settings)
        if not settings["threads"] and not _has_machine_to_itself():
            settings["threads"] = 1
        with options.options(**settings):
            results, _ = _steps.run(
                (self.template, repr(self.epilogue), shape, wanted), record, arrays
            )
        return tuple(map(np.asarray, results))


@functools.lru_cache(maxsize=256)
def _packed(roots: Nodes, leaves: Nodes) -> tuple[str, bytes]:
    """A template's digest and pickle. Cached, since the groups of a `resample` share one."""
    table = packing.flattened((roots, leaves))
    # A pickle's bytes depend on which of its equal parts are the same object.
    return digest(table), pickle.dumps(table)


def digest(*meaning: Any) -> str:
    return hashlib.sha256(repr(meaning).encode()).hexdigest()


def _has_machine_to_itself() -> bool:
    """Whether the scheduler is the synchronous one. The others have a worker on each core."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and multiprocessing.parent_process() is None


def _read(cell: Cell, values: Sequence[Any]) -> tuple[list[Array], Sequence[Fields]]:
    chunks = [view.of(chunk) for view, chunk in zip(cell.views, values, strict=False)]
    return chunks, values[len(chunks) :]


def _shape(cell: Cell, chunks: Sequence[Array]) -> Shape:
    shape = list(cell.shape)
    for view, array in zip(cell.views, chunks, strict=True):
        for axis in range(-array.ndim, 0):
            if view.chunk_shape[axis] is not None:
                continue
            if shape[axis] not in (None, array.shape[axis]):
                raise ValueError(
                    f"the Dask array {view.array} has a chunk of length {array.shape[axis]} where "
                    f"another has {shape[axis]}: call compute_chunk_sizes() on both"
                )
            shape[axis] = array.shape[axis]
    return tuple(1 if extent is None else extent for extent in shape)


def _with_shapes(
    roots: Nodes, known: dict[Node, Node], box: Traced, shape: Shape
) -> tuple[Nodes, Shape]:
    """A template as a graph of arrays for a cell of this shape, and the shape of its results."""
    new, result_shape = dict(known), shape
    for old in walk(roots):
        if old in new:
            continue
        plain = without_keys(old)
        args = tuple(new[arg] for arg in plain.args)
        keys = tuple(_with_rank(new[key], len(shape)) for key in keys_of(old))
        match op := plain.op:
            case ops.Reduce():
                reduction = node(op._replace(domain=shape, keepdims=True), *args)
                new[old] = keyed_like(old, reduction, keys)
                result_shape = new[old].shape
            case ops.Select():
                mask, x, q, *others = args
                line = views.reshape(q, q.shape[:1])
                selection = node(op._replace(domain=shape), mask, x, line, *others)
                new[old] = keyed_like(old, selection, keys)
                result_shape = new[old].shape
            case ops.Windowed():
                new[old] = _windowed(op, args, shape)
            case ops.Scan():
                scan = node(op, views.broadcast_to(args[0], shape), *args[1:])
                new[old] = keyed_like(old, scan, keys)
            case ops.Gather():
                new[old] = _loaded(*args)
            case ops.Leaf("coordinate", number=axis):
                along = tuple(n if at == axis else 1 for at, n in enumerate(shape))
                new[old] = views.reshape(node(ops.Iota(shape[axis])), along)
            case ops.Leaf(role, number=axis):
                new[old] = box[("origin", "extent").index(role), axis].node
            case _:
                new[old] = node(op, *args)
    return tuple(new[root] for root in roots), result_shape


def _windowed(op: ops.Windowed, args: Nodes, shape: Shape) -> Node:
    (axis,), count = op.within.axes, op.bound_count
    length = shape[axis]
    line = tuple(length if at == axis else 1 for at in range(len(shape)))
    reach = op.reach and (max(op.reach[0], min(1 - length, 0)), min(op.reach[1], max(length, 1)))
    own = ops.Windowed(op.within._replace(domain=shape), reach, min(op.longest, length))
    return node(own, *(views.broadcast_to(x, line) for x in args[:count]), *args[count:])


def _with_rank(source: Node, rank: int) -> Node:
    return views.reshape(source, (1,) * (rank - len(source.shape)) + source.shape)


def _loaded(table: Node, *indices: Node) -> Node:
    """A gather with no more axes than it needs, so that a reducer's parameter stays a scalar."""
    lengths, others = table.shape[: len(indices)], table.shape[len(indices) :]
    others = tuple(itertools.dropwhile(lambda extent: extent == 1, others))
    added = (1,) * (max(len(x.shape) for x in indices) - len(others))
    return node(ops.Gather(), views.reshape(table, (*lengths, *added, *others)), *indices)


def result(number: int, dropped: tuple[int, ...], state: Fields) -> Any:
    """One chunk of a result. As in NumPy, a 0-d one is a scalar."""
    return state.fields[number].squeeze(dropped)[()]


def verify(errors: Sequence[tuple[type[Exception], str]], *flags: Any) -> None:
    for (error, message), failed in zip(errors, flags, strict=True):
        if failed:
            raise error(message)


def wait(*results: Any) -> None:
    """A task that others depend on, to wait for these results without being sent them."""


def after(chunk: Any, verdict: None) -> Any:
    """Passes a chunk on once another task has run."""
    return chunk
