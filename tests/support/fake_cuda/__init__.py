"""A pytest plugin, `-p support.fake_cuda`, that gives the process fake GPUs, PyTorch and CuPy.

Under it, the tests of the `cuda` device run through all of our driver code. It needs tests/ on
PYTHONPATH.
"""

import sys

import pytest

from support.fake_cuda import driver, kernels, libraries


def install():
    driver.install()
    kernels.watch_compiler()
    sys.modules.update(torch=libraries.torch(), cupy=libraries.cupy())


def pytest_configure():
    install()


@pytest.fixture(autouse=True)
def faithful_fake():
    yield
    bugs, driver.machine.bugs[:] = list(driver.machine.bugs), []
    assert not bugs, "\n".join(bugs)
    assert not driver.machine.contexts.stack, "a context was left current"
