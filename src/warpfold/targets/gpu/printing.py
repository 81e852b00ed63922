"""`gpu.printf` as a call whose arguments have exactly the types that its format names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warpfold.ir.dialects import gpu
from warpfold.ir.types import ScalarType, f16, f32, i1, i32, i64, integer
from warpfold.lower.errors import refusal
from warpfold.sim import printf
from warpfold.sim.formats import up_to_nul
from warpfold.targets.gpu.dialect import Dialect


def printf_call(operation: gpu.PrintfOp, texts: Sequence[str], dialect: Dialect) -> str:
    elements = [argument.element for argument in operation.arguments]
    try:
        printf.check(operation.format, elements)
    except printf.FormatError as error:
        raise refusal(operation, str(error)) from None
    remaining, arguments = zip(texts, elements, strict=True), []

    def resized(text: str, source: ScalarType, target: ScalarType, is_signed: bool) -> str:
        if source == target:
            return text
        extension = "extsi" if is_signed and source != i1 else "extui"
        return dialect.cast(
            extension if source.bits < target.bits else "trunci", text, source, target
        )

    def take_integer(bits: int, is_signed: bool) -> None:
        """Lengths below an int's are applied here, since not every printf has them."""
        named, passed = integer(bits), i64 if bits == 64 else i32
        text = resized(resized(*next(remaining), named, True), named, passed, is_signed)
        arguments.append(dialect.signed(str(text), passed) if is_signed else text)

    def conversion(found: re.Match[str]) -> str:
        letter, length = found["letter"], ""
        if letter == "%":
            return found[0]
        for _ in range(found[0].count("*")):
            take_integer(32, True)
        if letter in printf.FLOAT_LETTERS:
            text, element = next(remaining)
            arguments.append(dialect.cast("extf", text, f16, f32) if element == f16 else text)
        else:
            bits = 32 if letter == "c" else printf.BITS.get(found["length"], 64)
            take_integer(bits, letter in "dic")
            length = dialect.long_suffix * (bits == 64)
        return found.string[found.start() : found.start("length")] + length + letter

    template = printf.CONVERSION.sub(conversion, up_to_nul(operation.format))
    return dialect.printf(template, arguments)
