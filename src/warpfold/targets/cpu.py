"""The CPU target: lowers a kernel, gives it an entry point and compiles it with LLVM."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import llvmlite.binding as llvm

from warpfold.ir.dialects.func import FuncOp
from warpfold.ir.types import MemRefType
from warpfold.lower.elementary import expand_elementary
from warpfold.lower.extrema import expand_extrema
from warpfold.lower.halves import expand_half_casts
from warpfold.lower.int64_casts import expand_int64_casts
from warpfold.lower.int64_division import expand_int64_division
from warpfold.lower.lanes import expand_multi_reduction
from warpfold.lower.rewrite import Pattern, rewrite
from warpfold.targets.host import Processor
from warpfold.targets.llvm import FunctionWriter

#: An ndarray's data pointer follows the object header; NumPy's C ABI fixes that.
_DATA_OFFSET = object.__basicsize__
#: The size of an empty bytes object counts its final zero.
_BYTES_OFFSET = bytes.__basicsize__ - 1


def to_llvm(kernels: Sequence[FuncOp], processor: Processor) -> str:
    """LLVM assembly for kernels that take an item number, then memrefs, then indices."""
    halves = functools.partial(expand_half_casts, native_f16=processor.converts_f16)
    patterns: list[Pattern] = [expand_elementary, expand_multi_reduction, halves]
    patterns.append(expand_int64_division)
    if processor.is_x86:
        patterns += expand_extrema, expand_int64_casts
    declarations: set[str] = set()
    functions = []
    for kernel in kernels:
        rewrite(kernel, patterns)
        functions += [
            FunctionWriter(kernel, declarations, processor).text(),
            _entry(kernel, processor),
        ]
    width = 8 * processor.vector_bytes
    attributes = f'nounwind "prefer-vector-width"="{width}" "min-legal-vector-width"="{width}"'
    if processor.has("avx512dq"):
        # With it, LLVM 22 can crash on a masked OR of a float's bits.
        attributes += f' "target-features"="{processor.features},-avx512dq"'
    return "\n".join([*functions, *sorted(declarations), f"attributes #0 = {{ {attributes} }}\n"])


def _float_mode(processor: Processor) -> tuple[str, str]:
    """Instructions that save the thread's floating-point mode and set the default, and undo that.

    A library such as PyTorch can have a thread flush subnormals, and new threads inherit the mode.
    """
    if processor.is_x86:
        return (
            "%mode = alloca i32\n  %default = alloca i32\n  store i32 u0x1F80, ptr %default\n"
            "  call void @llvm.x86.sse.stmxcsr(ptr %mode)\n"
            "  call void @llvm.x86.sse.ldmxcsr(ptr %default)",
            "call void @llvm.x86.sse.ldmxcsr(ptr %mode)",
        )
    if processor.triple.startswith(("aarch64", "arm64")):
        return (
            "%mode = call i64 @llvm.aarch64.get.fpcr()\n  call void @llvm.aarch64.set.fpcr(i64 0)",
            "call void @llvm.aarch64.set.fpcr(i64 %mode)",
        )
    return "", ""


def _entry(kernel: FuncOp, processor: Processor) -> str:
    """The C entry point, `bool run_NAME(int64 *next, int64 *parameters, PyObject *array...)`.

    Threads claim items by advancing the shared `next`; a null one stands for a private counter.
    A claim is `least` items and one of `shares` parts of those left, so claims shrink towards the
    end. `parameters` holds the item count, those two numbers and the items to do before
    returning, then the byte offset of each memref in its array, then the kernel's indices.
    The result says whether items may be left. None are once a kernel has returned false.

    `quick_NAME` does all the items, as a CPython function of the arrays with METH_FASTCALL. Its
    `self` is a bytes object: the addresses of Py_IncRef and of None, and then the parameters.
    """
    arguments = kernel.body.arguments[1:]
    arrays = sum(isinstance(argument.type, MemRefType) for argument in arguments)
    names = ["count", "least", "shares", "budget", *(f"number{n}" for n in range(len(arguments)))]
    lines = []
    for at, name in enumerate(names):
        lines += [
            f"%slot{at} = getelementptr i64, ptr %parameters, i64 {at}",
            f"%{name} = load i64, ptr %slot{at}",
        ]
    for n in range(arrays):
        lines += [
            f"%field{n} = getelementptr i8, ptr %array{n}, i64 {_DATA_OFFSET}",
            f"%data{n} = load ptr, ptr %field{n}",
            f"%memref{n} = getelementptr i8, ptr %data{n}, i64 %number{n}",
        ]
    passed = [f"ptr %memref{n}" if n < arrays else f"i64 %number{n}" for n in range(len(arguments))]
    signature = "".join(f", ptr %array{n}" for n in range(arrays))
    unpack = "\n  ".join(lines)
    unpack_arrays = "".join(
        f"\n  %place{n} = getelementptr ptr, ptr %arguments, i64 {n}"
        f"\n  %array{n} = load ptr, ptr %place{n}"
        for n in range(arrays)
    )
    callee = f"@{kernel.sym_name}({', '.join(['i64 %item', *passed])}) noinline"
    call = f"call void {callee}\n  %needed = or i1 true, true"
    if kernel.function_type.results:
        call = f"%needed = call i1 {callee}"
    set_mode, restore_mode = _float_mode(processor)
    return f"""\
