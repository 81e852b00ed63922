"""PyTorch under `fuse`: which steps are recorded, and which run in torch."""

from __future__ import annotations

import itertools
import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from warpfold.fusing import trust
from warpfold.fusing.dialect import Dialect
from warpfold.fusing.effects import name_of
from warpfold.fusing.session import Refusal, Session
from warpfold.fusing.standins import LAZY, SMALL, Keywords, Method, bound_method, map_arguments
from warpfold.interop.steps import is_pending, operands_of
from warpfold.interop.torch import callables, fills, has_saving_hooks, is_watched, library, writes
from warpfold.interop.torch.numpy_spellings import NumpyStep, keeps_numpys_meaning
from warpfold.interop.torch.pending import described, device_of, tensors_in
from warpfold.interop.torch.rules import rule_for
from warpfold.interop.torch.rules.gathers import BY_TENSORS
from warpfold.interop.torch.step import TorchStep, ValueOfWrite
from warpfold.interop.torch.table import IN_TORCH, PROPERTIES, Rule

#: The attributes and methods that a tensor with no data answers alike.
_DESCRIBING = frozenset(
    """dim dtype element_size is_complex is_contiguous is_floating_point is_nested is_signed
    is_sparse itemsize layout nbytes ndim ndimension nelement numel requires_grad shape size
    stride""".split()  # noqa: SIM905
)
#: These read only the shape, dtype and device of their first argument.
_MAKING_ALIKE = frozenset(("empty_like", "rand_like", "randn_like", "randint_like"))
_MAKING_ALIKE |= {f"new_{x}" for x in ("empty", "full", "ones", "tensor", "zeros")}
#: These read only the shape of their second argument.
_SHAPING_ALIKE = {Method(f"{x}_as"): Method(x) for x in ("expand", "reshape", "view")}
#: Of a tensor that has a value, torch takes these at no cost, and kernels read any strides.
_STRIDED_VIEWS = frozenset(("as_strided", "diagonal", "unfold"))
_WRITE = "a write to a tensor that has a value or a view", "Use `x = x - m` for `x -= m`."
_OUTSIDE = "Call it outside the fused function."
#: The sessions that have left a step to torch. They can have no shortcut, so recording a small
#: step would never pay.
_untapable = weakref.WeakSet[Session]()


