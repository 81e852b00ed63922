"""Reductions, sums of products and scans."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from warpfold.frontends.numpy.linalg import norm
from warpfold.frontends.numpy.reductions import logsumexp
from warpfold.interop.torch.rules.common import axes_of, detached, formula, positions, widened
from warpfold.interop.torch.rules.elementwise import power
from warpfold.interop.torch.table import Result, implements, require
from warpfold.tracing.traced import Traced


def _reducing(
    function: Any,
    result: Result,
    x: Any,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Any:
    return function(x.astype(result.dtype), axes_of(x, dim), keepdims=keepdim)


_function: Any
for _function in (np.sum, np.mean, np.prod, np.nansum, np.nanmean, np.amax, np.amin, logsumexp):
    implements(_function.__name__)(functools.partial(_reducing, _function))


def _truth(function: Any, result: Result, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """`any` or `all`. Unlike in other reductions, `dim=()` means no axes."""
    return function(x, () if dim in ((), []) else axes_of(x, dim), keepdims=keepdim)


implements("any")(functools.partial(_truth, np.any))
implements("all")(functools.partial(_truth, np.all))
implements("count_nonzero")(lambda result, x, dim=None: np.count_nonzero(x, axes_of(x, dim)))


def _spread(
    functions: Any,
    x: Any,
    dim: Any = None,
    unbiased: Any = True,
    keepdim: bool = False,
    *,
    correction: Any = None,
) -> Any:
    if type(dim) is bool:
        dim, unbiased = None, dim
    ddof, axes = int(unbiased) if correction is None else correction, axes_of(x, dim)
    spread, *mean = functions
    return [
        spread(x, axes, ddof=ddof, keepdims=keepdim),
        *(f(x, axes, keepdims=keepdim) for f in mean),
    ]


for _function in (np.var, np.std):
    formula(_function.__name__)(functools.partial(_spread, [_function]))
    formula(f"{_function.__name__}_mean")(functools.partial(_spread, [_function, np.mean]))


def _position(name: str, result: Result, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return getattr(detached(x), f"arg{name}")(dim if x.ndim else None, keepdims=keepdim)


def _extreme(
    name: str, result: Result, x: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None
) -> Any:
    if isinstance(other := dim if other is None else other, Traced):
        return getattr(np, f"{name}imum")(*widened((x, other), result.dtype))
    if dim is None:
        return getattr(x, name)()
    index = _position(name, result, x, dim, keepdim=True)
    if result.needs_gradient and x.ndim:  # Of equal elements, the one at the index gets all of it.
        places = positions(x, dim)
        value = x.sum(dim, keepdims=keepdim, where=places == index.astype(places.dtype))
    else:
        value = getattr(x, name)(axes_of(x, dim), keepdims=keepdim)
    return value, index.reshape(value.shape)


def _running_extreme(ufunc: np.ufunc, result: Result, x: Any, dim: int) -> Any:
    require(not result.needs_gradient, "the gradient of cummax or cummin")
    value = ufunc.accumulate(line := np.atleast_1d(x), dim)
    index = np.maximum.accumulate(
        np.where((line == value) | (line != line), positions(line, dim), 0), dim
    )
    return value.reshape(x.shape), index.reshape(x.shape)


for _name in ("min", "max"):
    implements(_name)(functools.partial(_extreme, _name))
    implements(f"arg{_name}")(functools.partial(_position, _name))
    implements(f"cum{_name}")(functools.partial(_running_extreme, getattr(np, f"{_name}imum")))


@implements("aminmax")
def aminmax(result: Result, x: Any, *, dim: Any = None, keepdim: bool = False) -> Any:
    return [_reducing(function, result, x, dim, keepdim) for function in (np.min, np.max)]


def _scanning(ufunc: np.ufunc, result: Result, x: Any, dim: int, *, dtype: Any = None) -> Any:
    line = widened(np.atleast_1d(x).astype(result.dtype), result.dtype)
    return ufunc.accumulate(line, dim).reshape(x.shape)


for _name, _function in (("sum", np.add), ("prod", np.multiply)):
    implements(f"cum{_name}")(functools.partial(_scanning, _function))
implements("logcumsumexp")(functools.partial(_scanning, np.logaddexp))


@formula("vector_norm")
def vector_norm(
    x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    axes = axes_of(x, dim)
    if ord == 2:
        return norm(x, None, axes, keepdim)
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdim)
    require(ord != 0, "a norm of order 0")
    total = power(abs(x), ord).sum(axes, keepdims=keepdim)
    return power(total, 1 / ord)


@formula("Tensor.norm torch.norm")
def any_norm(
    x: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    require(p != "nuc", "the nuclear norm")
    return vector_norm(x, 2 if p in ("fro", None) else p, dim, keepdim)


@formula("linalg.norm")
def linalg_norm(
    x: Any, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    require(ord in (None, "fro") or len(axes_of(x, dim)) == 1, f"the matrix norm of order {ord}")
    return any_norm(x, ord, dim, keepdim)


formula("dist")(lambda x, other, p=2: vector_norm(x - other, p))
formula("outer ger")(lambda x, vec2: x[:, None] * vec2)
formula("vecdot", autocasts=True)(lambda x, y, *, dim=-1: (x * y).sum(dim))


def _require_vector(x: Any, other: Any) -> None:
    require(1 in (x.ndim, other.ndim), "a product of matrices")


@formula("matmul mv dot vdot", operator.matmul, prepare=_require_vector, autocasts=True)
def matmul(x: Any, other: Any) -> Any:
    return x @ other


def _require_no_matrices(equation: Any, *operands: Any) -> None:
    """Refuses an einsum in which no operand has every index, since BLAS is quicker."""
    require(isinstance(equation, str), "einsum with lists of indices")
    terms = [set(x) - {" "} for x in equation.partition("->")[0].split(",")]
    require(set().union(*terms) in terms, "a product of matrices")


@formula("einsum", prepare=_require_no_matrices, autocasts=True)
def einsum(equation: str, *operands: Any) -> Any:
    return np.einsum(equation, *(operands if isinstance(operands[0], Traced) else operands[0]))
