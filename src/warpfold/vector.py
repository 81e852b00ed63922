"""Vectors in a `@gpu.kernel`: small arrays of a fixed shape that one thread holds.

Operators, NumPy's elementwise functions, `v[i]`, `reshape` and `transpose` work on them. A `kind`
is "add", "mul", "min", "max", "and", "or", "xor" or any of MLIR's 13.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from warpfold.gpu.combining import for_kind, identity_of
from warpfold.gpu.memory import Array, require_array, static_shape
from warpfold.gpu.variables import Kind, Variable, common_kind, converted, kind_of, strong
from warpfold.graph.dtypes import BOOL
from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import vector
from warpfold.ir.types import MemRefType, VectorType
from warpfold.ir.value import Value

__all__ = [
    "broadcast",
    "from_elements",
    "insert",
    "load",
    "multi_reduction",
    "reduction",
    "scan",
    "store",
]


def _enabled(mask: Any, shape: tuple[int, ...], base: Value) -> Value | None:
    """The mask of a masked op, if one is needed: MLIR's plain ops take only a last stride of 1."""
    if mask is None and base.type_as(MemRefType).strided.strides[-1:] in ((), (1,)):
        return None
    return converted(True if mask is None else mask, Kind(BOOL, shape)).value


def load(
    array: Array, index: Any, shape: int | Sequence[int], *, mask: Any = None, fill: Any = 0
) -> Variable:
    """The block that starts at `array[index]` and spans the array's last dimensions.

    Where `mask` is false, no memory is read, and the element is that of `fill`.

    Args:
        array: An argument, or a shared or private array.
        index: Where the block starts: an integer for each dimension.
        shape: The vector's extents, which are constants.
        mask: Which elements to read.
        fill: A number or a vector, for the others.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     vector.store(vector.load(x, 2, 2), x, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([3, 4, 3, 4])
    """
    (base, *indices), extents = require_array(array).address(index), static_shape(shape)
    if (enabled := _enabled(mask, extents, base)) is None:
        return array.loaded(build.emit(vector.LoadOp(extents, base, *indices)).res)
    masked = vector.MaskedLoadOp(base, indices, enabled, array.stored(fill, extents))
    return array.loaded(build.emit(masked).res)


def store(value: Variable, array: Array, index: Any, *, mask: Any = None) -> None:
    """Store a vector where `load` would find it. Where `mask` is false, no memory is written.

    Args:
        value: A vector.
        array: An argument, or a shared or private array.
        index: Where the block starts: an integer for each dimension.
        mask: Which elements to write.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     v = vector.load(x, 0, 4)
        ...     vector.store(-v, x, 0, mask=v > 2)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([ 1,  2, -3, -4])
    """
    stored = require_array(array).stored(value, kind_of(value).shape)
    base, *indices = array.address(index)
    if (enabled := _enabled(mask, stored.shape, base)) is None:
        build.emit(vector.StoreOp(stored, base, *indices))
    else:
        build.emit(vector.MaskedStoreOp(base, indices, enabled, stored))


def broadcast(value: Any, shape: int | Sequence[int]) -> Variable:
    """A number or a vector, repeated to this shape.

    Args:
        value: A number or a vector.
        shape: The vector's extents, which are constants.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     vector.store(vector.broadcast(x[1], 4), x, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([2, 2, 2, 2])
    """
    return converted(value, Kind(kind_of(value).dtype, static_shape(shape)))


def from_elements(elements: Sequence[Any]) -> Variable:
    """A 1-D vector of these numbers.

    Args:
        elements: Numbers, which take their common dtype.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     vector.store(vector.from_elements([x[1], x[0]]), x, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([2, 1, 3, 4])
    """
    kind = Kind(common_kind([kind_of(element) for element in elements]).dtype)
    values = [converted(element, kind).value for element in elements]
    type_ = VectorType((len(values),), kind.type.element)
    return Variable(build.emit(vector.FromElementsOp(values, type_)).res, kind.dtype)


