"""CUDA C++, for nvcc and NVRTC at their default options."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from warpfold.ir.dialects.gpu.collectives import SHUFFLE_MODES
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, f64
from warpfold.targets.gpu.arithmetic import (
    OPERATIONS,
    SHORT_TYPEDEFS,
    SHORT_TYPES,
    library_functions,
)
from warpfold.targets.gpu.cuda_matrices import STATIC_SHARED_BYTES, TensorCores
from warpfold.targets.gpu.dialect import Dialect, integer_atomics
from warpfold.targets.gpu.kernel import BUFFER_ALIGNMENT, Kernel, Space
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.text import quoted

#: The compute capabilities that brought `atomicAdd` of doubles, and `redux.sync`.
_PASCAL, _AMPERE = 60, 80

# The compiler fuses a plain product into a sum, and never one of these.
_OPERATIONS = {
    "mulf.f32": "__fmul_rn({0}, {1})", "mulf.f64": "__dmul_rn({0}, {1})",
    "divf.f32": "__fdiv_rn({0}, {1})", "divf.f64": "__ddiv_rn({0}, {1})",
    "sqrt.f32": "__fsqrt_rn({0})", "sqrt.f64": "__dsqrt_rn({0})",
    "rsqrt.f32": "rsqrtf({0})", "fma.f16": "__hfma({0}, {1}, {2})",
    "extf.f16.f32": "__half2float({0})", "truncf.f32.f16": "__float2half_rn({0})",
    "ctlz.i32": "(u32)__clz({0:signed})", "ctlz.i64": "(u64)__clzll({0:signed})",
    "ctpop.i32": "(u32)__popc({0})", "ctpop.i64": "(u64)__popcll({0})",
}  # fmt: skip
#: By the type that they give.
_BITCASTS = {
    "f16": "__ushort_as_half({0})", "i16": "__half_as_ushort({0})",
    "f32": "__uint_as_float({0})", "i32": "__float_as_uint({0})",
    "f64": "__longlong_as_double((i64){0})", "i64": "(u64)__double_as_longlong({0})",
}  # fmt: skip
_REDUX = {
    f"reduce.{kind}.i32": f"(u32)__reduce_{kind[:3]}_sync({{lanes}}, (i32){{0}})"
    if kind.endswith("si")
    else f"__reduce_{kind[:3]}_sync({{lanes}}, {{0}})"
    for kind in ("add", "and", "or", "xor", "minui", "maxui", "minsi", "maxsi")
}

_ATOMIC_ADD = """\
static __device__ inline float wf_atomic_add(float* p, float value) {
    // atomicAdd flushes subnormals, which can change the sum only if the value is tiny.
    if (fabsf(value) >= 1e-30f) return atomicAdd(p, value);
    u32 expected, seen = __float_as_uint(*p);
    do {
        expected = seen;
        seen = atomicCAS((u32*)p, expected, __float_as_uint(__uint_as_float(expected) + value));
    } while (seen != expected);
    return __uint_as_float(seen);
}"""
_ASSERT = """\
#ifndef __CUDACC_RTC__
extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
#endif"""


def _atomics() -> dict[str, str]:
    def call(name: str, pointer: str, value: str) -> str:
        return f"atomic{name.title()}({pointer}, {value})"

    table = {"addf.f32": "wf_atomic_add({0}, {1})", "addf.f64": "atomicAdd({0}, {1})"}
    # PTX gives a volatile load the meaning of a relaxed one.
    table |= {f"load.{x}": "(*(volatile {type}*){0})" for x in ("i32", "i64", "f32", "f64")}
    for type_ in ("i32", "i64"):
        table[f"cas.{type_}"] = "atomicCAS({0}, {1}, {2})"
        table[f"assign.{type_}"] = "atomicExch({0}, {1})"
        table |= integer_atomics(type_, call, (f"({type_}*){{0}}", f"({type_}){{1}}"))
    return table


