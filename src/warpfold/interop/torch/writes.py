"""Which of torch's calls write, and how a write to a pending tensor is recorded."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections.abc import Sequence
from typing import Any

import torch

from warpfold.fusing.effects import IN_PLACE, name_of
from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Keywords, Method
from warpfold.interop.torch.table import rule_for

#: Parts of the names of calls that write, run other code or hand out memory, and do not show it.
_ACTIVE = ("backward", "data_ptr", "embedding", "grad", "hook", "norm", "observer", "storage")


def with_item(tensor: torch.Tensor, key: Any, value: Any) -> torch.Tensor:
    result = tensor.clone()
    result[key] = value
    return result


def is_harmless(function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
    """Whether a step that runs in torch writes to no tensor."""
    name = name_of(function)
    is_marked = name.startswith(("__i", "__set")) or (name.endswith("_") and name[:2] != "__")
    if is_marked or "out" in keywords or without_writing(function, args, keywords):
        return False
    return bool(rule_for(function)) or not any(x in name for x in _ACTIVE)


def _is_asked_in_place(function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
    if type(function) is not types.FunctionType:
        return bool(keywords.get("inplace"))
    given = dict(zip(_parameters(function), args, strict=False), **keywords)
    return bool(given.get("inplace"))


@functools.lru_cache(maxsize=1024)
def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def without_writing(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """The call that gives what this one leaves in its first argument. None if there is none."""
    name = name_of(function)
    if function in IN_PLACE:
        return IN_PLACE[function], args, keywords
    if function is operator.setitem:
        return with_item, args, keywords
    if type(function) is Method and name.endswith("_") and not name.startswith("_"):
        return Method(name[:-1]), args, keywords
    if _is_asked_in_place(function, args, keywords):
        named = dict(zip(_parameters(function)[1:], args[1:], strict=False), **keywords)
        return function, args[:1], named | {"inplace": False}
    return None


def is_alone(session: Session, target: Any) -> bool:
    """Whether it is pending, and no other tensor can share its memory."""
    if type(target) not in LAZY or target._cell.value is not None or target._cell.view:
        return False
    return not any(x.view and x.root is target._cell for x in session.recording.pending())


def replace(target: Any, result: Any) -> bool:
    """Gives a pending tensor the values of another, if a write in place would do no more."""
    cell, new = target._cell, result._cell if type(result) in LAZY else None
    if cell.value is not None or new is None or new.value is not None or new.view:
        return False
    meta, like = cell.foreign.meta, new.foreign.meta
    if meta.shape != like.shape or not torch.can_cast(like.dtype, meta.dtype):
        return False
    cell.inner = new.inner.astype(cell.dtype)
    cell.foreign = type(cell.foreign)(
        meta.detach().requires_grad_(like.requires_grad), cell.foreign.device
    )
    return True
