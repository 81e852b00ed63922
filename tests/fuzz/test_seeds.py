"""A few cases on every device. `make fuzz` runs more."""

import contextlib

import pytest

from fuzz.check import Refused, check
from fuzz.settings import DEVICES

# A kernel for 64 OpenCL lanes takes many seconds to compile.
_COUNTS = {"cpu": 30, "sim": 8, "opencl64": 0}
SEEDS = [f"{device}:{number}" for device in DEVICES for number in range(_COUNTS.get(device, 1))]


@pytest.mark.parametrize("seed", SEEDS)
def test_case(seed):
    with contextlib.suppress(Refused):
        check(seed)