class _Torch(Dialect):
    rank = 2

    def owns(self, kind: type) -> bool:
        return issubclass(kind, torch.Tensor)

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        name, first = name_of(function), args[0] if args else None
        if isinstance(first, torch.Tensor):
            if function is len or name in _DESCRIBING:
                return function(described(first), *args[1:], **keywords)
            if name in fills.FILLING_METHODS:
                maker = getattr(described(first), name)
                named = {**keywords, "device": keywords.get("device") or device_of(first)}
                if (pending := fills.filled(session, maker, args[1:], named)) is not None:
                    return pending
            if name in _MAKING_ALIKE and type(session) is Session:
                keywords = session.real(dict(keywords))
                if keywords.get("device") is None:
                    keywords = {**keywords, "device": device_of(first)}
                return function(described(first), *session.real(args[1:]), **keywords)
            if type(function) is Method and name in _STRIDED_VIEWS and not is_pending(first):
                return session.in_library(function, args, keywords, None, is_harmless=True)
            if function is iter and first.ndim:
                return session.apply(Method("unbind"), [first])
            if function in _SHAPING_ALIKE and len(tensors_in(args)) == len(args) == 2:
                function, args = _SHAPING_ALIKE[function], (first, tuple(args[1].shape))
        return self._step(session, function, args, keywords)

    def _step(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        """Records a call that reads elements, or else runs it in torch."""
        if session.tape and has_saving_hooks():
            session.tape.give_up()  # They are effects, which a call that begins again would repeat.
        name, tensors = name_of(function), tensors_in((tuple(args), dict(keywords)))
        if session in _untapable and rule_for(function) and _is_quicker_in_torch(session, tensors):
            return _in_torch(session, function, args, keywords, None)
        if obstacle := _obstacle(tensors):
            return self.in_library(session, function, args, keywords, (name + obstacle, _OUTSIDE))
        home = self, device_of(tensors[0])
        if keeps_numpys_meaning(function, args, keywords):
            session.enter(home)
            fills.ready_for_step(session, tensors)
            return session.take(NumpyStep(session, function, args, keywords, session.lifted))
        if not all(described(x).numel() for x in tensors):
            return _in_torch(session, function, args, keywords, None)
        plain = writes.without_writing(function, args, keywords)
        call = plain or (function, args, keywords)
        if type(rule := _rule_for(*call)) is not Rule:
            return _in_torch(session, function, args, keywords, (f"torch's {name}{rule}", IN_TORCH))
        if rule.measure:
            call = function, *rule.measure(session, *args, **keywords)
        session.enter(home)
        fills.ready_for_step(session, tensors)
        if not plain:
            return session.take(TorchStep(session, *_with_numbers(session, *call), rule))
        if writes.is_alone(session, target := args[0]):
            value = session.take(ValueOfWrite(session, *_with_numbers(session, *call), rule))
            if writes.replace(target, value):
                return None if function is operator.setitem else target
        return _in_torch(session, function, args, keywords, _WRITE)

    def attribute(self, session: Session, holder: Any, name: str) -> Any:
        if name in PROPERTIES:
            return session.apply(PROPERTIES[name], [holder])
        if type(holder) not in LAZY:
            return getattr(holder, name)
        if callable(getattr(holder.__class__, name, None)):
            return bound_method(holder, name)
        if name in _DESCRIBING:
            return getattr(described(holder), name)
        if name in ("device", "is_cpu", "is_cuda"):
            device = device_of(holder)
            return device if name == "device" else name == f"is_{device.type}"
        if is_pending(holder) and not hasattr(torch.Tensor, name):
            getattr(described(holder), name)  # It raises.
        return session.in_library(getattr, (holder, name), {}, None, is_harmless=True)

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        return callables.resolved(function, follow)

    def is_pure(self, value: Any) -> bool:
        return callables.is_pure(value)


def _in_torch(
    session: Session,
    function: Any,
    args: Sequence[Any],
    keywords: Keywords,
    refusal: Refusal | None,
) -> Any:
    _untapable.add(session)
    targets = writes.targets_of(function, args, keywords)
    is_harmless = not targets and writes.is_passive(function)
    function = writes.guarded(session, function) if targets else function
    return session.in_library(function, args, keywords, refusal, is_harmless=is_harmless)


def _is_quicker_in_torch(session: Session, tensors: Sequence[Any]) -> bool:
    if session.is_strict or any(map(is_pending, tensors)):
        return False
    axes = itertools.zip_longest(*(described(x).shape[::-1] for x in tensors), fillvalue=1)
    return math.prod(map(max, axes)) < SMALL


def _obstacle(tensors: Sequence[Any]) -> str | None:
    """Why no kernel should read these tensors, to follow the function's name. Or None."""
    if len(set(map(device_of, tensors))) != 1:
        return " of tensors on several devices"
    for tensor in (described(x) for x in tensors if not is_pending(x)):
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            return f" of a {type(tensor).__name__}"
        try:
            library(torch.Tensor).unwrap(tensor)
        except (TypeError, RuntimeError, BufferError) as error:
            return f" here: {error}"
    return " under a mode of torch's" if is_watched() else None


def _rule_for(function: Any, args: Sequence[Any], keywords: Keywords) -> Rule | str:
    """The rule for a call. If it has none, the reason, to follow the function's name."""
    if not (rule := rule_for(function)):
        return ""
    if function is operator.getitem and tensors_in(args[1]):
        rule = BY_TENSORS
    if "out" in keywords:
        return " with out="
    operands = operands_of(args, keywords)
    if not all(map(_is_operand, operands)):
        return " of complex tensors, or of objects other than tensors and numbers"
    tensors = tensors_in(operands)
    if torch.is_autocast_enabled(device := device_of(tensors[0]).type):
        # The tiny tensors are on the CPU, whose autocast widens other functions than CUDA's.
        has_halves = any(x.dtype in (torch.float16, torch.bfloat16) for x in tensors)
        if rule.autocasts or (has_halves and device != "cpu" and not rule.is_view):
            return " under autocast"
    return rule


def _is_operand(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return not described(value).is_complex()
    if type(value) is slice:
        return trust.holds_no_array((value.start, value.stop, value.step))
    return isinstance(value, np.integer | np.floating) or trust.holds_no_array(value)


def _with_numbers(
    session: Session, function: Any, args: Sequence[Any], keywords: Keywords
) -> tuple[Any, Any, Any]:
    """The call, with Python's numbers in the place of NumPy's scalars."""

    def number(value: Any) -> Any:
        is_scalar = isinstance(value, np.integer | np.floating)
        return session.real(value).item() if is_scalar else value

    args, keywords = map_arguments(number, object, (tuple(args), dict(keywords)))
    return function, args, keywords


DIALECT = _Torch()
