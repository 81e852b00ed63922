"""The least time that moving a workload's bytes takes, on every core.

To read, a core ORs its share of the bytes together, four streams at a time. That is written in LLVM
assembly, so that it owes nothing to the compiler being measured.
"""

import ctypes
import functools
import os
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np

STREAMS, LINE = 4, 64
_READS = "\n".join(
    f"""  %start{n} = mul i64 %length, {n}
  %offset{n} = add i64 %start{n}, %at
  %address{n} = getelementptr i8, ptr %data, i64 %offset{n}
  %line{n} = load <8 x i64>, ptr %address{n}, align 1
  %seen{n + 1} = or <8 x i64> %seen{n}, %line{n}"""
    for n in range(STREAMS)
)
_ASSEMBLY = f"""
declare i64 @llvm.vector.reduce.or.v8i64(<8 x i64>)
define i64 @read(ptr %data, i64 %length) {{
entry:
  br label %loop
loop:
  %at = phi i64 [0, %entry], [%next, %loop]
  %seen0 = phi <8 x i64> [zeroinitializer, %entry], [%seen{STREAMS}, %loop]
{_READS}
  %next = add i64 %at, {LINE}
  %more = icmp slt i64 %next, %length
  br i1 %more, label %loop, label %done
done:
  %all = call i64 @llvm.vector.reduce.or.v8i64(<8 x i64> %seen{STREAMS})
  ret i64 %all
}}
"""
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_pool = ThreadPoolExecutor(CORES)


@functools.cache
def _reader():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten()
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_ASSEMBLY), machine)
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)
    return signature(engine.get_function_address("read")), engine


def _read_share(arrays, core):
    read, _ = _reader()
    for array in arrays:
        length = array.nbytes // (CORES * STREAMS * LINE) * LINE
        read(array.ctypes.data + core * STREAMS * length, length)


def _share(array, core):
    return slice(len(array) * core // CORES, len(array) * (core + 1) // CORES)


def read_all(arrays):
    _on_every_core(functools.partial(_read_share, arrays))


def read_and_write(arrays, result_sizes):
    """Reads the arrays, and fills newly allocated results of these sizes in bytes."""
    results = [np.empty(size, np.uint8) for size in result_sizes]

    def move_share(core):
        _read_share(arrays, core)
        for result in results:
            result[_share(result, core)] = 1

    _on_every_core(move_share)
    return results


def copy_to_new(array, count):
    """Newly allocated copies, as results are: most of the time goes on their first touch."""
    source = array.reshape(-1)
    copies = [np.empty_like(source) for _ in range(count)]

    def copy_share(core):
        share = _share(source, core)
        for copy in copies:
            copy[share] = source[share]

    _on_every_core(copy_share)
    return copies


def _on_every_core(work):
    _reader()  # Compiled before any thread needs it.
    others = [_pool.submit(work, core) for core in range(1, CORES)]
    work(0)
    for other in others:
        other.result()
