"""16 x 16 warp matrices on AMD's matrix cores: MFMA with 64 lanes, and WMMA with 32.

AMD documents which lane holds which element, so each lane loads its own, from any address. The
instructions differ between generations and some have none, so the preprocessor picks the product.
"""

from __future__ import annotations

from warpfold.ir.types import MatrixType, ScalarType, bf16, f16, f32, i32, si8, ui8
from warpfold.targets.gpu.kernel import Place
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.text import braced, indented, term

_SIDE = 16
#: By the number of lanes: the elements that A and B may have.
_INPUTS = {64: {f16, bf16, f32, si8}, 32: {f16, bf16, si8, ui8}}
#: As the built-ins take them.
_ELEMENTS = {f16: "_Float16", bf16: "short", f32: "float", si8: "u8", ui8: "u8", i32: "i32"}
#: A slot as a term of a sum. Integers are unsigned there, so that they may wrap.
_WIDENED = {
    f16: "(float){}", bf16: "__builtin_bit_cast(float, (u32){} << 16)", f32: "{}",
    si8: "(u32)(i8){}", ui8: "(u32){}", i32: "(u32){}",
}  # fmt: skip
#: The compiler defines __gfx908__ and so on.
_CDNA1, _CDNA2, _CDNA3 = ("gfx908",), ("gfx90a",), ("gfx942", "gfx950", "gfx9_4_generic")
_RDNA3, _RDNA4 = ("GFX11",), ("gfx1200", "gfx1201", "gfx12_generic")
_LANES_ONLY = "WF_NO_MATRIX_CORES"

_SUM_ROW = """\
// The row of the element that this lane has in a slot of C.
static __device__ inline u32 wf_sum_row(u32 slot) {{
#if defined(__GFX11__)
    return slot * 2 + wf_lane() / 16;
#else
    return wf_lane() / 16 * {slots} + slot;
#endif
}}"""
_WHOLE_LINE = """\
// gfx11 wants a whole row of A or column of B in a lane, the same in each half of the wavefront.
template <typename Whole, typename Half>
static __device__ inline Whole wf_whole_line(Half half) {
    constexpr u32 count = sizeof half / 4;
    u32 words[2 * count];
    __builtin_memcpy(words, &half, sizeof half);
    for (u32 i = 0; i < count; ++i) {
        const u32 own = words[i], other = wf_shuffle(own, wf_lane() ^ 16);
        words[i] = wf_lane() < 16 ? own : other;
        words[count + i] = wf_lane() < 16 ? other : own;
    }
    return __builtin_bit_cast(Whole, words);
}"""

#: For some GPUs, the statements that add a @ b to c.
Branch = tuple[tuple[str, ...], list[str]]


def _mfma(element: ScalarType) -> list[Branch]:
    def step(name: str, operands: str = "a, b") -> list[str]:
        return [f"c = __builtin_amdgcn_mfma_{name}({operands}, c, 0, 0, 0);"]

    if element == f16:
        return [(_CDNA1 + _CDNA2 + _CDNA3, step("f32_16x16x16f16"))]
    if element == bf16:
        return [(_CDNA2 + _CDNA3, step("f32_16x16x16bf16_1k"))]
    if element == f32:
        loop = braced("for (u32 k = 0; k < 4; ++k)", step("f32_16x16x4f32", "a[k], b[k]"))
        return [(_CDNA1 + _CDNA2 + _CDNA3, loop)]
    words = "__builtin_bit_cast(u32, a), __builtin_bit_cast(u32, b)"
    # Later GPUs have only a product of twice the depth, whose upper half is then zero.
    return [
        (_CDNA1 + _CDNA2, step("i32_16x16x16i8", words)),
        (_CDNA3, step("i32_16x16x32_i8", words)),
    ]


def _wmma(a: ScalarType, b: ScalarType) -> list[Branch]:
    def step(suffix: str, operand: str) -> list[str]:
        left, right = operand.format("a"), operand.format("b")
        if a.is_float:
            return [f"c = __builtin_amdgcn_wmma_f32_16x16x16_{a}_{suffix}({left}, {right}, c);"]
        signs = [str(x == si8).lower() for x in (a, b)]
        operands = f"{signs[0]}, {left}, {signs[1]}, {right}, c, false"
        return [f"c = __builtin_amdgcn_wmma_i32_16x16x16_iu8_{suffix}({operands});"]

    whole = f"wf_{a}_16" if a.is_float else "wf_i32_4"
    half = "{}" if a.is_float else "__builtin_bit_cast(wf_i32_2, {})"
    return [
        (_RDNA3, step("w32", f"wf_whole_line<{whole}>({{}})")),
        (_RDNA4, step("w32_gfx12", half)),
    ]


