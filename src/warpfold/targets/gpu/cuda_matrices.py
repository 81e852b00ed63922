"""Warp matrices on NVIDIA's tensor cores, through `nvcuda::wmma`."""

from __future__ import annotations

from warpfold.ir.types import MatrixType, ScalarType, f16, f32, f64, i32, si8, ui8
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import Place
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.text import braced, indented

#: M, N and K, and the elements of A and B, and of C. Tensor cores would cut f32 inputs to tf32.
_SHAPES = [
    (shape, {f16, si8, ui8}, {f16, f32, i32}) for shape in ((16, 16, 16), (32, 8, 16), (8, 32, 16))
]
_DOUBLES = (8, 8, 4), {f64}, {f64}
_ELEMENTS = {f16: "__half", f32: "float", f64: "double", si8: "i8", ui8: "u8", i32: "i32"}
_USES = {"AOp": "matrix_a", "BOp": "matrix_b", "COp": "accumulator"}
#: wmma needs the start of a matrix, and its pitch, to be multiples of these many bytes.
_START_BYTES, _PITCH_BYTES = 32, 16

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
    requirement = "tensor cores"

    def __init__(self, needs: MatrixNeeds, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self._shape = shape
        # A fragment's type says how it lies in memory, and the other way goes through the stage.
        self._by_column = {
            role for role in ("AOp", "BOp") if {y for x, y in needs.loads if x == role} == {True}
        }
        size = max(self._stage_bytes(matrix) for matrix in needs.matrices)
        self.stage_bytes = size * needs.subgroups
        self._stage = f"wf_stage_{needs.subgroups}x{size}"
        self.definitions = {
            "wmma": "#include <mma.h>\nnamespace wmma = nvcuda::wmma;",
            "wf_copy_matrix": _COPY,
            self._stage: _STAGE.format(
                name=self._stage, alignment=_START_BYTES, warps=needs.subgroups, size=size
            ),
        }
        for matrix in needs.matrices:
            parts = [f"wmma::{_USES[matrix.role]}", *map(str, shape), _ELEMENTS[matrix.element]]
            if matrix.role != "COp":
                parts.append(
                    "wmma::col_major" if matrix.role in self._by_column else "wmma::row_major"
                )
            name = self.type(matrix)
            self.definitions[name] = f"typedef wmma::fragment<{', '.join(parts)}> {name};"

    @classmethod
    def meeting(cls, needs: MatrixNeeds, dialect: Dialect, has_doubles: bool) -> TensorCores | None:
        if any(a != b for a, b, _ in needs.products):
            return None
        for (m, n, k), inputs, sums in [*_SHAPES, _DOUBLES] if has_doubles else _SHAPES:
            allowed: dict[str, tuple[tuple[int, int], set[ScalarType]]]
            allowed = {"AOp": ((m, k), inputs), "BOp": ((k, n), inputs), "COp": ((m, n), sums)}
            if all(
                x.shape == allowed[x.role][0] and x.element in allowed[x.role][1]
                for x in needs.matrices
            ):
                unit = cls(needs, (m, n, k))
                return (
                    unit if needs.shared_bytes + unit.stage_bytes <= dialect.shared_bytes else None
                )
        return None

    def type(self, matrix: MatrixType) -> str:
        (m, n, k), order = self._shape, "_by_column" * (matrix.role in self._by_column)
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
        element, staged_steps = _ELEMENTS[matrix.element], self._stage_steps(matrix)
        source, stage = f"(const {element}*)&{start}", f"({element}*){self._stage}()"

        def call(pointer: str, steps: tuple[int, int]) -> str:
            layout = f", {_layout(steps)}" if matrix.role == "COp" else ""
            return f"wmma::load_matrix_sync({name}, {pointer}, {max(steps)}{layout});"

        staged = [_copy(matrix, stage, staged_steps, source, steps), call(stage, staged_steps)]
        return self._either(matrix, start, steps, call(source, steps), staged)

    def store(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        element, staged_steps = _ELEMENTS[matrix.element], self._stage_steps(matrix)
        target, stage = f"({element}*)&{start}", f"({element}*){self._stage}()"

        def call(pointer: str, steps: tuple[int, int]) -> str:
            return f"wmma::store_matrix_sync({pointer}, {name}, {max(steps)}, {_layout(steps)});"

        staged = [
            "__syncwarp();",
            call(stage, staged_steps),
            _copy(matrix, target, steps, stage, staged_steps),
        ]
        return self._either(matrix, start, steps, call(target, steps), staged)

    def _either(
        self,
        matrix: MatrixType,
        start: Place,
        steps: tuple[int, int],
        direct: str,
        staged: list[str],
    ) -> list[str]:
        """The direct access where wmma allows it, which only the address at run time can settle."""
        is_by_column, pitch = steps[0] == 1, max(steps)
        is_laid_right = matrix.role == "COp" or is_by_column == (matrix.role in self._by_column)
        has_pitch = pitch * matrix.element.bytes % _PITCH_BYTES == 0 and pitch < 1 << 31
        if not (is_laid_right and has_pitch and pitch >= matrix.shape[not is_by_column]):
            return staged
        test = braced(f"if ((u64)&{start} % {_START_BYTES} == 0)", [direct])
        return [*test[:-1], "} else {", *indented(staged), "}"]

    def _stage_steps(self, matrix: MatrixType) -> tuple[int, int]:
        is_by_column = matrix.role in self._by_column
        pitch = max(matrix.shape[not is_by_column], _PITCH_BYTES // matrix.element.bytes)
        return (1, pitch) if is_by_column else (pitch, 1)

    def _stage_bytes(self, matrix: MatrixType) -> int:
        lines = matrix.shape[matrix.role in self._by_column]
        return lines * max(self._stage_steps(matrix)) * matrix.element.bytes


def _layout(steps: tuple[int, int]) -> str:
    return "wmma::mem_col_major" if steps[0] == 1 else "wmma::mem_row_major"


def _copy(
    matrix: MatrixType, to: str, to_steps: tuple[int, int], from_: str, steps: tuple[int, int]
) -> str:
    return f"wf_copy_matrix({', '.join(map(str, (*matrix.shape, to, *to_steps, from_, *steps)))});"
