"""Warp matrices as tiles of Metal's 8 x 8 `simdgroup_matrix`."""

from __future__ import annotations

from warpfold.ir.types import MatrixType, bf16, f16, f32, lane_count
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import Place
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.text import braced

_SIDE = 8
#: Of one tile, in each of the 32 lanes.
_SLOTS = 2
_ELEMENTS = {f16: "half", bf16: "bfloat", f32: "float"}


class SimdgroupMatrices(MatrixUnit):
    note = "Its matrix ops need a GPU of family Apple7 or later, and round as that does."
    bfloat16_casts = "as_type<bfloat>((ushort)({}))", "as_type<ushort>({})"

    def __init__(self, needs: MatrixNeeds, dialect: Dialect) -> None:
        super().__init__()
        self._dialect = dialect
        for matrix in needs.matrices:
            name, tile = self.type(matrix), f"simdgroup_{_ELEMENTS[matrix.element]}8x8"
            count = lane_count(matrix) // _SIDE**2
            self.definitions[name] = f"struct {name} {{ {tile} tiles[{count}]; }};"

    @classmethod
    def for_needs(cls, needs: MatrixNeeds, dialect: Dialect) -> SimdgroupMatrices | None:
        are_tiled = all(
            x.element in _ELEMENTS and not any(side % _SIDE for side in x.shape)
            for x in needs.matrices
        )
        # A sum of halves would be rounded at every tile, and the IR rounds it once.
        are_paired = all(a == b and c == f32 for a, b, c in needs.products)
        return cls(needs, dialect) if are_tiled and are_paired else None

    def type(self, matrix: MatrixType) -> str:
        return f"wf_{matrix.element}_{matrix.shape[0]}x{matrix.shape[1]}"

    def slots(self, matrix: MatrixType) -> str:
        return str(lane_count(matrix) // _SIDE**2 * _SLOTS)

    def slot(self, name: str, matrix: MatrixType, position: str) -> str:
        return f"{name}.tiles[{position} / {_SLOTS}].thread_elements()[{position} % {_SLOTS}]"

    def _access(
        self, function: str, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        plain, element = start.buffer._replace(is_coherent=False), matrix.element
        first = f"({self._dialect.pointer(plain, _ELEMENTS[element])})&{start}"
        corner = f"{first} + row * {_SIDE * steps[0]}ul + column * {_SIDE * steps[1]}ul"
        layout = f"{steps[0]}" if steps[1] == 1 else f"{steps[1]}, ulong2(0, 0), true"
        call = f"{function}({_tile(name, matrix, 'row', 'column')}, {corner}, {layout});"
        return _each_tile(matrix, [call])

    def load(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        return self._access("simdgroup_load", name, matrix, start, steps)

    def store(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        return self._access("simdgroup_store", name, matrix, start, steps)

    def multiply(self, name: str, operands: list[str], types: list[MatrixType]) -> list[str]:
        total = _tile(name, types[2], "row", "column")
        left = _tile(operands[0], types[0], "row", "depth")
        right = _tile(operands[1], types[1], "depth", "column")
        step = f"simdgroup_multiply_accumulate({total}, {left}, {right}, {total});"
        steps = _loop("depth", types[0].shape[1], [step])
        return [f"{name} = {operands[2]};", *_each_tile(types[2], steps)]


def _tile(name: str, matrix: MatrixType, row: str, column: str) -> str:
    return f"{name}.tiles[{row} * {matrix.shape[1] // _SIDE} + {column}]"


def _loop(counter: str, extent: int, body: list[str]) -> list[str]:
    return braced(f"for (uint {counter} = 0; {counter} < {extent // _SIDE}; ++{counter})", body)


def _each_tile(matrix: MatrixType, body: list[str]) -> list[str]:
    return _loop("row", matrix.shape[0], _loop("column", matrix.shape[1], body))
