"""What the threads of a subgroup or a workgroup do together.

`op` says how values combine. It is a kind ("add", "mul", "min", "max", "and", "or", "xor" or any
of MLIR's 13), a tuple of kinds for a tuple of values, a function of two values, or a `wf.Reducer`.
Lower threads are always on the left.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from warpfold.gpu import ids
from warpfold.gpu.combining import as_fields, as_given, combination
from warpfold.gpu.context import current
from warpfold.gpu.variables import Kind, Variable, converted, require_integer, strong, truth
from warpfold.graph.dtypes import BOOL, INT32
from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, wf
from warpfold.ir.value import Value


def barrier() -> None:
    """Wait for the whole workgroup, whose writes so far are then visible to all of it.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     opposite = x[3 - i]
        ...     gpu.barrier()
        ...     x[i] = opposite
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([4, 3, 2, 1])
    """
    build.emit(gpu.BarrierOp())


def subgroup_barrier() -> None:
    """Wait for the whole subgroup, whose writes so far are then visible to all of it.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     opposite = x[3 - i]
        ...     gpu.subgroup_barrier()
        ...     x[i] = opposite
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([4, 3, 2, 1])
    """
    build.emit(wf.SubgroupBarrierOp())


def _as_i32(number: Any) -> Value:
    return converted(require_integer(number), Kind(INT32)).value


def _lanes_present() -> Any:
    threads, width = current().threads, current().warp_size
    if threads % width == 0 or threads < width:
        return min(threads, width)
    return (threads - ids.subgroup_id() * width).clip(None, width)


def _exchange(value: Any, read: Callable[[Value], Operation]) -> tuple[Any, list[Value]]:
    """What `read` gives for a value or for each of a tuple, and its other results."""
    fields = [strong(field) for field in as_fields(value)]
    ops = [build.emit(read(field.value)) for field in fields]
    results = [Variable(op.results[0], field.dtype) for op, field in zip(ops, fields, strict=True)]
    return as_given(results, value), ops[0].results[1:]


def shuffle(value: Any, mode: str, offset: Any, width: Any = None) -> tuple[Any, Variable]:
    """Another lane's value, and whether that lane is among the first `width`.

    By `mode`, lane k reads from lane k ^ offset ("xor"), k - offset ("up"), k + offset ("down") or
    offset ("idx"). `width` is by default the lanes that the subgroup has. Where the flag is false,
    the value must not be used.

    Args:
        value: This thread's number or vector, or a tuple of them.
        mode: "xor", "up", "down" or "idx".
        offset: Which lane to read, by `mode`.
        width: How many lanes take part.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i], _ = gpu.shuffle(x[i], "xor", 1)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([2, 1, 4, 3])
    """
    lanes = _as_i32(offset), _as_i32(_lanes_present() if width is None else width)
    result, (valid,) = _exchange(value, lambda field: gpu.ShuffleOp(mode, field, *lanes))
    return result, Variable(valid, BOOL)


def rotate(value: Any, offset: int, width: int | None = None) -> tuple[Any, Variable]:
    """In lane k, the value of lane (k + offset) % width, and whether k is below `width`.

    `offset` and `width` are constants. `width` is a power of two, by default the subgroup's size.
    Where the flag is false, the value must not be used.

    Args:
        value: This thread's number or vector, or a tuple of them.
        offset: How many lanes further on to read.
        width: How many lanes take part.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i], _ = gpu.rotate(x[i], 1, 4)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([2, 3, 4, 1])
    """
    lanes = current().warp_size if width is None else operator.index(width)
    steps = operator.index(offset) % max(lanes, 1)
    result, (valid,) = _exchange(value, lambda field: gpu.RotateOp(field, steps, lanes))
    return result, Variable(valid, BOOL)


def subgroup_broadcast(value: Any, lane: Any = None) -> Any:
    """The value of one active lane, by default the first. All must name the same `lane`.

    Args:
        value: This thread's number or vector, or a tuple of them.
        lane: The lane to read.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.subgroup_broadcast(x[i], 2)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([3, 3, 3, 3])
    """
    source = None if lane is None else _as_i32(lane)
    return _exchange(value, lambda field: gpu.SubgroupBroadcastOp(field, source))[0]


def ballot(predicate: Any) -> Variable:
    """A uint64 whose bit k is set if lane k is active and its predicate is true.

    Args:
        predicate: This lane's condition.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.ballot(x[i] > 2)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([12, 12, 12, 12])
    """
    holds = converted(truth(predicate), Kind(BOOL))
    return Variable(build.emit(wf.BallotOp(holds.value)).res, np.dtype(np.uint64))


def all_reduce(value: Any, op: Any = "add", *, uniform: bool = True) -> Any:
    """The combination of the whole workgroup's values, in every thread. Also a barrier.

    With `uniform=False`, only some threads need take part. Only the simulator can do that.

    Args:
        value: This thread's number or vector, or a tuple of them.
        op: A kind such as "add" or "max", a tuple of kinds, a function of two values, or a
            `wf.Reducer`. Lower threads are on the left.
        uniform: A promise that all threads take part.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.all_reduce(x[i], "max")
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([4, 4, 4, 4])
    """
    parts = combination(value, op)
    first, *others = parts.values
    operation: Operation
    if others or first.shape:
        operation = wf.AllReduceOp(parts.values, parts.kind, parts.body, uniform=uniform)
    else:
        operation = gpu.AllReduceOp(first, parts.kind, parts.body, uniform=uniform)
    return parts.result(build.emit(operation).results)


def subgroup_reduce(
    value: Any,
    op: Any = "add",
    *,
    cluster_size: int | None = None,
    cluster_stride: int = 1,
    uniform: bool = False,
) -> Any:
    """The combination of the values of the subgroup's active lanes, in each of them.

    With a cluster, a lane combines with those that differ from it only in the bits
    `(cluster_size - 1) * cluster_stride`. `uniform` promises that all lanes are active.

    Args:
        value: This thread's number or vector, or a tuple of them.
        op: A kind such as "add" or "max", a tuple of kinds, a function of two values, or a
            `wf.Reducer`. Lower threads are on the left.
        cluster_size: How many lanes combine, a power of two. By default, all.
        cluster_stride: How far apart they lie, a power of two.
        uniform: A promise that all lanes are active.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.subgroup_reduce(x[i], "add", cluster_size=2)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([3, 3, 7, 7])
    """
    parts = combination(value, op)
    size = None if cluster_size is None else operator.index(cluster_size)
    options: dict[str, Any] = {
        "cluster_size": size,
        "cluster_stride": operator.index(cluster_stride),
    }
    operation: Operation
    if parts.kind and len(parts.values) == 1:
        operation = gpu.SubgroupReduceOp(parts.values[0], parts.kind, uniform=uniform, **options)
    else:
        operation = wf.SubgroupReduceOp(
            parts.values, parts.kind, parts.body, uniform=uniform, **options
        )
    return parts.result(build.emit(operation).results)


def _scan(scan: type[wf.ScanOp], value: Any, op: Any, *, exclusive: bool, uniform: bool) -> Any:
    parts = combination(value, op)
    first = parts.first() if exclusive else ()
    operation = scan(parts.values, parts.kind, parts.body, first=first, uniform=uniform)
    return parts.result(build.emit(operation).results)


def subgroup_scan(
    value: Any, op: Any = "add", *, exclusive: bool = False, uniform: bool = False
) -> Any:
    """The combination of the active lanes' values up to this one's, or before it.

    Args:
        value: This thread's number or vector, or a tuple of them.
        op: A kind such as "add" or "max", a tuple of kinds, a function of two values, or a
            `wf.Reducer`. Lower threads are on the left.
        exclusive: Whether a thread's own value is left out.
        uniform: A promise that all lanes are active.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.subgroup_scan(x[i], "mul")
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([ 1,  2,  6, 24])
    """
    return _scan(wf.SubgroupScanOp, value, op, exclusive=exclusive, uniform=uniform)


def workgroup_scan(value: Any, op: Any = "add", *, exclusive: bool = False) -> Any:
    """`subgroup_scan` over the whole workgroup, all of which must take part. Also a barrier.

    Args:
        value: This thread's number or vector, or a tuple of them.
        op: A kind such as "add" or "max", a tuple of kinds, a function of two values, or a
            `wf.Reducer`. Lower threads are on the left.
        exclusive: Whether a thread's own value is left out.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.workgroup_scan(x[i], "add", exclusive=True)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([0, 1, 3, 6])
    """
    return _scan(wf.WorkgroupScanOp, value, op, exclusive=exclusive, uniform=True)


def warp_sum(value: Any) -> Variable:
    """The sum over the subgroup's active lanes.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_sum(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([10, 10, 10, 10])
    """
    return cast(Variable, subgroup_reduce(value, "add"))


def warp_prod(value: Any) -> Variable:
    """The product over the subgroup's active lanes.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_prod(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([24, 24, 24, 24])
    """
    return cast(Variable, subgroup_reduce(value, "mul"))


def warp_max(value: Any) -> Variable:
    """The largest value of the subgroup's active lanes. NaN propagates.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_max(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([4, 4, 4, 4])
    """
    return cast(Variable, subgroup_reduce(value, "max"))


def warp_min(value: Any) -> Variable:
    """The smallest value of the subgroup's active lanes. NaN propagates.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_min(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([1, 1, 1, 1])
    """
    return cast(Variable, subgroup_reduce(value, "min"))


def warp_all(value: Any) -> Variable:
    """Whether the value is true in all of the subgroup's active lanes.

    Args:
        value: This lane's condition.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_all(x[i] > 3)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([0, 0, 0, 0])
    """
    return cast(Variable, subgroup_reduce(truth(value), "and"))


def warp_any(value: Any) -> Variable:
    """Whether the value is true in any of the subgroup's active lanes.

    Args:
        value: This lane's condition.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_any(x[i] > 3)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([1, 1, 1, 1])
    """
    return cast(Variable, subgroup_reduce(truth(value), "or"))


def warp_inclusive_sum(value: Any) -> Variable:
    """The sum over the active lanes up to this one.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_inclusive_sum(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([ 1,  3,  6, 10])
    """
    return cast(Variable, subgroup_scan(value, "add"))


def warp_inclusive_prod(value: Any) -> Variable:
    """The product over the active lanes up to this one.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_inclusive_prod(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([ 1,  2,  6, 24])
    """
    return cast(Variable, subgroup_scan(value, "mul"))


def warp_exclusive_sum(value: Any) -> Variable:
    """The sum over the active lanes before this one, which is 0 in the first.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_exclusive_sum(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([0, 1, 3, 6])
    """
    return cast(Variable, subgroup_scan(value, "add", exclusive=True))


def warp_exclusive_prod(value: Any) -> Variable:
    """The product over the active lanes before this one, which is 1 in the first.

    Args:
        value: This lane's number or vector.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     i = gpu.thread_id()
        ...     x[i] = gpu.warp_exclusive_prod(x[i])
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([1, 1, 2, 6])
    """
    return cast(Variable, subgroup_scan(value, "mul", exclusive=True))
