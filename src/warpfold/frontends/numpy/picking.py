"""Indexing by arrays, and by positions that the function computed.

A read is a `Gather`, but evenly spaced positions are slices. A write is a `where`, under a mask of
the elements whose coordinates equal the index. Where many are written, each element looks up the
last value that is sent to it, which is a statistic by group.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.graph import ops, views
from warpfold.graph.dtypes import BOOL, FLOAT64, INT32, INTP, Array, Shape, unsigned
from warpfold.graph.gathers import gather
from warpfold.graph.nodes import EVERY_ELEMENT, constant, node
from warpfold.graph.ops import Node
from warpfold.graph.shapes import broadcast_shapes, reduced_shape
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.grouping import Grouping
from warpfold.tracing import writes
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.indices import gives_view
from warpfold.tracing.primitives import broadcast_to, coordinates, fail_if, full_like, where
from warpfold.tracing.trace import Trace, described, slot_of
from warpfold.tracing.traced import Traced, traced

RULES = Rules()
implements = RULES.implements

# Vectors and threads make a search of this many elements for each result about as quick as NumPy.
_MOST_SEARCHED = 64
# Up to this many steps take about a millisecond, however long the search.
_FREE_STEPS = 1 << 20
# A table has a state for each place, where NumPy touches only those that are written.
_MOST_PLACES_RATIO = 4
# From this length an np.arange gets a stand-in under `fuse`, so a stand-in may be a slice.
_LONG_INDEX = 1 << 14


class EvenlySpaced(NamedTuple):
    """Evenly spaced positions, such as np.arange(n), which a slice can take with no picking."""

    taken: slice
    #: The shape of the index array.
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
            lines = np.moveaxis(index, axis, -1)
            if (lines[..., 1] != first + step).any():  # Most are turned down at no cost.
                continue
            if (lines == np.arange(first, first + count * step, step)).all():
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
    fail_if(is_outside.any(), f"an index is out of bounds for {what} with size {length}", error)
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
    fail_if((position >= length).any(), message, IndexError)
    return where(position < length, position, max(length - 1, 0))


def _matches(position: Traced, length: int, axis: int, rank: int) -> Any:
    dtype = INT32 if length <= np.iinfo(INT32).max else INTP
    coordinate = coordinates(position.trace, length).reshape(length, *[1] * (rank - axis - 1))
    return coordinate.astype(dtype) == position.astype(dtype)


def _is_slice(item: Any) -> bool:
    """Whether an item of an index is a slice. Beside an array, an integer counts as an array."""
    return item is None or item is ... or isinstance(item, slice)


def elements_of(x: Traced) -> Array | None:
    """The elements of an input, if the graph is used only once and so may depend on them."""
    is_input = type(x) is Traced and isinstance(x.node.op, ops.Input)
    return x.trace.arrays[slot_of(x.node)] if is_input and x.trace.is_single_use else None


def _parsed(
    trace: Trace, item: Any, length: int, taken_axes: set[int | None]
) -> Traced | EvenlySpaced:
    known = elements_of(item) if isinstance(item, Traced) and item.size >= _LONG_INDEX else item
    if isinstance(known, np.ndarray):
        is_negative = known.size == 1 and known < 0
        run = _as_run(known.astype(INTP) + length if is_negative else known, length)
        # Of two runs along one axis, as for a diagonal, only the first can be a slice.
        if run and (run.along is None or run.along not in taken_axes):
            taken_axes.add(run.along)
            return run
    return item if isinstance(item, EvenlySpaced) else traced(trace, item)


class Picking:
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
        #: The index along each axis of the domain that no slice takes.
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

    def laid_over(self, value: Node) -> Traced:
        """A value that is written, arranged to broadcast to the domain."""
        spread = writes.spread_over(value, self.shape, tuple(map(range, self.shape)))
        return self.over_domain(Traced(self.view.trace, spread))

    @property
    def may_collide(self) -> bool:
        return any(self.domain[axis] != 1 for axis in self.free)

    def gathered(self, name: str, given: Traced, **options: Any) -> Traced:
        """For each element of the view, a statistic of the values that the index sends there."""
        trace, lengths = given.trace, [self.domain[at] for at in self.picked]
        count, sent = math.prod(lengths), math.prod(self.domain[at] for at in self.free)
        if trace.has_fallback and count > _MOST_PLACES_RATIO * sent:
            raise cannot_compile("a write to few elements of a large array", "NumPy is quicker.")
        cell: Any = Traced(trace, constant(0, INT32))
        for at, position in self.positions.items():
            cell = cell * self.domain[at] + position.astype(INT32)
        values = broadcast_to(given, reduced_shape(self.domain, self.picked))
        cell = cell.reshape((1,) * (values.ndim - cell.ndim) + cell.shape)
        grouping = Grouping(
            [values], cell, count, self.free + self.picked, is_known=True, **options
        )
        found = STATISTICS[name](grouping)
        places = [at - len(self.free) for at in self.picked]
        found = found.reshape((*lengths, *found.shape[1:]))
        return np.moveaxis(found, range(len(places)), places).reshape(self.view.shape)  # type: ignore

    def write(self, value: Node) -> None:
        given, rank = self.laid_over(value), len(self.domain)
        searched = math.prod(self.domain[axis] for axis in self.picked)
        if 0 in self.domain:
            return
        if any(given.shape[axis] != 1 for axis in self.free) or (
            self.may_collide and not is_affordable(math.prod(self.shape), searched)
        ):
            given = self._last_written(given)
        elif self.positions:
            masks = (_matches(x, self.domain[at], at, rank) for at, x in self.positions.items())
            mask = functools.reduce(operator.and_, masks)
            given = where(
                mask.any(self.free, keepdims=True) if self.free else mask, given, self.view
            )
        self.view.store(given.node)

    def _last_written(self, given: Traced) -> Traced:
        """As in NumPy, the last of the values that are sent to one element stays."""
        sent, count = self.domain[: len(self.free)], len(self.free)
        if self.view.trace.has_fallback:
            raise cannot_compile("a write of many values by index", "NumPy is quicker.")
        order = coordinates(given.trace, math.prod(sent))
        last = self.gathered("max", order.reshape(sent + (1,) * (given.ndim - count)), initial=-1)
        values = broadcast_to(given, (*sent, *given.shape[count:])).reshape(
            -1, *given.shape[count:]
        )
        found = gather(values[(slice(None), *[None] * count)].node, [where(last < 0, 0, last).node])
        return where(last < 0, self.view, Traced(given.trace, found))


def is_affordable(results: int, searched: int) -> bool:
    """Whether it is cheap to compare each of `results` elements with `searched` others."""
    return searched <= _MOST_SEARCHED or results * searched <= _FREE_STEPS


def _broadcast_indices(shapes: Sequence[Shape]) -> Shape:
    try:
        return broadcast_shapes(shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(f"indices could not be broadcast together with shapes {listed}") from None


def _scalar_indexed(trace: Trace, key: Any) -> writes.Indexed:
    """The alias for `x[i]` with a traced scalar `i`, which in NumPy is a view."""

    def read(base: Node) -> Node:
        picked = Picking(Traced(trace, base), key).read()
        # The slice says that NumPy's view may have gaps, and so that a reshape of it may copy.
        return node(ops.Slice(tuple(map(range, picked.shape))), picked)

    def write(base: Node, value: Node) -> Node:
        array = Traced(trace, base)
        Picking(array, key).write(value)
        return array.node

    return writes.Indexed(read, write)


@implements(operator.getitem)
def read(array: Traced, key: Any) -> Traced:
    items = key if isinstance(key, tuple) else (key,)
    if all(x.is_scalar() if isinstance(x, Traced) else gives_view(x) for x in items):
        result = array.viewed(_scalar_indexed(array.trace, key))
        return result if result.ndim else Traced(array.trace, result.node)
    return Traced(array.trace, Picking(array, key).read())


@implements(operator.setitem)
def write(array: Traced, key: Any, value: Node) -> None:
    if library_of(key):  # It may be a mask, which `__setitem__` knows only by NumPy's dtype.
        array[as_positions(array.trace, key)] = Traced(array.trace, value)
    else:
        Picking(array, key).write(value)
