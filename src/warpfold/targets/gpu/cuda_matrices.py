"""Warp matrices on NVIDIA's tensor cores, through `nvcuda::wmma`."""

from __future__ import annotations

from itertools import product

from warpfold.ir.dialects.gpu.matrices import slot_count
from warpfold.ir.types import MatrixType, ScalarType, bf16, f16, f32, f64, i32, si8, ui8
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import Place
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.text import braced, indented

#: M, N and K, and the elements of A and B, and of C. Tensor cores would cut f32 inputs to tf32.
_SHAPES = [
    (shape, {f16, bf16, si8, ui8}, {f16, f32, i32})
    for shape in ((16, 16, 16), (32, 8, 16), (8, 32, 16))
]
_DOUBLES = (8, 8, 4), {f64}, {f64}
#: The least compute capability whose tensor cores have each element.
_SINCE = {f16: 70, f32: 70, si8: 72, ui8: 72, i32: 72, bf16: 80, f64: 80}
_ELEMENTS = {
    f16: "__half", bf16: "__nv_bfloat16", f32: "float", f64: "double",
    si8: "i8", ui8: "u8", i32: "i32",
}  # fmt: skip
_USES = {"AOp": "matrix_a", "BOp": "matrix_b", "COp": "accumulator"}
#: wmma needs the start of a matrix to be a multiple of this.
_START_BYTES = 32
#: The most shared memory that CUDA lets a text declare. The launch has to give any more.
STATIC_SHARED_BYTES = 48 << 10

_COPY = """\
// The whole warp copies a matrix. Each step is the distance between rows, or between columns.
template <typename T>
static __device__ inline void wf_copy_matrix(
    u32 rows, u32 columns, T* to, u64 to_row_step, u64 to_column_step,
    const T* from, u64 from_row_step, u64 from_column_step) {
    __syncwarp();
    for (u32 i = threadIdx.x % 32; i < rows * columns; i += 32) {
        const u32 r = i / columns, c = i % columns;
        to[r * to_row_step + c * to_column_step] = from[r * from_row_step + c * from_column_step];
    }
    __syncwarp();
}"""
_STAGE = """\
// Where a warp puts a matrix whose place in memory does not suit wmma.
static __device__ inline void* {name}() {{
    __shared__ __align__({alignment}) u8 stages[{warps}][{size}];
    return stages[threadIdx.x / 32];
}}"""


