"""What the rules that take a tensor of indices share."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.graph import ops
from warpfold.graph.dtypes import INT32, INT64
from warpfold.graph.ops import Node
from warpfold.graph.shapes import squeezed
from warpfold.interop.torch.pending import tensors_in
from warpfold.tracing.primitives import fail_if
from warpfold.tracing.traced import Traced


class OutOfBoundsError(IndexError, RuntimeError):
    """For the functions where torch raises one or the other, by the axis and the layout."""


def zero_indices(*args: Any, **keywords: Any) -> None:
    """Zeroes the tiny indices, since a tiny tensor may have an axis of length 1."""
    for tensor in tensors_in((args, keywords)):
        if not tensor.is_floating_point():
            tensor.zero_()


def bounded(index: Any, length: int, error: type[Exception]) -> Any:
    """Checks an index. One that is out of bounds becomes 0, and the call raises once it has run."""

    def made() -> tuple[Node, Node]:
        is_outside = (index < 0) | (index.astype(INT64) >= length)
        narrow = index.astype(INT32 if length < 2**31 else INT64)
        return np.where(is_outside, 0, narrow).node, is_outside.node  # type: ignore[attr-defined]

    # Steps by the same labels then share a table.
    nodes = index.trace.once(("bounded", index.node, length), made)
    inside, is_outside = (Traced(index.trace, x) for x in nodes)
    fail_if(is_outside, f"an index is out of bounds for a dimension with size {length}", error)
    return inside


def along_axis(index: Any, axis: int, rank: int) -> Any:
    """Shapes an index of at most one axis to broadcast along this axis of a tensor."""
    return index.reshape([-1 if at == axis else 1 for at in range(rank)])


def unexpanded(index: Any, axis: int) -> Any:
    """Undoes an index's broadcasts along all axes but this one, so a row has one label."""
    pairs = enumerate(_repeats(index.node))
    return index[tuple(slice(1 if repeats and at != axis else None) for at, repeats in pairs)]


def _repeats(index: Node) -> list[bool]:
    """Whether it is known to be the same all along each axis."""
    match index.op:
        case ops.Input(strides=strides):
            return [n == 1 or not x for n, x in zip(index.shape, strides, strict=True)]
        case ops.Broadcast() | ops.Cast():
            inner = _repeats(index.args[0])
            return [True] * (len(index.shape) - len(inner)) + inner
        case ops.Transpose(order):
            inner = _repeats(index.args[0])
            return [inner[at] for at in order]
        case ops.Reshape() if squeezed(index.shape) == squeezed(index.args[0].shape):
            pairs = zip(index.args[0].shape, _repeats(index.args[0]), strict=True)
            long = (repeats for n, repeats in pairs if n != 1)
            return [n == 1 or next(long) for n in index.shape]
    return [n == 1 for n in index.shape]


def corner(x: Any, shape: tuple[int, ...], but: int | None = None) -> Any:
    """The part of `x` that an index of this shape reaches. All of the axis `but` is kept."""
    return x[tuple(slice(None if at == but else n) for at, n in enumerate(shape))]
