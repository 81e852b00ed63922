"""The CPU target: lowers a kernel, gives it an entry point and compiles it with LLVM."""

from __future__ import annotations

import functools

import llvmlite.binding as llvm

from warpfold.ir.dialects.func import FuncOp
from warpfold.ir.types import MemRefType
from warpfold.ir.verifier import verify
from warpfold.lower.elementary import expand_elementary
from warpfold.lower.halves import expand_half_casts
from warpfold.lower.lanes import expand_multi_reduction
from warpfold.lower.rewrite import rewrite
from warpfold.targets.host import Processor
from warpfold.targets.llvm import FunctionWriter

#: An ndarray's data pointer follows the object header; NumPy's C ABI fixes that.
_DATA_OFFSET = object.__basicsize__


def to_llvm(kernel: FuncOp, processor: Processor) -> str:
    """LLVM assembly for a kernel that takes an item number, memrefs and then indices."""
    verify(kernel)
    halves = functools.partial(expand_half_casts, native_f16=processor.converts_f16)
    rewrite(kernel, [expand_elementary, expand_multi_reduction, halves])
    width = 8 * processor.vector_bytes
    attributes = f'nounwind "prefer-vector-width"="{width}" "min-legal-vector-width"="{width}"'
    return (
        f"{FunctionWriter(kernel).text()}\n{_entry(kernel)}\nattributes #0 = {{ {attributes} }}\n"
    )


def _entry(kernel: FuncOp) -> str:
    """`run(first, stop, parameters, *ndarrays)` calls the kernel on items first to stop.

    `parameters` holds the byte offset of each memref in its array, then the kernel's indices.
    """
    arguments = kernel.body.arguments[1:]
    arrays = sum(isinstance(argument.type, MemRefType) for argument in arguments)
    lines, passed = [], ["i64 %item"]
    for n in range(len(arguments)):
        lines += [
            f"%slot{n} = getelementptr i64, ptr %parameters, i64 {n}",
            f"%number{n} = load i64, ptr %slot{n}",
        ]
        if n < arrays:
            lines += [
                f"%field{n} = getelementptr i8, ptr %array{n}, i64 {_DATA_OFFSET}",
                f"%data{n} = load ptr, ptr %field{n}",
                f"%memref{n} = getelementptr i8, ptr %data{n}, i64 %number{n}",
            ]
        passed.append(f"ptr %memref{n}" if n < arrays else f"i64 %number{n}")
    signature = "".join(f", ptr %array{n}" for n in range(arrays))
    unpack = "\n  ".join(lines)
    return f"""define void @run(i64 %first, i64 %stop, ptr %parameters{signature}) #0 {{
entry:
  {unpack}
  br label %head
head:
  %item = phi i64 [%first, %entry], [%next, %body]
  %more = icmp slt i64 %item, %stop
  br i1 %more, label %body, label %done
body:
  call void @{kernel.sym_name}({", ".join(passed)}) noinline
  %next = add i64 %item, 1
  br label %head
done:
  ret void
}}
"""


def target_machine(processor: Processor) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.name, features=processor.features, opt=2, reloc="pic", codemodel="small"
    )


def optimised(assembly: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Tidy a module. Kernels arrive vectorised and hoisted, so LLVM's slow passes are left out."""
    module = llvm.parse_assembly(assembly)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    return module


def to_object(kernel: FuncOp, processor: Processor) -> bytes:
    machine = target_machine(processor)
    return bytes(machine.emit_object(optimised(to_llvm(kernel, processor), machine)))
