"""Lowers a kernel until a dialect can spell all that is left. `prepare` names each step."""

from __future__ import annotations

import math
from functools import partial

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith, cf, gpu, memref, wf
from warpfold.ir.dialects.gpu.collectives import ClusteredOp, CollectiveOp
from warpfold.ir.dialects.gpu.matrices import MatrixOp
from warpfold.ir.dialects.gpu.threads import DIMENSIONS
from warpfold.ir.dialects.memref.access import AtomicOp
from warpfold.ir.limits import USUAL_WARP_SIZE
from warpfold.ir.types import f32, i1, i32, i64, index, integer
from warpfold.ir.value import Value
from warpfold.lower.collectives import expand_collectives
from warpfold.lower.core_form import to_core_form
from warpfold.lower.emulation import emulate
from warpfold.lower.emulation.atomics import generalise
from warpfold.lower.emulation.convergence import converge
from warpfold.lower.emulation.shuffles import shuffle_through_memory
from warpfold.lower.errors import LoweringError
from warpfold.lower.exchanges import expand_exchanges
from warpfold.lower.halves import expand_half_casts
from warpfold.lower.matrices import expand_matrices
from warpfold.lower.modules import kernel_of, used_values
from warpfold.lower.parameters import Parameter
from warpfold.lower.publishing import refuse_publishing
from warpfold.lower.rewrite import Pattern, rewrite
from warpfold.lower.threads import as_i32, lane_id, shuffle
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.matrix_unit import MatrixUnit, expand_bfloat16, matrix_needs


def prepare(
    module: Operation, dialect: Dialect, warp_size: int, index_bits: int
) -> tuple[tuple[Parameter, ...], MatrixUnit | None]:
    """Rewrite a module in place. Returns its parameters, and the matrix unit that it uses."""
    block = _block_of(kernel_of(module))
    threads, has_subgroups = math.prod(block), "subgroups" not in dialect.lacks

    is_native = partial(_is_native, dialect=dialect, threads=threads, warp_size=warp_size)
    is_spelled = partial(_is_native_exchange, dialect=dialect, warp_size=warp_size)
    expand_exchanges(module, warp_size, keep=lambda x: has_subgroups and is_spelled(x))
    _require_shuffles_fit(module, warp_size)  # Now that broadcasts are shuffles too.
    expand_collectives(module, warp_size, keep=lambda x: has_subgroups and is_native(x))
    unit = _choose_matrix_unit(module, dialect, threads, warp_size)
    _flatten_ids(module, block)
    _bound_shuffles(module, dialect, warp_size)

    native = {*dialect.operations, "low_address"} | ({"separator"} if dialect.separator else set())
    parameters = to_core_form(module, index_bits=index_bits, warp_size=warp_size, native=native)
    if "ordered_atomics" in dialect.lacks:
        refuse_publishing(kernel_of(module), dialect.name)

    if not has_subgroups:
        converge(module, warp_size)
    emulate(module, dialect.lacks)
    patterns: list[Pattern] = [
        _split_shuffle,
        partial(_restore_vote, dialect=dialect),
        partial(_expand_atomic, dialect=dialect),
        partial(expand_half_casts, native_f16=True),
    ]
    rewrite(module, patterns)
    if not has_subgroups:
        shuffle_through_memory(module, warp_size)
    dialect.adapt(module, warp_size)
    return parameters, unit


def _block_of(kernel: gpu.FuncOp) -> tuple[int, ...]:
    if not kernel.known_block_size:
        raise LoweringError(
            f"the size of the workgroups of @{kernel.sym_name} is not known; "
            "give it a `known_block_size`, or launch it with constant sizes",
            kernel.location,
        )
    return kernel.known_block_size


def _choose_matrix_unit(
    module: Operation, dialect: Dialect, threads: int, warp_size: int
) -> MatrixUnit | None:
    """Where no unit can do all the matrix ops, they become lane code."""
    needs = matrix_needs(module, threads, warp_size)
    unit = dialect.matrix_unit(needs) if needs else None
    if unit:
        rewrite(module, [partial(expand_bfloat16, warp_size=warp_size)])
    elif any(isinstance(x, MatrixOp) for x in module.walk()):
        expand_matrices(module, warp_size)
    return unit


