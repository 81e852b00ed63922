"""Indexing by arrays, and by positions that the function computed.

A read is a `Gather`, but evenly spaced positions are slices. A write is a `where`, under a mask of
the elements whose coordinates equal the index.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.libraries import Check, library_of
from warpfold.graph import ops, views
from warpfold.graph.dtypes import BOOL, FLOAT64, INT32, INTP, Array, Shape, unsigned
from warpfold.graph.gathers import gather
from warpfold.graph.nodes import node, walk
from warpfold.graph.ops import Node
from warpfold.graph.shapes import broadcast_shapes, reduced_shape
from warpfold.statistics.selection import EVERY_ELEMENT
from warpfold.tracing import writes
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.indices import gives_view
from warpfold.tracing.primitives import broadcast_to, coordinates, full_like, where
from warpfold.tracing.trace import Trace, described
from warpfold.tracing.traced import Traced, traced

RULES = Rules()
implements = RULES.implements

# A search walks an axis once for each result. Vectors and threads make that about as quick as NumPy
# up to this many times the function's other work.
_MOST_WORK_RATIO = 64
# Up to this many steps take about a millisecond, whatever the ratio.
_FREE_STEPS = 1 << 20


class EvenlySpaced(NamedTuple):
    """Evenly spaced positions, such as np.arange(n), which a slice can take with no picking."""

    taken: slice
    #: Of the index array.
    shape: Shape
    #: The one axis along which it changes, counted from the end. None if it is one position.
    along: int | None


def _as_run(index: Array, length: int) -> EvenlySpaced | None:
    if not index.size or not 0 <= index.flat[0] < length or not 0 <= index.flat[-1] < length:
        return None
    first, last = int(index.flat[0]), int(index.flat[-1])
    if index.size == 1:
        return EvenlySpaced(slice(first, first + 1), index.shape, None)
    for axis, count in enumerate(index.shape):
        if count > 1 and (step := int((last - first) / (count - 1))):
            line = np.arange(first, first + count * step, step)
            if (np.moveaxis(index, axis, -1) == line).all():
                taken = slice(first, last + step if last + step >= 0 else None, step)
                return EvenlySpaced(taken, index.shape, axis - index.ndim)
    return None


def _is_known_below(index: Node, length: int) -> bool:
    """Whether this is an argmin or argmax of no more elements than that, all of them selected."""
    index = views.under_views(index)
    if not isinstance(op := index.op, ops.Reduce) or op.name not in ("argmin", "argmax"):
        return False
    return math.prod(op.domain[at] for at in op.axes) <= length and index.args[0] is EVERY_ELEMENT


def as_positions(trace: Trace, index: Any) -> Any:
    """A NumPy array if the elements are at hand, since a slice may then take them. Else traced."""
    if isinstance(index, Traced):
        return index
    array = np.zeros(0, INTP) if isinstance(index, list) and not index else described(index)
    return array if isinstance(array, np.ndarray) else traced(trace, index)


def _as_index(trace: Trace, index: Any) -> Any:
    if isinstance(index, EvenlySpaced):
        return index
    index = as_positions(trace, index)
    if index.dtype == BOOL and not isinstance(index, Traced):
        raise cannot_compile(
            "indexing by a constant mask",
            "Index by its positions, as in x[np.nonzero(mask)], or use where=mask or np.where.",
        )
    if index.dtype == BOOL:
        raise cannot_compile(
            "boolean indexing such as x[x > 0], whose shape depends on the data",
            "Give the reduction the mask instead, as in np.sum(x, where=x > 0), or use np.where, "
            "as in d = np.where(d > 0, d * 2, d).",
        )
    if index.dtype.kind not in "iu":
        raise IndexError(f"arrays used as indices must hold integers, not {index.dtype}")
    return index


def checked_index(
    index: Traced, low: int, length: int, error: type[Exception], what: str
) -> Traced:
    """The index as intp. The call fails, once it has run, unless low <= index < length."""
    if _is_known_below(index.node, length):
        return index
    index = index.astype(INTP)
    is_outside = (index < low) | (index >= length)
    message = f"an index is out of bounds for {what} with size {length}"
    index.trace.checks.append(Check(is_outside.any().node, message, error))
    return index


def in_bounds(index: Traced, length: int) -> Traced:
    """The position that an index means, which may count from the end.

    For one that is out of bounds the call fails, once it has run, and a kernel takes the last.
    """
    if _is_known_below(index.node, length):
        return index
    # Twice as many fit in a vector, and some GPUs only emulate 64 bits.
    dtype = INT32 if np.can_cast(index.dtype, INT32) and length <= np.iinfo(INT32).max else INTP
    position = index.astype(dtype)
    if index.dtype.kind == "i" or not np.can_cast(index.dtype, dtype):
        position = where(position < 0, position + length, position)
    position = position.view(unsigned(dtype.itemsize))
    message = f"an index is out of bounds for an axis with size {length}"
    index.trace.checks.append(Check((position >= length).any().node, message, IndexError))
    return where(position < length, position, max(length - 1, 0))


def _matches(position: Traced, length: int, axis: int, rank: int) -> Any:
    dtype = INT32 if length <= np.iinfo(INT32).max else INTP
    coordinate = coordinates(position.trace, length).reshape(length, *[1] * (rank - axis - 1))
    return coordinate.astype(dtype) == position.astype(dtype)


def _is_slice(item: Any) -> bool:
    """Beside an array, an integer counts as one more array."""
    return item is None or item is ... or isinstance(item, slice)


def _parsed(
    trace: Trace, item: Any, length: int, taken_axes: set[int | None]
) -> Traced | EvenlySpaced:
    if isinstance(item, np.ndarray):
        run = _as_run(item.astype(INTP) + length if item.size == 1 and item < 0 else item, length)
        # Of two runs along one axis, as for a diagonal, only the first can be a slice.
        if run and (run.along is None or run.along not in taken_axes):
            taken_axes.add(run.along)
            return run
    return item if isinstance(item, EvenlySpaced) else traced(trace, item)


class _Picking:
    """An array and an index, laid over one domain.

    Its axes are first the *free* ones, which only the index has, and then the array's in their own
    order, so that a write loops just as other steps on the array do.
    """

    def __init__(self, array: Traced, key: Any) -> None:
        given = key if isinstance(key, tuple) else (key,)
        items = [item if _is_slice(item) else _as_index(array.trace, item) for item in given]
        view = array[tuple(item if _is_slice(item) else slice(None) for item in items)]
        indices: dict[int, Traced | EvenlySpaced] = {}
        axis, taken_axes = 0, set[int | None]()
        for item in items:
            if not _is_slice(item):
                indices[axis] = _parsed(array.trace, item, view.shape[axis], taken_axes)
            axis += view.ndim - len(items) + 1 if item is ... else 1
        index_shape = _broadcast_indices([index.shape for index in indices.values()])
        runs = {axis: index for axis, index in indices.items() if isinstance(index, EvenlySpaced)}
        along = {run.along: axis for axis, run in runs.items() if run.along is not None}
        index_axes = range(-len(index_shape), 0)
        free = [at for at in index_axes if at not in along]
        slices = [runs[at].taken if at in runs else slice(None) for at in range(view.ndim)]

        #: What the index takes elements from, with a length of 1 on the free axes.
        self.view = view[(*[None] * len(free), *slices)]
        self.domain = (*(index_shape[at] for at in free), *self.view.shape[len(free) :])
        self.free = tuple(range(len(free)))
        self.picked = tuple(len(free) + at for at in indices if at not in along.values())

        # NumPy puts the index's axes where the indices stand if they are adjacent, or else first.
        places = [at for at, item in enumerate(items) if not _is_slice(item)]
        before = min(indices) if places[-1] - places[0] < len(places) else 0
        sliced = [len(free) + at for at in range(view.ndim) if at not in indices]
        indexed = [len(free) + along[at] if at in along else free.index(at) for at in index_axes]
        kept = [*sliced[:before], *indexed, *sliced[before:]]
        self.shape = tuple(self.domain[at] for at in kept)
        #: The domain's axes as the result has them, and then the picked ones.
        self.order = (*kept, *self.picked)

        computed = {at: index for at, index in indices.items() if isinstance(index, Traced)}
        if 0 in index_shape:  # No position is used, so NumPy checks only the scalars.
            computed = {
                at: broadcast_to(x, index_shape) if x.ndim else x for at, x in computed.items()
            }
        after = (1,) * (len(sliced) - before)
        #: For each axis of the domain that no slice takes.
        self.positions = {
            len(free) + at: in_bounds(self.over_domain(x.reshape(x.shape + after)), view.shape[at])
            for at, x in computed.items()
        }

    def over_domain(self, value: Traced) -> Traced:
        """What broadcasts to the result, arranged to broadcast to the domain."""
        leading = [1] * (len(self.shape) - value.ndim)
        padded = value.reshape((*leading, *value.shape, *[1] * len(self.picked)))
        return padded.transpose([self.order.index(axis) for axis in range(len(self.order))])

    def read(self) -> Node:
        taken, axes = self.view, list(self.positions)
        if taken.dtype == FLOAT64:
            taken.trace.require_float64("indexing")
        shape = reduced_shape(self.domain, self.picked)
        if axes and not taken.size:  # The result is empty too, or else the check fails.
            taken = full_like(taken, 0, shape=shape)
        elif axes:
            others = [at for at in range(taken.ndim) if at not in axes]
            lengths = [taken.shape[at] for at in axes]
            table = taken.transpose(*axes, *others).reshape(
                *lengths, *reduced_shape(taken.shape, axes)
            )
            taken = Traced(
                taken.trace, gather(table.node, [x.node for x in self.positions.values()])
            )
        return broadcast_to(taken, shape).transpose(self.order).reshape(self.shape).node

    def write(self, value: Node) -> None:
        trace, whole = self.view.trace, tuple(map(range, self.shape))
        given = self.over_domain(Traced(trace, writes.spread_over(value, self.shape, whole)))
        if any(given.shape[axis] != 1 for axis in self.free):
            raise cannot_compile(
                "a write of several values at positions that are computed or unevenly spaced",
                "Write them one by one, one value to them all, or one to each row, as in "
                "d[np.arange(n), j] = v.",
            )
        if self.positions:
            searched = math.prod(self.domain[axis] for axis in self.picked)
            operands = [self.view, *self.positions.values()]
            require_affordable("a write by index", operands, math.prod(self.shape), searched)
            rank = len(self.domain)
            masks = (_matches(x, self.domain[at], at, rank) for at, x in self.positions.items())
            mask = functools.reduce(operator.and_, masks)
            given = where(
                mask.any(self.free, keepdims=True) if self.free else mask, given, self.view
            )
        self.view.store(given.node)


def require_affordable(what: str, operands: Sequence[Traced], results: int, searched: int) -> None:
    if searched <= _MOST_WORK_RATIO or results * searched <= _FREE_STEPS:
        return
    sources = list(walk(x.node for x in operands))
    if operands[0].trace.has_fallback:  # NumPy reads only the elements that it takes.
        sources = [x for x in sources if not isinstance(views.under_views(x).op, ops.Input)]
    domains = (x.op.domain if isinstance(x.op, ops.Reduce) else x.shape for x in sources)
    if results * searched > _MOST_WORK_RATIO * max(map(math.prod, domains), default=0):
        raise cannot_compile(
            f"{what} that would search {searched:,} elements for each of {results:,} results",
            "Do it before the call, or return what it needs and apply it to the result.",
        )


def _broadcast_indices(shapes: Sequence[Shape]) -> Shape:
    try:
        return broadcast_shapes(shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(f"indices could not be broadcast together with shapes {listed}") from None


def _scalar_indexed(trace: Trace, key: Any) -> writes.Indexed:
    """NumPy's `x[i]` is a view when `i` is a scalar."""

    def read(base: Node) -> Node:
        picked = _Picking(Traced(trace, base), key).read()
        # The slice says that NumPy's view may have gaps, and so that a reshape of it may copy.
        return node(ops.Slice(tuple(map(range, picked.shape))), picked)

    def write(base: Node, value: Node) -> Node:
        array = Traced(trace, base)
        _Picking(array, key).write(value)
        return array.node

    return writes.Indexed(read, write)


@implements(operator.getitem)
def read(array: Traced, key: Any) -> Traced:
    items = key if isinstance(key, tuple) else (key,)
    if all(x.is_scalar() if isinstance(x, Traced) else gives_view(x) for x in items):
        result = array.viewed(_scalar_indexed(array.trace, key))
        return result if result.ndim else Traced(array.trace, result.node)
    return Traced(array.trace, _Picking(array, key).read())


@implements(operator.setitem)
def write(array: Traced, key: Any, value: Node) -> None:
    if library_of(key):  # It may be a mask, which `__setitem__` knows only by NumPy's dtype.
        array[as_positions(array.trace, key)] = Traced(array.trace, value)
    else:
        _Picking(array, key).write(value)
