"""The losses of torch.nn.functional. A call with `size_average` or `reduce` runs in torch."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.graph.dtypes import is_float
from warpfold.interop.torch.rules.activations import less_max, log_sigmoid, log_softmax
from warpfold.interop.torch.rules.common import detached, formula, per_channel, positions, widened
from warpfold.interop.torch.rules.elementwise import clamp, xlogy
from warpfold.interop.torch.table import Result, implements, require
from warpfold.tracing.primitives import fail_if

# The least logarithm in a binary cross entropy, and the least divisor in its gradient.
_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12


def _reduced(losses: Any, reduction: str, weight: Any = None) -> Any:
    losses = losses if weight is None else losses * weight
    return losses if reduction == "none" else getattr(losses, reduction)()


def _require_alike(x: Any, target: Any, *args: Any, **keywords: Any) -> None:
    """Refuses unequal shapes, since torch's warning about them must name the real ones."""
    require(x.shape == target.shape, "a loss of an input and a target of different shapes")


@formula("mse_loss", prepare=_require_alike)
def mse(x: Any, target: Any, *, reduction: str = "mean") -> Any:
    return _reduced(np.square(x - target), reduction)


@formula("l1_loss", prepare=_require_alike)
def l1(x: Any, target: Any, *, reduction: str = "mean") -> Any:
    return _reduced(abs(x - target), reduction)


def _huber(error: Any, delta: float) -> Any:
    return np.where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


@formula("huber_loss", prepare=_require_alike)
def huber(x: Any, target: Any, reduction: str = "mean", delta: float = 1) -> Any:
    return _reduced(_huber(x - target, delta), reduction)


@formula("smooth_l1_loss", prepare=_require_alike)
def smooth_l1(x: Any, target: Any, *, reduction: str = "mean", beta: float = 1) -> Any:
    return _reduced(_huber(x - target, beta) / beta if beta else abs(x - target), reduction)


@formula("functional.binary_cross_entropy", autocasts=True)
def binary_cross_entropy(
    x: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Any:
    for name, values in (("input", x), ("target", target)):
        message = f"all elements of {name} should be between 0 and 1"
        fail_if(~((values >= 0) & (values <= 1)), message, RuntimeError)
    # At the very ends the slope is that of a line, which adds nothing to the value.
    is_end, fixed = x * (1 - x) < _LEAST_VARIANCE, detached(x)
    line = np.where(is_end, (x - fixed) * detached(x - target) / _LEAST_VARIANCE, 0)
    x = np.where(is_end, fixed, x)
    hit, miss = (clamp(y, _LEAST_LOG) for y in (np.log(x), np.log1p(-x)))
    return _reduced((target - 1) * miss - target * hit + line, reduction, weight)


@formula("functional.binary_cross_entropy_with_logits")
def with_logits(
    x: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Any:
    hit = log_sigmoid(x) if pos_weight is None else log_sigmoid(x) * (1 + (pos_weight - 1) * target)
    return _reduced((1 - target) * x - hit, reduction, weight)


@formula("functional.kl_div")
def kl_div(x: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Any:
    terms = np.exp(target) * (target - x) if log_target else xlogy(target, target) - target * x
    if reduction == "batchmean":
        return terms.sum() / (len(x) if x.ndim else 1)
    return _reduced(terms, reduction)


class _Classes:
    """The target class of each sample. It is picked by a mask, so it needs no gather."""

    def __init__(self, x: Any, target: Any, weight: Any, ignore_index: int) -> None:
        self.axis = min(x.ndim - 1, 1)
        target = target.astype(np.int64)
        self._is_used = target != ignore_index
        is_outside = (target < 0) | (target >= x.shape[self.axis])
        fail_if(self._is_used & is_outside, "Target is out of bounds.", IndexError)
        places = positions(x, self.axis)
        self._is_own = places == np.expand_dims(target, self.axis).astype(places.dtype)
        self.weights = x.dtype.type(1)
        if weight is not None:
            self.weights = self.picked(per_channel(weight, x))

    def picked(self, x: Any) -> Any:
        return np.where(self._is_own, x, 0).sum(self.axis)

    def reduced(self, losses: Any, reduction: str) -> Any:
        losses = np.where(self._is_used, losses, 0)
        if reduction == "mean":
            return losses.sum() / np.where(self._is_used, self.weights, 0).sum()
        return _reduced(losses, reduction)


@implements("functional.nll_loss")
def nll(
    result: Result,
    x: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Any:
    x, weight = widened((x, weight), result.dtype)
    classes = _Classes(x, target, weight, ignore_index)
    return classes.reduced(-classes.picked(x) * classes.weights, reduction)


@implements("functional.cross_entropy")
def cross_entropy(
    result: Result,
    x: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Any:
    x, weight = widened((x, weight), result.dtype)
    axis, smoothing = min(x.ndim - 1, 1), max(label_smoothing, 0)
    logs, share = log_softmax(x, axis), smoothing / x.shape[axis]
    logs = logs if weight is None else logs * per_channel(weight, x)
    if is_float(target.dtype):
        target = widened(target, result.dtype) * (1 - smoothing) + share
        return _reduced(-(logs * target).sum(axis), reduction)
    classes, shifted = _Classes(x, target, weight, ignore_index), less_max(x, (axis,))
    # Picked before the logarithm is subtracted, it shares its walk of the row with the sum.
    total = np.exp(shifted).sum(axis, keepdims=True).squeeze(axis)
    losses = (np.log(total) - classes.picked(shifted)) * classes.weights
    if smoothing:
        losses = (1 - smoothing) * losses - share * logs.sum(axis)
    return classes.reduced(losses, reduction)
