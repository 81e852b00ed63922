"""Warp matrices. A whole, full subgroup holds each one, and works on it together."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpfold.gpu.context import current
from warpfold.gpu.memory import Array, require_array, static_shape
from warpfold.gpu.variables import Kind, Variable, as_index, converted, is_number
from warpfold.graph.dtypes import DType, is_float
from warpfold.ir import build, types
from warpfold.ir.dialects import gpu, vector
from warpfold.ir.dialects.gpu.matrices import slot_count
from warpfold.ir.types import MatrixType
from warpfold.ir.value import Value

_ELEMENTS = {
    "float16": types.f16,
    "bfloat16": types.bf16,
    "float32": types.f32,
    "float64": types.f64,
    "int8": types.si8,
    "uint8": types.ui8,
    "int32": types.i32,
}


def _operators(on_floats: str, on_integers: str) -> tuple[Callable[[Matrix, Any], Matrix], ...]:
    def plain(a: Any, b: Any) -> Matrix:
        dtype = (a if isinstance(a, Matrix) else b).dtype
        return mma_elementwise(on_floats if is_float(dtype) else on_integers, a, b)

    return plain, lambda self, other: plain(other, self)


@dataclass(frozen=True, eq=False)
class Matrix:
    value: Value
    dtype: DType

    __array_ufunc__ = None

    def __repr__(self) -> str:
        return f"a {self.shape} {self.role} matrix of {self.dtype}"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def role(self) -> str:
        return self.value.type_as(MatrixType).role[0]

    @property
    def slots(self) -> int:
        """How many of its elements each lane holds."""
        return slot_count(self.value.type_as(MatrixType), current().warp_size)

    def astype(self, dtype: Any) -> Matrix:
        """The same matrix in a wider float dtype."""
        if np.dtype(dtype) == self.dtype:
            return self
        wider = _matrix_type(self.shape, dtype, self.role)
        extended = build.emit(gpu.SubgroupMmaElementwiseOp("extf", [self.value], wider))
        return Matrix(extended.res, np.dtype(dtype))

    def __neg__(self) -> Matrix:
        return mma_elementwise("negatef" if is_float(self.dtype) else "negates", self)

    __add__, __radd__ = _operators("addf", "addi")
    __sub__, __rsub__ = _operators("subf", "subi")
    __mul__, __rmul__ = _operators("mulf", "muli")
    __truediv__, __rtruediv__ = _operators("divf", "divf")


def _matrix_type(shape: tuple[int, ...], dtype: Any, role: str) -> MatrixType:
    name = np.dtype(dtype).name
    if name not in _ELEMENTS:
        raise TypeError(f"a warp matrix holds {', '.join(_ELEMENTS)}, not {name}")
    if role not in ("A", "B", "C"):
        raise ValueError(f"role is 'A', 'B' or 'C', as in A @ B + C, not {role!r}")
    return MatrixType(static_shape(shape), _ELEMENTS[name], f"{role}Op")


def _value_of(matrix: Any) -> Value:
    if not isinstance(matrix, Matrix):
        raise TypeError(f"expected a warp matrix, not {matrix!r:.60}")
    return matrix.value


def _lead_dimension(array: Array, given: int | None) -> int:
    if given is not None:
        return operator.index(given)
    if array.pitch is None:
        raise TypeError(f"lead_dimension must be given for {array!r} with no fixed row length")
    return array.pitch


def mma_load(
    array: Array,
    index: Any,
    shape: tuple[int, int],
    role: str,
    *,
    transpose: bool = False,
    lead_dimension: int | None = None,
) -> Matrix:
    """The matrix whose first element is `array[index]`, to play `role` in A @ B + C.

    Its rows, or with `transpose` its columns, are the array's rows, or lie `lead_dimension`
    elements apart.

    Args:
        array: An argument, or a shared array.
        index: An integer for each dimension.
        shape: Its rows and columns.
        role: "A", "B" or "C".
        transpose: Whether the array's rows are its columns.
        lead_dimension: The elements from one row to the next. By default, the array's own.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     c = gpu.mma_load(x, (0, 0), (16, 16), "C")
        ...     gpu.mma_store(c + c, x, (0, 0))
        >>> x = np.ones((16, 16), np.float32)
        >>> example(x, block=32)
        >>> x[0, :3]
        array([2., 2., 2.], dtype=float32)
    """
    base, *indices = require_array(array).address(index)
    type_, pitch = _matrix_type(shape, array.dtype, role), _lead_dimension(array, lead_dimension)
    load = gpu.SubgroupMmaLoadMatrixOp(type_, base, indices, pitch, transpose=transpose)
    return Matrix(build.emit(load).res, array.dtype)


def mma_store(
    matrix: Matrix,
    array: Array,
    index: Any,
    *,
    transpose: bool = False,
    lead_dimension: int | None = None,
) -> None:
    """Store a matrix of role "C", as `mma_load` would find it.

    Args:
        matrix: A warp matrix.
        array: An argument, or a shared array.
        index: An integer for each dimension.
        transpose: Whether the array's rows are its columns.
        lead_dimension: The elements from one row to the next. By default, the array's own.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     c = gpu.mma_load(x, (0, 0), (16, 16), "C")
        ...     gpu.mma_store(-c, x, (0, 0))
        >>> x = np.ones((16, 16), np.float32)
        >>> example(x, block=32)
        >>> x[0, :3]
        array([-1., -1., -1.], dtype=float32)
    """
    base, *indices = require_array(array).address(index)
    value, pitch = _value_of(matrix), _lead_dimension(array, lead_dimension)
    build.emit(gpu.SubgroupMmaStoreMatrixOp(value, base, indices, pitch, transpose=transpose))


def mma_constant(value: Any, shape: tuple[int, ...], role: str, dtype: Any) -> Matrix:
    """A matrix with one number, the same in every lane, in all its elements.

    Args:
        value: The number.
        shape: Its rows and columns.
        role: "A", "B" or "C".
        dtype: Its elements' dtype.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     gpu.mma_store(gpu.mma_constant(7, (16, 16), "C", x.dtype), x, (0, 0))
        >>> x = np.ones((16, 16), np.float32)
        >>> example(x, block=32)
        >>> x[0, :3]
        array([7., 7., 7.], dtype=float32)
    """
    type_ = _matrix_type(shape, dtype, role)
    scalar = converted(value, Kind(np.dtype(dtype))).value
    if not type_.element.is_signless:
        # Only a vector's bits can be given a sign.
        signed = build.emit(vector.BitCastOp(build.broadcast(scalar, (1,)), type_.element))
        scalar = build.extract(signed.res, 0)
    return Matrix(build.emit(gpu.SubgroupMmaConstantMatrixOp(scalar, type_)).res, np.dtype(dtype))


def mma_extract(matrix: Matrix, slot: Any) -> Variable:
    """One of the `matrix.slots` elements that this lane holds.

    Which element is in which slot depends on the device. It is the same for all matrices of one
    shape, role and dtype.

    Args:
        matrix: A warp matrix.
        slot: An integer below `matrix.slots`.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     c = gpu.mma_load(x, (0, 0), (16, 16), "C")
        ...     x[0, 0] = gpu.warp_sum(gpu.mma_extract(c, 0))
        >>> x = np.ones((16, 16), np.float32)
        >>> example(x, block=32)
        >>> x[0, :3]
        array([32.,  1.,  1.], dtype=float32)
    """
    element = build.emit(gpu.SubgroupMmaExtractThreadLocalOp(_value_of(matrix), as_index(slot)))
    return Variable(element.res, matrix.dtype)


def mma_insert(value: Any, matrix: Matrix, slot: Any) -> Matrix:
    """A new matrix, with each lane's own value where `mma_extract` finds it.

    Args:
        value: This lane's number.
        matrix: A warp matrix.
        slot: An integer below `matrix.slots`.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     c = gpu.mma_load(x, (0, 0), (16, 16), "C")
        ...     gpu.mma_store(gpu.mma_insert(0, c, 0), x, (0, 0))
        >>> x = np.ones((16, 16), np.float32)
        >>> example(x, block=32)
        >>> np.count_nonzero(x == 0).item()
        32
    """
    whole, scalar = _value_of(matrix), converted(value, Kind(matrix.dtype)).value
    changed = build.emit(gpu.SubgroupMmaInsertThreadLocalOp(scalar, whole, as_index(slot)))
    return Matrix(changed.res, matrix.dtype)


def mma_compute(a: Matrix, b: Matrix, c: Matrix) -> Matrix:
    """`a @ b + c`.

    Args:
        a: An M by K matrix of role "A".
        b: A K by N matrix of role "B".
        c: An M by N matrix of role "C".

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     a, b, c = [gpu.mma_load(x, (0, 0), (16, 16), role) for role in ("A", "B", "C")]
        ...     gpu.mma_store(gpu.mma_compute(a, b, c), x, (0, 0))
        >>> x = np.ones((16, 16), np.float32)
        >>> example(x, block=32)
        >>> x[0, :3]
        array([17., 17., 17.], dtype=float32)
    """
    return Matrix(build.emit(gpu.SubgroupMmaComputeOp(*map(_value_of, (a, b, c)))).res, c.dtype)


def mma_elementwise(op: str, *operands: Any) -> Matrix:
    """One of MLIR's kinds, such as "maxf", on matrices and numbers. `+ - * /` work directly.

    Args:
        op: The kind.
        *operands: Matrices of one type, and numbers.

    Examples:
        >>> @gpu.kernel
        ... def example(x):
        ...     c = gpu.mma_load(x, (0, 0), (16, 16), "C")
        ...     gpu.mma_store(gpu.mma_elementwise("maxf", c, 5), x, (0, 0))
        >>> x = np.ones((16, 16), np.float32)
        >>> example(x, block=32)
        >>> x[0, :3]
        array([5., 5., 5.], dtype=float32)
    """
    model = next((x for x in operands if isinstance(x, Matrix)), None)
    if model is None:
        raise TypeError("mma_elementwise needs a warp matrix among its operands")
    filled = (
        mma_constant(x, model.shape, model.role, model.dtype) if is_number(x) else x
        for x in operands
    )
    operation = gpu.SubgroupMmaElementwiseOp(op, [_value_of(matrix) for matrix in filled])
    return Matrix(build.emit(operation).res, model.dtype)
