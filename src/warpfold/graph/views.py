"""Makes the nodes that rearrange an array."""

from __future__ import annotations

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import node
from warpfold.graph.ops import Node
from warpfold.graph.shapes import broadcast_shapes


def reshape(source: Node, shape: Shape) -> Node:
    return source if shape == source.shape else node(ops.Reshape(shape), source)


def broadcast_to(source: Node, shape: Shape) -> Node:
    if broadcast_shapes((source.shape, shape)) != shape:
        raise ValueError(f"could not broadcast an array of shape {source.shape} to shape {shape}")
    return source if shape == source.shape else node(ops.Broadcast(shape), source)


def under_views(source: Node) -> Node:
    """The array that a chain of views looks into."""
    while isinstance(source.op, ops.View):
        (source,) = source.args
    return source


def composed(first: range, then: range) -> range:
    """The positions that two slices in a row take from one axis."""
    start, step = first.start + then.start * first.step, first.step * then.step
    return range(start, start + len(then) * step, step)


def as_slice(positions: range) -> slice:
    """The slice that takes these positions. A stop below 0 would count from the end."""
    return slice(positions.start, None if positions.stop < 0 else positions.stop, positions.step)
