"""Reductions."""

from __future__ import annotations

from typing import Any

from warpfold.interop.torch.table import Result, implements
from warpfold.tracing.traced import Traced


@implements("sum")
def total(result: Result, input: Traced, dim: Any = None, keepdim: bool = False) -> Any:
    return input.sum(dim, dtype=result.dtype, keepdims=keepdim)
