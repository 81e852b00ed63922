"""How WGSL spells numbers, so that its compilers keep the IR's strict arithmetic.

WGSL lets a compiler reassociate, contract, and assume that there is no NaN, infinity or negative
zero. So each float that is made here goes through `wf_keep_*`, which adds to its bits a zero that
is read at run time. No compiler then sees two float ops together, or one with a constant. An
exclusive or would not do, as two of them cancel.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from warpfold.ir.literals import float_bits
from warpfold.ir.types import ScalarType, f32, f64, i64, integer
from warpfold.targets.gpu.arithmetic import OPERATIONS, SHIFTS, Arithmetic
from warpfold.targets.gpu.text import Integer, braced

_KEPT = {
    "addf": "{0} + {1}", "mulf": "{0} * {1}", "divf": "{0} / {1}",
    "sqrt": "sqrt({0})", "fma": "fma({0}, {1}, {2})",
}  # fmt: skip

_OPERATIONS = {
    **{stem: f"wf_keep_{{name}}({template})" for stem, template in _KEPT.items()},
    "subf": "wf_subf_{name}({0}, {1})", "negf": "wf_negf_{name}({0})",
    "absf": "wf_absf_{name}({0})", "copysign": "wf_copysign_{name}({0}, {1})",
    # Both sides are evaluated, since a short circuit counts as a branch.
    "andi.i1": "{0} & {1}", "ori.i1": "{0} | {1}",
    "select": "select({2}, {1}, {0})",
    # `f(a < b, c > d)` would be read as a list of template arguments.
    "cmpi.ult": "{1} > {0}", "cmpi.slt": "{1:signed} > {0:signed}",
    "divsi": "{type}({0:signed} / {1:signed})",
    # Vulkan leaves the remainder of a negative number undefined.
    "remsi": "{0} - {type}({0:signed} / {1:signed}) * {1}",
    "shrsi": "{type}({0:signed} >> {1})",
    "minui": "min({0}, {1})", "maxui": "max({0}, {1})",
    "ctlz": "countLeadingZeros({0})", "ctpop": "countOneBits({0})",
    "cttz.i32": "countTrailingZeros({0})",
    "ctlz.i64": "wf_ctlz_i64({0})", "ctpop.i64": "wf_ctpop_i64({0})",
    # Under Mesa 22, `i64(i32(a))` compares with a constant as if it were never negative.
    "extsi.i32.i64": "(u64({0}) ^ 0x80000000lu) - 0x80000000lu",
    **{f"fptoui.{x}.i{n}": f"u{n}({{0}})" for x in ("f32", "f64") for n in (32, 64)},
    **{f"fptosi.{x}.i{n}": f"u{n}(i{n}({{0}}))" for x in ("f32", "f64") for n in (32, 64)},
}  # fmt: skip

_LONG_COUNTS = {
    "wf_ctlz_i64": """\
fn wf_ctlz_i64(a: u64) -> u64 {
    let high = countLeadingZeros(u32(a >> 32u));
    return u64(select(high, 32u + countLeadingZeros(u32(a)), high == 32u));
}""",
    "wf_ctpop_i64": """\
