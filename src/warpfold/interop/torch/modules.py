"""Follows a call of an `nn.Module` into its `forward`."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules import module as modules

from warpfold.fusing import trust

_HOOKS = ("forward", "forward_pre", "backward", "backward_pre")
#: The modules of torch.nn whose `forward` is a few calls of functions and of other modules.
_SIMPLE_MODULES = "activation container dropout flatten linear loss normalization".split()  # noqa: SIM905


def is_plain_call(module: torch.nn.Module) -> bool:
    """Whether calling it only calls its `forward`."""
    own = (getattr(module, f"_{x}_hooks") for x in _HOOKS)
    shared = (getattr(modules, f"_global_{x}_hooks") for x in _HOOKS)
    is_usual = type(module).__call__ is torch.nn.Module.__call__ and not module._compiled_call_impl
    return is_usual and not any((*own, *shared)) and not torch.jit.is_tracing()


def forward_of(module: torch.nn.Module, follow: Callable[[Any], Any]) -> Any:
    forward = module.forward
    if hasattr(type(forward), "__fused__"):
        return forward
    function = getattr(forward, "__func__", None)
    is_simple = type(function) is types.FunctionType and any(
        function.__globals__["__name__"] == f"torch.nn.modules.{x}" for x in _SIMPLE_MODULES
    )
    is_followed = is_simple or trust.can_follow(function)
    return types.MethodType(follow(function), forward.__self__) if is_followed else None
