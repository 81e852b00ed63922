"""The kernel IR: MLIR's ops, with builders, a verifier, a parser and a printer.

Each dialect's ops are in a namespace of their own, such as `ir.gpu` and `ir.vector`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warpfold.ir.build import at_end_of, emit
    from warpfold.ir.core import Block, Operation, Region
    from warpfold.ir.dialects import (
        affine,
        arith,
        async_,
        builtin,
        cf,
        func,
        gpu,
        memref,
        scf,
        ub,
        vector,
        wf,
    )
    from warpfold.ir.location import LocatedError, Location, ParseError, VerificationError
    from warpfold.ir.parser import parse, parse_type
    from warpfold.ir.printer import to_text
    from warpfold.ir.value import Value
    from warpfold.ir.verifier import verify

__all__ = [
    "Block",
    "LocatedError",
    "Location",
    "Operation",
    "ParseError",
    "Region",
    "Value",
    "VerificationError",
    "affine",
    "arith",
    "async_",
    "at_end_of",
    "builtin",
    "cf",
    "emit",
    "func",
    "gpu",
    "memref",
    "parse",
    "parse_type",
    "scf",
    "to_text",
    "ub",
    "vector",
    "verify",
    "wf",
]

_HOMES = ("location", "value", "core", "build", "printer", "verifier", "parser", "dialects")


def __getattr__(name: str) -> Any:
    """Loads the names on first use, as the CPU compiler imports this package and needs few."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = {home: importlib.import_module(f"{__name__}.{home}") for home in _HOMES}
    homes["dialects"].load_dialects()
    globals()[name] = next(vars(x)[name] for x in reversed(homes.values()) if name in vars(x))
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
