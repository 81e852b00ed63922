"""One module or package per MLIR dialect. Each op holds its parts, syntax and rules together."""

import importlib

DIALECTS = (
    *("affine", "arith", "async_", "builtin", "cf", "func", "gpu"),
    *("math", "memref", "scf", "ub", "vector", "wf"),
)


def load_dialects() -> None:
    """Define every op. The CPU compiler imports only the few that it builds."""
    for name in DIALECTS:
        importlib.import_module(f"{__name__}.{name}")
