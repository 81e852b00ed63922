"""Numbers as text, the way MLIR's runtime library writes them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from warpfold.ir.types import ScalarType, index
from warpfold.sim.lanes import Array, as_unsigned


def python_numbers(x: Array, element: ScalarType) -> list[Any]:
    """The elements in C order. i1 and index count as unsigned."""
    if element.is_float:
        x = x.astype(np.float64)
    elif element.is_unsigned or element.bits == 1 or element == index:
        x = as_unsigned(x, element)
    return list(x.ravel().tolist())


def number_text(number: float, float_format: str = "g") -> str:
    if isinstance(number, int):
        return str(number)
    sign = "-" if math.copysign(1, number) < 0 else ""
    return sign + format(abs(number), float_format)


def number_texts(x: Array, element: ScalarType) -> list[str]:
    return list(map(number_text, python_numbers(x, element)))


def _joined(texts: list[str], extent: int, brackets: tuple[str, str], comma: str) -> list[str]:
    rows = (texts[at : at + extent] for at in range(0, len(texts), extent))
    return [comma.join(row).join(brackets) for row in rows]


def vector_text(texts: list[str], shape: tuple[int, ...]) -> str:
    for extent in reversed(shape or (1,)):
        texts = _joined(texts, extent, ("( ", " )"), ", ")
    return texts[0]


def memref_text(texts: list[str], shape: tuple[int, ...]) -> str:
    # MLIR reads an item that is not there.
    if not texts:
        return "[]"
    *outer, last = shape or (1,)
    texts = _joined(texts, last, ("[", "]"), ", " + " " * len(shape))
    for depth, extent in reversed(list(enumerate(outer, 1))):
        texts = _joined(texts, extent, ("[", "]"), ", \n" + " " * depth)
    return texts[0]


def text_of_bytes(data: bytes) -> str:
    """Bytes that are not UTF-8 become lone surrogates, as they do in the strings of the IR."""
    return data.decode(errors="surrogateescape")


def up_to_nul(text: str) -> str:
    return text.partition("\0")[0]
