"""The normalising layers, and the distances of torch.nn.functional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.interop.torch.rules.common import formula, per_channel
from warpfold.interop.torch.rules.elementwise import clamp
from warpfold.interop.torch.rules.reductions import vector_norm
from warpfold.interop.torch.table import require


def _standardised(x: Any, axes: Sequence[int], eps: float) -> Any:
    mean, var = (f(x, tuple(axes), keepdims=True) for f in (np.mean, np.var))
    return (x - mean) * np.reciprocal(np.sqrt(var + eps))


def _affine(x: Any, weight: Any, bias: Any = None) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _channel_affine(x: Any, weight: Any, bias: Any) -> Any:
    return _affine(x, *(y if y is None else per_channel(y, x) for y in (weight, bias)))


def _with_own_shape(x: Any, normalized_shape: Sequence[int], *args: Any, **keywords: Any) -> Any:
    return (x, x.shape[-len(normalized_shape) :], *args), keywords


def _last_axes(x: Any, shape: Sequence[int]) -> tuple[int, ...]:
    if not shape or x.shape[-len(shape) :] != tuple(shape):
        raise ValueError("normalized_shape is not the end of the input's shape")
    return tuple(range(-len(shape), 0))


@formula("functional.layer_norm", prepare=_with_own_shape)
def layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    return _affine(_standardised(x, _last_axes(x, normalized_shape), eps), weight, bias)


@formula("rms_norm", prepare=_with_own_shape)
def rms_norm(x: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    square = (x * x).mean(_last_axes(x, normalized_shape), keepdims=True)
    eps = float(np.finfo(x.dtype).eps) if eps is None else eps
    return _affine(x * np.reciprocal(np.sqrt(square + eps)), weight)


def _with_one_group(x: Any, num_groups: int, *args: Any, **keywords: Any) -> Any:
    return (x, min(num_groups, 1), *args), keywords


@formula("functional.group_norm", prepare=_with_one_group)
def group_norm(
    x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, *x.shape[2:])
    require(groups.size > num_groups, "group_norm of one value for each group")
    normal = _standardised(groups, range(2, groups.ndim), eps)
    return _channel_affine(normal.reshape(x.shape), weight, bias)


def _by_channel(x: Any, axes: Sequence[int] | None, mean: Any, var: Any, eps: float) -> Any:
    """Standardises by the statistics over these axes, or for None by the running ones."""
    if axes is None:
        return (x - per_channel(mean, x)) * per_channel(np.reciprocal(np.sqrt(var + eps)), x)
    require(mean is None and var is None, "a norm that updates its running statistics")
    return _standardised(x, axes, eps)


@formula("functional.batch_norm", may_write=True)
def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = None,
    eps: float = 1e-5,
) -> Any:
    axes = (0, *range(2, x.ndim)) if training else None
    return _channel_affine(_by_channel(x, axes, running_mean, running_var, eps), weight, bias)


@formula("functional.instance_norm", may_write=True)
def instance_norm(
    x: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: Any = None,
    eps: float = 1e-5,
) -> Any:
    axes = range(2, x.ndim) if use_input_stats else None
    return _channel_affine(_by_channel(x, axes, running_mean, running_var, eps), weight, bias)


@formula("functional.normalize")
def normalize(x: Any, p: float = 2, dim: Any = 1, eps: float = 1e-12) -> Any:
    return x / clamp(vector_norm(x, p, dim, keepdim=True), eps)


@formula("cosine_similarity")
def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    x1, x2 = np.broadcast_arrays(x1, x2)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim if x1.ndim else ())


@formula("pairwise_distance")
def pairwise_distance(
    x1: Any, x2: Any, p: float = 2, eps: float = 1e-6, keepdim: bool = False
) -> Any:
    return vector_norm(x1 - x2 + eps, p, -1, keepdim)
