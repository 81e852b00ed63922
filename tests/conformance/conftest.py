"""Every test here runs on every GPU device, or on a stand-in for it."""

import os

import numpy as np
import pytest
from support.gpus import LEAST_NAMES, NAMES, open_for_test

import warpfold as wf

ON_LEAST_DEVICES = (
    "test_collectives",
    "test_an_ordered_reducer",
    "test_a_scan_keeps_its_order_across_workgroups",
)


def pytest_generate_tests(metafunc):
    names = ("cpu",) * getattr(metafunc.module, "ALSO_ON_CPU", False) + NAMES
    # Kernels with many barriers compile slowly on the CPU's drivers, so these get only a part.
    if metafunc.function.__name__ in ON_LEAST_DEVICES or os.environ.get("WARPFOLD_TEST_LEAST"):
        names += LEAST_NAMES
    metafunc.parametrize("name", names, scope="module")


@pytest.fixture(autouse=True)
def device(name):
    """None for the CPU."""
    chosen = None if name == "cpu" else open_for_test(name)
    with wf.options(device=chosen or "cpu"):
        yield chosen


@pytest.fixture
def real(device):
    """The widest float that the device computes in."""
    return np.float64 if device is None or device.traits.has_float64 else np.float32
