"""The `gpu` ops on warp matrices. A whole subgroup does each together, but for those on slots."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir.attributes import Flag, Integer, Keyword
from warpfold.ir.core import Operation
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.fields import Operand, Operands, Result
from warpfold.ir.location import Location
from warpfold.ir.types import (
    MatrixType,
    MemRefType,
    ScalarType,
    Type,
    bf16,
    f16,
    f32,
    f64,
    i8,
    i32,
    index,
    lane_count,
    si8,
    type_list,
    ui8,
)
from warpfold.ir.value import Value

#: The `arith` op behind each elementwise kind. `negates` is 0 - x.
ELEMENTWISE_KINDS = {
    "addf": "arith.addf", "mulf": "arith.mulf", "subf": "arith.subf", "divf": "arith.divf",
    "maxf": "arith.maximumf", "minf": "arith.minimumf", "negatef": "arith.negf",
    "extf": "arith.extf",
    "addi": "arith.addi", "muli": "arith.muli", "subi": "arith.subi",
    "divs": "arith.divsi", "divu": "arith.divui", "negates": "arith.subi",
}  # fmt: skip
_UNARY_KINDS = ("negatef", "negates", "extf")
#: The accumulators that go with each type of A and B.
_ACCUMULATORS = {f16: (f16, f32), bf16: (f32,), f32: (f32,), f64: (f64,), si8: (i32,), ui8: (i32,)}


def stored_element(matrix: MatrixType) -> ScalarType:
    """The type of a matrix's elements in memory and in `arith`, which know no signs."""
    return i8 if matrix.element in (si8, ui8) else matrix.element


