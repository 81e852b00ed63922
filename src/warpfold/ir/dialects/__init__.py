"""One module or package per MLIR dialect. Each op holds its parts, syntax and rules together."""

import importlib

DIALECTS = ("arith", "builtin", "cf", "func", "gpu", "math", "memref", "scf", "vector", "wf")


def load_dialects() -> None:
    """Define every op. The CPU compiler imports only the few that it builds."""
    for name in DIALECTS:
        importlib.import_module(f"{__name__}.{name}")