def collective_key(operation: CollectiveOp, value: Value) -> str:
    """The entry of `Dialect.collectives` that would combine the elements of an op's value."""
    form = "workgroup" if isinstance(operation, gpu.AllReduceOp) else "reduce"
    if isinstance(operation, wf.ScanOp):
        form = "exclusive" if operation.first else "inclusive"
    return f"{form}.{operation.op}.{value.element}"


def _is_native(operation: CollectiveOp, dialect: Dialect, threads: int, warp_size: int) -> bool:
    """Whether the dialect spells it. All lanes must take part: languages differ on absent ones."""
    if isinstance(operation, ClusteredOp):
        spans_subgroup = operation.cluster_size in (None, warp_size)
        spans_subgroup &= operation.cluster_stride == 1
    else:
        spans_subgroup = isinstance(operation, wf.SubgroupScanOp)

    def is_spelled(value: Value) -> bool:
        key = collective_key(operation, value)
        return key in dialect.overrides if value.shape else bool(dialect.collective(key))

    return (
        spans_subgroup
        and operation.uniform
        and threads % warp_size == 0
        and all(map(is_spelled, operation.results))
        and not any(x.element.name in dialect.lacks for x in operation.results)
    )


def _is_native_exchange(operation: Operation, dialect: Dialect, warp_size: int) -> bool:
    if isinstance(operation, wf.BallotOp):
        widest = 32 if "i64" in dialect.lacks else operation.res.element.bits
        return bool(dialect.ballot_of) and warp_size <= widest
    return isinstance(operation, wf.SubgroupBarrierOp) and bool(dialect.subgroup_barrier)


def _flatten_ids(module: Operation, block: tuple[int, ...]) -> None:
    """Lay the workgroup's threads along x, where every device fills subgroups as the IR does."""
    threads = math.prod(block)
    original = set(module.walk())

    def along(name: str, axis: str) -> Value:
        return build.emit(gpu.GridIdOp(name, axis)).result

    def thread_id(axis: str) -> Value:
        at = DIMENSIONS.index(axis)
        if block[at] == 1:
            return build.as_index(0)
        number, below = along("gpu.thread_id", "x"), math.prod(block[:at])
        if block[at] == threads:
            return number
        narrow = build.apply("arith.divui", as_i32(number), below)
        return build.cast("index_cast", build.apply("arith.remui", narrow, block[at]), index)

    def expand(operation: Operation) -> Value | None:
        if not isinstance(operation, gpu.GridIdOp) or operation not in original:
            return None
        axis = operation.dimension
        extent = block[DIMENSIONS.index(axis)]
        if operation.name == "gpu.block_dim":
            return build.as_index(extent)
        if operation.name == "gpu.global_id":
            return along("gpu.block_id", axis) * extent + thread_id(axis)
        return thread_id(axis) if operation.name == "gpu.thread_id" else None

    rewrite(module, [expand])
    kernel_of(module).known_block_size = threads, 1, 1


def _require_shuffles_fit(module: Operation, warp_size: int) -> None:
    """Refuse shuffles that were written for wider subgroups, at run time if only that can tell.

    One may reach past its subgroup if the program looks at `valid`.
    """
    pending = {x for x in module.walk() if isinstance(x, gpu.ShuffleOp)}
    if not pending:
        return
    used = used_values(module)
    # The fields of a tuple are shuffled alike, and share one flag.
    checked = {(x.mode, x.offset) for x in pending if x.valid in used}
    message = (
        f"this shuffle reaches past a subgroup of {warp_size} lanes; give the warp_size that it "
        "was written for, or take its width and offset from the subgroup's size"
    )

    def check(operation: Operation) -> list[Value] | None:
        if not isinstance(operation, gpu.ShuffleOp) or operation not in pending:
            return None
        pending.remove(operation)
        limits = [(operation.width, warp_size)]
        # A lane's own source may lie outside at any width, as the last one's neighbour does.
        is_own = operation.mode == "idx" and arith.known_integer(operation.offset) is None
        if (operation.mode, operation.offset) not in checked and not is_own:
            limits.append((operation.offset, warp_size - 1))
        for value, limit in limits:
            known = arith.known_integer(value)
            if known is not None and known > limit:
                raise LoweringError(message, operation.location)
            if known is None and warp_size < USUAL_WARP_SIZE:
                build.emit(cf.AssertOp(value <= limit, message))
        return build.emit(operation).results

    rewrite(module, [check])


