"""Fits the polynomials of the elementary functions, and prints the module that holds them.

    python tools/fit_polynomials.py > src/warpfold/lower/elementary/coefficients.py

Each fit minimises the largest relative error of the function that the polynomial is part of, by
Lawson's reweighted least squares. The coefficients are then rounded one at a time, lowest first,
and the rest are fitted again to make up for each rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 100

NODES = 200
REWEIGHTINGS = 30
PRECISION = {"f32": 24, "f64": 53}

HEADER = '''"""Minimax polynomials, lowest power first. Written by tools/fit_polynomials.py.

Each comment gives the identity that P approximates, and the relative error of its left side.
"""

from warpfold.ir.types import ScalarType, f32, f64

Polynomials = dict[ScalarType, tuple[float, ...]]'''


class Fit(NamedTuple):
    """function(x) = head(x) + factor(x) * P(x**power), for x from low to high."""

    name: str
    identity: str
    function: Callable
    head: Callable
    factor: Callable
    power: int
    low: float
    high: float
    degrees: dict[str, int]


def exp2(x):
    return 2**x


def log_ratio(s):
    return 2 * mp.atanh(s)


def scaled_erfc(t):
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def odd(name, function, high, **degrees):
    identity = f"{name.lower()}(x) = x + x^3 P(x^2)"
    return Fit(name, identity, function, lambda x: x, lambda x: x**3, 2, 0, high, degrees)


# The intervals are a little wider than the exact reductions give, since those round.
FITS = [
    Fit("EXP", "exp(x) = 1 + x P(x)",
        mp.exp, lambda x: 1, lambda x: x, 1, -0.6932, 0.6932, {"f32": 6, "f64": 12}),
    Fit("EXP2", "2^x = 1 + x P(x)",
        exp2, lambda x: 1, lambda x: x, 1, -0.5, 0.5, {"f32": 5, "f64": 10}),
    Fit("SHORT_EXP2", "2^x = 1 + x P(x)",
        exp2, lambda x: 1, lambda x: x, 1, -0.5, 0.5, {"f64": 6}),
    Fit("EXPM1", "expm1(x) = x + x^2 P(x)",
        mp.expm1, lambda x: x, lambda x: x**2, 1, -0.3466, 0.3466, {"f32": 4, "f64": 10}),
    Fit("LOG1P", "log1p(x) = x + x^2 P(x)",
        mp.log1p, lambda x: x, lambda x: x**2, 1, -0.2929, 0.4143, {"f32": 7}),
    Fit("LOG_RATIO", "log((1 + x) / (1 - x)) = 2 x + x^3 P(x^2)",
        log_ratio, lambda x: 2 * x, lambda x: x**3, 2, 0, 0.1716, {"f64": 6}),
    Fit("LONG_LOG_RATIO", "log((1 + x) / (1 - x)) = 2 x + 2/3 x^3 + x^5 P(x^2)",
        log_ratio, lambda x: 2 * x + 2 * x**3 / 3, lambda x: x**5, 2, 0, 0.1716, {"f64": 7}),
    Fit("CBRT", "cbrt(x) = P(x)",
        mp.cbrt, lambda x: 0, lambda x: 1, 1, 0.7071, 1.4143, {"f32": 4}),
    Fit("COS", "cos(x) = 1 + x^2 P(x^2)",
        mp.cos, lambda x: 1, lambda x: x**2, 2, 0, 0.792, {"f32": 3, "f64": 6}),
    odd("SIN", mp.sin, 0.792, f32=2, f64=5),
    odd("ASIN", mp.asin, 0.5, f32=4, f64=11),
    odd("ATAN", mp.atan, 1, f32=7, f64=19),
    Fit("ERF", "erf(x) = x + x P(x^2)",
        mp.erf, lambda x: x, lambda x: x, 2, 0, 1, {"f32": 6, "f64": 12}),
    Fit("ERFC", "(1 + 2 y) exp(y^2) erfc(y) = 1 + P(x), where x = (y - 3) / (y + 3),",
        scaled_erfc, lambda x: 1, lambda x: 1, 1, -1, 0.807, {"f32": 10, "f64": 22}),
]  # fmt: skip


def solve(fit, degree, precision):
    """The coefficients, and the largest relative error that they leave."""
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi((n + mp.mpf(0.5)) / NODES) for n in range(NODES)]
    targets = [1 - fit.head(x) / fit.function(x) for x in nodes]
    scales = [fit.factor(x) / fit.function(x) for x in nodes]
    rows = [
        [scale * x ** (fit.power * n) for n in range(degree + 1)]
        for x, scale in zip(nodes, scales, strict=True)
    ]
    columns = list(zip(*rows, strict=True))

    def normal_equations(weights):
        weighted = [[w * x for w, x in zip(weights, column, strict=True)] for column in columns]
        gram = mp.matrix([[mp.fdot(p, q) for q in columns] for p in weighted])
        return gram, mp.matrix([mp.fdot(p, targets) for p in weighted])

    def errors(coefficients):
        return [abs(mp.fdot(row, coefficients) - y) for row, y in zip(rows, targets, strict=True)]

    weights = [1] * NODES
    for _ in range(REWEIGHTINGS):
        misses = errors(mp.lu_solve(*normal_equations(weights)))
        worst = max(misses)
        weights = [w * miss / worst for w, miss in zip(weights, misses, strict=True)]

    gram, right = normal_equations(weights)
    coefficients = []
    for n in range(degree + 1):
        exact = mp.lu_solve(gram[n:, n:], right[n:, 0])[0]
        coefficients.append(mp.fadd(exact, 0, prec=precision))
        right -= gram[:, n] * coefficients[-1]
    return coefficients, max(errors(coefficients))


def main():
    print(HEADER)
    for fit in FITS:
        print(f"\n# {fit.identity} on [{fit.low}, {fit.high}]\n{fit.name}: Polynomials = {{")
        for element, degree in fit.degrees.items():
            coefficients, error = solve(fit, degree, PRECISION[element])
            print(f"    {element}: (  # 2^{float(mp.log(error, 2)):.1f}")
            for coefficient in coefficients:
                print(f"        {float(coefficient)!r},")
            print("    ),")
        print("}")


if __name__ == "__main__":
    main()
