"""Finds the ways to map a job's axes onto those of a pass, so that it can join that pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.dtypes import Shape
from warpfold.graph.shapes import squeezed
from warpfold.plan.jobs import Access, Job
from warpfold.reducers.algebra import uses_index


class Placing(NamedTuple):
    #: From the job's shape to the pass's.
    views: tuple[ops.View, ...] = ()
    #: Whether the job stores one element for each kept position.
    is_kept: bool = False
    #: Whether the job is reshaped or transposed, which pays only if it shares data with the pass.
    is_rearranged: bool = False


def placings(job: Job, first: Job, accesses: Iterable[Access]) -> Iterator[Placing]:
    """The ways to add a job to the pass that `first` began, with the plainest first."""
    shape, is_reduced = first.shape, first.is_reduced
    if job.is_elementwise:
        column = tuple(1 if reduced else n for n, reduced in zip(shape, is_reduced, strict=True))
        if math.prod(job.shape) == math.prod(column):
            spread = (ops.Reshape(column), ops.Broadcast(shape))
            yield Placing(spread, True, job.shape != squeezed(column))
            return
    if job.shape == shape and (job.is_elementwise or job.is_reduced == is_reduced):
        yield Placing()
    elif math.prod(job.shape) == math.prod(shape):
        if job.is_elementwise or _runs(job.shape, job.is_reduced) == _runs(shape, is_reduced):
            yield Placing((ops.Reshape(shape),), is_rearranged=True)
        for order in _orders(job, accesses):
            if job.is_elementwise or _may_transpose(job, order, is_reduced):
                yield Placing((ops.Transpose(tuple(order)),), is_rearranged=True)


def _runs(shape: Shape, is_reduced: tuple[bool, ...]) -> list[tuple[bool, int]]:
    """The shape, with neighbouring axes joined where both are kept or both are reduced."""
    runs = itertools.groupby(zip(is_reduced, shape, strict=True), key=lambda pair: pair[0])
    return [(role, math.prod(extent for _, extent in axes)) for role, axes in runs]


def _orders(job: Job, accesses: Iterable[Access]) -> Iterator[list[int]]:
    """The transposes that turn one of the job's reads into one that the pass has."""
    for read, access in itertools.product(job.reads, accesses):
        own, other = read.layout.axes, access.layout.axes
        is_same = read.buffer is access.buffer and sorted(own) == sorted(other)
        if is_same and len(set(own)) == len(own):
            yield [own.index(factors) for factors in other]


def _may_transpose(job: Job, order: list[int], is_reduced: tuple[bool, ...]) -> bool:
    if tuple(job.is_reduced[axis] for axis in order) != is_reduced:
        return False
    algebra = job.reduction.algebra if job.reduction and not job.scans else None
    reduced = [axis for axis in order if job.is_reduced[axis]]
    is_unordered = algebra is not None and algebra.commutative and not uses_index(algebra)
    return is_unordered or reduced == sorted(reduced)