def _bound_shuffles(module: Operation, dialect: Dialect, warp_size: int) -> None:
    """Work out `valid` apart, and keep each shuffle's operand below the warp size.

    Only "idx" is left an operand that is not constant, since languages want the others' uniform.
    """
    original = set(module.walk())

    def expand(operation: Operation) -> list[Value] | None:
        if not isinstance(operation, gpu.ShuffleOp) or operation not in original:
            return None
        mode, offset, lane = operation.mode, operation.offset, as_i32(lane_id())
        sources = {"xor": lane ^ offset, "up": lane - offset, "down": lane + offset, "idx": offset}
        source = sources[mode]
        width = build.apply("arith.minsi", operation.width, warp_size)
        valid = build.compare("ult", source, build.apply("arith.maxsi", width, 0))
        is_small = arith.known_integer(offset) in range(warp_size)
        if not (is_small and mode in dialect.shuffles):
            mode, offset = "idx", source & (warp_size - 1)
        return [shuffle(mode, operation.value, offset, warp_size).res, valid]

    rewrite(module, [expand])


def _split_shuffle(operation: Operation) -> list[Value] | None:
    """A shuffle of a type that not every language moves, as shuffles of i32."""
    if not isinstance(operation, gpu.ShuffleOp) or operation.res.type in (i32, f32):
        return None
    element = operation.res.element
    bits = build.bitcast(operation.value, integer(element.bits))

    def moved(piece: Value) -> Value:
        return shuffle(operation.mode, piece, operation.offset, operation.width).res

    if element.bits == 64:
        halves = bits, build.apply("arith.shrui", bits, 32)
        low, high = (build.cast("extui", moved(build.cast("trunci", x, i32)), i64) for x in halves)
        bits = low | high << 32
    else:
        bits = build.resize(moved(build.resize(bits, i32)), bits.element)
    # Nothing uses `valid` after `_bound_shuffles`.
    return [build.bitcast(bits, element), operation.valid]


def _restore_vote(operation: Operation, dialect: Dialect) -> Value | None:
    """Core form widens the i1 of a vote to i32, which a dialect combines slowly or not at all."""
    if not isinstance(operation, ClusteredOp) or operation.result.type != i32:
        return None
    if not (operation.uniform and dialect.collective(f"reduce.{operation.op}.i1")):
        return None
    (value,), maker = operation.operands, operation.operands[0].owner
    if isinstance(maker, arith.CastOp) and maker.source.type == i1:
        vote, extension = maker.source, maker.stem
    elif not dialect.collective(collective_key(operation, value)):
        vote, extension = build.compare("ne", value, 0), "extui"
    else:
        return None
    outcome = build.emit(gpu.SubgroupReduceOp(vote, str(operation.op), uniform=True)).res
    return build.cast(extension, outcome, i32)


def _expand_atomic(operation: Operation, dialect: Dialect) -> Value | None:
    """An atomic that the dialect lacks, in the form that is written as a compare-and-swap loop."""
    if not isinstance(operation, AtomicOp):
        return None
    element = operation.res.element
    if isinstance(operation, memref.AtomicRMWOp) and dialect.has_atomic(operation.kind, element):
        return None
    if not dialect.can_exchange(element):
        remedy = "use 32 bits, or another target" if element.bits > 32 else "use another target"
        message = f"{dialect.name} has no {element.bits}-bit atomics; {remedy}"
        raise LoweringError(message, operation.location)
    return generalise(operation, on=[element])