define zeroext i1 @run_{kernel.sym_name}(ptr %shared, ptr %parameters{signature}) #0 {{
entry:
  %private = alloca i64
  {set_mode}
  store i64 0, ptr %private
  %alone = icmp eq ptr %shared, null
  %next = select i1 %alone, ptr %private, ptr %shared
  {unpack}
  br label %claim
claim:
  %done = phi i64 [0, %entry], [%done_after, %claimed]
  %seen = load atomic i64, ptr %next monotonic, align 8
  %left = sub i64 %count, %seen
  %share = sdiv i64 %left, %shares
  %grain = add i64 %share, %least
  %first = atomicrmw add ptr %next, i64 %grain monotonic
  %any = icmp slt i64 %first, %count
  br i1 %any, label %work, label %leave
work:
  %item = phi i64 [%first, %claim], [%following, %worked]
  {call}
  br i1 %needed, label %worked, label %stop
worked:
  %following = add i64 %item, 1
  %taken = sub i64 %following, %first
  %in_grain = icmp slt i64 %taken, %grain
  %in_count = icmp slt i64 %following, %count
  %more = and i1 %in_grain, %in_count
  br i1 %more, label %work, label %claimed
claimed:
  %done_after = add i64 %done, %grain
  %in_budget = icmp slt i64 %done_after, %budget
  br i1 %in_budget, label %claim, label %leave
stop:
  store atomic i64 %count, ptr %next monotonic, align 8
  br label %leave
leave:
  %again = phi i1 [false, %stop], [%any, %claim], [true, %claimed]
  {restore_mode}
  ret i1 %again
}}

define ptr @quick_{kernel.sym_name}(ptr %self, ptr %arguments, i64 %count) #0 {{
  %header = getelementptr i8, ptr %self, i64 {_BYTES_OFFSET}
  %increment = load ptr, ptr %header
  %second = getelementptr ptr, ptr %header, i64 1
  %none = load ptr, ptr %second
  %parameters = getelementptr ptr, ptr %header, i64 2{unpack_arrays}
  call i1 @run_{kernel.sym_name}(ptr null, ptr %parameters{signature})
  call void %increment(ptr %none)
  ret ptr %none
}}
"""


def target_machine(processor: Processor) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # The linker for Windows maps code and constants apart, maybe too far for 32-bit offsets.
    is_scattered = processor.is_x86 and "windows" in processor.triple
    reloc, model = ("static", "large") if is_scattered else ("pic", "small")
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.name, features=processor.features, opt=2, reloc=reloc, codemodel=model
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
    return bytes(machine.emit_object(optimised(to_llvm([kernel], processor), machine)))
