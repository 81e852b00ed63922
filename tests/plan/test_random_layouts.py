import os

import pytest
from layouts import check_random_layout

SEEDS = int(os.environ.get("WARPFOLD_TEST_LAYOUTS", 120))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_layout(seed):
    check_random_layout(seed, large=(18, 22))
