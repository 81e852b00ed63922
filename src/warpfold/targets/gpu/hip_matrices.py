"""16 x 16 warp matrices on AMD's matrix cores: MFMA with 64 lanes, and WMMA with 32.

AMD documents which lane holds which element, so each lane loads its own, from any address.
"""

from __future__ import annotations

from warpfold.ir.dialects.gpu.matrices import stored_element
from warpfold.ir.types import MatrixType, f16, f32, i32, si8, ui8
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import Place
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.text import braced, term

_SIDE = 16
#: By the number of lanes: the elements that A and B may have.
_INPUTS = {64: {f16, f32, si8}, 32: {f16, si8, ui8}}
_REQUIREMENTS = {64: "MFMA (gfx908, gfx90a, gfx942 or gfx950)", 32: "the WMMA of gfx11"}

_MFMA_I8 = """\
static __device__ inline wf_i32_4 wf_mfma_i8(u32 a, u32 b, wf_i32_4 c) {
#if defined(__gfx908__) || defined(__gfx90a__)
    return __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, 0, 0, 0);
#else
    // Later GPUs have only a product of twice the depth, whose upper half is then zero.
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, 0, 0, 0);
#endif
}"""


class MatrixCores(MatrixUnit):
    def __init__(self, needs: MatrixNeeds, dialect: Dialect) -> None:
        super().__init__()
        self._is_mfma = needs.warp_size == 64
        self.requirement = _REQUIREMENTS[needs.warp_size]
        self.definitions = {"wf_mfma_i8": _MFMA_I8}
        shapes = {(stored_element(x), self._count(x)) for x in needs.matrices} | {(i32, 4)}
        for element, count in shapes:
            name, size = f"wf_{element}_{count}", element.bytes * count
            # The built-ins take signed sums.
            type_ = "i32" if element == i32 else dialect.scalar_type(element)
            self.definitions[name] = f"typedef {type_} {name} __attribute__((vector_size({size})));"

    @classmethod
    def meeting(cls, needs: MatrixNeeds, dialect: Dialect) -> MatrixCores | None:
        fits = all(
            x.shape == (_SIDE, _SIDE)
            and x.element in ({f32, i32} if x.role == "COp" else _INPUTS[needs.warp_size])
            for x in needs.matrices
        )
        are_paired = all(a.bits == b.bits for a, b, _ in needs.products)
        return cls(needs, dialect) if fits and are_paired else None

    def _count(self, matrix: MatrixType) -> int:
        # WMMA wants A and B twice over, once in each half of the wavefront.
        return 4 if self._is_mfma else 8 if matrix.role == "COp" else 16

    def type(self, matrix: MatrixType) -> str:
        return f"wf_{stored_element(matrix)}_{self._count(matrix)}"

    def slots(self, matrix: MatrixType) -> str:
        return str(self._count(matrix))

    def slot(self, name: str, matrix: MatrixType, position: str) -> str:
        return f"{name}[{position}]"

    def _each_slot(
        self, statement: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        """A lane has part of one row of A, or of one column of B or C."""
        if self._is_mfma:
            along = "(wf_lane() / 16 * 4 + slot)"
        else:
            along = "(slot * 2 + wf_lane() / 16)" if matrix.role == "COp" else "slot"
        across = "wf_lane() % 16"
        indices = (across, along) if matrix.role == "AOp" else (along, across)
        terms = (
            x if step == 1 else f"{x} * {step}ull" for x, step in zip(indices, steps, strict=True)
        )
        place = start._replace(position=" + ".join((term(start.position), *terms)))
        loop = f"for (u32 slot = 0; slot < {self._count(matrix)}; ++slot)"
        return braced(loop, [statement.format(place)])

    def load(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        return self._each_slot(f"{name}[slot] = {{}};", matrix, start, steps)

    def store(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        # No lane's store may move ahead of another's earlier load.
        stores = self._each_slot(f"{{}} = {name}[slot];", matrix, start, steps)
        return ["__builtin_amdgcn_wave_barrier();", *stores]

    def multiply(self, name: str, operands: list[str], types: list[MatrixType]) -> list[str]:
        (a, b, c), element = operands, types[0].element
        if element == f32:
            step = f"__builtin_amdgcn_mfma_f32_16x16x4f32({a}[slot], {b}[slot], {name}, 0, 0, 0)"
            loop = braced("for (u32 slot = 0; slot < 4; ++slot)", [f"{name} = {step};"])
            return [f"{name} = {c};", *loop]
        if element == f16 and self._is_mfma:
            call = f"__builtin_amdgcn_mfma_f32_16x16x16f16({a}, {b}, {c}, 0, 0, 0)"
        elif element == f16:
            call = f"__builtin_amdgcn_wmma_f32_16x16x16_f16_w32({a}, {b}, {c})"
        elif self._is_mfma:
            call = f"wf_mfma_i8(__builtin_bit_cast(u32, {a}), __builtin_bit_cast(u32, {b}), {c})"
        else:
            left, right = (
                f"{str(type_.element == si8).lower()}, __builtin_bit_cast(wf_i32_4, {x})"
                for x, type_ in zip((a, b), types, strict=False)
            )
            call = f"__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32({left}, {right}, {c}, false)"
        return [f"{name} = {call};"]