def _by_lanes(a: ScalarType, b: ScalarType, c: ScalarType, slots: int) -> list[str]:
    """The product as shuffles, summed in the order of k and unfused, as in the simulator."""
    left = f"wf_shuffle({_WIDENED[a].format('a[k]')}, first + wf_sum_row(slot))"
    right = f"wf_shuffle({_WIDENED[b].format('b[k]')}, first + wf_lane() % 16)"
    add = f"c[slot] = {_WIDENED[c].format('c[slot]')} + {left} * right;"
    terms = [f"const auto right = {right};", *_each("slot", slots, [add])]
    lanes = _SIDE**2 // slots
    return braced(f"for (u32 first = 0; first < {lanes}; first += 16)", _each("k", slots, terms))


def _each(counter: str, count: int, body: list[str]) -> list[str]:
    return braced(f"for (u32 {counter} = 0; {counter} < {count}; ++{counter})", body)


class MatrixCores(MatrixUnit):
    note = (
        "Its matrix ops use the GPU's matrix cores, and round as those do. Where there are none, "
        f"or with -D{_LANES_ONLY}, lanes do them."
    )
    bfloat16_casts = "(short)({})", "(u16){}"

    def __init__(self, needs: MatrixNeeds) -> None:
        super().__init__()
        self._is_mfma, self._slots = needs.warp_size == 64, _SIDE**2 // needs.warp_size
        self.definitions = {
            "wf_sum_row": _SUM_ROW.format(slots=self._slots),
            "wf_whole_line": _WHOLE_LINE,
        }
        for element, type_ in _ELEMENTS.items():
            for count in (2, 4, 8, 16):
                name, size = f"wf_{element}_{count}", f"vector_size({element.bytes * count})"
                self.definitions[name] = f"typedef {type_} {name} __attribute__(({size}));"
        for a, b, c in needs.products:
            self.definitions[f"wf_product_{a}_{b}"] = self._product(a, b, c)

    @classmethod
    def for_needs(cls, needs: MatrixNeeds) -> MatrixCores | None:
        fits = all(
            x.shape == (_SIDE, _SIDE)
            and x.element in ({f32, i32} if x.role == "COp" else _INPUTS[needs.warp_size])
            for x in needs.matrices
        )
        are_paired = all(a == b or not a.is_float for a, b, _ in needs.products)
        return cls(needs) if fits and are_paired else None

    def _product(self, a: ScalarType, b: ScalarType, c: ScalarType) -> str:
        left, right, total = (f"wf_{x}_{self._slots}" for x in (a, b, c))
        parameters = f"{left} a, {right} b, {total} c"
        lines = [f"static __device__ inline {total} wf_product_{a}_{b}({parameters}) {{"]
        for at, (gpus, statements) in enumerate(_mfma(a) if self._is_mfma else _wmma(a, b)):
            is_one = " || ".join(f"defined(__{x}__)" for x in gpus)
            lines.append(f"#{'elif' if at else 'if'} !defined({_LANES_ONLY}) && ({is_one})")
            lines += indented(statements)
        lines += ["#else", *indented(_by_lanes(a, b, c, self._slots)), "#endif"]
        return "\n".join([*lines, "    return c;", "}"])

    def type(self, matrix: MatrixType) -> str:
        return f"wf_{matrix.element}_{self._slots}"

    def slots(self, matrix: MatrixType) -> str:
        return str(self._slots)

    def slot(self, name: str, matrix: MatrixType, position: str) -> str:
        return f"{name}[{position}]"

    def _each_slot(
        self, statement: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        """A lane has part of one row of A, or of one column of B or C."""
        is_sum, across = matrix.role == "COp", "wf_lane() % 16"
        along = "wf_sum_row(slot)" if is_sum else f"(wf_lane() / 16 * {self._slots} + slot)"
        indices = (across, along) if matrix.role == "AOp" else (along, across)
        terms = (
            x if step == 1 else f"{x} * {step}ull" for x, step in zip(indices, steps, strict=True)
        )
        place = start._replace(position=" + ".join((term(start.position), *terms)))
        return _each("slot", self._slots, [statement.format(place)])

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
        function = f"wf_product_{types[0].element}_{types[1].element}"
        return [f"{name} = {function}({', '.join(operands)});"]