class TensorCores(MatrixUnit):
    note = "Its matrix ops need tensor cores, and round as those do."
    bfloat16_casts = "__ushort_as_bfloat16({})", "__bfloat16_as_ushort({})"

    def __init__(self, needs: MatrixNeeds, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self._shape = shape
        # A fragment's type says how it lies in memory, and the other way goes through the stage.
        self._by_column = {
            role for role in ("AOp", "BOp") if {y for x, y in needs.loads if x == role} == {True}
        }
        forms = list(product(needs.matrices, (False, True)))
        size = max(_stage_bytes(*form) for form in forms)
        self.stage_bytes = size * needs.subgroups
        self._stage = f"wf_stage_{needs.subgroups}x{size}"
        self.definitions = {
            "wmma": "#include <mma.h>\nnamespace wmma = nvcuda::wmma;",
            "__nv_bfloat16": "#include <cuda_bf16.h>",
            "wf_copy_matrix": _COPY,
            self._stage: _STAGE.format(
                name=self._stage, alignment=_START_BYTES, warps=needs.subgroups, size=size
            ),
        }
        for matrix, by_column in forms:
            parts = [f"wmma::{_USES[matrix.role]}", *map(str, shape), _ELEMENTS[matrix.element]]
            if matrix.role != "COp":
                parts.append("wmma::col_major" if by_column else "wmma::row_major")
            name = self._type(matrix, by_column)
            self.definitions[name] = f"typedef wmma::fragment<{', '.join(parts)}> {name};"

    @classmethod
    def for_needs(cls, needs: MatrixNeeds, dialect: Dialect, capability: int) -> TensorCores | None:
        if any(a != b for a, b, _ in needs.products) or any(map(_is_repeated, needs.indexed)):
            return None
        if any(capability < _SINCE[x.element] for x in needs.matrices):
            return None
        for (m, n, k), inputs, sums in (*_SHAPES, _DOUBLES):
            allowed: dict[str, tuple[tuple[int, int], set[ScalarType]]]
            allowed = {"AOp": ((m, k), inputs), "BOp": ((k, n), inputs), "COp": ((m, n), sums)}
            if all(
                x.shape == allowed[x.role][0] and x.element in allowed[x.role][1]
                for x in needs.matrices
            ):
                unit = cls(needs, (m, n, k))
                room = min(dialect.shared_bytes - needs.shared_bytes, STATIC_SHARED_BYTES)
                return unit if unit.stage_bytes <= room else None
        return None

    def type(self, matrix: MatrixType) -> str:
        return self._type(matrix, matrix.role in self._by_column)

    def _type(self, matrix: MatrixType, by_column: bool) -> str:
        (m, n, k), order = self._shape, "_by_column" * by_column
        return f"wf_{matrix.role[0].lower()}_{matrix.element}_m{m}n{n}k{k}{order}"

    def slots(self, matrix: MatrixType) -> str:
        return f"{self.type(matrix)}::num_elements"

    def slot(self, name: str, matrix: MatrixType, position: str) -> str:
        return f"{name}.x[{position}]"

    def multiply(self, name: str, operands: list[str], types: list[MatrixType]) -> list[str]:
        return [f"wmma::mma_sync({name}, {', '.join(operands)});"]

    def load(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        return self._load(name, matrix, start, steps, matrix.role in self._by_column)

    def load_factor(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        """The fragment takes its memory's order, so that a transposed matrix needs no copy."""
        is_by_column = steps[0] == 1
        declaration = f"{self._type(matrix, is_by_column)} {name};"
        return [declaration, *self._load(name, matrix, start, steps, is_by_column)]

    def _load(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int], by_column: bool
    ) -> list[str]:
        element, staged_steps = _ELEMENTS[matrix.element], _stage_steps(matrix, by_column)
        source, stage = f"(const {element}*)&{start}", f"({element}*){self._stage}()"

        def call(pointer: str, steps: tuple[int, int]) -> str:
            layout = f", {_layout(steps)}" if matrix.role == "COp" else ""
            return f"wmma::load_matrix_sync({name}, {pointer}, {max(steps)}{layout});"

        staged = [_copy(matrix, stage, staged_steps, source, steps), call(stage, staged_steps)]
        if matrix.role != "COp" and by_column != (steps[0] == 1):
            return staged
        return _either(matrix, start, steps, call(source, steps), staged)

    def store(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        element, staged_steps = _ELEMENTS[matrix.element], _stage_steps(matrix, False)
        target, stage = f"({element}*)&{start}", f"({element}*){self._stage}()"

        def call(pointer: str, steps: tuple[int, int]) -> str:
            return f"wmma::store_matrix_sync({pointer}, {name}, {max(steps)}, {_layout(steps)});"

        staged = [
            "__syncwarp();",
            call(stage, staged_steps),
            _copy(matrix, target, steps, stage, staged_steps),
        ]
        return _either(matrix, start, steps, call(target, steps), staged)


def _is_repeated(matrix: MatrixType) -> bool:
    """Whether wmma holds elements twice: an A or B of f16 has 16 slots, whatever its shape."""
    return matrix.role != "COp" and matrix.element == f16


def _pitch_unit(matrix: MatrixType) -> int:
    """What a pitch must be a multiple of, in elements.

    CUDA's guide asks for 16 bytes. The PTX manual asks for the size of a lane's fragment.
    """
    slots = 16 if _is_repeated(matrix) else slot_count(matrix, 32)
    return max(slots, 16 // matrix.element.bytes)


def _either(
    matrix: MatrixType, start: Place, steps: tuple[int, int], direct: str, staged: list[str]
) -> list[str]:
    """The direct access where wmma allows it, which only the address at run time can settle."""
    pitch, line = max(steps), matrix.shape[steps[0] != 1]
    if pitch % _pitch_unit(matrix) or not line <= pitch < 1 << 31:
        return staged
    test = braced(f"if ((u64)&{start} % {_START_BYTES} == 0)", [direct])
    return [*test[:-1], "} else {", *indented(staged), "}"]


def _stage_steps(matrix: MatrixType, by_column: bool) -> tuple[int, int]:
    pitch = max(matrix.shape[not by_column], _pitch_unit(matrix))
    return (1, pitch) if by_column else (pitch, 1)


def _stage_bytes(matrix: MatrixType, by_column: bool) -> int:
    return matrix.shape[by_column] * max(_stage_steps(matrix, by_column)) * matrix.element.bytes


def _layout(steps: tuple[int, int]) -> str:
    return "wmma::mem_col_major" if steps[0] == 1 else "wmma::mem_row_major"


def _copy(
    matrix: MatrixType, to: str, to_steps: tuple[int, int], from_: str, steps: tuple[int, int]
) -> str:
    return f"wf_copy_matrix({', '.join(map(str, (*matrix.shape, to, *to_steps, from_, *steps)))});"
