import ml_dtypes
import numpy as np
import pytest
from support.lanewise import ELEMENTS, compile_lanewise

from warpfold.ir import build
from warpfold.targets.host import host

WITHOUT_F16C = host()._replace(
    features=",".join(x for x in host().features.split(",") if "f16c" not in x) + ",-f16c"
)
HALVES = [
    pytest.param(np.float16, host(), id="float16"),
    pytest.param(np.float16, WITHOUT_F16C if host().is_x86 else host(), id="float16 by bits"),
    pytest.param(ml_dtypes.bfloat16, host(), id="bfloat16"),
]


def converted(x, op, dtype, processor):
    element = ELEMENTS[np.dtype(dtype).name]
    run = compile_lanewise(lambda v: build.cast(op, v, element), [x.dtype, dtype], (8,), processor)
    return run(x)


def assert_same_floats(actual, expected):
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(("half", "processor"), HALVES)
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_half_float_widens_exactly(half, processor, wide):
    x = np.arange(1 << 16, dtype=np.uint16).view(half)
    assert_same_floats(converted(x, "extf", wide, processor), x)


@pytest.mark.parametrize(("half", "processor"), HALVES)
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_narrowing_rounds_once_to_nearest_even(half, processor, wide):
    infinity = int(np.array(np.inf, half).view(np.uint16))
    grid = np.arange(infinity + 1, dtype=np.uint16).view(half)
    below, above = grid[:-1], grid[1:]
    gaps = np.diff(below.astype(wide))
    midpoints = below.astype(wide) + np.append(gaps, gaps[-1]) / 2
    even = np.where(np.arange(infinity) % 2, above, below)
    extremes = np.array([np.nan, np.inf, np.finfo(wide).max], wide)
    x = [np.nextafter(midpoints, wide(0)), midpoints, np.nextafter(midpoints, wide(np.inf))]
    x = np.concatenate([*x, extremes])
    expected = np.concatenate([below, even, above, np.array([np.nan, np.inf, np.inf], half)])
    assert_same_floats(converted(x, "truncf", half, processor), expected)
    assert_same_floats(converted(-x, "truncf", half, processor), -expected)
