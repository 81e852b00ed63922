"""Under `fuse`, medians, quantiles and windows give what they give without it."""

import numpy as np
import pytest
from fusing.oracle import compiled, outcome, snapshot

import warpfold as wf

pytestmark = pytest.mark.filterwarnings("ignore")

# Multiples of 8, so that quartiles do not round.
WHOLE = np.random.default_rng(0).integers(0, 50, (5, 4, 3)) * 8
ARRAYS = [
    *(np.where(WHOLE > 300, np.nan, WHOLE), WHOLE.astype("f4", order="F"), WHOLE > 200),
    *(np.zeros((0, 4, 3)), np.ma.masked_greater(WHOLE * 1.0, 300)),
]
CALLS = """
np.nanmedian(x, (0, 2), keepdims=True)
np.median(x, ())
np.median(x + x, 0, overwrite_input=True)
np.quantile(x, 0.25, 0, overwrite_input=True)
np.median(x, 0, out=np.zeros((4, 3)))
np.median(x, 0, out=np.zeros((4, 3), int))
np.quantile(x, 0.25, 0, out=np.zeros((4, 3), int))
np.median(x, 0, where=True)
np.quantile(x, 1.5)
np.nanquantile(x, [0.25, 0.5], 0)
np.percentile(x, np.array([[25, 50]]), 0)
np.quantile(x.copy(), 0.5, 1, method="inverted_cdf", weights=np.arange(4.0))
np.quantile(x, 0.5, 1, method="inverted_cdf", weights=2)
np.quantile(x, 0.5, method="inverted_cdf", weights=np.ones(3))
np.nanquantile(x, [0, 0.5], 1, method="inverted_cdf", weights=np.arange(4.0))
np.percentile(x[x > 8000], 50)
"""


@pytest.mark.parametrize("call", CALLS.strip().splitlines())
def test_results_layouts_errors_and_writes_are_numpys(call):
    def observed(function, x):
        result = outcome(function, x := x.copy("K"))
        steps = zip(np.shape(result), getattr(result, "strides", ()), strict=False)
        return snapshot((result, x)), [stride for n, stride in steps if n > 1 and result.size]

    function = compiled(f"def f(x): return {call}")
    # With weights, NumPy leaves what lies under a result's mask unset.
    for x in ARRAYS[:-1] if "weights" in call else ARRAYS:
        assert observed(wf.fuse(function), x) == observed(function, x)


@pytest.mark.parametrize("library", [np, wf])
@pytest.mark.parametrize("given", [float, np.float64, lambda q: [q, 0.5], lambda q: np.array([q])])
def test_a_repeated_call_takes_another_q(library, given):
    function = compiled("def f(x, q): return library.quantile(x, q, 0)", library=library)
    fused, x = wf.fuse(function), WHOLE * 1.0
    for q in map(given, (0.25, 0.25, 0.25, 0.75, 0.0, 1.5, 0.5)):
        assert snapshot(outcome(fused, x, q)) == snapshot(outcome(function, x, q))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("statistic", ["max", "median"])
@pytest.mark.parametrize("unit", ["M8[s]", "i8"])
def test_a_repeated_call_takes_other_times(strict, statistic, unit):
    window = 50 if unit == "i8" else np.timedelta64(50, "s")

    def function(x, t):
        return wf.rolling(x + 1, statistic, window, times=t) * 2

    fused, x = wf.fuse(function, strict=strict), np.random.default_rng(0).normal(size=600)
    sparse = np.arange(600) * 20
    for t in (sparse, sparse, sparse, sparse // 200, sparse[::-1].copy(), sparse // 2):
        args = x, t.astype(unit)
        assert snapshot(outcome(fused, *args)) == snapshot(outcome(function, *args))