class Cuda(Dialect):
    name = "CUDA C++"
    warp_sizes = (32,)
    types = SHORT_TYPES | {"f16": "__half"}
    operations = OPERATIONS | library_functions() | _OPERATIONS
    function_prefix = "static __device__ inline"
    long_suffix = "ll"
    ids: ClassVar[Mapping[str, str]] = {
        "gpu.thread_id": "threadIdx.x",
        "gpu.block_id": "blockIdx.{axis}",
        "gpu.grid_dim": "gridDim.{axis}",
        "gpu.lane_id": "threadIdx.x % 32",
        "gpu.subgroup_id": "threadIdx.x / 32",
    }
    barrier = "__syncthreads();"
    subgroup_barrier = "__syncwarp({lanes});"
    shuffles: ClassVar[Mapping[str, str]] = {
        mode: f"__shfl_{mode}_sync({{lanes}}, {{0}}, {{1}})".replace("_idx", "")
        for mode in SHUFFLE_MODES
    }
    # __activemask() tells only which lanes happen to be together, so the lanes are followed.
    vote = ballot_of = "__ballot_sync({lanes}, {0})"
    ballot = "{lanes}"
    collectives: ClassVar[Mapping[str, str]] = {
        "reduce.and.i1": "__all_sync({lanes}, {0}) != 0",
        "reduce.or.i1": "__any_sync({lanes}, {0}) != 0",
    }
    atomics = _atomics()
    fences: ClassVar[Mapping[Space, str]] = {
        "global": "__threadfence();",
        "shared": "__threadfence_block();",
    }
    shared_prefix = "__shared__"
    #: As on an H100.
    shared_bytes = 227 << 10
    aligned = "__align__({})"
    restrict = " __restrict__"
    separator = 'asm volatile("");'
    has_printf = True

    def __init__(self, *, capability: int = _AMPERE, lacks: Collection[str] = ()) -> None:
        """`capability` is the least that the text must run on, such as 75 for sm_75."""
        super().__init__(lacks=lacks)
        self._capability = capability

    def notes(self, kernel: Kernel) -> list[str]:
        notes = [f"Compile for sm_{self._capability} or later, without --use_fast_math or --ftz."]
        if size := self.dynamic_shared_bytes(kernel):
            notes.append(
                f"Launch with {size} bytes of dynamic shared memory, after setting the kernel's "
                "cudaFuncAttributeMaxDynamicSharedMemorySize to that."
            )
        return notes

    def dynamic_shared_bytes(self, kernel: Kernel) -> int:
        is_dynamic = kernel.shared_bytes > STATIC_SHARED_BYTES
        return kernel.shared_bytes - kernel.stage_bytes if is_dynamic else 0

    def kernel(self, kernel: Kernel, body: Sequence[str]) -> list[str]:
        if not self.dynamic_shared_bytes(kernel):
            return super().kernel(kernel, body)
        lines, start = [f"extern __shared__ __align__({BUFFER_ALIGNMENT}) u8 wf_shared[];"], 0
        for buffer in (x for x in kernel.buffers if x.space == "shared"):
            pointer = self.pointer(buffer, self.scalar_type(buffer.element))
            lines.append(f"{pointer} const {buffer.name} = ({pointer})(wf_shared + {start});")
            start += buffer.padded_bytes
        private = [x for x in kernel.buffers if x.space != "shared"]
        return super().kernel(kernel._replace(buffers=private), [*lines, *body])

    def kernel_head(self, kernel: Kernel) -> str:
        # Without the 1, ptxas aims for as few as 32 registers: it then spills, and waits on a
        # loop's first loads before it issues the rest.
        bounds = f"__launch_bounds__({kernel.threads}, 1)"
        return f'extern "C" __global__ void {bounds} {kernel.name}'

    def bitcast(self, value: str, source: ScalarType, target: ScalarType) -> str:
        return self.fill(_BITCASTS[target.name], source, value)

    def collective(self, key: str) -> str | None:
        return super().collective(key) or (_REDUX.get(key) if self._capability >= _AMPERE else None)

    def has_atomic(self, kind: str, element: ScalarType) -> bool:
        is_too_new = (kind, element) == ("addf", f64) and self._capability < _PASCAL
        return super().has_atomic(kind, element) and not is_too_new

    def matrix_unit(self, needs: MatrixNeeds) -> MatrixUnit | None:
        return TensorCores.for_needs(needs, self, self._capability)

    def trap(self, message: str, location: Location | None) -> str:
        """CUDA's own assertion, with which the host need not wait for a status buffer."""
        file, line = (location.file, location.line) if location else ("", 0)
        return f"__assertfail({quoted(message)}, {quoted(file)}, {line}, __func__, 1);"

    def define(self) -> dict[str, str]:
        halves = "__half __half2float __float2half_rn __ushort_as_half __half_as_ushort __hfma"
        return {
            **super().define(),
            **SHORT_TYPEDEFS,
            **dict.fromkeys(halves.split(), "#include <cuda_fp16.h>"),
            "printf": "#ifndef __CUDACC_RTC__\n#include <stdio.h>\n#endif",
            "wf_atomic_add": _ATOMIC_ADD,
            "__assertfail": _ASSERT,
        }