def slot_count(matrix: MatrixType, warp_size: int) -> int:
    """How many elements each lane has room for."""
    return -(-lane_count(matrix) // warp_size)


class MatrixOp(Operation):
    """Any op on warp matrices."""


class MatrixAccessOp(AccessOp, MatrixOp):
    """Element (r, c) lies r * lead_dimension + c scalars past the indexed item.

    With `transpose`, it lies c * lead_dimension + r past it. In a memref of vectors,
    `lead_dimension` counts whole vectors.
    """

    lead_dimension = Integer[int](index, key="leadDimension")
    transpose = Flag()

    def verify_matrix(self, matrix: MatrixType) -> None:
        memref, element = self.memref_type, stored_element(matrix)
        holds = memref.element == element and (
            memref.item == element or len(memref.item.shape) == 1
        )
        self.require(holds, f"needs a memref of {element}, or of 1-D vectors of it")
        self.require(memref.strided.strides[-1:] in ((), (1,)), "needs a last stride of 1")
        is_reachable = memref.is_shared or memref.space in (None, "1", "#gpu.address_space<global>")
        self.require(is_reachable, "needs global or shared memory")
        self.require(self.lead_dimension >= 0, "needs a lead dimension that is not negative")


class SubgroupMmaLoadMatrixOp(MatrixAccessOp):
    name = "gpu.subgroup_mma_load_matrix"
    form = "$base[$indices] attr-dict : type($base) -> type($res)"
    res = Result(MatrixType)

    def __init__(
        self,
        type_: MatrixType,
        base: Value,
        indices: Sequence[Value],
        lead_dimension: int,
        *,
        transpose: bool = False,
        loc: Location | None = None,
    ) -> None:
        super().__init__((base, indices), [type_], loc=loc)
        self.lead_dimension, self.transpose = lead_dimension, transpose

    def verify(self) -> None:
        super().verify()
        self.verify_matrix(self.res.type_as(MatrixType))


class SubgroupMmaStoreMatrixOp(MatrixAccessOp):
    name = "gpu.subgroup_mma_store_matrix"
    form = "$value, $base[$indices] attr-dict : type($value), type($base)"
    value, base, indices = Operand(MatrixType), Operand(MemRefType), Operands(index)

    def __init__(
        self,
        value: Value,
        base: Value,
        indices: Sequence[Value],
        lead_dimension: int,
        *,
        transpose: bool = False,
        loc: Location | None = None,
    ) -> None:
        super().__init__((value, base, indices), loc=loc)
        self.lead_dimension, self.transpose = lead_dimension, transpose

    def verify(self) -> None:
        super().verify()
        matrix = self.value.type_as(MatrixType)
        self.require(matrix.role == "COp", "stores only a COp matrix")
        self.verify_matrix(matrix)


class SubgroupMmaConstantMatrixOp(MatrixOp):
    """A matrix with one run-time scalar in every element."""

    name = "gpu.subgroup_mma_constant_matrix"
    form = "$value attr-dict : type($res)"
    value = Operand(ScalarType)
    res = Result(MatrixType)

    def __init__(self, value: Value, type_: MatrixType, *, loc: Location | None = None) -> None:
        super().__init__([value], [type_], loc=loc)

    def verify(self) -> None:
        element = self.res.element
        self.require(self.value.type == element, f"needs a value of its element type, {element}")


class MatrixSlotOp(MatrixOp):
    """Each lane works alone, on one of the slots in which it holds its share of the elements.

    Which element that is depends on the device, but is the same for all matrices of one type.
    """

    matrix, indices = Operand(MatrixType), Operands(index)

    def verify(self) -> None:
        self.require(len(self.indices) == 1, "needs one index, which counts a lane's elements")
        self.require(self.matrix.element.is_signless, "needs elements of a float or i32")
        self.require_inferred_types()


class SubgroupMmaExtractThreadLocalOp(MatrixSlotOp):
    name = "gpu.subgroup_mma_extract_thread_local"
    form = "$matrix[$indices] attr-dict : type($matrix) -> type($res)"
    res = Result(ScalarType)

    def __init__(self, matrix: Value, slot: Value, *, loc: Location | None = None) -> None:
        super().__init__((matrix, [slot]), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.matrix.element]


class SubgroupMmaInsertThreadLocalOp(MatrixSlotOp):
    name = "gpu.subgroup_mma_insert_thread_local"
    form = "$value, $matrix[$indices] attr-dict : type($value), type($matrix) -> type($res)"
    value, matrix, indices = Operand(ScalarType), Operand(MatrixType), Operands(index)
    res = Result(MatrixType)

    def __init__(
        self, value: Value, matrix: Value, slot: Value, *, loc: Location | None = None
    ) -> None:
        super().__init__((value, matrix, [slot]), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.matrix.type]

    def verify(self) -> None:
        super().verify()
        element = self.matrix.element
        self.require(self.value.type == element, f"needs a value of its element type, {element}")


class SubgroupMmaComputeOp(MatrixOp):
    """a * b + c. The two flags only record how the operands were loaded."""

    name = "gpu.subgroup_mma_compute"
    form = "$a, $b, $c attr-dict : type($a), type($b) -> type($res)"
    a, b, c = Operand(MatrixType), Operand(MatrixType), Operand(MatrixType)
    res = Result()
    a_transpose, b_transpose = Flag(), Flag()

    def __init__(self, a: Value, b: Value, c: Value, *, loc: Location | None = None) -> None:
        super().__init__((a, b, c), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]

    def verify(self) -> None:
        a, b, c = (operand.type_as(MatrixType) for operand in self.operands)
        has_roles = (a.role, b.role, c.role) == ("AOp", "BOp", "COp")
        self.require(has_roles, "needs operands in the roles AOp, BOp and COp")
        fits = a.shape[1] == b.shape[0] and c.shape == (a.shape[0], b.shape[1])
        self.require(fits, "needs shapes MxK, KxN and MxN")
        are_paired = all(c.element in _ACCUMULATORS.get(x.element, ()) for x in (a, b))
        elements = type_list((a.element, b.element))
        self.require(are_paired, f"cannot add a product of {elements} to {c.element}")
        self.require_inferred_types()


class SubgroupMmaElementwiseOp(MatrixOp):
    """`minf` and `maxf` propagate NaN."""

    name = "gpu.subgroup_mma_elementwise"
    form = "$op $arguments attr-dict : signature"
    arguments = Operands(MatrixType)
    res = Result(MatrixType)
    op = Keyword[str](ELEMENTWISE_KINDS, "#gpu<mma_element_wise {}>", key="opType")

    def __init__(
        self,
        op: str,
        arguments: Sequence[Value],
        type_: MatrixType | None = None,
        *,
        loc: Location | None = None,
    ) -> None:
        """Only `extf` needs its result's `type_`."""
        if not arguments:
            raise TypeError(f"'{self.name}' needs a Value for operand 'arguments'")
        super().__init__([arguments], [type_] if type_ else None, op=op, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.arguments[0].type]

    def verify(self) -> None:
        arity = 1 if self.op in _UNARY_KINDS else 2
        self.require(len(self.arguments) == arity, f"takes {arity} operands for '{self.op}'")
        given, result = self.arguments[0].type_as(MatrixType), self.res.type_as(MatrixType)
        self.require(self.arguments[-1].type == given, "needs operands of one type")
        suits = self.op.endswith("f") == given.element.is_float
        self.require(suits, f"has no kind '{self.op}' for {given.element}")
        if self.op != "extf":
            self.require_inferred_types()
            return
        widens = result.element.is_float and result.element.bits > given.element.bits
        is_alike = (result.shape, result.role) == (given.shape, given.role)
        self.require(widens and is_alike, "must widen the elements and change nothing else")
