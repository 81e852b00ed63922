"""Keeps torch.compile from tracing into warpfold, whose NumPy calls it would rewrite."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def _call(function: Callable[..., Any], args: Any, keywords: Any) -> Any:
    return function(*args, **keywords)


call_uncompiled = torch.compiler.disable(_call)