fn wf_ctpop_i64(a: u64) -> u64 {
    return u64(countOneBits(u32(a)) + countOneBits(u32(a >> 32u)));
}""",
}


class WgslArithmetic(Arithmetic):
    types: ClassVar[Mapping[str, str]] = {
        "i1": "bool", "i32": "u32", "i64": "u64", "si32": "i32", "si64": "i64",
        "f32": "f32", "f64": "f64",
    }  # fmt: skip
    operations: ClassVar[Mapping[str, str]] = OPERATIONS | _OPERATIONS

    def constant(self, number: float, element: ScalarType) -> str:
        if element == i64:
            value = int(number) % (1 << 64)
            return Integer.of(f"{value if value < 1 << 16 else hex(value)}lu", value)
        if element not in (f32, f64):
            return super().constant(number, element)
        # No literal is infinite or NaN, and one that is tiny or -0 may be read as 0.
        if number == 0 or not 2.0**-126 <= abs(number) < math.inf:
            bits = self.constant(float_bits(number, element), integer(element.bits))
            return f"wf_{element}({bits})"
        literal = f"{float(number)!r}lf" if element == f64 else f"{np.float32(number)!s}f"
        return f"wf_keep_{element}({literal})"

    def convert(self, value: str, element: ScalarType) -> str:
        converted = f"{self.scalar_type(element)}({value})"
        return f"wf_keep_{element}({converted})" if element in (f32, f64) else converted

    def bitcast(self, value: str, source: ScalarType, target: ScalarType) -> str:
        if target.is_float:
            return f"wf_{target}({value})"
        return f"bitcast<{self.scalar_type(target)}>({value})"

    def _at_run_time(self, value: str, element: ScalarType) -> str:
        """Hide a constant from the compiler, which refuses to fold an overflow or a 1 / 0."""
        return f"wf_late_{element}({value})" if isinstance(value, Integer) else value

    def operation(self, stem: str, element: ScalarType, *operands: str) -> str:
        if stem == "select" and operands[0] in ("true", "false"):
            return operands[1 if operands[0] == "true" else 2]
        last = operands[-1]
        is_by_zero = stem[:3] in ("div", "rem") and isinstance(last, Integer) and not last.value
        if is_by_zero:
            operands = (operands[0], self._at_run_time(last, element))
        elif all(isinstance(x, Integer) for x in operands):
            operands = (self._at_run_time(operands[0], element), *operands[1:])
        return super().operation(stem, element, *operands)

    def fill(self, template: str, element: ScalarType, *operands: str, **fields: str) -> str:
        if element == i64 and template in (self.operations[x] for x in SHIFTS):
            value, count = operands  # A count is always a u32.
            operands = value, f"{count.value}u" if isinstance(count, Integer) else f"u32({count})"
        return super().fill(template, element, *operands, **fields)

    def cast(self, stem: str, value: str, source: ScalarType, target: ScalarType) -> str:
        if stem != "bitcast":
            value = self._at_run_time(value, source)
        return super().cast(stem, value, source, target)

    def function(
        self, name: str, parameters: Mapping[str, str], result: str | None, body: Sequence[str]
    ) -> list[str]:
        declared = ", ".join(f"{parameter}: {type_}" for parameter, type_ in parameters.items())
        return braced(f"fn {name}({declared}){f' -> {result}' if result else ''}", body)

    def arithmetic_definitions(self) -> dict[str, str]:
        definitions = super().arithmetic_definitions() | _LONG_COUNTS

        def define(name: str, parameters: str, source: str, target: str, result: str) -> None:
            lines = self.function(
                name, dict.fromkeys(parameters, source), target, [f"return {result};"]
            )
            definitions[name] = "\n".join(lines)

        for x in (f32, f64):
            bits = integer(x.bits)
            word, sign = self.scalar_type(bits), self.constant(1 << x.bits - 1, bits)
            a, b, name = f"bitcast<{word}>(a)", f"bitcast<{word}>(b)", x.name
            define(f"wf_late_{bits}", "a", word, word, "a")
            define(f"wf_{x}", "a", word, name, f"bitcast<{x}>(a + {word}(wf_zero))")
            define(f"wf_keep_{x}", "a", name, name, f"wf_{x}({a})")
            # Or `a - a` would be 0, even for an infinity.
            define(f"wf_subf_{x}", "ab", name, name, f"wf_keep_{x}(a - wf_keep_{x}(b))")
            define(f"wf_negf_{x}", "a", name, name, f"wf_{x}({a} ^ {sign})")
            define(f"wf_absf_{x}", "a", name, name, f"wf_{x}({a} & ~{sign})")
            define(
                f"wf_copysign_{x}", "ab", name, name, f"wf_{x}(({a} & ~{sign}) | ({b} & {sign}))"
            )
        return definitions
