"""The 13 ways of combining that the `gpu` and `vector` reductions share."""

from __future__ import annotations

import math

from warpfold.ir.core import Operation
from warpfold.ir.types import ScalarType

#: The `arith` op behind each kind.
INTEGER_KINDS = {
    "add": "arith.addi",
    "mul": "arith.muli",
    "and": "arith.andi",
    "or": "arith.ori",
    "xor": "arith.xori",
} | {kind: f"arith.{kind}" for kind in ("minsi", "maxsi", "minui", "maxui")}
FLOAT_KINDS = {"add": "arith.addf", "mul": "arith.mulf"} | {
    kind: f"arith.{kind}" for kind in ("minimumf", "maximumf", "minnumf", "maxnumf")
}
KINDS = tuple(INTEGER_KINDS | FLOAT_KINDS)


def kinds_for(element: ScalarType) -> dict[str, str]:
    return FLOAT_KINDS if element.is_float else INTEGER_KINDS


def identity(kind: str, element: ScalarType) -> float:
    half = 1 << element.bits - 1
    special = {"mul": 1, "and": -1, "minui": -1, "minsi": half - 1, "maxsi": -half}
    floats = {"minimumf": math.inf, "maximumf": -math.inf, "minnumf": math.nan, "maxnumf": math.nan}
    return floats.get(kind, special.get(kind, 0))


def require_kind(operation: Operation, kind: str, element: ScalarType) -> None:
    operation.require(kind in kinds_for(element), f"has no kind '{kind}' for {element}")


def modernise_kind(operation: Operation, key: str) -> None:
    """Rename `min`, `max`, `minf` and `maxf` as MLIR's own migration did."""
    kind = operation.attributes.get(key)
    if kind in ("min", "max", "minf", "maxf") and operation.results:
        element = getattr(operation.results[0].type, "element", None)
        is_float = kind.endswith("f") or (element and element.is_float)
        operation.attributes[key] = kind[:3] + ("numf" if is_float else "si")
