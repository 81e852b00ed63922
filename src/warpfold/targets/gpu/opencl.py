"""OpenCL C."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from warpfold.ir.types import ScalarType, VectorType, f16, f32, f64, integer
from warpfold.targets.gpu.arithmetic import OPERATIONS
from warpfold.targets.gpu.dialect import Dialect, integer_atomics
from warpfold.targets.gpu.kernel import Kernel, Space

#: What the text must be built with. Division and square roots are otherwise a few ulp off.
_BUILD_OPTIONS = ("-cl-std=CL3.0", "-cl-fp32-correctly-rounded-divide-sqrt")

_FENCE = """\
static inline void wf_fence(void) {
#if defined(__opencl_c_atomic_order_acq_rel) && defined(__opencl_c_atomic_scope_device)
    atomic_work_item_fence(
        CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device);
#else
    mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
}"""


def _atomics() -> dict[str, str]:
    table = {}
    for type_, prefix, signed in (("i32", "atomic", "int"), ("i64", "atom", "long")):
        # Atomic loads across a device are optional in OpenCL 3.0.
        table[f"load.{type_}"] = f"{prefix}_add({{0}}, ({{type}})0)"
        table[f"cas.{type_}"] = f"{prefix}_cmpxchg({{0}}, {{1}}, {{2}})"
        table[f"assign.{type_}"] = f"{prefix}_xchg({{0}}, {{1}})"
        call = f"{prefix}_{{}}({{}}, {{}})".format
        table |= integer_atomics(type_, call, (f"({{space}} {signed}*){{0}}", f"({signed}){{1}}"))
    return table


def _collectives() -> dict[str, str]:
    table = {
        "reduce.and.i1": "sub_group_all({0}) != 0",
        "reduce.or.i1": "sub_group_any({0}) != 0",
    }
    forms = {"reduce": "reduce", "inclusive": "scan_inclusive", "exclusive": "scan_exclusive"}
    for form, name in forms.items():
        for type_, signed in (("i32", "int"), ("i64", "long")):
            table[f"{form}.add.{type_}"] = f"sub_group_{name}_add({{0}})"
            for side in ("min", "max"):
                function = f"sub_group_{name}_{side}"
                table[f"{form}.{side}ui.{type_}"] = f"{function}({{0}})"
                table[f"{form}.{side}si.{type_}"] = f"({{type}}){function}(({signed}){{0}})"
    return table


class OpenCL(Dialect):
    """For a device without cl_khr_fp16 or cl_khr_fp64, put "f16" or "f64" in `lacks`."""

    name = "OpenCL C"
    operations: ClassVar[Mapping[str, str]] = OPERATIONS | {
        "rsqrt.f32": "rsqrt({0})",
        "fma.f16": "fma({0}, {1}, {2})",
    }
    ids: ClassVar[Mapping[str, str]] = {
        "gpu.thread_id": "(uint)get_local_id(0)",
        "gpu.block_id": "(uint)get_group_id({number})",
        "gpu.grid_dim": "(uint)get_num_groups({number})",
        "gpu.lane_id": "get_sub_group_local_id()",
        "gpu.subgroup_id": "get_sub_group_id()",
    }
    barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
    subgroup_barrier = f"sub_group_{barrier}"
    shuffles: ClassVar[Mapping[str, str]] = {
        "idx": "sub_group_shuffle({0}, {1})",
        "xor": "sub_group_shuffle_xor({0}, {1})",
    }
    ballot = "({type})as_ulong(sub_group_ballot(1).xy)"
    ballot_of = "({type})as_ulong(sub_group_ballot({0}).xy)"
    collectives = _collectives()
    atomics = _atomics()
    fences: ClassVar[Mapping[Space, str]] = {"global": "wf_fence();", "shared": "wf_fence();"}
    spaces: ClassVar[Mapping[Space, str]] = {"global": "__global", "shared": "__local"}
    shared_prefix = "__local"
    has_printf = True

    def notes(self, kernel: Kernel) -> list[str]:
        return [f"Build with {' '.join(_BUILD_OPTIONS)}."]

    def preamble(self, kernel: Kernel) -> list[str]:
        return ["#pragma OPENCL FP_CONTRACT OFF"]

    def kernel_head(self, kernel: Kernel) -> str:
        lines = [f"__attribute__((reqd_work_group_size({kernel.threads}, 1, 1)))"]
        if kernel.uses_subgroups:
            width = f"__attribute__((intel_reqd_sub_group_size({kernel.warp_size})))"
            lines += ["#ifdef cl_intel_required_subgroup_size", width, "#endif"]
        return "\n".join([*lines, f"__kernel void {kernel.name}"])

    def operation(self, stem: str, element: ScalarType, *operands: str) -> str:
        """A float is negated by its sign bit, in each of the forms that LLVM makes an `fneg` of.

        Intel's CPU compiler takes an `fneg` to be the same in all threads, and so keeps only one
        thread's across a barrier.
        """
        if not element.is_float:
            return super().operation(stem, element, *operands)
        first, last = operands[0], operands[-1]
        minus_zero, minus_one = (self.constant(x, element) for x in (-0.0, -1.0))
        if stem == "negf" or (stem, first) in (("subf", minus_zero), ("mulf", minus_one)):
            negated = last
        elif stem in ("mulf", "divf") and last == minus_one:
            negated = first
        else:
            return super().operation(stem, element, *operands)
        return f"wf_negf_{element}({negated})"

    def _negation(self, element: ScalarType) -> str:
        bits, type_ = integer(element.bits), self.scalar_type(element)
        sign = f"({self.constant(1 << bits.bits - 1, bits)} + (get_work_dim() >> 2))"
        flipped = self.bitcast(f"({self.bitcast('a', element, bits)} ^ {sign})", bits, element)
        body = ["// The shift gives 0, and hides the negation from Intel's compiler."]
        body.append(f"return {flipped};")
        return "\n".join(self.function(f"wf_negf_{element}", {"a": type_}, type_, body))

    def bitcast(self, value: str, source: ScalarType, target: ScalarType) -> str:
        # C widens a narrow expression to int, and `as_` needs the exact size.
        exact = self.convert(value, source) if source.bits < 32 else value
        return f"as_{self.scalar_type(target)}({exact})"

    def construct(self, type_: str, fields: Sequence[str]) -> str:
        return f"({type_}){{{', '.join(fields)}}}"

    def vector_type(self, type_: VectorType) -> str:
        return f"{self.scalar_type(type_.element)}{type_.shape[0]}"

    def extract(self, vector: str, type_: VectorType, position: int) -> str:
        return f"{vector}.s{position:x}"

    def from_elements(self, type_: VectorType, elements: Sequence[str]) -> str:
        return f"({self.vector_type(type_)})({', '.join(elements)})"

    def define(self) -> dict[str, str]:
        def enable(*extensions: str) -> str:
            return "\n".join(f"#pragma OPENCL EXTENSION cl_khr_{x} : enable" for x in extensions)

        definitions = super().define() | {"wf_fence": _FENCE}
        definitions |= {f"wf_negf_{x}": self._negation(x) for x in (f16, f32, f64)}
        for type_, extension in (("half", "fp16"), ("double", "fp64")):
            words = [f"as_{type_}", *(f"{type_}{count}" for count in ("", 2, 4, 8))]
            definitions |= dict.fromkeys(words, enable(extension))
        for name in ("add", "xchg", "cmpxchg"):
            definitions[f"atom_{name}"] = enable("int64_base_atomics")
        for name in ("and", "or", "xor", "min", "max"):
            definitions[f"atom_{name}"] = enable("int64_extended_atomics")
        return definitions
