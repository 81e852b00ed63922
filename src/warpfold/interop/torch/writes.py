"""Which of torch's calls write, and how a write to a pending tensor is recorded."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Sequence
from typing import Any

import torch

from warpfold.fusing.effects import IN_PLACE, name_of, positional_names, written
from warpfold.fusing.session import Session
from warpfold.fusing.standins import Keywords, Method
from warpfold.interop.steps import is_pending
from warpfold.interop.torch.autograd import keep_for_backward
from warpfold.interop.torch.pending import Pending, tensors_in
from warpfold.interop.torch.rules.joins import with_item

#: Parts of the names of calls that write, run other code or hand out memory, and do not show it.
_ACTIVE = """backward batch_norm data_ptr embedding fake_quant grad hook instance_norm rrelu
storage""".split()  # noqa: SIM905
#: Their names end as those of the methods that write do.
_BITWISE = (operator.and_, operator.or_)
_ASSIGNING = (Method("fill_"), Method("copy_"))


def is_passive(function: Any) -> bool:
    """Whether the function runs no other code, and writes to no tensors but its `targets_of`."""
    name = name_of(function)
    return not (name.startswith("_") or any(x in name for x in _ACTIVE))


def targets_of(function: Any, args: Sequence[Any], keywords: Keywords) -> list[Any]:
    """The tensors that a call writes to."""
    name = name_of(function)
    is_marked = name.endswith("_") and not name.endswith("__") and function not in _BITWISE
    if is_marked or without_writing(function, args, keywords):
        return tensors_in([*args, *keywords.values()][:1])
    is_torchs = type(function) is Method and hasattr(torch.Tensor, name)
    return tensors_in(keywords.get("out") if is_torchs else written(function, args, keywords))


def guarded(session: Session, function: Any) -> Any:
    """Wraps a write, so that it spoils no fused backward pass and no argument of `explain`."""

    def write(*args: Any, **keywords: Any) -> Any:
        for target in targets_of(function, args, keywords):
            if name_of(function) != "requires_grad_":
                keep_for_backward(target)
            if session.observer and any(_share(target, x) for x in session.foreign_arguments):
                session.observer.undo_later(
                    functools.partial(target.data.copy_, target.data.clone())
                )
        return function(*args, **keywords)

    write.__name__, write.__module__ = name_of(function), "torch"
    return write


def _share(tensor: torch.Tensor, other: Any) -> bool:
    is_dense = isinstance(other, torch.Tensor) and other.layout is torch.strided
    return is_dense and tensor.untyped_storage() is other.untyped_storage()


def without_writing(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """For a write, the call that returns the new value of its target. Or else None."""
    name = name_of(function)
    if function in IN_PLACE:
        return IN_PLACE[function], args, keywords
    if function is operator.setitem:
        return with_item, args, keywords
    if function == Method("zero_"):
        return with_item, (*args, ..., 0), keywords
    if function in _ASSIGNING and len(args) == 2:
        # Of those that are valid, `fill_` takes no axes and `copy_` no more than it has.
        rank = getattr(args[1], "ndim", 0)
        if rank <= (args[0].ndim if name == "copy_" else 0):
            return with_item, (args[0], ..., args[1]), keywords
    if args and name.endswith("_") and not name.startswith("_") and hasattr(torch.Tensor, name):
        return Method(name[:-1]), args, keywords
    if type(function) is types.FunctionType and args:
        named = dict(zip(positional_names(function)[1:], args[1:], strict=False), **keywords)
        if named.get("inplace"):
            return function, args[:1], named | {"inplace": False}
    return None


def is_alone(session: Session, target: Any) -> bool:
    """Whether it is pending, and no other tensor can share its memory."""
    if not is_pending(target) or target._cell.view:
        return False
    return not any(x.view and x.root is target._cell for x in session.recording.pending())


def replace(target: Any, result: Any) -> bool:
    """Gives a pending tensor the values of another, if a write in place would do no more."""
    if not (is_pending(target) and is_pending(result)) or result._cell.view:
        return False
    cell, new = target._cell, result._cell
    meta, like = cell.foreign.meta, new.foreign.meta
    if meta.shape != like.shape or not torch.can_cast(like.dtype, meta.dtype):
        return False
    if meta.requires_grad and not like.requires_grad:  # As for `gt_`, which keeps its history.
        return False
    cell.inner, cell.fill = new.inner.astype(cell.dtype), None
    cell.foreign = Pending(meta.detach().requires_grad_(like.requires_grad), cell.foreign.device)
    return True
