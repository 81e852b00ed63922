"""What a dialect supplies to run warp matrix ops on hardware made for them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.dialects.gpu.matrices import ELEMENTWISE_KINDS, MatrixSlotOp, slot_count
from warpfold.ir.types import MatrixType, MemRefType, ScalarType, bf16
from warpfold.ir.value import Value
from warpfold.targets.gpu.kernel import Place


class MatrixNeeds(NamedTuple):
    """What a kernel asks of a matrix unit, which must do all of it or none."""

    matrices: set[MatrixType]
    #: The elements of A, B and C, of each product.
    products: set[tuple[ScalarType, ...]]
    #: The role of each matrix that is loaded, and whether it is transposed.
    loads: set[tuple[str, bool]]
    #: Those whose slots are read or written one by one.
    indexed: set[MatrixType]
    warp_size: int
    subgroups: int
    #: What the kernel has already.
    shared_bytes: int


def _needs_lanes(operation: Operation) -> bool:
    if isinstance(operation, gpu.SubgroupMmaConstantMatrixOp):
        # Core form has no scalar with a sign to fill it with.
        return not operation.value.element.is_signless
    # Matrices of different types may lay their elements out differently.
    return isinstance(operation, gpu.SubgroupMmaElementwiseOp) and operation.op == "extf"


def matrix_needs(module: Operation, threads: int, warp_size: int) -> MatrixNeeds | None:
    """What a module asks of a unit. None if it has no matrix, or if no unit could do the work."""
    operations = list(module.walk())
    values = [x for y in operations for x in y.results]
    matrices = {x.type for x in values if isinstance(x.type, MatrixType)}
    if not matrices or threads % warp_size or any(map(_needs_lanes, operations)):
        return None
    products = [x for x in operations if isinstance(x, gpu.SubgroupMmaComputeOp)]
    loads = [x for x in operations if isinstance(x, gpu.SubgroupMmaLoadMatrixOp)]
    buffers = [x for y in operations if isinstance(y, gpu.FuncOp) for x in y.shared_buffers]
    buffers += (x.result for x in operations if isinstance(x, memref.GetGlobalOp))
    types = [x.type_as(MemRefType) for x in buffers]
    return MatrixNeeds(
        matrices,
        {tuple(x.element for x in y.operands) for y in products},
        {(x.res.type_as(MatrixType).role, x.transpose) for x in loads},
        {x.matrix.type_as(MatrixType) for x in operations if isinstance(x, MatrixSlotOp)},
        warp_size,
        threads // warp_size,
        sum(x.static_bytes for x in types if x.is_shared),
    )


def expand_bfloat16(operation: Operation, warp_size: int) -> Value | None:
    """No dialect computes in bf16, so an elementwise op becomes scalar ones, to be emulated."""
    if not isinstance(operation, gpu.SubgroupMmaElementwiseOp) or operation.res.element != bf16:
        return None
    arguments, result = operation.arguments, operation.arguments[0]
    for slot in map(build.as_index, range(slot_count(result.type_as(MatrixType), warp_size))):
        given = (build.emit(gpu.SubgroupMmaExtractThreadLocalOp(x, slot)).res for x in arguments)
        value = build.apply(ELEMENTWISE_KINDS[operation.op], *given)
        result = build.emit(gpu.SubgroupMmaInsertThreadLocalOp(value, result, slot)).res
    return result


class MatrixUnit(ABC):
    """The spellings for one kernel. A matrix is a variable, of which each lane holds some slots."""

    #: For the header comment: the hardware that the text uses.
    note: str
    #: The shared memory that its definitions declare.
    stage_bytes = 0
    #: Elsewhere in the text a bf16 is its bits. These convert those to a slot's type, and back.
    bfloat16_casts: tuple[str, str]

    def __init__(self) -> None:
        #: Added to the dialect's own.
        self.definitions: dict[str, str] = {}

    @abstractmethod
    def type(self, matrix: MatrixType) -> str: ...

    @abstractmethod
    def slots(self, matrix: MatrixType) -> str:
        """How many elements a lane holds."""

    @abstractmethod
    def slot(self, name: str, matrix: MatrixType, position: str) -> str:
        """A lane's element, to read or assign. Matrices of one type share their order."""

    def read(self, name: str, matrix: MatrixType, position: str) -> str:
        slot = self.slot(name, matrix, position)
        return self.bfloat16_casts[1].format(slot) if matrix.element == bf16 else slot

    def write(self, name: str, matrix: MatrixType, position: str, value: str) -> str:
        value = self.bfloat16_casts[0].format(value) if matrix.element == bf16 else value
        return f"{self.slot(name, matrix, position)} = {value};"

    def load_factor(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        """Declare and fill a variable that only products use, and whose type is therefore free."""
        return [f"{self.type(matrix)} {name};", *self.load(name, matrix, start, steps)]

    @abstractmethod
    def load(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        """Fill a variable. `steps` are the distances between rows, and between columns."""

    @abstractmethod
    def store(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]: ...

    @abstractmethod
    def multiply(self, name: str, operands: list[str], types: list[MatrixType]) -> list[str]:
        """Set a variable to a @ b + c."""
