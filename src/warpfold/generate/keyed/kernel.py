"""Declares a keyed kernel for a CPU or a GPU, and gives it the body of its method."""

from __future__ import annotations

from collections.abc import Callable

from warpfold.generate import casts
from warpfold.generate.access import memref_type
from warpfold.generate.keyed import columns, lines
from warpfold.generate.keyed.item import Item, when
from warpfold.ir import build
from warpfold.ir.dialects import func, gpu
from warpfold.ir.types import index
from warpfold.plan.keyed.kernel import BLOCK_SIZE, KeyedKernel, Method, Sizes

_METHODS: dict[Method, Callable[[Item], None]] = {
    "direct": columns.direct,
    "rows": columns.rows,
    "across": columns.across,
    "staged": lines.staged,
    "scattered": lines.scattered,
    "buckets": lines.buckets,
    "along": lines.along,
}


def _number_count(kernel: KeyedKernel) -> int:
    strides = sum(1 + x.strides.count(None) for x in kernel.operands)
    return len(Sizes._fields) + kernel.kept_count + kernel.reduced_count + strides


def for_cpu(kernel: KeyedKernel, name: str) -> func.FuncOp:
    memrefs = [memref_type(x) for x in kernel.operands if x.is_stored]
    function = func.FuncOp(name, [index, *memrefs, *[index] * _number_count(kernel)], [])
    item, *rest = function.body.arguments
    arguments = iter(rest)
    arrays = [next(arguments) if x.is_stored else None for x in kernel.operands]
    with build.at_end_of(function.body):
        _METHODS[kernel.keyed.method](Item(kernel, item, arrays, arguments))
        build.emit(func.ReturnOp([]))
    return function


def for_gpu(kernel: KeyedKernel, name: str) -> gpu.FuncOp:
    """Each thread takes one item."""
    function = gpu.FuncOp(name, [], known_block_size=(BLOCK_SIZE, 1, 1))
    kinds = (
        casts.stored_type(x.dtype) if at in (kernel.scalars or ()) else memref_type(x)
        for at, x in enumerate(kernel.operands)
    )
    arrays = [
        function.add_input(kind, "array") if x.is_stored else None
        for x, kind in zip(kernel.operands, kinds, strict=True)
    ]
    first_group = function.add_input(index, "first_group")
    numbers = [function.add_input(index, "number") for _ in range(_number_count(kernel))]
    with build.at_end_of(function.body):
        thread, group = (
            build.emit(gpu.GridIdOp(f"gpu.{x}_id", "x")).res for x in ("thread", "block")
        )
        item = (group + first_group) * BLOCK_SIZE + thread
        with when(item < numbers[0]):
            _METHODS[kernel.keyed.method](Item(kernel, item, arrays, iter(numbers)))
        build.emit(gpu.ReturnOp())
    return function
