"""A few cases on every device. `make fuzz` runs more."""

import pytest

from fuzz.check import check
from fuzz.settings import DEVICES

# A kernel for 64 OpenCL lanes takes many seconds to compile.
_COUNTS = {"cpu": 30, "sim": 8, "opencl64": 0}
_REPLACED = {"fiber-cuda:0": "fiber-cuda:1"}
_FIRST = (f"{device}:{number}" for device in DEVICES for number in range(_COUNTS.get(device, 1)))
SEEDS = [_REPLACED.get(seed, seed) for seed in _FIRST]


@pytest.mark.parametrize("seed", SEEDS)
def test_case(seed):
    """No seed here is refused. One that comes to be checks nothing, and must be replaced."""
    check(seed)
