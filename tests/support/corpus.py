"""The register of everyday NumPy functions, and their seeded inputs.

The functions are in the modules `corpus_*`. They are written as users write them, whatever
compiles, so do not tidy one or change its mark to make a test pass.
"""

import importlib
import importlib.util
from collections import namedtuple

import numpy as np

Case = namedtuple("Case", "function make is_plain raises")
CASES = {}


def case(make, *, is_plain=False, raises=()):
    """Registers a function. `make` takes a `Data` and gives the arguments."""

    def register(function):
        assert function.__name__ not in CASES
        CASES[function.__name__] = Case(function, make, is_plain, raises)
        return function

    return register


def plain(make):
    """A case that `strict=True` should accept.

    It has only elementwise steps, views, reductions, scans, `np.asarray` and its kin, new arrays
    that are then filled, masks that feed reductions, builtins, the Array API namespace and the
    commonest of `scipy.special`.
    """
    return case(make, is_plain=True)


def load():
    """Every case by name. Those that call a library are left out where it is not installed."""
    installed = filter(importlib.util.find_spec, ["scipy", "pandas"])
    for topic in ["analysis", "science", "python", *installed]:
        importlib.import_module(f"support.corpus_{topic}")
    return CASES


class Data:
    """Seeded inputs, each with over 2**14 elements or well under."""

    def __init__(self, is_large, seed=7):
        self.rng = np.random.default_rng(seed)
        self.n = 20_011 if is_large else 307
        self.rows, self.columns = (188, 100) if is_large else (28, 12)
        self.grid = (24, 26, 36) if is_large else (24, 6, 8)

    def series(self, dtype="f8"):
        return self.rng.normal(3, 2, self.n).astype(dtype)

    def positive(self, shape=None, dtype="f8"):
        return (self.rng.gamma(2, 1.5, shape or self.n) + 0.05).astype(dtype)

    def uniform(self, low=0.01, high=0.99, shape=None):
        return self.rng.uniform(low, high, shape or self.n)

    def times(self):
        return np.cumsum(self.uniform(0.005, 0.015))

    def returns(self, shape=None):
        return self.rng.normal(0.0004, 0.01, shape or self.n)

    def prices(self):
        return 100 * np.exp(np.cumsum(self.returns() / 4))

    def labels(self, count=2, shape=None):
        return self.rng.integers(0, count, shape or self.n)

    def pair(self, dtype="f8"):
        """A truth and a noisy estimate of it."""
        truth = self.positive(dtype=dtype)
        return truth, (truth * self.uniform(0.8, 1.3)).astype(dtype)

    def table(self, dtype="f8"):
        return self.positive((self.rows, self.columns), dtype)

    def row(self, dtype="f8"):
        return self.positive(self.columns, dtype)

    def classes(self):
        """A column's index for each row of a table."""
        return self.labels(self.columns, self.rows)

    def probabilities(self):
        table = self.table()
        return table / table.sum(1, keepdims=True)

    def image(self, *channels):
        return self.rng.integers(0, 256, (self.rows, self.columns, *channels), np.uint8)

    def cube(self, dtype="f8"):
        """By time, latitude and longitude."""
        return (280 + 4 * self.positive(self.grid)).astype(dtype)

    def latitudes(self):
        return np.linspace(-80, 80, self.grid[1])

    def gaps(self, array, value=np.nan):
        array[self.rng.random(array.shape) < 0.05] = value
        return array
