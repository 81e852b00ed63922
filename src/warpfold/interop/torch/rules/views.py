"""Views, and the copies that are spelled like them."""

from __future__ import annotations

from typing import Any

from warpfold.graph.dtypes import is_float
from warpfold.graph.nodes import elementwise
from warpfold.interop.torch.table import Result, implements
from warpfold.tracing.traced import Traced


@implements("reshape flatten squeeze unsqueeze", is_view=True)
def reshape(result: Result, input: Traced, *args: Any, **keywords: Any) -> Traced:
    return input.reshape(result.shape)


@implements("detach", is_view=True)
def detach(result: Result, input: Traced) -> Traced:
    is_real = is_float(input.dtype)
    return Traced(input.trace, elementwise("detach", input.node) if is_real else input.node)
