"""Activation functions. Each comparison is the one that gives torch's gradient at the kink."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from warpfold.interop.torch.rules.common import axes_of, detached, formula, per_channel
from warpfold.interop.torch.rules.elementwise import normal_cdf
from warpfold.interop.torch.table import implements, require

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@formula("sigmoid expit")
def sigmoid(x: Any) -> Any:
    # The exponential must not overflow, and abs(x) would have no slope at 0.
    small = np.exp(np.where(x < 0, x, -x))
    return np.where(x < 0, small, 1) / (1 + small)


@formula("logsigmoid")
def log_sigmoid(x: Any) -> Any:
    return np.where(x < 0, x, 0) - np.log1p(np.exp(np.where(x < 0, x, -x)))


@formula("gelu")
def gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return x * normal_cdf(x)
    return x * sigmoid(x * (1 + 0.044715 * x * x) * math.sqrt(8 / math.pi))


@formula("softplus")
def softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    return np.where(x * beta > threshold, x, -log_sigmoid(x * -beta) / beta)


@formula("elu")
def elu(x: Any, alpha: float = 1, inplace: bool = False) -> Any:
    return np.where(x <= 0, np.expm1(x) * alpha, x)


@formula("hardtanh")
def hardtanh(x: Any, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Any:
    low, high = x.dtype.type(min_val), x.dtype.type(max_val)
    return np.where(x <= low, low, np.where(x >= high, high, x))


@formula("hardsigmoid")
def hardsigmoid(x: Any, inplace: bool = False) -> Any:
    return np.where(abs(x) < 3, (x + 3) / 6, np.heaviside(x, 0))


@formula("leaky_relu")
def leaky_relu(x: Any, negative_slope: Any = 0.01, inplace: bool = False) -> Any:
    return np.where(x > 0, x, x * negative_slope)


@formula("prelu", autocasts=True)
def prelu(x: Any, weight: Any) -> Any:
    return leaky_relu(x, per_channel(weight, x) if weight.size > 1 else weight.reshape(()))


formula("relu")(lambda x, inplace=False: np.where(x <= 0, 0, x))
formula("relu6")(lambda x, inplace=False: hardtanh(x, 0, 6))
formula("threshold")(lambda x, threshold, value, inplace=False: np.where(x <= threshold, value, x))
formula("silu")(lambda x, inplace=False: x * sigmoid(x))
formula("mish")(lambda x, inplace=False: x * np.tanh(-log_sigmoid(-x)))
formula("selu")(lambda x, inplace=False: elu(x, _SELU_ALPHA) * _SELU_SCALE)
formula("celu")(lambda x, alpha=1, inplace=False: np.where(x <= 0, np.expm1(x / alpha) * alpha, x))
formula("hardswish")(lambda x, inplace=False: x * hardsigmoid(x))
formula("softsign")(lambda x: x / (1 + abs(x)))
formula("tanhshrink")(lambda x: x - np.tanh(x))
formula("hardshrink")(lambda x, lambd=0.5: np.where(abs(x) <= lambd, 0, x))
formula("softshrink")(lambda x, lambd=0.5: np.where(abs(x) <= lambd, 0, x - np.sign(x) * lambd))


def _with_even_length(x: torch.Tensor, dim: int = -1) -> Any:
    return (x.narrow(dim, 0, x.shape[dim] // 2 * 2), dim), {}


@formula("glu", prepare=_with_even_length)
def glu(x: Any, dim: int = -1) -> Any:
    value, gate = np.split(x, 2, dim)
    return value * sigmoid(gate)


def less_max(x: Any, axes: tuple[int, ...]) -> Any:
    """`x` less its maximum. A softmax does not depend on that shift, so it has no gradient."""
    return x - detached(x).max(axes, keepdims=True)


def _require_dim(x: Any, dim: Any = None, *args: Any, **keywords: Any) -> None:
    require(dim is not None or "axis" in keywords, "a softmax with no dim")


@formula("softmax", prepare=_require_dim)
def softmax(x: Any, dim: int, dtype: Any = None, *, _stacklevel: int = 0) -> Any:
    terms = np.exp(less_max(x, axes_of(x, dim)))
    return terms / terms.sum(axes_of(x, dim), keepdims=True)


@formula("log_softmax", prepare=_require_dim)
def log_softmax(x: Any, dim: int, dtype: Any = None, *, _stacklevel: int = 0) -> Any:
    shifted = less_max(x, axes_of(x, dim))
    return shifted - np.log(np.exp(shifted).sum(axes_of(x, dim), keepdims=True))


formula("softmin", prepare=_require_dim)(lambda x, *args, **named: softmax(-x, *args, **named))


def _require_no_drops(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> None:
    """Refuses a dropout that drops, which would use up random numbers on the tiny tensors."""
    require(not (training and p), "dropout in training")


implements("functional.dropout", prepare=_require_no_drops)(lambda result, x, *args, **keywords: x)
