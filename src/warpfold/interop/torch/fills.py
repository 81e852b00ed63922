"""`torch.zeros` and its kin, which give a pending tensor so that what is written to it is fused."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from warpfold.fusing import trust
from warpfold.fusing.effects import name_of
from warpfold.fusing.session import Session
from warpfold.fusing.standins import Cell, Fill, Keywords, Lazy
from warpfold.interop.steps import is_pending
from warpfold.interop.torch import is_watched, library
from warpfold.interop.torch.pending import Pending
from warpfold.tracing.primitives import coordinates

FILLS = frozenset((torch.zeros, torch.ones, torch.full, torch.arange))
FILLING_METHODS = frozenset(("new_zeros", "new_ones", "new_full"))


class _TensorFill(Fill):
    """A fill whose `value` is one number, or the positions of an `arange`."""

    make: Callable[[], torch.Tensor]

    def array(self, order: Any) -> Any:
        with torch.inference_mode(False):  # It may have been asked for outside that mode.
            return self.make()


def filled(session: Session, function: Any, args: Sequence[Any], keywords: Keywords) -> Lazy | None:
    """A pending tensor for the call. None unless that makes a plain, non-empty, real one."""
    args, keywords = session.pinned((tuple(args), dict(keywords)))
    given = [tuple(x) if type(x) in (list, torch.Size) else x for x in (*args, *keywords.values())]
    has_other_options = keywords.keys() - {"dtype", "device", "fill_value"}
    if session.as_numpy or has_other_options or is_watched() or not trust.holds_no_array((*given,)):
        return None
    try:
        device = torch.empty(0, device=keywords.get("device")).device
        fill, dtype = _fill(function, args, {**keywords, "device": "cpu"}, device)
    except (TypeError, ValueError, RuntimeError, BufferError):
        return None
    if device.type not in ("cpu", "cuda") or dtype.is_complex or not min(fill.shape, default=0):
        return None
    if session.tape:
        writer = session.tape.writer
        writer.require(f"{writer.call(_defaults)} == {writer.name(_defaults())}")
    cell = Cell(session, torch.Tensor, fill.value.dtype, len(fill.shape))
    meta = torch.empty(fill.shape, dtype=dtype, device="meta")
    cell.fill, cell.foreign, cell.strides = fill, Pending(meta, device), meta.stride()
    return session.recording.add(cell)


def _fill(
    function: Any, args: Sequence[Any], keywords: Keywords, device: torch.device
) -> tuple[Fill, torch.dtype]:
    if function is torch.arange:
        (length,), dtype = args, function(0, **keywords).dtype
        if type(length) is not int or dtype != torch.int64:
            raise TypeError("these are not positions")
        fill = _TensorFill(np.arange(length), (max(length, 0),))
        fill.make = functools.partial(torch.arange, length, device=device)
        return fill, dtype
    count = 1 if name_of(function).endswith("full") else len(args)
    unit, shape = function((), *args[count:], **keywords), torch.empty(*args[:count], device="meta")
    fill = _TensorFill(library(torch.Tensor).unwrap(unit), tuple(shape.shape))
    fill.make = functools.partial(
        torch.full, fill.shape, unit.item(), dtype=unit.dtype, device=device
    )
    return fill, unit.dtype


def _defaults() -> tuple[torch.dtype, torch.device]:
    return torch.get_default_dtype(), torch.empty(0).device


def ready_for_step(session: Session, tensors: Sequence[Any]) -> None:
    """Prepares the fills among a step's operands.

    Kernels give tensors only if they read one, so if all operands are fills they are made real.
    """
    cells = [x._cell for x in tensors if is_pending(x) and x._cell.fill]
    if len(cells) == len(tensors):
        session.real(tensors)
    for cell in cells:
        if cell.fill and cell.fill.value.ndim:
            cell.inner = coordinates(session.recording.trace, *cell.fill.shape)
