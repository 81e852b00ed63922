"""MLIR's attribute values as the generic form holds them, and how each is spelled.

Beside the classes here, a value may be a bool, a str, a type, a list or a dict.
"""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass
from typing import Any

from warpfold.ir.types import ScalarType, TensorType, VectorType, bf16, f16, f32, f64, i1

BARE_NAME = r"[A-Za-z_][A-Za-z0-9_$.]*"

_FRACTION_BITS = {f16: 10, bf16: 7, f32: 23, f64: 52}


@dataclass(frozen=True)
class Literal:
    """A number; or, with a shaped type, one number for all the elements or a tuple in C order."""

    value: float | tuple[float, ...]
    type: ScalarType | VectorType | TensorType

    def __str__(self) -> str:
        return self.text if self.type == i1 else f"{self.text} : {self.type}"

    @property
    def text(self) -> str:
        element = self.type.element
        if not isinstance(self.value, tuple):
            text = spell_number(self.value, element)
            return text if self.type == element else f"dense<{text}>"
        texts = [spell_number(number, element) for number in self.value]
        for extent in reversed(self.type.shape) if texts else ():
            starts = range(0, len(texts), extent)
            texts = [f"[{', '.join(texts[at : at + extent])}]" for at in starts]
        return f"dense<{''.join(texts)}>"


@dataclass(frozen=True)
class DenseArray:
    values: tuple[float, ...]
    element: ScalarType

    def __str__(self) -> str:
        numbers = ", ".join(spell_number(number, self.element) for number in self.values)
        return f"array<{self.element}{': ' if numbers else ''}{numbers}>"


@dataclass(frozen=True)
class SymbolPath:
    names: tuple[str, ...]

    def __str__(self) -> str:
        return "::".join(f"@{spell_name(name)}" for name in self.names)


@dataclass(frozen=True)
class Spelled:
    """A value that is kept as its text, such as `#vector.kind<add>` or an affine map."""

    text: str

    def __str__(self) -> str:
        return self.text


UNIT = Spelled("unit")


def float_bits(number: float, element: ScalarType) -> int:
    """The bit pattern of a number in a float type. A bf16 must be exactly representable."""
    if math.isnan(number) and element != f64:
        return _nan_bits(float_bits(number, f64), f64, element)
    if element == bf16:
        return float_bits(number, f32) >> 16
    return int.from_bytes(struct.pack(_struct_code(element), number), "little")


def float_from_bits(bits: int, element: ScalarType) -> float:
    if element == bf16:
        return float_from_bits(bits << 16, f32)
    number = float(struct.unpack(_struct_code(element), bits.to_bytes(element.bytes, "little"))[0])
    if math.isnan(number) and element != f64:
        return float_from_bits(_nan_bits(bits, element, f64), f64)
    return number


def _nan_bits(bits: int, source: ScalarType, target: ScalarType) -> int:
    """A NaN in another type, with the sign and payload that `struct` would lose."""
    before, after = _FRACTION_BITS[source], _FRACTION_BITS[target]
    payload = bits % (1 << before) << after >> before
    sign = bits >> source.bits - 1 << target.bits - 1
    exponent = (1 << target.bits - 1) - (1 << after)
    return sign | exponent | (payload or 1 << after - 1)


def number_from_bits(bits: int, element: ScalarType) -> float:
    if element.is_float:
        return float_from_bits(bits, element)
    if element.is_unsigned or element == i1:
        return bits % (1 << element.bits)
    return signed_value(bits, element)


def _struct_code(element: ScalarType) -> str:
    return {f16: "<e", f32: "<f"}.get(element, "<d")


def signed_value(number: int, element: ScalarType) -> int:
    """The number that these bits mean in two's complement."""
    half = 1 << (element.bits - 1)
    return (number + half) % (2 * half) - half


def spell_number(number: float, element: ScalarType) -> str:
    if element == i1:
        return "true" if number else "false"
    if element.is_unsigned:
        return str(int(number) % (1 << element.bits))
    if not element.is_float:
        return str(signed_value(int(number), element))
    if not math.isfinite(number):
        return f"0x{float_bits(number, element):X}"
    digits, e, exponent = repr(float(number)).partition("e")
    return f"{digits if '.' in digits else digits + '.0'}{e}{exponent}"


def spell_string(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%02X" % match[0][0], data)
    return f'"{escaped.decode()}"'


def spell_name(name: str) -> str:
    return name if re.fullmatch(BARE_NAME, name) else spell_string(name)


def spell(value: Any) -> str:
    if isinstance(value, bool):
        return spell_number(value, i1)
    if isinstance(value, str):
        return spell_string(value)
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, dict):
        entries = (
            spell_name(key) + ("" if item == UNIT else f" = {spell(item)}")
            for key, item in value.items()
        )
        return f"{{{', '.join(entries)}}}"
    return str(value)
