"""PyTorch under `fuse`: which steps are recorded, and what the others may touch."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from warpfold.fusing import trust
from warpfold.fusing.dialect import Dialect
from warpfold.fusing.effects import name_of, written
from warpfold.fusing.operations import call_step, call_unknown
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import LAZY, Keywords, Method, bound_method, map_arguments
from warpfold.fusing.step import is_own
from warpfold.interop.torch import is_in_usual_mode, library, rules  # noqa: F401
from warpfold.interop.torch.modules import forward_of, is_plain_call
from warpfold.interop.torch.step import NumpyStep, TorchStep, described, device_of, on_miniatures
from warpfold.interop.torch.table import PROPERTIES, RULES, rule_for
from warpfold.interop.torch.writes import is_alone, is_harmless, replace, without_writing

_CONSTANTS = (torch.Size, torch.dtype, torch.device, torch.layout, torch.memory_format)
trust.IS_INERT.update(dict.fromkeys((*_CONSTANTS, torch.finfo, torch.iinfo), True))

#: The attributes and methods that a tensor with no data answers alike.
_DESCRIBING = frozenset(
    """dim dtype element_size is_complex is_contiguous is_floating_point is_nested is_signed
    is_sparse itemsize layout nbytes ndim ndimension nelement numel requires_grad shape size
    stride""".split()  # noqa: SIM905
)
#: They read no element of any tensor, and change no mode.
_MAKING = frozenset(
    getattr(torch, x)
    for x in """arange empty eye full linspace ones rand randint randn randperm zeros device finfo
    iinfo Size get_default_dtype is_grad_enabled is_tensor no_grad enable_grad""".split()  # noqa: SIM905
)
#: They take only the description of their first argument.
_MAKING_ALIKE = frozenset(f"{x}_like" for x in ("empty", "full", "ones", "rand", "randn", "zeros"))
_MAKING_ALIKE |= {f"new_{x}" for x in ("empty", "full", "ones", "zeros")}
_WRITE = "a write to a tensor that has a value or a view", "Use `x = x - m` for `x -= m`."
_NO_RULE = "Nothing yet. Gradients pass through it."


class _Torch(Dialect):
    rank = 2

    def owns(self, kind: type) -> bool:
        return issubclass(kind, torch.Tensor)

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        name, first = name_of(function), args[0] if args else None
        if isinstance(first, torch.Tensor):
            if function is len or (name in _DESCRIBING and function is not getattr):
                return function(described(first), *args[1:], **keywords)
            if name in _MAKING_ALIKE and type(first) in LAZY and type(session) is Session:
                keywords = {"device": device_of(first), **keywords}
                return function(described(first), *session.real(args[1:]), **session.real(keywords))
            if function is iter and first.ndim > 0:
                return session.apply(Method("unbind"), [first])
        operands: list[Any] = []
        map_arguments(operands.append, object, (tuple(args), dict(keywords)))
        tensors = [x for x in operands if isinstance(x, torch.Tensor)]
        if obstacle := _obstacle(tensors):
            refusal = f"{name} {obstacle}", "Call it outside the fused function."
            return self.in_library(session, function, args, keywords, refusal)
        if _keeps_numpys_meaning(function, args, keywords):
            session.enter((self, device_of(tensors[0])))
            return session.take(NumpyStep(session, function, args, keywords, session.lifted))
        plain = without_writing(function, args, keywords)
        call = plain or (function, args, keywords)
        rule = rule_for(call[0]) if all(map(_is_operand, operands)) else None
        if rule and "out" not in keywords and (not plain or is_alone(session, first)):
            session.enter((self, device_of(tensors[0])))
            args_now, keywords_now = _with_numbers(session, (tuple(call[1]), dict(call[2])))
            result = session.take(TorchStep(session, call[0], args_now, keywords_now, rule))
            if not plain:
                return result
            if replace(first, result):
                return None if function is operator.setitem else first
        refusal = _WRITE if rule else (f"torch's {name}", _NO_RULE)
        is_safe = is_harmless(function, args, keywords)
        return session.in_library(function, args, keywords, refusal, is_harmless=is_safe)

    def attribute(self, session: Session, holder: Any, name: str) -> Any:
        if type(holder) not in LAZY:
            return getattr(holder, name)
        if callable(getattr(holder.__class__, name, None)):
            return bound_method(holder, name)
        if name in _DESCRIBING:
            return getattr(described(holder), name)
        if name in ("device", "is_cpu", "is_cuda"):
            device = device_of(holder)
            return device if name == "device" else name == f"is_{device.type}"
        if holder._cell.value is None:
            getattr(torch.Tensor, name)  # It raises for one that there is not.
        if name in PROPERTIES:
            return session.apply(PROPERTIES[name], [holder])
        return session.in_library(getattr, (holder, name), {}, None, is_harmless=True)

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        owner = getattr(function, "__self__", None)
        if isinstance(function, torch.nn.Module):
            return forward_of(function, follow) if is_plain_call(function) else None
        if isinstance(owner, torch.nn.Module):
            return forward_of(owner, follow) if function.__name__ == "forward" else None
        if type(owner) in _CONSTANTS or (isinstance(function, _FUNCTIONS) and function in _MAKING):
            return (
                function if type(local.session) is Session else functools.partial(_make, function)
            )
        name = name_of(function)
        if name and getattr(torch.Tensor, name, None) is function:
            return functools.partial(call_step, Method(name))
        module = str(getattr(function, "__module__", ""))
        is_native = type(function) is types.BuiltinFunctionType
        if is_native or module in ("torch.nn.functional", "torch.functional"):
            return functools.partial(_call, function)
        return None

    def is_pure(self, value: Any) -> bool:
        is_function = isinstance(value, _FUNCTIONS)
        return type(value) in _CONSTANTS or (
            is_function and (value in RULES or value is torch.finfo)
        )


_FUNCTIONS = (type, types.FunctionType, types.BuiltinFunctionType)


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """With no tensor to work on, one of torch's functions may set a mode."""
    found: list[Any] = []
    map_arguments(found.append, object, (args, keywords))
    has_tensor = any(isinstance(x, torch.Tensor) for x in found)
    return (call_step if has_tensor else call_unknown)(function, *args, **keywords)


