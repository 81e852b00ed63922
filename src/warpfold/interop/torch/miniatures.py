"""Cheap tensors to ask torch about a call: tiny ones, or ones with no data."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from warpfold.fusing import layouts
from warpfold.interop.torch.pending import described

# Some of torch's functions treat these lengths apart.
_KEPT_LENGTHS = (0, 1, 2, 3)


class Shrinker:
    """Makes the arrays of one call tiny. Lengths that differed still do, so torch's checks hold."""

    def __init__(self, arrays: Iterable[Any]) -> None:
        lengths = sorted({n for x in arrays for n in x.shape}.union(_KEPT_LENGTHS))
        self._lengths = {length: rank for rank, length in enumerate(lengths)}

    def __call__(self, array: Any) -> Any:
        """A tiny array of this layout, whose values suit probabilities, divisors and indices."""
        shape = [self._lengths[n] for n in array.shape]
        if not isinstance(array, torch.Tensor):
            return np.ones(shape, array.dtype)
        like = described(array)
        stored = tuple(n if x else min(n, 1) for n, x in zip(shape, like.stride(), strict=True))
        # Of two axes with one stride, torch takes the longer for the outer.
        order = sorted(range(like.ndim), key=lambda at: (-like.stride(at), -shape[at]))
        strides = layouts.dense(stored, order)
        made = torch.empty_strided(stored, strides, dtype=like.dtype, device="cpu")
        made = made.fill_(0.5 if like.is_floating_point() else 1).expand(shape).detach()
        return made.requires_grad_(like.requires_grad)


def without_data(tensor: Any) -> torch.Tensor:
    like = described(tensor)
    meta = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device="meta")
    return meta.requires_grad_(like.requires_grad)


def unobserved(has_gradient: bool) -> Any:
    """Hides what a call on tiny tensors saves for autograd, which `checkpoint` would count."""
    if not has_gradient:
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda x: x)
