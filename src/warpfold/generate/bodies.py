"""Finds the generator for the body of an `ItemKernel`."""

from __future__ import annotations

import functools
from collections.abc import Callable

from warpfold.generate.items import Arguments
from warpfold.generate.keyed.kernel import fill_table
from warpfold.generate.order import (
    best,
    bisection,
    distribution,
    insertion,
    narrowing,
    network,
    sifting,
)
from warpfold.generate.windows import medians, sliding, spans
from warpfold.plan.items import ItemKernel
from warpfold.plan.keyed.kernel import Filling
from warpfold.plan.routines import bodies

_GENERATORS: dict[type, Callable[[ItemKernel, Arguments], None]] = {
    Filling: fill_table,
    bodies.Sorting: network.sort_lanes,
    bodies.Narrowing: narrowing.narrow,
    bodies.Bisecting: bisection.bisect,
    bodies.Best: best.keep_best,
    bodies.Inserting: insertion.keep_in_order,
    bodies.Sifting: sifting.sift,
    bodies.Distributing: distribution.distribute,
    bodies.Sliding: sliding.slide,
    bodies.Spanning: spans.fold_spans,
    bodies.Balancing: medians.balance_heaps,
}


def body_of(kernel: ItemKernel) -> Callable[[Arguments], None]:
    return functools.partial(_GENERATORS[type(kernel.body)], kernel)
