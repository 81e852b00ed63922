"""A kernel's atomics. An `ordering` means what it does in C++."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from warpfold.gpu.combining import kind_name
from warpfold.gpu.memory import Array, require_array
from warpfold.gpu.variables import Variable
from warpfold.graph.dtypes import BOOL
from warpfold.ir import build, types
from warpfold.ir.dialects import memref
from warpfold.ir.dialects.kinds import kinds_for
from warpfold.ir.dialects.memref.access import ATOMIC_KINDS, ORDERINGS
from warpfold.ir.value import Value


def _checked(ordering: Any, choices: Sequence[str] = ORDERINGS) -> str:
    if not isinstance(ordering, str) or ordering not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"the ordering must be one of {listed}, not {ordering!r:.60}")
    return ordering


def _update(array: Array, index: Any, ordering: str, change: Callable[[Value], Value]) -> Variable:
    base, *indices = array.address(index)
    return array.loaded(build.atomic_update(base, indices, change, ordering))


def atomic(array: Array, index: Any, op: str, value: Any, *, ordering: str = "acq_rel") -> Variable:
    """Combine a value into `array[index]` in one step, and return what was there.

    Args:
        array: An argument, or a shared array.
        index: An integer for each dimension.
        op: A kind, as for `all_reduce`, or "exchange", which only stores the value.
        value: The number to combine.
        ordering: "acq_rel", "acquire", "release", or "relaxed", which orders no other access.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     gpu.atomic(x, 0, "add", 10)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([41,  2,  3,  4])
    """
    stored = require_array(array).stored(value)
    name = None if op == "exchange" else kinds_for(stored.element)[kind_name(op, array.dtype)]
    if array.dtype == BOOL and name == "arith.addi":
        raise TypeError("an atomic cannot add bools: use 'or', or an integer array")
    (kind,) = (kind for kind, behind in ATOMIC_KINDS.items() if behind == name)
    update = build.emit(memref.AtomicRMWOp(kind, stored, *array.address(index)))
    update.ordering = _checked(ordering)
    return array.loaded(update.res)


def atomic_cas(
    array: Array, index: Any, expected: Any, value: Any, *, ordering: str = "acq_rel"
) -> Variable:
    """Store a value if `array[index]` has the bits of `expected`, and return what was there.

    Args:
        array: An argument, or a shared array.
        index: An integer for each dimension.
        expected: The number to replace.
        value: The number to store.
        ordering: As for `atomic`.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     gpu.atomic_cas(x, gpu.thread_id(), 3, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([1, 2, 0, 4])
    """
    old, new = require_array(array).stored(expected), array.stored(value)

    def swap(held: Value) -> Value:
        bits = (build.bitcast(x, types.integer(x.element.bits)) for x in (held, old))
        return build.select(build.compare("eq", *bits), new, held)

    return _update(array, index, _checked(ordering), swap)


def atomic_load(array: Array, index: Any, *, ordering: str = "acquire") -> Variable:
    """Read `array[index]`, which atomics may be changing.

    Args:
        array: An argument, or a shared array.
        index: An integer for each dimension.
        ordering: "acquire" or "relaxed".

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[1] = gpu.atomic_load(x, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([1, 1, 3, 4])
    """
    ordering = _checked(ordering, ("relaxed", "acquire"))
    return _update(require_array(array), index, ordering, lambda held: held)


def atomic_store(array: Array, index: Any, value: Any, *, ordering: str = "release") -> None:
    """Write `array[index]`, which atomics may be using.

    Args:
        array: An argument, or a shared array.
        index: An integer for each dimension.
        value: The number to store.
        ordering: "release" or "relaxed".

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     gpu.atomic_store(x, 0, 9)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=4)
        >>> x
        array([9, 2, 3, 4])
    """
    atomic(array, index, "exchange", value, ordering=_checked(ordering, ("relaxed", "release")))
