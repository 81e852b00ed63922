"""Subgroups for a device that has none: runs of threads that shuffle through shared memory."""

from __future__ import annotations

import math

from warpfold.ir import build
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import gpu
from warpfold.ir.types import WORKGROUP, MemRefType, i32
from warpfold.ir.value import Value
from warpfold.lower.core_form.tidying import tidy
from warpfold.lower.emulation import accesses
from warpfold.lower.emulation.words import as_subscript, shift_right
from warpfold.lower.modules import kernel_of
from warpfold.lower.rewrite import rewrite
from warpfold.lower.threads import thread_id

#: The most shared memory that shuffles take. Votes, where there are any, take a word a thread more.
EXCHANGE_BYTES = 4096


def shuffle_through_memory(module: Operation, warp_size: int) -> None:
    """Run after `converge`. Each shuffle must move 32 bits, by "idx" or "xor", in its subgroup."""
    kernel = kernel_of(module)
    threads = math.prod(kernel.known_block_size or ())
    row = threads + -threads % warp_size
    #: The row of the exchange that each shuffle takes.
    rows: dict[Operation, int] = {}
    for block in [x for operation in kernel.walk() for x in operation.blocks]:
        _share_barriers(block, EXCHANGE_BYTES // (4 * row), rows)
    if rows:
        size = (max(rows.values()) + 1) * row
        exchange = kernel.add_buffer(MemRefType((size,), i32, space=WORKGROUP), "exchange")
    written: set[Operation] = set()

    def expand(operation: Operation) -> Value | list[Value] | None:
        if operation.name == "gpu.lane_id":
            return as_subscript(thread_id() & warp_size - 1)
        if operation.name == "gpu.subgroup_id":
            return as_subscript(shift_right(thread_id(), warp_size.bit_length() - 1))
        if not isinstance(operation, gpu.ShuffleOp):
            return None
        own, offset = thread_id() + rows[operation] * row, operation.offset
        if operation not in written:
            written.add(operation)
            accesses.store(exchange, own, [build.bitcast(operation.value, i32)])
            return operation.results
        source = own ^ offset if operation.mode == "xor" else (own & -warp_size) + offset
        (bits,) = accesses.load(exchange, source, 1)
        return [build.bitcast(bits, operation.res.element), operation.valid]

    rewrite(kernel, [expand])
    tidy(kernel.body.entry)


def _share_barriers(block: Block, most: int, rows: dict[Operation, int]) -> None:
    """List each shuffle twice: to write before a barrier, and to read before the next.

    Up to `most` share those barriers, so arithmetic on their results is put off until after them.
    """
    operations, block.operations = block.operations, []
    waiting: list[Operation] = []
    unread: set[Value] = set()
    count = 0
    for operation in operations:
        is_shuffle = isinstance(operation, gpu.ShuffleOp)
        is_ready = unread.isdisjoint(operation.operands)
        can_wait = operation.name.startswith(("arith.", "func.call"))
        if waiting and not (can_wait or (is_shuffle and is_ready and count < most)):
            block.operations += [gpu.BarrierOp(), *waiting, gpu.BarrierOp()]
            waiting, unread, count, is_ready = [], set(), 0, True
        if is_shuffle:
            rows[operation], count = count, count + 1
        if is_ready:
            block.operations.append(operation)
        if is_shuffle or not is_ready:
            waiting.append(operation)
            unread.update(operation.results)
