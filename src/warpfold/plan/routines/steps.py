"""The few steps on arrays that planning writes its own graphs with."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import DType, Shape
from warpfold.graph.nodes import EVERY_ELEMENT, node
from warpfold.graph.ops import Node
from warpfold.graph.shapes import broadcast_shapes
from warpfold.reducers import sums
from warpfold.reducers.base import BlockReducer, Factory, builtin_algebra
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import constant_trace

_TRACE = constant_trace()


def array(source: Node) -> Any:
    """A stand-in that takes operators, ufuncs and views. Its numbers become constants."""
    return Traced(_TRACE, source)


def counting_along(axis: int, extent: int, rank: int) -> Any:
    shape = (*[1] * axis, extent, *[1] * (rank - axis - 1))
    return array(views.reshape(node(ops.Iota(extent)), shape))


def number(value: int) -> Any:
    """An int64 that is a run-time argument, so that one kernel serves every value."""
    taken = node(ops.Slice((range(value, value + 1),)), node(ops.Iota(value + 1)))
    return array(views.reshape(taken, ()))


def folded(
    factory: Factory,
    elements: Sequence[Any],
    axes: tuple[int, ...],
    domain: Shape = (),
    mask: Node = EVERY_ELEMENT,
    **options: Any,
) -> list[Node]:
    """The results of a reducer, which keep the reduced axes."""
    args = [x.node for x in elements]
    dtypes = tuple(x.dtype for x in args)
    algebra = builtin_algebra(factory, dtypes, (), dtypes[0], True, False)
    domain = broadcast_shapes([domain, mask.shape, *(x.shape for x in args)])
    op = ops.Reduce("search", algebra, 0, domain, axes, **options)
    return [node(op._replace(result=n), mask, *args) for n in range(len(algebra.results))]


@functools.cache
def by_ufunc(ufunc: np.ufunc) -> Factory:
    """The reducer of integers that keeps their dtype."""

    def factory(dtype: DType, result: DType) -> BlockReducer:
        return sums.of_integers("value", ufunc, dtype, dtype)

    return factory


def reduced(ufunc: np.ufunc, x: Any, axis: int) -> Any:
    """`ufunc.reduce` of integers, which keeps the axis."""
    return array(*folded(by_ufunc(ufunc), [x], (axis,)))
