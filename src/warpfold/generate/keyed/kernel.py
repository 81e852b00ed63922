"""Declares a keyed kernel for a CPU, and gives it the body of its method."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.generate.access import memref_type
from warpfold.generate.keyed import columns, lines
from warpfold.generate.keyed.item import Item
from warpfold.ir import build
from warpfold.ir.dialects import func
from warpfold.ir.types import index
from warpfold.plan.keyed.kernel import KeyedKernel, Method, Sizes

_METHODS: dict[Method, Callable[[Item], None]] = {
    "direct": columns.direct,
    "rows": columns.rows,
    "across": columns.across,
    "staged": lines.staged,
    "scattered": lines.scattered,
    "buckets": lines.buckets,
    "along": lines.along,
}


def number_count(kernel: KeyedKernel) -> int:
    strides = sum(1 + x.strides.count(None) for x in kernel.operands)
    return len(Sizes._fields) + kernel.kept_count + kernel.reduced_count + strides


def for_cpu(kernel: KeyedKernel, name: str) -> func.FuncOp:
    memrefs = [memref_type(x) for x in kernel.operands if x.is_stored]
    function = func.FuncOp(name, [index, *memrefs, *[index] * number_count(kernel)], [])
    item, *rest = function.body.arguments
    arguments = iter(rest)
    arrays = [next(arguments) if x.is_stored else None for x in kernel.operands]
    with build.at_end_of(function.body):
        _METHODS[kernel.keyed.method](Item(kernel, item, arrays, arguments))
        build.emit(func.ReturnOp([]))
    return function
