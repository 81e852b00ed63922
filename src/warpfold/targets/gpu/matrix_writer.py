"""Writes the ops on warp matrices, in the spellings of a matrix unit."""

from __future__ import annotations

from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.gpu.matrices import (
    ELEMENTWISE_KINDS,
    MatrixAccessOp,
    MatrixOp,
    stored_element,
)
from warpfold.ir.types import MatrixType
from warpfold.targets.gpu.kernel import Place
from warpfold.targets.gpu.matrix_unit import MatrixUnit
from warpfold.targets.gpu.text import braced
from warpfold.targets.gpu.writer import FunctionWriter


def write_matrix_access(
    writer: FunctionWriter, unit: MatrixUnit, operation: MatrixAccessOp, start: Place
) -> None:
    lead = operation.lead_dimension
    steps = (1, lead) if operation.transpose else (lead, 1)
    if isinstance(operation, gpu.SubgroupMmaStoreMatrixOp):
        name, type_ = writer.texts[operation.value], operation.value.type_as(MatrixType)
        writer.lines += unit.store(name, type_, start, steps)
        return
    result, type_ = operation.result, operation.result.type_as(MatrixType)
    users = (x for outer in writer.body.operations for x in outer.walk() if result in x.operands)
    if type_.role != "COp" and all(isinstance(x, gpu.SubgroupMmaComputeOp) for x in users):
        writer.lines += unit.load_factor(writer.name(result), type_, start, steps)
    else:
        writer.lines += unit.load(writer.declare(result), type_, start, steps)


def write_matrix_op(writer: FunctionWriter, unit: MatrixUnit, operation: MatrixOp) -> None:
    """Any but a load or a store."""
    operands, result = writer.read(operation.operands), operation.result
    if isinstance(operation, gpu.SubgroupMmaExtractThreadLocalOp):
        matrix, at = operands
        writer.declare(result, unit.read(matrix, operation.matrix.type_as(MatrixType), at))
    elif isinstance(operation, gpu.SubgroupMmaInsertThreadLocalOp):
        value, matrix, at = operands
        name = writer.declare(result, matrix)
        writer.lines.append(unit.write(name, result.type_as(MatrixType), at, value))
    elif isinstance(operation, gpu.SubgroupMmaComputeOp):
        types = [x.type_as(MatrixType) for x in operation.operands]
        writer.lines += unit.multiply(writer.declare(result), operands, types)
    else:
        _fill_slots(writer, unit, operation)


def _fill_slots(writer: FunctionWriter, unit: MatrixUnit, operation: MatrixOp) -> None:
    """A constant or an elementwise op, as a loop over the slots."""
    dialect, type_ = writer.dialect, operation.result.type_as(MatrixType)
    name, at = writer.declare(operation.result), writer.names.fresh("slot")
    operands, element = writer.read(operation.operands), stored_element(type_)
    if isinstance(operation, gpu.SubgroupMmaElementwiseOp):
        slots = [unit.slot(x, type_, at) for x in operands]
        # A unit holds its integers signed.
        slots = slots if element.is_float else [dialect.convert(x, element) for x in slots]
        if operation.op == "negates":
            slots.insert(0, dialect.constant(0, element))
        stem = ELEMENTWISE_KINDS[operation.op].partition(".")[2]
        value = dialect.operation(stem, element, *slots)
    else:
        (value,) = operands
    loop = f"for (int {at} = 0; {at} < {unit.slots(type_)}; ++{at})"
    writer.lines += braced(loop, [unit.write(name, type_, at, value)])
