"""What is known of a tensor that is yet to be computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from warpfold.fusing import layouts
from warpfold.fusing.standins import Cell, Foreign, Owner
from warpfold.interop.steps import is_pending, known, leaves
from warpfold.tracing.traced import Traced


class Pending(Foreign):
    def __init__(self, meta: torch.Tensor, device: torch.device) -> None:
        #: It has no data, and is like the real one in all else but its device.
        self.meta, self.device, self.needs_gradient = meta, device, meta.requires_grad

    def finished(self, computed: torch.Tensor) -> torch.Tensor:
        wanted = self.meta.stride()
        if computed.requires_grad and not self.needs_gradient:
            computed = computed.detach()
        if computed.stride() == wanted or layouts.has_gaps(wanted, self.meta.shape):
            return computed
        if _long_axes(computed) == _long_axes(self.meta):
            return computed  # Only axes of length 1 differ.
        return computed.new_empty_strided(computed.shape, wanted).copy_(computed)


def _long_axes(tensor: torch.Tensor) -> list[int]:
    return [x for x, extent in zip(tensor.stride(), tensor.shape, strict=True) if extent > 1]


def pending_cell(
    owner: Owner, inner: Traced, strides: Sequence[int], device: torch.device, requires_grad: bool
) -> Cell:
    dtype = getattr(torch, inner.dtype.name)
    meta = torch.empty_strided(inner.shape, strides, dtype=dtype, device="meta")
    cell = Cell(owner, torch.Tensor, inner.dtype, inner.ndim)
    cell.inner, cell.strides = inner, tuple(strides)
    cell.foreign = Pending(meta.requires_grad_(requires_grad), device)
    return cell


def described(value: Any) -> torch.Tensor:
    """The real tensor, or for a pending one its twin on the meta device."""
    return value._cell.foreign.meta if is_pending(value) else known(value)


def device_of(value: Any) -> torch.device:
    return value._cell.foreign.device if is_pending(value) else described(value).device


def tensors_in(tree: Any) -> list[Any]:
    """The real and pending tensors inside nested containers."""
    return [x for x in leaves(tree) if isinstance(x, torch.Tensor)]
