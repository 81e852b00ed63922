"""Turns a `Gather` into a load at a computed offset."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from warpfold.graph import ops
from warpfold.graph.dtypes import INT64
from warpfold.graph.nodes import cast, constant, elementwise, node
from warpfold.graph.ops import Node
from warpfold.plan import paths
from warpfold.plan.jobs import COORDINATES, Access, Buffer
from warpfold.plan.layout import Layout
from warpfold.plan.paths import MustStore, Path


def located(table: Node, buffer_of: Callable[[Node], Buffer | None]) -> tuple[Buffer, Layout]:
    """Where a table lies. It has to be in memory, with one stride for each axis."""
    source, path = table, Path()
    while not (buffer := buffer_of(source)):
        if not isinstance(source.op, ops.View):
            raise MustStore(source)
        source, path = paths.through_view(source.op, source, path)
    layout = paths.layout_of(source, buffer)
    # Offsets count elements, and the fields of a packed record may lie any bytes apart.
    if buffer is not COORDINATES and any(n % buffer.dtype.itemsize for n in buffer.strides):
        raise MustStore(table)
    layout = paths.followed(layout, path, is_squeezed=False)
    if any(len(factors) > 1 for factors in layout.axes):
        raise paths.blame(path)
    return buffer, layout


def loaded(
    gather: Node,
    path: Path,
    place: tuple[Buffer, Layout],
    indices: Sequence[Node],
    load: Callable[[Access], Node],
) -> Node:
    """The scalar expression of a gather. `load` gives the leaf for an operand of the job."""
    (buffer, layout), count = place, len(indices)
    strides = [factors[0][1] if factors else 0 for factors in layout.axes[:count]]
    rest = Layout(layout.offset, layout.axes[count:]).viewed(ops.Broadcast(gather.shape))
    rest = paths.followed(rest, path)
    if not any(strides):
        return load(Access(buffer, rest))
    unit = 1 if buffer is COORDINATES else buffer.dtype.itemsize
    steady = tuple(tuple((extent, 0) for extent, _ in factors) for factors in rest.axes)

    def number(value: int) -> Node:
        """It is a run-time argument, as the coordinate of every element."""
        return (
            constant(1, INT64) if value == 1 else load(Access(COORDINATES, Layout(value, steady)))
        )

    terms = [
        elementwise("multiply", cast(index, INT64), number(stride // unit))
        for index, stride in zip(indices, strides, strict=True)
        if stride
    ]
    axes = tuple(tuple((extent, n // unit) for extent, n in factors) for factors in rest.axes)
    if (own := Layout((rest.offset - buffer.start) // unit, axes)) != Layout(0, steady):
        terms.append(load(Access(COORDINATES, own)))
    offset = functools.reduce(functools.partial(elementwise, "add"), terms)
    if buffer is COORDINATES:
        return offset
    may_be_dense = any(n == 1 for factors in axes for _, n in factors)
    return node(
        ops.Indirect(may_be_dense), load(Access(buffer, Layout(buffer.start, steady))), offset
    )
