"""A few cases of every kind, and one on every device. `make fuzz` runs more."""

import pytest

from fuzz.check import check
from fuzz.kinds import KINDS, kind_of
from fuzz.settings import DEVICES

# A kernel for 64 OpenCL lanes takes many seconds to compile.
_COUNTS = {"cpu": 2 * len(KINDS), "sim": len(KINDS), "opencl64": 0}
SEEDS = [f"{device}:{number}" for device in DEVICES for number in range(_COUNTS.get(device, 1))]


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{seed}-{kind_of(seed)}")
def test_case(seed):
    """No seed here is refused. One that comes to be checks nothing, and must be replaced."""
    check(seed, most_tries=2)
