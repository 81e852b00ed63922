"""Everyday NumPy functions do under `fuse` what they do without it."""

import pytest
from support.corpus import Data, load
from support.differential import assert_does_the_same

CASES = load()
PLAIN = [name for name, case in CASES.items() if case.is_plain]


def check(name, is_large, seeds, **options):
    """One fused function takes every seed's inputs, since a later call may reuse an earlier one."""
    function, make, _, raises = CASES[name]
    makers = [lambda seed=seed: make(Data(is_large, seed)) for seed in seeds]
    assert_does_the_same(function, *makers, raises=raises, **options)


@pytest.mark.parametrize("name", CASES)
def test_a_function_does_the_same_on_large_arrays(name):
    check(name, is_large=True, seeds=[7, 8, 7])


@pytest.mark.parametrize("name", CASES)
def test_a_function_does_the_same_on_small_arrays(name):
    check(name, is_large=False, seeds=[7, 8, 7])


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_function_compiles_whole(name):
    check(name, is_large=True, seeds=[7], strict=True)
