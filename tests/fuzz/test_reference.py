"""The reference is far closer to the exact answer than the bounds that it checks."""

from fractions import Fraction

import numpy as np
import pytest
from support.exact import quietly
from support.exact_moments import OF_TWO, exact_moments, hard_rows

from fuzz import reference
from fuzz.bounds import WIDE, Near


@pytest.mark.parametrize("seed", range(7))
def test_moments_agree_with_rational_arithmetic(seed):
    x, y, weights = hard_rows("f8", 200, seed)
    for at, exact in enumerate(map(exact_moments, x, y, weights)):
        for name, (value, size) in exact.items():
            inputs = (x[at], y[at]) if name in OF_TWO else x[at]
            near = quietly(reference.reduce, inputs, name, weights=weights[at])
            error = Fraction(*near.exact[()].as_integer_ratio()) - value
            assert abs(error) <= abs(size) * Fraction(2) ** -58, (name, at)


def test_a_bound_admits_no_more_than_it_says():
    def admitted(exact, got):
        near = Near.within(1, np.array(exact, WIDE), np.dtype("f4"))
        return quietly(near.admits, np.array(got, "f4")).tolist()

    assert admitted(1, [1 + 2**-23, 1 + 2**-22, np.nan, np.inf]) == [True, False, False, False]
    assert admitted(1e39, [np.inf, -np.inf, 3e38]) == [True, False, False]
    assert admitted(np.inf, [np.inf, np.finfo("f4").max]) == [True, False]
    assert admitted(np.nan, [np.nan, 0]) == [True, False]
