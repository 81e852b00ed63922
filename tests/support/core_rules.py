"""The rules of core form, as a check."""

from warpfold.ir.dialects import arith, func, gpu, scf, vector
from warpfold.ir.dialects.gpu.matrices import MatrixSlotOp
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.dialects.vector.memory import VectorAccessOp
from warpfold.ir.types import (
    MatrixType,
    MemRefType,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
    index,
)
from warpfold.ir.verifier import verify
from warpfold.lower.core_form.derived import BASIC
from warpfold.lower.core_form.rules.vector_memory import is_wide

_STORED = (i8, i16, i32, i64, f16, bf16, f32, f64)
_IN_FUNCTIONS = BASIC | {
    *("arith.constant", "arith.cmpi", "arith.cmpf", "arith.select", "func.call", "func.return"),
    *("scf.if", "scf.for", "scf.while", "scf.yield", "scf.condition"),
}
_IN_KERNELS = _IN_FUNCTIONS | {
    *("memref.load", "memref.store", "memref.atomic_rmw", "memref.generic_atomic_rmw"),
    *("memref.atomic_yield", "vector.load", "vector.store", "vector.extract"),
    *("vector.from_elements", "gpu.barrier", "gpu.shuffle", "gpu.printf", "gpu.return"),
    *("gpu.subgroup_reduce", "wf.subgroup_reduce", "wf.subgroup_scan", "cf.assert"),
    *("wf.subgroup_barrier", "wf.ballot"),
}
_ON_BOOLEANS = ("arith.andi", "arith.ori", "arith.xori", "arith.extsi", "arith.extui")
_IDS = (gpu.GridIdOp, gpu.SubgroupIdOp)


def require_core_form(module):
    """Raise VerificationError at the first op that core form does not allow."""
    verify(module)
    containers = [x for x in module.walk() if isinstance(x, gpu.ModuleOp)]
    module.require(len(containers) == 1, "must hold one gpu.module")
    *functions, kernel = containers[0].body.entry.operations
    kernel.require(isinstance(kernel, gpu.FuncOp) and kernel.is_kernel, "must be the kernel")
    for at, argument in enumerate(kernel.body.arguments):
        is_input = at < kernel.input_count
        fits = (is_input and argument.type in _STORED) or _is_flat(argument.type, is_input)
        kernel.require(fits, f"has an argument or a buffer of type {argument.type}")
    defined: set[str] = set()
    for function in (*functions, kernel):
        function.require(isinstance(function, func.FuncOp) or function is kernel, "is no function")
        for operation in function.walk():
            if operation is not function:
                _require_allowed(operation, in_kernel=function is kernel)
            operation.require(all(len(x.blocks) < 2 for x in operation.regions), "has branches")
            if isinstance(operation, func.CallOp):
                operation.require(operation.callee[0] in defined, "comes before its callee")
        defined.add(function.attributes["sym_name"])


def _is_flat(type_, is_input):
    if not isinstance(type_, MemRefType) or type_.layout or type_.item not in _STORED:
        return False
    # An input has a size only if it holds the packed scalars.
    return len(type_.shape) == 1 and (is_input or type_.shape[0] is not None)


def _require_allowed(operation, *, in_kernel):
    name = operation.name
    is_listed = name in (_IN_KERNELS if in_kernel else _IN_FUNCTIONS)
    is_gpu = isinstance(operation, _IDS) or name.startswith("gpu.subgroup_mma_")
    is_allowed = is_listed or isinstance(operation, arith.CastOp) or (is_gpu and in_kernel)
    operation.require(is_allowed, "is not in core form")
    for value in operation.operands:
        operation.require(_may_use(operation, value), f"cannot use a {value.type} in core form")
    for value in operation.results:
        operation.require(_may_make(operation, value), f"cannot make a {value.type} in core form")
    if isinstance(operation, VectorAccessOp):
        block = (operation.results or operation.operands)[0].type_as(VectorType)
        operation.require(is_wide(operation, block), "must be one aligned access in core form")
    if isinstance(operation, scf.ForOp):
        operation.require(operation.lower.type in (i32, i64), "must count in i32 or i64")


def _may_use(operation, value):
    type_, maker = value.type, value.owner
    if type_ == index and isinstance(operation, AccessOp | MatrixSlotOp):
        return isinstance(maker, arith.CastOp)
    if type_ == index:
        return operation.name == "arith.index_cast" and isinstance(maker, _IDS)
    if isinstance(type_, MemRefType):
        return isinstance(operation, AccessOp)
    if isinstance(type_, VectorType) and isinstance(operation, vector.ExtractOp):
        return isinstance(maker, vector.LoadOp) and not operation.dynamic_position
    if isinstance(type_, VectorType):
        return isinstance(operation, vector.StoreOp) and isinstance(maker, vector.FromElementsOp)
    if type_ == i1 and isinstance(operation, arith.CmpIOp):
        return operation.predicate in ("eq", "ne")
    if type_ == i1 and isinstance(operation, arith.ElementwiseOp | arith.CastOp):
        return operation.name in _ON_BOOLEANS
    return type_ in (i1, *_STORED) or isinstance(type_, MatrixType)


def _may_make(operation, value):
    if value.type == index:
        return operation.name == "arith.index_cast" or isinstance(operation, _IDS)
    if isinstance(value.type, VectorType):
        return isinstance(operation, vector.LoadOp | vector.FromElementsOp)
    return value.type in (i1, *_STORED) or isinstance(value.type, MatrixType)
