"""WGSL, the language of WebGPU."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import arith, memref, scf
from warpfold.ir.types import ScalarType, VectorType, i32, i64, index, integer
from warpfold.ir.value import Value
from warpfold.lower.emulation.words import as_subscript
from warpfold.lower.modules import kernel_of
from warpfold.lower.rewrite import rewrite
from warpfold.targets.gpu import wgsl_checks
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import ArrayVariable, Kernel, Place, names_subgroups
from warpfold.targets.gpu.text import Integer, braced, term
from warpfold.targets.gpu.wgsl_arithmetic import WgslArithmetic
from warpfold.targets.gpu.wgsl_uniformity import prove_barriers_uniform

#: How a buffer that is only read is declared.
READ_ONLY = "var<storage, read>"
READ_WRITE = "var<storage, read_write>"

_LONGEST_VECTOR = 4
_ATOMICS = {
    "addi": "Add", "andi": "And", "ori": "Or", "xori": "Xor", "minu": "Min", "maxu": "Max",
    "assign": "Exchange",
}  # fmt: skip
_BALLOT = """\
fn wf_ballot(holds: bool, first: u32) -> u32 {
    let word = subgroupBallot(holds)[first / 32u];
    return (word >> (first % 32u)) & (0xffffffffu >> (32u - wf_lanes));
}"""
_UNIFORM = """\
var<workgroup> wf_agreed: u32;
fn wf_uniform(a: u32, thread: u32) -> u32 {
    if (thread == 0u) {
        wf_agreed = a;
    }
    return workgroupUniformLoad(&wf_agreed);
}"""


def _narrow_subscript(operation: Operation) -> Value | None:
    if not isinstance(operation, arith.CastOp) or operation.res.type != index:
        return None
    source = operation.source
    return as_subscript(build.resize(source, i32)) if source.type == i64 else None


def _divided(position: str, divisor: int, plus: int = 0) -> str:
    if isinstance(position, Integer):
        return str(position.value // divisor + plus)
    quotient = position if divisor == 1 else f"{term(position)} / {divisor}u"
    return f"{term(quotient)} + {plus}u" if plus else quotient


class Wgsl(WgslArithmetic, Dialect):
    """By default, standard WGSL with no optional feature but subgroups.

    The kernel's subgroups are aligned groups of lanes within the device's own, which may be wider.
    """

    name = "WGSL"
    shares_files = False
    warp_sizes: ClassVar[Collection[int]] = (4, 8, 16, 32)
    ids: ClassVar[Mapping[str, str]] = {
        "gpu.thread_id": "wf_thread",
        "gpu.block_id": "wf_group.{axis}",
        "gpu.grid_dim": "wf_groups.{axis}",
        "gpu.lane_id": "wf_lane",
        "gpu.subgroup_id": "(wf_thread / {warp_size}u)",
        # The device's own. Only `wgsl_checks` asks.
        "gpu.subgroup_size": "wf_device_lanes",
    }
    barrier = "storageBarrier(); workgroupBarrier();"
    shuffles: ClassVar[Mapping[str, str]] = {
        "idx": "subgroupShuffle({0}, wf_first_lane + {1})",
        "xor": "subgroupShuffleXor({0}, {1})",
    }
    ballot = "{type}(wf_ballot(true, wf_first_lane))"
    ballot_of = "wf_ballot({0}, wf_first_lane)"
    #: Only `wgsl_uniformity` leaves one, of a value that is the same in all threads.
    collectives: ClassVar[Mapping[str, str]] = {"workgroup.or.i32": "wf_uniform({0}, wf_thread)"}
    atomics: ClassVar[Mapping[str, str]] = {
        f"{kind}.{x}": f"atomic{name}({{0}}, {{1}})"
        for kind, name in _ATOMICS.items()
        for x in (i32, i64)
    } | dict.fromkeys(("load.i32", "load.i64"), "atomicLoad({0})")

    def __init__(
        self,
        *,
        has_i64: bool = False,
        has_f64: bool = False,
        has_long_atomics: bool = False,
        has_fused_fma: bool = False,
        has_subgroups: bool = True,
        is_standard: bool = True,
        checks_loops: bool = False,
    ) -> None:
        """The first three are shader-int64, shader-f64 and shader-int64-atomic-all-ops.

        f64 is used only beside i64, and shader-f16 never, since WGSL does not say how it rounds.
        Standard WGSL needs `enable subgroups;`, which wgpu refuses, and proof that barriers are
        reached by all. `checks_loops` is for Mesa's CPU driver.
        """
        present = {
            "i64": has_i64,
            "f64": has_f64 and has_i64,
            "long_atomics": has_long_atomics,
            "fma": has_fused_fma,
            "subgroups": has_subgroups,
            "ordered_atomics": False,
            "addresses": False,
        }
        always = ("narrow_integers", "exact_division", "exact_ordering", "exact_rounding")
        super().__init__(lacks=[*always, *(name for name, has in present.items() if not has)])
        self._is_standard, self._checks_loops = is_standard, checks_loops

    # The kernel.

    def adapt(self, module: Operation, warp_size: int) -> None:
        rewrite(module, [_narrow_subscript])
        kernel = kernel_of(module)
        if self._is_standard:
            prove_barriers_uniform(kernel)
        if names_subgroups(x.name for x in kernel.walk()):
            wgsl_checks.check_subgroups(kernel, warp_size)
        loops = scf.ForOp, scf.WhileOp, memref.GenericAtomicRMWOp
        if self._checks_loops and any(isinstance(x, loops) for x in module.walk()):
            wgsl_checks.check_loops(kernel)

    def notes(self, kernel: Kernel) -> list[str]:
        notes = [
            "Group 0 binds the buffers in order, each padded to a multiple of 16 bytes. Then come "
            "the other arguments, if any, in one uniform buffer, each aligned to its size. The "
            "last binding is a uniform buffer of 16 zero bytes, which keeps arithmetic strict."
        ]
        if kernel.uses_subgroups:
            notes.append(f"It needs the subgroups feature, with at least {kernel.warp_size} lanes.")
        return notes

    def preamble(self, kernel: Kernel) -> list[str]:
        lines = []
        if kernel.uses_subgroups:
            if self._is_standard:
                # The IR says which lanes take part, where WGSL's analysis cannot tell.
                lines += ["enable subgroups;", "diagnostic(off, subgroup_uniformity);"]
            lines.append(f"const wf_lanes = {kernel.warp_size}u;")
        bound = [
            f"{self._address_space(x)} {x.name}: {self._array_type(x)};"
            for x in self._bound(kernel)
        ]
        bound.append("var<uniform> wf_zero: u32;")
        lines += (f"@group(0) @binding({at}) {text}" for at, text in enumerate(bound))
        return lines + [self.array(x) for x in kernel.buffers if x.space == "shared"]

    def _bound(self, kernel: Kernel) -> list[ArrayVariable]:
        buffers = [x for x in kernel.arguments if isinstance(x, ArrayVariable)]
        return sorted(buffers, key=_holds_scalars)

    def _address_space(self, buffer: ArrayVariable) -> str:
        if _holds_scalars(buffer):
            return "var<uniform>"
        return READ_WRITE if buffer.is_written else READ_ONLY

    def kernel_head(self, kernel: Kernel) -> str:
        return f"@compute @workgroup_size({kernel.threads})\nfn {kernel.name}"

    def parameters(self, kernel: Kernel) -> list[str]:
        parameters = [
            "@builtin(local_invocation_index) wf_thread: u32",
            "@builtin(workgroup_id) wf_group: vec3<u32>",
            "@builtin(num_workgroups) wf_groups: vec3<u32>",
        ]
        if kernel.uses_subgroups:
            parameters.append("@builtin(subgroup_invocation_id) wf_device_lane: u32")
            parameters.append("@builtin(subgroup_size) wf_device_lanes: u32")
        return parameters

    def kernel(self, kernel: Kernel, body: Sequence[str]) -> list[str]:
        # An automatic layout has only the bindings that are named.
        start = [
            " ".join(f"_ = &{x};" for x in (*(x.name for x in self._bound(kernel)), "wf_zero"))
        ]
        if kernel.uses_subgroups:
            start.append("let wf_lane = wf_device_lane % wf_lanes;")
            start.append("let wf_first_lane = wf_device_lane - wf_lane;")
        start += (self.array(x) for x in kernel.buffers if x.space == "private")
        return super().kernel(kernel._replace(buffers=[]), [*start, *body])

    def array(self, buffer: ArrayVariable) -> str:
        space = "<workgroup>" if buffer.space == "shared" else ""
        return f"var{space} {buffer.name}: {self._array_type(buffer)};"

    # Statements.

    def let(self, name: str, type_: str, value: str) -> str:
        return f"let {name}: {type_} = {value};"

    def variable(self, name: str, type_: str, value: str | None = None) -> str:
        return f"var {name}: {type_};" if value is None else f"var {name}: {type_} = {value};"

    def discard(self, value: str) -> str:
        return f"_ = {value};"

    def endless_loop(self, body: Sequence[str]) -> list[str]:
        return braced("loop", body)

    def structure(self, name: str, fields: Mapping[str, str]) -> list[str]:
        return [f"struct {name} {{ {', '.join(f'{x}: {y}' for x, y in fields.items())} }}"]

    def construct(self, type_: str, fields: Sequence[str]) -> str:
        return f"{type_}({', '.join(fields)})"

    # Memory. A buffer has one type of item, which is a vector where its accesses allow.

    def _array_type(self, buffer: ArrayVariable) -> str:
        item, width = self.scalar_type(buffer.element), _width(buffer)
        if buffer.is_atomic:
            item = f"atomic<u{buffer.element.bits}>"
        elif width > 1:
            item = f"vec{width}<{item}>"
        if buffer.size is None:
            return f"array<{item}>"
        return f"array<{item}, {max(-(-buffer.size // width), 1)}>"

    def load(self, place: Place) -> str:
        buffer, position = place
        if buffer.is_atomic:
            return self.cast(
                "bitcast", f"atomicLoad(&{place})", integer(buffer.element.bits), buffer.element
            )
        width = _width(buffer)
        if width == 1:
            return str(place)
        lane = (
            position.value % width
            if isinstance(position, Integer)
            else f"{term(position)} % {width}u"
        )
        return f"{buffer.name}[{_divided(position, width)}][{lane}]"

    def store(self, place: Place, value: str) -> list[str]:
        element = place.buffer.element
        if place.buffer.is_atomic:
            bits = self.cast("bitcast", value, element, integer(element.bits))
            return [f"atomicStore(&{place}, {bits});"]
        return super().store(place, value)

    def vector_type(self, type_: VectorType) -> str:
        (count,), item = type_.shape, self.scalar_type(type_.element)
        return f"vec{count}<{item}>" if 1 < count <= _LONGEST_VECTOR else f"array<{item}, {count}>"

    def _after(self, place: Place, count: int) -> Place:
        position = place.position
        if isinstance(position, Integer):
            return place._replace(position=self.constant(position.value + count, i32))
        return place._replace(position=_divided(position, 1, count))

    def load_vector(self, place: Place, type_: VectorType) -> str:
        (count,) = type_.shape
        if count == _width(place.buffer) > 1:
            return f"{place.buffer.name}[{_divided(place.position, count)}]"
        return self.from_elements(type_, [self.load(self._after(place, n)) for n in range(count)])

    def store_vector(self, place: Place, type_: VectorType, value: str) -> list[str]:
        (count,), width, lines = type_.shape, _width(place.buffer), []
        for start in range(0, count, width):
            elements = [self.extract(value, type_, start + n) for n in range(width)]
            if width == 1:
                lines += self.store(self._after(place, start), *elements)
            else:
                piece = VectorType((width,), type_.element)
                item = value if count == width else self.from_elements(piece, elements)
                at = _divided(place.position, width, start // width)
                lines.append(f"{place.buffer.name}[{at}] = {item};")
        return lines

    def extract(self, vector: str, type_: VectorType, position: int) -> str:
        return f"{vector}[{position}]"

    def from_elements(self, type_: VectorType, elements: Sequence[str]) -> str:
        return self.construct(self.vector_type(type_), elements)

    def can_exchange(self, element: ScalarType) -> bool:
        return element.bits >= 32

    def compare_exchange(self, place: Place, old: str, new: str, seen: str) -> list[str]:
        element = place.buffer.element
        bits = integer(element.bits)
        expected, desired = (self.cast("bitcast", x, element, bits) for x in (old, new))
        return [
            f"let {seen} = atomicCompareExchangeWeak(&{place}, {expected}, {desired});",
            f"if ({seen}.exchanged) {{ break; }}",
            f"{old} = {self.cast('bitcast', f'{seen}.old_value', bits, element)};",
        ]

    def define(self) -> dict[str, str]:
        return self.arithmetic_definitions() | {"wf_ballot": _BALLOT, "wf_uniform": _UNIFORM}


def _holds_scalars(buffer: ArrayVariable) -> bool:
    return buffer.space == "global" and buffer.size is not None


def _width(buffer: ArrayVariable) -> int:
    """The elements in each item. A store to one element of a vector may write them all."""
    if _holds_scalars(buffer):
        return _LONGEST_VECTOR  # The items of a uniform array are 16 bytes apart.
    return 1 if buffer.is_atomic else min(buffer.run & -buffer.run, _LONGEST_VECTOR)
