"""What to call, inside a fused function, for one of torch's functions, methods or modules."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules import module as modules

from warpfold.fusing import trust
from warpfold.fusing.effects import name_of
from warpfold.fusing.operations import call_step, call_unknown
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import Method
from warpfold.interop.torch.fills import FILLS, filled
from warpfold.interop.torch.pending import tensors_in
from warpfold.interop.torch.rules import rule_for

_CONSTANTS = (torch.Size, torch.dtype, torch.device, torch.layout, torch.memory_format)
trust.IS_INERT.update(dict.fromkeys((*_CONSTANTS, torch.finfo, torch.iinfo), True))

_FUNCTIONS = (type, types.FunctionType, types.BuiltinFunctionType)
#: Their results follow from their arguments' descriptions, and from modes that a tape tests.
_ASKING = frozenset((torch.finfo, torch.iinfo, torch.is_tensor, torch.Size))
#: They read no element of any tensor, and change no mode.
_MAKING = frozenset(
    getattr(torch, x)
    for x in """arange empty eye full linspace ones rand randint randn randperm scalar_tensor zeros
    device get_default_dtype is_grad_enabled no_grad enable_grad""".split()  # noqa: SIM905
)
#: The modules of the functions whose names and arguments show whether they write.
_FUNCTION_HOMES: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("torch.nn.functional", "torch.functional"),
    types.BuiltinFunctionType: (
        "torch",
        *(f"torch._C._{x}" for x in ("fft", "linalg", "nn", "special")),
    ),
}
_HOOKS = ("forward", "forward_pre", "backward", "backward_pre")
#: Their methods are a few calls of functions and of other modules.
_SIMPLE_MODULES = frozenset(
    f"torch.nn.modules.{x}"
    for x in """activation batchnorm distance dropout flatten instancenorm linear loss
    normalization padding sparse""".split()  # noqa: SIM905
)

Follow = Callable[[Any], Any]


def resolved(function: Any, follow: Follow) -> Any:
    """What to call in the place of one of torch's callables. None if nothing is known of it."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, torch.nn.Module):
        return _method(function.forward, follow) if _is_plain_call(function) else None
    if isinstance(owner, torch.nn.Module):
        return _method(function, follow)
    if _is_under_mode(function):
        return follow(function)
    if type(owner) in _CONSTANTS or (isinstance(function, _FUNCTIONS) and function in _ASKING):
        return function
    if isinstance(function, _FUNCTIONS) and function in _MAKING:
        return functools.partial(_make, function)
    if (name := name_of(function)) and getattr(torch.Tensor, name, None) is function:
        return functools.partial(call_step, Method(name))
    homes = _FUNCTION_HOMES.get(type(function), ())
    if homes and (function.__module__ in homes or rule_for(function)):
        return functools.partial(_call, function)
    return None


def is_pure(value: Any) -> bool:
    if isinstance(value, _FUNCTIONS):
        return bool(rule_for(value) or value in _ASKING or value in FILLS)
    return type(value) in _CONSTANTS


def _make(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls one of `_MAKING`."""
    session = local.session
    pending = filled(session, function, args, keywords) if session and function in FILLS else None
    if pending is not None:
        return pending
    if type(session) is Session:
        return function(*args, **keywords)
    return call_unknown(function, *args, **keywords)


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls one of torch's functions. One that has no tensor may set a mode, so it is unknown."""
    is_step = function is torch.tensor or tensors_in((args, keywords))
    return (call_step if is_step else call_unknown)(function, *args, **keywords)


def _is_plain_call(module: torch.nn.Module) -> bool:
    """Whether calling it only calls its `forward`."""
    own = (getattr(module, f"_{x}_hooks") for x in _HOOKS)
    shared = (getattr(modules, f"_global_{x}_hooks") for x in _HOOKS)
    is_usual = type(module).__call__ is torch.nn.Module.__call__ and not module._compiled_call_impl
    return is_usual and not any((*own, *shared)) and not torch.jit.is_tracing()


def _is_under_mode(function: Any) -> bool:
    """Whether it is what a decorator such as `@torch.no_grad()` makes of a function."""
    return type(function) is types.FunctionType and function.__code__.co_name == "decorate_context"


def _method(method: Any, follow: Follow) -> Any:
    """A module's method, followed if it is a `forward` or is known to be simple. Or None."""
    if hasattr(type(method), "__fused__"):
        return method
    if type(function := getattr(method, "__func__", None)) is not types.FunctionType:
        return None
    if function is torch.nn.Sequential.forward:  # Its own loop is one over an unknown iterator.
        return functools.partial(follow(_sequential), list(method.__self__))
    is_simple = function.__globals__["__name__"] in _SIMPLE_MODULES or _is_under_mode(function)
    is_followed = is_simple or (function.__name__ == "forward" and trust.can_follow(function))
    return types.MethodType(follow(function), method.__self__) if is_followed else None


def _sequential(layers: list[Any], input: Any) -> Any:
    for layer in layers:
        input = layer(input)
    return input
