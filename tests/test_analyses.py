"""The four analyses in `examples/analyses`."""

import itertools
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support.gpus import open_for_test

import warpfold as wf

#: The size of the data for the check of results, and for that of memory.
SIZES = {
    "climate": ((37, 18, 35), (365, 90, 180)),
    "imaging": ((19, 33, 37), (96, 256, 256)),
    "finance": ((301, 19), (4000, 1000)),
    "machine_learning": ((19, 130, 41, 5, 20), (1024, 2048, 16_384, 16, 64)),
}
# Each elementwise step rounds to float32, and the log returns add up 300 such errors.
TOLERANCE = 1e-5


def example(name):
    return runpy.run_path(str(Path(__file__).parent.parent / f"examples/analyses/{name}.py"))


def assert_agree(results, expected):
    assert results.keys() == expected.keys()
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            # Some results are differences, whose error goes by the size of their terms.
            floor = 0 if name == "softmax" else TOLERANCE * np.abs(wanted).max()
            np.testing.assert_allclose(results[name], wanted, TOLERANCE, floor, err_msg=name)
        else:
            np.testing.assert_array_equal(results[name], wanted, name)


# A real driver takes seconds to compile each, so only one runs there, with no 64-bit types.
@pytest.mark.parametrize(
    ("name", "device"), [*itertools.product(SIZES, ["cpu", "sim32"]), ("imaging", "wgpu32bit")]
)
def test_results(name, device):
    script = example(name)
    analyse, data = script["analyse"], script["synthetic_data"](*SIZES[name][0])
    with wf.options(device=device if device == "cpu" else open_for_test(device)):
        results = analyse(*data)
    plain = analyse.__wrapped__(*data)
    assert [(x.dtype, x.shape) for x in results.values()] == [
        (x.dtype, x.shape) for x in plain.values()
    ]
    assert_agree(results, plain)
    wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in data]
    assert_agree(results, analyse.__wrapped__(*wide))


def test_the_monthly_climatology():
    script = example("climate")
    kelvin, month = script["synthetic_data"](730, 4, 9)[0], script["months_of"](730)
    months = [kelvin[month == k].astype(np.float64) for k in range(12)]
    mean, std = (np.stack([f(x, 0) for x in months]) for f in (np.nanmean, np.nanstd))
    anomaly, found = kelvin - mean[month], script["climatology"](kelvin, month)
    np.testing.assert_allclose(found.pop("anomaly"), anomaly, atol=1e-4)
    unusual = (abs(anomaly) > 2 * std[month]).sum(0)
    assert_agree(found, {"monthly mean": mean, "monthly std": std, "unusual days": unusual})


def test_the_clipped_median():
    script = example("imaging")
    data, stack = script["synthetic_data"](19, 33, 37), script["clipped_median"]
    assert "not compiled" not in stack.explain(*data)
    np.testing.assert_array_equal(stack(*data), stack.__wrapped__(*data))


def test_the_rolling_volatility():
    script = example("finance")
    prices, _ = script["synthetic_data"](301, 19)
    returns = np.log(prices[1:] / prices[:-1]).astype(np.float64)
    windows = np.lib.stride_tricks.sliding_window_view(returns, 60, 0)
    mean, std = windows.mean(-1), windows.std(-1, ddof=1)
    worst = ((returns[59:] - mean) / std).min(0)
    assert_agree(
        script["volatility"](prices), {"highest": std.max(0) * 252**0.5, "worst z-score": worst}
    )


@pytest.mark.parametrize("name", SIZES)
def test_extra_memory_is_under_a_tenth_of_the_input(name):
    script = example(name)
    data = script["synthetic_data"](*SIZES[name][1])
    script["analyse"](*data)  # Compiling takes memory of its own.
    tracemalloc.start()
    try:
        results = script["analyse"](*data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - sum(x.nbytes for x in results.values()) < 0.1 * sum(x.nbytes for x in data)


@pytest.mark.parametrize("name", SIZES)
def test_the_script_prints_its_plan(name, capsys):
    example(name)["main"]()
    assert "on the cpu" in capsys.readouterr().out
