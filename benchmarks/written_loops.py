"""The parallel Numba loop that a careful user would write for each workload.

Sums may be reordered, so that they vectorise. Variances are float64 sums around a first element.
"""

import numba
import numpy as np

loop = numba.njit(parallel=True, fastmath={"reassoc", "contract"})
#: Where no element is NaN, minima and maxima vectorise too.
finite_loop = numba.njit(parallel=True, fastmath=True)


@loop
def total(x):
    found = x.dtype.type(0)
    for at in numba.prange(len(x)):
        found += x[at]
    return (found,)


@loop
def row_sums(x):
    out = np.empty(len(x), x.dtype)
    for row in numba.prange(len(x)):
        found, line = x.dtype.type(0), x[row]
        for at in range(len(line)):
            found += line[at]
        out[row] = found
    return (out,)


@loop
def _column_sums(x, parts):
    out = np.zeros((parts, x.shape[1]), x.dtype)
    for part in numba.prange(parts):
        found = out[part]
        for line in x[part * len(x) // parts : (part + 1) * len(x) // parts]:
            for at in range(len(line)):
                found[at] += line[at]
    return out


def column_sums(x):
    return (_column_sums(x, numba.get_num_threads()).sum(0),)


@loop
def sums_of_axes_1_and_3(x):
    out = np.zeros((x.shape[0], x.shape[2]), x.dtype)
    for first in numba.prange(len(x)):
        for plane in x[first]:
            for row in range(len(plane)):
                found, line = x.dtype.type(0), plane[row]
                for at in range(len(line)):
                    found += line[at]
                out[first, row] += found
    return (out,)


@finite_loop
def row_statistics(x):
    """Of each x[:, row]."""
    out, count = np.empty((4, x.shape[1]), x.dtype), x.shape[0] * x.shape[2]
    for row in numba.prange(x.shape[1]):
        low = high = x[0, row, 0]
        centre, rest, squares = np.float64(low), 0.0, 0.0
        for plane in range(len(x)):
            line = x[plane, row]
            for at in range(len(line)):
                rest += line[at] - centre
                squares += (line[at] - centre) ** 2
                low, high = min(low, line[at]), max(high, line[at])
        out[0, row], out[1, row] = centre + rest / count, squares / count - (rest / count) ** 2
        out[2, row], out[3, row] = low, high
    return out


def _column_moments(has_extremes, skips_nan):
    @(loop if skips_nan else finite_loop)
    def moments(x, parts):
        width = x.shape[1]
        centres = np.zeros(width) if skips_nan else x[0].astype(np.float64)
        sums, lows, highs = np.zeros((parts, 3, width)), x[:parts].copy(), x[:parts].copy()
        for part in numba.prange(parts):
            count, rest, squares = sums[part, 0], sums[part, 1], sums[part, 2]
            low, high = lows[part], highs[part]
            for line in x[part * len(x) // parts : (part + 1) * len(x) // parts]:
                for at in range(width):
                    deviation = line[at] - centres[at]
                    if skips_nan:
                        count[at] += deviation == deviation
                        deviation = deviation if deviation == deviation else 0.0
                    rest[at] += deviation
                    squares[at] += deviation * deviation
                    if has_extremes:
                        low[at], high[at] = min(low[at], line[at]), max(high[at], line[at])
        return centres, sums, lows, highs

    def statistics(x):
        centres, sums, lows, highs = moments(x.reshape(len(x), -1), numba.get_num_threads())
        count, rest, squares = sums.sum(0)
        count = count if skips_nan else len(x)
        mean, var = centres + rest / count, squares / count - (rest / count) ** 2
        extremes = (lows.min(0), highs.max(0)) if has_extremes else ()
        return mean, np.sqrt(var) if skips_nan else var, *extremes

    return statistics


@loop
def colour_moments(pixels):
    red = green = blue = red2 = green2 = blue2 = 0
    for at in numba.prange(len(pixels) // 3):
        r, g, b = (
            np.int32(pixels[3 * at]),
            np.int32(pixels[3 * at + 1]),
            np.int32(pixels[3 * at + 2]),
        )
        red += r
        green += g
        blue += b
        red2 += r * r
        green2 += g * g
        blue2 += b * b
    mean = np.array([red, green, blue]) / (len(pixels) // 3)
    return mean, np.array([red2, green2, blue2]) / (len(pixels) // 3) - mean**2


@loop
def row_argmax(x):
    out = np.empty(len(x), np.intp)
    for row in numba.prange(len(x)):
        out[row] = x[row].argmax()
    return (out,)


@loop
def squared_error(a, b, w):
    out = np.empty(len(a), a.dtype)
    for row in numba.prange(len(a)):
        found = a.dtype.type(0)
        for at in range(a.shape[1]):
            difference = a[row, at] - b[row, at]
            found += difference * difference * w[row, at]
        out[row] = found
    return (out,)


@finite_loop
def logsumexp(x):
    out = np.empty(len(x), x.dtype)
    for row in numba.prange(len(x)):
        line, peak, found = x[row], x[row, 0], x.dtype.type(0)
        for at in range(len(line)):
            peak = max(peak, line[at])
        for at in range(len(line)):
            found += np.exp(line[at] - peak)
        out[row] = np.log(found) + peak
    return (out,)


_FOUR, _TWO = ("mean", "var", "min", "max"), ("mean", "var")
#: By a workload's work and axis. Numba has no float16.
LOOPS = {
    (("sum",), None): total,
    (("sum",), 1): row_sums,
    (("sum",), 0): column_sums,
    (("sum",), (1, 3)): sums_of_axes_1_and_3,
    (_FOUR, 1): lambda x: tuple(row_statistics(x[None])),
    (_FOUR, 0): _column_moments(has_extremes=True, skips_nan=False),
    (_TWO, (0, 2, 3)): lambda x: tuple(row_statistics(x.reshape(*x.shape[:2], -1))[:2]),
    (_TWO, (0, 1, 2)): lambda x: colour_moments(x.reshape(-1)),
    (("nanmean", "nanstd"), 0): _column_moments(has_extremes=False, skips_nan=True),
    (_TWO, 0): _column_moments(has_extremes=False, skips_nan=False),
    (("argmax",), 1): row_argmax,
    ("weighted squared error", 1): squared_error,
    ("logsumexp", 1): logsumexp,
}
