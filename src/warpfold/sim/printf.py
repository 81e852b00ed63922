"""C's format strings. Python's `%` differs from them in too many corners to stand in."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from warpfold.ir.literals import signed_value
from warpfold.ir.types import ScalarType, i32, integer
from warpfold.sim.formats import text_of_bytes, up_to_nul

#: Of a width or a precision. C promises no more.
FIELD_LIMIT = 4095

CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*+)(?P<width>\*|[0-9]*+)(?:\.(?P<precision>\*|[0-9]*+))?"
    r"(?P<length>hh|ll|[hljzt]?)(?P<letter>.?)"
)
_INTEGER_LETTERS, FLOAT_LETTERS = frozenset("diouxXc"), frozenset("eEfFgGaA")
#: The other length modifiers all mean 64 bits.
BITS = {"hh": 8, "h": 16, "": 32}
_HEX_DIGITS = 13


class FormatError(Exception):
    """A format that C leaves undefined for its arguments."""


def check(template: str, types: Sequence[ScalarType]) -> None:
    wanted: list[tuple[str, bool]] = []
    for found in CONVERSION.finditer(up_to_nul(template)):
        if found[0] == "%%":
            continue
        if found["letter"] not in _INTEGER_LETTERS | FLOAT_LETTERS:
            raise FormatError(f"has the conversion '{found[0]:.20}', which is not supported")
        wanted += [("*", False)] * found[0].count("*")
        wanted.append((found[0], found["letter"] in FLOAT_LETTERS))
    if len(wanted) != len(types):
        raise FormatError(f"has {len(types)} arguments, and its format takes {len(wanted)}")
    for (conversion, is_float), type_ in zip(wanted, types, strict=True):
        if is_float != type_.is_float:
            kind = "a float" if is_float else "an integer"
            raise FormatError(f"needs {kind} for '{conversion:.20}', not {type_}")


def formatted(template: str, arguments: Sequence[float]) -> str:
    """The text for a format that `check` has passed."""
    remaining = iter(arguments)
    return CONVERSION.sub(lambda found: _field(found, remaining), up_to_nul(template))


def _amount(text: str, arguments: Iterator[Any]) -> int:
    amount = signed_value(next(arguments), i32) if text == "*" else float(text or 0)
    if abs(amount) > FIELD_LIMIT:
        raise FormatError(f"has a width or precision above the limit of {FIELD_LIMIT}")
    return int(amount)


def _field(found: re.Match[str], arguments: Iterator[Any]) -> str:
    flags, letter = found["flags"], found["letter"]
    if letter == "%":
        return letter
    width = _amount(found["width"], arguments)
    given = -1 if found["precision"] is None else _amount(found["precision"], arguments)
    precision, number = None if given < 0 else given, next(arguments)
    if letter == "c":
        prefix, digits, takes_zeros = "", text_of_bytes(bytes([number % 256])), False
    elif letter in FLOAT_LETTERS:
        prefix, digits = _float(number, letter.lower(), flags, precision)
        takes_zeros = math.isfinite(number)
    else:
        bits = BITS.get(found["length"], 64)
        prefix, digits = _integer(number, bits, letter.lower(), flags, precision)
        takes_zeros = precision is None
    if "-" in flags or width < 0:
        text = (prefix + digits).ljust(abs(width))
    elif "0" in flags and takes_zeros:
        text = prefix + digits.rjust(width - len(prefix), "0")
    else:
        text = (prefix + digits).rjust(width)
    return text.upper() if letter.isupper() else text


def _sign(is_negative: bool, flags: str) -> str:
    return "-" if is_negative else next((flag for flag in "+ " if flag in flags), "")


def _integer(
    number: int, bits: int, letter: str, flags: str, precision: int | None
) -> tuple[str, str]:
    """What goes before any padding with zeros, and what after."""
    is_signed = letter in "di"
    number = signed_value(number, integer(bits)) if is_signed else number % (1 << bits)
    digits = format(abs(number), letter if letter in "ox" else "d").lstrip("0")
    digits = digits.zfill(1 if precision is None else precision)
    if is_signed:
        return _sign(number < 0, flags), digits
    if "#" in flags and letter == "o" and not digits.startswith("0"):
        digits = f"0{digits}"
    return "0x" if "#" in flags and letter == "x" and number else "", digits


def _float(number: float, letter: str, flags: str, precision: int | None) -> tuple[str, str]:
    sign, size = _sign(math.copysign(1, number) < 0, flags), abs(number)
    point = "#" if "#" in flags else ""
    if not math.isfinite(size):
        return sign, str(size)
    if letter != "a":
        return sign, format(size, f"{point}.{6 if precision is None else precision}{letter}")
    digits, _, power = size.hex().removeprefix("0x").replace(".", "").partition("p")
    if precision is None:
        digits = digits[0] + digits[1:].rstrip("0")
    elif precision < _HEX_DIGITS:
        digits = f"{round(int(digits, 16) / 16 ** (_HEX_DIGITS - precision)):0{precision + 1}x}"
    fraction = digits[1:].ljust(precision or 0, "0")
    return f"{sign}0x", f"{digits[0]}{'.' if fraction or point else ''}{fraction}p{power}"