def insert(value: Any, dest: Variable, index: Any) -> Variable:
    """A copy of `dest` with `value` at `dest[index]`.

    Args:
        value: A number, or a vector for a row.
        dest: A vector.
        index: An integer, or a tuple of them.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     v = vector.load(x, 0, 4)
        ...     vector.store(vector.insert(9, v, 2), x, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([1, 2, 9, 4])
    """
    position = strong(dest).position(index)
    part = converted(value, Kind(dest.dtype, dest.shape[len(position) :]))
    return Variable(build.emit(vector.InsertOp(part.value, dest.value, *position)).res, dest.dtype)


def _masked(reduce: Operation, source: Variable, mask: Any) -> Variable:
    if mask is not None:
        reduce = vector.MaskOp(converted(mask, Kind(BOOL, source.shape)).value, reduce)
    return Variable(build.emit(reduce).result, source.dtype)


def _start(given: Any, kind: str, source: Variable, dims: Sequence[int]) -> Variable:
    """The given number or vector, or the identity, in the shape that is left without `dims`."""
    kept = Kind(source.dtype, tuple(n for dim, n in enumerate(source.shape) if dim not in dims))
    return identity_of(kind, kept) if given is None else converted(given, kept)


def multi_reduction(
    source: Variable,
    kind: str = "add",
    dims: int | Sequence[int] | None = None,
    *,
    acc: Any = None,
    mask: Any = None,
) -> Variable:
    """Combine the elements along `dims`, by default all, in index order and after `acc`.

    Elements where `mask` is false are left out. With no dimension left, the result is a number.

    Args:
        source: A vector.
        kind: How elements combine: "add", "mul", "min", "max", "and", "or" or "xor".
        dims: The dimensions to reduce.
        acc: What comes before the elements. By default, the identity.
        mask: Which elements to take.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     square = vector.load(x, 0, 4).reshape(2, 2)
        ...     vector.store(vector.multi_reduction(square, "add", 1), x, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([3, 7, 3, 4])
    """
    source, kind = for_kind(source, kind)
    axes = normalize_axis_tuple(range(source.ndim) if dims is None else dims, source.ndim)
    start = _start(acc, kind, source, axes).value
    return _masked(vector.MultiReductionOp(kind, source.value, start, sorted(axes)), source, mask)


def reduction(
    source: Variable, kind: str = "add", *, acc: Any = None, mask: Any = None
) -> Variable:
    """`multi_reduction` of a 1-D vector.

    Args:
        source: A vector.
        kind: How elements combine: "add", "mul", "min", "max", "and", "or" or "xor".
        acc: What comes before the elements. By default, the identity.
        mask: Which elements to take.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     x[0] = vector.reduction(vector.load(x, 0, 4), "mul")
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([24,  2,  3,  4])
    """
    source, kind = for_kind(source, kind)
    start = None if acc is None else converted(acc, Kind(source.dtype)).value
    return _masked(vector.ReductionOp(kind, source.value, start), source, mask)


def scan(
    source: Variable,
    kind: str = "add",
    dim: int = -1,
    *,
    exclusive: bool = False,
    first: Any = None,
) -> Variable:
    """The running combination along `dim`. An exclusive one starts at `first` or the identity.

    Args:
        source: A vector.
        kind: How elements combine: "add", "mul", "min", "max", "and", "or" or "xor".
        dim: The dimension to run along.
        exclusive: Whether each element is left out of its own result.
        first: Where an exclusive scan starts.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     v = vector.load(x, 0, 4)
        ...     vector.store(vector.scan(v, "add"), x, 0)
        >>> x = np.array([1, 2, 3, 4])
        >>> example(x, block=1)
        >>> x
        array([ 1,  3,  6, 10])
    """
    if first is not None and not exclusive:
        raise TypeError("only an exclusive scan takes `first`")
    source, kind = for_kind(source, kind)
    dim = normalize_axis_index(dim, source.ndim)
    start = _start(first, kind, source, [dim]).value
    if not start.shape:
        start = build.emit(vector.BroadcastOp(start, ())).res
    operation = vector.ScanOp(kind, source.value, start, dim, inclusive=not exclusive)
    return Variable(build.emit(operation).dest, source.dtype)
