"""The reference for `wf.ewm`: at each element, the weighted moments of those up to it."""

import numpy as np

from fuzz.bounds import WIDE, Near, ulp, wide
from fuzz.moments import centred, total

#: In float64, what is smaller may be lost, and what is over its inverse may overflow.
_LEAST = WIDE(2) ** -1000


def _decay(alpha=None, span=None, com=None, halflife=None):
    if halflife:
        return np.exp2(-1 / WIDE(halflife))
    return 1 - (WIDE(alpha) if alpha else 2 / WIDE(span + 1) if span else 1 / WIDE(com + 1))


def _weights(taken, decay, times, adjust, ignore_na):
    """By row, result and element, as of the last one taken. Then the time since that one."""
    length = taken.shape[1]
    steps = np.ones(length) if times is None else np.diff(times, prepend=times[:1])
    ages = np.cumsum(np.where(taken | (not ignore_na), wide(steps), 0), 1)
    last = np.maximum.accumulate(np.where(taken, ages, 0), 1)
    kept, own = decay ** np.diff(last, prepend=0), taken.astype(WIDE)
    if not adjust:
        new = 1 - decay if times is None else 1 - kept
        kept, own = kept / (kept + new), np.where(taken.cumsum(1) == 1, 1, new / (kept + new))
    is_later = np.tri(length, k=-1, dtype=bool)
    weights = np.cumprod(np.where(is_later & taken[..., None], kept[..., None], 1), 1)
    # A NaN stays however little it weighs.
    weights = np.maximum(weights * own[:, None], _LEAST**8 * (decay > 0))
    return np.where(~is_later.T & taken[:, None], weights, 0), ages - last, ages


def _value_and_size(name, x, y, w, often, ddof):
    """The size has each element `often` times, and what may be lost in units of 2**-52."""
    lost = _LEAST * 2**52 * (1 + np.maximum(abs(x), abs(y)).max(1, initial=0))
    whole = total(w)
    if name in ("sum", "mean"):
        over = whole if name == "mean" else 1
        return total(w * x) / over, total(often * w * abs(x)) / over + lost * (1 + whole)
    dx, dy = centred(x, w), centred(y, w)
    xx, yy, xy = (total(w * a * b) / whole for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    wide_x, wide_y = (
        total(often * w * a * a) / whole + lost * (1 + abs(a).max(1, initial=0)) for a in (dx, dy)
    )
    is_huge = np.maximum(abs(dx), abs(dy)).max(1, initial=0) ** 2 * _LEAST > 1
    if name == "corr":
        size = np.where(xx * yy == 0, 0, wide_x / xx + wide_y / yy)
        return xy / np.sqrt(xx * yy), np.where(is_huge | (size > 2**40), np.inf, size)
    # 1 less the sum of the squared shares, in a form that does not cancel.
    divisor = 2 * total(w[:, 1:] * np.cumsum(w, 1)[:, :-1]) / whole**2 if ddof else 1
    value, size = np.where(divisor > 0, xy / divisor, np.nan), np.sqrt(wide_x * wide_y) / divisor
    if name == "std":
        value, size = np.sqrt(value), np.minimum(size / np.sqrt(value), np.sqrt(size) * 2**26)
    return value, np.where(is_huge | (divisor > 0) & (divisor < _LEAST), np.inf, size)


def statistic(
    name, inputs, taken, dtype, *, times=None, adjust=True, ignore_na=False, min_count=0, ddof=0,
    **rate,
):  # fmt: skip
    """At each element of each row, with the bound of docs/accuracy.md."""
    if name == "sum" and not adjust:
        raise ValueError("the weights sum to 1")
    decay, (count, length) = _decay(**rate), taken.shape
    w, since, ages = _weights(taken, decay, times, adjust, ignore_na)
    if name == "sum":
        w = w * np.maximum(decay**since, _LEAST**8 * (decay > 0))[..., None]
    often = 1 / (1 - decay) + abs(np.arange(length)[:, None] - np.arange(length))
    if times is not None:  # A long step rounds as several short ones would.
        often = often + abs(ages[..., None] - ages[:, None])
    x, y = (np.where(w > 0, wide(rows)[:, None], 0) for rows in (inputs[0], inputs[-1]))
    by_result = (
        np.broadcast_to(z, w.shape).reshape(count * length, length) for z in (x, y, w, often)
    )
    value, size = (z.reshape(taken.shape) for z in _value_and_size(name, *by_result, ddof))
    slack = 4 * 2**-52 * size + ulp(value, dtype) / 2
    is_short = taken.cumsum(1) < min_count
    slack = np.where(np.isfinite(value) | np.isposinf(size) & np.isfinite(x + y).all(2), slack, 0)
    return Near(np.where(is_short, np.nan, value), np.where(is_short, 0, slack), dtype)
