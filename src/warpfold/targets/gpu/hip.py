"""HIP, in clang's own built-ins, so that it needs none of ROCm's headers or libraries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from warpfold.targets.gpu.arithmetic import (
    OPERATIONS,
    SHORT_TYPEDEFS,
    SHORT_TYPES,
    library_functions,
)
from warpfold.targets.gpu.dialect import Dialect, integer_atomics
from warpfold.targets.gpu.hip_matrices import MatrixCores
from warpfold.targets.gpu.kernel import Kernel, Space
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit

_PREAMBLE = """\
#if !defined(__HIPCC_RTC__) && __has_include(<hip/hip_runtime.h>)
#include <hip/hip_runtime.h>
#elif !defined(__global__)
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
extern "C" __device__ int printf(const char*, ...);
#endif
#pragma clang fp contract(off)"""
#: By the lanes in a wavefront, the generations of GPU that have the other number.
_OTHER_GENERATIONS = {32: (8, 9), 64: (10, 11, 12)}
_USUAL_SHARED_BYTES = 64 << 10

_OPERATIONS = {
    "fma.f16": "__builtin_fmaf16({0}, {1}, {2})",
    "ctlz.i32": "wf_ctlz_i32({0})", "ctlz.i64": "wf_ctlz_i64({0})",
    "ctpop.i32": "(u32)__builtin_popcount({0})", "ctpop.i64": "(u64)__builtin_popcountll({0})",
}  # fmt: skip
_BARRIER = [
    '__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");',
    "__builtin_amdgcn_s_barrier();",
    '__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");',
]
_SHUFFLE = """\
template <typename T>
static __device__ inline T wf_shuffle(T value, u32 lane) {
    const i32 bits = __builtin_amdgcn_ds_bpermute((i32)(lane * 4), __builtin_bit_cast(i32, value));
    return __builtin_bit_cast(T, bits);
}"""
_EXCHANGE = """\
template <typename T>
static __device__ inline T wf_cas(T* p, T expected, T desired) {
    __hip_atomic_compare_exchange_strong(
        p, &expected, desired, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    return expected;
}"""


def _atomics() -> dict[str, str]:
    """Only integer ones: whether float atomics keep subnormals depends on the GPU."""
    order, table = "__ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT", {}

    def call(name: str, pointer: str, value: str) -> str:
        return f"__hip_atomic_fetch_{name}({pointer}, {value}, {order})"

    for type_ in ("i32", "i64"):
        table[f"cas.{type_}"] = "wf_cas({0}, {1}, {2})"
        table[f"load.{type_}"] = f"__hip_atomic_load({{0}}, {order})"
        table[f"assign.{type_}"] = f"__hip_atomic_exchange({{0}}, {{1}}, {order})"
        table |= integer_atomics(type_, call, (f"({type_}*){{0}}", f"({type_}){{1}}"))
    return table


class Hip(Dialect):
    name = "HIP"
    warp_sizes = (32, 64)
    types = SHORT_TYPES | {"f16": "_Float16"}
    operations = OPERATIONS | library_functions("__builtin_") | _OPERATIONS
    function_prefix = "static __device__ inline"
    long_suffix = "ll"
    ids: ClassVar[Mapping[str, str]] = {
        "gpu.thread_id": "__builtin_amdgcn_workitem_id_x()",
        "gpu.block_id": "__builtin_amdgcn_workgroup_id_{axis}()",
        "gpu.grid_dim": "__builtin_amdgcn_grid_size_{axis}() / {threads}",
        "gpu.lane_id": "wf_lane()",
        "gpu.subgroup_id": "__builtin_amdgcn_workitem_id_x() / {warp_size}",
    }
    barrier = "wf_barrier();"
    subgroup_barrier = (
        '__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront"); __builtin_amdgcn_wave_barrier(); '
        '__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");'
    )
    shuffles: ClassVar[Mapping[str, str]] = {"idx": "wf_shuffle({0}, {1})"}
    ballot = "({type})__builtin_amdgcn_ballot_w64(true)"
    ballot_of = "({type})__builtin_amdgcn_ballot_w64({0})"
    collectives: ClassVar[Mapping[str, str]] = {
        "reduce.and.i1": "__builtin_amdgcn_ballot_w64(!{0}) == 0",
        "reduce.or.i1": "__builtin_amdgcn_ballot_w64({0}) != 0",
    }
    atomics = _atomics()
    fences: ClassVar[Mapping[Space, str]] = {
        "global": '__builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");',
        "shared": '__builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");',
    }
    shared_prefix = "__shared__"
    #: As on gfx950.
    shared_bytes = 160 << 10
    restrict = " __restrict__"
    separator = 'asm volatile("");'
    has_printf = True

    def notes(self, kernel: Kernel) -> list[str]:
        notes = [
            "Compile without -ffast-math, -ffp-contract=fast or -fgpu-flush-denormals-to-zero."
        ]
        if kernel.shared_bytes > _USUAL_SHARED_BYTES:
            notes.append(
                f"It needs {kernel.shared_bytes} bytes of shared memory, which gfx950 has. "
                f"Most AMD GPUs have {_USUAL_SHARED_BYTES}."
            )
        return notes

    def preamble(self, kernel: Kernel) -> list[str]:
        if not kernel.uses_subgroups:
            return [_PREAMBLE]
        width = kernel.warp_size
        others = " || ".join(f"defined(__GFX{x}__)" for x in _OTHER_GENERATIONS[width])
        error = f"this kernel needs wavefronts of {width} lanes; emit it for this GPU's warp size"
        return [_PREAMBLE, f'#if {others}\n#error "{error}"\n#endif']

    def kernel_head(self, kernel: Kernel) -> str:
        size = f"__attribute__((amdgpu_flat_work_group_size({kernel.threads}, {kernel.threads})))"
        return f'extern "C" __global__ {size}\nvoid {kernel.name}'

    def matrix_unit(self, needs: MatrixNeeds) -> MatrixUnit | None:
        return MatrixCores.for_needs(needs)

    def define(self) -> dict[str, str]:
        lane = "return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0u));"
        functions = {
            "wf_barrier": self.function("wf_barrier", {}, None, _BARRIER),
            "wf_lane": self.function("wf_lane", {}, "u32", [lane]),
        }
        for bits, suffix in ((32, ""), (64, "ll")):
            name, body = f"wf_ctlz_i{bits}", f"return a == 0 ? {bits} : __builtin_clz{suffix}(a);"
            functions[name] = self.function(name, {"a": f"u{bits}"}, f"u{bits}", [body])
        return {
            **super().define(),
            **SHORT_TYPEDEFS,
            **{name: "\n".join(lines) for name, lines in functions.items()},
            "wf_shuffle": _SHUFFLE,
            "wf_cas": _EXCHANGE,
        }
