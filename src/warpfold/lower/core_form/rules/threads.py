"""Ids, what threads do together, and printing."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, vector, wf
from warpfold.ir.dialects.gpu.collectives import CollectiveOp
from warpfold.ir.dialects.vector.memory import PUNCTUATION
from warpfold.ir.types import ScalarType, VectorType, i1, i32, i64, index
from warpfold.ir.value import Value
from warpfold.lower.copies import shell
from warpfold.lower.core_form import integers
from warpfold.lower.core_form.flattener import Flattener, is_small, rule
from warpfold.lower.core_form.positions import Position
from warpfold.lower.core_form.rules.arithmetic import Numbers
from warpfold.lower.core_form.values import element_at
from warpfold.lower.errors import refusal
from warpfold.lower.subgroups import is_ballot
from warpfold.lower.threads import lane_id
from warpfold.sim import formats

#: CUDA's printf takes no more arguments.
PRINT_LIMIT = 32


@rule(gpu.GridIdOp, gpu.SubgroupIdOp)
def _id(flattener: Flattener, operation: Operation) -> Value:
    name, dimension = key = operation.name, operation.attributes.get("dimension")
    if key in flattener.program.sizes:
        return flattener.index(flattener.program.sizes[key])
    copy = gpu.GridIdOp(name, dimension) if dimension else gpu.SubgroupIdOp(name)
    return build.cast("index_cast", build.emit(copy).result, flattener.index_type)


@rule(
    gpu.BarrierOp,
    wf.SubgroupBarrierOp,
    gpu.SubgroupMmaComputeOp,
    gpu.SubgroupMmaElementwiseOp,
    gpu.SubgroupMmaConstantMatrixOp,
)
def _unchanged(flattener: Flattener, operation: Operation, *operands: Value) -> list[Value]:
    is_constant = isinstance(operation, gpu.SubgroupMmaConstantMatrixOp)
    if is_constant and not (element := operation.result.element).is_signless:
        raise refusal(operation, f"of {element} is not supported on a device; load the matrix")
    return build.emit(shell(operation, operands)).results


@rule(gpu.SubgroupMmaExtractThreadLocalOp, gpu.SubgroupMmaInsertThreadLocalOp)
def _slot(flattener: Flattener, operation: Operation, *operands: Value) -> list[Value]:
    slot = build.cast("index_cast", operands[-1], index)
    return build.emit(shell(operation, [*operands[:-1], slot])).results


def _exchanged(x: Value) -> Value:
    return integers.resized(x, i32) if x.type == i1 else x


@rule(gpu.ShuffleOp)
def _shuffle(
    flattener: Flattener, operation: gpu.ShuffleOp, value: Numbers, offset: Value, width: Value
) -> list[Numbers]:
    flags = []

    def shuffled(x: Value) -> Value:
        copy = build.emit(gpu.ShuffleOp(operation.mode, _exchanged(x), offset, width))
        flags.append(copy.valid)
        return integers.resized(copy.res, x.element)

    result = flattener.tabulate(operation.res, lambda at: shuffled(element_at(value, at)))
    if not is_small(operation.res.shape):
        # The flags so far lie inside a loop.
        shuffled(offset)
    return [result, flags[-1]]


@rule(gpu.SubgroupReduceOp, wf.SubgroupReduceOp, wf.SubgroupScanOp)
def _collective(flattener: Flattener, operation: CollectiveOp, *operands: Numbers) -> list[Numbers]:
    """One op for each scalar."""
    if operation.op is None:
        return _unexpanded(flattener, operation)
    if is_ballot(operation):
        # Targets know it by its form, whatever the width of an index.
        shift = build.cast("index_cast", lane_id(), operation.result.element)
        return [build.emit(shell(operation, [build.apply("arith.shli", 1, shift)])).result]

    def combined(result: Value, given: Sequence[Numbers]) -> Numbers:
        def element(position: Position) -> Value:
            scalars = [_exchanged(element_at(x, position)) for x in given]
            copy = shell(operation, scalars, [scalars[0].type])
            copy.segments = [min(count, 1) for count in copy.segments]
            total = build.emit(copy).result
            return total if total.element.is_float else integers.wrapped(total, result.element)

        return flattener.tabulate(result, element)

    count = len(operation.results)
    return [combined(result, operands[at::count]) for at, result in enumerate(operation.results)]


@rule(wf.BallotOp)
def _ballot(flattener: Flattener, operation: wf.BallotOp, predicate: Value) -> Value:
    """In 32 bits where they are enough, since some targets have no more."""
    element = operation.res.element
    is_narrow = flattener.program.sizes.get(("gpu.subgroup_size", None), i64.bits) <= i32.bits
    mask = build.emit(wf.BallotOp(predicate, i32 if is_narrow else element)).res
    return build.resize(mask, element)


@rule(gpu.AllReduceOp, wf.AllReduceOp, wf.WorkgroupScanOp)
@rule(gpu.RotateOp, gpu.SubgroupBroadcastOp)
def _unexpanded(flattener: Flattener, operation: Operation, *_: Numbers) -> list[Numbers]:
    raise refusal(operation, "is native to no target; expand the collectives first")


def _printable(x: Value, element: ScalarType) -> Value:
    """Widen an unsigned integer or a bool, since `gpu.printf` reads integers as signed."""
    if element.is_float or not (element.is_unsigned or element.bits == 1):
        return x
    return integers.unsigned(x, element, i32 if element.bits < 32 else i64)


@rule(gpu.PrintfOp)
def _printf(flattener: Flattener, operation: gpu.PrintfOp, *values: Value) -> None:
    pairs = zip(values, operation.arguments, strict=True)
    build.emit(shell(operation, [_printable(x, old.element) for x, old in pairs]))


@rule(vector.PrintOp)
def _print(flattener: Flattener, operation: vector.PrintOp, *values: Numbers) -> None:
    """As one `gpu.printf`, so that the lines of different threads do not mix."""
    source, end = operation.source, PUNCTUATION[operation.punctuation]
    if source is None:
        text = end if operation.text is None else formats.up_to_nul(operation.text)
        build.emit(gpu.PrintfOp(text.replace("%", "%%")))
        return
    if math.prod(source.shape) > PRINT_LIMIT:
        raise refusal(operation, f"takes at most {PRINT_LIMIT} elements on a device; print slices")
    element, positions = source.element, itertools.product(*map(range, source.shape))
    scalars = [_printable(element_at(values[0], at), element) for at in positions]
    letter = "u" if element.is_unsigned or element == index else "d"
    text = "%g" if element.is_float else f"%{'ll' * (element.bits > 32)}{letter}"
    if isinstance(source.type, VectorType):
        text = formats.vector_text([text] * len(scalars), source.shape)
    build.emit(gpu.PrintfOp(text + end, *scalars))
