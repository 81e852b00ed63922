"""Functions that join, repeat, shift or overwrite parts of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from warpfold.interop.torch.rules.common import formula
from warpfold.interop.torch.rules.views import require_basic
from warpfold.interop.torch.table import Result, implements, require
from warpfold.tracing.traced import Traced

_PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _joining(join: Any) -> Any:
    def rule(result: Result, tensors: Sequence[Traced], *args: int, **keywords: int) -> Any:
        return join([x.astype(result.dtype) for x in tensors], *args, *keywords.values())

    return rule


implements("cat concat concatenate")(_joining(np.concatenate))
for _name in ("stack", "hstack", "vstack", "dstack", "column_stack"):
    implements(_name)(_joining(getattr(np, _name)))


def _listed(args: Sequence[Any], keywords: dict[str, Any]) -> tuple[int, ...]:
    """Numbers that may come one by one, or as one sequence."""
    given = (*args, *keywords.values())
    return given if isinstance(given[0], int) else tuple(given[0])


def _with_few_repeats(x: Any, *args: Any, **keywords: Any) -> Any:
    return (x, [min(n, 2) for n in _listed(args, keywords)]), {}


implements("flip")(lambda r, x, *args, **named: np.flip(x, _listed(args, named)))
implements("fliplr")(lambda result, x: np.fliplr(x))
implements("flipud")(lambda result, x: np.flipud(x))
implements("roll")(
    lambda result, x, shifts, dims=(): np.roll(x, shifts, None if dims in ((), []) else dims)
)
implements("tril")(lambda result, x, diagonal=0: np.tril(x, diagonal))
implements("triu")(lambda result, x, diagonal=0: np.triu(x, diagonal))
implements("repeat tile", prepare=_with_few_repeats)(
    lambda result, x, *args, **named: np.tile(x, _listed(args, named))
)


def _with_one_count(x: Any, repeats: Any = None, dim: int | None = None) -> Any:
    require(type(repeats) is int, "repeat_interleave with a count for each element")
    return (x, min(repeats, 2), dim), {}


@implements("repeat_interleave", prepare=_with_one_count)
def repeat_interleave(result: Result, x: Any, repeats: int, dim: int | None = None) -> Any:
    return np.repeat(x, repeats, dim)


@formula("diff")
def diff(x: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    parts = [y for y in (prepend, x, append) if y is not None]
    return np.diff(np.concatenate(parts, dim) if len(parts) > 1 and n else x, n, dim)


def _with_thin_pad(x: Any, pad: Sequence[int], *args: Any, **keywords: Any) -> Any:
    require(min(pad, default=0) >= 0, "a negative padding")
    return (x, [min(n, 1) for n in pad], *args), keywords


@implements("functional.pad", prepare=_with_thin_pad)
def pad(
    result: Result, x: Any, pad: Sequence[int], mode: str = "constant", value: Any = None
) -> Any:
    pairs = [*zip(pad[::2], pad[1::2], strict=True)]
    widths = [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
    if mode == "constant":
        return np.pad(x, widths, constant_values=0 if value is None else value)
    for length, pair in zip(x.shape, widths, strict=True):
        if mode != "replicate" and max(pair) > length - (mode == "reflect"):
            raise ValueError("the padding is wider than the tensor")
    return np.pad(x, widths, _PAD_MODES[mode])  # type: ignore[call-overload]


def with_item(tensor: torch.Tensor, key: Any, value: Any) -> torch.Tensor:
    """What `tensor[key] = value` leaves."""
    result = tensor.clone()
    result[key] = value
    return result


def _to_every_element(x: Any, key: Any, value: Any) -> Any:
    is_tensor = isinstance(value, torch.Tensor)
    require(is_tensor or isinstance(value, int | float), "an assignment of a list")
    if isinstance(key, torch.Tensor):
        is_one_value = not is_tensor or (value.dtype == x.dtype and not value.ndim)
        require(
            key.dtype == torch.bool and is_one_value,
            "an assignment at indices, or of several values",
        )
        return None
    require_basic(x, key)
    return (x, ..., value[(0,) * value.ndim] if is_tensor else value), {}


@implements("", with_item, prepare=_to_every_element)
def assign(result: Result, x: Any, key: Any, value: Any) -> Any:
    copy = x.__copy__()
    copy[key] = value
    # What is overwritten whole must still get a gradient, of zeros.
    is_whole = not isinstance(key, Traced) and x[key].size == x.size
    return np.where(True, copy, x) if result.needs_gradient and is_whole else copy
