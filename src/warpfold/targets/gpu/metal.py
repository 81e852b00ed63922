"""The Metal Shading Language, for Apple's own GPUs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from warpfold.ir.dialects.gpu.collectives import SHUFFLE_MODES
from warpfold.ir.types import ScalarType
from warpfold.lower.errors import LoweringError
from warpfold.targets.gpu.arithmetic import OPERATIONS, Arithmetic
from warpfold.targets.gpu.dialect import Dialect, integer_atomics
from warpfold.targets.gpu.kernel import BUFFER_ALIGNMENT, ArrayVariable, Kernel, Scalar, Space
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.metal_matrices import SimdgroupMatrices

#: The length of the table of buffer arguments.
_MOST_BUFFERS = 31
#: The parameter behind each id.
_BUILT_INS = {
    "gpu.thread_id": "uint wf_thread [[thread_index_in_threadgroup]]",
    "gpu.block_id": "uint3 wf_block [[threadgroup_position_in_grid]]",
    "gpu.grid_dim": "uint3 wf_grid [[threadgroups_per_grid]]",
    "gpu.lane_id": "uint wf_lane [[thread_index_in_simdgroup]]",
    "gpu.subgroup_id": "uint wf_subgroup [[simdgroup_index_in_threadgroup]]",
}
_MEMORY = "mem_flags::mem_device | mem_flags::mem_threadgroup"
_FENCE = f"atomic_thread_fence({_MEMORY}, memory_order_seq_cst, thread_scope_{{}});"
_EXCHANGE = """\
template <typename Pointer>
static inline uint wf_cas(Pointer p, uint expected, uint desired) {
    uint seen = expected;
    // The only exchange is weak: it may fail although the value is the expected one.
    while (seen == expected && !atomic_compare_exchange_weak_explicit(
        p, &seen, desired, memory_order_relaxed, memory_order_relaxed)) {}
    return seen;
}"""


def _atomics() -> dict[str, str]:
    unsigned, order = "({space} atomic_uint*){0}", "memory_order_relaxed"

    def call(name: str, pointer: str, value: str) -> str:
        return f"atomic_fetch_{name}_explicit({pointer}, {value}, {order})"

    return integer_atomics("i32", call, ("({space} atomic_int*){0}", "(int){1}"), unsigned) | {
        "cas.i32": f"wf_cas({unsigned}, {{1}}, {{2}})",
        "load.i32": f"atomic_load_explicit({unsigned}, {order})",
        "assign.i32": f"atomic_exchange_explicit({unsigned}, {{1}}, {order})",
    }


def _collectives() -> dict[str, str]:
    table = {"reduce.and.i1": "simd_all({0})", "reduce.or.i1": "simd_any({0})"}
    for kind, name in (("add", "sum"), ("mul", "product")):
        table[f"reduce.{kind}.i32"] = f"simd_{name}({{0}})"
        for form in ("inclusive", "exclusive"):
            table[f"{form}.{kind}.i32"] = f"simd_prefix_{form}_{name}({{0}})"
    for name in ("and", "or", "xor"):
        table[f"reduce.{name}.i32"] = f"simd_{name}({{0}})"
    for name in ("min", "max"):
        table[f"reduce.{name}ui.i32"] = f"simd_{name}({{0}})"
        table[f"reduce.{name}si.i32"] = f"(uint)simd_{name}((int){{0}})"
    return table


class Metal(Dialect):
    name = "Metal"
    warp_sizes = (32,)
    types: ClassVar[Mapping[str, str]] = {x: y for x, y in Arithmetic.types.items() if x != "f64"}
    operations: ClassVar[Mapping[str, str]] = OPERATIONS | {
        "divf.f32": "precise::divide({0}, {1})",
        "sqrt.f32": "precise::sqrt({0})",
        "rsqrt.f32": "precise::rsqrt({0})",
        "fma.f16": "fma({0}, {1}, {2})",
    }
    ids: ClassVar[Mapping[str, str]] = {
        "gpu.thread_id": "wf_thread",
        "gpu.block_id": "wf_block.{axis}",
        "gpu.grid_dim": "wf_grid.{axis}",
        "gpu.lane_id": "wf_lane",
        "gpu.subgroup_id": "wf_subgroup",
    }
    barrier = f"threadgroup_barrier({_MEMORY});"
    subgroup_barrier = f"simdgroup_barrier({_MEMORY});"
    shuffles: ClassVar[Mapping[str, str]] = {
        mode: f"simd_shuffle_{mode}({{0}}, (ushort){{1}})".replace("_idx", "")
        for mode in SHUFFLE_MODES
    }
    ballot = "({type})(simd_vote::vote_t)simd_active_threads_mask()"
    ballot_of = "({type})(simd_vote::vote_t)simd_ballot({0})"
    collectives = _collectives()
    atomics = _atomics()
    fences: ClassVar[Mapping[Space, str]] = {
        "global": _FENCE.format("device"),
        "shared": _FENCE.format("threadgroup"),
    }
    spaces: ClassVar[Mapping[Space, str]] = {
        "global": "device",
        "shared": "threadgroup",
        "private": "thread",
    }
    shared_bytes = 32 << 10

    def notes(self, kernel: Kernel) -> list[str]:
        return [
            "Compile as Metal 3.2 or later; the pragmas below turn fast math off. "
            "Metal may still flush subnormal floats to zero.",
            "Buffers are bound in order. The other arguments are packed in one more, after them.",
        ]

    def preamble(self, kernel: Kernel) -> list[str]:
        return [
            "#pragma METAL fp math_mode(safe)",
            "#pragma METAL fp contract(off)",
            "#include <metal_stdlib>",
            "using namespace metal;",
        ]

    def kernel_head(self, kernel: Kernel) -> str:
        return f"[[max_total_threads_per_threadgroup({kernel.threads})]]\nkernel void {kernel.name}"

    def kernel(self, kernel: Kernel, body: Sequence[str]) -> list[str]:
        fields = {
            x.name: self.scalar_type(x.element) for x in kernel.arguments if isinstance(x, Scalar)
        }
        structure = self.structure(f"{kernel.name}_scalars", fields) if fields else []
        unpacked = (self.let(name, type_, f"scalars.{name}") for name, type_ in fields.items())
        return structure + super().kernel(kernel, [*unpacked, *body])

    def parameters(self, kernel: Kernel) -> list[str]:
        bound = [self.parameter(x) for x in kernel.arguments if isinstance(x, ArrayVariable)]
        if len(bound) < len(kernel.arguments):
            bound.append(f"constant {kernel.name}_scalars& scalars")
        if len(bound) > _MOST_BUFFERS:
            raise LoweringError(
                f"the kernel needs {len(bound)} buffers, and Metal binds {_MOST_BUFFERS}; "
                "pass fewer arrays"
            )
        used = kernel.operations | ({"gpu.lane_id"} if kernel.uses_subgroups else set())
        built_ins = [parameter for name, parameter in _BUILT_INS.items() if name in used]
        return [f"{parameter} [[buffer({at})]]" for at, parameter in enumerate(bound)] + built_ins

    def array(self, buffer: ArrayVariable) -> str:
        if buffer.space != "shared":
            return super().array(buffer)
        array = f"{self.scalar_type(buffer.element)} {buffer.name}[{buffer.size or 1}]"
        return f"alignas({BUFFER_ALIGNMENT}) threadgroup {array};"

    def pointer(self, buffer: ArrayVariable, type_: str) -> str:
        # Without it, no fence makes a write visible to another threadgroup.
        return "coherent(device) " * buffer.is_coherent + super().pointer(buffer, type_)

    def bitcast(self, value: str, source: ScalarType, target: ScalarType) -> str:
        return f"as_type<{self.scalar_type(target)}>({value})"

    def matrix_unit(self, needs: MatrixNeeds) -> MatrixUnit | None:
        return SimdgroupMatrices.for_needs(needs, self)

    def define(self) -> dict[str, str]:
        return super().define() | {"wf_cas": _EXCHANGE}
