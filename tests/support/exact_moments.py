"""Weighted moments in exact arithmetic, the errors of warpfold's, and data that is hard on them."""

from fractions import Fraction

import ml_dtypes
import numpy as np

import warpfold as wf
from support.exact import square_root, ulps

OF_ONE = ["sum", "mean", "var", "std", "norm", "skew", "kurtosis"]
OF_TWO = ["cov", "corr"]


def _as_integers(values):
    """Python integers, and the one factor that they all lack."""
    listed = values if values.dtype.kind in "iu" else values.astype("f8")
    ratios = [x.as_integer_ratio() for x in listed.tolist()]
    scale = max(denominator for _, denominator in ratios)
    return np.array([n * (scale // d) for n, d in ratios], object), Fraction(1, scale)


def exact_moments(x, y, weights):
    """Each statistic's value, and the size in whose last place its error is measured."""
    (x, x_unit), (y, y_unit), (w, w_unit) = map(_as_integers, (x, y, weights))
    total = w.sum()
    dx, dy = x * total - w.dot(x), y * total - w.dot(y)

    def mean(terms):
        return Fraction(w.dot(terms), total)

    m2, m4, product = mean(dx**2), mean(dx**4), square_root(mean(dx**2) * mean(dy**2))
    variance, both = m2 * (x_unit / total) ** 2, x_unit * y_unit / total**2
    plain = {
        "sum": w.dot(x) * x_unit * w_unit,
        "mean": mean(x) * x_unit,
        "var": variance,
        "std": square_root(variance),
        "norm": square_root(w.dot(x**2) * x_unit**2 * w_unit),
    }
    return {name: (value, value) for name, value in plain.items()} | {
        "skew": tuple(mean(d**3) / (m2 * square_root(m2)) for d in (dx, abs(dx))),
        "kurtosis": (m4 / m2**2 - 3, max(m4 / m2**2, Fraction(3))),
        "cov": (mean(dx * dy) * both, product * both),
        "corr": (mean(dx * dy) / product, Fraction(1)),
    }


def error_in_ulps(got, value, size):
    if size == value or not np.isfinite(got):
        return ulps(got, value)
    info = ml_dtypes.finfo(got.dtype)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent = max(exponent - (size < Fraction(2) ** exponent), int(info.minexp))
    return float(abs(Fraction(float(got)) - value) / Fraction(2) ** (exponent - int(info.nmant)))


def worst_errors(x, y, weights, axis=1, names=OF_ONE, **options):
    """Each statistic's largest error in any row. With `axis=0` the rows are laid out as columns."""
    a, b, w = (v if axis or v is None else v.T.copy() for v in (x, y, weights))
    found = wf.reduce(a, names, axis, weights=w, **options)._asdict()
    found |= wf.reduce((a, b), OF_TWO, axis, weights=w, **options)._asdict()
    rows = list(map(exact_moments, x, y, np.ones(x.shape) if weights is None else weights))
    return {
        name: max(error_in_ulps(got, *row[name]) for got, row in zip(values, rows, strict=True))
        for name, values in found.items()
    }


def hard_rows(dtype, length, seed=0):
    """Rows of x, y and weights: offsets, outliers, trends and both ends of the dtype's range."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    eps, far = float(info.eps), 2.0 ** (info.maxexp * 6 // 10)
    noise, ramp = random.normal(size=length), np.linspace(0, 1, length)
    rows = [noise + 1, noise + 0.01 / eps, np.sort(noise) + 1, np.exp(4 * noise), ramp**3]
    rows += [(noise + 1) * far, (noise + 1) / far, 1 + eps * (noise > 2) + eps * (ramp == 0)]
    for at in (0, length // 3, length - 1):
        rows.append(np.where(np.arange(length) == at, 1 / eps, 0.1))
    x = np.array(rows)
    y = np.roll(x, 1, 0) * random.uniform(0.999, 1.001, x.shape)
    y[::3] = -0.3 * x[::3]
    uniform = random.uniform(0.1, 1, length)
    weights = [
        uniform,
        np.rint(3 * uniform - 0.5) + (ramp == 0),
        np.exp(8 * noise),
        eps ** (3 * ramp),
    ]
    weights += [eps ** (-3 * ramp), uniform * far, uniform / far]
    # Each kind of row meets each kind of weights as the seed goes up.
    w = np.array([weights[(at + seed) % len(weights)] for at in range(len(x))])
    w[x == 1 / eps] = eps**3 if seed % 2 else 1
    return x.astype(dtype), y.astype(dtype), w.astype(dtype)
