"""Takes a kernel out of a host program, as a module of its own."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build, symbols
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith, builtin, func, gpu, memref
from warpfold.ir.dialects.gpu.kernels import LAUNCH_IDS, holding
from warpfold.ir.dialects.gpu.threads import DIMENSIONS
from warpfold.ir.literals import Literal
from warpfold.ir.types import WORKGROUP, FunctionType, MemRefType, i8, static_size
from warpfold.ir.value import Value, types_of
from warpfold.ir.verifier import verify
from warpfold.lower.copies import deep_copy
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import replace_uses
from warpfold.lower.rewrite import rewrite

#: Each thread fills its own copy of a constant global, so a larger one is passed instead.
_COPIED_ITEMS = 64


def extract_kernel(
    module: Operation, op: gpu.LaunchOp | gpu.FuncOp, block: tuple[int, int, int], shared_bytes: int
) -> tuple[builtin.ModuleOp, list[Value]]:
    """A new module with one kernel, and the host's values to pass it after any arguments it had.

    Those values are what a `gpu.launch` uses from around it, apart from constants, and then one
    for each global that lives on the host. Such a one is the result of a `memref.get_global` in
    the original kernel or its callees, which the host has yet to evaluate.
    """
    if (promised := getattr(op, "known_block_size", None)) not in (None, block):
        raise LoweringError(
            f"the kernel needs blocks of {promised} threads, not {block}", op.location
        )
    targets = symbols.resolve(module)
    originals = symbols.reached(op, targets)
    reached = [operation for original in originals for operation in original.walk()]
    passed = {targets[x]: x.result for x in reached if _is_passed(targets.get(x))}

    copies = {original: deep_copy(original, {}) for original in originals}
    named = {
        new: targets[old]
        for original, copy in copies.items()
        for old, new in zip(original.walk(), copy.walk(), strict=True)
        if old in targets
    }
    captured: list[Value] = []
    kernel = copies[op]
    if isinstance(kernel, gpu.LaunchOp):
        kernel, captured = _as_function(kernel)
    assert isinstance(kernel, gpu.FuncOp)
    kernel.known_block_size = block
    kept = [
        copy for original, copy in copies.items() if original is not op and original not in passed
    ]
    dynamic = memref.GlobalOp("dynamic", MemRefType((shared_bytes,), i8, space=WORKGROUP))
    if any(isinstance(x, gpu.DynamicSharedMemoryOp) for x in reached):
        kept.append(dynamic)
    _rename_apart([kernel, *kept])
    for use, target in named.items():
        key = "callee" if isinstance(use, func.CallOp) else "name"
        use.attributes[key] = (copies[target].attributes["sym_name"],)
    for function in (kernel, *kept):
        if isinstance(function, gpu.FuncOp | func.FuncOp) and function.body.blocks:
            _connect(function, named, list(passed), dynamic)

    result = holding(*kept, kernel)
    verify(result)
    return result, [*captured, *passed.values()]


def _is_passed(target: Operation | None) -> bool:
    if not isinstance(target, memref.GlobalOp) or target.type.is_shared:
        return False
    is_small = (static_size(target.type.shape) or 0) <= _COPIED_ITEMS
    return not (target.constant and isinstance(target.initial_value, Literal) and is_small)


def _rename_apart(definitions: Sequence[Operation]) -> None:
    """Make the names unique, since the definitions may come from different modules."""
    taken = set()
    for definition in definitions:
        while definition.attributes["sym_name"] in taken:
            definition.attributes["sym_name"] += "_"
        taken.add(definition.attributes["sym_name"])


def _as_function(launch: gpu.LaunchOp) -> tuple[gpu.FuncOp, list[Value]]:
    """A kernel made of the launch's own blocks, and the values that it takes from the host."""
    body = launch.body
    kernel = gpu.FuncOp((launch.function or ("kernel",))[0], [], loc=launch.location)
    replaced: dict[Value, Value] = {}
    captured = []
    ids = [(name, axis) for name in LAUNCH_IDS for axis in DIMENSIONS]
    with build.at_start_of(body.entry), build.located(launch.location):
        for value, id_ in zip(body.arguments, ids, strict=False):
            replaced[value] = build.emit(gpu.GridIdOp(*id_)).result
            replaced[value].hint = value.hint
        for value in body.outside_values():
            if isinstance(value.owner, arith.ConstantOp):
                replaced[value] = build.emit(deep_copy(value.owner, {})).result
            else:
                replaced[value] = kernel.add_input(value.type, value.hint)
                replaced[value].owner = body.entry
                captured.append(value)
    replace_uses(body, replaced)
    for block in body.blocks:
        if isinstance(end := block.operations[-1], gpu.TerminatorOp):
            block.operations[-1] = gpu.ReturnOp(loc=end.location)
    body.arguments[: launch.input_count] = kernel.body.arguments
    kernel.body, kernel.workgroup_attributions = body, launch.workgroup_attributions
    return kernel, captured


def _connect(
    function: gpu.FuncOp | func.FuncOp,
    named: dict[Operation, Operation],
    passed: Sequence[Operation],
    dynamic: memref.GlobalOp,
) -> None:
    """Every function takes the host's globals as arguments, and hands them to those it calls."""
    type_, entry = function.function_type, function.body.entry
    arguments = {x: Value(x.attributes["type"], entry, x.attributes["sym_name"]) for x in passed}
    entry.arguments[len(type_.inputs) : len(type_.inputs)] = arguments.values()
    function.function_type = FunctionType(
        (*type_.inputs, *types_of(arguments.values())), type_.results
    )
    function.attributes.pop("arg_attrs", None)

    def connected(operation: Operation) -> Value | None:
        target = named.get(operation)
        if isinstance(operation, gpu.DynamicSharedMemoryOp):
            whole = build.emit(memref.GetGlobalOp(dynamic)).result
            return build.emit(memref.CastOp(whole, operation.res.type_as(MemRefType))).result
        if isinstance(operation, func.CallOp) and target and target.regions[0].blocks:
            operation.arguments = [*operation.arguments, *arguments.values()]
        return arguments.get(target) if target else None

    rewrite(function, [connected])
