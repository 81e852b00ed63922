"""The reference for `wf.ewm`: at each element, the weighted moments of those up to it."""

import numpy as np

from fuzz.bounds import WIDE, Near, ulp, wide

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


def _deviations(x, shares):
    """Taken first from the heaviest element, so that no offset costs precision."""
    if x.size:
        x = np.where(shares > 0, x - np.take_along_axis(x, shares.argmax(2)[..., None], 2), 0)
    return np.where(shares > 0, x - np.vecdot(shares, x)[..., None], 0)


def _value_and_size(name, inputs, w, often, ddof):
    """The size has each element `often` times, and what may be lost in units of 2**-52."""
    whole = w.sum(2)
    shares = w / whole[..., None]
    if name in ("sum", "mean"):
        (x,), w = inputs, shares if name == "mean" else w
        lost = _LEAST * 2**52 * (1 + abs(x).max(2, initial=0)) * (1 + whole)
        return np.vecdot(w, x), np.vecdot(often * w, abs(x)) + lost
    each = [_deviations(x, shares) for x in inputs]
    squares = [d * d for d in each]
    largest = np.max([d.max(2, initial=0) for d in squares], 0)
    lost = np.where(largest * _LEAST > 1, np.inf, _LEAST * 2**52 * (1 + largest))
    sizes = [np.vecdot(often * shares, d) + lost for d in squares]
    value = np.where(whole > 0, np.vecdot(shares, each[0] * each[-1]), np.nan)
    if name == "corr":
        xx, yy = (np.vecdot(shares, d) for d in squares)
        size = np.where(xx * yy == 0, 0, sizes[0] / xx + sizes[1] / yy)
        return value / np.sqrt(xx * yy), np.where(size > 2**40, np.inf, size)
    # 1 less the sum of the squared shares, in a form that does not cancel.
    divisor = 2 * np.vecdot(shares[..., 1:], shares.cumsum(2)[..., :-1]) if ddof else 1
    value = np.where(divisor > 0, value / divisor, np.nan)
    size = np.where(divisor < _LEAST, np.inf, np.sqrt(sizes[0] * sizes[-1]) / divisor)
    if name == "std":
        return np.sqrt(value), np.fmin(size / np.sqrt(value), np.sqrt(size) * 2**26)
    return value, size


def statistic(
    name, inputs, taken, dtype, *, times=None, adjust=True, ignore_na=False, min_count=0, ddof=0,
    **rate,
):  # fmt: skip
    """At each element of each row, with the bound of docs/accuracy.md."""
    if name == "sum" and not adjust:
        raise ValueError("the weights sum to 1")
    decay, length = _decay(**rate), taken.shape[1]
    w, since, ages = _weights(taken, decay, times, adjust, ignore_na)
    if name == "sum":
        w = w * np.maximum(decay**since, _LEAST**8 * (decay > 0))[..., None]
    often = 1 / (1 - decay) + abs(np.arange(length)[:, None] - np.arange(length))
    if times is not None:  # A long step rounds as several short ones would.
        often = often + abs(ages[..., None] - ages[:, None])
    inputs = [np.where(w > 0, wide(rows)[:, None], 0) for rows in inputs]
    value, size = _value_and_size(name, inputs, w, often, ddof)
    value = np.where(taken.cumsum(1) < min_count, np.nan, value)
    slack = np.where(np.isfinite(value), 4 * 2**-52 * size + ulp(value, dtype) / 2, 0)
    return Near(value, slack, dtype)