def _make(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """On a tape, only what gives a constant is allowed."""
    is_constant = function is torch.finfo or type(getattr(function, "__self__", None)) in _CONSTANTS
    return function(*args, **keywords) if is_constant else call_unknown(function, *args, **keywords)


def _obstacle(tensors: Sequence[Any]) -> str | None:
    """Why no kernel should read these tensors."""
    devices = set(map(device_of, tensors))
    if len(devices) != 1:
        return "of tensors on several devices"
    for tensor in (described(x) for x in tensors if type(x) not in LAZY):
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            return f"of a {type(tensor).__name__}"
        try:
            library(torch.Tensor).unwrap(
                torch.view_as_real(tensor) if tensor.is_complex() else tensor
            )
        except (TypeError, RuntimeError) as error:
            return f"here: {error}"
    return None if is_in_usual_mode(*devices) else "under autocast, or another mode of torch's"


def _is_operand(value: Any) -> bool:
    """Whether a rule can take it."""
    if isinstance(value, torch.Tensor):
        return not described(value).is_complex()
    if type(value) is slice:
        return trust.holds_no_array((value.start, value.stop, value.step))
    return isinstance(value, np.integer | np.floating) or trust.holds_no_array(value)


def _with_numbers(session: Session, operands: Any) -> Any:
    """NumPy's scalars count as Python's."""

    def number(value: Any) -> Any:
        is_scalar = isinstance(value, np.integer | np.floating)
        return session.real(value).item() if is_scalar else value

    return map_arguments(number, object, operands)


def _keeps_numpys_meaning(function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
    """It does if torch would refuse the step, or would hand it to NumPy and take the result."""
    if is_own(function):
        return "out" not in keywords
    if type(function) is Method:
        return not hasattr(args[0].__class__, function.name) and not written(
            function, args, keywords
        )
    is_numpys = type(getattr(function, "__self__", function)) in (np.ufunc, type(np.sum))
    if not (is_numpys or trust.package_of(function) == "scipy") or written(
        function, args, keywords
    ):
        return False
    try:
        small = map_arguments(_small_array, object, (tuple(args), dict(keywords)))
        model = on_miniatures(function, *small)
    except (TypeError, RuntimeError):
        return True
    except Exception:
        return False
    # A ufunc's result comes back as a tensor, but for bools as one of bytes.
    return type(function) is np.ufunc and type(model) is torch.Tensor and model.dtype != torch.uint8


def _small_array(value: Any) -> Any:
    is_numpys = isinstance(value, np.ndarray | np.generic)
    return np.ones([min(n, 3) for n in value.shape], value.dtype) if is_numpys else value


DIALECT = _Torch()
